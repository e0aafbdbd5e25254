"""What the dashboard reads: all that its open page shows, in one reply, and which samples a model already has."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from anyio import to_thread

from liveforest.replies import Status

from ..http.access import Caller
from .container import Operations

Detail = Literal["quality", "tuning"]
QUEUE_PATIENCE_S = 30


def watch(operations: Operations, caller: Caller, name: str | None, detail: Detail | None) -> dict[str, Any]:
    """The key, the models that it is for, and the status of the named one with the detail that its page needs."""
    models, key = operations.models, caller.key
    statuses = {card.name: models.status_of(card) for card in models.cards(key.covers)}
    reply = {
        "key": {"name": caller.name, "scopes": key.scopes, "models": key.models, "rate_limit": caller.rate_limit},
        "models": [{"name": each.name, "samples_learned": each.samples_learned} for each in statuses.values()],
    }
    if name is None or name not in statuses:
        return reply
    if detail == "tuning":
        return reply | _tuning(operations, name)
    quality = operations.progress.quality(name) if detail == "quality" else None
    return reply | {"status": statuses[name], "quality": quality}


def _tuning(operations: Operations, name: str) -> dict[str, Any]:
    """A round ends in several writes, which this process follows a little later. The page must show one moment."""
    rounds, generations = operations.tuning.rounds(name), operations.tuning.generations(name)["generations"]
    status: Status = operations.models.status(name)
    agreed: dict[str, Any] = {"generation": next(g["generation"] for g in generations if g["state"] == "serving")}
    running, finished = rounds["running"], rounds["rounds"]
    if running:
        agreed["tuning_state"] = "running"
        finished = [each for each in finished if each["finished_at"] < running["started_at"]]
    tuning = {"running": running, "rounds": finished, "generations": generations}
    return {"status": status.model_copy(update=agreed), "tuning": tuning}


async def known_ids(operations: Operations, name: str, ids: Sequence[str]) -> dict[str, Any]:
    """Those that have been learnt. It is not `complete` if samples that were queued before are queued still."""
    progress = operations.progress
    tail = await to_thread.run_sync(lambda: progress.caught_up(name).store.registry.tail(name))
    complete = await progress.wait_for(name, partial(progress.has_learnt_all_at, name, tail), QUEUE_PATIENCE_S)
    known = await to_thread.run_sync(lambda: list(filter(progress.caught_up(name).view.knows, ids)))
    return {"known": known, "complete": bool(complete)}
