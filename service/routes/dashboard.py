"""The dashboard's files, and the routes that only it uses. Those are no part of the API, and may change."""

from pathlib import Path
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Form, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import PositiveInt

from liveforest.data.samples.inputs import parse_json
from liveforest.errors import NotFound
from liveforest.limits import MAX_BATCH
from liveforest.records import handle_of
from liveforest.scopes import Scope

from ..http.access import needs, public
from ..http.bodies import read_items
from ..http.routing import MODEL, Json, ModelName, new_router
from ..operations.browsing import Search, browse, by_ids, matching
from ..operations.container import Operations
from ..operations.drawings import Drawing, enlarged, preview
from ..operations.seen_changes import (
    Ids,
    LabelChange,
    Labelling,
    Relabelling,
    SeenChanges,
    Shown,
    ThresholdChange,
    TuningJob,
)
from ..operations.typed import teach_typed
from ..operations.watching import Detail, to_review, watch

FILES = {path.name: path for path in (Path(__file__).parent.parent / "dashboard").glob("*.*")}
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def dashboard_routes(operations: Operations, device: str) -> APIRouter:
    router, changes, caught_up = new_router(), SeenChanges(operations), operations.progress.caught_up
    few = CapacityLimiter(2)  # Each ranking holds a copy of much of its model.

    @router.get("/")
    @public
    def page() -> Response:
        return static("index.html")

    @router.get("/static/{file}")
    @public
    def static(file: str) -> Response:
        if file not in FILES:
            raise NotFound("the dashboard has no such file.")
        return FileResponse(FILES[file], headers=HEADERS, media_type=TYPES[FILES[file].suffix])

    @router.get("/dashboard/live")
    @needs(for_any_model=True, is_polled=True)
    def live(request: Request, model: str | None = None, detail: Detail | None = None) -> Response:
        return Json(watch(operations, request.scope["caller"], model, detail))

    @router.get(f"{MODEL}/dashboard-review")
    @needs(Scope.review)
    async def review(name: ModelName, limit: Annotated[int, Query(ge=1, le=MAX_BATCH)]) -> Response:
        return Json(await to_thread.run_sync(to_review, operations, name, limit, limiter=few))

    @router.post(f"{MODEL}/dashboard-label")
    @needs(Scope.review)
    def label(name: ModelName, change: LabelChange) -> Response:
        now, is_mine = changes.label(name, change)
        return Json({"label": now, "mine": is_mine})

    @router.post(f"{MODEL}/dashboard-search")
    @needs(Scope.review)
    async def search(name: ModelName, search: Search) -> Response:
        return Json(await to_thread.run_sync(lambda: browse(caught_up(name), search, device), limiter=few))

    @router.post(f"{MODEL}/dashboard-ids")
    @needs(Scope.review)
    async def all_ids(name: ModelName, search: Search) -> Response:
        found = await to_thread.run_sync(lambda: matching(caught_up(name), search, device), limiter=few)
        return Json({"ids": list(map(handle_of, found))})

    @router.post(f"{MODEL}/dashboard-rows")
    @needs(Scope.review)
    def rows(name: ModelName, chosen: Ids) -> Response:
        return Json({"samples": by_ids(caught_up(name), chosen.ids, device)})

    @router.post(f"{MODEL}/dashboard-waiting")
    @needs(Scope.review)
    def waiting(name: ModelName, chosen: Ids) -> Response:
        return Json({"samples": operations.grouper.shown(caught_up(name), chosen.ids[:MAX_BATCH])})

    @router.post(f"{MODEL}/dashboard-label-waiting")
    @needs(Scope.review)
    def label_waiting(name: ModelName, labelling: Labelling) -> Response:
        return Json({"ids": changes.label_waiting(name, labelling)})

    @router.post(f"{MODEL}/dashboard-relabel")
    @needs(Scope.review)
    def relabel(name: ModelName, change: Relabelling) -> Response:
        ids, label = changes.relabel(name, change)
        return Json({"ids": ids, "label": label})

    @router.post(f"{MODEL}/dashboard-dismiss")
    @needs(Scope.review)
    def dismiss(name: ModelName, shown: Shown) -> Response:
        return Json({"dismissed": changes.dismiss(name, shown)})

    @router.post(f"{MODEL}/dashboard-delete")
    def delete(name: ModelName, shown: Shown) -> Response:
        changes.delete(name, shown)
        return Json({})

    @router.post(f"{MODEL}/dashboard-teach")
    @needs(Scope.push)
    async def teach(name: ModelName, request: Request) -> Response:
        """One sample that a person has typed or picked. If the model has it, that one is corrected."""
        (item, *_), _ = await read_items(request)
        done = await run_in_threadpool(teach_typed, operations, name, item)
        learned = done.followed or await operations.progress.wait_until_learnt(name, done.position)
        return Json({"learned": learned, "corrected": done.position is None})

    @router.post(f"{MODEL}/dashboard-threshold")
    def threshold(name: ModelName, change: ThresholdChange) -> Response:
        changes.set_threshold(name, change)
        return Json({})

    @router.post(f"{MODEL}/dashboard-tune")
    def tune(name: ModelName, job: TuningJob) -> Response:
        changes.start(name, job)
        return Json({})

    @router.post("/dashboard/preview")
    @needs(Scope.predict, for_any_model=True)
    async def show(request: Request) -> Response:
        jpeg, (width, height) = await run_in_threadpool(preview, await request.body())
        return Response(jpeg, media_type="image/jpeg", headers={"Image-Size": f"{width} {height}"})

    @router.post("/dashboard/enlarge")
    @needs(Scope.predict, for_any_model=True)
    async def enlarge(request: Request, width: PositiveInt, height: PositiveInt) -> Response:
        """What is saved is then the very mask that was shown, whichever process made that."""
        png = await run_in_threadpool(enlarged, await request.body(), (width, height))
        return Response(png, media_type="image/png")

    @router.post("/segment")
    @needs(Scope.predict, for_any_model=True)
    def segment(image: UploadFile, drawing: Annotated[str, Form()]) -> Response:
        parsed = Drawing.parse(parse_json("drawing", drawing.encode()))
        return Response(operations.drawings.mask(image.file.read(), parsed), media_type="image/png")

    return router
