"""The dashboard's files, and the routes that only it uses. Those are no part of the API, and may change."""

from pathlib import Path
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Form, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from liveforest.data.samples.inputs import parse_json
from liveforest.errors import NotFound
from liveforest.limits import MAX_BATCH
from liveforest.service.http.responses import Json, Name

from ..http.access import LIVE, PREFIX, PREVIEW, SEGMENT
from ..http.bodies import read_items, read_object
from ..operations.container import Operations
from ..operations.drawings import Drawing, preview
from ..operations.seen_changes import LabelChange, SeenChanges, Shown, ThresholdChange, TuningJob
from ..operations.typed import teach_typed
from ..operations.watching import Detail, to_review, watch

FILES = {path.name: path for path in (Path(__file__).parent.parent / "dashboard").glob("*.*")}
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def dashboard_routes(operations: Operations) -> APIRouter:
    router, changes = APIRouter(include_in_schema=False), SeenChanges(operations)
    few = CapacityLimiter(2)  # Each ranking holds a copy of much of its model.

    @router.get("/")
    def page() -> Response:
        return file("index.html")

    @router.get("/static/{name}")
    def file(name: str) -> Response:
        if name not in FILES:
            raise NotFound("the dashboard has no such file.")
        return FileResponse(FILES[name], headers=HEADERS, media_type=TYPES[FILES[name].suffix])

    @router.get(LIVE)
    def live(request: Request, model: str | None = None, detail: Detail | None = None) -> Response:
        return Json(watch(operations, request.scope["caller"], model, detail))

    @router.get(f"{PREFIX}/{{name}}/dashboard-review")
    async def review(name: Name, limit: Annotated[int, Query(ge=1, le=MAX_BATCH)]) -> Response:
        return Json(await to_thread.run_sync(to_review, operations, name, limit, limiter=few))

    @router.post(f"{PREFIX}/{{name}}/dashboard-label")
    async def label(name: Name, request: Request) -> Response:
        change = LabelChange.parse(await read_object(request))
        now, is_mine = await run_in_threadpool(changes.label, name, change)
        return Json({"label": now, "mine": is_mine})

    @router.post(f"{PREFIX}/{{name}}/dashboard-dismiss")
    async def dismiss(name: Name, request: Request) -> Response:
        shown = Shown.parse(await read_object(request))
        return Json({"dismissed": await run_in_threadpool(changes.dismiss, name, shown)})

    @router.post(f"{PREFIX}/{{name}}/dashboard-delete")
    async def delete(name: Name, request: Request) -> Response:
        await run_in_threadpool(changes.delete, name, Shown.parse(await read_object(request)))
        return Json({})

    @router.post(f"{PREFIX}/{{name}}/dashboard-teach")
    async def teach(name: Name, request: Request) -> Response:
        """One sample that a person has typed or picked. If the model has it, that one is corrected."""
        (item, *_), _ = await read_items(request)
        done = await run_in_threadpool(teach_typed, operations, name, item)
        learned = done.followed or await operations.progress.wait_until_learnt(name, done.position)
        return Json({"learned": learned, "corrected": done.position is None})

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
