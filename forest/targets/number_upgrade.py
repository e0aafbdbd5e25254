"""A number's say as a release stored it, in today's form. It answers as it did until it learns more."""

import numpy as np

from liveforest.packing import Arrays

from ..kernels.layout import resized
from ..kernels.number_layout import N_NOTED, RECENT, RELATIVE, SWELL

ADDED = [RELATIVE, SWELL - 1]  # the old columns before which these came in


def upgraded(arrays: Arrays) -> Arrays:
    """Up to version 4 of the forest's file, there were no jumps, and one row of scores served both sides."""
    if arrays["fit.scores"].ndim > 1:
        return arrays
    recent = resized(arrays["fit.recent"], (RECENT.itemsize // 8,))
    recent.view(RECENT)["factor"], notes = 1, np.insert(arrays["notes"], ADDED, 0, axis=1)
    return arrays | {
        "fit.weights": np.insert(arrays["fit.weights"], ADDED, 0),
        "fit.scores": np.tile(arrays["fit.scores"], (2, 1)),
        "fit.recent": recent,
        "notes": resized(notes, (len(notes), N_NOTED)),
    }
