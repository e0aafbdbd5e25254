"""What all routes share: parameters, JSON replies, and waiting for work that is already stored."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import pydantic_core
from fastapi import Path, Query, Response
from fastapi.concurrency import run_in_threadpool

from liveforest.errors import Unavailable

from .operations import Operations

T = TypeVar("T")
MAX_PAUSE_S = 0.1
LEARNING_PATIENCE_S = 600
Name = Annotated[str, Path(description="Up to 64 letters, digits, dots, dashes and underscores.", examples=["iris"])]
Wait = Annotated[bool, Query(description="Answer 200 once it is done, and not 202 once it is stored.")]


def reply(content: Any, status: int = 200) -> Response:
    return Response(pydantic_core.to_json(content, inf_nan_mode="null"), status, media_type="application/json")


async def wait_for(operations: Operations, name: str, find: Callable[[], T | None], deadline: float) -> T | None:
    pause_s = 0.002
    while time.monotonic() < deadline and not operations.stopping.is_set():
        with suppress(Unavailable):  # The work is stored already, so a 503 would mislead.
            if found := await run_in_threadpool(find):
                return found
            error = await run_in_threadpool(operations.error, name) if pause_s == MAX_PAUSE_S else None
            if error:
                break
        await asyncio.sleep(pause_s := min(MAX_PAUSE_S, pause_s * 1.3))
    return None


async def wait_until_learnt(operations: Operations, name: str, position: str | None) -> bool:
    """Until this process has followed the samples up to a position, or else all that are queued now."""
    deadline = time.monotonic() + LEARNING_PATIENCE_S
    last = position or await run_in_threadpool(operations.newest_position, name)
    tail = await wait_for(operations, name, lambda: operations.tail_once_embedded(name, last), deadline)
    return bool(tail and await wait_for(operations, name, lambda: operations.has_followed(name, tail), deadline))
