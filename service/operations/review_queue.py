"""Predictions that wait for a label: keeping them, ranking them for review, and making samples of them."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from liveforest.data.items import parse_content
from liveforest.data.metadata import as_object, parse_metadata
from liveforest.data.samples import Input, Sample, each_sample, make_sample, parse_text
from liveforest.data.schema import Schema
from liveforest.encoders.base import Encoder
from liveforest.encoders.head import widened
from liveforest.encoders.kinds import ENCODERS, encoder_of
from liveforest.encoders.recipe import key_of
from liveforest.errors import Busy, InvalidInput, NotFound
from liveforest.model.insight.review import N_LABELLED, N_POOLED, most_worth_labelling
from liveforest.model.tasks.classification import likeliest, ranked
from liveforest.model.view import ModelView
from liveforest.replies import Review, WaitingPrediction
from liveforest.store.formats.predictions import Served, read_served, write_served
from liveforest.store.streams import Waiting
from liveforest.workers.replica import Replica
from liveforest.workers.runtime import Runtime

from .predictions import Predicted

N_LIKELIEST = 5
AT_ONCE = 250  # read from the store, or predicted from one frame


def _details_of(item: Mapping[str, Any]) -> dict[str, Any]:
    """What a request's sample passes on to the one that its label will make."""
    details: dict[str, Any] = {"metadata": as_object(parse_metadata(item.get("metadata")))}
    with suppress(InvalidInput):  # A group that is no valid text is left out, and the prediction answered.
        details["group"] = parse_text("group", item.get("group"))
    return details


def as_waiting(
    predicted: Predicted, inputs: Sequence[Input], items: Sequence[Mapping[str, Any]], may_push: bool
) -> list[Waiting]:
    predictions, encoder, vectors, replica, _ = predicted

    def one(i: int) -> Waiting:
        given = inputs[i]  # A model with no sample yet takes any kind.
        kept = ENCODERS[given.kind](encoder.spec, encoder.recipe, encoder.device).keep(given, items[i], vectors[i])
        served = Served(
            label=predictions[i]["label"],
            likeliest=likeliest(predictions[i]["probabilities"], N_LIKELIEST),
            at=time.time(),
            fields=_details_of(items[i]) | ({"features": kept.features} if kept.features else {}),
            trunk=key_of(encoder.recipe),
            vector=kept.vector,
            digest=(replica.view.schema.read(given) if replica else given).digest(),
            may_push=may_push,
        )
        return Waiting(write_served(served), kept.file)

    return each_sample(range(len(inputs)), one)


def labelled(id: str, waiting: Waiting, label: str) -> tuple[Sample, dict[str, Any]]:
    """The sample that a label makes of a prediction, and the item that a request would hold for it."""
    served = read_served(waiting.summary)
    item = served.fields | served.kept(waiting.file).content() | {"id": id, "label": label}
    return make_sample(parse_content(item), item, served.label or ""), item


def is_remembered(view: ModelView, id: str, served: Served) -> bool:
    """Whether the same content is a sample under the same id, so that a label for it is a correction."""
    record = view.find(id)
    return record is not None and record.digest == served.digest


class ReviewQueue:
    def __init__(self, runtime: Runtime) -> None:
        self._catalog, self._device = runtime.catalog, runtime.settings.device
        self._life_s, self._max_bytes = runtime.settings.waiting_life_s, int(runtime.settings.max_waiting_mb * 1e6)

    def keep(self, name: str, replica: Replica | None, items: dict[str, Waiting]) -> None:
        store = replica.store if replica else self._catalog.look(name).store
        if not self._max_bytes or store.registry.is_nearly_full(name, replica.view.nbytes if replica else 0):
            raise Busy("there is no room for predictions to wait.")
        store.waiting.keep(name, items, self._life_s, self._max_bytes)

    def read(self, replica: Replica, ids: Sequence[str], files: bool) -> dict[str, Waiting]:
        """Those that are there and still in their time."""
        found: dict[str, Waiting] = {}
        for start in range(0, len(ids), AT_ONCE):
            found |= replica.store.waiting.read(replica.name, ids[start : start + AT_ONCE], files)
        oldest = time.time() - self._life_s
        return {id: each for id, each in found.items() if read_served(each.summary).at > oldest}

    def drop(self, replica: Replica, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), AT_ONCE):
            replica.store.waiting.drop(replica.name, ids[start : start + AT_ONCE])

    def dismiss(self, replica: Replica, id: str) -> None:
        if not replica.store.waiting.drop(replica.name, [id]):
            raise NotFound(f"model {replica.name!r} has no waiting prediction {id[:80]!r}.")

    def review(self, replica: Replica, limit: int) -> Review:
        view, pool = replica.view, self._pool(replica)
        encoder = encoder_of(replica.spec, view.trunk, self._device)
        recalled = {id: encoder.recall(replica.view.schema, served.kept(), served.trunk) for id, served in pool.items()}
        vectors = {id: vector for id, vector in recalled.items() if vector is not None}
        best = _best_to_label(view, vectors, limit) if vectors else {}
        # What another trunk embedded cannot be compared, so it goes by how sure its answer was, and gets its share.
        rest = sorted(pool.keys() - vectors, key=lambda id: (max(pool[id].likeliest.values(), default=0), id))
        places = {id: rank / len(vectors) for rank, id in enumerate(best)}
        places |= {id: rank / len(rest) for rank, id in enumerate(rest)}
        chosen = sorted(places, key=places.__getitem__)[:limit]
        return {
            "predictions": [
                _shown(encoder, replica.view.schema, id, pool[id], best.get(id, pool[id].likeliest)) for id in chosen
            ],
            "waiting": replica.store.waiting.count(replica.name),
        }

    def _pool(self, replica: Replica) -> dict[str, Served]:
        """The newest that wait. Those that have been pushed as samples since are dropped."""
        ids = list(replica.store.waiting.newest(replica.name, N_POOLED))
        pool = {id: read_served(each.summary) for id, each in self.read(replica, ids, files=False).items()}
        labelled_since = {id for id, served in pool.items() if is_remembered(replica.view, id, served)}
        self.drop(replica, list(labelled_since))
        return {id: served for id, served in pool.items() if id not in labelled_since}


def _best_to_label(view: ModelView, vectors: dict[str, np.ndarray], limit: int) -> dict[str, dict[str, float]]:
    """Ids, best first, with what the model now finds likeliest for each."""
    ids, width = list(vectors), max(map(len, vectors.values()))  # A column may have come meanwhile.
    x = np.concatenate([widened(vector[None], width) for vector in vectors.values()])
    parts = [view.estimates(x[start : start + AT_ONCE]) for start in range(0, len(x), AT_ONCE)]
    labels = parts[0][0]
    if any(known != labels for known, _ in parts):
        raise Busy("the model's classes changed meanwhile. Ask again.")
    estimates, remembered = np.concatenate([part for _, part in parts]), view.spread_rows(N_LABELLED).x
    rows = most_worth_labelling(view.features(x), estimates, view.doubt(estimates), remembered, limit)
    return {ids[row]: likeliest(ranked(labels, estimates[row]), N_LIKELIEST) for row in rows}


def _shown(
    encoder: Encoder, schema: Schema, id: str, served: Served, probabilities: dict[str, float]
) -> WaitingPrediction:
    shown: WaitingPrediction = {
        "id": id,
        "label": next(iter(probabilities), None),
        "probabilities": probabilities,
        "served": served.label,
        "predicted_at": served.at,
        "metadata": served.fields["metadata"],
    }
    if not encoder.has_trunk:
        features = served.kept().content()["features"] or None
        shown["features"] = schema.shown(features) if isinstance(features, dict) else features
    return shown
