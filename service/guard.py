"""What every request passes first: the API key and the limit on its size. Also each error's status."""

import hmac

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from liveforest.errors import STATUSES, LiveForestError, TooLarge, Unauthorized, Unavailable
from liveforest.limits import MAX_BODY_BYTES

OPEN_PATHS = {"/healthz", "/readyz", "/docs", "/openapi.json"}


def error_reply(error: LiveForestError) -> JSONResponse:
    status = next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)
    headers = {"Retry-After": "1"} if isinstance(error, Unavailable) else {}
    if isinstance(error, Unauthorized):
        headers["WWW-Authenticate"] = "Bearer"
    return JSONResponse({"detail": str(error)}, status, headers)


def _too_large() -> TooLarge:
    return TooLarge(f"the body is larger than {MAX_BODY_BYTES} bytes. Send fewer or smaller samples at a time.")


class Guard:
    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app = app
        self._api_key = api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            return await error_reply(refusal)(scope, receive, send)
        n_bytes = 0

        async def counting() -> Message:  # A chunked body states no length.
            nonlocal n_bytes
            message = await receive()
            n_bytes += len(message.get("body", b""))
            if n_bytes > MAX_BODY_BYTES:
                raise _too_large()
            return message

        await self._app(scope, counting, send)

    def _refusal(self, path: str, headers: Headers) -> LiveForestError | None:
        if path in OPEN_PATHS:
            return None
        if self._api_key:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(key.encode("latin-1"), self._api_key.encode()):
                return Unauthorized("the API key is missing or wrong. Send the header Authorization: Bearer KEY.")
        elif "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host"):
            # Any web page can make its visitor's browser post to localhost.
            return Unauthorized("requests from another site's page need an API key. Set LIVEFOREST_API_KEY.")
        return _too_large() if int(headers.get("content-length", 0)) > MAX_BODY_BYTES else None
