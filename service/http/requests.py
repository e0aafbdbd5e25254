"""The requests as the OpenAPI document shows them. The checks themselves are in bodies.py."""

from typing import Any

from pydantic import BaseModel

from liveforest.limits import MAX_BATCH, MAX_FEATURES, MAX_LABELS, MAX_TEXT_CHARACTERS, MAX_TEXT_LENGTH
from liveforest.spec import ModelSpec

FILE_BODY = {"requestBody": {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}}}
_TEXT = {"type": ["string", "number"], "maxLength": MAX_TEXT_LENGTH}
_ANSWER = _TEXT | {"type": ["string", "number", "array"], "items": _TEXT, "maxItems": MAX_LABELS}
_FEATURES = {
    "oneOf": [
        {"type": "array", "items": {"type": ["number", "null"]}, "minItems": 1, "maxItems": MAX_FEATURES},
        {"type": "object", "additionalProperties": {"type": ["number", "string", "boolean", "null"]}},
    ]
}
_OBJECT = {"type": "object"}
_IRIS = [5.1, 3.5, 1.4, 0.2]


def _samples_body(fields: dict[str, Any], required: list[str], examples: dict[str, Any]) -> dict[str, Any]:
    image = {"type": "string", "contentEncoding": "base64"}
    text = {"type": "string", "maxLength": MAX_TEXT_CHARACTERS}
    one = {
        "type": "object",
        "properties": {"features": _FEATURES, "image": image, "text": text, **fields},
        "description": "It has any of features, image and text.",
        "required": required,
    }
    batch = {"type": "array", "items": one, "minItems": 1, "maxItems": MAX_BATCH}
    many = {"type": "object", "properties": {"samples": batch}, "required": ["samples"]}
    upload = {"image": {"type": "string", "format": "binary"}, "text": text} | {
        field: {"type": "string"} for field in fields
    }
    content = {
        "application/json": {
            "schema": {"anyOf": [many, one]},
            "examples": {name: {"value": value} for name, value in examples.items()},
        },
        "multipart/form-data": {"schema": {"type": "object", "properties": upload, "required": required}},
    }
    return {"requestBody": {"required": True, "content": content}}


PUSH_BODY = _samples_body(
    {
        "label": _ANSWER,
        "id": _TEXT,
        "weight": {"type": "number", "default": 1},
        "group": _TEXT,
        "metadata": _OBJECT,
        "pinned": {"type": "boolean"},
    },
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
    {"id": _TEXT, "group": _TEXT, "metadata": _OBJECT},
    [],
    {"one": {"features": _IRIS}, "several": {"samples": [{"id": "a2", "features": _IRIS}]}},
)


def options_body(options: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    # Status embeds the schemas of nested options, which puts them among the document's components.
    schema = options.model_json_schema(ref_template="#/components/schemas/{model}")
    schema.pop("$defs", None)
    return {"requestBody": {"content": {"application/json": {"schema": schema, "example": example}}}}


def query_of(options: type[BaseModel]) -> dict[str, Any]:
    fields = options.model_json_schema()["properties"].items()
    return {"parameters": [{"name": n, "in": "query", "description": s["description"], "schema": s} for n, s in fields]}


_LABEL = {"type": "object", "properties": {"id": _TEXT, "label": _ANSWER}, "required": ["id", "label"]}
_LABELS = {"type": "object", "properties": {"labels": {"type": "array", "items": _LABEL, "maxItems": MAX_BATCH}}}
LABELS_BODY = {"requestBody": {"content": {"application/json": {"schema": {"anyOf": [_LABEL, _LABELS]}}}}}
SPEC_BODY = options_body(ModelSpec, ModelSpec.model_json_schema()["examples"][0])

_TENSOR = {"name": "features", "datatype": "FP32", "shape": [1, 4], "data": _IRIS}
INFERENCE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": _OBJECT, "example": {"inputs": [_TENSOR]}}},
    }
}
