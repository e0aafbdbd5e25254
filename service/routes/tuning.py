"""The routes for tuning, approving, rolling back and rebuilding."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool

from liveforest.replies import KeptGenerations, Outcome, Requested, Rounds
from liveforest.tuning_options import RollbackRequest, TuneRequest

from ..http.access import any_key
from ..http.routing import EMPTY_EXAMPLE, MODEL, NOT_YET, Json, ModelName, Wait, new_router
from ..operations.container import Operations

PATIENCE_S = 3600


def tuning_routes(operations: Operations) -> APIRouter:
    tuning = operations.tuning
    router = new_router(MODEL, "tuning")

    async def run(name: str, request_job: Callable[[], int], wait: bool) -> Json[Outcome | Requested]:
        find_outcome = partial(tuning.outcome, name, await run_in_threadpool(request_job))
        if wait and (outcome := await operations.progress.wait_for(name, find_outcome, PATIENCE_S)):
            return Json(outcome)
        return Json(Requested(requested=True), 202)

    @router.post("/tune", responses=NOT_YET)
    async def tune(
        name: ModelName, options: Annotated[TuneRequest, EMPTY_EXAMPLE], wait: Wait = False
    ) -> Json[Outcome | Requested]:
        """Run a tuning round on all that has been pushed, even with `auto` off."""
        return await run(name, lambda: tuning.tune(name, options), wait)

    @router.post("/rollback", responses=NOT_YET)
    async def rollback(
        name: ModelName, options: Annotated[RollbackRequest, EMPTY_EXAMPLE], wait: Wait = False
    ) -> Json[Outcome | Requested]:
        """Make a new generation from an earlier one's backbone and today's samples."""
        return await run(name, lambda: tuning.roll_back(name, options.generation), wait)

    @router.post("/rebuild", responses=NOT_YET)
    async def rebuild(name: ModelName, wait: Wait = False) -> Json[Outcome | Requested]:
        """Grow the forest again on the remembered samples, so that no split owes anything to a deleted one."""
        return await run(name, lambda: tuning.rebuild(name), wait)

    @router.post("/approve", responses=NOT_YET)
    async def approve(name: ModelName, wait: Wait = False) -> Json[Outcome | Requested]:
        """Promote the candidate that waits for approval."""
        return await run(name, lambda: tuning.approve(name), wait)

    @router.post("/reject")
    def reject(name: ModelName) -> Json[Outcome]:
        """Drop the candidate that waits for approval."""
        return Json(tuning.reject(name))

    @router.get("/rounds")
    @any_key
    def rounds(name: ModelName) -> Json[Rounds]:
        """The running round and the last 50 outcomes, newest first, with each regrowth's figures."""
        return Json(tuning.rounds(name))

    @router.get("/generations")
    @any_key
    def generations(name: ModelName) -> Json[KeptGenerations]:
        """The serving generation, those that it can roll back to, and any that waits for approval."""
        return Json(tuning.generations(name))

    return router
