"""What the latest predictions say without their labels."""

import threading
from collections import deque
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.encoders.head import widened
from liveforest.encoders.samples import Encoder
from liveforest.model.automation.answer_log import CHANCE, SAMPLE, STATE, State, sample_keys
from liveforest.model.automation.assessment import Assessment
from liveforest.model.insight.accuracy import on_answers
from liveforest.model.insight.unfamiliar import LEAST_ROWS, shifted_columns
from liveforest.model.view import ModelView
from liveforest.replies import ShiftedColumn, Traffic

N_LATEST, N_COMPARED, N_NAMED = 400, 1500, 10  # predictions, remembered samples, and columns in the report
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
    """What was passed on is mostly hard, and so is thinned until it is as rare as it was in the traffic."""
    _, x, numbers = view.random_rows(N_COMPARED)
    audited = assessment.rows[assessment.rows[:, STATE] == State.AUDITED]
    if not len(audited):
        return x
    rows, keys = assessment.rows, np.array(sample_keys(view.records(numbers)))
    weight_of = dict(zip(rows[:, SAMPLE].tolist(), assessment.weights(rows).tolist(), strict=True))
    weights = np.array([weight_of.get(key, 0) for key in keys.tolist()])
    return np.asarray(x[np.random.default_rng(0).random(len(x)) < weights * np.median(audited[:, CHANCE])])


def _unfamiliar(view: ModelView, encoder: Encoder, vectors: np.ndarray, assessment: Assessment) -> list[ShiftedColumn]:
    remembered, schema = _usual_rows(view, assessment), view.schema
    latest, width = widened(view.features(vectors), remembered.shape[1]).copy(), remembered.shape[1]
    spans = ((0, width),) if encoder.lone else tuple(span for span in encoder.spans(schema) if span[1] <= width)
    names = np.full(width, "", object)
    for (start, end), name in zip(spans, [*(part.name for part in schema.parts), encoder.spec.input], strict=False):
        names[start:end] = name
    plain = [schema.columns.names[i] if schema.columns.named else str(i) for i in schema.columns.feature_columns()]
    places = np.flatnonzero(names == "")[: len(plain)]
    names[places] = plain[: len(places)]
    dates = {name for name, column in schema.columns.types.items() if column.type == "date"}
    is_left_out = np.isin(names, ["", *dates])  # Time always moves on.
    remembered[:, is_left_out] = latest[:, :width][:, is_left_out] = 0
    shifts = {names[each.start]: each.size for each in shifted_columns(remembered, latest[:, :width], spans)[::-1]}
    return [{"name": name, "shift": round(shifts[name], 3)} for name in sorted(shifts, key=lambda name: -shifts[name])]
