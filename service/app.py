"""Putting the routes together."""

from importlib.metadata import distributions
from itertools import chain
from typing import Any

from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from liveforest.errors import InvalidInput, LiveForestError
from liveforest.options import describe
from liveforest.replies import InferenceProblem, Problem
from liveforest.workers.runtime import Runtime

from .http.access import Access
from .http.guard import Guard, error_reply, problem
from .http.hosts import Hosts
from .http.proxies import as_seen_outside, from_outside, own_path
from .operations.container import Operations
from .operations.siblings import Siblings
from .routes.dashboard import dashboard_routes
from .routes.dead_letters import dead_letter_routes
from .routes.health import health_routes
from .routes.inference import inference_routes
from .routes.label_studio import label_studio_routes
from .routes.models import model_routes, transfer_routes
from .routes.predictions import PredictionHandler, prediction_routes
from .routes.review import review_routes
from .routes.samples import sample_routes
from .routes.tables import table_routes
from .routes.tuning import tuning_routes


def _problems(model: type) -> dict[int | str, dict[str, Any]]:
    return {"4XX": {"model": model, "description": "Refused."}, 503: {"model": model, "description": "Try again."}}


def create_app(runtime: Runtime, siblings: Siblings | None = None) -> ASGIApp:
    app = FastAPI(
        title="liveforest",
        version=next(chain(distributions(name="liveforest"), distributions(name="liveforest-lite"))).version,
        summary="A model that learns while it serves.",
        redoc_url=None,
    )
    operations, access = Operations(runtime), Access(runtime.settings)
    if siblings:
        operations.metrics.share_with(siblings)
    predictions = PredictionHandler(runtime, operations)
    # The Guard checks the key; this only gives the docs page its Authorize button.
    security = [Security(HTTPBearer(auto_error=False))] if access.needs_key else []
    for router in (
        model_routes(operations),
        prediction_routes(predictions),
        sample_routes(operations, runtime.settings.device),
        review_routes(operations),
        tuning_routes(operations),
        transfer_routes(runtime, operations),
        dead_letter_routes(runtime.catalog, operations),
        table_routes(operations),
        label_studio_routes(runtime, operations),
        dashboard_routes(operations),
    ):
        app.include_router(router, dependencies=security, responses=_problems(Problem))
    inference = inference_routes(operations, predictions)
    app.include_router(inference, dependencies=security, responses=_problems(InferenceProblem))
    app.include_router(health_routes(operations), responses=_problems(Problem))

    @app.exception_handler(LiveForestError)
    async def refuse(request: Request, error: LiveForestError) -> Response:
        return error_reply(error, own_path(request.scope))

    @app.exception_handler(RequestValidationError)
    async def refuse_query(request: Request, error: RequestValidationError) -> Response:
        return error_reply(InvalidInput(describe(error.errors())), own_path(request.scope))

    @app.exception_handler(HTTPException)
    async def refuse_route(request: Request, error: HTTPException) -> Response:
        return problem(error.detail, error.status_code, own_path(request.scope), error.headers)

    @app.exception_handler(Exception)
    async def fail(request: Request, error: Exception) -> Response:
        return problem("the service failed. Its log says why.", 500, own_path(request.scope))

    routed = predictions.in_front_of(as_seen_outside(app, runtime.settings.root_path))
    max_import_bytes = int(runtime.settings.max_import_mb * 1e6)
    guarded = Guard(routed, access, Hosts(runtime.settings), operations.metrics.replies, max_import_bytes)
    return from_outside(guarded, runtime.settings)
