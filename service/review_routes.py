"""The routes that say how a model is doing, and what is worth a person's look."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query, Response

from liveforest.errors import NotFound
from liveforest.limits import MAX_BATCH, MAX_SUSPECTS

from . import openapi
from .access import PREFIX
from .browsing import list_suspects, quality_of
from .operations import Operations
from .replies import Name, reply
from .waiting import WaitingRoom


def review_routes(operations: Operations, room: WaitingRoom) -> APIRouter:
    router = APIRouter(prefix=f"{PREFIX}/{{name}}", tags=["review"])
    few = CapacityLimiter(2)  # Each ranking holds a copy of much of its model.

    @router.get("/review", response_model=openapi.Review)
    async def review(name: Name, limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = 20) -> Response:
        """The waiting predictions most worth labelling, best first."""
        return reply(await to_thread.run_sync(lambda: room.review(operations.caught_up(name), limit), limiter=few))

    @router.delete("/review/{id:path}")
    def dismiss(name: Name, id: str) -> Response:
        """Drop a waiting prediction without labelling it."""
        if not operations.caught_up(name).store.drop_waiting(name, [id]):
            raise NotFound(f"model {name!r} has no waiting prediction {id[:80]!r}.")
        return reply({"dismissed": id})

    @router.get("/suspects", response_model=openapi.Suspects)
    async def suspects(name: Name, limit: Annotated[int, Query(ge=1, le=MAX_SUSPECTS)] = 20) -> Response:
        """The remembered samples whose labels look wrong, worst first."""
        return reply(await to_thread.run_sync(lambda: list_suspects(operations.caught_up(name), limit), limiter=few))

    @router.get("/quality", response_model=openapi.Quality)
    def quality(name: Name) -> Response:
        """Accuracy, precision, recall and confusion over the last 1,000 labels, and the drifts that were seen."""
        return reply(quality_of(operations.caught_up(name)))

    return router
