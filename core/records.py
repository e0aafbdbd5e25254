"""What a model's log holds, and how positions and generations are ordered."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

FIRST_GENERATION = "0"  # The others are "NUMBER-TOKEN", so that two candidates never share a name.
LEARN, COUNT = "learn", "count"  # A record's `op`. COUNT is a sample that counts as learnt but whose row is gone.

Spans = tuple[tuple[int, int], ...]  # the start and end of each embedded part of a row, in order
EditOp = Literal["relabel", "pin", "unpin", "delete", "delete_all", "erase_all", "rename", "add_label", "drop_label"]
Box = list[float]  # left, top, right and bottom, as shares of an image's width and height
GOOD, DEFECT = "good", "defect"  # under inspection: a part's label, and that for a defect of no known kind
Label = str | float | list[str]  # a class, a number, or several classes in sorted order


class Patches(NamedTuple):
    """The small squares of one image, as numpy's arrays."""

    points: Any  # int8[n, 2 * PATCH_WIDTH]: what the backbone's middle makes of each, and then its end
    places: Any  # float32[n, 2]: where their centres are, across and down, as shares


class Record(NamedTuple):
    """All that the log has of a sample, beside its row of features."""

    op: str
    position: str  # in the queue; it names the sample's original, and of two records the later wins
    id: str | None
    label: Label
    weight: float
    digest: str  # of the content
    group: str | None = None
    size: int = 0  # of its original and metadata, in bytes
    at: int | None = None  # when it was embedded, in seconds since 1970
    metadata: str | None = None
    pinned: bool = False
    served: Label | None = None  # as in `Sample`
    evidence: list[float] | None = None  # the same
    replaces: str | None = None  # the same
    pushed_as: Label | None = None  # the label that it was last pushed with, if it has been corrected since
    earlier: list[Any] | None = None  # its `Version`s under the batches that brought it before, oldest first
    check: list[float] | None = None  # as in `Sample`
    regions: list[Box] | None = None  # the same
    patches: Any = None  # its `Patches` under inspection, until it has been learnt

    def trimmed(self) -> tuple[Any, ...]:
        """For JSON: without its patches, and without the last fields where they are unused, as they mostly are."""
        if self[-9:-1] != (False, None, None, None, None, None, None, None):
            return self[:-1]
        return self[:-10] if self.metadata is None else self[:-9]

    @property
    def pushed_label(self) -> Label:
        return self.label if self.pushed_as is None else self.pushed_as

    def labelled(self, label: Label, pushed_label: Label) -> "Record":
        return self._replace(label=label, pushed_as=None if label == pushed_label else pushed_label)


class Edit(NamedTuple):
    """A change to the samples before its position. It goes past the queue, so some of those may come after it."""

    op: EditOp
    position: str = ""
    id: str | None = None  # of the one sample; "delete_all", "erase_all" and "rename" have none
    label: str | None = None  # the class to delete from, to rename, or to add to or drop from a sample's several
    to: Label | None = None  # the new label. Renaming one of several labels to None removes it.
    metadata: dict[str, str] | None = None  # what a sample must have to be deleted, with each value hashed


def classes_of(label: Label | None) -> list[str]:
    return label if isinstance(label, list) else [label] if isinstance(label, str) else []


def renamed(label: Label, old: str | None, new: str | None) -> Label:
    """With one class in place of another. Of several labels, None in place of either adds or drops the other."""
    if not isinstance(label, list):
        return new if new is not None and label == old else label
    if old is not None and old not in label:
        return label
    return sorted({each for each in label if each != old} | set(classes_of(new)))


def under_new_names(label: Label, names: Mapping[str, str]) -> Label:
    if isinstance(label, list):
        return sorted({names.get(each, each) for each in label})
    return names.get(label, label) if isinstance(label, str) else label


def handle_of(record: Record) -> str:
    """What users call a sample by: its id, if it has one."""
    return f"@{record.position}" if record.id is None else record.id


def is_before(position: str, other: str) -> bool:
    return order_of(position) < order_of(other)


def order_of(position: str) -> tuple[int, int]:
    milliseconds, count = position.split("-")
    return int(milliseconds), int(count)


def generation_number(generation: str) -> int:
    return int(generation.partition("-")[0])
