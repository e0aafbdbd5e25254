"""A view's estimates where the names of classes have a say."""

from collections.abc import Callable

import numpy as np

from liveforest.encoders.names import Namer

from .published.contents import Contents
from .tasks.naming import GROWN, Guesser, has_say, members_among

GUESSED = "it is guessing from the names of the classes, since this one has no label yet."


class Guessing:
    """It keeps its guesser for as long as that would be made the same."""

    def __init__(self) -> None:
        self._last: tuple[object, Guesser] | None = None

    def guesser(
        self, contents: Contents, namer: Namer | None, head: Callable[[np.ndarray], np.ndarray]
    ) -> Guesser | None:
        """`head` makes features of a trunk's vectors."""
        if not (
            namer and contents.task.target.is_exclusive and has_say(namer.stated, sizes := contents.task.class_sizes())
        ):
            return None
        slots = contents.slots()
        slots = slots[members_among(contents.forest.memory.samples.label[slots])]
        labels, sizes = contents.task.groups(slots), {label: min(n, GROWN) for label, n in sizes.items()}
        key, last = (namer.key, contents.numbers[slots].tobytes(), labels, sizes), self._last
        if not (last and last[0] == key):
            names = namer.names(contents.forest.labels)
            names = names._replace(vectors=head(names.vectors))
            last = self._last = key, Guesser(names, contents.forest.rows(slots), labels, sizes)
        return last[1]
