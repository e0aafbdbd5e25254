"""A ridge and its blend as named arrays, and back."""

import numpy as np

from liveforest.packing import Arrays, fill_views, prefixed

from ..kernels.blend import OFFSET
from ..kernels.ridge import TEXT_WIDTH, Scaling
from ..memory import Memory
from .arrays import new_ridge
from .voice import RidgeVoice


def _views(voice: RidgeVoice) -> Arrays:
    """Of all that is in use."""
    ridge, size = voice.ridge, voice.size
    views = {"points": ridge.points[:size], "number": ridge.number[:size], "label": ridge.label[:size]}
    views |= {
        "inverse": ridge.inverse[: size * (size + 1) // 2],
        "alpha": ridge.alpha[:, :size],
        "choice": voice.choice,
        "says": voice.says,
        "caution": voice.caution,
    }
    views |= prefixed("scaling", voice.scaling._asdict()) | prefixed("blend", voice.blend._asdict())
    for name, record in (("state", ridge.state), ("plan", voice.plan), ("watch", voice.watch)):
        views |= {f"{name}.{field}": record[field] for field in record.dtype.names or ()}
    return views


def voice_arrays(voice: RidgeVoice) -> Arrays:
    return {name: view.copy() for name, view in _views(voice).items()} | {"places": np.array([len(voice.ridge.number)])}


def restore_voice(voice: RidgeVoice, arrays: Arrays, n_features: int, n_classes: int, memory: Memory) -> None:
    """Fill a new one. Kernels trust their arrays, so it raises ValueError for any that could lead them astray."""
    size, n_places, n_texts = len(arrays["number"]), int(arrays["places"][0]), len(arrays["scaling.texts"])
    n_scaled = len(arrays["scaling.mean"])
    width = n_scaled + TEXT_WIDTH * n_texts
    fits = n_scaled == n_features or not (n_scaled or size)
    if not (fits and n_texts <= n_scaled and size < n_places <= voice.most_members(width, n_classes=0) + 1):
        raise ValueError("its ridge does not fit its features, or its memory limit")
    voice.scaling = Scaling(np.zeros(n_scaled), np.zeros(n_scaled), np.zeros(n_texts, np.int64))
    voice.ridge = new_ridge(n_places, width, n_classes)
    voice.ridge.state["size"] = size
    voice.says = voice.says.copy()
    added = {"says": voice.says, "caution": voice.caution, "watch.tolerance": np.zeros(1)}  # Older files lack these.
    fill_views(_views(voice), added | arrays)

    ridge, blend, texts = voice.ridge, voice.blend, voice.scaling.texts
    numbers = (*voice.scaling, ridge.points, ridge.inverse, ridge.alpha, blend.weights, blend.prior, blend.stake)
    positive = np.array(
        [*voice.choice, *voice.says, *(ridge.state[0][name] for name in ("gamma", "ridge", "sharpness") if size)]
    )
    if not (
        voice.size == size
        and all(np.isfinite(array).all() for array in (*numbers, positive, blend.cells[..., :OFFSET]))
        and (positive > 0).all()
        and ((voice.caution >= 0) & (voice.caution < 1e6)).all()
        and (blend.cells[..., OFFSET] < np.inf).all()
        and ((texts >= 0) & (texts < n_features)).all()
        and np.isin(voice.members, memory.samples.number[memory.slots()]).all()
        and ((ridge.label[:size] >= 0) & (ridge.label[:size] < n_classes)).all()
        and 0 <= blend.n_noted[0] < 2**53
        and (size == 0 or size <= voice.plan["budget"][0])
    ):
        raise ValueError("its ridge is out of range")
    ridge.counts[:] = np.bincount(ridge.label[:size], minlength=n_classes)
