"""The queue's entries, which any producer may write, and the dead letters of bad ones."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pydantic_core

from liveforest.data.samples.inputs import (
    FILE_TYPES,
    PART_TYPES,
    Input,
    Kept,
    Sample,
    make_input,
    make_sample,
    make_unlabelled,
    parse_flag,
    parse_json,
)
from liveforest.data.samples.labels import Cell
from liveforest.data.samples.origins import Origin
from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_BODY_BYTES
from liveforest.model.automation.answer_log import is_check
from liveforest.records import Label

from ..streams import Entry, Fields

VERSION = 6  # Each version has only added fields, so all are read alike.
LABELS = b"labels"  # a list in JSON, in place of `label`
ORIGIN, REPLACES, EVIDENCE, DIGEST, FIRST_POSITION = b"origin", b"replaces", b"evidence", b"digest", b"first_position"
CHECK, UNLABELLED = b"check", b"unlabelled"
BINARY = (b"features", b"features_f32", *map(str.encode, FILE_TYPES))
KNOWN = (*BINARY[:2], *map(str.encode, PART_TYPES), b"label", LABELS, b"id", b"weight", b"group", b"metadata")
KNOWN += (b"regions", UNLABELLED, b"pinned", b"served", ORIGIN, b"version")
VERSIONS = [b"%d" % n for n in range(1, VERSION + 1)]
RESERVED = (REPLACES, EVIDENCE, CHECK, DIGEST, FIRST_POSITION)
_NUMBERS = re.compile(rb"(-?[0-9]{1,20}(\.[0-9]{1,30})?(e\+[0-9]{1,2}|e-[0-9]{1,3})? ){1,64}")
_FORMS = {
    EVIDENCE: _NUMBERS,
    CHECK: _NUMBERS,
    DIGEST: re.compile(rb"[0-9a-f]{16}"),
    FIRST_POSITION: re.compile(rb"[0-9]{1,19}-[0-9]{1,19}"),
}
REASON, POSITION, CUT = b"reason", b"position", b"cut"  # what a dead letter adds
REFUSED = b"refused"  # why its `message` could not be made a sample
KEPT_FIELDS, CUT_BYTES = 16, 2**20


def write_entry(sample: Sample, features: Any = None) -> Fields:
    """`features` is the JSON value that the sample was made from, since its text cannot be decoded."""
    fields = {
        b"version": VERSIONS[-1],
        LABELS if isinstance(sample.label, list) else b"label": None
        if sample.is_unlabelled
        else _written(sample.label),
        UNLABELLED: b"1" if sample.is_unlabelled else None,
        b"features": None if sample.values is None else pydantic_core.to_json(features),
        **{type.encode(): content for type, content in sample.parts.items()},
        b"regions": json.dumps(sample.regions) if sample.regions else None,
        b"id": sample.id,
        b"weight": None if sample.weight == 1 else repr(sample.weight),
        b"group": sample.group,
        b"metadata": sample.metadata,
        b"pinned": b"1" if sample.pinned else None,
        b"served": None if sample.served is None else _written(sample.served),
        REPLACES: sample.replaces,
        EVIDENCE: _written_numbers(sample.evidence),
        CHECK: _written_numbers(sample.check),
        DIGEST: sample.whole_digest,
    }
    return {name: each.encode() if isinstance(each, str) else each for name, each in fields.items() if each is not None}


def _written_numbers(numbers: Sequence[float] | None) -> bytes | None:
    """None if one is infinite."""
    written = numbers and "".join(f"{number!r} " for number in numbers).encode()
    return written if isinstance(written, bytes) and _NUMBERS.fullmatch(written) else None


def _written(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label, ensure_ascii=False)


def write_entries(samples: Sequence[Sample], items: Sequence[Mapping[str, Any]]) -> list[Fields]:
    """`items` are what the samples were parsed from."""
    return [write_entry(sample, item.get("features")) for sample, item in zip(samples, items, strict=True)]


def with_origin(fields: Fields, origin: Origin) -> Fields:
    """For a producer that writes to the queue itself. The service has told the catalog by then."""
    return fields | {ORIGIN: origin.model_dump_json(exclude_defaults=True).encode()}


def refused_entry(reason: str, message: bytes) -> Fields:
    """For a producer whose sender cannot be told. It becomes a dead letter in its turn."""
    return {b"version": VERSIONS[-1], REFUSED: reason.encode(errors="replace"), b"message": message[:MAX_BODY_BYTES]}


def read_entry(fields: Fields) -> Sample:
    if REFUSED in fields:
        raise InvalidInput(fields[REFUSED][:1000].decode(errors="replace"))
    if not fields:
        raise InvalidInput("the entry was trimmed before it was read. Do not pass MAXLEN to XADD.")
    if fields.get(b"version", VERSIONS[-1]) not in VERSIONS:
        raise InvalidInput(f"version is {fields[b'version'][:20]!r}. This release reads versions 1 to {VERSION}.")
    if unknown := fields.keys() - KNOWN - set(RESERVED):
        raise InvalidInput(f"unknown field {min(unknown)[:80]!r}. Use: {b', '.join(KNOWN).decode()}.")
    if sum(map(len, fields.values())) > MAX_BODY_BYTES:
        raise TooLarge(f"the entry is larger than {MAX_BODY_BYTES} bytes. Send a smaller image.")
    given: dict[str, Any] = {name.decode(): _text(fields, name) for name in fields if name not in BINARY}
    for name in ("metadata", "origin", "regions"):
        if name in given:
            given[name] = parse_json(name, fields[name.encode()])
    if isinstance(given.get("origin"), dict):
        given["origin"].pop("file", None)  # Up to version 4 it may have hashes of its file.
    if LABELS in fields and (
        b"label" in fields or not isinstance(labels := parse_json("labels", fields[LABELS]), list)
    ):
        raise InvalidInput("labels must be a list in JSON, and stand in place of label.")
    given["label"] = labels if LABELS in fields else Cell(given["label"]) if "label" in given else None
    if parse_flag("unlabelled", given.get("unlabelled")):
        sample = make_unlabelled(_content(fields, given), given)
    else:
        sample = make_sample(_content(fields, given), given, given.get("served") and Cell(given["served"]))
    return _with_reserved(sample, fields) if fields.keys() & _FORMS else sample


def _with_reserved(sample: Sample, fields: Fields) -> Sample:
    for name, form in _FORMS.items():
        if name in fields and not form.fullmatch(fields[name]):
            raise InvalidInput(f"{name.decode()} is written by the service. Leave it out.")
    digest, position = (fields[name].decode() if name in fields else None for name in (DIGEST, FIRST_POSITION))
    evidence, check = (list(map(float, fields.get(name, b"").split())) or None for name in (EVIDENCE, CHECK))
    if check and not (is_check(check) and sample.served is not None):
        raise InvalidInput("check is written by the service. Leave it out.")
    return replace(sample, evidence=evidence, check=check, whole_digest=digest, first_position=position)


def _text(fields: Fields, name: bytes) -> str:
    try:
        return fields[name].decode()
    except UnicodeDecodeError:
        raise InvalidInput(f"{name.decode()} is not UTF-8. Send it as UTF-8 text.") from None


def _content(fields: Fields, texts: Mapping[str, Any]) -> Input:
    features = None
    if b"features" in fields and b"features_f32" in fields:
        raise InvalidInput("the entry has both features and features_f32. Send one of them.")
    if b"features" in fields:
        features = parse_json("features", fields[b"features"])
    elif b"features_f32" in fields:
        if (size := len(fields[b"features_f32"])) % 4:
            raise InvalidInput(f"features_f32 has {size} bytes. Send four for each little-endian float32.")
        features = np.frombuffer(fields[b"features_f32"], "<f4")
    form = (
        Kept if fields.keys() & {b"served", DIGEST} else bytes
    )  # A late label's file was cropped when its prediction was kept.
    files = {type: form(fields[type.encode()]) for type in FILE_TYPES if type.encode() in fields}
    return make_input(features, {**texts, **files})


def dead_letter(entry: Entry, reason: str) -> Fields:
    """The entry's own fields, with why it was refused and where it stood. One past all limits is cut."""
    kept, position = dict(entry.fields), entry.position.encode()
    if _FORMS[FIRST_POSITION].fullmatch(kept.get(FIRST_POSITION, b"")):
        position = kept.pop(FIRST_POSITION)
    if len(kept) > KEPT_FIELDS or sum(map(len, chain(*kept.items()))) > MAX_BODY_BYTES:
        kept = {name[:256]: value[:CUT_BYTES] for name, value in islice(kept.items(), KEPT_FIELDS)} | {CUT: b"1"}
    return {b"version": VERSIONS[-1], **kept, REASON: reason.encode(), POSITION: position}


def entry_in(letter: Fields) -> Fields:
    """CUT stays, as an unknown field, so that a cut entry is never learnt."""
    return {name: value for name, value in letter.items() if name not in (REASON, POSITION)}


def entry_to_replay(letter: Fields) -> Fields:
    """It keeps its place in the order, so that it loses to whatever has been pushed or edited since."""
    return entry_in(letter) | {FIRST_POSITION: letter[POSITION]}
