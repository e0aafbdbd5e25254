"""The routes. They translate between HTTP and `Operations`."""

import time
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import ASGIApp

from liveforest.errors import InvalidInput, LiveForestError, Unavailable
from liveforest.models import ModelSpec
from liveforest.validation import describe
from liveforest.workers.runtime import Runtime

from . import openapi
from .access import PREFIX, Access
from .bodies import parse_samples, read_items, read_object
from .dead_letter_routes import dead_letter_routes
from .guard import Guard, error_reply
from .lifecycle_routes import lifecycle_routes
from .metrics import Metrics
from .operations import Operations
from .predicting import Predictor
from .replies import Name, Wait, reply, wait_for
from .tuning import Tuning
from .tuning_routes import tuning_routes

PUSH_PATIENCE_S = 600


def _model_routes(operations: Operations, predictor: Predictor) -> APIRouter:
    router = APIRouter(prefix=PREFIX, tags=["models"])

    @router.get("", response_model=openapi.Statuses)
    def list_models(request: Request) -> Response:
        """The status of every model that the key is for."""
        return reply({"models": [operations.status_of(card) for card in operations.cards(request.scope["key"].covers)]})

    @router.put("/{name}", response_model=openapi.Status, openapi_extra=openapi.SPEC_BODY)
    async def put_model(name: Name, request: Request) -> Response:
        """Create a model, or change its tuning. Optional, since a first sample creates one with defaults."""
        spec = ModelSpec.parse(await read_object(request))
        return reply(await run_in_threadpool(operations.put, name, spec))

    @router.get("/{name}", response_model=openapi.Status)
    def get_model(name: Name) -> Response:
        """A model's settings and how it is doing."""
        return reply(operations.status(name))

    @router.post("/{name}/samples", status_code=202, response_model=openapi.Accepted, openapi_extra=openapi.PUSH_BODY)
    async def push(name: Name, request: Request, wait: Wait = False) -> Response:
        """Store labelled samples: all of them, or none if one is refused."""
        items, _ = await read_items(request)
        position = await run_in_threadpool(lambda: operations.push(name, *parse_samples(items)))
        deadline, learned = time.monotonic() + PUSH_PATIENCE_S, False
        if wait and (
            tail := await wait_for(operations, name, lambda: operations.tail_once_embedded(name, position), deadline)
        ):
            learned = bool(await wait_for(operations, name, lambda: operations.has_followed(name, tail), deadline))
        return reply({"accepted": len(items), "learned": learned}, 200 if learned else 202)

    a_prediction = openapi.Prediction | openapi.Predictions

    @router.post("/{name}/predict", response_model=a_prediction, openapi_extra=openapi.PREDICT_BODY)
    async def predict(name: Name, request: Request) -> Response:
        """Predict one sample, or a list of them."""
        return await predictor.answer(name, request)

    return router


def create_app(runtime: Runtime) -> ASGIApp:
    app = FastAPI(
        title="liveforest",
        version=version("liveforest"),
        summary="A classifier that learns while it serves.",
        redoc_url=None,
    )
    operations, access = Operations(runtime), Access(runtime.settings)
    metrics = Metrics(runtime, operations)
    predictor = Predictor(operations, metrics)
    # The Guard checks the key; this only gives the docs page its Authorize button.
    security = [Security(HTTPBearer(auto_error=False))] if access.needs_key else []
    problems: dict[int | str, dict[str, Any]] = {"4XX": {"model": openapi.Problem}, 503: {"model": openapi.Problem}}
    for router in (
        _model_routes(operations, predictor),
        lifecycle_routes(runtime, operations),
        tuning_routes(operations, Tuning(runtime)),
        dead_letter_routes(runtime.catalog, operations),
    ):
        app.include_router(router, dependencies=security, responses=problems)

    @app.exception_handler(LiveForestError)
    async def refuse(request: Request, error: LiveForestError) -> Response:
        return error_reply(error)

    @app.exception_handler(RequestValidationError)
    async def refuse_query(request: Request, error: RequestValidationError) -> Response:
        return error_reply(InvalidInput(describe(error.errors())))

    @app.get("/healthz", tags=["operation"])
    async def healthz() -> Response:
        """The process is alive."""
        return reply({"status": "ok"})

    @app.get("/readyz", tags=["operation"])
    async def readyz() -> Response:
        """Kernels are warm and models loaded. It stays ready while the store is down, since predictions go on."""
        if not runtime.follower.ready.is_set():
            raise Unavailable("still compiling kernels or loading models.")
        return reply({"status": "ok"})

    @app.get("/metrics", tags=["operation"], response_class=Response)
    def prometheus() -> Response:
        """Prometheus metrics."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    return Guard(predictor.in_front_of(app), access, metrics.replies, int(runtime.settings.max_import_mb * 1e6))
