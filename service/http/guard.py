"""What every request passes first: its key, and the limits on rate and size. Also each error's status."""

import logging
from collections.abc import Iterable, Mapping

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from liveforest.errors import (
    STATUSES,
    Busy,
    Forbidden,
    InvalidInput,
    LiveForestError,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from liveforest.limits import MAX_BODIES_BYTES, MAX_BODY_BYTES
from liveforest.logs import about
from liveforest.settings import Settings
from liveforest.store.formats import keys

from ..operations.metrics import ReplyCounts
from .access import ANYONE, Access, Action, Policy
from .hosts import Hosts
from .inflating import Inflating
from .proxies import own_path
from .routing import ApiRoute

log = logging.getLogger(__name__)
DOCS_PATHS = ("/docs", "/openapi.json")  # FastAPI's own
SMALL_BODY_BYTES = 2**16  # These are taken however many large ones are in hand.


def error_reply(error: LiveForestError, scope: Scope) -> JSONResponse:
    status = next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)
    headers = {"Retry-After": str(getattr(error, "retry_after_s", 1))} if isinstance(error, Unavailable) else {}
    if isinstance(error, Unauthorized) and not isinstance(error, Forbidden):
        headers["WWW-Authenticate"] = "Bearer"
    return problem(str(error), status, scope, headers)


def problem(message: str, status: int, scope: Scope, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error" if own_path(scope).startswith("/v2") else "detail": message}, status, headers)


class Guard:
    """Leaves the caller's key in the request's scope, as "key", and all that is known of the caller as "caller"."""

    def __init__(self, app: ASGIApp, routes: Iterable[ApiRoute], settings: Settings, replies: ReplyCounts) -> None:
        self._app = app
        self._routes = list(routes)  # in the app's order
        self._access, self._hosts = Access(settings), Hosts(settings)
        self._replies = replies
        self._max_import_bytes = int(settings.max_import_mb * 1e6)
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        action, headers = self._action_of(scope["method"], own_path(scope)), dict(scope["headers"])
        to_disk, unread, n_bytes, status, caller = action.policy.to_disk, True, 0, 500, None
        if headers.get(b"content-encoding", b"").lower() in (b"gzip", b"x-gzip"):
            receive = Inflating(receive)

        async def counting() -> Message:  # A chunked body states no length.
            nonlocal n_bytes, unread
            message = await receive()
            if message["type"] == "http.disconnect" and unread:
                raise InvalidInput("the connection closed before the body was complete.")
            unread = message.get("more_body", False)
            n_bytes += (size := len(message.get("body", b"")))
            self._held_bytes += 0 if to_disk else size
            self._check_size(n_bytes, to_disk)
            return message

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            if not action.policy.is_public:
                caller, scope["key"] = self._identify(scope, headers, action.policy)
                scope["caller"] = self._access.permit(caller, scope["key"], action)
            self._check_size(int(headers.get(b"content-length", 0)), to_disk)
            await self._app(scope, counting, noting)
        except LiveForestError as error:
            await error_reply(error, scope)(scope, receive, noting)
        finally:
            self._held_bytes -= 0 if to_disk else n_bytes
            self._note(scope["method"], action, caller, status)

    def _action_of(self, method: str, path: str) -> Action:
        for route in self._routes:
            if method in (route.methods or ()) and (match := route.path_regex.match(path)):
                model = match.groupdict().get("name")
                return Action(model, path[match.end("name") + 1 :] if model else path, route.policy)
        return Action(None, path, Policy((), is_public=path in DOCS_PATHS) if method == "GET" else Policy())

    def _identify(self, scope: Scope, headers: dict[bytes, bytes], policy: Policy) -> tuple[str, keys.Key]:
        if self._access.needs_key:
            return self._access.identify(headers.get(b"authorization", b""), policy)
        self._hosts.check(headers)
        origin, own = headers.get(b"origin"), (headers.get(b"host"), headers.get(b"x-forwarded-host"))
        if origin is not None and origin not in self._access.origins and origin.partition(b"://")[2] not in own:
            # Any web page can make its visitor's browser post to localhost.
            raise Unauthorized(
                "requests from another site's page need an API key, or the site in LIVEFOREST_CORS_ORIGINS."
            )
        return (scope.get("client") or [""])[0], ANYONE

    def _check_size(self, n_bytes: int, to_disk: bool) -> None:
        if to_disk:
            if n_bytes > self._max_import_bytes:
                raise TooLarge(
                    f"the file is larger than {self._max_import_bytes} bytes. Raise LIVEFOREST_MAX_IMPORT_MB."
                )
        elif n_bytes > MAX_BODY_BYTES:
            raise TooLarge(f"the body is larger than {MAX_BODY_BYTES} bytes. Send fewer or smaller samples at a time.")
        elif n_bytes > SMALL_BODY_BYTES and self._held_bytes > MAX_BODIES_BYTES:
            raise Busy("too many large requests are in progress. Send fewer at a time.")

    def _note(self, method: str, action: Action, caller: str | None, status: int) -> None:
        counted_as = next(iter(action.policy.scopes), "read")
        self._replies[counted_as, status] += 1
        if counted_as is keys.Scope.admin and caller:
            fields = about(action.model and action.model[:80], caller=caller, status=status)
            log.info("%s %s", method, action.path[:80] or "model", extra=fields)
