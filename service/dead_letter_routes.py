"""The routes that list, show, replay and discard dead letters."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from liveforest.limits import MAX_BATCH
from liveforest.validation import Options
from liveforest.workers.catalog import Catalog

from . import openapi, openapi_bodies
from .access import PREFIX
from .bodies import read_object
from .dead_letters import PAGE, find_letter, settle, shown_letter
from .operations import Operations
from .replies import Name, reply

ID = r"^[1-9][0-9]{0,17}-(0|[1-9][0-9]{0,17})$"


class Selection(Options):
    ids: list[Annotated[str, Field(pattern=ID)]] | None = Field(None, max_length=MAX_BATCH)
    """All of them, if left out."""


def dead_letter_routes(catalog: Catalog, operations: Operations) -> APIRouter:
    router = APIRouter(prefix=f"{PREFIX}/{{name}}/dead-letters", tags=["dead letters"])
    a_selection = openapi_bodies.options_body(Selection, {})

    def settled(name: str, ids: list[str] | None, again: bool) -> int:
        card = catalog.look(name)
        if again:
            operations.check_room(name, card)
        return settle(card, ids, again)

    @router.get("", response_model=openapi.DeadLetters)
    def list_dead_letters(
        name: Name,
        limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = PAGE,
        start: Annotated[str | None, Query(pattern=ID, description="The `next` of the reply before.")] = None,
    ) -> Response:
        """Newest first, with the start of each text field."""
        letters = catalog.look(name).store.dead_letters(name, limit + 1, start)
        shown = [shown_letter(letter, whole=False) for letter in letters[:limit]]
        return reply({"dead_letters": shown, "next": letters[limit].position if len(letters) > limit else None})

    @router.post("/replay", openapi_extra=a_selection)
    async def replay(name: Name, request: Request) -> Response:
        """Queue them again, oldest first. One that is still bad becomes a new dead letter."""
        ids = Selection.parse(await read_object(request)).ids
        return reply({"replayed": await run_in_threadpool(settled, name, ids, True)})

    @router.post("/discard", openapi_extra=a_selection)
    async def discard(name: Name, request: Request) -> Response:
        """Remove them for good."""
        ids = Selection.parse(await read_object(request)).ids
        return reply({"discarded": await run_in_threadpool(settled, name, ids, False)})

    @router.get("/{id}", response_model=openapi.DeadLetter)
    def get_dead_letter(name: Name, id: Annotated[str, Path(pattern=ID)]) -> Response:
        """One in full."""
        return reply(shown_letter(find_letter(catalog.look(name), id), whole=True))

    return router
