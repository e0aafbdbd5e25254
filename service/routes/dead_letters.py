"""The routes that list, show, replay and discard dead letters."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from liveforest.limits import MAX_BATCH
from liveforest.options import Options
from liveforest.replies import DeadLetter, DeadLetterPage, Discarded, Replayed
from liveforest.service.http.responses import Json, Name
from liveforest.store.catalog import Catalog

from ..http.access import PREFIX
from ..http.bodies import read_object
from ..http.requests import options_body
from ..http.responses import new_router
from ..operations.container import Operations
from ..operations.dead_letters import PAGE, find_letter, list_letters, settle, shown_letter

ID = r"^[1-9][0-9]{0,17}-(0|[1-9][0-9]{0,17})$"


class Selection(Options):
    ids: list[Annotated[str, Field(pattern=ID)]] | None = Field(None, max_length=MAX_BATCH)
    """All of them, if left out."""


def dead_letter_routes(catalog: Catalog, operations: Operations) -> APIRouter:
    router = new_router(f"{PREFIX}/{{name}}/dead-letters", "dead letters")
    a_selection = options_body(Selection, {})

    def settled(name: str, ids: list[str] | None, again: bool) -> int:
        info = catalog.look(name)
        if again:
            operations.pushes.check_room(name, info)
        return settle(info, ids, again)

    @router.get("")
    def list_dead_letters(
        name: Name,
        limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = PAGE,
        start: Annotated[str | None, Query(pattern=ID, description="The `next` of the reply before.")] = None,
    ) -> Json[DeadLetterPage]:
        """Newest first, with the start of each text field."""
        return Json(list_letters(catalog.look(name), limit, start))

    @router.post("/replay", openapi_extra=a_selection)
    async def replay(name: Name, request: Request) -> Json[Replayed]:
        """Queue them again, oldest first. One that is still bad becomes a new dead letter."""
        ids = Selection.parse(await read_object(request)).ids
        return Json({"replayed": await run_in_threadpool(settled, name, ids, True)})

    @router.post("/discard", openapi_extra=a_selection)
    async def discard(name: Name, request: Request) -> Json[Discarded]:
        """Remove them for good."""
        ids = Selection.parse(await read_object(request)).ids
        return Json({"discarded": await run_in_threadpool(settled, name, ids, False)})

    @router.get("/{id}")
    def get_dead_letter(name: Name, id: Annotated[str, Path(pattern=ID)]) -> Json[DeadLetter]:
        """One in full."""
        return Json(shown_letter(find_letter(catalog.look(name), id), whole=True))

    return router
