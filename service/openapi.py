"""The bodies and replies as the OpenAPI document shows them. The checks themselves are in bodies.py."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from liveforest.limits import MAX_BATCH, MAX_FEATURES, MAX_TEXT_LENGTH
from liveforest.models import ModelSpec


class Problem(BaseModel):
    detail: str = Field(examples=["features has 3 values, but this model takes 4. Send 4 values."])


class Accepted(BaseModel):
    accepted: int = Field(examples=[2])
    learned: bool = Field(description="Whether this process's predictions already reflect the samples.")


class Prediction(BaseModel):
    label: str | None = Field(description="Null before the model has learnt anything.", examples=["setosa"])
    probabilities: dict[str, float] = Field(examples=[{"setosa": 0.97, "virginica": 0.03}])
    generation: int
    id: str | None = Field(None, description="Only if the request had one.")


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
    action: Literal["tune", "rollback", "approve", "reject"]
    automatic: bool
    regrowths: list[Regrowth]
    finished_at: float = Field(description="In seconds since 1970.")


class RunningRound(BaseModel):
    action: Literal["tune", "rollback", "approve"]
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
    accuracy: float | None = Field(description="On the last 1,000 samples, each predicted before it was learnt.")
    discards: int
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


FILE_BODY = {"requestBody": {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}}}
_TEXT = {"type": ["string", "number"], "maxLength": MAX_TEXT_LENGTH}
_FEATURES = {
    "oneOf": [
        {"type": "array", "items": {"type": ["number", "null"]}, "minItems": 1, "maxItems": MAX_FEATURES},
        {"type": "object", "additionalProperties": {"type": ["number", "string", "boolean", "null"]}},
    ]
}
_IRIS = [5.1, 3.5, 1.4, 0.2]


def _samples_body(fields: dict[str, Any], required: list[str], examples: dict[str, Any]) -> dict[str, Any]:
    image = {"type": "string", "contentEncoding": "base64", "description": "Give this or features."}
    one = {
        "type": "object",
        "properties": {"features": _FEATURES, "image": image, **fields},
        "required": required,
    }
    batch = {"type": "array", "items": one, "minItems": 1, "maxItems": MAX_BATCH}
    many = {"type": "object", "properties": {"samples": batch}, "required": ["samples"]}
    upload = {"image": {"type": "string", "format": "binary"}} | {field: {"type": "string"} for field in fields}
    content = {
        "application/json": {
            "schema": {"anyOf": [many, one]},
            "examples": {name: {"value": value} for name, value in examples.items()},
        },
        "multipart/form-data": {"schema": {"type": "object", "properties": upload, "required": ["image", *required]}},
    }
    return {"requestBody": {"required": True, "content": content}}


PUSH_BODY = _samples_body(
    {"label": _TEXT, "id": _TEXT, "weight": {"type": "number", "default": 1}, "group": _TEXT},
    ["label"],
    {
        "lists": {
            "samples": [
                {"id": "a1", "features": _IRIS, "label": "setosa"},
                {"features": [6.3, 3.3, 6.0, 2.5], "label": "virginica"},
            ]
        },
        "named values": {"samples": [{"features": {"grams": 150, "skin": "rough", "cm": None}, "label": "orange"}]},
    },
)
PREDICT_BODY = _samples_body(
    {"id": _TEXT}, [], {"one": {"features": _IRIS}, "several": {"samples": [{"id": "a2", "features": _IRIS}]}}
)


def options_body(options: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    # Status embeds the schemas of nested options, which puts them among the document's components.
    schema = options.model_json_schema(ref_template="#/components/schemas/{model}")
    schema.pop("$defs", None)
    return {"requestBody": {"content": {"application/json": {"schema": schema, "example": example}}}}


SPEC_BODY = options_body(ModelSpec, ModelSpec.model_json_schema()["examples"][0])
