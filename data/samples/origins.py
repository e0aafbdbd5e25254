"""What a reader tells a model about the table that samples come from."""

from typing import Annotated, Literal

from pydantic import Field

from liveforest.limits import MAX_FEATURES
from liveforest.options import Options
from liveforest.spec import ColumnType, Name


class Marks(Options):
    """What a user may state of a column, for its cells that have two meanings."""

    decimal: Literal[".", ","] | None = None
    first: Literal["day", "month"] | None = None


class Format(Marks):
    unit: Name | None = None
    takes: Literal["codes", "dates", "anything", "text"] | None = None


class Origin(Options):
    """A reader has seen the whole table, and the service sees only a batch. So the first sample brings this along."""

    columns: dict[Name, ColumnType] = Field({}, max_length=2 * MAX_FEATURES)
    formats: dict[Name, Format] = Field({}, max_length=MAX_FEATURES + 1)  # with the label column's
    label_column: Name | None = None
    task: Literal["classification", "regression", "multilabel"] | None = None
    warnings: list[Annotated[str, Field(max_length=2000)]] = Field([], max_length=100)
