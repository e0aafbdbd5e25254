"""What proxies, probes and other sites' pages expect: a path prefix, HEAD and CORS."""

from starlette.middleware.cors import CORSMiddleware
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from liveforest.settings import Settings


def from_outside(app: ASGIApp, settings: Settings) -> ASGIApp:
    """The app gets paths with the prefix, as ASGI asks. uvicorn's `root_path` would double one that a proxy left on."""
    prefix = settings.root_path

    async def adapt(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if prefix and path == prefix:  # The dashboard's links are relative to its folder.
            return await RedirectResponse(f"{prefix}/")(scope, receive, send)
        whole = path if path.startswith(f"{prefix}/") else prefix + path
        method = "GET" if scope["method"] == "HEAD" else scope["method"]  # The server leaves the body out.
        await app({**scope, "path": whole, "root_path": prefix, "method": method}, receive, send)

    if not settings.cors_origins:
        return adapt
    return CORSMiddleware(adapt, settings.cors_origins, ["*"], ["*"], expose_headers=["Retry-After"])


def own_path(scope: Scope) -> str:
    return str(scope["path"].removeprefix(scope["root_path"]))
