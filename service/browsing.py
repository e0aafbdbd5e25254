"""Looking at a model's remembered samples, free of HTTP. Every function may block."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from liveforest.errors import NotFound
from liveforest.metadata import as_object
from liveforest.stream.blocks import Original, Record
from liveforest.values import TEXT_FLOOR
from liveforest.workers.answers import Reply
from liveforest.workers.insight.suspects import suspects
from liveforest.workers.ledger import handle_of, selects
from liveforest.workers.replica import Replica
from liveforest.workers.tuning.vectors import read_originals


class Filter(NamedTuple):
    label: str | None
    metadata: dict[str, str]
    pinned: bool | None = None

    def takes(self, record: Record) -> bool:
        return self.pinned in (None, record.pinned) and selects(record, self.label, self.metadata)


def shown(record: Record) -> Reply:
    details = {"weight": record.weight, "group": record.group, "pinned": record.pinned, "learned_at": record.at}
    return {"id": handle_of(record), "label": record.label, "metadata": as_object(record.metadata), **details}


def selected(replica: Replica, wanted: Filter) -> list[tuple[int, Record]]:
    """With their sample numbers, newest first."""
    with replica.lock:
        remembered = list(replica.model.remembered.items())
    return [(number, record) for number, (record, _) in reversed(remembered) if wanted.takes(record)]


def list_samples(replica: Replica, wanted: Filter, limit: int, start: int | None) -> Reply:
    found = selected(replica, wanted)
    page = list(islice((pair for pair in found if start is None or pair[0] <= start), limit + 1))
    following = page[limit][0] if len(page) > limit else None
    return {"samples": [shown(record) for _, record in page[:limit]], "total": len(found), "next": following}


def find_sample(replica: Replica, id: str) -> Record:
    with replica.lock:
        if (number := replica.model.find(id)) is None:
            raise unknown_sample(replica, id)
        return replica.model.remembered[number].record


def unknown_sample(replica: Replica, id: str) -> NotFound:
    if replica.model.knows(id):
        fix = "Push it again, pinned or with its right label."
        return NotFound(f"model {replica.name!r} has learnt {id[:80]!r}, but no longer remembers it. {fix}")
    return NotFound(f"model {replica.name!r} has no sample {id[:80]!r}. List its samples to see their ids.")


def original_of(replica: Replica, record: Record) -> Original | None:
    return next(read_originals(replica.store, replica.name, [record]))


def whole_sample(replica: Replica, id: str) -> Reply:
    """Categories are stored only as hashes, so they show as "(text)"."""
    record, schema = find_sample(replica, id), replica.schema
    if replica.spec.backbone or not (original := original_of(replica, record)):
        return shown(record)
    cells = [
        None if np.isnan(value) else "(text)" if value >= TEXT_FLOOR else value for value in original.vector.tolist()
    ]
    named = dict(zip(schema.columns, cells, strict=False))
    return shown(record) | {"features": {name: named.get(name) for name in schema.listed} if schema.named else cells}


def list_suspects(replica: Replica, limit: int) -> Reply:
    found = islice(suspects(replica.snapshot()), limit)
    return {
        "suspects": [
            shown(record) | {"support": round(support, 6), "suggested": label, "suggested_support": round(share, 6)}
            for record, support, label, share in found
        ]
    }


def quality_of(replica: Replica) -> Reply:
    with replica.lock:
        quality, sizes = replica.model.quality.copy(), replica.model.class_sizes.copy()
        labels = sorted(replica.model.forest.labels)
    report, unscored = quality.report(), {"precision": None, "recall": None, "support": 0}
    classes = {label: report["classes"].get(label, unscored) | {"remembered": sizes[label]} for label in labels}
    return report | {"classes": classes}
