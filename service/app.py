"""The routes. They translate between HTTP and `Operations`."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

import pydantic_core
from fastapi import APIRouter, FastAPI, Path, Query, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

from liveforest.errors import InvalidInput, LiveForestError, Unavailable
from liveforest.models import ModelSpec
from liveforest.validation import describe
from liveforest.workers.runtime import Runtime

from . import openapi
from .bodies import parse_inputs, parse_samples, read_items, read_object
from .guard import Guard, error_reply
from .metrics import Metrics
from .operations import Operations

T = TypeVar("T")
PUSH_PATIENCE_S, TUNE_PATIENCE_S = 600, 3600
MAX_PAUSE_S = 0.1
Name = Annotated[str, Path(description="Up to 64 letters, digits, dots, dashes and underscores.", examples=["iris"])]
Wait = Annotated[bool, Query(description="Answer 200 once it is done, and not 202 once it is stored.")]


def _reply(content: Any, status: int = 200) -> Response:
    return Response(pydantic_core.to_json(content), status, media_type="application/json")


def _model_routes(runtime: Runtime, operations: Operations, metrics: Metrics) -> APIRouter:
    # The Guard checks the key; this only gives the docs page its Authorize button.
    security = [Security(HTTPBearer(auto_error=False))] if runtime.settings.api_key else []
    problems: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": openapi.Problem},
        503: {"model": openapi.Problem},
    }
    router = APIRouter(prefix="/v1/models", tags=["models"], dependencies=security, responses=problems)

    async def wait_for(name: str, find: Callable[[], T | None], deadline: float) -> T | None:
        pause_s = 0.002
        while time.monotonic() < deadline and not runtime.stopping.is_set():
            with suppress(Unavailable):  # The work is stored already, so a 503 would mislead.
                if found := await run_in_threadpool(find):
                    return found
                error = await run_in_threadpool(operations.error, name) if pause_s == MAX_PAUSE_S else None
                if error:
                    break
            await asyncio.sleep(pause_s := min(MAX_PAUSE_S, pause_s * 1.3))
        return None

    @router.get("", response_model=openapi.Statuses)
    def list_models() -> Response:
        """The status of every model."""
        return _reply({"models": operations.statuses()})

    @router.put("/{name}", response_model=openapi.Status, openapi_extra=openapi.SPEC_BODY)
    async def put_model(name: Name, request: Request) -> Response:
        """Create a model, or change its tuning. Optional, since a first sample creates one with defaults."""
        spec = ModelSpec.parse(await read_object(request))
        return _reply(await run_in_threadpool(operations.put, name, spec))

    @router.get("/{name}", response_model=openapi.Status)
    def get_model(name: Name) -> Response:
        """A model's settings and how it is doing."""
        return _reply(operations.status(name))

    @router.post("/{name}/samples", status_code=202, response_model=openapi.Accepted, openapi_extra=openapi.PUSH_BODY)
    async def push(name: Name, request: Request, wait: Wait = False) -> Response:
        """Store labelled samples: all of them, or none if one is refused."""
        items, _ = await read_items(request)
        position = await run_in_threadpool(lambda: operations.push(name, *parse_samples(items)))
        deadline, learned = time.monotonic() + PUSH_PATIENCE_S, False
        if wait and (tail := await wait_for(name, lambda: operations.tail_once_embedded(name, position), deadline)):
            learned = bool(await wait_for(name, lambda: operations.has_followed(name, tail), deadline))
        return _reply({"accepted": len(items), "learned": learned}, 200 if learned else 202)

    @router.post(
        "/{name}/predict",
        response_model=openapi.Prediction | openapi.Predictions,
        openapi_extra=openapi.PREDICT_BODY,
    )
    async def predict(name: Name, request: Request) -> Response:
        """Predict one sample, or a list of them."""
        items, several = await read_items(request)

        def answer() -> list[dict[str, Any]]:
            inputs, ids = parse_inputs(items)
            replies = zip(operations.predict(name, inputs), ids, strict=True)
            return [reply if id is None else {"id": id, **reply} for reply, id in replies]

        with metrics.prediction_seconds.time():
            predictions = await run_in_threadpool(answer)
        return _reply({"predictions": predictions} if several else predictions[0])

    @router.post("/{name}/tune", status_code=202, responses={200: {"model": openapi.Outcome}})
    async def tune(name: Name, request: Request, wait: Wait = False) -> Response:
        """Run a tuning round on all that has been pushed, even with `auto` off."""
        if await read_object(request):
            raise InvalidInput("tune takes no options. Set them with PUT, under tuning.")
        ticket = await run_in_threadpool(operations.request_tuning, name)
        deadline = time.monotonic() + TUNE_PATIENCE_S
        if wait and (outcome := await wait_for(name, lambda: operations.tuning_outcome(name, ticket), deadline)):
            return _reply(outcome)
        return _reply({"requested": True}, 202)

    return router


def create_app(runtime: Runtime) -> FastAPI:
    app = FastAPI(
        title="liveforest",
        version=version("liveforest"),
        summary="A classifier that learns while it serves.",
        redoc_url=None,
    )
    operations = Operations(runtime)
    metrics = Metrics(operations)
    key = runtime.settings.api_key
    app.add_middleware(Guard, api_key=key.get_secret_value() if key else None)
    app.include_router(_model_routes(runtime, operations, metrics))

    @app.exception_handler(LiveForestError)
    async def refuse(request: Request, error: LiveForestError) -> Response:
        return error_reply(error)

    @app.exception_handler(RequestValidationError)
    async def refuse_query(request: Request, error: RequestValidationError) -> Response:
        return error_reply(InvalidInput(describe(error.errors())))

    @app.get("/healthz", tags=["operation"])
    async def healthz() -> Response:
        """The process is alive."""
        return _reply({"status": "ok"})

    @app.get("/readyz", tags=["operation"])
    async def readyz() -> Response:
        """Kernels are warm and models loaded. It stays ready while the store is down, since predictions go on."""
        if not runtime.follower.ready.is_set():
            raise Unavailable("still compiling kernels or loading models.")
        return _reply({"status": "ok"})

    @app.get("/metrics", tags=["operation"], response_class=Response)
    def prometheus() -> Response:
        """Prometheus metrics."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    return app
