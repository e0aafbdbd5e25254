"""Storing predictions that are to wait for a label, without holding up their replies."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from anyio import CapacityLimiter, to_thread

from liveforest.errors import NotFound, Unavailable
from liveforest.logs import about
from liveforest.store.fences import Outdated

log = logging.getLogger(__name__)
REPLY_PATIENCE_S, STORE_PATIENCE_S, PAUSE_S = 1, 600, 1
MAX_HELD_BYTES = 64 * 2**20


class Keeper:
    """What a slow store has not taken by the time of the reply is held here, and sent until it has."""

    def __init__(self) -> None:
        self._threads, self._held_bytes, self._tasks = CapacityLimiter(16), 0, set[asyncio.Task[bool]]()

    async def keep(self, name: str, write: Callable[[], None], n_bytes: int) -> bool:
        """False only if it is not kept."""
        if self._held_bytes and self._held_bytes + n_bytes > MAX_HELD_BYTES:
            return False
        self._held_bytes += n_bytes
        self._tasks.add(task := asyncio.create_task(self._write(name, write, n_bytes)))
        task.add_done_callback(self._tasks.discard)
        await asyncio.wait([task], timeout=REPLY_PATIENCE_S)
        return not task.done() or task.result()

    async def _write(self, name: str, write: Callable[[], None], n_bytes: int) -> bool:
        started = time.monotonic()
        try:
            with suppress(NotFound, Outdated):
                while True:
                    try:
                        await to_thread.run_sync(write, abandon_on_cancel=True, limiter=self._threads)
                        return True
                    except Unavailable as error:
                        if (waited_s := time.monotonic() - started) < REPLY_PATIENCE_S:
                            break  # The reply can still say so.
                        if waited_s > STORE_PATIENCE_S:
                            log.error("a prediction was not kept after all: %s", error, extra=about(name))
                            break
                    await asyncio.sleep(PAUSE_S)
            return False
        finally:
            self._held_bytes -= n_bytes
