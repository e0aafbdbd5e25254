"""Log lines, as text or as JSON."""

import datetime
import json
import logging
from typing import Any

from .errors import LiveForestError

PROGRESS = "liveforest.progress"  # the logger that says what is being compiled or downloaded


def about(model: str | None = None, **fields: Any) -> dict[str, Any]:
    """A log call's `extra`."""
    return {"fields": {name: value for name, value in {"model": model, **fields}.items() if value is not None}}


def noted(log: logging.Logger, what: str, model: str, error: Exception, last: str | None) -> str:
    """An error's message, which is logged unless it is the same as the `last`."""
    if (message := str(error) or type(error).__name__) != last:
        log.error("%s: %s", what, message, exc_info=not isinstance(error, LiveForestError), extra=about(model))
    return message


def printable(text: object) -> str:
    """Without the control characters by which a label or a file name could forge a line or drive a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value!r}" for name, value in getattr(record, "fields", {}).items())
        return f"{self.formatTime(record)} {record.levelname} {printable(record.message)}{fields}"


class JSONFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def start_logging(format: str, level: int) -> None:
    """To standard error. Other libraries are heard from warnings up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JSONFormatter() if format == "json" else TextFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("liveforest").setLevel(level)
    logging.getLogger(PROGRESS).setLevel(logging.INFO)


def show_progress() -> None:
    """On standard error, for a program that has not set up logging."""
    if not (log := logging.getLogger(PROGRESS)).hasHandlers():
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
