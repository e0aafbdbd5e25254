"""What the dashboard reads: all that its open page shows, in one reply, and the review queue."""

from typing import Any, Literal

from liveforest.replies import Status
from liveforest.store.formats.predictions import read_served

from ..http.access import Caller
from .container import Operations

Detail = Literal["quality", "tuning"]


def watch(operations: Operations, caller: Caller, name: str | None, detail: Detail | None) -> dict[str, Any]:
    """The key, the models that it is for, and the status of the named one with the detail that its page needs."""
    models, key = operations.models, caller.key
    statuses = {info.name: models.status_of(info) for info in models.infos(key.covers)}
    reply = {
        "key": {"name": caller.name, "scopes": key.scopes, "models": key.models, "rate_limit": caller.rate_limit},
        "models": [{"name": each.name, "samples_learned": each.samples_learned} for each in statuses.values()],
    }
    if name is None or name not in statuses:
        return reply
    if detail == "tuning":
        return reply | _tuning(operations, name)
    quality = operations.quality.of(operations.progress.caught_up(name)) if detail == "quality" else None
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


def to_review(operations: Operations, name: str, limit: int) -> dict[str, Any]:
    """Each prediction with the `digest` of its content, since its id may be used again before its label comes."""
    replica, queue = operations.progress.caught_up(name), operations.review_queue
    review = operations.ranker.review(replica, limit)
    found = queue.read(replica, [each["id"] for each in review["predictions"]], files=False)
    served = {id: read_served(each.summary) for id, each in found.items()}
    predictions = [
        {**each, "digest": now.digest}
        for each in review["predictions"]
        if (now := served.get(each["id"])) and now.at == each["predicted_at"]
    ]
    return {"predictions": predictions, "waiting": review["waiting"]}
