"""Putting back a model that the store has lost, from the learner that still holds it."""

import logging
from collections.abc import Iterator

from liveforest.encoders.recipe import Backbone
from liveforest.logs import about
from liveforest.model.live import LiveModel
from liveforest.records import FIRST_GENERATION
from liveforest.store.bundle import ORIGINALS_AT_ONCE, Bundle, install
from liveforest.store.formats.generations import Generation
from liveforest.store.formats.originals import write_originals
from liveforest.store.streams import BlobsByKey

from ..processes.leases import holding, worker_name
from .replay import Replay

log = logging.getLogger(__name__)


def rescue(replay: Replay) -> None:
    """Under its old epoch, so that its readers simply go on."""
    store, name = replay.store, replay.name
    with holding(store.leases, name, "rescue", worker_name()) as held:
        if not held or store.registry.tail(name).epoch:
            return
        model = replay.model
        rows_are_originals = not (replay.spec.has_trunk or len(model.head.columns))
        originals = _as_originals(model) if rows_are_originals else ()
        bundle = Bundle(replay.spec, replay.schema_with_labels, model, _serving_generation(model), originals)
        if install(store.registry, name, bundle, replay.epoch, revive=False):
            fields = about(name, samples=model.samples_learned)
            log.warning("the store had lost this model, and it was put back from memory", extra=fields)


def _serving_generation(model: LiveModel) -> list[tuple[Generation, Backbone]]:
    if model.generation == FIRST_GENERATION:
        return []
    generation = Generation(model.generation)
    if trunk := model.trunk:
        generation = generation._replace(trunk=trunk.key, backbone=trunk.name, scales=trunk.scales)
    return [(generation, Backbone(trunk, model.head))]


def _as_originals(model: LiveModel) -> Iterator[BlobsByKey]:
    records, x = model.memory.contents()
    for start in range(0, len(records), ORIGINALS_AT_ONCE):
        some = slice(start, start + ORIGINALS_AT_ONCE)
        positions = [record.position for record in records[some]]
        yield dict(zip(positions, write_originals(x[some], ""), strict=True))
