"""The routes for tuning, approving, rolling back and rebuilding."""

import time
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from liveforest.tuning import RollbackRequest, TuneRequest

from . import openapi, openapi_bodies
from .access import PREFIX
from .bodies import read_object
from .operations import Operations
from .replies import Name, Wait, reply, wait_for
from .tuning import Tuning

PATIENCE_S = 3600


def tuning_routes(operations: Operations, tuning: Tuning) -> APIRouter:
    router = APIRouter(prefix=PREFIX, tags=["tuning"])
    a_job: dict[str, Any] = {"status_code": 202, "responses": {200: {"model": openapi.Outcome}}}

    async def run(name: str, request_job: Callable[[], int], wait: bool) -> Response:
        ticket, deadline = await run_in_threadpool(request_job), time.monotonic() + PATIENCE_S
        if wait and (outcome := await wait_for(operations, name, lambda: tuning.outcome(name, ticket), deadline)):
            return reply(outcome)
        return reply({"requested": True}, 202)

    @router.post("/{name}/tune", openapi_extra=openapi_bodies.options_body(TuneRequest, {}), **a_job)
    async def tune(name: Name, request: Request, wait: Wait = False) -> Response:
        """Run a tuning round on all that has been pushed, even with `auto` off."""
        options = TuneRequest.parse(await read_object(request))
        return await run(name, lambda: tuning.tune(name, options), wait)

    @router.post("/{name}/rollback", openapi_extra=openapi_bodies.options_body(RollbackRequest, {}), **a_job)
    async def rollback(name: Name, request: Request, wait: Wait = False) -> Response:
        """Make a new generation from an earlier one's backbone and today's samples."""
        options = RollbackRequest.parse(await read_object(request))
        return await run(name, lambda: tuning.roll_back(name, options.generation), wait)

    @router.post("/{name}/rebuild", **a_job)
    async def rebuild(name: Name, wait: Wait = False) -> Response:
        """Grow the forest again on the remembered samples, so that no split owes anything to a deleted one."""
        return await run(name, lambda: tuning.rebuild(name), wait)

    @router.post("/{name}/approve", **a_job)
    async def approve(name: Name, wait: Wait = False) -> Response:
        """Promote the candidate that waits for approval."""
        return await run(name, lambda: tuning.approve(name), wait)

    @router.post("/{name}/reject", response_model=openapi.Outcome)
    def reject(name: Name) -> Response:
        """Drop the candidate that waits for approval."""
        return reply(tuning.reject(name))

    @router.get("/{name}/rounds", response_model=openapi.Rounds)
    def rounds(name: Name) -> Response:
        """The running round and the last 50 outcomes, newest first, with each regrowth's figures."""
        return reply(tuning.rounds(name))

    @router.get("/{name}/generations", response_model=openapi.Generations)
    def generations(name: Name) -> Response:
        """The serving generation, those that it can roll back to, and any that waits for approval."""
        return reply(tuning.generations(name))

    return router
