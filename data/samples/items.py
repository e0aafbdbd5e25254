"""Samples as requests and clients give them: objects of JSON values, with a file's bytes or base64 for an image."""

import binascii
from typing import Any

from liveforest.errors import InvalidInput

from .inputs import FILE_TYPES, PART_TYPES, Input, Sample, each_sample, make_input, make_sample, make_unlabelled
from .names import parse_text

FIELDS = (
    "features",
    *PART_TYPES,
    "label",
    "regions",
    "id",
    "weight",
    "group",
    "metadata",
    "pinned",
    "replaces",
    "origin",
)


def _file(name: str, given: Any) -> bytes:
    if isinstance(given, bytes):
        return given
    if isinstance(given, str):
        text = given.partition(";base64,")[2] if given.startswith("data:") else given
        try:
            return binascii.a2b_base64("".join(text.split()), strict_mode=True)
        except ValueError:
            pass
    raise InvalidInput(f"{name} is not base64. Send the file's bytes in base64, or upload it: curl -F {name}=@FILE")


def parse_content(item: Any) -> Input:
    if not isinstance(item, dict):
        raise InvalidInput('a sample is not an object. Send {"features": [...]}, {"image": "..."} or {"text": "..."}.')
    if unknown := item.keys() - FIELDS:
        raise InvalidInput(f"unknown field {min(unknown)[:80]!r}. Use: {', '.join(FIELDS)}. Options go in the URL.")
    files = {name: _file(name, item[name]) for name in FILE_TYPES if item.get(name) is not None}
    return make_input(item.get("features"), item | files if files else item)


def parse_samples(items: list[Any]) -> list[Sample]:
    return each_sample(items, lambda item: make_sample(parse_content(item), item))


def parse_unlabelled(items: list[Any]) -> list[Sample]:
    return each_sample(items, lambda item: make_unlabelled(parse_content(item), item))


def parse_inputs(items: list[Any]) -> tuple[list[Input], list[str | None]]:
    """What to predict, and the ids to repeat in the reply. A label or weight is ignored."""
    inputs = each_sample(items, parse_content)
    return inputs, each_sample(items, lambda item: None if item.get("id") is None else parse_text("id", item["id"]))
