"""The commands for samples that have no label yet."""

from typing import Annotated, Any

import typer

from liveforest.errors import InvalidInput

from .output import beside_input, print_rows
from .parameters import Csv, Model, Url, client_of

commands = typer.Typer()


def _as_row(sample: dict[str, Any]) -> dict[str, Any]:
    """What it came with, and then what the model says of it."""
    cells = sample["features"] if isinstance(sample.get("features"), dict) else {}
    cells = cells or {
        key: text for key, text in {"text": sample.get("text"), "file": sample["metadata"].get("file")}.items() if text
    }
    said = {key: value for key, value in sample.items() if key not in ("id", "audit")}
    return beside_input(
        [("id", sample["id"]), *((name if name != "id" else "id_", cell) for name, cell in cells.items())], said
    )


@commands.command()
def unlabelled(
    model: Model,
    url: Url = None,
    words: Annotated[str | None, typer.Option(help="Only those that have all of these.")] = None,
    about: Annotated[str | None, typer.Option(help="Nearest to this text first.")] = None,
    like: Annotated[str | None, typer.Option(help="Nearest to this one first.", metavar="ID")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="The most to print.", show_default="all")] = None,
    as_csv: Csv = False,
) -> None:
    """Print all that waits for a label, with the label that the model now gives each."""
    with client_of(url) as client:
        samples = client.unlabelled(model, words=words, about=about, like=like, limit=limit or 2**31)
    print_rows(map(_as_row, samples) if as_csv else samples, as_csv)


@commands.command()
def groups(
    model: Model,
    url: Url = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to print.")] = 20,
    like: Annotated[str | None, typer.Option(help="With --label: a member of the group.", metavar="ID")] = None,
    label: Annotated[str | None, typer.Option(help="Give it to that group, but for its strays.")] = None,
) -> None:
    """Print what waits for a label in groups, those that look like a new class first. Or label one group."""
    if (like is None) != (label is None):
        raise InvalidInput("give both --like and --label, or neither.")
    with client_of(url) as client:
        if like is None:
            shown = ({key: each[key] for key in each if key != "ids"} for each in client.groups(model, limit=limit))
            return print_rows(shown, as_csv=False)
        found = (each["ids"] for each in client.groups(model, limit=1000, typical=0) if like in each["ids"])
        if not (ids := next(found, None)):
            raise InvalidInput(f"{like!r} is in no group. Give the id of one of a group's typical members.")
        client.label_many(model, dict.fromkeys(ids, label))
    print_rows(({"id": id, "label": label} for id in ids), as_csv=False)


@commands.command()
def unlabel(
    model: Model, ids: Annotated[list[str], typer.Argument(help="Of samples that waited.")], url: Url = None
) -> None:
    """Take back labels that were given to waiting samples, which then wait again."""
    with client_of(url) as client:
        print(f"Took back {client.unlabel(model, ids)} labels.")
