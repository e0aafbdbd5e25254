"""What an import must pass and an export must wait for, free of HTTP."""

from contextlib import closing
from pathlib import Path

import numpy as np

from liveforest.errors import Conflict, Unavailable
from liveforest.stream.store import Tail
from liveforest.workers.bundle import install
from liveforest.workers.catalog import Taken, new_epoch
from liveforest.workers.embedding import check_trunk
from liveforest.workers.exports.file import ExportFile, as_damage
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
        with as_damage():
            probe = check_trunk(spec, model.trunk, runtime.settings.device)
        if probe is not None and file.probe is not None:
            gap = np.linalg.norm(probe[0] - file.probe) if probe[0].shape == file.probe.shape else np.inf
            if not gap <= SAME_BACKBONE * np.linalg.norm(file.probe):
                raise Conflict("this server's backbone of that name has other weights than the model was made with.")
        if runtime.store.is_nearly_full(name, path.stat().st_size + model.nbytes):
            raise Unavailable("the store has no room for this model. Make room, and import it again.")
        if not install(runtime.store, name, file.bundle, new_epoch(), revive=True):
            raise Taken(name)


def has_learnt_all_at(runtime: Runtime, name: str, start: Tail) -> bool:
    """Whether this process has learnt what was queued at `start`, whatever has come since."""
    tail, replica = runtime.store.tail(name), runtime.follower.replicas.get(name)
    if tail.n_queued and tail.n_embedded + tail.n_dead < start.n_embedded + start.n_dead + start.n_queued:
        return False
    goal = min(tail.n_embedded, start.n_embedded + start.n_queued)
    return (replica.model.cursor.n_embedded if replica else 0) >= goal
