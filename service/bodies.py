"""Reading request bodies, as JSON or as a multipart form, into samples."""

import binascii
from typing import Any

from fastapi import Request
from starlette.datastructures import UploadFile

from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_BATCH, MAX_BODY_BYTES
from liveforest.samples import Input, Sample, each_sample, make_sample, parse_features, parse_json, parse_text
from liveforest.stream.entries import write_entry
from liveforest.stream.store import Fields

Item = dict[str, Any]
FIELDS = ("features", "image", "label", "id", "weight", "group")


async def read_object(request: Request) -> Item:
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


async def _read_form(request: Request) -> list[Item]:
    """Repeated fields go together in order, and one label, weight or group serves all the images."""
    columns: dict[str, list[Any]] = {}
    async with request.form(max_files=MAX_BATCH, max_fields=4 * MAX_BATCH, max_part_size=MAX_BODY_BYTES) as form:
        for field, value in form.multi_items():
            given = await value.read() if isinstance(value, UploadFile) else value
            if field == "features":
                given = parse_json("features", given if isinstance(given, bytes) else given.encode())
            columns.setdefault(field, []).append(given)
    n = max(1, len(columns.get("image") or columns.get("features") or ()))
    if n > MAX_BATCH:
        raise TooLarge(f"the form has {n} samples. Send at most {MAX_BATCH} at a time.")
    for field, values in columns.items():
        if len(values) == 1 and field != "id":
            values *= n
        if len(values) != n:
            raise InvalidInput(f"the form has {n} samples but {len(values)} of {field[:80]!r}. Send one for each.")
    return [{field: values[i] for field, values in columns.items()} for i in range(n)]


def _image_bytes(given: Any) -> bytes:
    if isinstance(given, bytes):
        return given
    if isinstance(given, str):
        text = given.partition(";base64,")[2] if given.startswith("data:") else given
        try:
            return binascii.a2b_base64("".join(text.split()), strict_mode=True)
        except ValueError:
            pass
    raise InvalidInput("image is not base64. Send the file's bytes in base64, or upload it: curl -F image=@cat.jpg")


def _content(item: Any) -> Input:
    if not isinstance(item, dict):
        raise InvalidInput('a sample is not an object. Send {"features": [...]} or {"image": "..."}.')
    if unknown := item.keys() - FIELDS:
        raise InvalidInput(f"unknown field {min(unknown)[:80]!r}. Use: {', '.join(FIELDS)}.")
    features, image = item.get("features"), item.get("image")
    if (features is None) == (image is None):
        raise InvalidInput("a sample needs either features or image. Send exactly one of them.")
    return parse_features(features) if image is None else Input(image=_image_bytes(image))


def parse_samples(items: list[Any]) -> tuple[list[Sample], list[Fields]]:
    """The samples, and their stream entries."""

    def parse(item: Any) -> Sample:
        return make_sample(_content(item), item.get("label"), item.get("id"), item.get("weight"), item.get("group"))

    samples = each_sample(items, parse)
    return samples, [write_entry(sample, item.get("features")) for sample, item in zip(samples, items, strict=True)]


def parse_inputs(items: list[Any]) -> tuple[list[Input], list[str | None]]:
    """What to predict, and the ids to repeat in the reply. A label, weight or group is ignored."""
    inputs = each_sample(items, _content)
    return inputs, each_sample(items, lambda item: None if item.get("id") is None else parse_text("id", item["id"]))
