"""How the OpenAPI document shows the bodies that FastAPI does not read. Their checks are those of the stream."""

from typing import Annotated, Any, NotRequired, Required

from pydantic import BaseModel, Field, TypeAdapter
from typing_extensions import TypedDict

from liveforest.limits import MAX_BATCH, MAX_FEATURES, MAX_LABELS, MAX_REGIONS, MAX_TEXT_CHARACTERS, MAX_TEXT_LENGTH

_Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)] | float
_Answer = _Text | Annotated[list[_Text], Field(max_length=MAX_LABELS)]
_Numbers = Annotated[list[float | None], Field(min_length=1, max_length=MAX_FEATURES)]
_Regions = Annotated[
    list[Annotated[list[float], Field(min_length=4, max_length=4)]],
    Field(max_length=MAX_REGIONS, description="Under inspection: boxes around the defect, as shares of the image."),
]
_FILE = {"type": "string", "format": "binary"}
_IRIS = [5.1, 3.5, 1.4, 0.2]


class SampleToPredict(TypedDict, total=False):
    """It has any of features, image and text."""

    features: _Numbers | dict[str, float | str | bool | None]
    image: Annotated[str, Field(description="The file, in base64.")]
    text: Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
    id: _Text
    group: _Text
    metadata: dict[str, Any]


class SampleToPush(SampleToPredict, total=False):
    """It has any of features, image and text."""

    label: Required[_Answer]
    regions: _Regions
    weight: Annotated[float, Field(default=1)]
    pinned: bool


class LabelForId(TypedDict):
    id: _Text
    label: _Answer
    regions: NotRequired[_Regions]


def _body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def _one_or_many(item: type, field: str, examples: dict[str, Any], as_form: bool = False) -> dict[str, Any]:
    one = TypeAdapter(item).json_schema()
    batch = {"type": "array", "items": one, "minItems": 1, "maxItems": MAX_BATCH}
    many = {"type": "object", "properties": {field: batch}, "required": [field]}
    shown = {name: {"value": value} for name, value in examples.items()}
    content = {"application/json": {"schema": {"anyOf": [many, one]}, "examples": shown}}
    if as_form:
        parts = {name: _FILE if name == "image" else {"type": "string"} for name in one["properties"]}
        content["multipart/form-data"] = {"schema": one | {"properties": parts}}
    return _body(content)


def query_of(options: type[BaseModel]) -> dict[str, Any]:
    fields = options.model_json_schema()["properties"].items()
    return {"parameters": [{"name": n, "in": "query", "description": s["description"], "schema": s} for n, s in fields]}


_PUSHES = {
    "lists": {
        "samples": [
            {"id": "a1", "features": _IRIS, "label": "setosa"},
            {"features": [6.3, 3.3, 6.0, 2.5], "label": "virginica"},
        ]
    },
    "named values": {"samples": [{"features": {"grams": 150, "skin": "rough", "cm": None}, "label": "orange"}]},
}
_PREDICTIONS = {"one": {"features": _IRIS}, "several": {"samples": [{"id": "a2", "features": _IRIS}]}}
_INFERENCE = {"inputs": [{"name": "features", "datatype": "FP32", "shape": [1, 4], "data": _IRIS}]}

PUSH_BODY = _one_or_many(SampleToPush, "samples", _PUSHES, as_form=True)
PREDICT_BODY = _one_or_many(SampleToPredict, "samples", _PREDICTIONS, as_form=True)
LABELS_BODY = _one_or_many(LabelForId, "labels", {"one": {"id": "a2", "label": "setosa"}})
INFERENCE_BODY = _body({"application/json": {"schema": {"type": "object"}, "example": _INFERENCE}})
FILE_CONTENT = {"content": {"application/zip": {"schema": _FILE}}}
