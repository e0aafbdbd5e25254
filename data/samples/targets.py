"""What a label is under each task, as far as a client without the forest must know. `model/tasks/` has the rest."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from liveforest.limits import MAX_CLASSES, MAX_LABELS
from liveforest.records import DEFECT, GOOD, Label
from liveforest.spec import INSPECTION

from ..cells.reading import Column
from ..tables.labels import Problems, read_classes, read_label_sets, read_numbers
from .labels import NUMBER, Cell, as_number, listed_in, parse_label, read_class, read_number, split_labels, wrong_kind
from .names import parse_text


class Target(ABC):
    task: ClassVar[str]
    type: ClassVar[type]  # of a label that has been read
    most_classes: ClassVar[int] = 0
    is_exclusive: ClassVar[bool] = False  # whether each sample is of exactly one class
    is_several: ClassVar[bool] = False  # whether it can be of any number
    is_quantity: ClassVar[bool] = False
    is_located: ClassVar[bool] = False  # whether a sample is an image alone, and its label may come with regions
    fixed_classes: ClassVar[frozenset[str]] = frozenset()  # which mean something to the task, so keep their names

    @abstractmethod
    def read(self, label: Label, known: Collection[str] = (), written: Column = NUMBER) -> Label:
        """It may be read again. `known` are the model's classes, and `written` is how it writes its numbers."""

    @abstractmethod
    def read_column(self, cells: Sequence[Any], known: Collection[str], written: Column) -> tuple[list[Any], Problems]:
        """A table's."""


class OneClass(Target):
    task, type, most_classes, is_exclusive = "classification", str, MAX_CLASSES, True

    def read(self, label: Label, known: Collection[str] = (), written: Column = NUMBER) -> Label:
        if not isinstance(label, str):
            raise wrong_kind(label, self.task, 'one class, or create a model with task "multilabel"')
        return read_class(str(parse_text("label", label)), known)

    def read_column(self, cells: Sequence[Any], known: Collection[str], written: Column) -> tuple[list[Any], Problems]:
        """Lists are read as several labels, which is how a first push shows that task."""
        return (read_label_sets if any(isinstance(cell, list) for cell in cells) else read_classes)(cells, set(known))


class GoodOrDefect(OneClass):
    task, is_located, fixed_classes = INSPECTION, True, frozenset({GOOD})

    def read(self, label: Label, known: Collection[str] = (), written: Column = NUMBER) -> Label:
        if not isinstance(label, str):
            raise wrong_kind(label, self.task, f'"{GOOD}", or the kind of defect')
        return label.strip().lower() if label.strip().lower() in (GOOD, DEFECT) else super().read(label, known)


class Quantity(Target):
    task, type, is_quantity = "regression", float, True

    def read(self, label: Label, known: Collection[str] = (), written: Column = NUMBER) -> Label:
        return read_number(written, as_number(label))

    def read_column(self, cells: Sequence[Any], known: Collection[str], written: Column) -> tuple[list[Any], Problems]:
        return read_numbers(written, cells)


class LabelSet(Target):
    task, type, most_classes, is_several = "multilabel", list, MAX_LABELS, True

    def read(self, label: Label, known: Collection[str] = (), written: Column = NUMBER) -> Label:
        if isinstance(label, Cell):
            label = parse_label(listed_in(label) or split_labels([label], known)[0])
        if not isinstance(label, list):
            raise wrong_kind(label, self.task, 'a list of labels, such as ["a", "b"], ["a"] or []')
        return sorted({read_class(each, known) for each in label})

    def read_column(self, cells: Sequence[Any], known: Collection[str], written: Column) -> tuple[list[Any], Problems]:
        return read_label_sets(cells, set(known))


TARGETS: dict[str, Target] = {target.task: target for target in (OneClass(), Quantity(), LabelSet(), GoodOrDefect())}


def target_of(*tasks: str | None) -> Target:
    """Of the first that is stated. Without any, samples have one class each."""
    return TARGETS[next(filter(None, tasks), OneClass.task)]


def task_of(label: Label) -> str:
    """The first that takes such a label."""
    return next((task for task, target in TARGETS.items() if isinstance(label, target.type)), Quantity.task)
