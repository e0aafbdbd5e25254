"""The client behind `liveforest.open`, whose requests go straight to a service in this process."""

import atexit
import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import httpx
from anyio.from_thread import start_blocking_portal

from liveforest.errors import InvalidInput, Unavailable
from liveforest.logs import show_progress
from liveforest.settings import Settings

from .client import Client, send_async
from .exchange import Request

UNUSED = {"redis": None, "api_key": None, "keys_file": None, "rate_limit": None, "root_path": ""}  # whatever is set


class LocalClient(Client):
    def __init__(self, folder: str | os.PathLike[str], given: Mapping[str, Any]) -> None:
        from liveforest.service.app import create_app
        from liveforest.workers.directory import API
        from liveforest.workers.runtime import WORKERS, Runtime

        if unknown := given.keys() - (Settings.model_fields.keys() - {*UNUSED, "data"}):
            raise InvalidInput(f"{min(unknown)!r} is no setting of a service in this process.")
        settings = Settings.load(data=os.path.abspath(folder), **given).model_copy(update=UNUSED)
        self._url, self._retries, self._is_open = str(settings.data), 3, True
        show_progress()
        with ExitStack() as stack:
            # A loop of its own, since a notebook's is busy with the cell that calls us.
            self._portal = stack.enter_context(start_blocking_portal())
            runtime = stack.enter_context(Runtime(settings, [API, *WORKERS]))
            transport = httpx.ASGITransport(create_app(runtime))
            self._http = httpx.AsyncClient(transport=transport, base_url="http://localhost")
            runtime.can_learn.wait()
            runtime.reader.ready.wait()
            self._stack = stack.pop_all()
        atexit.register(self.close)

    def close(self) -> None:
        self._is_open = False
        atexit.unregister(self.close)
        self._stack.close()

    def _send(self, request: Request) -> httpx.Response:
        if not self._is_open:
            raise Unavailable(f"{self._url} has been closed. Open it again.")
        return self._portal.call(send_async, self._http, request)
