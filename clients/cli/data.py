"""The commands that read samples from files: push, predict and evaluate."""

from pathlib import Path
from typing import Annotated

import typer

from liveforest.errors import InvalidInput

from .output import beside_input, print_rows
from .parameters import (
    Csv,
    Decimal,
    First,
    LabelColumn,
    Model,
    Sheet,
    TaskOption,
    Types,
    Url,
    client_of,
    parse_marks,
    parse_types,
)
from .terminal import say

commands = typer.Typer()
FILES = "CSV, TSV, .xlsx, Parquet, JSON, fastText or .npy; - for standard input."
Labelled = Annotated[Path, typer.Argument(help=f"A folder or archive of class folders, or {FILES}")]
Labels = Annotated[Path | None, typer.Option(help="A .npy array's labels: .npy, or text with one on each line.")]
Id = Annotated[str | None, typer.Option(help='A table\'s id column, or "name" for file names.', metavar="COLUMN")]
OutputFormat = Annotated[str | None, typer.Option(help="Of standard input, as a file's ending.", show_default="csv")]
Skip = Annotated[bool, typer.Option("--skip-bad-rows", help="Leave out and list a table's rows that cannot be read.")]
MetadataColumns = Annotated[
    list[str] | None,
    typer.Option(help="For every sample, or a table's column. May be repeated.", metavar="KEY=VALUE|COLUMN"),
]


def _split(metadata: list[str] | None) -> tuple[dict[str, str], list[str]]:
    """What all samples get, and the columns."""
    pairs = [each.partition("=") for each in metadata or ()]
    return {key: value for key, sign, value in pairs if sign}, [key for key, sign, _ in pairs if not sign]


@commands.command()
def push(
    model: Model,
    path: Labelled,
    url: Url = None,
    label: LabelColumn = "label",
    wait: Annotated[bool, typer.Option("--wait", help="Return once the samples are learnt.")] = False,
    group: Annotated[
        str | None,
        typer.Option(
            help='What tuning holds out together: a table\'s column, or "folder" for CLASS/GROUP/ folders.',
            metavar="COLUMN",
        ),
    ] = None,
    id: Id = None,
    metadata: MetadataColumns = None,
    pin: Annotated[bool, typer.Option("--pin", help="Never evict these samples.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Delete the rows that are no longer in the file.")] = False,
    shuffle: Annotated[
        bool | None, typer.Option(help="Shuffle a table's rows.", show_default="if they are sorted by label")
    ] = None,
    labels: Labels = None,
    format: OutputFormat = None,
    sheet: Sheet = None,
    column: Types = None,
    task: TaskOption = None,
    skip_bad_rows: Skip = False,
    decimal: Decimal = None,
    first: First = None,
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Let them wait for a label.")] = False,
) -> None:
    """Send labelled samples, or unlabelled ones. Running it again doubles nothing."""
    from liveforest.data.tables.samples import ReadOptions

    from ..readers.sources import Source
    from .transfers import learnt, push_source, push_unlabelled, wait_until_learnt

    common, columns = _split(metadata)
    said = ReadOptions(
        label,
        id,
        group,
        columns,
        parse_types(column),
        skip_bad_rows,
        task and task.value,
        **parse_marks(decimal, first),
    )
    source = Source(path, said, labels, format, shuffle, sheet)
    if unlabelled and (pin or replace or task):
        raise InvalidInput("--pin, --replace and --task are for labelled samples. Leave them out.")
    with client_of(url) as client:
        if unlabelled:
            return print(f"Pushed {push_unlabelled(client, model, source, common, wait)} samples to wait for a label.")
        tally = push_source(client, model, source, common, pin, replace)
        is_all_new = not any(tally[1:])
        print(f"Pushed {tally.n_pushed} samples to {model}{'' if is_all_new else f': {tally}'}.", flush=True)
        if wait:
            now = wait_until_learnt(client, model)
            print(f"It has learnt {learnt(now)}.")


@commands.command()
def predict(
    model: Model,
    path: Annotated[
        Path, typer.Argument(help=f"An image, a folder or archive of images or texts, lines of text, or {FILES}")
    ],
    url: Url = None,
    label: LabelColumn = "label",
    top_k: Annotated[int | None, typer.Option(min=1, help="Give only so many probabilities.")] = None,
    reasons: Annotated[bool, typer.Option("--reasons", help="Add similar samples and feature contributions.")] = False,
    novelty: Annotated[bool, typer.Option("--novelty", help="Add how unlike the remembered samples each is.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Let each wait for a label, under its id.")] = False,
    id: Id = None,
    metadata: MetadataColumns = None,
    format: OutputFormat = None,
    as_csv: Csv = False,
    as_table: Annotated[
        bool, typer.Option("--table", help="Print the input as CSV, with columns for the label and its probability.")
    ] = False,
    sheet: Sheet = None,
    skip_bad_rows: Skip = False,
    coverage: Annotated[float | None, typer.Option(help="Of a number's interval.", show_default="0.9")] = None,
    decimal: Decimal = None,
    first: First = None,
) -> None:
    """Print one JSON line for each row, image or text."""
    from liveforest.data.tables.samples import ReadOptions

    from ..readers.sources import Source
    from .transfers import predict_source

    common, columns = _split(metadata)
    said = ReadOptions(label, id, None, columns, skip_bad_rows=skip_bad_rows, **parse_marks(decimal, first))
    source = Source(path, said, None, format, sheet=sheet)
    if as_table and (as_csv or reasons):
        raise InvalidInput("--table has only plain columns. Leave out --csv and --reasons, or --table.")
    options = {
        "top_k": top_k,
        "reasons": reasons or None,
        "novelty": novelty or None,
        "metadata": common,
        "coverage": coverage,
    }
    with client_of(url) as client:
        answers = predict_source(client, model, source, False, keep, **options)
        if as_table:
            print_rows((beside_input(sample.get("cells"), reply) for sample, reply in answers), as_csv=True)
        else:
            print_rows((reply for _, reply in answers), as_csv)


@commands.command()
def evaluate(
    model: Model,
    path: Labelled,
    url: Url = None,
    report: Annotated[
        Path | None, typer.Option(help="Ending in .html, .json or .csv.", show_default="MODEL-evaluation.html")
    ] = None,
    label: LabelColumn = "label",
    id: Id = None,
    metadata: MetadataColumns = None,
    labels: Labels = None,
    format: OutputFormat = None,
    sheet: Sheet = None,
    skip_bad_rows: Skip = False,
    decimal: Decimal = None,
    first: First = None,
) -> None:
    """Score a model on samples without learning them. It writes a report with the worst mistakes."""
    from liveforest.data.tables.samples import ReadOptions

    from ..readers.sources import Source
    from .evaluation import EVALUATIONS
    from .reports import check_report_path, write_report
    from .transfers import predict_source

    said = ReadOptions(label, id, None, _split(metadata)[1], skip_bad_rows=skip_bad_rows, **parse_marks(decimal, first))
    source = Source(path, said, labels, format, sheet=sheet, part="test")
    with client_of(url) as client:
        if not (status := client.status(model))["samples_remembered"] and not status["classes"]:
            raise InvalidInput(f"model {model!r} has learnt nothing yet. Push some samples first.")
        check_report_path(report := report or Path(f"{model}-evaluation.html"))
        if report.resolve() == path.resolve():
            raise InvalidInput(f"the report would overwrite {path}. Give another --report.")
        evaluation = EVALUATIONS[status["task"] or "classification"](
            model, predict_source(client, model, source, labelled=True)
        )
    print(evaluation.as_text())
    write_report(evaluation, report)
    say(f"Wrote {report}.")
