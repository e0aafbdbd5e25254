"""The routes that list, show, replay and discard dead letters."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import Field

from liveforest.limits import MAX_BATCH
from liveforest.options import Options
from liveforest.replies import DeadLetter, DeadLetterPage, Discarded, Replayed
from liveforest.store.catalog import Catalog

from ..http.routing import EMPTY_EXAMPLE, MODEL, Json, ModelName, new_router
from ..operations.dead_letters import PAGE, find_letter, list_letters, settle, shown_letter
from ..operations.pushes import Pushes

ID = r"^[1-9][0-9]{0,17}-(0|[1-9][0-9]{0,17})$"


class Selection(Options):
    ids: list[Annotated[str, Field(pattern=ID)]] | None = Field(None, max_length=MAX_BATCH)
    """All of them, if left out."""


def dead_letter_routes(catalog: Catalog, pushes: Pushes) -> APIRouter:
    router = new_router(f"{MODEL}/dead-letters", "dead letters")

    @router.get("")
    def list_dead_letters(
        name: ModelName,
        limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = PAGE,
        start: Annotated[str | None, Query(pattern=ID, description="The `next` of the reply before.")] = None,
    ) -> Json[DeadLetterPage]:
        """Newest first, with the start of each text field."""
        return Json(list_letters(catalog.look(name), limit, start))

    @router.post("/replay")
    def replay(name: ModelName, selection: Annotated[Selection, EMPTY_EXAMPLE]) -> Json[Replayed]:
        """Queue them again, oldest first. One that is still bad becomes a new dead letter."""
        info = catalog.look(name)
        pushes.check_room(name, info)
        return Json({"replayed": settle(info, selection.ids, True)})

    @router.post("/discard")
    def discard(name: ModelName, selection: Annotated[Selection, EMPTY_EXAMPLE]) -> Json[Discarded]:
        """Remove them for good."""
        return Json({"discarded": settle(catalog.look(name), selection.ids, False)})

    @router.get("/{id}")
    def get_dead_letter(name: ModelName, id: Annotated[str, Path(pattern=ID)]) -> Json[DeadLetter]:
        """One in full."""
        return Json(shown_letter(find_letter(catalog.look(name), id), whole=True))

    return router
