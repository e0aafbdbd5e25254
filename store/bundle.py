"""A whole model outside any store, and putting one into a store."""

import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from liveforest.data.schemas.schema import Schema
from liveforest.encoders.recipe import Backbone
from liveforest.model.live import LiveModel
from liveforest.spec import ModelSpec

from .catalog import spec_document
from .checkpoints import first_checkpoints
from .documents import SCHEMA, SPEC, dump_document
from .formats.generations import Generation
from .generations import head_blob, trunk_blobs
from .jobs import STATE, TuningState
from .roles import BlobKind, Registry
from .streams import BlobsByKey, Tail

ORIGINALS_AT_ONCE = 256


class Bundle(NamedTuple):
    spec: ModelSpec
    schema: Schema
    model: LiveModel
    generations: list[tuple[Generation, Backbone]]  # newest first, and without the first
    originals: Iterable[BlobsByKey]


def _blobs(bundle: Bundle) -> Iterator[tuple[BlobKind, BlobsByKey]]:
    tuning = TuningState(n_embedded=bundle.model.cursor.n_embedded)
    documents = {SCHEMA: bundle.schema.as_document(), STATE: tuning.model_dump()}
    yield "blobs", {SPEC: spec_document(bundle.spec)} | {key: dump_document(each) for key, each in documents.items()}
    yield "blobs", dict(head_blob(generation, backbone.head) for generation, backbone in bundle.generations)
    for trunk in {backbone.trunk.key: backbone.trunk for _, backbone in bundle.generations if backbone.trunk}.values():
        yield from (("blobs", dict([piece])) for piece in trunk_blobs(trunk))
    yield from (("blobs", dict([piece])) for piece in first_checkpoints(bundle.model))
    yield from (("originals", some) for some in bundle.originals)


def install(registry: Registry, name: str, bundle: Bundle, epoch: str, revive: bool) -> bool:
    """In one step, so that nobody sees half a model. False if the name is taken."""
    token, n_staged, model = secrets.token_hex(8), 0, bundle.model
    tail = Tail(model.generation, epoch=epoch, **model.cursor._asdict())
    try:
        for kind, items in _blobs(bundle):
            registry.stage(name, token, kind, items)
            n_staged += len(items)
    except Exception:
        registry.unstage(name, token)
        raise
    return registry.install(name, token, n_staged, tail, revive)
