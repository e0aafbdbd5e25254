"""An engine as named arrays, and back."""

import numpy as np

from liveforest.errors import DamagedFile
from liveforest.packing import Arrays

from .engine import Engine
from .layout import NONE, Samples, Trees
from .memory import row_width
from .planting import make_rules

ALGORITHM = 2  # Raise this whenever the same samples would give another forest.


def _used(engine: Engine) -> dict[str, np.ndarray]:
    """Views of the parts of the engine's arrays that are in use."""
    trees, size, width = engine.trees, engine.memory.size, engine.n_features
    room = int(trees.state["room"].max())
    x, label, weight, number = (array[:size] for array in engine.memory.samples)
    views = {"x": x[:, :width], "label": label, "weight": weight, "number": number}
    views |= {"older": trees.older[:, :size], "spread": trees.spread[:, :width], **engine.record._asdict()}
    for name in ("state", "splits", "leaves", "tallies"):
        records = trees.state if name == "state" else getattr(trees, name)[:, :room]
        views |= {f"{name}.{field}": records[field] for field in records.dtype.names or ()}
    return views


def to_arrays(engine: Engine) -> Arrays:
    """A copy, so that the engine can go on learning while it is written."""
    arrays = {name: view.copy() for name, view in _used(engine).items()}
    return arrays | {"n_seen": np.array([engine.memory.n_seen])}


def restore(engine: Engine, arrays: Arrays) -> None:
    """Fill a new engine that has the saved one's options."""
    try:
        _allocate(engine, arrays)
        for name, view in _used(engine).items():
            if view.shape != arrays[name].shape:
                raise ValueError(f"{name} has shape {arrays[name].shape}, not {view.shape}")
            view[...] = arrays[name]
        engine.memory.n_seen = int(arrays["n_seen"][0])
        _check_bounds(engine)
    except (KeyError, ValueError, IndexError) as error:
        raise DamagedFile(f"the saved forest is inconsistent: {error}") from None


def _allocate(engine: Engine, arrays: Arrays) -> None:
    size, n_features = arrays["x"].shape
    n_trees, room = engine.options.n_trees, arrays["leaves.size"].shape[1]
    width, n_classes = row_width(n_features), len(arrays["latest"])
    engine.n_features, engine.rules = n_features, make_rules(engine.options, n_features)
    if size > engine.capacity or room > engine.rules["max_room"][0]:
        raise ValueError("it is larger than its memory limit")
    engine.memory.reshape(size, width)
    engine.memory.size = size
    engine.add_classes([1] * n_classes)
    state = engine.trees.state
    state["room"] = room
    splits, leaves, tallies = (np.zeros((n_trees, room), array.dtype) for array in engine.trees[1:4])
    older, spread = np.zeros((n_trees, size), np.int32), np.zeros((n_trees, width))
    engine.trees = Trees(state, splits, leaves, tallies, older, spread)


def _check_bounds(engine: Engine) -> None:
    """Kernels do not check their indices, so refuse any that point outside the arrays."""
    state, splits, leaves, tallies, older, _ = engine.trees
    samples: Samples = engine.memory.samples
    room, size, n_classes = leaves.shape[1], engine.memory.size, engine.n_classes
    place = np.arange(room)
    splits = splits[place < state["splits_end"][:, None]]
    leaves = leaves[place <= state["splits_end"][:, None]]
    tallies = tallies[place < state["tallies_end"][:, None]]
    bounds = {
        "nodes": (np.append(splits["child"], state["root"]), -room, room),
        "features": (splits["feature"], 0, engine.n_features),
        "members": (np.append(leaves["newest"], older), NONE, size),
        "cursors": (state["cursor"], size, size + 1),
        "classes": (np.concatenate([leaves["label"], tallies["label"], samples.label]), NONE, n_classes),
        "links": (
            np.concatenate([leaves["next"], tallies["next"], state["free_tally"], state["free_split"]]),
            NONE,
            room,
        ),
        "sizes": (np.append(state["splits_end"] + 1, state["tallies_end"]), 0, room + 1),
        "voices": (state["voice"], 0, 2),
    }
    for name, (values, low, end) in bounds.items():
        if values.size and not low <= values.min() <= values.max() < end:
            raise ValueError(f"its {name} are out of range")
