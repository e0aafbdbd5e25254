"""The routes that say how a model is doing, and what is worth a person's look."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query

from liveforest.limits import MAX_BATCH, MAX_SUSPECTS
from liveforest.replies import Dismissed, QualityReport, Review, Suspects
from liveforest.scopes import Scope

from ..http.access import any_key, needs
from ..http.routing import MODEL, Json, ModelName, new_router
from ..operations.container import Operations
from ..operations.samples import list_suspects


def review_routes(operations: Operations) -> APIRouter:
    progress, queue = operations.progress, operations.review_queue
    router = new_router(MODEL, "review")
    few = CapacityLimiter(2)  # Each ranking holds a copy of much of its model.

    @router.get("/review")
    @needs(Scope.review)
    async def review(name: ModelName, limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = 20) -> Json[Review]:
        """The waiting predictions most worth labelling, best first."""
        return Json(
            await to_thread.run_sync(lambda: operations.ranker.review(progress.caught_up(name), limit), limiter=few)
        )

    @router.delete("/review/{id:text}")
    @needs(Scope.review)
    def dismiss(name: ModelName, id: str) -> Json[Dismissed]:
        """Drop a waiting prediction without labelling it."""
        queue.dismiss(progress.caught_up(name), id)
        return Json({"dismissed": id})

    @router.get("/suspects")
    @needs(Scope.review)
    async def suspects(name: ModelName, limit: Annotated[int, Query(ge=1, le=MAX_SUSPECTS)] = 20) -> Json[Suspects]:
        """The remembered samples whose labels look wrong, worst first."""
        return Json(await to_thread.run_sync(lambda: list_suspects(progress.caught_up(name), limit), limiter=few))

    @router.get("/quality")
    @any_key
    def quality(name: ModelName) -> Json[QualityReport]:
        """How right it is and how much it decides alone, each class's scores, what its traffic shows, and drifts."""
        return Json(operations.quality.of(progress.caught_up(name)))

    return router
