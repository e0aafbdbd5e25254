"""Showing, replaying and discarding dead letters."""

import base64
from collections.abc import Callable, Iterator

from liveforest.errors import NotFound
from liveforest.records import order_of
from liveforest.replies import DeadLetter, DeadLetterPage
from liveforest.store.catalog import Card
from liveforest.store.formats.entries import BINARY, POSITION, REASON, entry_in, entry_to_replay
from liveforest.store.streams import Entry, Fields

PAGE = 100
PREVIEW_BYTES = 200


def shown_letter(letter: Entry, whole: bool) -> DeadLetter:
    fields, binary = {}, {}
    for name, value in entry_in(letter.fields).items():
        text = (value if whole else value[:PREVIEW_BYTES]).decode(errors="replace")
        if name not in BINARY[1:] and not (whole and text.encode() != value):
            fields[name.decode(errors="replace")] = text
        elif whole:
            binary[name.decode(errors="replace")] = base64.b64encode(value).decode()
    shown: DeadLetter = {
        "id": letter.position,
        "reason": letter.fields[REASON].decode(),
        "position": letter.fields[POSITION].decode(),
        "bytes": sum(map(len, entry_in(letter.fields).values())),
        "fields": fields,
    }
    return {**shown, "base64": binary} if whole else shown


def list_letters(card: Card, limit: int, start: str | None) -> DeadLetterPage:
    letters = card.store.dead_letters.newest(card.name, limit + 1, start)
    following = letters[limit].position if len(letters) > limit else None
    return {"dead_letters": [shown_letter(letter, whole=False) for letter in letters[:limit]], "next": following}


def find_letter(card: Card, id: str) -> Entry:
    found = card.store.dead_letters.newest(card.name, 1, id)
    if not found or found[0].position != id:
        raise NotFound(f"model {card.name!r} has no dead letter {id}. List them to see their ids.")
    return found[0]


def _pages(card: Card, ids: list[str] | None) -> Iterator[list[Entry]]:
    """Oldest first, a few at a time, and none that comes meanwhile."""
    if ids is not None:
        chosen = [find_letter(card, id).position for id in sorted(set(ids), key=order_of)]
        yield from ([find_letter(card, id)] for id in chosen)
        return
    starts: list[str] = []
    page = card.store.dead_letters.newest(card.name, 1)
    while page:
        starts.append(page[0].position)
        page = card.store.dead_letters.newest(card.name, PAGE + 1, starts[-1])[PAGE:]
    yield from (card.store.dead_letters.newest(card.name, PAGE, start)[::-1] for start in reversed(starts))


def settle(card: Card, ids: list[str] | None, again: bool) -> int:
    """Remove these letters, or all, and queue them `again` or not. Returns how many."""
    return sum(
        card.store.dead_letters.settle(
            card.name, {id: entry_to_replay(fields) if again else None for id, fields in page}
        )
        for page in _pages(card, ids)
    )


def discard_where(card: Card, is_unwanted: Callable[[Fields], bool]) -> int:
    pages = ({id: None for id, fields in page if is_unwanted(fields)} for page in _pages(card, None))
    return sum(card.store.dead_letters.settle(card.name, page) for page in pages if page)
