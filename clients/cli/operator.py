"""The commands that look after models and the store."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table

from liveforest.data.cells.spelling import from_system
from liveforest.errors import InvalidInput
from liveforest.logs import printable

from .parameters import Data, Model, Redis, TaskOption, Types, Url, Yes, client_of, load_settings, parse_types
from .terminal import console

if TYPE_CHECKING:
    from ..client import Client

commands = typer.Typer()
letters = typer.Typer(help="List, show, replay or discard refused stream entries.", no_args_is_help=True)
commands.add_typer(letters, name="dead-letters")
LetterIds = Annotated[list[str] | None, typer.Argument(help="Dead letters' ids.", show_default="all")]


def _confirm(client: "Client", model: str, doing: str, yes: bool) -> None:
    if not yes:
        n_learnt = client.status(model)["samples_learned"]
        typer.confirm(f"{doing} {model}, which has learnt {n_learnt} samples?", abort=True, err=True)


@commands.command()
def models(url: Url = None) -> None:
    """List the models. `status` gives the same and more as JSON."""
    table = Table("model", "input", "samples", "classes", "accuracy", "generation", "lag", "dead letters", box=None)
    with client_of(url) as client:
        for each in client.status()["models"]:
            figures = {"rmse": "RMSE {:.4g}", "macro_f1": "F1 {:.3f}", "accuracy": "{:.1%}"}
            accuracy = next((form.format(each[key]) for key, form in figures.items() if each[key] is not None), "")
            cells = each["name"], each["input"] or "", each["samples_learned"], len(each["classes"]), accuracy
            table.add_row(*map(str, (*cells, each["generation"], each["lag"], each["dead_letters"])))
    Console(width=160).print(table)


@commands.command()
def create(
    model: Model,
    url: Url = None,
    backbone: Annotated[str | None, typer.Option(help="For images or text.", show_default="the server's")] = None,
    crop: Annotated[
        str | None,
        typer.Option(help="The part of each image to use, in shares of it.", metavar="LEFT,TOP,RIGHT,BOTTOM"),
    ] = None,
    column: Types = None,
    task: TaskOption = None,
    input: Annotated[
        str | None, typer.Option(help="features, image, text or mixed.", show_default="the first sample's")
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class", help="To guess from until it has labels. May be repeated.", metavar="NAME[=DESCRIPTION]"
        ),
    ] = None,
    false_alarms: Annotated[
        float | None, typer.Option(help="For inspection: the share of good parts to flag.", show_default="0.02")
    ] = None,
    resolution: Annotated[int | None, typer.Option(help="For inspection: pixels a side.", show_default="448")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="For inspection: a region to leave out.", metavar="LEFT,TOP,RIGHT,BOTTOM")
    ] = None,
) -> None:
    """Create an empty model, or add to its settings. A first push creates one too, but not under a deleted name."""
    with client_of(url) as client:
        regions = {"crop": crop and crop.split(","), "ignore": [each.split(",") for each in ignore or ()] or None}
        looks = {"backbone": backbone, "false_alarms": false_alarms, "resolution": resolution, **regions}
        named = {name: text for name, _, text in (from_system(each).partition("=") for each in classes or ())}
        is_new = model not in [each["name"] for each in client.status()["models"]]
        client.create(model, classes=named or None, columns=parse_types(column), task=task, input=input, **looks)
    print(f"{'Created' if is_new else 'Changed'} {model}.")


@commands.command()
def reset(model: Model, url: Url = None, yes: Yes = False) -> None:
    """Make a model forget all that it has learnt. Its settings and dead letters stay."""
    with client_of(url) as client:
        _confirm(client, model, "Reset", yes)
        client.reset(model)
    print(f"Reset {model}.")


@commands.command()
def delete(model: Model, url: Url = None, yes: Yes = False) -> None:
    """Remove a model and all that is stored of it."""
    with client_of(url) as client:
        _confirm(client, model, "Delete", yes)
        client.delete(model)
    print(f"Deleted {model}.")


@commands.command()
def export(
    model: Model,
    file: Annotated[Path | None, typer.Argument(help="Where to write it.", show_default="MODEL.liveforest")] = None,
    url: Url = None,
    wait: Annotated[bool, typer.Option(help="First let it learn all that has been pushed.")] = True,
) -> None:
    """Write a model to one file, backbone included."""
    file = file or Path(f"{model}.liveforest")
    with client_of(url) as client, console.status("Exporting"):
        client.export_model(model, file, wait=wait)
    print(f"Exported {model} to {file} ({file.stat().st_size / 1e6:.1f} MB).")


@commands.command("import")
def import_(model: Model, file: Annotated[Path, typer.Argument(help="An exported model.")], url: Url = None) -> None:
    """Make a model of an exported file."""
    from .transfers import learnt

    with client_of(url) as client, console.status("Importing"):
        status = client.import_model(model, file)
    print(f"Imported {model}, which has learnt {learnt(status)}.")


@letters.command("list")
def list_letters(
    model: Model, url: Url = None, limit: Annotated[int, typer.Option(min=1, help="The most to print.")] = 100
) -> None:
    """Print one JSON line for each, newest first."""
    with client_of(url) as client:
        for letter in client.dead_letters(model, limit=limit):
            print(json.dumps(letter))


@letters.command()
def show(model: Model, id: Annotated[str, typer.Argument(help="As `list` gives it.")], url: Url = None) -> None:
    """Print one in full."""
    with client_of(url) as client:
        print(json.dumps(client.dead_letter(model, id), indent=2))


@letters.command()
def replay(model: Model, ids: LetterIds = None, url: Url = None) -> None:
    """Queue them again."""
    with client_of(url) as client:
        print(f"Queued {client.replay_dead_letters(model, ids or None)} dead letters again.")


@letters.command()
def discard(model: Model, ids: LetterIds = None, url: Url = None) -> None:
    """Remove them for good."""
    with client_of(url) as client:
        print(f"Discarded {client.discard_dead_letters(model, ids or None)} dead letters.")


@commands.command()
def doctor(redis: Redis = None, data: Data = None) -> None:
    """Name the store's unsafe settings. It also says what a 202 promises, and ends with status 1 if any is unsafe."""
    from liveforest.store.connect import connect
    from liveforest.store.diagnosis import Finding, diagnose

    settings = load_settings(redis, data)
    if not (settings.redis or settings.data.is_dir()):
        raise InvalidInput(f"there is no store in {settings.data}. Give --redis URL or --data DIR.")
    store = connect(settings)
    findings = list(diagnose(store))
    running = store.leases.count_roles()
    roles = {role: running[role] for role in ("api", "extractor", "learner", "tuner")}
    counts = ", ".join(f"{count} {role}" for role, count in roles.items())
    findings.append(Finding("ok" if all(roles.values()) else "note", f"Running: {counts}."))
    for level, text in findings:
        print(f"{level.upper() if level == 'unsafe' else level:6}  {printable(text)}")
    raise typer.Exit(any(level == "unsafe" for level, _ in findings))
