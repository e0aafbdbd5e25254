"""The commands that edit the keys file. A running service sees a change within a second."""

import json
import secrets
from pathlib import Path
from typing import Annotated

import typer

from liveforest.errors import Conflict, InvalidInput, NotFound
from liveforest.scopes import Scope

from .terminal import say

commands = typer.Typer(help="Add, list or remove API keys.", no_args_is_help=True)
KeyName = Annotated[str, typer.Argument(help="What logs and errors call the key.")]
File = Annotated[Path | None, typer.Option(help="The keys file.", show_default="LIVEFOREST_KEYS_FILE")]


def _path(file: Path | None) -> Path:
    from liveforest.settings import Settings

    if path := file or Settings.load().keys_file:
        return path
    raise InvalidInput("there is no keys file. Set LIVEFOREST_KEYS_FILE, here and for the service.")


@commands.command()
def add(
    name: KeyName,
    scope: Annotated[list[Scope] | None, typer.Option(help="May be repeated.", show_default="only reading")] = None,
    model: Annotated[list[str] | None, typer.Option(help="May be repeated, and hold a *.", show_default="all")] = None,
    rate_limit: Annotated[float | None, typer.Option(help="Requests a second, to each API process.")] = None,
    file: File = None,
) -> None:
    """Make a key and print it. Only its hash is kept."""
    from liveforest.store.formats.keys import Key, Keys, hash_of

    keys, secret = Keys.read(_path(file)).keys, f"lf_{secrets.token_urlsafe(32)}"
    if name in keys:
        raise Conflict(f"there is already a key {name!r}. To rotate it, add one of another name and then remove it.")
    given = {"scopes": scope or [], "models": model or None, "rate_limit": rate_limit}
    Keys(keys=keys | {name: Key.parse({"sha256": hash_of(secret.encode()), **given})}).write(_path(file))
    say(f"This is key {name!r}. It cannot be shown again.")
    print(secret)


@commands.command("list")
def list_keys(file: File = None) -> None:
    """Print one JSON line for each key."""
    from liveforest.store.formats.keys import Keys

    for name, key in Keys.read(_path(file)).keys.items():
        print(json.dumps({"name": name, **key.model_dump(exclude={"sha256"})}))


@commands.command()
def remove(name: KeyName, file: File = None) -> None:
    """Revoke a key."""
    from liveforest.store.formats.keys import Keys

    keys = dict(Keys.read(_path(file)).keys)
    if keys.pop(name, None) is None:
        raise NotFound(f"there is no key {name!r}. Use one of: {', '.join(keys)}")
    Keys(keys=keys).write(_path(file))
    print(f"Removed {name}.")
