"""Which of those that wait a person should label first, and how they are shown."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from liveforest.data.samples.inputs import PART_TYPES, Input, parse_features
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.samples import Encoder
from liveforest.errors import Busy
from liveforest.model.automation.answer_log import State, state_of
from liveforest.model.insight.review import N_LABELLED, N_POOLED, is_early, most_worth_labelling
from liveforest.model.tasks.classification import likeliest
from liveforest.model.view import ModelView
from liveforest.records import classes_of
from liveforest.replies import Prediction, Review, WaitingPrediction
from liveforest.spec import FEATURES, MIXED
from liveforest.store.catalog import Catalog
from liveforest.store.documents import SCHEMA
from liveforest.store.formats.predictions import Served
from liveforest.workers.reading.replica import Replica

from .backlog import backlog_of
from .review_queue import N_LIKELIEST, ReviewQueue, is_remembered
from .samples import text_of
from .waiting_index import WaitingIndex, as_rows, index_of, spread

N_ESTIMATED = 400
AT_ONCE = 250  # predicted from one frame


class Desk(NamedTuple):
    """What it takes to make sense of what waits for one model."""

    view: ModelView
    encoder: Encoder
    schema: Schema
    waiting: WaitingIndex

    @classmethod
    def of(cls, catalog: Catalog, replica: Replica, device: str) -> Self:
        view = replica.view
        schema = view.schema if view.schema.has_samples else catalog.look(replica.name, SCHEMA).schema
        return cls(view, Encoder(replica.spec, view.trunk, device), schema, index_of(replica))

    def vectors(self, pool: Mapping[str, Served], **patience: float) -> dict[str, np.ndarray]:
        return self.waiting.vectors(self.encoder, self.schema, pool, **patience)

    def estimates(self, x: np.ndarray) -> tuple[list[str], np.ndarray]:
        parts = [self.view.estimates(x[at : at + AT_ONCE], self.encoder.namer) for at in range(0, len(x), AT_ONCE)]
        if any(labels != parts[0][0] for labels, _ in parts):
            raise Busy("the model's classes changed meanwhile. Ask again.")
        return parts[0][0], np.concatenate([part for _, part in parts])

    def text_of(self, served: Served) -> str:
        features, schema = served.fields.get(FEATURES), self.schema
        parts = {type: served.fields[type] for type in served.fields.keys() & PART_TYPES}
        given = Input(parts=parts, cells=features if isinstance(features, dict) else None)
        if given.cells and not (schema.has_samples or schema.columns.texts):  # Some may be text.
            schema = schema.proposing([named := parse_features(given.cells)], [named], self.encoder.spec.input)
        return text_of(schema, given)

    def shown(self, pool: Mapping[str, Served], vectors: Mapping[str, np.ndarray]) -> list[WaitingPrediction]:
        """With what the model now says of each that has a vector."""
        known, now = {id: vectors[id] for id in pool if id in vectors}, dict[str, Prediction]()
        if known:
            spec = self.encoder.spec.model_copy(update={"abstain": None})
            now = dict(
                zip(known, self.view.answers(as_rows(known), spec, namer=self.encoder.namer).predictions, strict=True)
            )
        return [self._shown(id, served, now.get(id)) for id, served in pool.items()]

    def _shown(self, id: str, served: Served, now: Prediction | None) -> WaitingPrediction:
        probabilities, task = (
            likeliest(now.get("probabilities", {}), N_LIKELIEST) if now else served.likeliest,
            self.view.task,
        )
        shown: WaitingPrediction = {
            "id": id,
            "label": next(iter(probabilities), None) if task.target.is_exclusive else None,
            "probabilities": probabilities,
            "served": served.label,
            "predicted_at": served.at,
            "metadata": served.fields["metadata"],
        }
        if state_of(served.check) is State.AUDITED:
            shown["audit"] = True
        if "value" in (answer := now or task.no_answer()):
            shown["value"], shown["interval"] = answer["value"], answer["interval"]
        if "labels" in answer:
            shown["labels"] = answer["labels"] if now else classes_of(served.label or None)
        if text := self.text_of(served):
            shown["text"] = text
        if (features := served.fields.get(FEATURES)) or not self.encoder.spec.has_trunk:
            features = features or served.vector.tolist() or None
            shown["features"] = self.schema.columns.shown(features) if isinstance(features, dict) else features
        if self.encoder.spec.input == MIXED:
            shown["has_image"] = served.has_image
        return shown


class Ranker:
    def __init__(self, catalog: Catalog, queue: ReviewQueue, device: str) -> None:
        self._catalog, self._queue, self._device = catalog, queue, device

    def desk(self, replica: Replica) -> Desk:
        return Desk.of(self._catalog, replica, self._device)

    def review(self, replica: Replica, limit: int) -> Review:
        desk, (audits, pool) = self.desk(replica), self._pools(replica, limit)
        vectors = desk.vectors(pool) if len(audits) < limit else {}
        has_pile = any(each.is_unlabelled for each in pool.values())
        best = _best_to_label(desk, vectors, limit - len(audits), has_pile) if vectors else []
        # What another trunk embedded cannot be compared, so it goes by how sure its answer was, and gets its share.
        rest = [id for id in pool.keys() - vectors if not (vectors and pool[id].is_unlabelled)]
        rest.sort(key=lambda id: (max(pool[id].likeliest.values(), default=0), id))
        places = {id: rank / len(vectors) for rank, id in enumerate(best)}
        places |= {id: rank / len(rest) for rank, id in enumerate(rest)}
        chosen = audits | {id: pool[id] for id in sorted(places, key=places.__getitem__)[: limit - len(audits)]}
        return {"predictions": desk.shown(chosen, vectors), "waiting": replica.store.waiting.count(replica.name)}

    def estimates(self, replica: Replica, view: ModelView) -> tuple[list[str], np.ndarray]:
        """What the model now says of some that wait, spread over the newest, with the label of each column."""
        desk, ids = self.desk(replica)._replace(view=view), self._queue.ids(replica)[:N_POOLED]
        vectors = desk.vectors(desk.waiting.read(ids[:: len(ids) // N_ESTIMATED + 1]), patience_s=0)
        return desk.estimates(as_rows(vectors)) if vectors else ([], np.zeros((0, 0)))

    def _pools(self, replica: Replica, limit: int) -> tuple[dict[str, Served], dict[str, Served]]:
        """The oldest audits, and some of the rest. Under `max_error`, nobody need see what was decided alone."""
        ids, first = self._queue.ids(replica), dict[str, Served]()
        if replica.spec.has_rules:
            (backlog := backlog_of(replica)).read()
            audits, there = dict.fromkeys(backlog.audits()), set(ids)
            ids = [id for id in ids if id not in audits and not (replica.spec.max_error and backlog.was_alone(id))]
            first = dict(islice(self.pool(replica, [id for id in audits if id in there][:N_POOLED]).items(), limit))
        if len(first) >= limit:
            return first, {}
        # Of predictions the newest matter, but a pile may have come sorted.
        drawn = self.pool(replica, spread(ids, N_POOLED)) if len(ids) > N_POOLED else {}
        pile = {id: each for id, each in drawn.items() if each.is_unlabelled}
        return first, self.pool(replica, ids[: N_POOLED - len(pile) * 4 // 5]) | pile

    def pool(self, replica: Replica, ids: Sequence[str]) -> dict[str, Served]:
        """Those that have been pushed as samples since are dropped."""
        pool, view = index_of(replica).read(ids), replica.view
        known = [id for id, is_known in zip(pool, view.which_known(list(pool)), strict=True) if is_known]
        labelled_since = {id for id in known if is_remembered(view, id, pool[id])}
        self._queue.drop(replica, list(labelled_since))
        return {id: served for id, served in pool.items() if id not in labelled_since}


def _best_to_label(desk: Desk, vectors: dict[str, np.ndarray], limit: int, has_pile: bool) -> list[str]:
    ids, x, view = list(vectors), as_rows(vectors), desk.view
    (labels, estimates), remembered = desk.estimates(x), view.spread_rows(N_LABELLED).x
    doubt = view.doubt(estimates) if estimates.size else np.ones(len(x))
    classes = estimates if view.task.target.is_exclusive else np.zeros((len(x), 0))
    typical = has_pile and is_early(view.n_remembered, len(labels))
    spans = view.spans or desk.encoder.spans(desk.schema)
    return [
        ids[row] for row in most_worth_labelling(view.features(x), classes, doubt, remembered, limit, spans, typical)
    ]
