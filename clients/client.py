"""The clients of the HTTP service: one that blocks, and one for asyncio."""

import os
import time
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Any, BinaryIO, Self, TypeVar

import anyio
import httpx

from liveforest.errors import InvalidInput

from .calls import Calls
from .exchange import Request, Steps

T = TypeVar("T")
DEFAULT_URL = "http://127.0.0.1:8000"
CHUNK_BYTES = 2**20


class _Connected(Calls):
    def __init__(self, url: str | None = None, *, api_key: str | None = None, retries: int = 3) -> None:
        self._url, self._retries = url or os.environ.get("LIVEFOREST_URL") or DEFAULT_URL, retries
        key = api_key or os.environ.get("LIVEFOREST_API_KEY")
        try:
            self._http: Any = (httpx.AsyncClient if self._is_async else httpx.Client)(
                base_url=self._url if "://" in self._url else f"http://{self._url}",
                headers={b"Content-Type": b"application/json"}
                | ({b"Authorization": f"Bearer {key}".encode()} if key else {}),
                timeout=httpx.Timeout(3660, connect=10),  # longer than the service makes anyone wait
            )
        except httpx.InvalidURL as error:
            raise InvalidInput(f"the URL {self._url!r} is not valid: {error}") from None


class Client(_Connected):
    """Talks to a running service, and raises the types in `liveforest.errors`.

    A sample is a dict, as in the HTTP API: any of `features` (a list, an array or a dict), `text` and `image` (a path,
    a file's bytes, a PIL image or a uint8 array), with `label` and optionally `id`, `weight`, `group`, `metadata` and
    `pinned`. Several are a list of those, a list of rows, texts or images, an array, a DataFrame, or the path of
    anything that `liveforest push` reads.

    Parameters
    ----------
    url
        The service's address. By default LIVEFOREST_URL, or else http://127.0.0.1:8000.
    api_key
        By default LIVEFOREST_API_KEY.
    retries
        How often a call that is safe to repeat, as a push is, is tried again while there is no answer.

    Examples
    --------
    >>> with Client() as client:
    ...     client.push("fruit", [{"features": {"grams": 150}, "label": "apple"}], wait=True)
    ...     client.predict("fruit", {"grams": 140})["label"]
    1
    'apple'
    """

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _run(self, steps: Steps[T]) -> T:
        with closing(steps):
            try:
                step = next(steps)
                while True:
                    try:
                        outcome = self._send(step) if isinstance(step, Request) else time.sleep(step)  # type: ignore[func-returns-value]
                    except (httpx.TransportError, OSError) as error:
                        step = steps.throw(error)
                    else:
                        step = steps.send(outcome)
            except StopIteration as end:
                return end.value

    def _send(self, request: Request) -> httpx.Response:
        with self._http.stream(request.method, request.path, params=request.query, content=request.content) as response:
            if request.sink and response.is_success:
                request.sink.writelines(response.iter_bytes())
            else:
                response.read()
            return response


class AsyncClient(_Connected):
    """`Client`, with each call a coroutine. It takes the same `url`, `api_key` and `retries`.

    Examples
    --------
    >>> import asyncio
    >>> async def teach():
    ...     async with AsyncClient() as client:
    ...         return await client.push("pairs", [[0, 1], [1, 0]], ["left", "right"])
    >>> asyncio.run(teach())
    2
    """

    _is_async = True

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def _run(self, steps: Steps[T]) -> T:
        with closing(steps):
            try:
                step = next(steps)
                while True:
                    try:
                        outcome = await (
                            send_async(self._http, step) if isinstance(step, Request) else anyio.sleep(step)
                        )
                    except (httpx.TransportError, OSError) as error:
                        step = steps.throw(error)
                    else:
                        step = steps.send(outcome)
            except StopIteration as end:
                return end.value


async def send_async(http: httpx.AsyncClient, request: Request) -> httpx.Response:
    content = request.content if isinstance(request.content, bytes | None) else _chunks(request.content)
    async with http.stream(request.method, request.path, params=request.query, content=content) as response:
        if request.sink and response.is_success:
            async for chunk in response.aiter_bytes():
                request.sink.write(chunk)
        else:
            await response.aread()
        return response


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    while chunk := await anyio.to_thread.run_sync(file.read, CHUNK_BYTES):
        yield chunk
