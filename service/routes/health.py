"""The routes that a supervisor and Prometheus ask."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from liveforest.errors import Unavailable
from liveforest.replies import Health

from ..http.access import any_key, public
from ..http.routing import Json, new_router
from ..operations.container import Operations


def health_routes(operations: Operations) -> APIRouter:
    router = new_router(tag="operation")

    @router.get("/healthz")
    @public
    async def healthz() -> Json[Health]:
        """The process is alive."""
        return Json({"status": "ok"})

    @router.get("/readyz")
    @public
    async def readyz() -> Json[Health]:
        """Kernels are warm and models loaded. It stays ready while the store is down, since predictions go on."""
        if not operations.progress.is_ready:
            raise Unavailable("still compiling kernels or loading models.")
        return Json({"status": "ok"})

    @router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    @any_key
    def prometheus() -> Response:
        """Prometheus metrics."""
        return Response(operations.metrics.text(), media_type=CONTENT_TYPE_LATEST)

    return router
