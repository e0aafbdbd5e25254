"""The parameters that several commands take."""

from typing import Annotated

import typer

from .client import DEFAULT_URL

Model = Annotated[str, typer.Argument(help="The model's name.")]
Url = Annotated[str | None, typer.Option(help="The service's address.", show_default=DEFAULT_URL)]
