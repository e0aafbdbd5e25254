"""The Open Inference Protocol's requests and replies, in JSON or with its binary tensor extension."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from liveforest.data.samples.inputs import parse_json
from liveforest.data.tables.table import as_text
from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_BATCH, MAX_FEATURES
from liveforest.options import describe
from liveforest.replies import OutputTensor, Prediction

HEADER_LENGTH = "Inference-Header-Content-Length"
_BY_CLASS = {"probabilities": ("FP32", [-1, -1]), "classes": ("BYTES", [-1])}
OUTPUTS = {  # by task
    "classification": {"label": ("BYTES", [-1]), **_BY_CLASS},
    "regression": {"value": ("FP64", [-1]), "interval": ("FP64", [-1, 2])},
    "multilabel": {"labels": ("BOOL", [-1, -1]), **_BY_CLASS},
    "inspection": {"label": ("BYTES", [-1]), "score": ("FP64", [-1]), "box": ("FP64", [-1, 4])},
}
_TELLING = {"value": "regression", "labels": "multilabel", "score": "inspection", "label": "classification"}
_NUMBERS = {f"FP{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)} | {"BOOL": "u1"}
_NUMBERS |= {f"{sign}INT{bits}": f"<{sign.lower() or 'i'}{bits // 8}" for sign in ("", "U") for bits in (8, 16, 32, 64)}


class Output(BaseModel):
    name: str


class Sizes(BaseModel):
    binary_data_size: int | None = Field(None, ge=0)


class Tensor(BaseModel):
    name: str
    shape: list[Annotated[int, Field(ge=1)]] = Field(min_length=1, max_length=2)
    datatype: str
    data: list[Any] | None = None
    parameters: Sizes = Sizes()


class Inference(BaseModel):
    id: str | None = None
    inputs: list[Tensor] = Field(min_length=1, max_length=3)
    outputs: list[Output] = Field([], max_length=3)


def read_inference(body: bytes, header_length: str | None) -> tuple[Inference, list[dict[str, Any]]]:
    """The request, and its input as the samples of a prediction request."""
    try:
        split = len(body) if header_length is None else int(header_length)
        request = Inference.model_validate(parse_json("the body", body[:split]))
    except ValidationError as error:
        raise InvalidInput(describe(error.errors())) from None
    except InvalidInput:
        raise
    except ValueError:
        raise InvalidInput(f"{HEADER_LENGTH} is not a number.") from None
    parts = {}
    for tensor in request.inputs:
        size = tensor.parameters.binary_data_size
        end = split if tensor.data is not None else len(body) if size is None else split + size
        parts[tensor.name], split = _parts(tensor, body[split:end]), end
    if len(parts) < len(request.inputs) or len(set(map(len, parts.values()))) > 1:
        raise InvalidInput("the inputs must have different names, and as many samples each.")
    return request, [dict(zip(parts, sample, strict=True)) for sample in zip(*parts.values(), strict=True)]


def _parts(tensor: Tensor, raw: bytes) -> list[Any]:
    """One for each sample. An empty image is a missing one."""
    if tensor.name == "features" and tensor.datatype in _NUMBERS:
        return _rows(tensor, raw)
    if tensor.name not in ("image", "text") or tensor.datatype != "BYTES":
        raise InvalidInput('an input must be "features" with a datatype of numbers, or "image" or "text" with BYTES.')
    _check_size(n := math.prod(tensor.shape), 1)
    values = _values(tensor, list(_strings(raw, n + 1)))
    if tensor.name == "image":
        return [None if each in ("", b"") else each for each in values]
    return [as_text(Path("text"), each) if isinstance(each, bytes) else each for each in values]


def _check_size(n_rows: int, n_columns: int) -> None:
    if n_rows > MAX_BATCH or n_columns > MAX_FEATURES:
        raise TooLarge(f"the input is too large. Send at most {MAX_BATCH} samples of {MAX_FEATURES} features.")


def _rows(tensor: Tensor, raw: bytes) -> list[list[Any]]:
    n_rows, width = [1, *tensor.shape][-2:]
    _check_size(n_rows, width)
    dtype = np.dtype(_NUMBERS[tensor.datatype])
    values = _values(tensor, np.frombuffer(raw, dtype, min(len(raw) // dtype.itemsize, n_rows * width + 1)).tolist())
    return [values[start : start + width] for start in range(0, len(values), width)]


def _values(tensor: Tensor, binary: list[Any]) -> list[Any]:
    nested = binary if tensor.data is None else tensor.data
    values = [value for row in nested for value in (row if isinstance(row, list) else [row])]
    if len(values) != math.prod(tensor.shape):
        raise InvalidInput(f"the input's data does not fit its shape {tensor.shape}. Send one value for each place.")
    return values


def _strings(raw: bytes, most: int) -> Iterator[bytes]:
    at = 0
    while at + 4 <= len(raw) and (most := most - 1) >= 0:
        (size,) = struct.unpack_from("<I", raw, at)
        yield raw[at + 4 : at + 4 + size]
        at += 4 + size


def write_outputs(request: Inference, predictions: list[Prediction]) -> list[OutputTensor]:
    """A label is empty where the model gives none, and a number null. `labels` says which classes each sample has."""
    first, n = predictions[0], len(predictions)
    classes, task = sorted(first.get("probabilities", ())), next(_TELLING[key] for key in _TELLING if key in first)
    worst = [each["regions"][0]["box"] if each.get("regions") else (None,) * 4 for each in predictions]
    outputs: dict[str, tuple[list[int], list[Any]]] = {
        "label": ([n], [each.get("label") or "" for each in predictions]),
        "labels": ([n, len(classes)], [c in each.get("labels", ()) for each in predictions for c in classes]),
        "probabilities": ([n, len(classes)], [each["probabilities"][c] for each in predictions for c in classes]),
        "classes": ([len(classes)], classes),
        "value": ([n], [each.get("value") for each in predictions]),
        "score": ([n], [each.get("score") for each in predictions]),
        "box": ([n, 4], [edge for box in worst for edge in box]),
        "interval": ([n, 2], [end for each in predictions for end in each.get("interval") or (None, None)]),
    }
    names = [output.name for output in request.outputs] or list(OUTPUTS[task])
    if unknown := set(names) - OUTPUTS[task].keys():
        raise InvalidInput(f"the task {task} has no output {min(unknown)[:80]!r}. Use: {', '.join(OUTPUTS[task])}.")
    return [{"name": n, "datatype": OUTPUTS[task][n][0], "shape": outputs[n][0], "data": outputs[n][1]} for n in names]
