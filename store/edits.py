"""Putting edits on the log. They go past the queue, so that they count at once however long that is."""

from collections.abc import Sequence

import numpy as np

from liveforest.records import Edit

from .formats.blocks import Features, write_block
from .roles import Store
from .streams import Batch


def try_edits(store: Store, name: str, edits: Sequence[Edit]) -> bool:
    """False, with nothing changed, while one generation is replacing another."""
    position, generation = store.queue.new_position(name), store.registry.tail(name).generation
    placed = [(0, edit._replace(position=position)) for edit in edits]
    block = write_block(Features(generation, [], np.zeros((0, 0)), placed))
    return store.log.commit(name, generation, Batch([], block, {}, []))
