"""Reading request bodies, as JSON or as a multipart form, into samples."""

from pathlib import Path
from typing import Any

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile

from liveforest.data.samples.inputs import parse_json
from liveforest.data.samples.labels import Cell, parse_label
from liveforest.data.samples.metadata import with_file
from liveforest.data.samples.names import parse_text
from liveforest.data.samples.regions import parse_regions
from liveforest.data.tables.table import as_text
from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_BATCH, MAX_BODY_BYTES
from liveforest.records import Box, Label


async def read_object(request: Request) -> dict[str, Any]:
    """JSON whatever the Content-Type says, since `curl -d` calls everything a form."""
    body = parse_json("the body", await request.body() or b"{}")
    if not isinstance(body, dict):
        raise InvalidInput('the body is not a JSON object. Put a list of samples in {"samples": [...]}.')
    return body


def is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_items(request: Request) -> tuple[list[Any], bool]:
    """The samples of a request, and whether they came as a list."""
    if is_form(request):
        items = await _read_form(request)
        return items, len(items) > 1
    body = await read_object(request)
    if "samples" not in body:
        return [body], False
    if len(body) > 1:
        raise InvalidInput(f"{min(body.keys() - {'samples'})[:80]!r} stands beside samples. Put it in each sample.")
    items = body["samples"]
    if not isinstance(items, list) or not items:
        raise InvalidInput("samples is empty or not a list. Send a list of at least one sample.")
    if len(items) > MAX_BATCH:
        raise TooLarge(f"samples has {len(items)} items. Send at most {MAX_BATCH} at a time.")
    return items, True


async def _read_form(request: Request) -> list[dict[str, Any]]:
    """Repeated fields go together in order, and one of anything but an id serves all the images."""
    columns: dict[str, list[Any]] = {}
    files: list[str | None] = []
    try:
        async with request.form(max_files=MAX_BATCH, max_fields=6 * MAX_BATCH, max_part_size=MAX_BODY_BYTES) as form:
            for field, value in form.multi_items():
                given = await value.read() if isinstance(value, UploadFile) else value
                if field == "image":
                    files.append(value.filename if isinstance(value, UploadFile) else None)
                if field in ("features", "metadata", "regions"):
                    given = parse_json(field, given if isinstance(given, bytes) else given.encode())
                elif field in ("label", "text"):
                    given = Cell(as_text(Path(field), given) if isinstance(given, bytes) else given)
                columns.setdefault(field, []).append(given)
    except FormParserError as error:  # Older versions of starlette let it through.
        raise InvalidInput(f"the body is not a whole multipart form: {error}.") from None
    n = max(1, len(columns.get("image") or columns.get("features") or columns.get("text") or ()))
    if n > MAX_BATCH:
        raise TooLarge(f"the form has {n} samples. Send at most {MAX_BATCH} at a time.")
    for field, values in columns.items():
        if len(values) == 1 and field != "id":
            values *= n
        if len(values) != n:
            raise InvalidInput(f"the form has {n} samples but {len(values)} of {field[:80]!r}. Send one for each.")
    items = [{field: values[i] for field, values in columns.items()} for i in range(n)]
    for item, file in zip(items, files, strict=False):
        if file:
            item["metadata"] = with_file(item.get("metadata"), file)
    return items


async def read_labels(request: Request) -> tuple[dict[str, Label], dict[str, list[Box]]]:
    """By id, and the regions of those that have any. Of two for one id, the later counts."""
    body = await read_object(request)
    items = body["labels"] if body.keys() == {"labels"} else [body]
    if not isinstance(items, list) or not all(
        isinstance(item, dict) and item.keys() <= {"id", "label", "regions"} for item in items
    ):
        raise InvalidInput(
            'send {"id": ..., "label": ...}, or a list of those as {"labels": [...]}, and no other field but regions.'
        )
    if not 0 < len(items) <= MAX_BATCH:
        raise (TooLarge if items else InvalidInput)(f"labels has {len(items)} items. Send from 1 to {MAX_BATCH}.")
    by_id = {parse_text("id", item.get("id")): item for item in items}
    regions = {id: boxes for id, item in by_id.items() if (boxes := parse_regions(item.get("regions")))}
    return {id: parse_label(item.get("label")) for id, item in by_id.items()}, regions
