"""The dashboard's files, and the routes that only it uses. Those are no part of the API, and may change."""

from contextlib import suppress
from pathlib import Path, PurePath
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from liveforest.data.samples import parse_json
from liveforest.data.table_samples import Columns, table_samples
from liveforest.data.tables import DELIMITERS, parse_table
from liveforest.errors import NotFound, TooLarge
from liveforest.service.http.responses import Json, Name
from liveforest.store.formats.keys import Scope

from ..http.access import LIVE, PREFIX, PREVIEW, SEGMENT
from ..http.bodies import read_object
from ..operations.container import Operations
from ..operations.drawings import Drawing, preview
from ..operations.seen_changes import Ids, LabelChange, SeenChanges, ThresholdChange, TuningJob
from ..operations.watching import Detail, known_ids, watch

FILES = {path.name: path for path in (Path(__file__).parent.parent / "dashboard").glob("*.*")}
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
MAX_CELLS = 2_000_000


def dashboard_routes(operations: Operations) -> APIRouter:
    router, changes = APIRouter(include_in_schema=False), SeenChanges(operations)

    @router.get("/")
    def page() -> Response:
        return file("index.html")

    @router.get("/static/{name}")
    def file(name: str) -> Response:
        if name not in FILES:
            raise NotFound("the dashboard has no such file.")
        return FileResponse(FILES[name], headers=HEADERS, media_type=TYPES[FILES[name].suffix])

    def read(name: str, data: bytes, file: str, label: str) -> Response:
        if sum(data.count(mark.encode()) for mark in f"{DELIMITERS}\n\r") > MAX_CELLS:
            raise TooLarge(f"the table has more than {MAX_CELLS:,} cells. Send it with `liveforest push`.")
        status, table = {}, parse_table(Path(PurePath(file).name), data)
        with suppress(NotFound):
            status = dict(operations.models.status(name))
        if table.find(label) is None:
            return Json({"columns": table.names})
        return Json({"samples": table_samples(table, Columns(label), status, labelled=True)})

    @router.post(f"{PREFIX}/{{name}}/read-table")
    async def read_table(name: Name, request: Request, file: str = "table.csv", label: str = "label") -> Response:
        """A table's samples as the command would read them, or its columns if none is the label."""
        return await run_in_threadpool(read, name, await request.body(), file, label)

    @router.get(LIVE)
    def live(request: Request, model: str | None = None, detail: Detail | None = None) -> Response:
        return Json(watch(operations, request.scope["caller"], model, detail))

    @router.post(f"{PREFIX}/{{name}}/dashboard-known")
    async def known(name: Name, request: Request) -> Response:
        return Json(await known_ids(operations, name, Ids.parse(await read_object(request)).ids))

    @router.post(f"{PREFIX}/{{name}}/dashboard-label")
    async def label(name: Name, request: Request) -> Response:
        change, may_push = LabelChange.parse(await read_object(request)), request.scope["key"].may(Scope.push)
        return Json({"label": await run_in_threadpool(changes.label, name, change, may_push)})

    @router.post(f"{PREFIX}/{{name}}/dashboard-delete")
    async def delete(name: Name, request: Request) -> Response:
        ids = Ids.parse(await read_object(request)).ids
        return Json({"deleted": await run_in_threadpool(changes.delete, name, ids)})

    @router.post(f"{PREFIX}/{{name}}/dashboard-threshold")
    async def threshold(name: Name, request: Request) -> Response:
        await run_in_threadpool(changes.set_threshold, name, ThresholdChange.parse(await read_object(request)))
        return Json({})

    @router.post(f"{PREFIX}/{{name}}/dashboard-tune")
    async def tune(name: Name, request: Request) -> Response:
        await run_in_threadpool(changes.start, name, TuningJob.parse(await read_object(request)))
        return Json({})

    @router.post(PREVIEW)
    async def show(request: Request) -> Response:
        jpeg, (width, height) = await run_in_threadpool(preview, await request.body())
        return Response(jpeg, media_type="image/jpeg", headers={"Image-Size": f"{width} {height}"})

    @router.post(SEGMENT)
    async def segment(image: UploadFile, drawing: Annotated[str, Form()]) -> Response:
        parsed = Drawing.parse(parse_json("drawing", drawing.encode()))
        return Response(
            await run_in_threadpool(operations.drawings.mask, await image.read(), parsed), media_type="image/png"
        )

    return router
