"""The routes that say how a model is doing, and what is worth a person's look."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query

from liveforest.limits import MAX_BATCH, MAX_SUSPECTS
from liveforest.replies import Dismissed, QualityReport, Review, Suspects
from liveforest.service.http.responses import Json, Name

from ..http.access import PREFIX
from ..http.responses import new_router
from ..operations.container import Operations
from ..operations.samples import list_suspects


def review_routes(operations: Operations) -> APIRouter:
    progress, queue = operations.progress, operations.review_queue
    router = new_router(f"{PREFIX}/{{name}}", "review")
    few = CapacityLimiter(2)  # Each ranking holds a copy of much of its model.

    @router.get("/review")
    async def review(name: Name, limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = 20) -> Json[Review]:
        """The waiting predictions most worth labelling, best first."""
        return Json(await to_thread.run_sync(lambda: queue.review(progress.caught_up(name), limit), limiter=few))

    @router.delete("/review/{id:text}")
    def dismiss(name: Name, id: str) -> Json[Dismissed]:
        """Drop a waiting prediction without labelling it."""
        queue.dismiss(progress.caught_up(name), id)
        return Json({"dismissed": id})

    @router.get("/suspects")
    async def suspects(name: Name, limit: Annotated[int, Query(ge=1, le=MAX_SUSPECTS)] = 20) -> Json[Suspects]:
        """The remembered samples whose labels look wrong, worst first."""
        return Json(await to_thread.run_sync(lambda: list_suspects(progress.caught_up(name), limit), limiter=few))

    @router.get("/quality")
    def quality(name: Name) -> Json[QualityReport]:
        """Over the last 1,000 labels: accuracy, precision, recall and confusion, or a number's errors. And drifts."""
        return Json(operations.models.quality(name))

    return router
