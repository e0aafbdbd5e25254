"""One request and its retries, as steps that a blocking and an async client can both take.

A call is a generator. It yields a `Request` and is sent the response, or it yields seconds to wait.
"""

import functools
import json
import time
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, BinaryIO, Concatenate, Generic, NamedTuple, ParamSpec, Protocol, TypeVar, overload

import httpx

from liveforest.errors import STATUSES, LiveForestError, Unavailable

P = ParamSpec("P")
T = TypeVar("T")
Reply = dict[str, Any]
BUSY_PATIENCE_S = 600
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 5
_ERRORS = {status: error for error, status in STATUSES.items()} | {502: Unavailable, 504: Unavailable}  # a proxy's


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, Any]
    content: bytes | BinaryIO | None = None
    sink: BinaryIO | None = None  # takes a successful reply's body


Steps = Generator[Request | float, Any, T]


def exchange(url: str, request: Request, repeatable: bool, retries: int) -> Steps[Reply]:
    """After a 429, or with no connection, nothing was done. Otherwise only a `repeatable` one is retried."""
    deadline, n_failures = time.monotonic() + BUSY_PATIENCE_S, 0
    while True:
        if not isinstance(request.content, bytes | None):
            request.content.seek(0)
        try:
            response: httpx.Response = yield request
        except httpx.TransportError as cause:
            error: LiveForestError = Unavailable(
                f"no answer from {url} ({cause}). Is `liveforest serve` running there?"
            )
            again, asked_s = repeatable or isinstance(cause, httpx.ConnectError), 0.0
        else:
            if response.is_success:
                return {} if request.sink else _parse(url, response)
            asked_s = _retry_after_s(response)
            is_in_time = time.monotonic() + asked_s < deadline
            if response.status_code == 429 and is_in_time:
                yield asked_s or 1.0
                continue
            error = _error_in(url, response)
            again = repeatable and type(error) is Unavailable and (is_in_time or not asked_s)
        if not again or n_failures >= retries:
            raise error
        yield max(asked_s, min(LONGEST_PAUSE_S, FIRST_PAUSE_S * 2**n_failures))
        n_failures += 1


def _retry_after_s(response: httpx.Response) -> float:
    """The header has seconds or, from some proxies, a date. 0 if it has neither."""
    given = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return float(given) if given.isdecimal() else max(0, parsedate_to_datetime(given).timestamp() - time.time())
    return 0


def _parse(url: str, response: httpx.Response) -> Reply:
    try:
        return dict(json.loads(response.content))
    except (ValueError, TypeError):
        raise _error_in(url, response) from None


def _error_in(url: str, response: httpx.Response) -> LiveForestError:
    try:
        message = dict(json.loads(response.content)).get("detail", response.text)
    except (ValueError, TypeError):
        message = f"{url} answered {response.status_code}, and not in JSON."
    return _ERRORS.get(response.status_code, LiveForestError)(message)


class _Blocking(Protocol):
    def __enter__(self) -> Any: ...


class _Async(Protocol):
    async def __aenter__(self) -> Any: ...


class call(Generic[P, T]):
    """Makes a method of a generator of steps: one that blocks on a `Client`, and a coroutine on an `AsyncClient`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        @functools.wraps(steps)
        def blocking(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return client._run(steps(client, *args, **kwargs))

        @functools.wraps(steps)
        async def awaitable(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return await client._run(steps(client, *args, **kwargs))

        self._methods = {False: blocking, True: awaitable}

    @overload
    def __get__(self, client: _Blocking, owner: Any) -> Callable[P, T]: ...

    @overload
    def __get__(self, client: _Async, owner: Any) -> Callable[P, Coroutine[Any, Any, T]]: ...

    def __get__(self, client: Any, owner: Any) -> Any:
        return self._methods[owner._is_async].__get__(client, owner)
