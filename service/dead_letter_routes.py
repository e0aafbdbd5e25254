"""The routes that list, show, replay and discard dead letters."""

import base64
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from liveforest.errors import NotFound
from liveforest.limits import MAX_BATCH
from liveforest.stream.entries import POSITION, REASON, entry_in
from liveforest.stream.store import Entry, order_of
from liveforest.validation import Options
from liveforest.workers.answers import Reply
from liveforest.workers.catalog import Card, Catalog

from . import openapi, openapi_bodies
from .access import PREFIX
from .bodies import read_object
from .operations import Operations
from .replies import Name, reply

ID = r"^[1-9][0-9]{0,17}-(0|[1-9][0-9]{0,17})$"
PAGE = 100
PREVIEW_BYTES = 200


class Selection(Options):
    ids: list[Annotated[str, Field(pattern=ID)]] | None = Field(None, max_length=MAX_BATCH)
    """All of them, if left out."""


def _shown(letter: Entry, whole: bool) -> Reply:
    fields, binary = {}, {}
    for name, value in entry_in(letter.fields).items():
        text = (value if whole else value[:PREVIEW_BYTES]).decode(errors="replace")
        if name not in (b"image", b"features_f32") and not (whole and text.encode() != value):
            fields[name.decode(errors="replace")] = text
        elif whole:
            binary[name.decode(errors="replace")] = base64.b64encode(value).decode()
    about = {"reason": letter.fields[REASON].decode(), "position": letter.fields[POSITION].decode()}
    size = sum(map(len, entry_in(letter.fields).values()))
    return {"id": letter.position, **about, "bytes": size, "fields": fields} | ({"base64": binary} if whole else {})


def _find(card: Card, id: str) -> Entry:
    found = card.store.dead_letters(card.name, 1, id)
    if not found or found[0].position != id:
        raise NotFound(f"model {card.name!r} has no dead letter {id}. List them to see their ids.")
    return found[0]


def _pages(card: Card, ids: list[str] | None) -> Iterator[list[Entry]]:
    """Oldest first, a few at a time, and none that comes meanwhile."""
    if ids is not None:
        chosen = [_find(card, id).position for id in sorted(set(ids), key=order_of)]
        yield from ([_find(card, id)] for id in chosen)
        return
    starts: list[str] = []
    page = card.store.dead_letters(card.name, 1)
    while page:
        starts.append(page[0].position)
        page = card.store.dead_letters(card.name, PAGE + 1, starts[-1])[PAGE:]
    yield from (card.store.dead_letters(card.name, PAGE, start)[::-1] for start in reversed(starts))


def dead_letter_routes(catalog: Catalog, operations: Operations) -> APIRouter:
    router = APIRouter(prefix=f"{PREFIX}/{{name}}/dead-letters", tags=["dead letters"])
    a_selection = openapi_bodies.options_body(Selection, {})

    def settle(name: str, ids: list[str] | None, again: bool) -> int:
        card = catalog.look(name)
        if again:
            operations.check_room(name, card)
        return sum(
            card.store.settle_letters(name, {id: entry_in(fields) if again else None for id, fields in page})
            for page in _pages(card, ids)
        )

    @router.get("", response_model=openapi.DeadLetters)
    def list_dead_letters(
        name: Name,
        limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = PAGE,
        start: Annotated[str | None, Query(pattern=ID, description="The `next` of the reply before.")] = None,
    ) -> Response:
        """Newest first, with the start of each text field."""
        letters = catalog.look(name).store.dead_letters(name, limit + 1, start)
        shown = [_shown(letter, whole=False) for letter in letters[:limit]]
        return reply({"dead_letters": shown, "next": letters[limit].position if len(letters) > limit else None})

    @router.post("/replay", openapi_extra=a_selection)
    async def replay(name: Name, request: Request) -> Response:
        """Queue them again, oldest first. One that is still bad becomes a new dead letter."""
        ids = Selection.parse(await read_object(request)).ids
        return reply({"replayed": await run_in_threadpool(settle, name, ids, True)})

    @router.post("/discard", openapi_extra=a_selection)
    async def discard(name: Name, request: Request) -> Response:
        """Remove them for good."""
        ids = Selection.parse(await read_object(request)).ids
        return reply({"discarded": await run_in_threadpool(settle, name, ids, False)})

    @router.get("/{id}", response_model=openapi.DeadLetter)
    def get_dead_letter(name: Name, id: Annotated[str, Path(pattern=ID)]) -> Response:
        """One in full."""
        return reply(_shown(_find(catalog.look(name), id), whole=True))

    return router
