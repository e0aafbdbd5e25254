"""Looking at a model's remembered samples."""

from collections.abc import Sequence
from typing import NamedTuple

from liveforest.data.samples.inputs import Input
from liveforest.data.samples.metadata import as_object
from liveforest.data.samples.parts import TEXT
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.samples import Encoder
from liveforest.errors import NotFound
from liveforest.records import Record, handle_of
from liveforest.replies import RememberedSample, SamplePage, Suspects, WholeSample
from liveforest.store.formats.originals import Original
from liveforest.store.originals import read_originals
from liveforest.workers.reading.replica import Replica


class Filter(NamedTuple):
    label: str | None
    metadata: dict[str, str]
    pinned: bool | None = None


def shown(record: Record) -> RememberedSample:
    sample: RememberedSample = {
        "id": handle_of(record),
        "label": record.label,
        "metadata": as_object(record.metadata),
        "weight": record.weight,
        "group": record.group,
        "pinned": record.pinned,
        "learned_at": record.at,
    }
    return {**sample, "regions": record.regions} if record.regions else sample


def text_of(schema: Schema, given: Input) -> str:
    return "\n".join(filter(None, schema.texts_of(given).values()))


def shown_with_texts(replica: Replica, records: Sequence[Record]) -> list[RememberedSample]:
    samples, schema = list(map(shown, records)), replica.view.schema
    if any(part.type == TEXT for part in schema.parts):
        for sample, original in zip(
            samples, read_originals(replica.store.originals, replica.name, records), strict=True
        ):
            if original and (original.cells or original.parts) and (text := text_of(schema, original.as_input())):
                sample["text"] = text
    return samples


def list_samples(replica: Replica, wanted: Filter, limit: int, start: int | None) -> SamplePage:
    with replica.view.unchanging() as now:
        found = now.select(*wanted)[::-1]
        page = found if start is None else found[found <= start]
        records = list(now.records(page[:limit]))
    samples = shown_with_texts(replica, records)
    return {"samples": samples, "total": len(found), "next": int(page[limit]) if len(page) > limit else None}


def find_sample(replica: Replica, id: str) -> Record:
    if record := replica.view.find(id):
        return record
    raise unknown_sample(replica, id)


def unknown_sample(replica: Replica, id: str) -> NotFound:
    if replica.view.knows(id):
        fix = "Push it again, pinned or with its right label."
        return NotFound(f"model {replica.name!r} has learnt {id[:80]!r}, but no longer remembers it. {fix}")
    return NotFound(f"model {replica.name!r} has no sample {id[:80]!r}. List its samples to see their ids.")


def original_of(replica: Replica, record: Record) -> Original | None:
    return next(read_originals(replica.store.originals, replica.name, [record]))


def whole_sample(replica: Replica, id: str, device: str) -> WholeSample:
    record, encoder = find_sample(replica, id), Encoder(replica.spec, replica.view.trunk, device)
    original = original_of(replica, record)
    features = original and encoder.features_in(replica.view.schema, original.vector, original.cells)
    (sample,) = shown_with_texts(replica, [record])
    if original and TEXT in original.parts:
        sample["text"] = original.parts[TEXT]  # Any columns of text are among its features.
    return {**sample} if features is None else {**sample, "features": features}


def list_suspects(replica: Replica, limit: int) -> Suspects:
    found = replica.view.suspects(limit)
    listed = zip(shown_with_texts(replica, [record for record, _ in found]), found, strict=True)
    return {
        "suspects": [
            {**sample, "support": round(support, 6), "suggested": label, "suggested_support": share and round(share, 6)}
            for sample, (_, (_, support, label, share)) in listed
        ]
    }
