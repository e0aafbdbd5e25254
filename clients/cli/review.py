"""The commands that label, review and correct samples and classes."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from liveforest.data.cells.spelling import from_system
from liveforest.errors import InvalidInput, NotFound, Unavailable
from liveforest.logs import printable

from .output import as_typed, print_rows
from .parameters import Csv, Model, Sheet, Url, Yes, client_of
from .terminal import console, say

if TYPE_CHECKING:
    from ..client import Client
    from ..exchange import Reply

commands = typer.Typer()
samples = typer.Typer(help="List, show, pin, delete or erase remembered samples.", no_args_is_help=True)
classes = typer.Typer(help="Rename, merge or remove classes.", no_args_is_help=True)
commands.add_typer(samples, name="samples")
commands.add_typer(classes, name="classes")
SampleIds = Annotated[list[str], typer.Argument(help="As `list` gives them.")]
Class = Annotated[str, typer.Argument(help="A class's label.")]
Limit = Annotated[int, typer.Option(min=1, help="The most to print.")]
OfClass = Annotated[str | None, typer.Option(help="Only this class.")]
Having = Annotated[list[str] | None, typer.Option(help="Only those with it. May be repeated.", metavar="KEY=VALUE")]


def _samples(count: int) -> str:
    return f"{count} {'sample' if count == 1 else 'samples'}"


def _filter(metadata: list[str] | None) -> dict[str, str]:
    wanted = dict(each.split("=", 1) for each in metadata or () if "=" in each)
    if len(wanted) != len(metadata or ()):
        raise InvalidInput("--metadata takes KEY=VALUE, and each key once.")
    return wanted


def _labels_in(path: Path, id_column: str, label_column: str, sheet: str | None, status: "Reply") -> dict[str, Any]:
    """Rows without a label are left out."""
    from liveforest.data.tables.columns import Formats
    from liveforest.data.tables.labels import EMPTY, read_numbers
    from liveforest.data.tables.samples import column_of
    from liveforest.data.tables.table import cell_text

    from ..readers.data_files import read_table

    table = read_table(path, sheet)
    ids, column = column_of(table, id_column, "--id"), column_of(table, label_column, "--label")
    cells, problems = [row[column] for row in table.rows], dict(table.ragged)
    labels: list[Any] = [as_typed(cell_text(cell)) or None for cell in cells]
    if status["task"] == "regression":
        labels, bad = read_numbers(Formats(table, status).of_label(cells), cells)
        problems = {table.lines[i]: problem for i, problem in bad.items() if problem != EMPTY} | problems
    if problems:
        raise InvalidInput(f"{table.where(min(problems))}: {problems[min(problems)]}")
    pairs = zip(table.rows, labels, strict=True)
    return {as_typed(cell_text(row[ids])): label for row, label in pairs if label is not None}


def _label_known(client: "Client", model: str, labels: dict[str, str]) -> int:
    """A request with an unknown id is refused whole, so its halves are tried until that id stands alone."""
    try:
        return client.label_many(model, labels)
    except NotFound:
        if len(pairs := list(labels.items())) == 1:
            say(f"Skipped {pairs[0][0]!r}: no sample or waiting prediction has this id.")
            return 0
    middle = len(pairs) // 2
    return sum(_label_known(client, model, dict(half)) for half in (pairs[:middle], pairs[middle:]))


@commands.command()
def label(
    model: Model,
    id: Annotated[str | None, typer.Argument(help="A prediction's or a sample's.")] = None,
    label: Annotated[str | None, typer.Argument(help="Its right label.")] = None,
    file: Annotated[Path | None, typer.Option(help="A table of ids and labels, for many.")] = None,
    url: Url = None,
    id_column: Annotated[str, typer.Option("--id", help="The file's id column.", metavar="COLUMN")] = "id",
    label_column: Annotated[str, typer.Option("--label", help="Its label column.", metavar="COLUMN")] = "label",
    sheet: Sheet = None,
    skip_unknown: Annotated[bool, typer.Option("--skip-unknown", help="Leave out and list unknown ids.")] = False,
    add: Annotated[list[str] | None, typer.Option(help="Of several labels, one to add. May be repeated.")] = None,
    remove: Annotated[list[str] | None, typer.Option(help="One to remove. May be repeated.")] = None,
) -> None:
    """Label an earlier prediction, or correct a sample. Separate several labels with |."""
    from liveforest.data.samples.labels import split_labels

    if id and (add or remove) and label is None:
        with client_of(url) as client:
            client.change_labels(model, id, add=add, remove=remove)
        return print("Labelled 1 sample.")
    if (file is None) == (label is None) or (file and id) or add or remove:
        raise InvalidInput("give an id and a label, an id with --add or --remove, or else --file.")
    with client_of(url) as client:
        status = client.status(model)  # An unknown model is no unknown id.
        labels = _labels_in(file, id_column, label_column, sheet, status) if file else {str(id): str(label)}
        if status["task"] == "multilabel":
            labels = dict(zip(labels, split_labels(labels.values(), status["classes"]), strict=True))
        try:
            count = _label_known(client, model, labels) if skip_unknown else client.label_many(model, labels)
        except NotFound as error:
            raise NotFound(f"{error} --skip-unknown leaves out such ids." if file else str(error)) from None
    print(f"Labelled {_samples(count)}.")


@commands.command()
def review(model: Model, url: Url = None, limit: Limit = 20, as_csv: Csv = False) -> None:
    """Print the predictions most worth labelling, best first."""
    with client_of(url) as client:
        print_rows(client.review(model, limit=limit), as_csv)


@commands.command()
def suspects(model: Model, url: Url = None, limit: Limit = 20, as_csv: Csv = False) -> None:
    """Print the samples whose labels look wrong, worst first."""
    with client_of(url) as client:
        print_rows(client.suspects(model, limit=limit), as_csv)


@samples.command("list")
def list_samples(
    model: Model,
    url: Url = None,
    label: OfClass = None,
    metadata: Having = None,
    pinned: Annotated[bool | None, typer.Option("--pinned/--unpinned", help="Only such ones.")] = None,
    limit: Limit = 100,
    as_csv: Csv = False,
) -> None:
    """Print one JSON line for each, newest first."""
    with client_of(url) as client:
        print_rows(client.samples(model, label=label, metadata=_filter(metadata), pinned=pinned, limit=limit), as_csv)


@samples.command()
def show(model: Model, id: Annotated[str, typer.Argument(help="As `list` gives it.")], url: Url = None) -> None:
    """Print one, with its features."""
    with client_of(url) as client:
        print(json.dumps(client.sample(model, id), indent=2))


@samples.command()
def pin(
    model: Model,
    ids: SampleIds,
    url: Url = None,
    off: Annotated[bool, typer.Option("--off", help="Unpin them.")] = False,
) -> None:
    """Keep samples from ever being evicted."""
    with client_of(url) as client:
        for id in ids:
            client.pin(model, id, not off)
            print(f"{'Unpinned' if off else 'Pinned'} {printable(id)}.")


@samples.command()
def delete(model: Model, ids: SampleIds, url: Url = None) -> None:
    """Take samples out of the leaves, and erase their originals."""
    with client_of(url) as client:
        for id in ids:
            client.delete_sample(model, id)
            print(f"Deleted {printable(id)}.")


@samples.command()
def undo(model: Model, url: Url = None, label: OfClass = None, metadata: Having = None, yes: Yes = False) -> None:
    """Delete all samples that match, such as a bad batch."""
    if not (wanted := _filter(metadata)) and label is None:
        raise InvalidInput("say which samples, with --metadata KEY=VALUE or --label.")
    with client_of(url) as client:
        if not yes:
            count = len(client.samples(model, label=label, metadata=wanted, limit=2**31))
            typer.confirm(f"Delete {count} samples of {model}?", abort=True, err=True)
        with console.status("Deleting"):
            done = client.delete_samples(model, label=label, metadata=wanted)
    restored = f", and restored {done['restored']} that it had before" if "restored" in done else ""
    print(f"Deleted {_samples(done['deleted'])}{restored}.")
    if "predictions" in done:
        print(f"Dropped {done['predictions']} waiting predictions.")
    for warning in done.get("warnings", ()):
        say(f"Warning: {warning}")


@samples.command()
def erase(
    model: Model,
    ids: Annotated[list[str] | None, typer.Argument(help="Of samples, waiting predictions or dead letters.")] = None,
    url: Url = None,
    metadata: Having = None,
    yes: Yes = False,
) -> None:
    """Erase samples and every trace of them. The model also loses its tuning, and what it has evicted."""
    if not (ids or metadata):
        raise InvalidInput("say which samples, with their ids or --metadata KEY=VALUE.")
    if not yes:
        typer.confirm(f"Erase these from {model}, with its tuning and its evicted samples?", abort=True, err=True)
    with client_of(url) as client, console.status("Erasing"):
        done = client.erase(model, ids or (), metadata=_filter(metadata))
    found = "{samples} samples, {predictions} waiting predictions and {dead_letters} dead letters".format_map(done)
    if not done["erased"]:
        raise Unavailable(f"{found} are deleted, but traces are left: {done['reason']}. It is safe to run this again.")
    print(f"Erased {found}. No trace of them is left.")


@classes.command()
def rename(
    model: Model, label: Class, new: Annotated[str, typer.Argument(help="A new name.")], url: Url = None
) -> None:
    """Give a class another name."""
    with client_of(url) as client:
        print(f"Renamed {_samples(client.rename_class(model, label, new)['changed'])} to {printable(new)}.")


@classes.command()
def merge(model: Model, label: Class, into: Class, url: Url = None) -> None:
    """Make the first class part of the second."""
    with client_of(url) as client:
        if from_system(into) not in client.status(model)["classes"]:
            raise InvalidInput(f"model {model!r} has no class {into!r} to merge into. To give a new name, use rename.")
        done = client.rename_class(model, label, into, merge=True)
    print(f"Merged {_samples(done['changed'])} into {printable(into)}.")


@classes.command()
def remove(model: Model, label: Class, url: Url = None, yes: Yes = False) -> None:
    """Remove a class, and delete its samples."""
    if not yes:
        typer.confirm(f"Remove {printable(label)} from {model}, and delete its samples?", abort=True, err=True)
    with client_of(url) as client, console.status("Removing"):
        print(f"Removed {printable(label)} and its {_samples(client.remove_class(model, label)['deleted'])}.")
