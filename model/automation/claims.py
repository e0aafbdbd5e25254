"""The statements in some answers, each of which turns out right or wrong."""

from typing import NamedTuple

import numpy as np

from .answer_log import TRUE, keys_in


class Claims(NamedTuple):
    row: np.ndarray  # of its answer
    group: np.ndarray  # The user's limit on the error holds for each group by itself.
    confidence: np.ndarray
    is_wrong: np.ndarray  # once its row has a label
    is_barred: np.ndarray  # for each answer: whether a fixed setting withholds it, and so all its claims


def lacks(rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each row, whether its label lacks the class with that row's key."""
    lacking: np.ndarray = (keys_in(rows, TRUE) != keys[:, None]).all(axis=1) | (keys == 0)
    return lacking


def one_each(confidence: np.ndarray, is_wrong: np.ndarray, is_barred: np.ndarray) -> Claims:
    rows = np.flatnonzero(~is_barred)
    return Claims(rows, np.zeros(len(rows)), confidence[rows], is_wrong[rows], is_barred)
