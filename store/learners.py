"""Which worker learns a model, and what it reports of that to processes that do not read the feed."""

from functools import lru_cache
from typing import NamedTuple

from liveforest.records import FIRST_GENERATION

from .documents import dump_document, parse_document

CLAIM, REPORT = "learner", "report"  # the two documents


def claim_by(worker: str) -> bytes:
    """It holds for as long as the worker is listed, and each of that worker's writes is fenced on it."""
    return dump_document({"worker": worker})


def claimant(claim: bytes | None) -> str | None:
    return parse_document(CLAIM, claim).get("worker")


class Report(NamedTuple):
    generation: str = FIRST_GENERATION
    n_embedded: int = 0
    n_remembered: int = 0
    hits: str = ""  # a 0 or a 1 for each of the latest predictions
    error: str | None = None  # why it cannot learn

    def as_bytes(self) -> bytes:
        return dump_document(self._asdict())


@lru_cache(1024)
def parse_report(data: bytes | None) -> Report:
    return Report(**parse_document(REPORT, data))
