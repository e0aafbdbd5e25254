"""Finding the entry that crashes every extractor that takes it.

A crash leaves no time to record anything. So an extractor that inherits entries gives each a strike before it works
on them, and takes the strike back if it survives.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from liveforest.errors import LiveForestError
from liveforest.records import order_of
from liveforest.store.catalog import ModelInfo
from liveforest.store.documents import Document, read_document, update_document
from liveforest.store.streams import Entry

STRIKES = "strikes"
MAX_STRIKES = 3  # one with its batch, and two alone
EXPLANATION = f"an extractor crashed on this entry {MAX_STRIKES + 1} times in a row. Its log may say why."


def read_strikes(info: ModelInfo) -> dict[str, int]:
    """By position."""
    return dict(read_document(info.store.blobs, info.name, STRIKES).get("entries", {}))


@contextmanager
def on_trial(info: ModelInfo, entries: Sequence[Entry]) -> Iterator[None]:
    """An error of our own, such as a store that is down, is not the entries' fault."""
    _strike(info, entries, 1)
    try:
        yield
    except LiveForestError:
        _strike(info, entries, -1)
        raise
    _strike(info, entries, -MAX_STRIKES)


def _strike(info: ModelInfo, entries: Sequence[Entry], n: int) -> None:
    oldest = order_of(info.tail.oldest_queued or "0-0")

    def change(old: Document) -> Document:
        strikes = old.get("entries", {})
        strikes |= {entry.position: strikes.get(entry.position, 0) + n for entry in entries}
        return {"entries": {at: count for at, count in strikes.items() if count > 0 and order_of(at) >= oldest}}

    update_document(info.store.blobs, info.name, STRIKES, change)
