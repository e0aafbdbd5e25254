"""The parameters that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from liveforest.errors import InvalidInput
from liveforest.settings import Settings

from ..client import DEFAULT_URL

Model = Annotated[str, typer.Argument(help="The model's name.")]
Url = Annotated[str | None, typer.Option(help="The service's address.", show_default=DEFAULT_URL)]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")]
Redis = Annotated[str | None, typer.Option(help="Use Redis as the store, as in redis://localhost:6379.", metavar="URL")]
Data = Annotated[
    Path | None,
    typer.Option(help="The embedded store's folder.", metavar="DIR", show_default="liveforest-data"),
]


def load_settings(redis: str | None, data: Path | None, **flags: object) -> Settings:
    if redis and data:
        raise InvalidInput("--redis and --data are two different stores. Give one of them.")
    settings = Settings.load(redis=redis, data=data, **flags)
    return settings.model_copy(update={"redis": None}) if data else settings
