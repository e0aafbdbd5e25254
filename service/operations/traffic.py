"""What the latest predictions say without their labels."""

import threading
from collections import deque
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.encoders.head import widened
from liveforest.encoders.samples import Encoder
from liveforest.model.automation.answer_log import CHANCE, SAMPLE, STATE, State, sample_keys
from liveforest.model.automation.assessment import Assessment
from liveforest.model.gate import is_held_out
from liveforest.model.insight.accuracy import on_answers
from liveforest.model.insight.unfamiliar import LEAST_ROWS, shifted_columns
from liveforest.model.view import ModelView
from liveforest.records import Spans
from liveforest.replies import ShiftedColumn, Traffic

N_LATEST, N_NAMED = 400, 10  # predictions, and columns in the report
N_DRAWN, N_COMPARED = 5000, 1500  # remembered samples
NOTE = "These figures see only the inputs. If the same inputs have come to need other labels, only labels can show it."


class _Latest:
    def __init__(self) -> None:
        self.rows = deque[tuple[np.ndarray, float]](maxlen=N_LATEST)  # each with its largest estimate, as served
        self.lock = threading.Lock()
        self.n_batches = 0
        self.report: tuple[object, Traffic] | None = None  # with what it was made from


_latest = WeakKeyDictionary[ModelView, _Latest]()  # A view is of one generation, and so are these vectors.


def note_traffic(view: ModelView, vectors: np.ndarray, estimates: np.ndarray) -> None:
    """Of a large batch, some from all over it."""
    latest = _latest.get(view) or _latest.setdefault(view, _Latest())
    some = slice(None, None, -(-len(vectors) // N_LATEST) or 1)
    with latest.lock:
        latest.rows.extend(zip(vectors[some].copy(), estimates[some].max(axis=1, initial=0), strict=True))
        latest.n_batches += 1


def traffic_report(view: ModelView, encoder: Encoder, assessment: Assessment) -> Traffic | None:
    latest = _latest.get(view)
    if not latest or len(latest.rows) < LEAST_ROWS or not view.has_learnt:
        return None
    seen = latest.n_batches, view.cursor
    if latest.report and latest.report[0] == seen:
        return latest.report[1]
    with latest.lock:
        vectors, confidence = zip(*latest.rows, strict=True)
    width = max(map(len, vectors))
    x = np.concatenate([widened(each[None], width) for each in vectors])
    with view.unchanging() as now:
        columns = _unfamiliar(now, encoder, x, assessment)
    estimate = on_answers(assessment.checked, np.array(confidence)) if view.task.target.is_exclusive else None
    report: Traffic = {
        "predictions": len(x),
        "accuracy": estimate and round(estimate.accuracy, 4),
        "accuracy_interval": estimate and [round(end, 4) for end in estimate.interval],
        "unfamiliar": bool(columns),
        "columns": columns[:N_NAMED],
        "note": NOTE,
    }
    latest.report = seen, report
    return report


def _usual_rows(view: ModelView, assessment: Assessment) -> np.ndarray:
    """Remembered samples that look as the traffic did when they came.

    What was passed on is mostly hard, and so is thinned. What a trunk was trained on lies unusually close together.
    """
    rows, random = assessment.latest, np.random.default_rng(0)
    audited = rows[rows[:, STATE] == State.AUDITED]
    with view.contents() as contents:
        slots = random.permutation(contents.slots()[-len(rows) :] if len(audited) else contents.slots())[:N_DRAWN]
        records = list(contents.records.of(contents.numbers[slots]))
        chances = np.array([not view.trunk or is_held_out(record) for record in records], float)
        if len(audited):
            weight_of = dict(zip(rows[:, SAMPLE].tolist(), assessment.weights(rows).tolist(), strict=True))
            chances *= [weight_of.get(key, 0) for key in sample_keys(records)]
            chances *= max(np.median(audited[:, CHANCE]), N_LATEST / max(1, chances.sum()))
        return contents.forest.rows(slots[random.random(len(slots)) < chances][:N_COMPARED])


def _names(view: ModelView, encoder: Encoder, width: int) -> tuple[np.ndarray, Spans]:
    """For each feature its column's or its part's name, or "" to leave it out, and where the parts are."""
    schema, head = view.schema, view.head
    parts, n_new = [*(part.name for part in schema.parts), encoder.spec.input], len(head.rotation)
    if encoder.lone or (len(head.columns) and not head.gain[0]):  # Such a head has mixed the columns.
        return np.full(width, parts[0], object), ((0, width),)
    names, spans = np.full(width, "", object), encoder.spans(schema)
    spans = tuple((n_new + start, n_new + end) for start, end in spans if n_new + end <= width)
    for (start, end), name in zip(spans, parts, strict=False):
        names[start:end] = name
    plain = [schema.columns.names[i] if schema.columns.named else str(i) for i in schema.columns.feature_columns()]
    places = np.flatnonzero(names == "")[n_new:][: len(plain)]
    names[places] = plain[: len(places)]
    dates = [name for name, column in schema.columns.types.items() if column.type == "date"]
    return np.where(np.isin(names, dates), "", names), spans  # Time always moves on.


def _unfamiliar(view: ModelView, encoder: Encoder, vectors: np.ndarray, assessment: Assessment) -> list[ShiftedColumn]:
    remembered = _usual_rows(view, assessment)
    names, spans = _names(view, encoder, width := remembered.shape[1])
    latest = widened(view.features(vectors), width)[:, :width]
    remembered, latest = (np.where(names == "", 0, x) for x in (remembered, latest))
    shifts = {names[each.start]: each.size for each in shifted_columns(remembered, latest, spans)[::-1]}
    return [{"name": name, "shift": round(shifts[name], 3)} for name in sorted(shifts, key=lambda name: -shifts[name])]
