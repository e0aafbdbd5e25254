"""Showing, replaying and discarding dead letters."""

import base64
from collections.abc import Callable, Iterator

from liveforest.errors import NotFound
from liveforest.records import order_of
from liveforest.replies import DeadLetter, DeadLetterPage
from liveforest.store.catalog import ModelInfo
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


def list_letters(info: ModelInfo, limit: int, start: str | None) -> DeadLetterPage:
    letters = info.store.dead_letters.newest(info.name, limit + 1, start)
    following = letters[limit].position if len(letters) > limit else None
    return {"dead_letters": [shown_letter(letter, whole=False) for letter in letters[:limit]], "next": following}


def find_letter(info: ModelInfo, id: str) -> Entry:
    found = info.store.dead_letters.newest(info.name, 1, id)
    if not found or found[0].position != id:
        raise NotFound(f"model {info.name!r} has no dead letter {id}. List them to see their ids.")
    return found[0]


def _pages(info: ModelInfo, ids: list[str] | None) -> Iterator[list[Entry]]:
    """Oldest first, a few at a time, and none that comes meanwhile."""
    if ids is not None:
        chosen = [find_letter(info, id).position for id in sorted(set(ids), key=order_of)]
        yield from ([find_letter(info, id)] for id in chosen)
        return
    starts: list[str] = []
    page = info.store.dead_letters.newest(info.name, 1)
    while page:
        starts.append(page[0].position)
        page = info.store.dead_letters.newest(info.name, PAGE + 1, starts[-1])[PAGE:]
    yield from (info.store.dead_letters.newest(info.name, PAGE, start)[::-1] for start in reversed(starts))


def settle(info: ModelInfo, ids: list[str] | None, again: bool) -> int:
    """Remove these letters, or all, and queue them `again` or not. Returns how many."""
    return sum(
        info.store.dead_letters.settle(
            info.name, {id: entry_to_replay(fields) if again else None for id, fields in page}
        )
        for page in _pages(info, ids)
    )


def discard_where(info: ModelInfo, is_unwanted: Callable[[Fields], bool]) -> int:
    pages = ({id: None for id, fields in page if is_unwanted(fields)} for page in _pages(info, None))
    return sum(info.store.dead_letters.settle(info.name, page) for page in pages if page)
