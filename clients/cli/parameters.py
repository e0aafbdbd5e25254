"""The parameters that several commands take, and what they become."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from liveforest.data.cells.spelling import from_system
from liveforest.errors import InvalidInput

if TYPE_CHECKING:
    from liveforest.settings import Settings
    from liveforest.spec import ColumnType

    from ..client import Client


Model = Annotated[str, typer.Argument(help="The model's name.")]
LabelColumn = Annotated[str, typer.Option(help="A table's label column.", metavar="COLUMN")]
Url = Annotated[str | None, typer.Option(help="The service's address.", show_default="http://127.0.0.1:8000")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")]
Sheet = Annotated[str | None, typer.Option(help="Of an .xlsx workbook.", show_default="the first", metavar="NAME")]
Types = Annotated[
    list[str] | None,
    typer.Option("--column", help="number, category, date, text or ignored. May be repeated.", metavar="NAME=TYPE"),
]
Redis = Annotated[str | None, typer.Option(help="Use Redis as the store, as in redis://localhost:6379.", metavar="URL")]
Data = Annotated[
    Path | None,
    typer.Option(help="The embedded store's folder.", metavar="DIR", show_default="liveforest-data"),
]

TaskChoice = StrEnum("TaskChoice", ["classification", "regression", "multilabel", "inspection"])
TaskOption = Annotated[
    TaskChoice | None,
    typer.Option(help="What a label is: a class, a number, several classes, or good and the kinds of defect."),
]
DecimalMark = StrEnum("DecimalMark", ["point", "comma"])
DatePart = StrEnum("DatePart", ["day", "month"])
Decimal = Annotated[
    DecimalMark | None, typer.Option(help="The decimal mark, where a table leaves it open, as in 1,200.")
]
First = Annotated[DatePart | None, typer.Option(help="What a date begins with, where that is open, as in 1/2/2024.")]


def parse_marks(decimal: DecimalMark | None, first: DatePart | None) -> dict[str, Any]:
    return {"decimal": decimal and {"point": ".", "comma": ","}[decimal], "first": first and first.value}


def parse_types(given: list[str] | None) -> dict[str, "ColumnType"]:
    from liveforest.spec import ColumnType, ModelSpec

    types = {name: type.lower() for name, _, type in (from_system(each).rpartition("=") for each in given or ())}
    if "" in types or not set(types.values()) <= set(get_args(ColumnType)):
        raise InvalidInput(f"--column takes NAME=TYPE, where TYPE is one of: {', '.join(get_args(ColumnType))}")
    return ModelSpec.parse({"columns": types}).columns


def load_settings(redis: str | None, data: Path | None, **flags: object) -> "Settings":
    from liveforest.settings import Settings

    if redis and data:
        raise InvalidInput("--redis and --data are two different stores. Give one of them.")
    settings = Settings.load(redis=redis, data=data, **flags)
    return settings.model_copy(update={"redis": None}) if data else settings


def client_of(url: str | None) -> "Client":
    from ..client import Client

    return Client(url)
