"""What a round is given, and what it gives back."""

from typing import NamedTuple

import numpy as np

from liveforest.encoders.recipe import Backbone
from liveforest.model.gate import Verdict
from liveforest.model.live import LiveModel
from liveforest.settings import Settings
from liveforest.spec import ModelSpec
from liveforest.tuning_options import TuneRequest


class RoundTask(NamedTuple):
    settings: Settings
    name: str
    spec: ModelSpec
    model: LiveModel
    id: str  # of the generation that it would become
    options: TuneRequest
    cpu_share: float
    started_at: float  # in seconds since 1970


class Candidate(NamedTuple):
    backbone: Backbone
    depth: str
    verdict: Verdict
    embedded: dict[str, np.ndarray]  # vectors by position, where the originals have another trunk's
