"""What proxies, probes and other sites' pages expect: a path prefix, X-Forwarded-Proto, HEAD and CORS."""

import re

from starlette.middleware.cors import CORSMiddleware
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from liveforest.settings import Settings

_HEALTH = re.compile(r"/healthz|/readyz|/v2/health/(live|ready)|/v[12]/models/[^/]+/(ready|label-studio/health)")


def from_outside(app: ASGIApp, settings: Settings) -> ASGIApp:
    """The app gets paths without the prefix, whether or not the proxy has taken it off."""
    prefix = settings.root_path

    async def adapt(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if prefix and path == prefix:  # The dashboard's links are relative to its folder.
            return await RedirectResponse(f"{prefix}/")(scope, receive, send)
        if prefix and path.startswith(f"{prefix}/"):
            scope = {**scope, "path": path.removeprefix(prefix)}
        if scope["method"] == "HEAD" and _HEALTH.fullmatch(scope["path"]):
            scope = {**scope, "method": "GET"}  # The server leaves the body out.
        await app(scope, receive, send)

    if not settings.cors_origins:
        return adapt
    return CORSMiddleware(adapt, settings.cors_origins, ["*"], ["*"], expose_headers=["Retry-After"])


def as_seen_outside(app: ASGIApp, prefix: str) -> ASGIApp:
    """For FastAPI, which makes redirects and the docs page's addresses of the scheme and the whole path."""

    async def restore(scope: Scope, receive: Receive, send: Send) -> None:
        is_secure = dict(scope["headers"]).get(b"x-forwarded-proto", b"").lower().startswith(b"https")
        outside = {"path": prefix + scope["path"], "root_path": prefix, "scheme": "https" if is_secure else "http"}
        await app({**scope, **outside}, receive, send)

    return restore


def own_path(scope: Scope) -> str:
    return str(scope["path"].removeprefix(scope.get("root_path", "")))
