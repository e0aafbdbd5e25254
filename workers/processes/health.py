"""A worker's health check, for whatever supervises it."""

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from liveforest.errors import InvalidInput


def serve_health(port: int, trouble: Callable[[], str | None]) -> None:
    """Answer any GET on loopback with 200, or with 503 and the trouble."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            found = trouble()
            self.send_response(503 if found else 200)
            self.end_headers()
            self.wfile.write(f"{found or 'ok'}\n".encode())

        def log_message(self, *line: object) -> None:
            """One every few seconds would drown the log."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise InvalidInput(
            f"cannot listen on port {port}: {error.strerror}. Set another LIVEFOREST_HEALTH_PORT."
        ) from None
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
