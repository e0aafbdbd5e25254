"""A model's columns: their order, their types and how they are written, and reading a sample's cells by those."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from liveforest.errors import Conflict, InvalidInput
from liveforest.limits import MAX_FEATURES
from liveforest.optional import OnDemand
from liveforest.spec import ColumnType

from ..cells.calendars import MAX_CALENDARS, WIDTH, Calendar, calendar_of, places_of
from ..cells.dates import date_of_number, date_text
from ..cells.reading import TWO_DATES, TWO_NUMBERS, BadCell, Column, is_missing, read_cell, zone_offset_s
from ..cells.values import TEXT_FLOOR
from ..samples.inputs import Input, each_sample
from ..samples.labels import NUMBER
from ..samples.origins import Marks, Origin
from .proposals import agreed

if TYPE_CHECKING:
    import numpy as np
else:
    np = OnDemand("numpy", "checking samples")

Given = TypeVar("Given", bound=Input)
UNDECIDED = Column("ignored")  # for one that has had only missing values


def type_conflict(model: str, name: str, old: str | None, new: str) -> Conflict:
    was = f"has learnt column {name!r} as {old}" if old else "has learnt lists, whose columns have no types"
    if (old, new) == ("number", "category"):
        return Conflict(f"model {model!r} {was}. First run `liveforest create {model} --column {name}=category`.")
    return Conflict(
        f"model {model!r} {was}, and that cannot change. To start over, run `liveforest reset {model}`, "
        f"and push again with --column {name}={new}."
    )


def too_many_columns() -> InvalidInput:
    return InvalidInput(f"features would give the model more than {MAX_FEATURES} columns. Send fewer names.")


def _remedy(column: Column, problem: str) -> str:
    if TWO_NUMBERS in problem or TWO_DATES in problem:
        return "Or state the column's `decimal` mark, or what comes `first`, under the model's `formats`."
    if column.type == "number":
        return "If it holds codes, state the type category under the model's `columns`."
    return "If its type is wrong, reset the model and state `columns`."


@dataclass(frozen=True)
class ColumnSchema:
    """Its length counts the plain columns, which a column of text and an ignored one are not."""

    names: tuple[str, ...] = ()  # in the forest's order. Those that come together are sorted.
    listed: tuple[str, ...] = ()  # in the order that they came, which a list of values follows
    named: bool = False
    types: dict[str, Column] = field(default_factory=dict)  # also of those that are stated ahead of their first sample
    calendars: tuple[Calendar, ...] = ()
    label: str | None = None  # the name of a table's label column
    label_format: Column = NUMBER

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @cached_property
    def texts(self) -> list[str]:
        return [name for name, column in self.types.items() if column.type == "text"]

    @cached_property
    def _not_plain(self) -> set[str]:
        return {name for name, column in self.types.items() if column.type in ("ignored", "text")}

    @cached_property
    def _undecided(self) -> set[str]:
        return self.places.keys() - self.types.keys() if self.named else set()

    @cached_property
    def _not_numbers(self) -> set[str]:
        """Those in which even a number needs reading."""
        return {name for name in self.names if self.named and self.type_of(name) != "number"}

    @cached_property
    def _takes_lists_whole(self) -> bool:
        return self.listed == self.names and not self._not_numbers

    @cached_property
    def _read_as(self) -> dict[str | None, Column]:
        """With the label's under None. A column that has shown no decimal mark of its own has that of the others."""
        written: dict[str | None, Column] = {None: self.label_format, **self.types}  # type: ignore[dict-item]
        usual = Column("number", decimal=agreed(each.decimal for each in written.values()))
        return {name: column.filled_from(usual) for name, column in written.items()}

    @property
    def label_read_as(self) -> Column:
        return self._read_as[None]

    @property
    def width(self) -> int:
        """Of the plain features, which are the columns and the calendars of those that are dates."""
        return len(self.names) + WIDTH * len(self.calendars)

    @property
    def takes_types(self) -> bool:
        return self.named or not self.names

    def type_of(self, name: str) -> str:
        return self.types.get(name, UNDECIDED).type

    def is_open(self, name: str) -> bool:
        """Whether the next data may still settle its type, or how it is written."""
        return self.takes_types and (name in self._undecided or not (name in self.places or name in self._not_plain))

    def knows_names(self, given: Input) -> bool:
        return all(name in self.places or name in self._not_plain for name in given.names or ())

    def described(self) -> dict[str, Any]:
        """As the status has it."""
        written = {self.label or "label": self.label_format} | self.types
        formats = {name: format for name, column in written.items() if (format := column.format())}
        return {
            "features": list(self.listed) if self.named else None,
            "n_features": len(self) or None,
            "columns": {name: column.type for name, column in self.types.items()},
            "formats": formats if self.takes_types else None,
            "label_column": self.label,
        }

    # Growing

    def with_types(self, types: Mapping[str, Column]) -> Self:
        if len(self.types.keys() | types.keys()) > 2 * MAX_FEATURES:
            raise InvalidInput(f"the model would have more than {2 * MAX_FEATURES} types. Send fewer names.")
        return replace(self, types=self.types | dict(types)) if types else self

    def with_label_format(self, written: Column) -> Self:
        return replace(self, label_format=self.label_format.filled_from(written))

    def stating(self, model: str, types: Mapping[str, ColumnType], embedded: Iterable[str] = ()) -> Self:
        """A type can change until the column has been learnt or `embedded`. Numbers can always become categories."""
        changed = {name: Column(new) for name, new in types.items() if self.types.get(name, (None,))[0] != new}
        for name, new in changed.items():
            is_learnt = (old := self.types.get(name)) and (name in self.places or name in embedded)
            if old and is_learnt and (old.type, new.type) == ("number", "category"):
                changed[name] = old._replace(type="category", takes="anything")
            elif is_learnt or not self.takes_types:
                raise type_conflict(model, name, old and old.type, new.type)
        return self.with_types(changed)

    def stating_formats(self, model: str, formats: Mapping[str, Marks]) -> Self:
        """A column that has no type yet gets the one that its format is for."""
        stated = {
            name: Column("date" if marks.first else "number", None, marks.decimal, marks.first)
            for name, marks in formats.items()
        }
        label = NUMBER if (name := self.label or "label") in self.types else stated.pop(name, NUMBER)
        types = self.stating(model, {name: each.type for name, each in stated.items() if name not in self.types}).types
        written = {name: each._replace(type=types[name].type).filled_from(types[name]) for name, each in stated.items()}
        return replace(self.with_types(written), label_format=label.filled_from(self.label_format))

    def knowing(self, origin: Origin) -> Self:
        """What has already been settled stays."""
        types = {
            name: Column(type, **dict(origin.formats.get(name, {}))).filled_from(self.types.get(name, UNDECIDED))
            for name, type in origin.columns.items()
            if self.is_open(name) and self.types.get(name, (type,))[0] == type
        }
        label = Column("number", **dict(origin.formats.get(origin.label_column or "", {})))
        return replace(self.with_types(types).with_label_format(label), label=origin.label_column or self.label)

    def covers(self, given: Input) -> bool:
        if given.values is None:
            return True
        if (self._undecided and self._newly_decided(given)) or (self.calendars and self._newly_local(given)):
            return False
        return len(given.values) == len(self) if given.names is None else self.takes_types and self.knows_names(given)

    def including(self, given: Input) -> Self:
        """Its names must have had their proposals."""
        self.check_shape(given)
        if given.names is None and given.values is not None and not self.names and self.types.keys() - {"text"}:
            raise InvalidInput("features is a list, but this model's columns have names. Send an object first.")
        names = given.names or map(str, range(0 if self.names or given.values is None else len(given.values)))
        new = [name for name in names if name not in self.places and name not in self._not_plain]
        if len(self) + len(new) > MAX_FEATURES:
            raise too_many_columns()
        return replace(
            self.with_types(dict.fromkeys(self._newly_decided(given), NUMBER)),
            names=(*self.names, *sorted(new, key=lambda name: (len(name), name))),
            listed=(*self.listed, *new),
            named=self.named or (bool(new) and given.names is not None),
        )

    def with_calendars(self, given: Input | None = None) -> Self:
        """One for each column of dates. New ones go after the features that there are."""
        known = {each.column for each in self.calendars}
        new = [name for name in self.names if self.named and self.type_of(name) == "date" and name not in known]
        added = (Calendar(name, self.width + WIDTH * i) for i, name in enumerate(new[: MAX_CALENDARS - len(known)]))
        grown = replace(self, calendars=(*self.calendars, *added))
        local = grown._newly_local(given) if given else []
        return replace(
            self, calendars=tuple(c._replace(is_local=c.is_local or c.column in local) for c in grown.calendars)
        )

    def _newly_decided(self, given: Input) -> list[str]:
        """The columns to which it brings their first value. If they still have no type, it is a list of numbers."""
        cells = self._cells(given)
        return sorted(name for name in self._undecided if not is_missing(cells.get(name)))

    def _newly_local(self, given: Input) -> list[str]:
        """The columns of dates to which it brings their first time outside UTC."""
        return [each.column for each in self.calendars if not each.is_local and self._offset_s(given, each.column)]

    def _offset_s(self, given: Input, name: str) -> int:
        return zone_offset_s(self._read_as[name], given.cells.get(name)) if given.cells else 0

    # Reading

    def check_shape(self, given: Input) -> None:
        if given.values is None or not (n := len(self)):
            return
        if given.names is not None and not self.named and not self._not_plain.issuperset(given.names):
            raise InvalidInput(f"features is an object, but this model learnt lists. Send a list of {n} values.")
        if given.names is None and len(given.values) != n:
            fix = ", or an object of named values" if self.named else ", or use another model name"
            raise InvalidInput(
                f"features has {len(given.values)} values, but this model takes {n}. Send {n} values{fix}."
            )

    def read(self, given: Given) -> Given:
        """With the values that its cells have under the columns' types, for its digest. It must not be read again."""
        values = self._values(given)
        return given if values is given.values else replace(given, values=values)

    def has_value(self, given: Input) -> bool:
        """In some plain column. It refuses a cell that does not fit."""
        values = () if (read := self._values(given)) is None else read
        named = zip(given.names or map(str, range(len(values))), values, strict=True)
        return any(value == value and name not in self._not_plain for name, value in named)

    def _cells(self, given: Input) -> Mapping[str, Any]:
        if given.cells is not None or given.values is None:
            return given.cells or {}
        return dict(zip(self.listed, given.values.tolist(), strict=False))

    def _values(self, given: Input) -> np.ndarray | None:
        if not self.named or given.values is None:
            return given.values
        if not (self._not_numbers or (given.cells and str in map(type, given.cells.values()))):
            return given.values
        values = given.values.tolist()
        for i, (name, cell) in enumerate(self._cells(given).items()):
            if name in self._not_numbers or (type(cell) is str and name in self.places):
                try:
                    values[i] = read_cell(self._read_as.get(name, UNDECIDED), cell)
                except BadCell as bad:
                    raise InvalidInput(f"feature {name!r}: {bad} {_remedy(self.types[name], str(bad))}") from None
        return np.array(values)

    def rows(self, inputs: Sequence[Input]) -> np.ndarray:
        """The inputs' values in the columns' order. Unknown names are left out, and absent ones are missing."""
        lists = [given.values for given in inputs if given.names is None and given.values is not None]
        if (
            len(lists) == len(inputs)
            and self._takes_lists_whole
            and all(len(each) == len(self.names) for each in lists)
        ):
            return np.array(lists)
        x = np.full((len(inputs), len(self) + 1), np.nan)  # The extra column takes unknown names.
        for row, given, values in zip(x, inputs, each_sample(inputs, self._values), strict=True):
            if given.names is not None:
                row[[self.places.get(name, -1) for name in given.names]] = values
            elif values is not None and self.names:
                row[[self.places[name] for name in self.listed[: len(values)]]] = values
        return x[:, :-1].copy()

    def features(self, inputs: Sequence[Input]) -> np.ndarray:
        """Their `rows`, with each date's calendar."""
        rows = self.rows(inputs)
        if not self.calendars:
            return rows
        x = np.empty((len(rows), self.width))
        x[:, ~places_of(self.calendars, self.width)] = rows
        for name, start, is_local in self.calendars:
            offsets = [self._offset_s(given, name) for given in inputs] if is_local else 0
            x[:, start : start + WIDTH] = calendar_of(rows[:, self.places[name]] + offsets)
        return x

    def without_calendars(self, features: np.ndarray) -> np.ndarray:
        """From the first of a sample's plain features, its first columns."""
        return np.asarray(features[~places_of(self.calendars, len(features))])

    def feature_columns(self) -> np.ndarray:
        """The column that each plain feature comes from."""
        columns = np.empty(self.width, int)
        columns[self.without_calendars(np.arange(self.width))] = range(len(self))
        for name, start, _ in self.calendars:
            columns[start : start + WIDTH] = self.places[name]
        return columns

    # Keeping and showing

    def without_ignored(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        return {name: cell for name, cell in cells.items() if name not in self._not_plain or name in self.texts}

    def are_plain(self, cells: Mapping[str, Any]) -> bool:
        """Whether their row shows them as they came."""
        are_numbers = {float, int, type(None)}.issuperset(map(type, cells.values()))
        return are_numbers and self._not_numbers.isdisjoint(cells) and self._not_plain.isdisjoint(cells)

    def shown(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """A date that came as a number, as those of Python do, is shown as a date."""

        def show(name: str, cell: Any) -> Any:
            if self.type_of(name) != "date" or isinstance(cell, str) or is_missing(cell):
                return None if cell != cell else cell
            return cell if (seconds := date_of_number(cell)) is None else date_text(seconds)

        return {name: show(name, cell) for name, cell in self.without_ignored(cells).items()}

    def shown_row(self, features: np.ndarray) -> dict[str, Any] | list[Any]:
        """Without its cells, a row has only hashes of its categories, so they show as "(text)"."""
        row = self.without_calendars(features).tolist()
        values = [None if value != value else "(text)" if value >= TEXT_FLOOR else value for value in row]
        return dict.fromkeys(self.listed) | dict(zip(self.names, values, strict=False)) if self.named else values
