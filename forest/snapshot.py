"""An engine as named arrays, and back."""

import numpy as np

from liveforest.errors import DamagedFile
from liveforest.packing import Arrays, fill_views, prefixed, under
from liveforest.records import Spans

from .engine import Engine
from .integrity import check_integrity
from .kernels.layout import MAX_SPANS, Trees
from .memory import row_width
from .ridge.snapshot import restore_voice, voice_arrays
from .targets.engine import TargetEngine

ALGORITHM = 6  # Raise this whenever the same samples would give another forest.
ADDED = ("unfinished", "tolerance")  # to a tree's state, which older files lack


def _used(engine: Engine) -> dict[str, np.ndarray]:
    """Views of the parts of the engine's arrays that are in use."""
    trees, size, width = engine.trees, engine.memory.size, engine.n_features
    room = int(trees.state["room"].max())
    x, label, weight, number, target = (array[:size] for array in engine.memory.samples)
    views = {"x": x[:, :width], "label": label, "weight": weight, "number": number}
    views |= {"target": target} if engine.say else {}
    views |= {"older": trees.older[:, :size], "spread": trees.spread[:, :width], **engine.scores._asdict()}
    for name in ("state", "splits", "leaves", "tallies"):
        records = trees.state if name == "state" else getattr(trees, name)[:, :room]
        views |= {f"{name}.{field}": records[field] for field in records.dtype.names or ()}
    return views


def to_arrays(engine: Engine) -> Arrays:
    """A copy, so that the engine can go on learning while it is written."""
    arrays = {name: view.copy() for name, view in _used(engine).items()}
    arrays |= {"n_seen": np.array([engine.memory.n_seen]), "octaves": engine.octaves.copy()}
    arrays["usual_weight"] = engine.rules["usual_weight"].copy()
    arrays |= {"spans": np.array(engine.spans, np.int64)} if engine.spans else {}
    if engine.say:
        arrays |= prefixed("say", {name: array.copy() for name, array in engine.say.arrays().items()})
    return arrays | (prefixed("voice", voice_arrays(engine.voice)) if engine.voice else {})


def restore(engine: Engine, arrays: Arrays) -> None:
    """Fill a new engine that has the saved one's options."""
    try:
        arrays = {f"state.{field}": engine.trees.state[field] for field in ADDED} | arrays
        engine.spans = _spans(arrays)
        if isinstance(engine, TargetEngine):
            engine.restore_say(under("say", arrays), *arrays["x"].shape[1:], *arrays["target"].shape[1:])
        _allocate(engine, arrays)
        fill_views(_used(engine), arrays)
        engine.memory.n_seen = int(arrays["n_seen"][0])
        check_integrity(engine)
        _restore_weights(engine, arrays)
        if engine.voice:
            restore_voice(engine.voice, under("voice", arrays), engine.n_features, engine.n_classes, engine.memory)
    except (KeyError, ValueError, IndexError, OverflowError) as error:
        raise DamagedFile(f"the saved forest is inconsistent: {error}") from None


def _spans(arrays: Arrays) -> Spans:
    edges = arrays["spans"].astype(np.int64) if "spans" in arrays else np.zeros((0, 2), np.int64)
    if len(edges) > MAX_SPANS or (np.diff(edges.ravel(), prepend=0) < 0).any() or (np.diff(edges) == 0).any():
        raise ValueError("its parts are out of order")
    return tuple((start, end) for start, end in edges.tolist())


def _restore_weights(engine: Engine, arrays: Arrays) -> None:
    if "octaves" not in arrays:  # up to algorithm 4
        return engine.count_remembered_weights()
    engine.octaves[:], engine.rules["usual_weight"] = arrays["octaves"], arrays["usual_weight"]
    if not (0 <= engine.octaves.min() <= engine.octaves.max() < 2**53 and 0 < engine.rules["usual_weight"][0] < 2**21):
        raise ValueError("its counts of weights are out of range")


def _allocate(engine: Engine, arrays: Arrays) -> None:
    size, n_features = arrays["x"].shape
    n_trees, room = engine.options.n_trees, arrays["leaves.size"].shape[1]
    width, n_classes = row_width(n_features), len(arrays["latest"])
    engine.n_features, engine.rules = n_features, engine.rules_for(n_features)
    if size > engine.capacity or room > engine.rules["max_room"][0]:
        raise ValueError("it is larger than its memory limit")
    # An empty array can claim any length along one axis, so nothing is allocated on the word of one.
    shapes = {
        "older": (n_trees, size),
        "spread": (n_trees, n_features),
        "splits.weight": (n_trees, room, *engine.trees.splits.dtype["weight"].shape),
        "classes": (4, n_classes),
    }
    if not room or any(arrays[name].shape != shape for name, shape in shapes.items()):
        raise ValueError("its arrays do not fit one another")
    engine.memory.reshape(size, width)
    engine.memory.samples.x[:, n_features:] = np.nan
    engine.memory.size = size
    engine.add_classes([1] * n_classes)
    state = engine.trees.state
    state["room"] = room
    splits, leaves, tallies = (np.zeros((n_trees, room), array.dtype) for array in engine.trees[1:4])
    older, spread = np.zeros((n_trees, size), np.int32), np.zeros((n_trees, width))
    engine.trees = Trees(state, splits, leaves, tallies, older, spread)
