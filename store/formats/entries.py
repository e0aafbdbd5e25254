"""The queue's entries, which any producer may write, and the dead letters of bad ones."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pydantic_core

from liveforest.data.labels import Cell
from liveforest.data.origins import Origin
from liveforest.data.samples import Input, Sample, make_input, make_sample, parse_json
from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_BODY_BYTES
from liveforest.records import Label

from ..streams import Entry, Fields

VERSION = b"1"  # An entry is written as version 1 unless it has a field that came with a later one.
ADDED = (b"metadata", b"pinned", b"served")  # with version 2
ORIGIN = b"origin"  # with version 3
TEXT, LABELS = b"text", b"labels"  # with version 4. The second is a list in JSON, in place of `label`.
REPLACES, EVIDENCE, DIGEST, FIRST_POSITION = b"replaces", b"evidence", b"digest", b"first_position"  # with version 5
CONTENT = (b"features", b"features_f32", b"image")
KNOWN = (*CONTENT, TEXT, b"label", LABELS, b"id", b"weight", b"group", *ADDED, ORIGIN, b"version")
RESERVED = (REPLACES, EVIDENCE, DIGEST, FIRST_POSITION)
_FORMS = {
    EVIDENCE: re.compile(rb"(-?[0-9]{1,20}(\.[0-9]{1,30})?(e\+[0-9]{1,2}|e-[0-9]{1,3})? ){1,64}"),
    DIGEST: re.compile(rb"[0-9a-f]{16}"),
    FIRST_POSITION: re.compile(rb"[0-9]{1,19}-[0-9]{1,19}"),
}
REASON, POSITION, CUT = b"reason", b"position", b"cut"  # what a dead letter adds
REFUSED = b"refused"  # with version 4: why its `message` could not be made a sample
KEPT_FIELDS, CUT_BYTES = 16, 2**20


def write_entry(sample: Sample, features: Any = None) -> Fields:
    """`features` is the JSON value that the sample was made from, since its text cannot be decoded."""
    fields = {
        b"version": VERSION,
        LABELS if isinstance(sample.label, list) else b"label": _written(sample.label).encode(),
    }
    if sample.values is not None:
        fields[b"features"] = pydantic_core.to_json(features)
    if sample.image is not None:
        fields[b"image"] = sample.image
    if sample.text is not None:
        fields[TEXT] = sample.text.encode()
    if sample.id is not None:
        fields[b"id"] = sample.id.encode()
    if sample.weight != 1:
        fields[b"weight"] = repr(sample.weight).encode()
    if sample.group is not None:
        fields[b"group"] = sample.group.encode()
    added = (
        sample.metadata,
        "1" if sample.pinned else None,
        None if sample.served is None else _written(sample.served),
    )
    more = {name: text.encode() for name, text in zip(ADDED, added, strict=True) if text is not None}
    evidence = "".join(f"{number!r} " for number in sample.evidence or ())
    evidence = evidence if _FORMS[EVIDENCE].fullmatch(evidence.encode()) else ""  # An infinity must not cost the label.
    latest = {REPLACES: sample.replaces, EVIDENCE: evidence or None, DIGEST: sample.whole_digest}
    if reserved := {name: text.encode() for name, text in latest.items() if text is not None}:
        return fields | more | reserved | {b"version": b"5"}
    is_newest = len(sample.kinds) > 1 or TEXT in fields or LABELS in fields
    return fields | more | {b"version": b"4" if is_newest else b"2" if more else VERSION}


def _written(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label, ensure_ascii=False)


def write_entries(samples: Sequence[Sample], items: Sequence[Mapping[str, Any]]) -> list[Fields]:
    """`items` are what the samples were parsed from."""
    return [write_entry(sample, item.get("features")) for sample, item in zip(samples, items, strict=True)]


def with_origin(fields: Fields, origin: Origin) -> Fields:
    """For a producer that writes to the queue itself. The service has told the catalog by then."""
    return fields | {
        ORIGIN: origin.model_dump_json(exclude_defaults=True).encode(),
        b"version": max(b"3", fields[b"version"]),
    }


def refused_entry(reason: str, message: bytes) -> Fields:
    """For a producer whose sender cannot be told. It becomes a dead letter in its turn."""
    return {b"version": b"4", REFUSED: reason.encode(errors="replace"), b"message": message[:MAX_BODY_BYTES]}


def read_entry(fields: Fields) -> Sample:
    if REFUSED in fields:
        raise InvalidInput(fields[REFUSED][:1000].decode(errors="replace"))
    if not fields:
        raise InvalidInput("the entry was trimmed before it was read. Do not pass MAXLEN to XADD.")
    if fields.get(b"version", VERSION) not in (VERSION, b"2", b"3", b"4", b"5"):
        raise InvalidInput(f"version is {fields[b'version'][:20]!r}. This release reads versions 1 to 5.")
    if unknown := fields.keys() - KNOWN - set(RESERVED):
        raise InvalidInput(f"unknown field {min(unknown)[:80]!r}. Use: {b', '.join(KNOWN).decode()}.")
    if sum(map(len, fields.values())) > MAX_BODY_BYTES:
        raise TooLarge(f"the entry is larger than {MAX_BODY_BYTES} bytes. Send a smaller image.")
    given: dict[str, Any] = {name.decode(): _text(fields, name) for name in fields if name not in CONTENT}
    for name in ("metadata", "origin"):
        if name in given:
            given[name] = parse_json(name, fields[name.encode()])
    if LABELS in fields and (
        b"label" in fields or not isinstance(labels := parse_json("labels", fields[LABELS]), list)
    ):
        raise InvalidInput("labels must be a list in JSON, and stand in place of label.")
    given["label"] = labels if LABELS in fields else Cell(given["label"]) if "label" in given else None
    sample = make_sample(_content(fields, given.get("text")), given, given.get("served") and Cell(given["served"]))
    return _with_reserved(sample, fields) if fields.keys() & _FORMS else sample


def _with_reserved(sample: Sample, fields: Fields) -> Sample:
    for name, form in _FORMS.items():
        if name in fields and not form.fullmatch(fields[name]):
            raise InvalidInput(f"{name.decode()} is written by the service. Leave it out.")
    digest, position = (fields[name].decode() if name in fields else None for name in (DIGEST, FIRST_POSITION))
    evidence = list(map(float, fields.get(EVIDENCE, b"").split())) or None
    return replace(sample, evidence=evidence, whole_digest=digest, first_position=position)


def _text(fields: Fields, name: bytes) -> str:
    try:
        return fields[name].decode()
    except UnicodeDecodeError:
        raise InvalidInput(f"{name.decode()} is not UTF-8. Send it as UTF-8 text.") from None


def _content(fields: Fields, text: str | None) -> Input:
    features = None
    if b"features" in fields and b"features_f32" in fields:
        raise InvalidInput("the entry has both features and features_f32. Send one of them.")
    if b"features" in fields:
        features = parse_json("features", fields[b"features"])
    elif b"features_f32" in fields:
        if (size := len(fields[b"features_f32"])) % 4:
            raise InvalidInput(f"features_f32 has {size} bytes. Send four for each little-endian float32.")
        features = np.frombuffer(fields[b"features_f32"], "<f4")
    return make_input(features, fields.get(b"image"), text)


def dead_letter(entry: Entry, reason: str) -> Fields:
    """The entry's own fields, with why it was refused and where it stood. One past all limits is cut."""
    kept, position = dict(entry.fields), entry.position.encode()
    if _FORMS[FIRST_POSITION].fullmatch(kept.get(FIRST_POSITION, b"")):
        position = kept.pop(FIRST_POSITION)
    if len(kept) > KEPT_FIELDS or sum(map(len, chain(*kept.items()))) > MAX_BODY_BYTES:
        kept = {name[:256]: value[:CUT_BYTES] for name, value in islice(kept.items(), KEPT_FIELDS)} | {CUT: b"1"}
    return {b"version": VERSION, **kept, REASON: reason.encode(), POSITION: position}


def entry_in(letter: Fields) -> Fields:
    """CUT stays, as an unknown field, so that a cut entry is never learnt."""
    return {name: value for name, value in letter.items() if name not in (REASON, POSITION)}


def entry_to_replay(letter: Fields) -> Fields:
    """It keeps its place in the order, so that it loses to whatever has been pushed or edited since."""
    return entry_in(letter) | {FIRST_POSITION: letter[POSITION]}
