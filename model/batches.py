"""A sample that several batches have brought, and what is left of it when one of them is undone."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from liveforest.data.samples.metadata import (
    FILE,
    FILE_LINE,
    PLACE,
    as_object,
    matches_hashed,
    parse_metadata,
    with_file,
)
from liveforest.records import Edit, Label, Record, classes_of, renamed

N_VERSIONS_KEPT = 4  # the first, and the latest


class Version(NamedTuple):
    """A sample as it was when another batch brought it again."""

    label: Label
    pushed_label: Label
    metadata: str | None


def _as_stored(label: Label) -> Label:
    """A plain list, so that a model does the same whether or not it has been through a checkpoint."""
    return list(label) if isinstance(label, list) else label


def _versions(record: Record) -> list[Version]:
    """With the present one last."""
    earlier = [Version(*each) for each in record.earlier or ()]
    return [*earlier, Version(_as_stored(record.label), _as_stored(record.pushed_label), record.metadata)]


def _described(record: Record, metadata: str | None, earlier: Sequence[Version]) -> Record:
    def size_of(record: Record) -> int:
        return len(record.metadata or "") + (len(json.dumps(record.earlier)) if record.earlier else 0)

    new = record._replace(metadata=metadata, earlier=[list(each) for each in earlier] or None)
    return new._replace(size=record.size + size_of(new) - size_of(record))


def sent_again(old: Record, again: Record, kept: Record) -> Record:
    """`kept` is whichever of the two stays. It has the pin of either, and the metadata of the batch that came last.

    A place in a file alone is no batch, unless that file changes the label.
    """
    said, had, relabels = as_object(again.metadata), as_object(old.metadata), again.label != old.pushed_label
    is_batch, metadata, earlier = bool(said.keys() - PLACE), old.metadata, _versions(old)
    if is_batch:
        metadata = again.metadata
    elif FILE in said and (relabels or FILE not in had or (said[FILE] == had[FILE] and FILE_LINE in said)):
        place = {key: had[key] for key in had.keys() - PLACE} | said
        metadata = parse_metadata(with_file(place, str(place.pop(FILE))))
    if metadata == old.metadata or not (is_batch or relabels):
        earlier.pop()
    del earlier[1 : 1 + max(0, len(earlier) - N_VERSIONS_KEPT)]
    return _described(kept, metadata, earlier)._replace(pinned=old.pinned or again.pinned)


def first_file(record: Record) -> object:
    """The name of the file that it first came in, if any."""
    return next(filter(None, (as_object(each.metadata).get(FILE) for each in _versions(record))), None)


def selects(edit: Edit, sample: Record | Version) -> bool:
    return edit.label in (None, *classes_of(sample.label)) and matches_hashed(sample.metadata, edit.metadata or {})


def is_undo(edit: Edit) -> bool:
    return edit.op == "delete_all" and bool(edit.metadata)


def swept(record: Record, edit: Edit) -> Record | None:
    """After a "delete_all" or an "erase_all". None if it is deleted, and the same object if it is not touched."""
    if not (record.earlier and edit.metadata):
        return None if selects(edit, record) else record
    versions = _versions(record)
    left = [each for each in versions if not selects(edit, each)]
    if len(left) == len(versions):
        return record
    if not (left and is_undo(edit)):
        return None
    *earlier, last = left
    is_batchs_label = record.pushed_as is None and last.pushed_label != record.label
    label = last.label if is_batchs_label else record.label
    return _described(record, last.metadata, earlier).labelled(label, last.pushed_label)


def with_class_renamed(record: Record, old: str, new: str | None) -> Record:
    *earlier, now = (
        Version(renamed(label, old, new), renamed(pushed_label, old, new), metadata)
        for label, pushed_label, metadata in _versions(record)
    )
    return _described(record, record.metadata, earlier).labelled(now.label, now.pushed_label)
