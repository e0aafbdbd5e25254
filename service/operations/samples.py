"""Looking at a model's remembered samples."""

from typing import NamedTuple

from liveforest.data.metadata import as_object
from liveforest.encoders.kinds import encoder_of
from liveforest.errors import NotFound
from liveforest.model.insight.suspects import suspects
from liveforest.model.view import ModelView
from liveforest.records import Record, handle_of
from liveforest.replies import RememberedSample, SamplePage, Suspects, WholeSample
from liveforest.store.formats.originals import Original
from liveforest.store.originals import read_originals
from liveforest.workers.replica import Replica


class Filter(NamedTuple):
    label: str | None
    metadata: dict[str, str]
    pinned: bool | None = None


def shown(record: Record) -> RememberedSample:
    return {
        "id": handle_of(record),
        "label": record.label,
        "metadata": as_object(record.metadata),
        "weight": record.weight,
        "group": record.group,
        "pinned": record.pinned,
        "learned_at": record.at,
    }


def list_samples(view: ModelView, wanted: Filter, limit: int, start: int | None) -> SamplePage:
    with view.unchanging() as now:
        found = now.select(*wanted)[::-1]
        page = found if start is None else found[found <= start]
        samples = list(map(shown, now.records(page[:limit])))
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


def whole_sample(replica: Replica, id: str) -> WholeSample:
    record, encoder = find_sample(replica, id), encoder_of(replica.spec, None, "cpu")
    original = original_of(replica, record)
    features = original and encoder.features_in(replica.view.schema, original.vector, original.cells)
    return {**shown(record)} if features is None else {**shown(record), "features": features}


def list_suspects(view: ModelView, limit: int) -> Suspects:
    return {
        "suspects": [
            {**shown(record), "support": round(support, 6), "suggested": label, "suggested_support": round(share, 6)}
            for record, support, label, share in suspects(view, limit)
        ]
    }
