"""The route that reads a table for the dashboard. It is no part of the API, and may change."""

from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from liveforest.data.samples import parse_json
from liveforest.data.table_samples import Columns
from liveforest.errors import NotFound
from liveforest.spec import ModelSpec, TaskName

from ..http.access import PREFIX
from ..http.responses import Json, Name
from ..operations.container import Operations
from ..operations.uploads import read_upload


def table_routes(operations: Operations) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post(f"{PREFIX}/{{name}}/read-table")
    async def read_table(
        name: Name,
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
    ) -> Response:
        """A table's columns, their types and first rows and, if one is the label, its samples. Nothing is stored."""
        types = ModelSpec.parse({"columns": parse_json("columns", columns.encode())}).columns
        said = Columns(
            label, types=types, skip_bad_rows=skip_bad_rows, task=task, has_folder=False, decimal=decimal, first=first
        )
        data = await request.body()

        def read() -> Response:
            status: dict[str, Any] = {}
            with suppress(NotFound):
                status = dict(operations.models.status(name))
            return Json(read_upload(name, status, file, data, sheet or None, said, preview_only))

        return await run_in_threadpool(read)

    return router
