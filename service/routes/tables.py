"""The routes by which the clients and the dashboard push files. They are no part of the API, and may change."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from liveforest.data.samples.identity import NOTHING_KNOWN, reconciled
from liveforest.data.samples.inputs import parse_json
from liveforest.data.tables.samples import ReadOptions, is_first
from liveforest.errors import Forbidden, NotFound
from liveforest.limits import MAX_BODY_BYTES
from liveforest.scopes import Scope
from liveforest.spec import ModelSpec, TaskName

from ..http.access import needs
from ..http.routing import MODEL, Json, ModelName, new_router
from ..operations.container import Operations
from ..operations.seen_changes import Ids
from ..operations.uploads import read_upload
from .models import scratch_errors


def table_routes(operations: Operations) -> APIRouter:
    router = new_router(MODEL)

    @router.post("/read-table")
    @needs(Scope.push)
    async def read_table(
        name: ModelName,
        request: Request,
        file: str = "table.csv",
        label: str = "label",
        sheet: str | None = None,
        columns: str = "{}",
        skip_bad_rows: bool = False,
        task: TaskName | None = None,
        decimal: Literal[".", ","] | None = None,
        first: Literal["day", "month"] | None = None,
        preview_only: bool = False,
        unlabelled: bool = False,
    ) -> Response:
        """A table's columns, their types and first rows and, if one is the label, its samples. Nothing is stored."""
        types = ModelSpec.parse({"columns": parse_json("columns", columns.encode())}).columns
        said = ReadOptions(label, types=types, skip_bad_rows=skip_bad_rows, task=task, decimal=decimal, first=first)
        status: dict[str, Any] = {}
        with suppress(NotFound):
            status = dict(await run_in_threadpool(operations.models.status, name))
        data, file = await request.body(), PurePath(file).name
        reply = await run_in_threadpool(
            read_upload, name, status, file, data, sheet or None, said, preview_only, unlabelled
        )
        if "samples" in reply:
            comparison: Mapping[str, Any] = NOTHING_KNOWN | {"new": len(reply["samples"])}
            if not (unlabelled or is_first(status)):
                comparison = await operations.files.compare(name, reply["samples"], file)
            reply["samples"] = [reconciled(sample, comparison, file) for sample in reply["samples"]]
            reply["counts"] = {key: comparison[key] for key in ("new", "changed", "known")}
            reply["absent"] = comparison["absent"] if request.scope["key"].may(Scope.admin) else []
        return await run_in_threadpool(Json, reply)

    @router.post("/compare")
    @needs(Scope.push, to_disk=True)
    async def compare(name: ModelName, request: Request, file: str | None = None, replace: bool = False) -> Response:
        """Which of a file's samples, one on each line, the model has. Nothing is stored."""
        if replace and not request.scope["key"].may(Scope.admin):
            raise Forbidden("replacing a file deletes samples, which needs the scope admin. Use a key that has it.")
        with scratch_errors(), tempfile.TemporaryFile() as lines:
            async for chunk in request.stream():
                await run_in_threadpool(lines.write, chunk)
            lines.seek(0)
            items = (parse_json("a line", line) for line in iter(lambda: lines.readline(MAX_BODY_BYTES), b""))
            comparison = await operations.files.compare(name, items, file)
        return Json(comparison if replace else comparison | {"absent": []})

    @router.post("/delete-samples")
    def delete(name: ModelName, chosen: Ids) -> Response:
        return Json({"deleted": operations.editor.delete_many(name, chosen.ids)})

    @router.get("/files")
    @needs(Scope.review)
    def files(name: ModelName) -> Response:
        return Json({"files": operations.files.listed(name)})

    return router
