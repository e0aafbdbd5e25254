"""The REST routes of the Open Inference Protocol, which KServe's and Triton's clients speak."""

from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from liveforest.workers.runtime import Runtime

from .operations import Operations
from .predicting import Predictor
from .replies import Name, reply
from .tensors import HEADER_LENGTH, OUTPUTS, read_inference, write_outputs


def inference_routes(runtime: Runtime, operations: Operations, predictor: Predictor) -> APIRouter:
    router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

    def readiness(ready: bool, **more: str) -> Response:
        return reply({**more, "ready": ready}, 200 if ready else 400)  # The protocol says no with a 4xx.

    @router.get("")
    def server_metadata() -> Response:
        return reply({"name": "liveforest", "version": version("liveforest"), "extensions": ["binary_tensor_data"]})

    @router.get("/health/live")
    async def live() -> Response:
        return reply({"live": True})

    @router.get("/health/ready")
    async def ready() -> Response:
        return readiness(runtime.follower.ready.is_set())

    @router.get("/models/{name}")
    def model_metadata(name: Name) -> Response:
        status = operations.status(name)
        inputs = {"features": ("FP32", [-1, status["n_features"] or -1]), "image": ("BYTES", [-1])}
        inputs = {kind: tensor for kind, tensor in inputs.items() if status["input"] in (None, kind)}
        tensors = {
            side: [{"name": each, "datatype": datatype, "shape": shape} for each, (datatype, shape) in given.items()]
            for side, given in (("inputs", inputs), ("outputs", OUTPUTS))
        }
        return reply({"name": name, "platform": "liveforest", **tensors})

    @router.get("/models/{name}/ready")
    def model_ready(name: Name) -> Response:
        """Ready once it has learnt something."""
        replica = runtime.follower.replicas.get(name) or operations.caught_up(name)
        return readiness(bool(replica.model.forest.labels), name=name)

    @router.post("/models/{name}/infer")
    async def infer(name: Name, request: Request) -> Response:
        """One input: `features` of shape [n, d], or `image` as n files (base64 in JSON)."""
        inference, items = await run_in_threadpool(
            read_inference, await request.body(), request.headers.get(HEADER_LENGTH)
        )
        predictions = await predictor.predict(name, items)
        about = {"model_name": name, "parameters": {"generation": predictions[0]["generation"]}}
        echo = {} if inference.id is None else {"id": inference.id}
        return reply({**about, **echo, "outputs": write_outputs(inference, predictions)})

    return router
