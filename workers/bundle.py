"""A whole model outside any store, and putting one into a store."""

import logging
import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from liveforest.backbone.recipe import Backbone, key_of
from liveforest.logs import about
from liveforest.models import ModelSpec, Schema
from liveforest.stream.blocks import write_originals
from liveforest.stream.documents import dump_document
from liveforest.stream.store import FIRST_GENERATION, Blobs, Shelf, Store, Tail

from .catalog import SCHEMA, SPEC, spec_document
from .checkpoints import first_checkpoints
from .generations import Generation, head_blob, trunk_blobs
from .live_model import LiveModel
from .pacing import holding, worker_name
from .replica import Replica
from .tuning.jobs import STATE, State

log = logging.getLogger(__name__)
ORIGINALS_AT_ONCE = 256


class Bundle(NamedTuple):
    spec: ModelSpec
    schema: Schema
    model: LiveModel
    generations: list[tuple[Generation, Backbone]]  # newest first, and without the first
    originals: Iterable[Blobs]


def _shelves(bundle: Bundle) -> Iterator[tuple[Shelf, Blobs]]:
    tuning = State(n_embedded=bundle.model.cursor.n_embedded)
    documents = {SCHEMA: bundle.schema.as_document(), STATE: tuning.model_dump()}
    yield "blobs", {SPEC: spec_document(bundle.spec)} | {key: dump_document(each) for key, each in documents.items()}
    yield "blobs", dict(head_blob(generation, backbone.head) for generation, backbone in bundle.generations)
    for trunk in {backbone.trunk.key: backbone.trunk for _, backbone in bundle.generations if backbone.trunk}.values():
        yield from (("blobs", dict([piece])) for piece in trunk_blobs(trunk))
    yield from (("blobs", dict([piece])) for piece in first_checkpoints(bundle.model))
    yield from (("originals", some) for some in bundle.originals)


def install(store: Store, name: str, bundle: Bundle, epoch: str, revive: bool) -> bool:
    """In one step, so that nobody sees half a model. False if the name is taken."""
    token, n_staged, model = secrets.token_hex(8), 0, bundle.model
    tail = Tail(model.generation, epoch=epoch, **model.cursor._asdict())
    try:
        for shelf, items in _shelves(bundle):
            store.stage(name, token, shelf, items)
            n_staged += len(items)
    except Exception:
        store.unstage(name, token)
        raise
    return store.install(name, token, n_staged, tail, revive)


def rescue(store: Store, replica: Replica) -> None:
    """Put back a model that the store has lost. Under its old epoch, so that other followers simply go on."""
    with holding(store, replica.name, "rescue", worker_name()) as held:
        if not held or store.tail(replica.name).epoch:
            return
        model, trunk = replica.snapshot(), replica.model.trunk
        generations = []
        if model.generation != FIRST_GENERATION:
            made_of = {"backbone": trunk.name, "scales": trunk.scales} if trunk else {}
            generation = Generation(model.generation, trunk=key_of(trunk))._replace(**made_of)  # type: ignore[arg-type]
            generations.append((generation, Backbone(trunk, model.head)))
        untouched = replica.spec.input == "features" and not len(model.head.columns)
        originals = _as_originals(model) if untouched else ()
        bundle = Bundle(replica.spec, replica.schema_of(model), model, generations, originals)
        if install(store, replica.name, bundle, replica.epoch, revive=False):
            fields = about(replica.name, samples=model.samples_learned)
            log.warning("the store had lost this model, and it was put back from memory", extra=fields)


def _as_originals(model: LiveModel) -> Iterator[Blobs]:
    records, x = model.memory()
    for start in range(0, len(records), ORIGINALS_AT_ONCE):
        some = slice(start, start + ORIGINALS_AT_ONCE)
        positions = [record.position for record in records[some]]
        yield dict(zip(positions, write_originals(x[some], [b""] * len(positions), ""), strict=True))
