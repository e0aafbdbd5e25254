"""Putting the routes together."""

from functools import cache, partial
from importlib.metadata import distributions
from itertools import chain
from typing import Any

from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from liveforest.errors import InvalidInput, LiveForestError
from liveforest.options import describe
from liveforest.replies import InferenceProblem, Problem
from liveforest.workers.runtime import Runtime

from .http.guard import Guard, error_reply, problem
from .http.proxies import from_outside
from .http.routing import ApiRoute
from .label_studio.backend import Backend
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
from .routes.unlabelled import unlabelled_routes


def _document(routes: list[ApiRoute], version: str, needs_key: bool) -> dict[str, Any]:
    app = FastAPI(title="liveforest", version=version, summary="A model that learns while it serves.")
    for route in (each for each in routes if each.include_in_schema):
        # The Guard checks the key; this only gives the docs page its Authorize button.
        security = [Security(HTTPBearer(auto_error=False))] if needs_key and not route.policy.is_public else []
        route.document(app.router, InferenceProblem if route.path.startswith("/v2") else Problem, security)
    return app.openapi()


def create_app(runtime: Runtime, siblings: Siblings | None = None) -> ASGIApp:
    version = next(chain(distributions(name="liveforest"), distributions(name="liveforest-lite"))).version
    app = FastAPI(title="liveforest", redoc_url=None)
    # Behind the Guard, so that X-Forwarded-Proto reaches redirects, but X-Forwarded-For never the rate limit.
    app.add_middleware(ProxyHeadersMiddleware, trusted_hosts="*")
    operations, settings = Operations(runtime), runtime.settings
    if siblings:
        operations.metrics.share_with(siblings)
    predictions = PredictionHandler(operations, runtime.complaints)
    routers = [
        model_routes(operations),
        prediction_routes(predictions),
        sample_routes(operations, settings.device),
        review_routes(operations),
        unlabelled_routes(operations),
        tuning_routes(operations),
        transfer_routes(runtime.catalog, operations),
        dead_letter_routes(runtime.catalog, operations.pushes),
        table_routes(operations),
        label_studio_routes(Backend(runtime.catalog, settings, operations), operations.progress),
        dashboard_routes(operations, settings.device),
        inference_routes(operations, predictions, version),
        health_routes(operations),
    ]
    routes = [route for router in routers for route in router.routes if isinstance(route, ApiRoute)]
    for router in routers:
        app.include_router(router)
    app.openapi = cache(partial(_document, routes, version, settings.needs_key))  # type: ignore[method-assign]

    @app.exception_handler(LiveForestError)
    async def refuse(request: Request, error: LiveForestError) -> Response:
        return error_reply(error, request.scope)

    @app.exception_handler(RequestValidationError)
    async def refuse_input(request: Request, error: RequestValidationError) -> Response:
        errors = [each | {"loc": each["loc"][1:]} for each in error.errors()]  # without the "body" or "query" in front
        return error_reply(InvalidInput(describe(errors)), request.scope)

    @app.exception_handler(HTTPException)
    async def refuse_route(request: Request, error: HTTPException) -> Response:
        return problem(error.detail, error.status_code, request.scope, error.headers)

    @app.exception_handler(Exception)
    async def fail(request: Request, error: Exception) -> Response:
        return problem("the service failed. Its log says why.", 500, request.scope)

    return from_outside(Guard(predictions.in_front_of(app), routes, settings, operations.metrics.replies), settings)
