"""A forest's arrays as a release stored them, in today's form. It answers as it did until it learns more."""

import re

import numpy as np

from liveforest.packing import Arrays, prefixed, under

from .components import by_field
from .kernels.layout import MAX_SPANS, resized
from .kernels.multilabel import LEAD, LINE, N_CLUES, N_COUNTS, LabelFit
from .kernels.regression_layout import N_NOTED, RECENT, RELATIVE, SWELL
from .kernels.stakes import N_OCTAVES, count_weights
from .ridge.fitting import USUAL_SAY
from .ridge.online import NO_CAUTION
from .targets.label_stacker import clues_of

# Up to version 5 of the forest's file, and version 7 of a checkpoint.
_RENAMED = {
    r"(x|label|weight|number|target)$": r"memory.samples.\1",
    r"n_seen$": "memory.n_seen",
    r"(state|splits|leaves|tallies|older|spread)\b": r"trees.\1",
    r"(loss|classes|latest|run)$": r"scores.\1",
    r"voice\.(points|number|label|inverse|alpha|state)\b": r"ridge.solution.\1",
    r"voice\.": "ridge.",
    r"say\.(weights|inverse)$": r"stacker.linear.\1",
    r"say\.": "stacker.",
}


def ridge_defaults() -> Arrays:
    return {"says": np.full(MAX_SPANS, USUAL_SAY), "caution": np.array(NO_CAUTION)}


def upgraded(arrays: Arrays) -> Arrays:
    """Raises KeyError, ValueError or IndexError for arrays that no release wrote."""
    if "memory.n_seen" in arrays:
        return arrays
    for old, new in _RENAMED.items():
        arrays = {re.sub(f"^{old}", new, name): array for name, array in arrays.items()}
    n_trees, labels = len(arrays["trees.state.root"]), arrays["memory.samples.label"]
    added = {
        "spans": np.zeros((0, 2), np.int64),
        "memory.samples.target": np.zeros((len(labels), 0)),
        "trees.state.unfinished": np.zeros(n_trees, np.int64),
        "trees.state.tolerance": np.zeros(n_trees),
        **prefixed("ridge", ridge_defaults() | {"watch.tolerance": np.zeros(1)}),
    }
    if "octaves" not in arrays:
        added |= weight_counts(arrays["memory.samples.weight"][labels >= 0])
    if not (stacker := under("stacker", arrays)):
        return added | arrays
    return added | arrays | by_field(prefixed("stacker", upgraded_stacker(stacker)))


def weight_counts(weights: np.ndarray) -> Arrays:
    """What a forest that has learnt only samples with these weights has counted."""
    octaves, usual, weights = np.zeros(N_OCTAVES, np.int64), 1.0, np.ascontiguousarray(weights, np.float32)
    while len(weights):
        n, usual = count_weights(octaves, weights, usual)
        weights = weights[n:]
    return {"octaves": octaves, "usual_weight": np.array([usual])}


def upgraded_stacker(arrays: Arrays) -> Arrays:
    if "fit.recent" in arrays:
        return _with_jumps(arrays)
    return arrays if "fit.counts" in arrays else _with_leads(arrays)


def _with_jumps(arrays: Arrays) -> Arrays:
    """Up to algorithm 5 a number had no jumps, and one row of scores served both sides."""
    recent = resized(arrays["fit.recent"].view(np.int64), (RECENT.itemsize // 8,)).view(RECENT)
    if arrays["fit.scores"].ndim > 1:
        return arrays | {"fit.recent": recent}
    added = [RELATIVE, SWELL - 1]  # the old columns before which these came in
    recent["factor"], notes = 1, np.insert(arrays["notes"], added, 0, axis=1)
    return arrays | {
        "fit.weights": np.insert(arrays["fit.weights"], added, 0),
        "fit.scores": np.tile(arrays["fit.scores"], (2, 1)),
        "fit.recent": recent,
        "notes": resized(notes, (len(notes), N_NOTED)),
    }


def _with_leads(arrays: Arrays) -> Arrays:
    """Up to algorithm 5 several labels had no LEAD, and passed over older mates."""
    notes, share, threshold = (arrays[name] for name in ("notes", "fit.share", "fit.threshold"))
    weights, counts = np.insert(arrays["fit.weights"], LEAD, 0, axis=1), np.zeros((len(share), N_COUNTS))
    scores = share + 2 * np.sinh(notes[..., LINE]) * share * (1 - share)
    if not (share.shape == threshold.shape == scores.shape[1:] and weights.shape == (len(share), N_CLUES)):
        raise ValueError("its labels' arrays do not fit one another")
    leads = clues_of(LabelFit(weights, share, threshold, counts), 0 * scores, 0 * scores, scores)[0][..., LEAD]
    return arrays | {"fit.weights": weights, "fit.counts": counts, "notes": np.insert(notes, LEAD, leads, axis=2)}
