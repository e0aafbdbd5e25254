"""Moving a whole model to a file, and from one."""

from contextlib import closing
from pathlib import Path

import numpy as np

from liveforest.encoders.kinds import encoder_of
from liveforest.errors import Conflict, Unavailable
from liveforest.records import FIRST_GENERATION
from liveforest.store.bundle import install
from liveforest.store.catalog import Taken, new_epoch
from liveforest.store.exports.file import ExportFile, as_damage, finish_export
from liveforest.store.generations import Generations
from liveforest.workers.exporting import write_in_child
from liveforest.workers.replica import Replica
from liveforest.workers.runtime import Runtime

SAME_BACKBONE = 0.1  # the most that two embeddings of one picture may differ, as a share of their length


def import_file(runtime: Runtime, name: str, path: Path) -> None:
    """The server loads the backbone by its name, as it would for any model, and never from the file."""
    with closing(ExportFile(path)) as file:
        spec, schema, model, generations, _ = file.bundle
        runtime.catalog.check_allowed(spec)
        for _, (trunk, _) in generations:
            if trunk:
                runtime.catalog.check_backbone(trunk.name)
        with as_damage():  # It refuses other weights than the file has pinned. Older files have only the probe.
            probe = encoder_of(spec, model.trunk, runtime.settings.device).probe(schema)
        if probe is not None and file.probe is not None:
            gap = np.linalg.norm(probe - file.probe) if probe.shape == file.probe.shape else np.inf
            if not gap <= SAME_BACKBONE * np.linalg.norm(file.probe):
                raise Conflict("this server's backbone of that name has other weights than the model was made with.")
        if runtime.store.registry.is_nearly_full(name, path.stat().st_size + model.nbytes):
            raise Unavailable("the store has no room for this model. Make room, and import it again.")
        if not install(runtime.store.registry, name, file.bundle, new_epoch(), revive=True):
            raise Taken(name)
    runtime.catalog.look(name)
    runtime.catalog.announce(name)


def export_file(runtime: Runtime, replica: Replica, path: Path) -> None:
    index = write_in_child(runtime.settings, replica.name, replica.epoch, path)
    view, generation = replica.view, next(iter(index["generations"]), FIRST_GENERATION)
    trunk = (
        view.trunk
        if generation == view.generation
        else Generations(replica.store.blobs, replica.name).backbone(generation).trunk
    )
    finish_export(path, index, encoder_of(replica.spec, trunk, runtime.settings.device))
