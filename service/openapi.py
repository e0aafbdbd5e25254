"""The replies as the OpenAPI document shows them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from liveforest.models import ModelSpec


class Problem(BaseModel):
    detail: str = Field(examples=["features has 3 values, but this model takes 4. Send 4 values."])


class Accepted(BaseModel):
    accepted: int = Field(examples=[2])
    learned: bool = Field(description="Whether this process's predictions already reflect the samples.")


class Deleted(BaseModel):
    deleted: int = Field(description="Of the remembered samples. Queued ones that match go too.")
    learned: bool
    rebuilding: bool = Field(description="Trees had been discarded over these samples, and are being grown again.")


class Sample(BaseModel):
    id: str = Field(description='"@" and its position, for one that was pushed without.')
    label: str
    metadata: dict[str, Any]
    weight: float
    group: str | None
    pinned: bool
    learned_at: int | None = Field(description="In seconds since 1970.")


class Samples(BaseModel):
    samples: list[Sample]
    total: int = Field(description="That match.")
    next: int | None = Field(description="The `start` of the next page, if there is one.")


class Suspect(Sample):
    support: float = Field(description="The share of its leaf-mates that have its label.")
    suggested: str
    suggested_support: float


class Suspects(BaseModel):
    suspects: list[Suspect]


class Similar(Sample):
    shared_leaves: float = Field(description="The share of the trees.")


class Reasons(BaseModel):
    samples: list[Similar]
    features: dict[str, float] | None = Field(None, description="What each adds to the likeliest class's probability.")
    baseline: float | None = Field(None, description="That probability less the contributions.")


class Unlabelled(BaseModel):
    id: str
    label: str | None = Field(description="The likeliest now.")
    probabilities: dict[str, float]
    served: str | None = Field(description="The label that the prediction gave.")
    predicted_at: float
    metadata: dict[str, Any]
    features: Any = None


class Review(BaseModel):
    predictions: list[Unlabelled]
    waiting: int


class Quality(BaseModel):
    samples: int
    accuracy: float | None
    classes: dict[str, dict[Literal["precision", "recall", "support", "remembered"], float | None]]
    confusion: dict[str, dict[str, int]] = Field(description="By label, then by prediction.")
    history: list[dict[Literal["sample", "accuracy"], float]] = Field(description="Each over 100 samples.")
    drifts: list[dict[Literal["sample", "at", "accuracy_before", "accuracy_after"], float | None]]


class Prediction(BaseModel):
    label: str | None = Field(description="Null if the model abstains, or has learnt nothing.", examples=["setosa"])
    probabilities: dict[str, float] = Field(examples=[{"setosa": 0.97, "virginica": 0.03}])
    generation: int
    id: str | None = Field(None, description="Only if the request had one, or `keep` gave it one.")
    abstained: bool | None = Field(None, description="Only if the model has thresholds.")
    novelty: float | None = None
    reasons: Reasons | None = None
    kept: Literal[False] | None = Field(None, description="Only if the store could not take it to wait for a label.")


class Predictions(BaseModel):
    predictions: list[Prediction]


class Figures(BaseModel):
    loss: float | None = Field(description="The mean since the regrowth before.")
    strength: float | None = Field(description="The trees' mean margin on held-out samples.")
    correlation: float | None
    error_bound: float | None = Field(description="Breiman's: correlation * (1 - strength**2) / strength**2")


class Regrowth(Figures):
    trained: Literal["nothing", "head", "last_stage", "whole"]
    accuracy: float = Field(description="On held-out samples.")


class Outcome(Figures):
    promoted: bool
    pending: bool = Field(description="The candidate passed the gate, and waits for approval.")
    generation: int = Field(description="The one that serves now.", examples=[1])
    reason: str
    depth: str | None = Field(description="What was trained.")
    accuracy_before: float | None = Field(description="On held-out samples, if the round got as far as the gate.")
    accuracy_after: float | None
    seconds: float


class Round(Outcome):
    action: Literal["tune", "rollback", "approve", "reject", "rebuild"]
    automatic: bool
    regrowths: list[Regrowth]
    finished_at: float = Field(description="In seconds since 1970.")


class RunningRound(BaseModel):
    action: Literal["tune", "rollback", "approve", "rebuild"]
    started_at: float
    regrowths: list[Regrowth]


class Rounds(BaseModel):
    running: RunningRound | None
    rounds: list[Round]


class Generation(BaseModel):
    generation: int
    state: Literal["pending", "serving", "kept"]
    backbone: str | None
    depth: str | None = Field(description="What its round trained.")
    scales: list[int]
    accuracy: float | None = Field(description="On held-out samples, at the gate.")
    restores: int | None = Field(description="The generation that it rolled back to.")
    created_at: float | None


class Generations(BaseModel):
    generations: list[Generation]


class Status(ModelSpec):
    model_config = ConfigDict(json_schema_extra=None)

    name: str
    samples_learned: int = Field(description="Distinct samples: an id that is sent again counts once.")
    samples_remembered: int
    classes: list[str]
    features: list[str] | None = Field(description="The names, in the order that a list of values must have.")
    n_features: int | None
    generation: int
    lag: int = Field(description="Samples that are stored but not yet learnt by this process.")
    accuracy: float | None = Field(description="On the last 1,000 samples, as served or as predicted before learning.")
    discards: int
    waiting: int = Field(description="Predictions that wait for a label.")
    dead_letters: int
    last_dead_letter: str | None = Field(description="Why it was refused.")
    last_tuning: Outcome | None
    tuning_state: Literal["idle", "queued", "running", "awaiting_approval"]
    error: str | None = Field(description="Why the model is not learning, if it is not.")


class Statuses(BaseModel):
    models: list[Status]


class DeadLetter(BaseModel):
    id: str
    reason: str
    position: str = Field(description="The entry's id on the samples stream.")
    bytes: int
    fields: dict[str, str] = Field(description="Those that are text. A list gives the first 200 bytes of each.")
    base64: dict[str, str] | None = Field(None, description="The other fields. A list leaves them out.")


class DeadLetters(BaseModel):
    dead_letters: list[DeadLetter]
    next: str | None = Field(description="The `start` of the next page, if there is one.")
