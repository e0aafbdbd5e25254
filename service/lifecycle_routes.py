"""The routes that reset, delete, export and import a whole model."""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from liveforest.errors import Busy, Conflict, DamagedFile, InvalidInput, Unavailable
from liveforest.workers.exports.file import write_export
from liveforest.workers.runtime import Runtime

from . import openapi, openapi_bodies
from .access import PREFIX
from .lifecycle import has_learnt_all_at, import_file
from .operations import Operations
from .replies import Name, reply, wait_for

PATIENCE_S = 600
SWITCH_PATIENCE_S = 60
CHUNK_BYTES = 2**20


@contextmanager
def _scratch_file() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="liveforest-") as folder:
            yield Path(folder, "model")
    except OSError as error:
        raise Unavailable(f"the server cannot write a temporary file: {error.strerror}. Check its TMPDIR.") from None


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def lifecycle_routes(runtime: Runtime, operations: Operations) -> APIRouter:
    router = APIRouter(prefix=PREFIX, tags=["models"])
    catalog, turn = runtime.catalog, asyncio.Lock()  # Each export or import holds a few copies of its model.

    async def take_effect(name: str) -> None:
        """Wait until this process no longer answers from the model as it was."""
        deadline = time.monotonic() + SWITCH_PATIENCE_S
        await wait_for(operations, name, lambda: operations.has_followed(name, runtime.store.tail(name)), deadline)

    @router.delete("/{name}")
    async def delete_model(name: Name) -> Response:
        """Remove a model and all that is stored of it. It stays deleted until it is PUT or imported."""
        await run_in_threadpool(catalog.delete, name)
        await take_effect(name)
        return reply({"deleted": name})

    @router.post("/{name}/reset", response_model=openapi.Status)
    async def reset_model(name: Name) -> Response:
        """Forget all samples, classes, columns and generations. Settings and dead letters stay."""
        await run_in_threadpool(catalog.reset, name)
        await take_effect(name)
        return reply(await run_in_threadpool(operations.status, name))

    @router.get("/{name}/export", response_class=StreamingResponse)
    async def export_model(
        name: Name, wait: Annotated[bool, Query(description="First learn all that has been pushed.")] = True
    ) -> Response:
        """The model as one file: forest, remembered samples, generations and backbone."""
        caught_up = partial(has_learnt_all_at, runtime, name, (await run_in_threadpool(catalog.look, name)).tail)
        if wait and not await wait_for(operations, name, caught_up, time.monotonic() + PATIENCE_S):
            raise Unavailable(f"model {name!r} has samples that are not being learnt. See its status, or do not wait.")
        replica = operations.replica_of(await run_in_threadpool(catalog.look, name))
        if replica is None or not replica.model.forest.labels:
            raise Conflict(f"model {name!r} has learnt nothing yet, so there is nothing to export.")
        if turn.locked():
            raise Busy("another export or import is in progress. Try again.")
        async with turn:
            with _scratch_file() as path:
                await run_in_threadpool(write_export, replica, path, runtime.settings.device)
                file, size = path.open("rb"), path.stat().st_size  # It stays readable until it is closed.
        headers = {"Content-Length": str(size), "Content-Disposition": f'attachment; filename="{name}.liveforest"'}
        return StreamingResponse(_chunks(file), headers=headers, media_type="application/zip")

    @router.post("/{name}/import", response_model=openapi.Status, openapi_extra=openapi_bodies.FILE_BODY)
    async def import_model(name: Name, request: Request) -> Response:
        """Make a model of an exported file, which is the whole body. The name must be free."""
        await run_in_threadpool(catalog.check_vacant, name)
        with _scratch_file() as path:
            with path.open("wb") as file:
                async for chunk in request.stream():
                    await run_in_threadpool(file.write, chunk)
            try:
                async with turn:
                    await run_in_threadpool(import_file, runtime, name, path)
            except DamagedFile as error:
                raise InvalidInput(str(error)) from None
        await run_in_threadpool(catalog.look, name)
        catalog.changed.set()
        await take_effect(name)
        return reply(await run_in_threadpool(operations.status, name))

    return router
