"""Putting edits on the features stream. They go past the queue, so that they count at once however long that is."""

from collections.abc import Sequence

import numpy as np

from liveforest.stream.blocks import Edit, Features, write_block
from liveforest.stream.store import Batch, Store


def try_edits(store: Store, name: str, edits: Sequence[Edit]) -> bool:
    """False, with nothing changed, while one generation is replacing another."""
    position, generation = store.new_position(name), store.tail(name).generation
    placed = [(0, edit._replace(position=position)) for edit in edits]
    block = write_block(Features(generation, [], np.zeros((0, 0)), placed))
    return store.commit(name, generation, Batch([], block, {}, []))
