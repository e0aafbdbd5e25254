"""The commands for tuning, approving, rolling back and rebuilding."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from .parameters import Model, Url, client_of
from .terminal import console, say

if TYPE_CHECKING:
    from ..client import Client
    from ..exchange import Reply

commands = typer.Typer()
MODELS_OWN = "the model's"


def _show(url: str | None, doing: str, call: Callable[["Client"], "Reply"]) -> "Reply":
    with client_of(url) as client, console.status(doing):
        reply = call(client)
    print(json.dumps(reply, indent=2))
    return reply


def _swap(url: str | None, doing: str, call: Callable[["Client"], "Reply"]) -> None:
    if not _show(url, doing, call).get("promoted"):
        raise typer.Exit(1)


@commands.command()
def tune(
    model: Model,
    url: Url = None,
    backbone: Annotated[str | None, typer.Option(help="Try this backbone in place of the serving one.")] = None,
    depth: Annotated[str | None, typer.Option(help="auto, head, last_stage or whole.", show_default=MODELS_OWN)] = None,
    budget_s: Annotated[float | None, typer.Option(help="The time to plan for.", show_default=MODELS_OWN)] = None,
    force: Annotated[bool, typer.Option("--force", help="Override the gate's verdict.")] = False,
) -> None:
    """Run a tuning round now, and print its outcome as JSON."""
    given = {"backbone": backbone, "depth": depth, "budget_s": budget_s, "force": force or None}
    options = {name: value for name, value in given.items() if value is not None}
    if reason := (outcome := _show(url, "Tuning", lambda client: client.tune(model, wait=True, **options))).get(
        "reason"
    ):
        say(f"Generation {outcome['generation']} {'now' if outcome['promoted'] else 'still'} serves: {reason}.")


@commands.command()
def rounds(model: Model, url: Url = None) -> None:
    """Print the running round and the last outcomes, as JSON."""
    _show(url, "Asking", lambda client: client.rounds(model))


@commands.command()
def generations(model: Model, url: Url = None) -> None:
    """Print the serving generation and the kept ones, as JSON."""
    _show(url, "Asking", lambda client: client.generations(model))


@commands.command()
def rollback(
    model: Model,
    generation: Annotated[int | None, typer.Argument(help="Its number.", show_default="the one before")] = None,
    url: Url = None,
) -> None:
    """Go back to an earlier generation's backbone. Today's samples stay."""
    _swap(url, "Rolling back", lambda client: client.rollback(model, generation))


@commands.command()
def rebuild(model: Model, url: Url = None) -> None:
    """Grow the forest again on the remembered samples. No split then owes anything to a deleted one."""
    _swap(url, "Rebuilding", lambda client: client.rebuild(model))


@commands.command()
def approve(model: Model, url: Url = None) -> None:
    """Promote the candidate that waits for approval."""
    _swap(url, "Promoting", lambda client: client.approve(model))


@commands.command()
def reject(model: Model, url: Url = None) -> None:
    """Drop the candidate that waits for approval."""
    _show(url, "Asking", lambda client: client.reject(model))
