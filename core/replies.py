"""All that the service answers. The code is checked against these types, and the OpenAPI document is made of them."""

from typing import Any, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from .records import Label
from .spec import ModelSpec


@with_config(ConfigDict(use_attribute_docstrings=True, extra="forbid"))
class _Reply(TypedDict):
    pass


class Problem(_Reply):
    detail: str
    """Names the field, what arrived, and the fix."""


class Health(_Reply):
    status: Literal["ok"]


# Samples


class Accepted(_Reply):
    accepted: int
    learned: bool
    """Whether this process's predictions already reflect the samples."""
    warnings: NotRequired[list[str]]
    """Only if a new label looks like another, or a label has replaced a sample's content."""


class Changed(_Reply):
    changed: int
    """How many samples."""
    learned: bool


class DeletedSamples(_Reply):
    deleted: int
    """How many of the remembered samples. Queued ones that match go too."""
    learned: bool
    rebuilding: bool
    """Trees had been discarded over these samples, and are being grown again."""
    restored: NotRequired[int]
    """Samples that the model had before this batch. They stay, with the label and metadata that they had."""
    predictions: NotRequired[int]
    """Waiting predictions with this metadata, which are dropped too."""
    warnings: NotRequired[list[str]]
    """Only if the model has evicted samples, which count in its leaves until it is rebuilt."""


class Erased(_Reply):
    samples: int
    """How many of those that were learnt. Queued ones that match go too."""
    predictions: int
    dead_letters: int
    erased: bool
    """Whether no trace of them is left."""
    reason: NotRequired[str]
    """Why some is left. Calling again is safe."""


class Comparison(_Reply):
    """Of a file with a model. Its rows are named by the ids that they came with."""

    new: int
    changed: int
    known: int
    ids: dict[str, str]
    """For the rows that must be pushed under another id than they came with."""
    replaces: dict[str, str]
    """For edited rows, the ids of their old selves."""
    absent: list[str]
    """The ids of the samples that came from this file, and are no longer in it."""


class RememberedSample(_Reply):
    id: str
    """For a sample that was pushed without one, "@" and its position."""
    label: Label
    text: NotRequired[str]
    """If it has any. Several columns of text are joined by line breaks."""
    regions: NotRequired[list[list[float]]]
    """Where its defect is, if that was given."""
    metadata: dict[str, Any]
    weight: float
    group: str | None
    pinned: bool
    learned_at: int | None
    """In seconds since 1970."""


class WholeSample(RememberedSample):
    features: NotRequired[dict[str, Any] | list[Any]]
    """As they were given. For an image or a text alone, the vector that the backbone made of it."""


class SamplePage(_Reply):
    samples: list[RememberedSample]
    total: int
    """How many match."""
    next: int | None
    """The `start` of the next page, if there is one."""


class SuspectSample(RememberedSample):
    support: float
    """The probability that the model would give its label, had it not learnt it. For a number: of so large an error."""
    suggested: Label
    suggested_support: float | None


class Suspects(_Reply):
    suspects: list[SuspectSample]


# Predictions


class SimilarSample(RememberedSample):
    shared_leaves: float
    """The share of the trees that put it in the same leaf."""


class Reasons(_Reply):
    samples: list[SimilarSample]
    features: NotRequired[dict[str, float]]
    """What each named feature adds to the likeliest class's probability, or to the value."""
    parts: NotRequired[dict[str, float]]
    """The same for each part of a mixed sample: "image", each text by its name, and "columns" for the rest."""
    baseline: NotRequired[float]
    """That probability less the contributions."""


class Region(_Reply):
    box: list[float]
    """Left, top, right and bottom, as shares of the image."""
    score: float


class Prediction(_Reply):
    """Of a class it has `label`, of a number `value` and `interval`, and of several labels `labels`."""

    id: NotRequired[str]
    """Only if the request had one, or `keep` gave it one."""
    label: NotRequired[str | None]
    """Null if the model abstains, or has learnt nothing."""
    labels: NotRequired[list[str]]
    """Those that reach their thresholds, likeliest first."""
    probabilities: NotRequired[dict[str, float]]
    """Likeliest first."""
    value: NotRequired[float | None]
    """Null if the model abstains, or has learnt nothing."""
    interval: NotRequired[list[float] | None]
    """Its two ends. Null while there are too few samples to promise the coverage."""
    score: NotRequired[float | None]
    """Under inspection: how odd its oddest spot is. Above 1 it is a defect."""
    regions: NotRequired[list[Region]]
    """Where a defect is, worst first."""
    map: NotRequired[list[list[float]]]
    """With `map`: rows of scores that cover the image."""
    nearest_good: NotRequired[str]
    """With `reasons`: the id of the good sample that it resembles most."""
    note: NotRequired[str]
    """Why there is no interval, why it is passed to a person, that it is a guess, or what cannot be promised yet."""
    generation: int
    abstained: NotRequired[bool]
    """Only if the model has `abstain` set."""
    audit: NotRequired[bool]
    """Whether it is answered and also picked for a check. Only under `max_error` or `min_recall`."""
    novelty: NotRequired[float]
    """From 0 to 1: how unlike the remembered samples it is."""
    reasons: NotRequired[Reasons]
    kept: NotRequired[Literal[False]]
    """Only if the store could not take it to wait for a label."""


class Predictions(_Reply):
    predictions: list[Prediction]


class WaitingPrediction(_Reply):
    id: str
    label: str | None
    """The likeliest now."""
    probabilities: dict[str, float]
    labels: NotRequired[list[str]]
    value: NotRequired[float | None]
    interval: NotRequired[list[float] | None]
    served: Label | None
    """The label that the prediction gave."""
    audit: NotRequired[Literal[True]]
    """It was answered, and picked at random for a check."""
    text: NotRequired[str]
    has_image: NotRequired[bool]
    """Only for a mixed model."""
    predicted_at: float
    metadata: dict[str, Any]
    features: NotRequired[dict[str, Any] | list[Any] | None]


class Review(_Reply):
    predictions: list[WaitingPrediction]
    waiting: int
    """How many predictions wait for a label in all."""


class UnlabelledPage(_Reply):
    samples: list[WaitingPrediction]
    total: int
    """How many match."""
    next: int | None
    """The `start` of the next page, if there is one."""


class Group(_Reply):
    size: int
    new: bool
    """Whether it is tight, and far from the labelled samples, as a class that nobody has labelled would be."""
    label: str | None
    """The likeliest class."""
    words: list[str]
    """That its texts have more often than the others."""
    typical: list[WaitingPrediction]
    ids: list[str]
    """Up to 1,000 of its members, most typical first, and without the strays."""
    strays: int
    """Members that lie at its edge, or that the model takes for another class."""


class Groups(_Reply):
    groups: list[Group]
    """New ones first, and then the largest."""
    waiting: int
    grouped: int
    """How many of those it has sorted. After a tuning round it embeds a pile again, and more of it at each request."""


class Dismissed(_Reply):
    dismissed: str


# Quality


class ClassScores(_Reply):
    precision: float | None
    recall: float | None
    support: int
    """How many of the scored samples have this label."""


class RecallPoint(_Reply):
    threshold: float
    precision: float
    recall: float


class ClassQuality(ClassScores):
    remembered: int
    f1: NotRequired[float | None]
    """Only for several labels."""
    threshold: NotRequired[float]
    """The one in force, if it has one."""
    average_precision: NotRequired[float | None]
    """The area under its curve, on the last 2,000 labels."""
    curve: NotRequired[list[RecallPoint]]
    """What each threshold would have given, at every tenth of recall."""


Reason = Literal["drift", "new_class", "new_generation", "unanswered_audits", "too_few_labels", "too_many_mistakes"]


class AutomationPoint(_Reply):
    max_error: float | None
    share: float
    """Of the latest predictions, those that it would now decide alone."""
    error: float | None
    """The estimated share of those that are wrong. For several labels, that of the worst label."""
    error_bound: float | None
    """The error is below this, with 90% confidence."""


class Automation(AutomationPoint):
    reason: Reason | None
    """Why it decides less than it might."""
    note: str | None
    """The same in words."""
    passed: int
    """Predictions that were passed to a person, and wait."""
    audits: int
    """Audits that wait."""
    curve: list[AutomationPoint]
    """What other values of `max_error` would give."""


class MoreLabels(_Reply):
    help: bool | None
    """Whether the last doubling of the labels lowered the error. Null while that cannot be told."""
    error_before: float | None
    """The share of wrong answers, or a number's mean absolute error, over the doubling before the last."""
    error_now: float | None


class ShiftedColumn(_Reply):
    name: str
    shift: float
    """The share of the inputs that would have to change for it to look as before."""


class Traffic(_Reply):
    """Of the latest predictions of the process that answers, without their labels."""

    predictions: int
    accuracy: float | None
    """Estimated from how sure the model is of them. Only for classes."""
    accuracy_interval: list[float] | None
    unfamiliar: bool
    """Whether they are unlike the remembered samples."""
    columns: list[ShiftedColumn]
    """Where, largest first. A text or an image counts as one."""
    note: str


class HistoryPoint(_Reply):
    sample: int
    accuracy: NotRequired[float]
    """Over the 100 samples up to that one."""
    error: NotRequired[float]
    """For a number, in its place: the mean absolute error."""


class DriftEvent(_Reply):
    sample: int
    at: int | None
    """In seconds since 1970."""
    accuracy_before: NotRequired[float]
    accuracy_after: NotRequired[float]
    error_before: NotRequired[float]
    """For a number, in place of accuracy: the mean absolute error."""
    error_after: NotRequired[float]


class QualityReport(_Reply):
    samples: int
    """How many labels the figures cover."""
    accuracy: float | None
    """For classes, an estimate of how often it is right now. For several labels, how often all were right."""
    accuracy_interval: NotRequired[list[float] | None]
    """The estimate's 95% range by chance alone. Only for classes, as are the next two."""
    baseline_accuracy: NotRequired[float | None]
    """Of always giving the commonest class."""
    scored_accuracy: NotRequired[float | None]
    """The share of those labels whose answer was right, as served or as predicted just before each was learnt."""
    automation: NotRequired[Automation]
    more_labels: NotRequired[MoreLabels]
    traffic: NotRequired[Traffic | None]
    """Null until there have been 100 predictions."""
    classes: dict[str, ClassQuality]
    confusion: dict[str, dict[str, int]] | None
    """Counts by label, then by prediction. Null unless the task is classification."""
    note: NotRequired[str]
    """What does not apply to this task."""
    macro_f1: NotRequired[float | None]
    micro_f1: NotRequired[float | None]
    rmse: NotRequired[float | None]
    mae: NotRequired[float | None]
    r2: NotRequired[float | None]
    wild_labels: NotRequired[int]
    """For a number, how many more labels were so far off that they were taken for typos. No figure counts them."""
    coverage: NotRequired[float | None]
    """The share of the true values that lay in the intervals that were served, or else in their 90% intervals."""
    baseline_rmse: NotRequired[float | None]
    """Of always giving the mean of these true values."""
    pairs: NotRequired[list[list[float]]]
    """The latest true values, each with its prediction."""
    history: list[HistoryPoint]
    drifts: list[DriftEvent]
    """The last times that accuracy fell, newest first."""


# Label Studio


class StudioModel(_Reply):
    model_version: str
    """It changes whenever the model does."""


class PreAnnotations(_Reply):
    results: list[dict[str, Any]]
    """For each task its `result`, `score` and `model_version`."""


# Tuning


class _Figures(_Reply):
    loss: float | None
    """The mean since the regrowth before."""
    strength: float | None
    """The trees' mean margin on held-out samples."""
    correlation: float | None
    """Between two trees' margins."""
    error_bound: float | None
    """Breiman's: correlation * (1 - strength**2) / strength**2"""


class Regrowth(_Figures):
    trained: str
    """What had been trained when these trees were grown: "nothing", or the depth."""
    accuracy: float
    """On held-out samples."""


class Outcome(_Figures):
    promoted: bool
    pending: bool
    """The candidate passed the gate, and waits for approval."""
    generation: int
    """The one that serves now."""
    reason: str
    depth: str | None
    """What was trained."""
    accuracy_before: float | None
    """On held-out samples, if the round got as far as the gate. R² for a number, macro F1 for several labels."""
    accuracy_after: float | None
    seconds: float


class Requested(_Reply):
    requested: Literal[True]


class FinishedRound(Outcome):
    action: Literal["tune", "rollback", "approve", "reject", "rebuild", "erase", "probation"]
    automatic: bool
    regrowths: list[Regrowth]
    finished_at: float
    """In seconds since 1970."""


class RunningRound(_Reply):
    action: Literal["tune", "rollback", "approve", "rebuild", "erase", "probation"]
    started_at: float
    regrowths: list[Regrowth]


class Rounds(_Reply):
    running: RunningRound | None
    rounds: list[FinishedRound]


GenerationState = Literal["pending", "serving", "kept"]


class KeptGeneration(_Reply):
    generation: int
    state: GenerationState
    backbone: str | None
    depth: str | None
    """What its round trained."""
    scales: list[int]
    accuracy: float | None
    """On held-out samples, at the gate."""
    restores: int | None
    """The generation that it rolled back to."""
    created_at: float | None


class KeptGenerations(_Reply):
    generations: list[KeptGeneration]


# Models

TuningPhase = Literal["idle", "queued", "running", "awaiting_approval"]


class Status(ModelSpec):
    """A model's settings, and how it is doing."""

    model_config = ConfigDict(json_schema_extra=None, json_schema_serialization_defaults_required=True)

    name: str
    samples_learned: int
    """Distinct samples, less the deleted: an id that is sent again counts once."""
    samples_remembered: int
    """Those that are still in memory."""
    classes: list[str]  # type: ignore[assignment]
    """Those that it has learnt, and those that it was given by name."""
    descriptions: dict[str, str] = Field(default_factory=dict)
    """Of those that it was given by name. One without a description has ""."""
    features: list[str] | None
    """The names, in the order that a list of values must have."""
    n_features: int | None
    formats: dict[str, dict[str, str]] | None
    """How columns were first written: `unit`, `decimal` mark, what is `first` in a date. Null without types."""
    renamed: dict[str, str]
    """Old names of classes. A label that comes under one is taken for the class that it now stands for."""
    warnings: list[str]
    """Why the data may not work."""
    generation: int
    """0 until tuning first promotes a candidate."""
    lag: int
    """Samples that are stored but not yet learnt by this process."""
    accuracy: float | None
    """As in `quality`, and so are the next two. Null for a number."""
    accuracy_interval: list[float] | None = None
    baseline_accuracy: float | None = None
    rmse: float | None = None
    """On the last 1,000 labels, for a number."""
    macro_f1: float | None = None
    """On the same samples, for several labels."""
    parts: list[str] = Field(default_factory=list)
    """What it embeds: "image", and each text by its name."""
    discards: int
    """Trees discarded in this generation."""
    waiting: int
    """Predictions and unlabelled samples that wait for a label."""
    new_groups: int = 0
    """Groups of those that look like no class that it knows. It is worked out now and then, and by `…/groups`."""
    displaced: int = 0
    """Predictions that gave way to newer ones before their label came."""
    dead_letters: int
    """How many stream entries have ever been refused."""
    last_dead_letter: str | None
    """Why the last one was refused."""
    trimmed: int
    """Stream entries that a producer removed, as with MAXLEN, before they were learnt. They are lost."""
    last_tuning: Outcome | None
    tuning_state: TuningPhase
    error: str | None
    """Why the model is not learning, if it is not. Its samples stay queued."""


class Statuses(_Reply):
    models: list[Status]


class DeletedModel(_Reply):
    deleted: str


# Dead letters


class DeadLetter(_Reply):
    id: str
    reason: str
    position: str
    """The entry's id on the samples stream."""
    bytes: int
    fields: dict[str, str]
    """Those that are text. A list gives the first 200 bytes of each."""
    base64: NotRequired[dict[str, str]]
    """The other fields. A list leaves them out."""


class DeadLetterPage(_Reply):
    dead_letters: list[DeadLetter]
    next: str | None
    """The `start` of the next page, if there is one."""


class Replayed(_Reply):
    replayed: int


class Discarded(_Reply):
    discarded: int


# The Open Inference Protocol


class InferenceProblem(_Reply):
    error: str


class ServerMetadata(_Reply):
    name: str
    version: str
    extensions: list[str]


class Liveness(_Reply):
    live: bool


class Readiness(_Reply):
    name: NotRequired[str]
    ready: bool


class TensorMetadata(_Reply):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(_Reply):
    name: str
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class OutputTensor(TensorMetadata):
    data: list[Any]


class InferenceParameters(_Reply):
    generation: int


class InferenceResult(_Reply):
    model_name: str
    parameters: InferenceParameters
    id: NotRequired[str]
    outputs: list[OutputTensor]
