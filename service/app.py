"""The routes. They translate between HTTP and `Operations`."""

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
from liveforest.stream.items import parse_samples
from liveforest.validation import describe
from liveforest.workers.runtime import Runtime

from . import openapi, openapi_bodies
from .access import PREFIX, Access
from .bodies import read_items, read_object
from .dashboard_routes import dashboard_routes
from .dead_letter_routes import dead_letter_routes
from .drawings import Drawings
from .editing import Editor
from .guard import Guard, error_reply
from .inference_routes import inference_routes
from .lifecycle_routes import lifecycle_routes
from .metrics import Metrics
from .operations import Operations
from .predicting import Asking, Predictor
from .replies import Name, Wait, reply, wait_until_learnt
from .review_routes import review_routes
from .sample_routes import sample_routes
from .tuning import Tuning
from .tuning_routes import tuning_routes
from .waiting import WaitingRoom


def _model_routes(operations: Operations, predictor: Predictor) -> APIRouter:
    router = APIRouter(prefix=PREFIX, tags=["models"])

    @router.get("", response_model=openapi.Statuses)
    def list_models(request: Request) -> Response:
        """The status of every model that the key is for."""
        return reply({"models": [operations.status_of(card) for card in operations.cards(request.scope["key"].covers)]})

    @router.put("/{name}", response_model=openapi.Status, openapi_extra=openapi_bodies.SPEC_BODY)
    async def put_model(name: Name, request: Request) -> Response:
        """Create a model, or change its tuning or thresholds. A first sample creates one too, with defaults."""
        spec = ModelSpec.parse(await read_object(request))
        return reply(await run_in_threadpool(operations.put, name, spec))

    @router.get("/{name}", response_model=openapi.Status)
    def get_model(name: Name) -> Response:
        """A model's settings and how it is doing."""
        return reply(operations.status(name))

    @router.post(
        "/{name}/samples", status_code=202, response_model=openapi.Accepted, openapi_extra=openapi_bodies.PUSH_BODY
    )
    async def push(name: Name, request: Request, wait: Wait = False) -> Response:
        """Store labelled samples: all of them, or none if one is refused."""
        items, _ = await read_items(request)
        position = await run_in_threadpool(lambda: operations.push(name, *parse_samples(items)))
        learned = wait and await wait_until_learnt(operations, name, position)
        return reply({"accepted": len(items), "learned": learned}, 200 if learned else 202)

    a_prediction = openapi.Prediction | openapi.Predictions
    asked = openapi_bodies.PREDICT_BODY | openapi_bodies.query_of(Asking)

    @router.post(
        "/{name}/predict",
        response_model=a_prediction,
        openapi_extra=asked,
    )
    async def predict(name: Name, request: Request) -> Response:
        """Predict one sample, or a list of them. Those with an id wait for a label."""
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
    room, tuning = WaitingRoom(runtime), Tuning(runtime)
    predictor = Predictor(runtime, room, metrics)
    # The Guard checks the key; this only gives the docs page its Authorize button.
    security = [Security(HTTPBearer(auto_error=False))] if access.needs_key else []
    problems: dict[int | str, dict[str, Any]] = {"4XX": {"model": openapi.Problem}, 503: {"model": openapi.Problem}}
    for router in (
        _model_routes(operations, predictor),
        lifecycle_routes(runtime, operations),
        sample_routes(operations, Editor(runtime, operations, room), room, tuning),
        review_routes(operations, room),
        tuning_routes(operations, tuning),
        inference_routes(runtime, operations, predictor),
        dashboard_routes(operations, Drawings(runtime.settings.forest_device)),
        dead_letter_routes(runtime.catalog, operations),
    ):
        app.include_router(router, dependencies=security, responses=problems)

    @app.exception_handler(LiveForestError)
    async def refuse(request: Request, error: LiveForestError) -> Response:
        return error_reply(error, request.scope["path"])

    @app.exception_handler(RequestValidationError)
    async def refuse_query(request: Request, error: RequestValidationError) -> Response:
        return error_reply(InvalidInput(describe(error.errors())), request.scope["path"])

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
