"""The `liveforest` command. Each part is imported only by the command that runs it."""

import io
import json
import logging
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from liveforest.errors import InvalidInput, LiveForestError
from liveforest.optional import require

from .data import commands as data_commands
from .keys import commands as key_commands
from .operator import commands as operator_commands
from .parameters import Data, LabelColumn, Redis, Url, client_of, load_settings
from .quality import commands as quality_commands
from .review import commands as review_commands
from .terminal import say
from .tuning import commands as tuning_commands
from .unlabelled import commands as unlabelled_commands
from .vision import commands as vision_commands

if TYPE_CHECKING:
    from liveforest.settings import Settings

log = logging.getLogger(__name__)
app = typer.Typer(
    help="A model that learns while it serves. Every setting is also a LIVEFOREST_* environment variable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # which would double the time that help takes
    context_settings={"max_content_width": 120},
)

Port = Annotated[int | None, typer.Option(help="0 takes any free one.", show_default="8000")]


class WorkerRole(StrEnum):
    extractor = "extractor"
    learner = "learner"
    tuner = "tuner"
    kafka = "kafka"


@contextmanager
def _until_stopped(level: int = logging.INFO) -> Iterator[None]:
    """Log to standard error, and make SIGTERM, like Ctrl-C, an orderly end with status 0."""
    from liveforest.settings import Settings
    from liveforest.startup import prepare_process

    prepare_process(Settings.load(), level)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
    sys.stdout.flush()
    os._exit(0)  # All is saved. Tearing down the interpreter under a thread that is still in torch would abort.


def _stay(settings: "Settings", doing: str, more: str = "") -> None:
    store = "Redis" if settings.redis else settings.data  # A URL may hold a password.
    (log.info if settings.log_format == "json" else say)(f"{doing}, with {store} as the store.{more}")
    _sleep()


def _sleep() -> None:
    while True:  # A wait without end would not see Ctrl-C on Windows.
        time.sleep(3600)


@app.command()
def serve(
    redis: Redis = None,
    data: Data = None,
    host: Annotated[
        str | None, typer.Option(help="Beyond loopback, set LIVEFOREST_API_KEY.", show_default="127.0.0.1")
    ] = None,
    port: Port = None,
    no_workers: Annotated[bool, typer.Option("--no-workers", help="Run the API alone.")] = False,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Listen beyond loopback without a key.")] = False,
    processes: Annotated[
        int | None, typer.Option(help="Answer on so many cores, with one copy of each model.", show_default="1")
    ] = None,
) -> None:
    """Run the API and all workers."""
    settings = load_settings(
        redis,
        data,
        host=host,
        port=port,
        workers=False if no_workers else None,
        no_auth=no_auth or None,
        processes=processes,
    )
    with _until_stopped():
        from liveforest.startup import importing

        with importing():
            from liveforest.service.processes import serving_apart

        with serving_apart(settings) as url:
            _stay(settings, f"Serving on {url}", f" Dashboard: {url}/  Routes: {url}/docs")


def _feed_from_kafka(settings: "Settings") -> None:
    from liveforest.workers.ingest.kafka import KafkaFeeder
    from liveforest.workers.processes.health import serve_health

    with KafkaFeeder(settings) as feeder:
        if settings.health_port:
            serve_health(settings.health_port, lambda: feeder.complaint)
        log.info("Feeding model %s from the topic %s.", feeder.name, settings.kafka_topic)
        while True:
            feeder.step()


@app.command()
def worker(
    role: WorkerRole,
    redis: Redis = None,
    data: Data = None,
    brokers: Annotated[str | None, typer.Option(help="For kafka: HOST:PORT, separated by commas.")] = None,
    topic: Annotated[str | None, typer.Option(help="For kafka: each message is a sample in JSON.")] = None,
    model: Annotated[str | None, typer.Option(help="For kafka: the one to feed.", show_default="the topic")] = None,
) -> None:
    """Run one worker. It goes beside `serve --no-workers`, or feeds a model from a Kafka topic."""
    if role is not WorkerRole.kafka and (brokers or topic or model):
        raise InvalidInput("--brokers, --topic and --model are for `liveforest worker kafka`.")
    settings = load_settings(redis, data, kafka_brokers=brokers, kafka_topic=topic, kafka_model=model)
    with _until_stopped():
        if role is WorkerRole.kafka:
            _feed_from_kafka(settings)
        from liveforest.workers.processes.health import serve_health
        from liveforest.workers.runtime import Runtime

        with Runtime(settings, [role.value]) as runtime:
            if settings.health_port:
                serve_health(settings.health_port, runtime.trouble)
            _stay(settings, f"The {role.value} is running")


@app.command()
def demo(
    path: Annotated[
        Path | None,
        typer.Argument(help="Class folders or, with --text, a table.", show_default="data from a library"),
    ] = None,
    port: Port = None,
    text: Annotated[bool, typer.Option("--text", help="Stream texts in place of images.")] = False,
    label: LabelColumn = "label",
    inspection: Annotated[
        bool, typer.Option("--inspection", help="Find defects from good parts, drawn or in MVTec's layout.")
    ] = False,
) -> None:
    """Stream real images or texts through a temporary service."""
    require("torch", "the demo")
    from liveforest.service.server import serving
    from liveforest.settings import DEFAULT_BACKBONE

    from .demo import demo_settings, run_demo, run_inspection_demo
    from .demo_data import images_in, texts_in, write_digits
    from .demo_parts import write_washers

    with _until_stopped(logging.WARNING), tempfile.TemporaryDirectory(prefix="liveforest-") as scratch:
        if inspection:
            with serving(demo_settings(Path(scratch), port, DEFAULT_BACKBONE)) as url:
                run_inspection_demo(url, path or write_washers(Path(scratch, "washers")))
                _sleep()
        material = texts_in(path, label) if text else images_in(path or write_digits(Path(scratch, "digits")))
        settings = demo_settings(Path(scratch), port)
        with serving(settings) as url:
            run_demo(url, material, keyed=settings.api_key is not None)
            _sleep()


@app.command()
def status(
    model: Annotated[str | None, typer.Argument(help="All models, if left out.")] = None, url: Url = None
) -> None:
    """Print a model's status as JSON."""
    with client_of(url) as client:
        print(json.dumps(client.status(model), indent=2))


app.add_typer(data_commands)
app.add_typer(review_commands)
app.add_typer(unlabelled_commands)
app.add_typer(quality_commands)
app.add_typer(tuning_commands)
app.add_typer(operator_commands)
app.add_typer(vision_commands)
app.add_typer(key_commands, name="keys")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Labels are in any script, whatever the locale.
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app()
    except LiveForestError as error:
        say(f"Error: {error}")
        sys.exit(1)
