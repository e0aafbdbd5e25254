"""Moving a whole model to a file, and from one."""

from contextlib import closing
from pathlib import Path

import numpy as np

from liveforest.encoders.samples import Encoder
from liveforest.errors import Conflict, Unavailable
from liveforest.records import FIRST_GENERATION
from liveforest.settings import Settings
from liveforest.store.bundle import install
from liveforest.store.catalog import Catalog, Taken, new_epoch
from liveforest.store.exports.file import ExportFile, as_damage, finish_export
from liveforest.store.generations import Generations
from liveforest.store.roles import Registry
from liveforest.workers.learning.exporting import write_in_child
from liveforest.workers.reading.replica import Replica

SAME_BACKBONE = 0.1  # the most that two embeddings of one picture may differ, as a share of their length


class Transfers:
    def __init__(self, registry: Registry, catalog: Catalog, settings: Settings) -> None:
        self._registry, self._catalog, self._settings = registry, catalog, settings

    def import_file(self, name: str, path: Path) -> None:
        """The server loads the backbone by its name, as it would for any model, and never from the file."""
        with closing(ExportFile(path)) as file:
            spec, schema, model, generations, _ = file.bundle
            self._catalog.check_allowed(spec)
            for _, (trunk, _) in generations:
                if trunk:
                    self._catalog.check_backbone(trunk.name)
            with as_damage():  # It refuses other weights than the file has pinned. Older files have only the probe.
                probe = Encoder(spec, model.trunk, self._settings.device).probe(schema)
            if probe is not None and file.probe is not None:
                gap = np.linalg.norm(probe - file.probe) if probe.shape == file.probe.shape else np.inf
                if not gap <= SAME_BACKBONE * np.linalg.norm(file.probe):
                    raise Conflict("this server's backbone of that name has other weights than the model's.")
            if self._registry.is_nearly_full(name, path.stat().st_size + model.nbytes):
                raise Unavailable("the store has no room for this model. Make room, and import it again.")
            if not install(self._registry, name, file.bundle, new_epoch(), revive=True):
                raise Taken(name)
        self._catalog.look(name)
        self._catalog.announce(name)

    def export_file(self, replica: Replica, path: Path) -> None:
        index = write_in_child(self._settings, replica.name, replica.epoch, path)
        view, generation = replica.view, next(iter(index["generations"]), FIRST_GENERATION)
        stored = Generations(replica.store.blobs, replica.name)
        trunk = view.trunk if generation == view.generation else stored.backbone(generation).trunk
        finish_export(path, index, Encoder(replica.spec, trunk, self._settings.device))
