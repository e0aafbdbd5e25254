"""The commands that say how a model is doing, and when it may answer."""

import json
from typing import Annotated, Any

import typer

from liveforest.errors import InvalidInput

from .parameters import Model, Url, client_of
from .terminal import say

commands = typer.Typer()
Off = Annotated[bool, typer.Option("--off", help="Remove what is set.")]


def _without(keys: tuple[str, ...], figures: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in figures.items() if key not in keys}


@commands.command()
def quality(
    model: Model,
    url: Url = None,
    curves: Annotated[bool, typer.Option("--curves", help="Add the classes' curves.")] = False,
) -> None:
    """Say how right it is and how much it decides alone, and print all of its scores as JSON."""
    from ..summary import curve_lines, summary

    with client_of(url) as client:
        report = client.quality(model)
    shown = _without(("history", "pairs"), report)
    if not curves:
        shown["classes"] = {label: _without(("curve",), each) for label, each in report["classes"].items()}
        shown["automation"] = _without(("curve",), report["automation"])
    print(json.dumps(shown, indent=2))
    for what, figure in [*summary(report), *curve_lines(report)]:
        say(f"{what}: {figure}")


@commands.command()
def abstain(
    model: Model,
    below: Annotated[
        float | None, typer.Argument(min=0, max=1, help="The least probability that gives a label.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="Only this class.")] = None,
    url: Url = None,
    novelty: Annotated[
        bool, typer.Option("--novelty", help="The number is the novelty above which it abstains.")
    ] = False,
    max_error: Annotated[float | None, typer.Option(help="The share of its answers that may be wrong.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="For a number, the widest interval to answer with.")] = None,
    off: Off = False,
) -> None:
    """Say when the model gives no answer: to keep its error within a limit, or below a probability."""
    limits = {name: value for name, value in (("max_error", max_error), ("tolerance", tolerance)) if value is not None}
    if off == (below is not None or bool(limits)) or (below is None and (label is not None or novelty)):
        raise InvalidInput("give --max-error, --tolerance or a probability, or else --off.")
    with client_of(url) as client:
        status = client.status(model)
        if status["task"] == "multilabel" and label is not None:
            return threshold(model, label, below, url=url)
        now: dict[str, Any] = ({} if off else status["abstain"] or {}) | limits
        if label is not None:
            now["classes"] = now.get("classes", {}) | {label: below}
        elif below is not None:
            now["novelty" if novelty else "below"] = below
        print(json.dumps(client.create(model, abstain=now)["abstain"]))


@commands.command()
def threshold(
    model: Model,
    label: Annotated[str, typer.Argument(help="A class's label.")],
    least: Annotated[float | None, typer.Argument(min=0, max=1, help="The probability from which it is given.")] = None,
    min_recall: Annotated[float | None, typer.Option(help="Or else the share of its samples that must get it.")] = None,
    off: Off = False,
    url: Url = None,
) -> None:
    """Give a class, such as a rare one, even where another is likelier."""
    if [least, min_recall, off or None].count(None) != 2:
        raise InvalidInput("give one of a probability, --min-recall and --off.")
    with client_of(url) as client:
        status, wanted = client.status(model), {"thresholds": least, "min_recall": min_recall}
        settings = {
            field: _without((label,), status[field] or {}) | ({} if value is None else {label: value})
            for field, value in wanted.items()
        }
        print(json.dumps(client.create(model, **settings)["thresholds" if min_recall is None else "min_recall"] or {}))
