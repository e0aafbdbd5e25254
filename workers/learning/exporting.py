"""Writing a stored model to a file, in a child process."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from liveforest.errors import STATUSES, LiveForestError, Unavailable
from liveforest.model.checkpoint import renumber_positions
from liveforest.records import FIRST_GENERATION
from liveforest.settings import Settings
from liveforest.store.bundle import ORIGINALS_AT_ONCE, Bundle
from liveforest.store.catalog import Catalog, ModelInfo
from liveforest.store.connect import connect
from liveforest.store.exports.file import begin_export
from liveforest.store.fences import Outdated
from liveforest.store.generations import Generations
from liveforest.store.roles import Blobs
from liveforest.store.streams import BlobsByKey

from ..processes.children import Child, ChildEnded, Parent
from .replay import Replay


class _Failure(NamedTuple):
    kind: type[Exception]
    arguments: tuple[Any, ...]


def write_in_child(settings: Settings, name: str, epoch: str, path: Path) -> dict[str, Any]:
    """Only a learner holds all that a file needs, so the child loads the model for itself."""
    with Child(lowly=True) as child:
        child.call(_run, settings, name, epoch, path)
        try:
            outcome: dict[str, Any] | _Failure = child.receive()
        except ChildEnded as ended:
            raise Unavailable(f"the export's process {ended}.") from None
    if isinstance(outcome, _Failure):
        raise outcome.kind(*outcome.arguments)
    return outcome


def _run(parent: Parent, *arguments: Any) -> None:
    try:
        parent.send(write_stored_model(*arguments))
    except LiveForestError as error:
        parent.send(_Failure(next((kind for kind in STATUSES if isinstance(error, kind)), Unavailable), error.args))
    except OSError as error:
        parent.send(_Failure(OSError, error.args))


def write_stored_model(settings: Settings, name: str, epoch: str, path: Path) -> dict[str, Any]:
    """Returns the index that `finish_export` takes."""
    with closing(connect(settings)) as store:
        index = _write(Catalog(store, settings).look(name), path)
        if store.registry.tail(name).epoch != epoch:
            raise Outdated(name)
    return index


def _write(info: ModelInfo, path: Path) -> dict[str, Any]:
    replay, kept = Replay(info), Generations(info.store.blobs, info.name)
    model = replay.catch_up()
    *lineage, _ = kept.lineage(model.generation)
    if lineage:
        lineage[-1] = lineage[-1]._replace(previous=FIRST_GENERATION)
    generations = [(generation, kept.backbone(generation.id)) for generation in lineage]
    originals = _renumbered_originals(info.store.originals, info.name, renumber_positions(model))
    return begin_export(path, Bundle(info.spec, replay.schema_with_labels, model, generations, originals))


def _renumbered_originals(originals: Blobs, name: str, new_positions: dict[str, str]) -> Iterator[BlobsByKey]:
    positions = list(new_positions)
    for start in range(0, len(positions), ORIGINALS_AT_ONCE):
        some = positions[start : start + ORIGINALS_AT_ONCE]
        found = zip(some, originals.get_many(name, some), strict=True)
        yield {new_positions[position]: data for position, data in found if data is not None}
