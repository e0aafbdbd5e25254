"""Adding reasons and novelty to predictions."""

import numpy as np

from liveforest.data.samples.inputs import Input, Kept
from liveforest.data.samples.parts import IMAGE
from liveforest.data.schemas.preprocessing import untagged
from liveforest.encoders.head import widened
from liveforest.encoders.recipe import key_of
from liveforest.encoders.samples import Encoder
from liveforest.errors import InvalidInput
from liveforest.limits import COVERAGE
from liveforest.model.insight.novelty import novelties
from liveforest.model.insight.reasons import contributions, n_walks, similar_samples
from liveforest.model.view import Answers, ModelView
from liveforest.replies import Prediction, Reasons
from liveforest.spec import MIXED
from liveforest.store.originals import read_originals
from liveforest.workers.reading.replica import Replica

from .predictions import Predicted
from .samples import shown_with_texts


def add_novelty(predicted: Predicted) -> None:
    predictions, vectors, view = predicted.predictions, predicted.vectors, predicted.view
    if any("novelty" not in each for each in predictions):
        scores = novelties(view, vectors, predictions) if view else np.ones(len(predictions))
        for prediction, score in zip(predictions, scores.round(9).tolist(), strict=True):
            prediction["novelty"] = score


def add_nearest_good(answers: Answers) -> None:
    for prediction, located in zip(answers.predictions, answers.looked.located if answers.looked else (), strict=False):
        if located.nearest_good:
            prediction["nearest_good"] = located.nearest_good


def inspected(replica: Replica, file: bytes, device: str) -> Prediction:
    """What the model now says of a stored image. It counts as no prediction."""
    view, spec = replica.view, replica.spec.model_copy(update={"abstain": None})
    if not view.task.target.is_located:
        raise InvalidInput(f"maps are for the task inspection, which model {replica.name!r} does not have.")
    encoder, inputs = Encoder(spec, view.trunk, device), [Input(parts={IMAGE: Kept(file)})]
    answers = view.answers(encoder.encode(view.schema, inputs), spec, COVERAGE, encoder.patches(view.schema, inputs))
    answers.add_maps()
    add_nearest_good(answers)
    return answers.predictions[0]


def add_reasons(predicted: Predicted) -> None:
    answers, encoder, vectors, replica, view = predicted
    add_nearest_good(answers)
    for prediction, vector in zip(answers.predictions, vectors, strict=True):
        prediction["reasons"] = {"samples": []}
        if replica and view and view.has_learnt:
            similar = similar_samples(view, vector)
            listed = zip(shown_with_texts(replica, [record for record, _ in similar]), similar, strict=True)
            prediction["reasons"] = {"samples": [{**sample, "shared_leaves": share} for sample, (_, share) in listed]}
            if view.schema.columns.named or view.schema.input == MIXED:
                label = next(iter(prediction.get("probabilities", ())), None)  # even where the model abstains
                _add_contributions(prediction["reasons"], replica, view, encoder, vector, label)


def _add_contributions(
    reasons: Reasons, replica: Replica, view: ModelView, encoder: Encoder, vector: np.ndarray, label: str | None
) -> None:
    """To the label's probability or, if there is none, to the value."""

    def outcome(vectors: np.ndarray) -> np.ndarray:
        labels, estimates = view.estimates(vectors)
        column = 0 if label is None else labels.index(label) if label in labels else estimates.shape[1]
        return estimates[:, column] if column < estimates.shape[1] else np.zeros(len(vectors))

    schema, players = view.schema, np.full(len(vector), -1)
    spans = [span for span in encoder.spans(schema) if span[1] <= len(vector)]
    for player, (start, end) in enumerate(spans):
        players[start:end] = player
    n_plain = np.count_nonzero(players < 0)
    players[players < 0] = len(spans) + (schema.columns.feature_columns()[:n_plain] if schema.columns.named else 0)
    others = _some_remembered(replica, view, len(vector), n_walks(players.max() + 1) // (1 + 3 * bool(spans)))
    values = [float(f"{each:.10g}") for each in contributions(outcome, vector, others, players)]
    parts = dict(zip((part.name for part in schema.parts), values[: len(spans)], strict=False))
    plain = values[len(spans) :]
    if schema.columns.named:
        texts = {name: value for name, value in parts.items() if name in schema.columns.types}
        reasons["features"] = _largest_first(dict(zip(schema.columns.names, plain, strict=False)) | texts)
    if spans:
        reasons["parts"] = _largest_first(parts | ({"columns": sum(plain)} if plain else {}))
    reasons["baseline"] = float(f"{outcome(vector[None])[0] - sum(values):.10g}")


def _largest_first(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda pair: -abs(pair[1])))


def _some_remembered(replica: Replica, view: ModelView, width: int, most: int) -> np.ndarray:
    """As they were pushed. Once a head is tuned, only the store has that."""
    with view.unchanging() as now:
        _, rows, numbers = now.random_rows(max(1, most))
        records = list(now.records(numbers))
    if not len(view.head.columns):
        return widened(rows, width)[:, :width]
    originals = filter(None, read_originals(replica.store.originals, replica.name, records))
    usable = [each for each in originals if untagged(each.trunk) == key_of(view.trunk)]
    return np.array([widened(original.vector[None], width)[0, :width] for original in usable])
