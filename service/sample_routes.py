"""The routes that label, list, correct and delete samples, and rename or remove classes."""

import io
import time
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from PIL import Image

from liveforest.errors import InvalidInput, NotFound
from liveforest.images import FORMATS, decode_image, encode_image
from liveforest.limits import MAX_BATCH, MAX_METADATA_BYTES
from liveforest.samples import parse_text
from liveforest.validation import Options

from . import openapi, openapi_bodies
from .access import PREFIX
from .bodies import read_labels, read_object
from .browsing import Filter, find_sample, list_samples, original_of, whole_sample
from .editing import Done, Editor
from .operations import Operations
from .replies import Name, Wait, reply, wait_for, wait_until_learnt
from .tuning import Tuning
from .waiting import WaitingRoom

REBUILD_PATIENCE_S = 600
Label = Annotated[str | None, Query(description="Only this class. Add `metadata.KEY=VALUE` to filter by metadata.")]


class SampleChange(Options):
    label: Any = None
    pinned: bool | None = None
    """A pinned sample is never evicted."""


class ClassChange(Options):
    label: Any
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


def _for_browsers(data: bytes) -> Response:
    if (format := Image.open(io.BytesIO(data), formats=FORMATS).format) not in ("JPEG", "PNG"):
        data, format = encode_image(decode_image(data), "PNG"), "PNG"
    return Response(data, media_type=f"image/{format.lower()}", headers={"X-Content-Type-Options": "nosniff"})


def sample_routes(operations: Operations, editor: Editor, room: WaitingRoom, tuning: Tuning) -> APIRouter:
    router = APIRouter(prefix=f"{PREFIX}/{{name}}", tags=["samples and classes"])

    def done(what: str, outcome: Done, **more: bool) -> Response:
        return reply({what: outcome.n_samples, "learned": outcome.followed, **more}, 200 if outcome.followed else 202)

    async def deleted(name: str, outcome: Done, wait: bool) -> Response:
        ticket, deadline = outcome.rebuild, time.monotonic() + REBUILD_PATIENCE_S
        rebuilt = (
            await wait_for(operations, name, partial(tuning.outcome, name, ticket), deadline)
            if wait and ticket
            else None
        )
        return done("deleted", outcome, rebuilding=bool(ticket and not rebuilt))

    @router.post("/labels", response_model=openapi.Accepted, openapi_extra=openapi_bodies.LABELS_BODY)
    async def label(name: Name, request: Request, wait: Wait = False) -> Response:
        """Label earlier predictions, or correct samples, by id."""
        outcome = await run_in_threadpool(editor.label, name, await read_labels(request))
        if wait and not outcome.followed:
            outcome = outcome._replace(followed=await wait_until_learnt(operations, name, outcome.position))
            if outcome.followed and outcome.absent:
                await run_in_threadpool(editor.check_arrived, name, outcome.absent)
        return done("accepted", outcome)

    @router.get("/samples", response_model=openapi.Samples)
    def get_samples(
        name: Name,
        request: Request,
        label: Label = None,
        pinned: bool | None = None,
        limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = 100,
        start: Annotated[int | None, Query(description="The `next` of the reply before.")] = None,
    ) -> Response:
        """The remembered samples, newest first."""
        wanted = Filter(label, _metadata_filter(request, "label", "pinned", "limit", "start"), pinned)
        return reply(list_samples(operations.caught_up(name), wanted, limit, start))

    @router.delete("/samples", response_model=openapi.Deleted)
    async def delete_samples(name: Name, request: Request, label: Label = None, wait: Wait = False) -> Response:
        """Undo a batch: delete all samples that match, queued and pinned ones too."""
        wanted = Filter(label, _metadata_filter(request, "label", "wait"))
        return await deleted(name, await run_in_threadpool(editor.delete_all, name, wanted), wait)

    @router.get("/samples/{id:path}", response_model=openapi.Sample)
    def get_sample(name: Name, id: str) -> Response:
        """One remembered sample, with its features."""
        return reply(whole_sample(operations.caught_up(name), id))

    @router.patch("/samples/{id:path}", openapi_extra=openapi_bodies.options_body(SampleChange, {"pinned": True}))
    async def change_sample(name: Name, id: str, request: Request) -> Response:
        """Correct a sample's label, or pin or unpin it."""
        change = SampleChange.parse(await read_object(request))
        label = None if change.label is None else parse_text("label", change.label)
        return done("changed", await run_in_threadpool(editor.change, name, parse_text("id", id), label, change.pinned))

    @router.delete("/samples/{id:path}", response_model=openapi.Deleted)
    def delete_sample(name: Name, id: str) -> Response:
        """Take a sample out of the leaves and erase its original, and any prediction that waits under its id."""
        return done("deleted", editor.delete(name, parse_text("id", id)), rebuilding=False)

    @router.get("/images/{id:path}", response_class=Response)
    def get_image(name: Name, id: str, waiting: bool = False) -> Response:
        """The stored image of a sample or, with `waiting`, of a prediction."""
        replica = operations.caught_up(name)
        found = (
            room.read(replica, [id], images=True).get(id) if waiting else original_of(replica, find_sample(replica, id))
        )
        if not (found and found.image):
            raise NotFound(f"model {name!r} has no image for {id[:80]!r}.")
        return _for_browsers(found.image)

    @router.patch("/classes/{label:path}", openapi_extra=openapi_bodies.options_body(ClassChange, {"label": "scratch"}))
    async def rename_class(name: Name, label: str, request: Request) -> Response:
        """Rename a class, or merge it into another."""
        change = ClassChange.parse(await read_object(request))
        new = parse_text("label", change.label)
        return done("changed", await run_in_threadpool(editor.rename_class, name, label, new, change.merge))

    @router.delete("/classes/{label:path}", response_model=openapi.Deleted)
    async def remove_class(name: Name, label: str, wait: Wait = False) -> Response:
        """Remove a class, and delete its samples."""
        return await deleted(name, await run_in_threadpool(editor.remove_class, name, label), wait)

    return router
