"""Finding rows that keep coming, as from a stuck sensor. They tell of one point, and nothing of the rest."""

from typing import NamedTuple

import numpy as np

from .jit import inline, kernel

JUST_NOW, LATELY, OFTEN = 4, 32, 8  # A copy's row is among the last few, and so often among the last many.
N_VARIED = 8  # different rows. Where there are fewer, copies are all that there is to learn from.
NEVER = 2**62


class Stuck(NamedTuple):
    is_copy: np.ndarray  # bool[slots]
    since: int  # the slot by which the rows were varied


@inline
def is_stuck(stuck: Stuck, slot: int, now: int) -> bool:
    """As far as can be told once slot `now` has come."""
    return bool(stuck.is_copy[slot] and now >= stuck.since)


@inline
def _are_same(x: np.ndarray, a: int, b: int) -> bool:
    for j in range(x.shape[1]):  # noqa: SIM110
        if x[a, j] != x[b, j] and (x[a, j] == x[a, j] or x[b, j] == x[b, j]):
            return False
    return True


@kernel
def find_copies(x: np.ndarray, start: int, end: int, is_copy: np.ndarray) -> None:
    for slot in range(start, end):
        n = 0
        for age in range(1, min(slot, LATELY) + 1):
            n += _are_same(x, slot, slot - age)
            if n == OFTEN or (age == JUST_NOW and not n):
                break
        is_copy[slot] = n == OFTEN


@kernel
def first_varied(x: np.ndarray, end: int, different: np.ndarray) -> int:
    """The slot by which N_VARIED different rows have come, or NEVER. `different` is int64[N_VARIED].

    It looks at ever fewer slots, so that it stays quick where they never come.
    """
    n = slot = 0
    while slot < end:
        is_new = True
        for i in range(n):
            is_new = is_new and not _are_same(x, slot, different[i])
        different[n] = slot
        n += is_new
        if n == N_VARIED:
            return slot
        slot += 1 + slot // 256
    return NEVER
