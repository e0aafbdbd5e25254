"""From inputs to predictions as users see them, whether a service or a file holds the model."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from liveforest.images import Crop, decode_cropped
from liveforest.models import Abstain, Schema
from liveforest.samples import Input, each_in_turn, each_sample
from liveforest.stream.store import generation_number

from .live_model import LiveModel

if TYPE_CHECKING:
    from liveforest.backbone.trunk import Trunk

Reply = dict[str, Any]


def no_answers(inputs: Sequence[Input]) -> list[Reply]:
    return [{"label": None, "probabilities": {}, "generation": 0} for _ in inputs]


def rows_of(schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
    each_sample(inputs, schema.check_for_prediction)
    return schema.rows(inputs)


def embeddings_of(trunk: "Trunk", inputs: Sequence[Input], crop: Crop | None) -> np.ndarray:
    """A few at a time, since a prepared image is far larger than its file may be."""
    prepared = each_in_turn(inputs, lambda given: trunk.prepare(decode_cropped(given.image or b"", crop)))
    return trunk.embed(prepared).astype(float)


def with_ids(replies: list[Reply], ids: Sequence[str | None]) -> list[Reply]:
    return [each if id is None else {"id": id, **each} for each, id in zip(replies, ids, strict=True)]


def answers(model: LiveModel, vectors: np.ndarray, abstain: Abstain | None) -> list[Reply]:
    """The caller keeps the model from learning meanwhile."""
    labels, generation, replies = model.forest.labels, generation_number(model.generation), []
    for row in model.predict(vectors).round(12).tolist():
        order = sorted(range(len(row)), key=row.__getitem__, reverse=True)
        probabilities = {labels[c]: row[c] for c in order}
        replies.append({"label": labels[order[0]], "probabilities": probabilities, "generation": generation})
        if abstain:
            abstained = row[order[0]] < abstain.threshold(labels[order[0]])
            replies[-1].update(label=None if abstained else labels[order[0]], abstained=abstained)
    return replies


def likeliest(reply: Reply, count: int) -> dict[str, float]:
    return dict(islice(reply["probabilities"].items(), count))
