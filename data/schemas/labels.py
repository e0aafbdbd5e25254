"""A model's task and its classes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_CLASSES
from liveforest.records import Label, under_new_names

from ..samples.targets import Target, target_of


@dataclass(frozen=True)
class LabelSchema:
    task: str | None = None  # None until a setting, a push or a list of labels has stated one
    classes: tuple[str, ...] = ()
    renamed: dict[str, str] = field(default_factory=dict)  # the class that each old name now stands for

    @cached_property
    def known(self) -> dict[str, None]:
        """The classes, for looking up."""
        return dict.fromkeys(self.classes)

    @cached_property
    def target(self) -> Target:
        return target_of(self.task)

    def under_new_names(self, label: Label) -> Label:
        return under_new_names(label, self.renamed) if self.renamed else label

    def with_classes(self, classes: Iterable[str]) -> Self:
        if len(distinct := tuple(dict.fromkeys(classes))) > (most := self.target.most_classes):
            raise InvalidInput(f"label would give the model more than {most} classes. Use a known label.")
        return replace(self, classes=distinct)

    def renaming(self, old: str, new: str) -> Self:
        names = {each: new if now == old else now for each, now in self.renamed.items() if each != new} | {old: new}
        if len(names) > MAX_CLASSES:
            raise InvalidInput(f"the model would keep more than {MAX_CLASSES} old names of classes. Remove some.")
        return replace(self, renamed=names).with_classes(new if each == old else each for each in self.classes)

    def without(self, classes: Collection[str]) -> Self:
        """Those that are gone, with their old names, or old names alone."""
        names = {old: now for old, now in self.renamed.items() if old not in classes and now not in classes}
        return replace(self, renamed=names, classes=tuple(each for each in self.classes if each not in classes))
