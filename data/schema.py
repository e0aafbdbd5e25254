"""The columns, their types and the classes that a model has been sent."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pydantic_core

from liveforest.errors import Conflict, InvalidInput
from liveforest.limits import MAX_CLASSES, MAX_FEATURES, MAX_LABELS
from liveforest.optional import OnDemand
from liveforest.records import Label, classes_of, under_new_names
from liveforest.spec import ColumnType

from .calendars import WIDTH, calendar_of, places_of
from .cautions import MAX_WARNINGS, column_warnings
from .cells import TWO_DATES, TWO_NUMBERS, BadCell, Column, is_missing, read_cell, zone_offset_s
from .dates import date_of_number, date_text
from .labels import NUMBER, as_number, read_label
from .origins import Marks, Origin
from .parts import TEXT, Part, new_parts, texts_of
from .preprocessing import Preprocessing
from .proposals import agreed, propose_all, written_as
from .questions import check_leaks
from .samples import Input, Sample, each_sample
from .spelling import check_spelling
from .upgrades import upgraded

if TYPE_CHECKING:
    import numpy as np
else:
    np = OnDemand("numpy", "checking samples")

Given = TypeVar("Given", bound=Input)
# Version 1 has no types, and nothing that comes from an `Origin`. Version 2 has no parts, no type "text" and no task.
# Version 3 has hashes of `files`, no `label_format`, `are_classes`, `renamed` or `preprocessing`, and nothing that a
# column `takes`.
VERSION = 4
UNDECIDED = Column("ignored")  # for one that has had only missing values


def type_conflict(model: str, name: str, old: str | None, new: str) -> Conflict:
    was = f"has learnt column {name!r} as {old}" if old else "has learnt lists, whose columns have no types"
    if (old, new) == ("number", "category"):
        return Conflict(f"model {model!r} {was}. First run `liveforest create {model} --column {name}=category`.")
    return Conflict(
        f"model {model!r} {was}, and that cannot change. To start over, run `liveforest reset {model}`, "
        f"and push again with --column {name}={new}."
    )


def _remedy(column: Column, problem: str) -> str:
    if TWO_NUMBERS in problem or TWO_DATES in problem:
        return "Or state the column's `decimal` mark, or what comes `first`, under the model's `formats`."
    if column.type == "number":
        return "If it holds codes, state the type category under the model's `columns`."
    return "If its type is wrong, reset the model and state `columns`."


class Schema:
    """It is never changed, only replaced.

    `columns` are in the order of the forest's rows, in which names that come together are sorted, so that their order
    cannot change the model. `listed` is the order in which they came, which a list of values follows.

    `types` may also have names that are not among them: ignored ones, and those stated ahead of their first sample.
    `parts` are embedded, and a column of text is among them and not among the `columns`. `task` is None for classes,
    and `are_classes` if a push has stated that. `renamed` has the class that each old name now stands for.
    `file_sizes` are the rows of each table that an earlier release learnt, whose samples do not name their file.
    `width` counts the plain features, which are the columns and the calendars of those that are dates.
    """

    def __init__(
        self,
        columns: Sequence[str] = (),
        named: bool = False,
        labels: Sequence[str] = (),
        listed: Sequence[str] = (),
        types: Mapping[str, Sequence[Any]] = {},
        label_column: str | None = None,
        warnings: Sequence[str] = (),
        file_sizes: Sequence[int] = (),
        parts: Sequence[Sequence[Any]] = (),
        task: str | None = None,
        label_format: Sequence[Any] = NUMBER,
        are_classes: bool = False,
        renamed: Mapping[str, str] = {},
        preprocessing: Mapping[str, Any] = {},
        version: int = VERSION,
    ) -> None:
        self.columns = {name: i for i, name in enumerate(columns)}
        self.listed = list(listed or columns)
        self._reordered = self.listed != list(columns)
        self.named = named
        self.labels = dict.fromkeys(labels)
        self.types = {name: Column(*each) for name, each in types.items()}
        self.label_column, self.warnings = label_column, list(warnings)
        self.file_sizes, self.renamed = list(file_sizes), dict(renamed)
        self.label_format, self.are_classes = Column(*label_format), are_classes
        # A column that has shown no decimal mark of its own has that of the others.
        usual = Column("number", decimal=agreed(each.decimal for each in (self.label_format, *self.types.values())))
        self._read_as = {name: column.filled_from(usual) for name, column in self.types.items()}
        self.label_read_as = self.label_format.filled_from(usual)
        self._undecided = self.columns.keys() - self.types.keys() if named else set()
        # Those in which even a number needs reading.
        self._not_numbers = {name for name in columns if named and self.types.get(name, UNDECIDED).type != "number"}
        self._takes_lists_whole = not (self._reordered or self._not_numbers)
        self._not_columns = {name for name, column in self.types.items() if column.type in ("ignored", "text")}
        self._texts = [name for name, column in self.types.items() if column.type == "text"]
        self._ignored = self._not_columns.difference(self._texts)
        self.parts, self.task = [Part(*part) for part in parts], task
        self._features = dict.fromkeys([*self.columns, *self._texts])
        self.preprocessing = Preprocessing.parse(dict(preprocessing))
        self.width = len(self.columns) + WIDTH * len(self.preprocessing.calendars)

    @classmethod
    def from_stored(cls, document: Mapping[str, Any]) -> Self:
        return cls(**upgraded(document))

    @property
    def has_samples(self) -> bool:
        return bool(self.columns or self.parts or self.labels)

    @property
    def input(self) -> str | None:
        """The kind of model that its parts and columns need."""
        kinds = [part.kind for part in self.parts] + ["features"] * bool(self.columns)
        return "mixed" if len(kinds) > 1 else next(iter(kinds), None)

    def as_document(self) -> dict[str, Any]:
        return {
            "columns": list(self.columns),
            "named": self.named,
            "labels": list(self.labels),
            "listed": self.listed if self._reordered else [],
            "types": self.types,
            "file_sizes": self.file_sizes,
            "renamed": self.renamed,
            "label_column": self.label_column,
            "label_format": self.label_format,
            "are_classes": self.are_classes,
            "warnings": self.warnings,
            "parts": self.parts,
            "task": self.task,
            "preprocessing": self.preprocessing.as_document(),
            "version": VERSION,
        }

    def described(self) -> dict[str, Any]:
        """As the status has it, which is also what a reader of files needs."""
        written = {self.label_column or "label": self.label_format} | self.types
        formats = {name: format for name, column in written.items() if (format := column.format())}
        return {
            "features": self.listed if self.named else None,
            "n_features": len(self.columns) or None,
            "columns": {name: column.type for name, column in self.types.items()},
            "formats": formats if self._takes_types else None,
            "label_column": self.label_column,
            "renamed": self.renamed,
            "parts": [part.name for part in self.parts],
        } | ({"task": self.task} if self.task else {})

    @property
    def _takes_types(self) -> bool:
        return self.named or not self.columns

    def _with(self, **changes: Any) -> Self:
        return type(self)(**self.as_document() | changes)

    # Growing

    def with_labels(self, labels: Sequence[str]) -> Self:
        if len(set(labels)) > (most := MAX_LABELS if self.task else MAX_CLASSES):
            raise InvalidInput(f"label would give the model more than {most} classes. Use a known label.")
        return self._with(labels=labels)

    def renaming(self, old: str, new: str) -> Self:
        names = {each: new if now == old else now for each, now in self.renamed.items() if each != new} | {old: new}
        if len(names) > MAX_CLASSES:
            raise InvalidInput(f"the model would keep more than {MAX_CLASSES} old names of classes. Remove some.")
        return self._with(renamed=names, labels=[new if each == old else each for each in self.labels])

    def without(self, labels: Collection[str]) -> Self:
        """Classes that are gone, with their old names, or old names alone."""
        names = {old: now for old, now in self.renamed.items() if old not in labels and now not in labels}
        return self._with(renamed=names, labels=[each for each in self.labels if each not in labels])

    def without_past(self, labels: Sequence[str]) -> Self:
        """With only these classes, and no warning, since one may quote a cell."""
        return self.without(self.labels.keys() - set(labels))._with(warnings=[])

    def with_task(self, model: str, task: str | None) -> Self:
        if task in (None, was := self.task or "classification"):
            return self
        if self.has_samples:
            raise Conflict(
                f"model {model!r} has learnt with the task {was}. To start over, run `liveforest reset {model}`."
            )
        return self._with(task=None if task == "classification" else task)

    def with_part(self, kind: str) -> Self:
        """The one that a model of this kind has in any case."""
        if any(part.kind == kind for part in self.parts):
            return self
        return self._with(parts=[*self.parts, Part(kind, kind, self.width)])

    def stating(self, model: str, types: Mapping[str, ColumnType], label_column: str | None) -> Self:
        """A type can change until the column has been learnt. Numbers can always become categories."""
        changed = {name: Column(new) for name, new in types.items() if self.types.get(name, (None,))[0] != new}
        for name, new in changed.items():
            old = self.types.get(name)
            is_learnt = old and (name in self.columns or any(part.name == name for part in self.parts))
            if old and is_learnt and (old.type, new.type) == ("number", "category"):
                changed[name] = old._replace(type="category", takes="anything")
            elif is_learnt or not self._takes_types:
                raise type_conflict(model, name, old and old.type, new.type)
        return self._with_types(changed)._with(label_column=label_column or self.label_column)

    def stating_formats(self, model: str, formats: Mapping[str, Marks]) -> Self:
        """A column that has no type yet gets the one that its format is for."""
        stated = {
            name: Column("date" if marks.first else "number", None, marks.decimal, marks.first)
            for name, marks in formats.items()
        }
        label = NUMBER if (name := self.label_column or "label") in self.types else stated.pop(name, NUMBER)
        types = self.stating(
            model, {name: each.type for name, each in stated.items() if name not in self.types}, None
        ).types
        written = {name: each._replace(type=types[name].type).filled_from(types[name]) for name, each in stated.items()}
        return self._with_types(written)._with(label_format=label.filled_from(self.label_format))

    def _with_types(self, types: Mapping[str, Column]) -> Self:
        if len(self.types.keys() | types.keys()) > 2 * MAX_FEATURES:
            raise InvalidInput(f"the model would have more than {2 * MAX_FEATURES} types. Send fewer names.")
        return self._with(types=self.types | dict(types))._with_calendars() if types else self

    def with_preprocessing(self, preprocessing: Preprocessing) -> Self:
        return self if preprocessing == self.preprocessing else self._with(preprocessing=preprocessing.as_document())

    def _with_calendars(self, local: Sequence[str] = ()) -> Self:
        dates = [name for name in self.columns if self.named and self.types.get(name, UNDECIDED).type == "date"]
        return self.with_preprocessing(self.preprocessing.with_calendars(dates, self.width, local))

    def _newly_local(self, given: Input) -> list[str]:
        """The columns of dates to which it brings their first time outside UTC."""
        names = (each.column for each in self.preprocessing.calendars if not each.is_local)
        return [name for name in names if self._offset_s(given, name)]

    def _offset_s(self, given: Input, name: str) -> int:
        return zone_offset_s(self._read_as[name], given.cells.get(name)) if given.cells else 0

    def _is_open(self, name: str) -> bool:
        """Whether the next data may still settle its type, or how it is written."""
        return name in self._undecided or not (name in self.columns or name in self._not_columns)

    def knows(self, origin: Origin | None) -> bool:
        """Whether `knowing` it would surely change nothing."""
        return origin is None or (
            not (self._takes_types and any(map(self._is_open, origin.columns)))
            and origin.label_column in (None, self.label_column)
            and (origin.task != "classification" or self.are_classes)
            and set(origin.warnings) <= set(self.warnings)
        )

    def knowing(self, origin: Origin) -> Self:
        """What the model has already settled stays."""
        types = {
            name: Column(type, **dict(origin.formats.get(name, {}))).filled_from(self.types.get(name, UNDECIDED))
            for name, type in origin.columns.items()
            if self._takes_types and self._is_open(name) and self.types.get(name, (type,))[0] == type
        }
        label = Column("number", **dict(origin.formats.get(origin.label_column or "", {})))
        return self._with_types(types)._with(
            label_column=origin.label_column or self.label_column,
            warnings=list(dict.fromkeys([*self.warnings, *origin.warnings]))[: 2 * MAX_WARNINGS],
            label_format=self.label_format.filled_from(label),
            are_classes=self.are_classes or origin.task == "classification",
        )

    def proposing(self, samples: Sequence[Sample], batch: Sequence[Sample]) -> Self:
        """With types for the new names of these samples, going by all that came in their batch."""
        names = dict.fromkeys(name for sample in samples for name in sample.names or () if self._is_open(name))
        if not (names and self._takes_types):
            return self
        if len(names) > 2 * MAX_FEATURES:
            raise InvalidInput(f"features would give the model more than {MAX_FEATURES} columns. Send fewer names.")
        rows = [(sample.cells, str(sample.label)) for sample in batch if sample.cells]
        cells, labels = {name: [row.get(name) for row, _ in rows] for name in names}, [label for _, label in rows]
        proposed = propose_all(cells, {name: column.type for name, column in self.types.items()})
        types = {name: self.types.get(name, column).filled_from(column) for name, column in proposed.items()}
        warnings = []
        if not (self.columns or any(sample.origin and sample.origin.label_column for sample in batch)):
            check_leaks(cells, types, labels, self.types, self.task)
            warnings = column_warnings(cells, types, labels)
        return self._with_types(types)._with(warnings=self.warnings or warnings)

    def with_label_format(self, labels: Sequence[Label]) -> Self:
        """With what a model's first labels prove about how its numbers are written."""
        texts = [text for label in labels if isinstance(text := as_number(label), str)]
        return self._with(label_format=self.label_format.filled_from(written_as("number", texts)))

    def covers(self, sample: Sample) -> bool:
        if not self.has_samples or any(label not in self.labels for label in classes_of(self.label_of(sample.label))):
            return False
        if (sample.image is not None or sample.text is not None or self._texts) and self._new_parts(sample):
            return False
        if sample.values is None:
            return True
        if self._undecided and not all(is_missing(self._cells(sample).get(name)) for name in self._undecided):
            return False
        if self.preprocessing.calendars and self._newly_local(sample):
            return False
        if sample.names is None:
            return len(sample.values) == len(self.columns)
        return self._takes_types and self.knows_names(sample)

    def including(self, sample: Sample) -> Self:
        """Its names must have had their proposals."""
        self.check_shape(sample)
        if sample.names is None and sample.values is not None and not self.columns and self.types.keys() - {TEXT}:
            raise InvalidInput("features is a list, but this model's columns have names. Send an object first.")
        names = sample.names or map(str, range(0 if self.columns or sample.values is None else len(sample.values)))
        new = [name for name in names if name not in self.columns and name not in self._not_columns]
        columns = [*self.columns, *sorted(new, key=lambda name: (len(name), name))]
        if len(columns) > MAX_FEATURES:
            raise InvalidInput(f"features would give the model more than {MAX_FEATURES} columns. Send fewer names.")
        parts = self._new_parts(sample)
        if sample.names and not (columns or parts or self.parts):
            raise InvalidInput("all of its features are ignored. Give at least one column another type.")
        numbers = [name for name in self._undecided if not is_missing(self._cells(sample).get(name))]  # from a list
        named = self.named or (bool(new) and sample.names is not None)
        grown = self._with(columns=columns, named=named, listed=self.listed + new, parts=[*self.parts, *parts])
        grown = grown._with_types(dict.fromkeys(numbers, Column("number")))._with_calendars()
        grown = grown._with_calendars(grown._newly_local(sample))
        if Part(TEXT, TEXT, self.width) in parts and TEXT not in (*self.types, *columns) and grown._takes_types:
            grown = grown._with_types({TEXT: Column("text")})  # so that a table's column of that name is read as it
        return grown.with_labels([*self.labels, *classes_of(self.label_of(sample.label))])

    def _new_parts(self, given: Input) -> list[Part]:
        return new_parts(given, self.parts, self._texts, self.width)

    # Reading

    def label_of(self, label: Label) -> Label:
        return self.under_new_names(read_label(self.task, label, self.labels, self.label_read_as))

    def under_new_names(self, label: Label) -> Label:
        return under_new_names(label, self.renamed) if self.renamed else label

    def texts_of(self, given: Input) -> dict[str, str]:
        return texts_of(given, self.parts, self._texts)

    def kinds_of(self, given: Input) -> list[str]:
        """A column of text counts as text too."""
        has_cell = given.text is None and given.cells and any(name in given.cells for name in self._texts)
        return given.kinds + [TEXT] * bool(has_cell)

    def _cells(self, given: Input) -> Mapping[str, Any]:
        if given.cells is not None or given.values is None:
            return given.cells or {}
        return dict(zip(self.listed, given.values.tolist(), strict=False))

    def read(self, given: Given) -> Given:
        """With the values that its cells have under the columns' types, for its digest. It must not be read again."""
        values = self._values(given)
        return given if values is given.values else replace(given, values=values)

    def check_for_learning(self, sample: Sample) -> None:
        """Each cell must fit its column, and one at least must have something to learn from."""
        values = self._values(sample)
        if values is None or sample.image is not None or sample.text is not None:
            return
        read = zip(sample.names or map(str, range(len(values))), values, strict=True)
        has_value = any(value == value and name not in self._not_columns for name, value in read)
        if not (has_value or any(self.texts_of(sample).values())):
            raise InvalidInput("all of its features are empty, so there is nothing to learn. Fill in at least one.")

    def _values(self, given: Input) -> np.ndarray | None:
        if not self.named or given.values is None:
            return given.values
        if not (self._not_numbers or (given.cells and str in map(type, given.cells.values()))):
            return given.values
        values = given.values.tolist()
        for i, (name, cell) in enumerate(self._cells(given).items()):
            if name in self._not_numbers or (type(cell) is str and name in self.columns):
                try:
                    values[i] = read_cell(self._read_as.get(name, UNDECIDED), cell)
                except BadCell as bad:
                    raise InvalidInput(f"feature {name!r}: {bad} {_remedy(self.types[name], str(bad))}") from None
        return np.array(values)

    def knows_names(self, given: Input) -> bool:
        return all(name in self.columns or name in self._not_columns for name in given.names or ())

    def without_ignored(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        return {name: cell for name, cell in cells.items() if name not in self._ignored}

    def cells_to_keep(self, given: Input) -> bytes:
        """Its features in JSON, unless its row shows them as they came. Ignored ones are never kept."""
        cells = self.without_ignored(given.cells or {})
        if self.parts and given.values is not None:
            return pydantic_core.to_json(cells if given.cells else given.values.tolist(), inf_nan_mode="null")
        is_plain = {float, int, type(None)}.issuperset(map(type, cells.values()))
        if is_plain and self._not_numbers.isdisjoint(cells) and self._not_columns.isdisjoint(cells):
            return b""
        return pydantic_core.to_json(cells, inf_nan_mode="null")

    def shown(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """A date that came as a number, as those of Python do, is shown as a date."""

        def show(column: Column, cell: Any) -> Any:
            if column.type != "date" or isinstance(cell, str) or is_missing(cell):
                return None if cell != cell else cell
            return cell if (seconds := date_of_number(cell)) is None else date_text(seconds)

        return {name: show(self.types.get(name, UNDECIDED), cell) for name, cell in self.without_ignored(cells).items()}

    def rows(self, inputs: Sequence[Input]) -> np.ndarray:
        """The inputs' values in the columns' order. Unknown names are left out, and absent ones are missing."""
        lists = [given.values for given in inputs if given.names is None and given.values is not None]
        if (
            len(lists) == len(inputs)
            and self._takes_lists_whole
            and all(len(each) == len(self.columns) for each in lists)
        ):
            return np.array(lists)
        x = np.full((len(inputs), len(self.columns) + 1), np.nan)  # The extra column takes unknown names.
        for row, given, values in zip(x, inputs, each_sample(inputs, self._values), strict=True):
            if given.names is not None:
                row[[self.columns.get(name, -1) for name in given.names]] = values
            elif values is not None and self.columns:
                row[[self.columns[name] for name in self.listed[: len(values)]]] = values
        return x[:, :-1].copy()

    def plain_features(self, inputs: Sequence[Input]) -> np.ndarray:
        """Their `rows`, with each date's calendar."""
        rows, calendars = self.rows(inputs), self.preprocessing.calendars
        if not calendars:
            return rows
        x = np.empty((len(rows), self.width))
        x[:, ~places_of(calendars, self.width)] = rows
        for name, start, is_local in calendars:
            offsets = [self._offset_s(given, name) for given in inputs] if is_local else 0
            x[:, start : start + WIDTH] = calendar_of(rows[:, self.columns[name]] + offsets)
        return x

    def without_calendars(self, features: np.ndarray) -> np.ndarray:
        """From the first of a sample's plain features, its first columns."""
        columns: np.ndarray = features[~places_of(self.preprocessing.calendars, len(features))]
        return columns

    def feature_columns(self) -> np.ndarray:
        """The column that each plain feature comes from."""
        columns = np.empty(self.width, int)
        columns[self.without_calendars(np.arange(self.width))] = range(len(self.columns))
        for name, start, _ in self.preprocessing.calendars:
            columns[start : start + WIDTH] = self.columns[name]
        return columns

    def check_spelling(self, given: Input) -> None:
        if given.names and self.has_samples:
            check_spelling(given.names, self._features, self.types)

    def check_for_prediction(self, given: Input) -> None:
        self.check_shape(given)
        if (
            given.names
            and len(given.kinds) == 1
            and not any(name in self.columns or name in self._texts for name in given.names)
        ):
            known = ", ".join([*self.columns, *self._texts][:5])
            raise InvalidInput(f"features has none of this model's names. Use names such as {known}.")
        self.check_spelling(given)

    def check_shape(self, given: Input) -> None:
        if given.values is None or not self.columns:
            return
        n = len(self.columns)
        if given.names is not None and not self.named and not self._not_columns.issuperset(given.names):
            raise InvalidInput(f"features is an object, but this model learnt lists. Send a list of {n} values.")
        if given.names is None and len(given.values) != n:
            fix = ", or an object of named values" if self.named else ", or use another model name"
            raise InvalidInput(
                f"features has {len(given.values)} values, but this model takes {n}. Send {n} values{fix}."
            )
