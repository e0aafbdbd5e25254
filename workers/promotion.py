"""Growing a candidate generation, catching it up with the stream, and making it current."""

import secrets
from collections.abc import Sequence

import numpy as np

from liveforest.backbone.head import Head
from liveforest.stream.blocks import COUNT, Features, Record, read_block, read_original, write_block
from liveforest.stream.store import PAUSE, Store, generation_number

from .checkpoints import TRIM, Checkpoints
from .follower import Replica
from .gate import holds_its_own, is_held_out
from .live_model import Cursor, LiveModel
from .pacing import holding
from .tuning_round import CannotTune

CATCH_UP_BLOCKS = 32
MAX_CATCH_UPS = 100  # Then the rest is done during the pause, however long that takes.


def load_vectors(store: Store, name: str, records: Sequence[Record], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each record's vector, and whether its original is still there."""
    found: list[np.ndarray | None] = []
    for start in range(0, len(records), 256):
        originals = store.get_many(name, "originals", [record.position for record in records[start : start + 256]])
        found += [None if data is None else read_original(data).vector for data in originals]
    x = np.full((len(found), max([width, *(len(vector) for vector in found if vector is not None)])), np.nan)
    for row, vector in zip(x, found, strict=True):
        if vector is not None:
            row[: len(vector)] = vector
    return x, np.array([vector is not None for vector in found], bool)


def load_memory(store: Store, name: str, model: LiveModel) -> tuple[list[Record], np.ndarray]:
    records = [kept.record for kept in model.remembered.values()]
    vectors, there = load_vectors(store, name, records, model.forest.engine.n_features)
    return [record for record, found in zip(records, there, strict=True) if found], vectors[there]


class Promotion:
    def __init__(self, store: Store, replica: Replica, owner: str) -> None:
        self._store = store
        self._replica = replica
        self._name = replica.name
        self._owner = owner

    def run(self, head: Head, judged_against: str) -> None:
        with holding(self._store, self._name, TRIM, self._owner, patience_s=10):
            live = self._replica.snapshot()
            if live.generation != judged_against:
                raise CannotTune("another generation was promoted meanwhile")
            generation = f"{generation_number(live.generation) + 1}-{secrets.token_hex(4)}"
            candidate = live.successor(generation, head, *load_memory(self._store, self._name, live))
            if live.overflowed:
                _compare_on_recent_samples(live, candidate)
            for _ in range(MAX_CATCH_UPS):
                before = candidate.cursor.number
                features, candidate.cursor = self._missed(candidate, live.generation, CATCH_UP_BLOCKS)
                candidate.apply(features.records, features.x)
                if candidate.cursor.number - before < CATCH_UP_BLOCKS:
                    break
            Checkpoints(self._store, self._name).save_generation(candidate)
            with holding(self._store, self._name, PAUSE, self._owner, patience_s=10):
                features, cursor = self._missed(candidate, live.generation, 2**30)
                if not self._store.promote(self._name, cursor.chain, generation, write_block(features)):
                    raise CannotTune("the stream moved on during the swap")

    def _missed(self, candidate: LiveModel, old: str, count: int) -> tuple[Features, Cursor]:
        """The blocks after the candidate's cursor, embedded again as one, and the cursor after them."""
        records, cursor = [], candidate.cursor
        for block in self._store.read_blocks({self._name: cursor.number}, count, 0).get(self._name, ()):
            features = read_block(block.data)
            if block.previous != cursor.chain or features.generation != old:
                raise CannotTune("the stream changed under the candidate")
            records += features.records
            cursor = Cursor(block.number, block.chain, cursor.n_embedded + len(features.records))
        vectors, there = load_vectors(self._store, self._name, records, candidate.forest.engine.n_features)
        # An original that is gone was a repeat, or is already replaced or evicted. It must still be counted.
        records = [record if found else record._replace(op=COUNT) for record, found in zip(records, there, strict=True)]
        return Features(candidate.generation, records, candidate.head.apply(vectors)), cursor


def _compare_on_recent_samples(live: LiveModel, candidate: LiveModel) -> None:
    """Once memory has overflowed, the live forest knows samples that no rebuild can."""
    live_hits = {kept.record.position: kept.hit for kept in live.remembered.values()}
    recent = list(candidate.remembered.values())[-(len(candidate.remembered) // 3) :]
    pairs = np.array([(live_hits[record.position], hit) for record, hit in recent if is_held_out(record.digest)])
    live_right, candidate_right = pairs.reshape(-1, 2).T
    if not holds_its_own(live_right, candidate_right):
        raise CannotTune(
            f"the live forest knows more than memory holds: of {len(pairs)} recent held-out samples it got "
            f"{live_right.sum():.0f} right, and the candidate {candidate_right.sum():.0f}"
        )
