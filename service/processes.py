"""`liveforest serve` as several processes, so that neither learning nor one interpreter's lock holds up predictions."""

import logging
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from liveforest.encoders.samples import INPUTS, encoders_for
from liveforest.encoders.sharing import offer_networks
from liveforest.errors import InvalidInput
from liveforest.settings import Settings
from liveforest.startup import prepare_process
from liveforest.workers.directory import API, EXTRACTOR, STANDBY
from liveforest.workers.processes.children import Child, Parent
from liveforest.workers.processes.supervision import Supervised, run_workers
from liveforest.workers.reading.reader import FeedReader
from liveforest.workers.runtime import MakeReader, Runtime

from .operations.siblings import Siblings
from .server import answering, listen, url_of

# The first process extracts these itself, with the network that it has loaded for predictions anyway.
WITH_TRUNK = list(filter(encoders_for, INPUTS))


@contextmanager
def serving_apart(settings: Settings) -> Iterator[str]:
    """As `serving`, with the workers in one child process and each further API in another."""
    level = logging.getLogger("liveforest").level
    with ExitStack() as stack:
        listener, siblings = stack.enter_context(listen(settings)), list[Siblings]()
        if settings.processes > 1:
            if sys.platform != "linux":
                raise InvalidInput("--processes needs Linux. Run several `liveforest serve --no-workers` instead.")
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="liveforest-")))
            siblings = [Siblings(folder, settings.processes, number) for number in range(settings.processes)]
        runtime = Runtime(
            settings,
            [API, EXTRACTOR if settings.workers else STANDBY],
            WITH_TRUNK,
            _host_in(siblings[0].folder) if siblings else FeedReader,
        )
        children, after = [], [runtime.reader.ready, runtime.can_learn]
        if settings.workers:
            work = _calling(run_workers, settings, level, set(INPUTS) - set(WITH_TRUNK))
            children.append(Supervised("the workers", work, runtime.can_learn))
        device = offer_networks(siblings[0].folder, settings.device) if siblings else settings.device
        for guest in siblings[1:]:
            serve = _calling(
                _run_guest, settings.model_copy(update={"device": device}), level, guest, listener.fileno()
            )
            children.append(Supervised("an API", serve, threading.Event(), after, [listener.fileno()]))
        for child in children:
            stack.enter_context(child)
        stack.enter_context(runtime)
        stack.enter_context(answering(runtime, listener, siblings[0] if siblings else None))
        runtime.warn_of_losses()
        for child in children:  # All stop together.
            stack.callback(child.stop)
        yield url_of(listener)


def _calling(function: Callable[..., None], *arguments: object) -> Callable[[Child], None]:
    return lambda child: child.call(function, *arguments)


def _host_in(folder: Path) -> MakeReader:
    from liveforest.workers.reading.sharing import Host

    return partial(Host, folder=folder)


def _run_guest(parent: Parent, settings: Settings, level: int, siblings: Siblings, listener: int) -> None:
    from liveforest.workers.reading.sharing import Guest

    prepare_process(settings, level)
    with Runtime(
        settings, [API], make_reader=lambda _, directory, warm_up: Guest(directory, warm_up, siblings.folder)
    ) as runtime:
        runtime.can_learn.set()
        runtime.reader.ready.wait()  # Until then, the other processes take the connections.
        with answering(runtime, socket.socket(fileno=listener), siblings):
            parent.send("ready")
            parent.stopping.wait()
