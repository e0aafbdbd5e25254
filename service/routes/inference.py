"""The REST routes of the Open Inference Protocol, which KServe's and Triton's clients speak."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from liveforest.replies import InferenceResult, Liveness, ModelMetadata, Readiness, ServerMetadata, TensorMetadata
from liveforest.scopes import Scope

from ..http.access import any_key, needs, public
from ..http.requests import INFERENCE_BODY
from ..http.routing import Json, ModelName, new_router
from ..http.tensors import HEADER_LENGTH, OUTPUTS, read_inference, write_outputs
from ..operations.container import Operations
from .predictions import PredictionHandler


def inference_routes(operations: Operations, handler: PredictionHandler, version: str) -> APIRouter:
    router = new_router("/v2", "Open Inference Protocol")
    not_ready: dict[int | str, dict[str, Any]] = {400: {"description": "Not ready."}}

    def readiness(answer: Readiness) -> Json[Readiness]:
        return Json(answer, 200 if answer["ready"] else 400)  # The protocol says no with a 4xx.

    @router.get("")
    @needs(for_any_model=True)
    def server_metadata() -> Json[ServerMetadata]:
        return Json({"name": "liveforest", "version": version, "extensions": ["binary_tensor_data"]})

    @router.get("/health/live")
    @public
    async def live() -> Json[Liveness]:
        return Json({"live": True})

    @router.get("/health/ready", responses=not_ready)
    @public
    async def ready() -> Json[Readiness]:
        return readiness({"ready": operations.progress.is_ready})

    @router.get("/models/{name}")
    @any_key
    def model_metadata(name: ModelName) -> Json[ModelMetadata]:
        status = operations.models.status(name)
        takes = {"features": ("FP32", [-1, status.n_features or -1]), "image": ("BYTES", [-1]), "text": ("BYTES", [-1])}
        inputs, outputs = (
            [TensorMetadata(name=each, datatype=datatype, shape=shape) for each, (datatype, shape) in tensors.items()]
            for tensors in (
                {k: takes[k] for k in takes if status.input in (None, "mixed", k)},
                OUTPUTS[status.task or "classification"],
            )
        )
        return Json({"name": name, "platform": "liveforest", "inputs": inputs, "outputs": outputs})

    @router.get("/models/{name}/ready", responses=not_ready)
    @any_key
    def model_ready(name: ModelName) -> Json[Readiness]:
        """Ready once it has learnt something."""
        return readiness({"name": name, "ready": operations.progress.has_learnt_something(name)})

    @router.post("/models/{name}/infer", openapi_extra=INFERENCE_BODY)
    @needs(Scope.predict)
    async def infer(name: ModelName, request: Request) -> Json[InferenceResult]:
        """Any of the inputs `features` of shape [n, d], `image` as n files (base64 in JSON), and `text`."""
        inference, items = await run_in_threadpool(
            read_inference, await request.body(), request.headers.get(HEADER_LENGTH)
        )
        predictions = await handler.predict(name, items, request.scope["key"])
        result: InferenceResult = {
            "model_name": name,
            "parameters": {"generation": predictions[0]["generation"]},
            "outputs": write_outputs(inference, predictions),
        }
        return Json(result if inference.id is None else {**result, "id": inference.id})

    return router
