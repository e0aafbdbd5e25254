"""A sample, and the checks that it passes however it arrives."""

from __future__ import annotations

import json
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
from liveforest.records import Label
from liveforest.spec import Crop, ModelSpec

from .identity import digest_of
from .labels import parse_label
from .metadata import parse_metadata
from .names import parse_text
from .origins import Origin
from .values import MAX_NUMBER, encode_value

if TYPE_CHECKING:
    import numpy as np
else:
    np = OnDemand("numpy", "checking samples")

A = TypeVar("A")
B = TypeVar("B")
MIN_WEIGHT = 1e-6


@lru_cache(16)
def _in_order(names: tuple[str, ...] | None) -> tuple[np.ndarray | slice, bytes]:
    order = np.array(sorted(range(len(names)), key=names.__getitem__)) if names else slice(None)
    return order, json.dumps(sorted(names or ())).encode()


@dataclass(frozen=True, kw_only=True)
class Input:
    """Any of an image file's bytes, a text, and encoded values with their names (None for a list).

    Each value is what its cell means by itself, until `Schema.read` has read the cells by their columns' types.
    """

    image: bytes | None = None
    text: str | None = None
    values: np.ndarray | None = None
    names: tuple[str, ...] | None = None
    cells: dict[str, Any] | None = None  # named values, as they came

    @property
    def kinds(self) -> list[str]:
        """The fields that it came with."""
        parts = {"features": self.values, "image": self.image, "text": self.text}
        return [kind for kind, part in parts.items() if part is not None]

    @property
    def kind(self) -> str:
        return "mixed" if len(kinds := self.kinds) > 1 else kinds[0]

    def digest(self) -> str:
        """A hash of the content, whatever the order of its names."""
        content = self.image or b""
        if self.values is not None:
            order, names = _in_order(self.names)
            content += self.values[order].tobytes() + names
        if self.text is not None:
            content += self.text.encode()
        return digest_of(content)


@dataclass(frozen=True, kw_only=True)
class Sample(Input):
    label: Label  # as `parse_label` gives it, until `read_label` has read it
    id: str | None = None
    weight: float = 1.0
    group: str | None = None
    metadata: str | None = None  # as `parse_metadata` gives it
    pinned: bool = False
    served: Label | None = None  # of a late label: what was predicted, or "" for nothing. Its image is cropped.
    origin: Origin | None = None
    evidence: list[float] | None = None  # of a late label: what its task kept of the answer, to judge that by
    replaces: str | None = None  # the id of an edited row's old self
    whole_digest: str | None = None  # of a late label: that of its input before it was cropped, scaled or cut
    first_position: str | None = None  # of a dead letter that is queued again

    def crop_under(self, spec: ModelSpec) -> Crop | None:
        """A late label's image was cropped when it was kept."""
        return spec.crop if self.served is None else None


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


def parse_json(field: str, text: bytes) -> Any:
    # Parsed, each "[]," would take twenty times its size.
    if len(text) > MAX_JSON_CONTAINERS and (
        text.count(b",") > MAX_JSON_VALUES or text.count(b"[") + text.count(b"{") > MAX_JSON_CONTAINERS
    ):
        raise TooLarge(
            f"{field} has more than {MAX_JSON_VALUES:,} values or {MAX_JSON_CONTAINERS:,} lists and objects. Send less."
        )
    try:
        return pydantic_core.from_json(text, cache_strings="keys")  # It refuses nesting beyond 200.
    except ValueError as error:
        raise InvalidInput(f"{field} is not valid JSON: {error}.") from None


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


def check_length(field: str, text: str) -> None:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise TooLarge(f"{field} has {len(text):,} characters. Send at most {MAX_TEXT_CHARACTERS:,}.")


def make_input(features: Any, image: bytes | None, text: Any) -> Input:
    """Beside another part, one that is empty counts as missing."""
    if not isinstance(text, str | None):
        raise InvalidInput("text is not text. Send a string.")
    check_length("text", text or "")
    given = text if text and not text.isspace() else None
    if (image is not None or given) and (features is None or (isinstance(features, list | dict) and not features)):
        return Input(image=image, text=given)
    if features is None:
        absent = "a sample needs features, image or text. Send at least one of them."
        raise InvalidInput(absent if text is None else "text is empty. Send some words.")
    content = parse_features(features)
    return content if image is None and given is None else replace(content, image=image, text=given)


def parse_flag(field: str, given: Any) -> bool:
    if (text := str(given).lower()) not in ("true", "false", "1", "0", "none"):
        raise InvalidInput(f"{field} is {str(given)[:40]!r}. Send true or false.")
    return text in ("true", "1")


def make_sample(content: Input, fields: Mapping[str, Any], served: Label | None = None) -> Sample:
    id, weight, group, pinned = fields.get("id"), fields.get("weight"), fields.get("group"), fields.get("pinned")
    return Sample(
        image=content.image,
        text=content.text,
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
        origin=_parse_origin(fields["origin"]) if "origin" in fields else None,
        replaces=parse_text("replaces", fields["replaces"]) if "replaces" in fields else None,
    )


def _parse_origin(given: Any) -> Origin:
    try:
        # Up to version 4, an entry's origin may have hashes of its `file`.
        return Origin.parse({key: given[key] for key in given if key != "file"} if isinstance(given, dict) else given)
    except InvalidInput as error:
        raise InvalidInput(f"origin is written by liveforest's clients. Leave it out. ({error})") from None
