"""All that a model knows of the samples that it takes: their columns, their embedded parts and their labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Self

import pydantic_core
from pydantic import TypeAdapter

from liveforest.errors import Conflict, InvalidInput
from liveforest.limits import MAX_FEATURES
from liveforest.records import Label, classes_of
from liveforest.spec import FEATURES, MIXED, ModelSpec

from ..cells.reading import Column
from ..cells.spelling import check_spelling
from ..samples.inputs import Input, Sample
from ..samples.origins import Marks, Origin
from ..samples.parts import IMAGE, TEXT, Part, PartKey, check_short_names, contents_of, new_parts, unmatched
from ..samples.targets import target_of
from .cautions import MAX_WARNINGS, column_warnings
from .columns import ColumnSchema, too_many_columns
from .labels import LabelSchema
from .preprocessing import Preprocessing
from .proposals import propose_all
from .questions import check_leaks

VERSION = 5
SENTENCE_WORDS = 3


@dataclass(frozen=True)
class Schema:
    columns: ColumnSchema = field(default_factory=ColumnSchema)
    parts: tuple[Part, ...] = ()
    labels: LabelSchema = field(default_factory=LabelSchema)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    warnings: tuple[str, ...] = ()
    file_sizes: tuple[int, ...] = ()  # the rows of each table that was learnt before samples named their file

    @classmethod
    def parse(cls, document: Mapping[str, Any]) -> "Schema":
        return _adapter().validate_python(document)

    def as_document(self) -> dict[str, Any]:
        return {"version": VERSION, **_adapter().dump_python(self, mode="json")}

    @property
    def has_samples(self) -> bool:
        return bool(self.columns.names or self.parts or self.labels.classes)

    @property
    def input(self) -> str | None:
        """What all of its samples have in common."""
        types = [part.type for part in self.parts] + [FEATURES] * bool(self.columns)
        return MIXED if len(types) > 1 else next(iter(types), None)

    @cached_property
    def _learnt_names(self) -> dict[str, None]:
        return dict.fromkeys([*self.columns.names, *self.columns.texts])

    def described(self) -> dict[str, Any]:
        """As the status has it, which is also what a reader of files needs."""
        task = {} if self.labels.target.is_exclusive else {"task": self.labels.task}
        parts = [part.name for part in self.parts]
        return self.columns.described() | {"renamed": self.labels.renamed, "parts": parts} | task

    # Growing

    def with_columns(self, columns: ColumnSchema, given: Input | None = None) -> Self:
        return replace(self, columns=columns.with_calendars(given) if self.preprocessing.is_on else columns)

    def with_classes(self, classes: Iterable[str]) -> Self:
        return replace(self, labels=self.labels.with_classes(classes))

    def with_task(self, model: str, task: str | None) -> Self:
        if self.has_samples and target_of(task, self.labels.task) is not (was := self.labels.target):
            raise Conflict(
                f"model {model!r} has learnt with the task {was.task}. To start over, run `liveforest reset {model}`."
            )
        return replace(self, labels=replace(self.labels, task=task or self.labels.task))

    def with_parts(self, keys: Iterable[PartKey]) -> Self:
        return replace(self, parts=(*self.parts, *new_parts(list(keys), self.parts, self.columns.width)))

    def stating(self, model: str, spec: ModelSpec) -> Self:
        """What a request sets of the task and the columns."""
        columns = self.columns.stating(model, spec.columns, [part.name for part in self.parts])
        formats = {column: Marks.parse(each) for column, each in (spec.formats or {}).items()}
        columns = replace(columns, label=spec.label_column or columns.label).stating_formats(model, formats)
        return self.with_task(model, spec.task).with_columns(columns)

    def knows(self, origin: Origin | None) -> bool:
        """Whether `knowing` it would surely change nothing."""
        return origin is None or (
            not any(map(self.columns.is_open, origin.columns))
            and origin.label_column in (None, self.columns.label)
            and not (origin.task == self.labels.target.task != self.labels.task)
            and set(origin.warnings) <= set(self.warnings)
        )

    def knowing(self, origin: Origin) -> Self:
        """What the model has already settled stays."""
        labels = replace(self.labels, task=origin.task) if origin.task == self.labels.target.task else self.labels
        warnings = tuple(dict.fromkeys([*self.warnings, *origin.warnings]))[: 2 * MAX_WARNINGS]
        return replace(self, labels=labels, warnings=warnings).with_columns(self.columns.knowing(origin))

    def proposing(self, inputs: Sequence[Input], batch: Sequence[Input], input: str | None) -> Self:
        """With types for the new names of these inputs, going by all that came in their batch."""
        old, rows = self.columns, [given for given in batch if given.cells]
        if not (names := dict.fromkeys(name for given in inputs for name in given.names or () if old.is_open(name))):
            return self
        if len(names) > 2 * MAX_FEATURES:
            raise too_many_columns()
        cells = {name: [(row.cells or {}).get(name) for row in rows] for name in names}
        stated = {name: column.type for name, column in old.types.items()}
        proposed = propose_all(cells, stated, declared={TEXT: "text"} if input == TEXT else {})
        types = {name: old.types.get(name, column).filled_from(column) for name, column in proposed.items()}
        samples, warnings = [row for row in rows if isinstance(row, Sample)], []
        if samples and not (old or any(each.origin and each.origin.label_column for each in samples)):
            labels = [str(sample.label) for sample in samples]
            check_leaks(cells, types, labels, old.types, self.labels.target)
            warnings = column_warnings(cells, types, labels)
        return replace(self, warnings=self.warnings or tuple(warnings)).with_columns(old.with_types(types))

    def covers(self, sample: Sample) -> bool:
        known = self.labels.known
        if not self.has_samples or any(label not in known for label in classes_of(self.label_of(sample.label))):
            return False
        if (sample.parts or self.columns.texts) and new_parts(self.contents_of(sample), self.parts, 0):
            return False
        return self.columns.covers(sample)

    def including(self, sample: Sample) -> Self:
        """Its names must have had their proposals."""
        grown, columns = self.with_parts(self.contents_of(sample)), self.columns.including(sample)
        if sample.names and not (columns or grown.parts):
            raise InvalidInput("all of its features are ignored. Give at least one column another type.")
        is_new = (TEXT, TEXT) in [part.key for part in grown.parts[len(self.parts) :]]
        if is_new and TEXT not in (*columns.types, *columns.names) and columns.takes_types:
            columns = columns.with_types({TEXT: Column("text")})  # so that a table's column of that name is read as it
        grown = grown.with_columns(columns, sample)
        return grown.with_classes([*self.labels.classes, *classes_of(self.label_of(sample.label))])

    # Reading

    def label_of(self, label: Label) -> Label:
        labels = self.labels
        return labels.under_new_names(labels.target.read(label, labels.known, self.columns.label_read_as))

    def contents_of(self, given: Input) -> dict[PartKey, Any]:
        return contents_of(given, self.parts, self.columns.texts)

    def texts_of(self, given: Input) -> dict[str, str]:
        """By their names."""
        return {name: content for (type, name), content in self.contents_of(given).items() if type == TEXT}

    def types_in(self, given: Input) -> list[str]:
        """Of its parts, where all plain columns count as one. A column of text counts as text too."""
        has_cell = TEXT not in given.parts and given.cells and any(name in given.cells for name in self.columns.texts)
        return given.fields + [TEXT] * bool(has_cell)

    def lone_type_in(self, given: Input) -> str | None:
        """Of its one part, if it has nothing else to learn from."""
        cells, contents = self.columns.without_ignored(given.cells or {}), self.contents_of(given)
        has_plain = cells.keys() - set(self.columns.texts) or (given.values is not None and not given.cells)
        return next(iter(contents))[0] if len(contents) == 1 and not has_plain else None

    def digest_of(self, given: Input) -> str:
        return self.columns.read(given).digest()

    def cells_to_keep(self, given: Input) -> bytes:
        """Its features in JSON, unless its row shows them as they came. Ignored ones are never kept."""
        cells = self.columns.without_ignored(given.cells or {})
        if self.parts and given.values is not None:
            return pydantic_core.to_json(cells if given.cells else given.values.tolist(), inf_nan_mode="null")
        return b"" if self.columns.are_plain(cells) else pydantic_core.to_json(cells, inf_nan_mode="null")

    def check_spelling(self, given: Input) -> None:
        if given.names and self.has_samples:
            check_spelling(given.names, self._learnt_names, self.columns.types)

    def check_for_learning(self, sample: Sample) -> None:
        """Each cell must fit its column, and one at least must have something to learn from."""
        if sample.regions and not self.labels.target.is_located:
            raise InvalidInput('regions is for a model with the task "inspection". Leave it out, or create one.')
        if self.labels.target.is_located and sample.fields != [IMAGE]:
            raise InvalidInput("the task inspection takes an image alone. Put anything else in metadata.")
        if sample.served is None:  # A prediction may have waited since its text could be only one.
            check_short_names(sample, self.parts, self.columns.texts)
        if not (self.columns.has_value(sample) or sample.parts or any(self.contents_of(sample).values())):
            raise InvalidInput("all of its features are empty, so there is nothing to learn. Fill in at least one.")

    def check_for_prediction(self, given: Input) -> None:
        self.columns.check_shape(given)
        if given.parts:
            check_short_names(given, self.parts, self.columns.texts)
        elif given.names and not any(name in self._learnt_names for name in given.names):
            known = ", ".join(list(self._learnt_names)[:5])
            raise InvalidInput(f"features has none of this model's names. Use names such as {known}.")
        self.check_spelling(given)
        if self.parts and given.cells:
            self._check_no_text_is_lost(given, given.cells)

    def _check_no_text_is_lost(self, given: Input, cells: Mapping[str, Any]) -> None:
        """Unknown names are ignored, but one with a sentence is most likely for the model's text that is missing."""
        unknown = [name for name in cells if name not in self.columns.types and name not in self._learnt_names]
        if new := [name for name in unknown if len(str(cells[name]).split()) >= SENTENCE_WORDS]:
            given_texts = self.texts_of(given)
            if absent := [part.name for part in self.parts if part.type == TEXT and part.name not in given_texts]:
                raise InvalidInput(unmatched(new, absent))


@cache
def _adapter() -> TypeAdapter[Schema]:
    return TypeAdapter(Schema)
