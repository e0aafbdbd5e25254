"""The routes for tuning, approving, rolling back and rebuilding."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from liveforest.replies import KeptGenerations, Outcome, Requested, Rounds
from liveforest.service.http.responses import Json, Name
from liveforest.tuning_options import RollbackRequest, TuneRequest

from ..http.access import PREFIX
from ..http.bodies import read_object
from ..http.requests import options_body
from ..http.responses import NOT_YET, Wait, new_router
from ..operations.container import Operations

PATIENCE_S = 3600


def tuning_routes(operations: Operations) -> APIRouter:
    tuning = operations.tuning
    router = new_router(PREFIX, "tuning")

    async def run(name: str, request_job: Callable[[], int], wait: bool) -> Json[Outcome | Requested]:
        find_outcome = partial(tuning.outcome, name, await run_in_threadpool(request_job))
        if wait and (outcome := await operations.progress.wait_for(name, find_outcome, PATIENCE_S)):
            return Json(outcome)
        return Json(Requested(requested=True), 202)

    @router.post("/{name}/tune", openapi_extra=options_body(TuneRequest, {}), responses=NOT_YET)
    async def tune(name: Name, request: Request, wait: Wait = False) -> Json[Outcome | Requested]:
        """Run a tuning round on all that has been pushed, even with `auto` off."""
        options = TuneRequest.parse(await read_object(request))
        return await run(name, lambda: tuning.tune(name, options), wait)

    @router.post("/{name}/rollback", openapi_extra=options_body(RollbackRequest, {}), responses=NOT_YET)
    async def rollback(name: Name, request: Request, wait: Wait = False) -> Json[Outcome | Requested]:
        """Make a new generation from an earlier one's backbone and today's samples."""
        options = RollbackRequest.parse(await read_object(request))
        return await run(name, lambda: tuning.roll_back(name, options.generation), wait)

    @router.post("/{name}/rebuild", responses=NOT_YET)
    async def rebuild(name: Name, wait: Wait = False) -> Json[Outcome | Requested]:
        """Grow the forest again on the remembered samples, so that no split owes anything to a deleted one."""
        return await run(name, lambda: tuning.rebuild(name), wait)

    @router.post("/{name}/approve", responses=NOT_YET)
    async def approve(name: Name, wait: Wait = False) -> Json[Outcome | Requested]:
        """Promote the candidate that waits for approval."""
        return await run(name, lambda: tuning.approve(name), wait)

    @router.post("/{name}/reject")
    def reject(name: Name) -> Json[Outcome]:
        """Drop the candidate that waits for approval."""
        return Json(tuning.reject(name))

    @router.get("/{name}/rounds")
    def rounds(name: Name) -> Json[Rounds]:
        """The running round and the last 50 outcomes, newest first, with each regrowth's figures."""
        return Json(tuning.rounds(name))

    @router.get("/{name}/generations")
    def generations(name: Name) -> Json[KeptGenerations]:
        """The serving generation, those that it can roll back to, and any that waits for approval."""
        return Json(tuning.generations(name))

    return router
