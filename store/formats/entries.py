"""The queue's entries, which any producer may write, and the dead letters of bad ones."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pydantic_core

from liveforest.data.origins import Origin
from liveforest.data.samples import Input, Sample, make_sample, parse_features, parse_json, parse_text
from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_BODY_BYTES

from ..streams import Entry, Fields

VERSION = b"1"  # An entry is written as version 1 unless it has a field that came with a later one.
ADDED = (b"metadata", b"pinned", b"served")  # with version 2
ORIGIN = b"origin"  # with version 3
CONTENT = (b"features", b"features_f32", b"image")
KNOWN = (*CONTENT, b"label", b"id", b"weight", b"group", *ADDED, ORIGIN, b"version")
REASON, POSITION, CUT = b"reason", b"position", b"cut"  # what a dead letter adds
KEPT_FIELDS, CUT_BYTES = 16, 2**20


def write_entry(sample: Sample, features: Any = None) -> Fields:
    """`features` is the JSON value that the sample was made from, since its text cannot be decoded."""
    fields = {b"version": VERSION, b"label": sample.label.encode()}
    if sample.image is None:
        fields[b"features"] = pydantic_core.to_json(features)
    else:
        fields[b"image"] = sample.image
    if sample.id is not None:
        fields[b"id"] = sample.id.encode()
    if sample.weight != 1:
        fields[b"weight"] = repr(sample.weight).encode()
    if sample.group is not None:
        fields[b"group"] = sample.group.encode()
    added = (sample.metadata, "1" if sample.pinned else None, sample.served)
    more = {name: text.encode() for name, text in zip(ADDED, added, strict=True) if text is not None}
    return fields | more | {b"version": b"2"} if more else fields


def write_entries(samples: Sequence[Sample], items: Sequence[Mapping[str, Any]]) -> list[Fields]:
    """`items` are what the samples were parsed from."""
    return [write_entry(sample, item.get("features")) for sample, item in zip(samples, items, strict=True)]


def with_origin(fields: Fields, origin: Origin) -> Fields:
    """For a producer that writes to the queue itself. The service has told the catalog by then."""
    return fields | {ORIGIN: origin.model_dump_json(exclude_defaults=True).encode(), b"version": b"3"}


def read_entry(fields: Fields) -> Sample:
    if not fields:
        raise InvalidInput("the entry was trimmed before it was read. Do not pass MAXLEN to XADD.")
    if fields.get(b"version", VERSION) not in (VERSION, b"2", b"3"):
        raise InvalidInput(f"version is {fields[b'version'][:20]!r}. This release reads versions 1 to 3.")
    if unknown := fields.keys() - KNOWN:
        raise InvalidInput(f"unknown field {min(unknown)[:80]!r}. Use: {b', '.join(KNOWN).decode()}.")
    if sum(map(len, fields.values())) > MAX_BODY_BYTES:
        raise TooLarge(f"the entry is larger than {MAX_BODY_BYTES} bytes. Send a smaller image.")
    given: dict[str, Any] = {name.decode(): _text(fields, name) for name in fields if name not in CONTENT}
    for name in ("metadata", "origin"):
        if name in given:
            given[name] = parse_json(name, fields[name.encode()])
    return make_sample(_content(fields), given, given.get("served") and parse_text("served", given["served"]))


def _text(fields: Fields, name: bytes) -> str:
    try:
        return fields[name].decode()
    except UnicodeDecodeError:
        raise InvalidInput(f"{name.decode()} is not UTF-8. Send it as UTF-8 text.") from None


def _content(fields: Fields) -> Input:
    if sum(name in fields for name in CONTENT) != 1:
        raise InvalidInput("the entry needs exactly one of features, features_f32 and image.")
    if b"image" in fields:
        return Input(image=fields[b"image"])
    if b"features" in fields:
        return parse_features(parse_json("features", fields[b"features"]))
    if (size := len(fields[b"features_f32"])) % 4:
        raise InvalidInput(f"features_f32 has {size} bytes. Send four for each little-endian float32.")
    return parse_features(np.frombuffer(fields[b"features_f32"], "<f4"))


def dead_letter(entry: Entry, reason: str) -> Fields:
    """The entry's own fields, with why it was refused and where it stood. One past all limits is cut."""
    kept = entry.fields
    if len(kept) > KEPT_FIELDS or sum(map(len, chain(*kept.items()))) > MAX_BODY_BYTES:
        kept = {name[:256]: value[:CUT_BYTES] for name, value in islice(kept.items(), KEPT_FIELDS)} | {CUT: b"1"}
    return {b"version": VERSION, **kept, REASON: reason.encode(), POSITION: entry.position.encode()}


def entry_in(letter: Fields) -> Fields:
    """The fields to queue again. CUT stays, as an unknown one, so that a cut entry is never learnt."""
    return {name: value for name, value in letter.items() if name not in (REASON, POSITION)}
