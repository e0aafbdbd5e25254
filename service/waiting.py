"""Predictions that wait for a label: keeping them, ranking them for review, and making samples of them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from liveforest.backbone.recipe import key_of
from liveforest.errors import Busy, InvalidInput
from liveforest.images import decode_cropped, shrink
from liveforest.metadata import as_object, parse_metadata
from liveforest.samples import Input, Sample, each_sample, make_sample, parse_features, parse_text
from liveforest.stream.entries import write_entry
from liveforest.stream.predictions import Served, read_served, write_served
from liveforest.stream.store import Fields, Waiting
from liveforest.workers.answers import Reply, likeliest
from liveforest.workers.insight.novelty import spread_over
from liveforest.workers.insight.review import N_LABELLED, N_POOLED, choose
from liveforest.workers.replica import Replica
from liveforest.workers.runtime import Runtime

from .answering import Answered

N_LIKELIEST = 5
AT_ONCE = 250  # read from the store, or predicted under the lock


def details_of(item: dict[str, Any]) -> dict[str, Any]:
    """What a request's sample passes on to the one that its label will make. A list of features is kept as a vector."""
    details = {"metadata": as_object(parse_metadata(item.get("metadata")))}
    with suppress(InvalidInput):  # Predictions have always taken any group.
        details["group"] = parse_text("group", item.get("group"))  # type: ignore[assignment]
    return details | ({"features": item["features"]} if isinstance(item.get("features"), dict) else {})


def as_waiting(answered: Answered, inputs: Sequence[Input], details: Sequence[dict[str, Any]]) -> list[Waiting]:
    replies, spec, _, model, vectors = answered

    def one(i: int) -> Waiting:
        given, image, vector = inputs[i], b"", np.zeros(0)
        if given.image is not None:
            image = shrink(given.image, decode_cropped(given.image, spec.crop), cropped=spec.crop is not None)
            vector = vectors[i] if model else vector
        elif given.names is None and given.values is not None:
            vector = given.values
        said = replies[i]["label"], likeliest(replies[i], N_LIKELIEST)
        served = Served(*said, time.time(), details[i], key_of(model.trunk) if model else "", vector, given.digest())
        return Waiting(write_served(served), image)

    return each_sample(range(len(inputs)), one)


def labelled(id: str, waiting: Waiting, label: str) -> tuple[Sample, Fields]:
    served = read_served(waiting.summary)
    features = None if waiting.image else _features_of(served)
    content = Input(image=waiting.image) if waiting.image else parse_features(features)
    sample = make_sample(content, served.fields | {"id": id, "label": label}, served.label or "")
    return sample, write_entry(sample, features)


def is_remembered(replica: Replica, id: str, served: Served) -> bool:
    """Whether the same content is a sample under the same id, so that a label for it is a correction."""
    with replica.lock:
        number = replica.model.find(id)
        return number is not None and replica.model.remembered[number].record.digest == served.digest


def _features_of(served: Served) -> Any:
    return served.fields.get("features") or served.vector.tolist()


class WaitingRoom:
    """Every method may block."""

    def __init__(self, runtime: Runtime) -> None:
        self._catalog = runtime.catalog
        self._life_s, self._max_bytes = runtime.settings.waiting_life_s, int(runtime.settings.max_waiting_mb * 1e6)

    def keep(self, name: str, replica: Replica | None, items: dict[str, Waiting]) -> None:
        store = replica.store if replica else self._catalog.look(name).store
        if not self._max_bytes or store.is_nearly_full(name, replica.model.nbytes if replica else 0):
            raise Busy("there is no room for predictions to wait.")
        store.keep_waiting(name, items, self._life_s, self._max_bytes)

    def read(self, replica: Replica, ids: Sequence[str], images: bool) -> dict[str, Waiting]:
        """Those that are there and still in their time."""
        found: dict[str, Waiting] = {}
        for start in range(0, len(ids), AT_ONCE):
            found |= replica.store.read_waiting(replica.name, ids[start : start + AT_ONCE], images)
        oldest = time.time() - self._life_s
        return {id: each for id, each in found.items() if read_served(each.summary).at > oldest}

    def drop(self, replica: Replica, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), AT_ONCE):
            replica.store.drop_waiting(replica.name, ids[start : start + AT_ONCE])

    def review(self, replica: Replica, limit: int) -> Reply:
        ids, model = list(replica.store.list_waiting(replica.name, N_POOLED)), replica.model
        pool = {id: read_served(each.summary) for id, each in self.read(replica, ids, images=False).items()}
        if labelled_since := {id for id, served in pool.items() if is_remembered(replica, id, served)}:
            self.drop(replica, list(labelled_since))
            pool = {id: served for id, served in pool.items() if id not in labelled_since}
        ids, vectors = _comparable(replica, key_of(model.trunk), pool)
        ranked, now = [], {id: served.likeliest for id, served in pool.items()}
        if ids:
            parts = []
            for start in range(0, len(ids), AT_ONCE):
                with replica.lock:
                    labels, some = list(model.forest.labels), vectors[start : start + AT_ONCE]
                    parts.append((labels, model.predict(some) if labels else np.zeros((len(some), 0))))
            if any(known != labels for known, _ in parts):
                raise Busy("the model's classes changed meanwhile. Ask again.")
            with replica.lock:
                remembered = model.rows(spread_over(model.forest.engine.memory.slots(), N_LABELLED))
            probabilities = np.concatenate([part for _, part in parts])
            for row in choose(model.features(vectors), probabilities, remembered, limit):
                ranked.append(ids[row])
                order = np.argsort(-probabilities[row], kind="stable")[:N_LIKELIEST]
                now[ids[row]] = {labels[c]: round(float(probabilities[row, c]), 12) for c in order}
        # What another trunk embedded cannot be compared, so it goes by how sure its answer was, and gets its share.
        rest = sorted(pool.keys() - set(ids), key=lambda id: (max(now[id].values(), default=0), id))
        places = {id: rank / n for some, n in ((ranked, len(ids)), (rest, len(rest))) for rank, id in enumerate(some)}
        chosen = sorted(places, key=places.__getitem__)[:limit]
        return {
            "predictions": [_shown(replica, id, pool[id], now[id]) for id in chosen],
            "waiting": replica.store.count_waiting(replica.name),
        }


def _comparable(replica: Replica, trunk: str, pool: dict[str, Served]) -> tuple[list[str], np.ndarray]:
    """The predictions that today's head can take, and its inputs."""
    if replica.spec.backbone:
        found = {id: served.vector for id, served in pool.items() if served.trunk == trunk and len(served.vector)}
        return list(found), np.array(list(found.values()), float)
    schema, inputs = replica.schema, {}
    for id, served in pool.items() if schema.columns else ():
        with suppress(InvalidInput):
            schema.check_for_prediction(given := parse_features(served.fields.get("features", served.vector)))
            inputs[id] = given
    return list(inputs), schema.rows(list(inputs.values()))


def _shown(replica: Replica, id: str, served: Served, probabilities: dict[str, float]) -> Reply:
    about = {"served": served.label, "predicted_at": served.at, "metadata": served.fields["metadata"]}
    features = {} if replica.spec.backbone else {"features": _features_of(served) or None}
    return {"id": id, "label": next(iter(probabilities), None), "probabilities": probabilities, **about, **features}
