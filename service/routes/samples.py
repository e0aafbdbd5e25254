"""The routes that push, label, list, correct and delete samples, and rename or remove classes."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from liveforest.data.images.files import for_browsers
from liveforest.data.images.windows import Windows
from liveforest.data.samples.items import parse_samples
from liveforest.data.samples.labels import parse_label
from liveforest.data.samples.names import parse_text
from liveforest.errors import InvalidInput, NotFound
from liveforest.limits import MAX_BATCH, MAX_METADATA_BYTES
from liveforest.options import Options
from liveforest.records import classes_of
from liveforest.replies import Accepted, Changed, DeletedSamples, Erased, Prediction, SamplePage, WholeSample
from liveforest.scopes import Scope
from liveforest.workers.reading.replica import Replica

from ..http.access import needs
from ..http.bodies import read_items, read_labels
from ..http.requests import LABELS_BODY, PUSH_BODY
from ..http.routing import MODEL, NOT_YET, Json, ModelName, Wait, new_router
from ..operations.container import Operations
from ..operations.edits import Done
from ..operations.erasure import EraseRequest
from ..operations.explanations import inspected
from ..operations.samples import Filter, find_sample, list_samples, original_of, whole_sample

REBUILD_PATIENCE_S = 600
IMAGE_TYPES: dict[str, Any] = {"image/jpeg": {}, "image/png": {}}
ClassFilter = Annotated[
    str | None, Query(description="Only this class. Add `metadata.KEY=VALUE` to filter by metadata.")
]


class SampleChange(Options):
    label: Any = None
    pinned: bool | None = None
    """A pinned sample is never evicted."""
    add: Any = None
    """Of several labels: one to add, or a list."""
    remove: Any = None


class ClassChange(Options):
    label: Any = Field(examples=["scratch"])
    """The new name."""
    merge: bool = False
    """Allow a name that another class has, which makes the two one."""


def _metadata_filter(request: Request, *known: str) -> dict[str, str]:
    """A slip in a filter must not widen what is deleted, so anything unknown or repeated is refused."""
    query = request.query_params
    for key in query:
        if not (key in known or key.startswith("metadata.")) or len(query.getlist(key)) > 1:
            raise InvalidInput(f"{key[:80]!r} is unknown or repeated. Use each once: metadata.KEY, {', '.join(known)}.")
    if len(request.scope["query_string"]) > 4 * MAX_METADATA_BYTES:
        raise InvalidInput("the filter is longer than any sample's metadata. Shorten it.")
    return {key.removeprefix("metadata."): query[key] for key in query if key not in known}


def _for_browsers(data: bytes, windows: Windows) -> Response:
    data, format = for_browsers(data, windows)
    return Response(data, media_type=f"image/{format.lower()}", headers={"X-Content-Type-Options": "nosniff"})


def _status_of(done: Done) -> int:
    return 200 if done.followed else 202


def _changed(done: Done) -> Json[Changed]:
    return Json({"changed": done.n_samples, "learned": done.followed}, _status_of(done))


def sample_routes(operations: Operations, device: str) -> APIRouter:
    router = new_router(MODEL, "samples and classes")
    progress, editor = operations.progress, operations.editor

    def stored_image(replica: Replica, id: str, waiting: bool) -> bytes:
        found = (
            operations.review_queue.read(replica, [id], files=True).get(id)
            if waiting
            else original_of(replica, find_sample(replica, id))
        )
        if not (found and found.file):
            raise NotFound(f"model {replica.name!r} has no image for {id[:80]!r}.")
        return found.file

    async def deleted(name: str, done: Done, wait: bool) -> Json[DeletedSamples]:
        rebuilding = done.rebuild is not None
        if wait and done.rebuild:
            outcome = partial(operations.tuning.outcome, name, done.rebuild)
            rebuilding = not await progress.wait_for(name, outcome, REBUILD_PATIENCE_S)
        reply: DeletedSamples = {"deleted": done.n_samples, "learned": done.followed, "rebuilding": rebuilding}
        if done.n_restored:
            reply["restored"] = done.n_restored
        if done.n_predictions:
            reply["predictions"] = done.n_predictions
        if done.n_evicted:
            reply["warnings"] = [
                f"{done.n_evicted} samples had been evicted, and any of these among them still count in the leaves. "
                f"`liveforest rebuild {name}` grows the trees without them."
            ]
        return Json(reply, _status_of(done))

    @router.post("/samples", responses=NOT_YET, openapi_extra=PUSH_BODY)
    @needs(Scope.push)
    async def push(name: ModelName, request: Request, wait: Wait = False) -> Json[Accepted]:
        """Store labelled samples: all of them, or none if one is refused."""
        items, _ = await read_items(request)
        position, warnings = await run_in_threadpool(lambda: operations.pushes.push(name, parse_samples(items), items))
        learned = wait and await progress.wait_until_learnt(name, position)
        reply: Accepted = {"accepted": len(items), "learned": learned}
        if warnings:
            reply["warnings"] = warnings
        return Json(reply, 200 if learned else 202)

    @router.post("/labels", responses=NOT_YET, openapi_extra=LABELS_BODY)
    @needs(Scope.push, Scope.review)
    async def label(name: ModelName, request: Request, wait: Wait = False) -> Json[Accepted]:
        """Label earlier predictions, or correct samples, by id."""
        labels, regions = await read_labels(request)
        done = await run_in_threadpool(editor.label, name, labels, request.scope["key"].may(Scope.push), regions)
        if wait and not done.followed:
            done = done._replace(followed=await progress.wait_until_learnt(name, done.position))
            if done.followed and done.absent:
                await run_in_threadpool(editor.check_arrived, name, done.absent)
        reply: Accepted = {"accepted": done.n_samples, "learned": done.followed}
        if done.replaced:
            reply["warnings"] = [
                f"sample {id!r} is replaced by the newer prediction of that id." for id in done.replaced
            ]
        return Json(reply, _status_of(done))

    @router.get("/samples")
    @needs(Scope.review)
    def get_samples(
        name: ModelName,
        request: Request,
        label: ClassFilter = None,
        pinned: bool | None = None,
        limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = 100,
        start: Annotated[int | None, Query(description="The `next` of the reply before.")] = None,
    ) -> Json[SamplePage]:
        """The remembered samples, newest first."""
        wanted = Filter(label, _metadata_filter(request, "label", "pinned", "limit", "start"), pinned)
        if label is not None:
            editor.check_has_classes(name)
        return Json(list_samples(progress.caught_up(name), wanted, limit, start))

    @router.delete("/samples", responses=NOT_YET)
    async def delete_samples(
        name: ModelName, request: Request, label: ClassFilter = None, wait: Wait = False
    ) -> Json[DeletedSamples]:
        """Undo a batch: delete what it brought, queued and pinned samples too, and restore what it changed."""
        wanted = Filter(label, _metadata_filter(request, "label", "wait"))
        return await deleted(name, await run_in_threadpool(editor.delete_all, name, wanted), wait)

    @router.post("/erase", responses=NOT_YET)
    async def erase(
        name: ModelName, unwanted: Annotated[EraseRequest, Body(examples=[{"ids": ["a1"]}])]
    ) -> Json[Erased]:
        """Erase samples and every trace of them, tuned weights included. It answers once that is so."""
        erased = await operations.eraser.erase(name, unwanted)
        return Json(erased, 200 if erased["erased"] else 202)

    @router.get("/samples/{id:text}")
    @needs(Scope.review)
    def get_sample(name: ModelName, id: str) -> Json[WholeSample]:
        """One remembered sample, with its features."""
        return Json(whole_sample(progress.caught_up(name), id, device))

    @router.patch("/samples/{id:text}", responses=NOT_YET)
    @needs(Scope.review)
    def change_sample(
        name: ModelName, id: str, change: Annotated[SampleChange, Body(examples=[{"pinned": True}])]
    ) -> Json[Changed]:
        """Correct a sample's label, add or remove one of several, or pin or unpin it."""
        label = None if change.label is None else parse_label(change.label)
        add, remove = ([] if each is None else classes_of(parse_label(each)) for each in (change.add, change.remove))
        return _changed(editor.change(name, parse_text("id", id), label, change.pinned, add, remove))

    @router.delete("/samples/{id:text}", responses=NOT_YET)
    async def delete_sample(name: ModelName, id: str) -> Json[DeletedSamples]:
        """Take a sample out of the leaves and erase its original, and any prediction that waits under its id."""
        return await deleted(name, await run_in_threadpool(editor.delete, name, parse_text("id", id)), wait=False)

    @router.get("/images/{id:text}", response_class=Response, responses={200: {"content": IMAGE_TYPES}})
    @needs(Scope.review)
    def get_image(name: ModelName, id: str, waiting: bool = False) -> Response:
        """The stored image of a sample or, with `waiting`, of a prediction."""
        replica = progress.caught_up(name)
        return _for_browsers(stored_image(replica, id, waiting), replica.view.schema.preprocessing.windows)

    @router.get("/maps/{id:text}")
    @needs(Scope.review)
    def get_map(name: ModelName, id: str, waiting: bool = False) -> Json[Prediction]:
        """Under inspection: what the model now says of that image, with its map and the nearest good sample."""
        replica = progress.caught_up(name)
        return Json(inspected(replica, stored_image(replica, id, waiting), device))

    @router.patch("/classes/{label:text}", responses=NOT_YET)
    def rename_class(name: ModelName, label: str, change: ClassChange) -> Json[Changed]:
        """Rename a class, or merge it into another."""
        return _changed(editor.rename_class(name, label, parse_text("label", change.label), change.merge))

    @router.delete("/classes/{label:text}", responses=NOT_YET)
    async def remove_class(name: ModelName, label: str, wait: Wait = False) -> Json[DeletedSamples]:
        """Remove a class, and delete its samples. One of several labels is only taken off them."""
        return await deleted(name, await run_in_threadpool(editor.remove_class, name, label), wait)

    return router
