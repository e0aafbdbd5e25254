"""Running the service."""

import ipaddress
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from liveforest.errors import InvalidInput
from liveforest.files import make_private
from liveforest.settings import Settings
from liveforest.store.formats.keys import Keys
from liveforest.workers.directory import API, STANDBY
from liveforest.workers.runtime import WORKERS, Runtime

from .app import create_app
from .operations.siblings import Siblings


def listen(settings: Settings) -> socket.socket:
    if settings.keys_file:
        make_private(settings.keys_file)
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        has_key = settings.api_key or (settings.keys_file and Keys.read(settings.keys_file).keys)
        if not (ipaddress.ip_address(address[0]).is_loopback or has_key or settings.no_auth):
            raise InvalidInput(
                f"listening on {settings.host} needs an API key. Set LIVEFOREST_API_KEY, add one to "
                "LIVEFOREST_KEYS_FILE, or pass --no-auth if something else guards this port."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise InvalidInput(
            f"cannot listen on {settings.host} port {settings.port}: {error.strerror}. Give another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def answering(runtime: Runtime, listener: socket.socket, siblings: Siblings | None = None) -> Iterator[None]:
    """On another thread."""
    config = uvicorn.Config(
        create_app(runtime, siblings),
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=75,  # longer than a proxy keeps its connections
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        runtime.stopping.set()
        server.should_exit = True
        thread.join()


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def serving(settings: Settings) -> Iterator[str]:
    """Serve and work on other threads of this one process, and yield the URL. Port 0 takes any free one."""
    with (
        listen(settings) as listener,
        Runtime(settings, [API, *WORKERS] if settings.workers else [API, STANDBY]) as runtime,
        answering(runtime, listener),
    ):
        runtime.warn_of_losses()
        yield url_of(listener)
