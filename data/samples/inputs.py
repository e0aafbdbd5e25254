"""A sample, and the checks that it passes however it arrives."""

from __future__ import annotations

import json
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import pydantic_core

from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import (
    MAX_FEATURES,
    MAX_JSON_CONTAINERS,
    MAX_JSON_VALUES,
    MAX_TEXT_CHARACTERS,
    MAX_TEXT_LENGTH,
    MAX_WEIGHT,
)
from liveforest.optional import OnDemand
from liveforest.records import Box, Label
from liveforest.spec import FEATURES

from ..cells.values import MAX_NUMBER, encode_value
from .identity import digest_of
from .labels import parse_label
from .metadata import parse_metadata
from .names import parse_text
from .origins import Origin
from .regions import parse_regions

if TYPE_CHECKING:
    import numpy as np
else:
    np = OnDemand("numpy", "checking samples")

A = TypeVar("A")
B = TypeVar("B")
MIN_WEIGHT = 1e-6
# The parts that a network embeds, and whether each comes as a file or as text. A `PartEncoder` knows the rest.
PART_TYPES: dict[str, type] = {"image": bytes, "text": str}
FILE_TYPES = [name for name, form in PART_TYPES.items() if form is bytes]


class Kept(bytes):
    """A file as a model keeps it, which has been cropped and scaled down."""


@lru_cache(16)
def _in_order(names: tuple[str, ...] | None) -> tuple[np.ndarray | slice, bytes]:
    order = np.array(sorted(range(len(names)), key=names.__getitem__)) if names else slice(None)
    return order, json.dumps(sorted(names or ())).encode()


@dataclass(frozen=True, kw_only=True)
class Input:
    """Encoded values with their names (None for a list), and what came under the name of a type of part.

    Each value is what its cell means by itself, until `ColumnSchema.read` has read the cells by their columns' types.
    """

    values: np.ndarray | None = None
    names: tuple[str, ...] | None = None
    cells: dict[str, Any] | None = None  # named values, as they came
    parts: Mapping[str, Any] = field(default_factory=dict)  # by PART_TYPES

    @property
    def fields(self) -> list[str]:
        """Those that it came with."""
        return [FEATURES] * (self.values is not None) + list(self.parts)

    def digest(self) -> str:
        """A hash of the content, whatever the order of its names."""
        content = b"".join(each for each in self.parts.values() if isinstance(each, bytes))
        if self.values is not None:
            order, names = _in_order(self.names)
            content += self.values[order].tobytes() + names
        return digest_of(content + "".join(each for each in self.parts.values() if isinstance(each, str)).encode())


@dataclass(frozen=True, kw_only=True)
class Sample(Input):
    label: Label  # as `parse_label` gives it, until `read_label` has read it
    id: str | None = None
    weight: float = 1.0
    group: str | None = None
    metadata: str | None = None  # as `parse_metadata` gives it
    pinned: bool = False
    served: Label | None = None  # of a late label: what was predicted, or "" for nothing.
    origin: Origin | None = None
    is_unlabelled: bool = False  # Then its label is "", and it is to wait for one.
    regions: list[Box] | None = None  # where its defect is
    evidence: list[float] | None = None  # of a late label: what its task kept of the answer, to judge that by
    check: list[float] | None = None  # of a late label: its answer's columns for the model's answer log
    replaces: str | None = None  # the id of an edited row's old self
    whole_digest: str | None = None  # of a late label: that of its input before it was cropped, scaled or cut
    first_position: str | None = None  # of a dead letter that is queued again


def each_in_turn(samples: Sequence[A], work: Callable[[A], B]) -> Iterator[B]:
    """Do the work on each sample of a request, and say which one an error is about."""
    for i, sample in enumerate(samples):
        try:
            yield work(sample)
        except InvalidInput as error:
            if len(samples) == 1:
                raise
            raise type(error)(f"samples[{i}]: {error}") from None


def each_sample(samples: Sequence[A], work: Callable[[A], B]) -> list[B]:
    return list(each_in_turn(samples, work))


def parse_json(name: str, text: bytes) -> Any:
    # Parsed, each "[]," would take twenty times its size.
    if len(text) > MAX_JSON_CONTAINERS and (
        text.count(b",") > MAX_JSON_VALUES or text.count(b"[") + text.count(b"{") > MAX_JSON_CONTAINERS
    ):
        raise TooLarge(
            f"{name} has more than {MAX_JSON_VALUES:,} values or {MAX_JSON_CONTAINERS:,} lists and objects. Send less."
        )
    try:
        return pydantic_core.from_json(text, cache_strings="keys")  # It refuses nesting beyond 200.
    except ValueError as error:
        raise InvalidInput(f"{name} is not valid JSON: {error}.") from None


def parse_weight(given: Any) -> float:
    try:
        if not isinstance(given, bool) and MIN_WEIGHT <= float(given) <= MAX_WEIGHT:
            return float(given)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidInput(f"weight is {str(given)[:40]!r}. Send a number from {MIN_WEIGHT:f} to {MAX_WEIGHT}.")


def parse_features(given: Any) -> Input:
    """From a JSON list or object, or an array of numbers."""
    if not isinstance(given, list | dict | np.ndarray) or len(given) == 0:
        raise InvalidInput("features is empty or of the wrong type. Send a list of numbers or an object of values.")
    if len(given) > MAX_FEATURES:
        raise TooLarge(f"features has {len(given)} values. Send at most {MAX_FEATURES}.")
    if isinstance(given, dict):
        if max(map(len, given)) > MAX_TEXT_LENGTH:
            raise InvalidInput(f"features has a name of more than {MAX_TEXT_LENGTH} characters. Shorten it.")
        return Input(values=np.array([encode_value(*pair) for pair in given.items()]), names=tuple(given), cells=given)
    with suppress(TypeError, OverflowError):  # The slow way below takes a gap, or says what is wrong.
        values = given.astype(np.float64) if isinstance(given, np.ndarray) else np.frombuffer(array("d", given))
        if not np.count_nonzero(np.abs(values) > MAX_NUMBER):
            return Input(values=values)
    if text := next(((i, value) for i, value in enumerate(given) if isinstance(value, str)), None):
        raise InvalidInput(
            f"features[{text[0]}] is the text {text[1][:40]!r}. Send numbers in a list, or categories in an object."
        )
    return Input(values=np.array([encode_value(*pair) for pair in enumerate(given)]))


def check_length(name: str, text: str) -> None:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise TooLarge(f"{name} has {len(text):,} characters. Send at most {MAX_TEXT_CHARACTERS:,}.")


def make_input(features: Any, given: Mapping[str, Any]) -> Input:
    """`given` has any parts under their types, and files as bytes. Beside another, an empty one counts as missing."""
    parts, empty = {}, None
    for name, form in PART_TYPES.items():
        if (content := given.get(name)) is None:
            continue
        if not isinstance(content, form):
            raise InvalidInput(f"{name} is not text. Send a string.")
        if isinstance(content, str):
            check_length(name, content)
        if isinstance(content, str) and not content.strip():
            empty = f"{name} is empty. Send some words."
        else:
            parts[name] = content
    if parts and (features is None or (isinstance(features, list | dict) and not features)):
        return Input(parts=parts)
    if features is None:
        raise InvalidInput(empty or f"a sample needs features, {' or '.join(PART_TYPES)}. Send at least one of them.")
    return replace(parse_features(features), parts=parts) if parts else parse_features(features)


def parse_flag(name: str, given: Any) -> bool:
    if (text := str(given).lower()) not in ("true", "false", "1", "0", "none"):
        raise InvalidInput(f"{name} is {str(given)[:40]!r}. Send true or false.")
    return text in ("true", "1")


def make_sample(content: Input, fields: Mapping[str, Any], served: Label | None = None) -> Sample:
    id, weight, group, pinned = fields.get("id"), fields.get("weight"), fields.get("group"), fields.get("pinned")
    return Sample(
        parts=content.parts,
        values=content.values,
        names=content.names,
        cells=content.cells,
        label=parse_label(fields.get("label")),
        id=None if id is None else parse_text("id", id),
        weight=1.0 if weight is None else parse_weight(weight),
        group=None if group is None else parse_text("group", group),
        metadata=parse_metadata(fields.get("metadata")),
        pinned=pinned is not None and parse_flag("pinned", pinned),
        served=served,
        regions=parse_regions(fields.get("regions")),
        origin=_parse_origin(fields["origin"]) if "origin" in fields else None,
        replaces=parse_text("replaces", fields["replaces"]) if "replaces" in fields else None,
    )


def make_unlabelled(content: Input, fields: Mapping[str, Any]) -> Sample:
    if given := next((name for name in ("label", "regions", "weight", "pinned") if fields.get(name) is not None), None):
        raise InvalidInput(f"an unlabelled sample has no {given}. Leave it out, or push it with its label.")
    return replace(make_sample(content, {**fields, "label": "none"}), label="", is_unlabelled=True)


def _parse_origin(given: Any) -> Origin:
    try:
        return Origin.parse(given)
    except InvalidInput as error:
        raise InvalidInput(f"origin is written by liveforest's clients. Leave it out. ({error})") from None
