"""The routes for samples that have no label yet."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from liveforest.data.samples.items import parse_unlabelled
from liveforest.limits import MAX_BATCH, MAX_TEXT_LENGTH
from liveforest.options import Options
from liveforest.replies import Accepted, Changed, Groups, UnlabelledPage
from liveforest.scopes import Scope

from ..http.access import needs
from ..http.bodies import read_items
from ..http.requests import PREDICT_BODY
from ..http.routing import MODEL, NOT_YET, Json, ModelName, Wait, new_router
from ..operations.container import Operations


class LabelledIds(Options):
    ids: list[str] = Field(min_length=1, max_length=MAX_BATCH, examples=[["a2"]])


def unlabelled_routes(operations: Operations) -> APIRouter:
    router, progress, grouper = new_router(MODEL, "unlabelled samples"), operations.progress, operations.grouper
    few = CapacityLimiter(2)  # Each search holds much of what waits.

    @router.post("/unlabelled", responses=NOT_YET, openapi_extra=PREDICT_BODY)
    @needs(Scope.push)
    async def push_unlabelled(name: ModelName, request: Request, wait: Wait = False) -> Json[Accepted]:
        """Store samples to wait for a label. One without an id is known by its content."""
        items, _ = await read_items(request)
        position = await run_in_threadpool(
            lambda: operations.pushes.push_unlabelled(name, parse_unlabelled(items), items)
        )
        learned = wait and await progress.wait_until_learnt(name, position)
        return Json({"accepted": len(items), "learned": learned}, 200 if learned else 202)

    @router.get("/unlabelled")
    @needs(Scope.review)
    async def get_unlabelled(
        name: ModelName,
        words: Annotated[str | None, Query(max_length=MAX_TEXT_LENGTH, description="Only those that have all.")] = None,
        about: Annotated[
            str | None, Query(max_length=MAX_TEXT_LENGTH, description="Nearest to this text first.")
        ] = None,
        like: Annotated[str | None, Query(description="Nearest to the one with this id first.")] = None,
        limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = 100,
        start: Annotated[int, Query(ge=0, description="The `next` of the reply before.")] = 0,
    ) -> Json[UnlabelledPage]:
        """All that waits for a label, oldest first, with what the model now says of each."""
        replica = await run_in_threadpool(progress.caught_up, name)
        return Json(await to_thread.run_sync(grouper.listed, replica, limit, start, words, about, like, limiter=few))

    @router.get("/groups")
    @needs(Scope.review)
    async def groups(
        name: ModelName,
        limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = 20,
        typical: Annotated[int, Query(ge=0, le=100, description="How many members of each to show.")] = 5,
    ) -> Json[Groups]:
        """What waits for a label, in groups of like samples. Send a group's `ids` to `…/labels` to label it."""
        replica = await run_in_threadpool(progress.caught_up, name)
        return Json(await to_thread.run_sync(grouper.groups, replica, limit, typical, limiter=few))

    @router.post("/unlabel", responses=NOT_YET)
    @needs(Scope.review)
    async def unlabel(name: ModelName, chosen: LabelledIds) -> Json[Changed]:
        """Take back the labels that were given to waiting samples, which then wait again."""
        await progress.wait_until_learnt(name, None)
        done = await run_in_threadpool(operations.editor.unlabel, name, list(dict.fromkeys(chosen.ids)))
        learned = done.followed and await progress.wait_until_learnt(name, done.position)
        return Json({"changed": done.n_samples, "learned": learned}, 200 if learned else 202)

    return router
