"""The routes that create, show, reset, delete, export and import a whole model."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from liveforest.errors import Busy, Conflict, DamagedFile, InvalidInput, Unavailable
from liveforest.replies import DeletedModel, Status, Statuses
from liveforest.scopes import Scope
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog

from ..http.access import any_key, needs
from ..http.requests import FILE_CONTENT
from ..http.routing import MODELS, Json, ModelName, new_router
from ..operations.container import Operations

EXPORT_PATIENCE_S = 600

CHUNK_BYTES = 2**20


@contextmanager
def scratch_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"the server cannot write a temporary file: {error.strerror}. Check its TMPDIR.") from None


def _chunks(path: Path, folder: tempfile.TemporaryDirectory[str]) -> Iterator[bytes]:
    """The file is closed before it is removed, as Windows demands."""
    with folder, path.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def model_routes(operations: Operations) -> APIRouter:
    router, models = new_router(MODELS, "models"), operations.models

    @router.get("")
    @needs(for_any_model=True)
    def list_models(request: Request) -> Json[Statuses]:
        """The status of every model that the key is for."""
        return Json({"models": [models.status_of(info) for info in models.infos(request.scope["key"].covers)]})

    @router.put("/{name}")
    def put_model(name: ModelName, spec: ModelSpec) -> Json[Status]:
        """Create a model, or set its tuning, thresholds or column types. A first sample creates one too."""
        return Json(models.put(name, spec))

    @router.get("/{name}")
    @any_key
    def get_model(name: ModelName) -> Json[Status]:
        """A model's settings and how it is doing."""
        return Json(models.status(name))

    @router.delete("/{name}")
    async def delete_model(name: ModelName) -> Json[DeletedModel]:
        """Remove a model and all that is stored of it. It stays deleted until it is PUT or imported."""
        await models.delete(name)
        return Json({"deleted": name})

    @router.post("/{name}/reset")
    async def reset_model(name: ModelName) -> Json[Status]:
        """Forget all samples, classes, columns with their types, and generations. Settings and dead letters stay."""
        return Json(await models.reset(name))

    return router


def transfer_routes(catalog: Catalog, operations: Operations) -> APIRouter:
    router, progress, transfers = new_router(MODELS, "models"), operations.progress, operations.transfers
    turn = asyncio.Lock()  # Each export or import holds a few copies of its model.

    @router.get("/{name}/export", response_class=StreamingResponse, responses={200: FILE_CONTENT})
    async def export_model(
        name: ModelName, wait: Annotated[bool, Query(description="First learn all that has been pushed.")] = True
    ) -> Response:
        """The model as one file: forest, remembered samples, generations and backbone."""
        caught_up = partial(progress.has_learnt_all_at, name, (await run_in_threadpool(catalog.look, name)).tail)
        if wait and not await progress.wait_for(name, caught_up, EXPORT_PATIENCE_S):
            raise Unavailable(f"model {name!r} has samples that are not being learnt. See its status, or do not wait.")
        replica = progress.replica_of(await run_in_threadpool(catalog.look, name))
        if replica is None or not replica.view.has_learnt:
            raise Conflict(f"model {name!r} has learnt nothing yet, so there is nothing to export.")
        if turn.locked():
            raise Busy("another export or import is in progress. Try again.")
        async with turn:
            with scratch_errors():
                folder = tempfile.TemporaryDirectory(prefix="liveforest-")  # It goes with the reply, or the error.
                await run_in_threadpool(transfers.export_file, replica, path := Path(folder.name, "model"))
                size = path.stat().st_size
        headers = {"Content-Length": str(size), "Content-Disposition": f'attachment; filename="{name}.liveforest"'}
        return StreamingResponse(_chunks(path, folder), headers=headers, media_type="application/zip")

    @router.post("/{name}/import", openapi_extra={"requestBody": FILE_CONTENT})
    @needs(Scope.admin, to_disk=True)
    async def import_model(name: ModelName, request: Request) -> Json[Status]:
        """Make a model of an exported file, which is the whole body. The name must be free."""
        await run_in_threadpool(catalog.check_vacant, name)
        with scratch_errors(), tempfile.TemporaryDirectory(prefix="liveforest-") as folder:
            with (path := Path(folder, "model")).open("wb") as file:
                async for chunk in request.stream():
                    await run_in_threadpool(file.write, chunk)
            try:
                async with turn:
                    await run_in_threadpool(transfers.import_file, name, path)
            except DamagedFile as error:
                raise InvalidInput(str(error)) from None
        await operations.models.take_effect(name)
        return Json(await run_in_threadpool(operations.models.status, name))

    return router
