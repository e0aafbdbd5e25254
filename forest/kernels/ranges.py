"""Checking a row's values, which takes numpy longer than the trees take to predict."""

import numpy as np

from liveforest.data.cells.values import MAX_NUMBER

from .jit import kernel


@kernel
def first_out_of_range(values: np.ndarray) -> int:
    for i in range(len(values)):
        if abs(values[i]) > MAX_NUMBER:
            return i
    return -1
