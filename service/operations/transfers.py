"""Moving a whole model to a file, and from one."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import numpy as np

from liveforest.encoders.kinds import encoder_of
from liveforest.errors import Conflict, Unavailable
from liveforest.model.checkpoint import renumber_positions
from liveforest.records import FIRST_GENERATION
from liveforest.store.bundle import ORIGINALS_AT_ONCE, Bundle, install
from liveforest.store.catalog import Taken, new_epoch
from liveforest.store.exports.file import ExportFile, as_damage, write_export
from liveforest.store.fences import Outdated
from liveforest.store.generations import Generations
from liveforest.store.roles import Blobs
from liveforest.store.streams import Contents
from liveforest.workers.replica import Replica
from liveforest.workers.runtime import Runtime

SAME_BACKBONE = 0.1  # the most that two embeddings of one picture may differ, as a share of their length


def import_file(runtime: Runtime, name: str, path: Path) -> None:
    """The server loads the backbone by its name, as it would for any model, and never from the file."""
    with closing(ExportFile(path)) as file:
        spec, _, model, generations, _ = file.bundle
        runtime.catalog.check_allowed(spec)
        for _, (trunk, _) in generations:
            if trunk:
                runtime.catalog.check_backbone(trunk.name)
        with as_damage():  # It refuses other weights than the file has pinned. Older files have only the probe.
            probe = encoder_of(spec, model.trunk, runtime.settings.device).probe()
        if probe is not None and file.probe is not None:
            gap = np.linalg.norm(probe - file.probe) if probe.shape == file.probe.shape else np.inf
            if not gap <= SAME_BACKBONE * np.linalg.norm(file.probe):
                raise Conflict("this server's backbone of that name has other weights than the model was made with.")
        if runtime.store.registry.is_nearly_full(name, path.stat().st_size + model.nbytes):
            raise Unavailable("the store has no room for this model. Make room, and import it again.")
        if not install(runtime.store.registry, name, file.bundle, new_epoch(), revive=True):
            raise Taken(name)
    runtime.catalog.look(name)
    runtime.catalog.changed.set()


def export_file(replica: Replica, file: BinaryIO, device: str) -> None:
    name, store, model = replica.name, replica.store, replica.view.snapshot()
    kept = Generations(store.blobs, name)
    *lineage, _ = kept.lineage(model.generation)
    if lineage:
        lineage[-1] = lineage[-1]._replace(previous=FIRST_GENERATION)
    generations = [(generation, kept.backbone(generation.id)) for generation in lineage]
    originals = _renumbered_originals(store.originals, name, renumber_positions(model))
    bundle = Bundle(replica.spec, replica.schema_of(model), model, generations, originals)
    write_export(file, bundle, encoder_of(replica.spec, model.trunk, device))
    if store.registry.tail(name).epoch != replica.epoch:
        raise Outdated(name)


def _renumbered_originals(originals: Blobs, name: str, new_positions: dict[str, str]) -> Iterator[Contents]:
    positions = list(new_positions)
    for start in range(0, len(positions), ORIGINALS_AT_ONCE):
        some = positions[start : start + ORIGINALS_AT_ONCE]
        found = zip(some, originals.get_many(name, some), strict=True)
        yield {new_positions[position]: data for position, data in found if data is not None}
