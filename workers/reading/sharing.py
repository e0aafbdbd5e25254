"""One copy of each model for several processes of a Linux machine: a host follows the feed, and guests read its frames.

A frame is a file in memory. A folder has a link to each model's newest one, and a lock on the file stands for its
readers in other processes. Nothing outlasts the host but the links.
"""

import fcntl
import mmap
import os
import queue
import threading
import time
from contextlib import suppress
from pathlib import Path

from liveforest.errors import Unavailable
from liveforest.model.published.contents import Contents
from liveforest.model.published.frames import Buffer, Frame
from liveforest.notifier import Notifier
from liveforest.store.catalog import ModelInfo
from liveforest.store.roles import Feed
from liveforest.timers import poll

from ..directory import Directory
from .reader import FeedReader, Reader
from .replica import Replica, WarmUp
from .subscription import Subscription

PIPES = ".bells"  # No model's name starts with a dot.
N_TRIES = 100


def _try_lock(file: int, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class HostBuffer(Buffer):
    """Its last byte is 1 while it is whole, which the lock cannot tell once the host has died."""

    def _map(self, n_bytes: int) -> mmap.mmap:
        self.file = os.memfd_create("liveforest")
        fcntl.flock(self.file, fcntl.LOCK_EX)
        os.ftruncate(self.file, n_bytes + 1)
        return mmap.mmap(self.file, 0)

    def __del__(self) -> None:
        with suppress(AttributeError):
            os.close(self.file)

    def claim(self, patience_s: float) -> bool:
        if not super().claim(patience_s):
            return False
        if not poll(lambda: _try_lock(self.file, fcntl.LOCK_EX), patience_s, pause_s=0.0002):
            super().open()
            return False
        self.data[-1] = 0
        return True

    def open(self) -> None:
        self.data[-1] = 1
        fcntl.flock(self.file, fcntl.LOCK_UN)
        super().open()


class GuestBuffer(Buffer):
    def __init__(self, link: Path) -> None:
        self._file = link.open("r+b", buffering=0)
        self.inode, self.data = os.fstat(self._file.fileno()).st_ino, mmap.mmap(self._file.fileno(), 0)
        self._n_readers, self._counting = 0, threading.Lock()

    def __del__(self) -> None:
        with suppress(AttributeError):
            self._file.close()

    def hold(self) -> bool:
        with self._counting:
            if not (self._n_readers or _try_lock(self._file.fileno(), fcntl.LOCK_SH)):
                return False
            self._n_readers += 1
        if not (is_whole := self.data[-1] == 1):
            self.release()
        return is_whole

    def release(self) -> None:
        with self._counting:
            self._n_readers -= 1
            if not self._n_readers:
                fcntl.flock(self._file.fileno(), fcntl.LOCK_UN)


class Host(FeedReader):
    def __init__(self, feed: Feed, directory: Directory, warm_up: WarmUp | None, folder: Path) -> None:
        super().__init__(feed, directory, warm_up)
        self._folder, self._notifier = folder, Notifier(folder / PIPES, lambda names: None)
        self._shown: dict[str, Frame] = {}  # held, so that the number of a linked file is not given to another

    def _open(self, info: ModelInfo) -> Subscription:
        return Subscription(info, self._warm_up, HostBuffer)

    def _show(self, name: str) -> None:
        front = self.replicas[name].front if name in self.replicas else None
        if front and isinstance(front.buffer, HostBuffer):
            os.symlink(f"/proc/{os.getpid()}/fd/{front.buffer.file}", self._folder / ".new")
            os.replace(self._folder / ".new", self._folder / name)
            self._shown[name] = front
        elif self._shown.pop(name, None):
            (self._folder / name).unlink()
        self._notifier.notify(name)
        super()._show(name)


class LinkedFrames:
    """The frames of one generation of a model. Once the link leads to another's, the last of them stays."""

    def __init__(self, link: Path, epoch: str) -> None:
        self._link, self._path, self._epoch = link, str(link), epoch
        self._generation: str | None = None
        self._frames: dict[int, Frame] = {}  # the two latest, by inode
        self._last: Frame | None = None

    def pin(self) -> Frame:
        for _ in range(N_TRIES):
            if frame := self.pin_linked():
                return frame
            if self._last and not self.is_linked() and self._last.buffer.hold():
                return self._last
            time.sleep(0)  # The host is between two frames, and may need this core.
        raise Unavailable("the model is being replaced. Try again.")

    def pin_linked(self) -> Frame | None:
        with suppress(OSError, ValueError):
            frame = self._frames.get(os.stat(self._path).st_ino) or self._open()
            if frame and frame.buffer.hold():
                self._last = frame
                return frame
        return None

    def is_linked(self) -> bool:
        with suppress(OSError):
            return os.stat(self._path).st_ino in self._frames
        return False

    def _open(self) -> Frame | None:
        if not (buffer := GuestBuffer(self._link)).hold():
            return None
        with Frame(buffer) as frame:
            epoch, generation, *_ = Contents.of(frame).about
        if epoch != self._epoch or self._generation not in (None, generation):
            return None
        self._generation, self._frames = generation, dict([*self._frames.items()][-1:]) | {buffer.inode: frame}
        return frame


class GuestReplica(Replica):
    """A guest's replica."""

    def __init__(self, info: ModelInfo, warm_up: WarmUp | None, link: Path) -> None:
        super().__init__(info, warm_up)
        self._link = link
        self._frames: LinkedFrames | None = None

    def reload(self) -> None:
        self._frames = self.error = None
        self.look()

    def check(self, info: ModelInfo) -> None:
        self.look()

    def look(self) -> None:
        """For a new generation. Within one, each read finds the newest frame by itself."""
        for frames in filter(None, [self._frames, LinkedFrames(self._link, self.epoch)]):
            if frame := frames.pin_linked():
                with frame:
                    if frames is not self._frames:
                        self._serve_next(frames)
                        self._frames = frames
                return


class Guest(Reader[GuestReplica]):
    def __init__(self, directory: Directory, warm_up: WarmUp | None, folder: Path) -> None:
        super().__init__(directory, warm_up)
        self._folder, self._notified = folder, queue.SimpleQueue[set[str]]()
        self._notifier = Notifier(folder / PIPES, self._notified.put)

    def _open(self, info: ModelInfo) -> GuestReplica:
        return GuestReplica(info, self._warm_up, self._folder / info.name)

    def _follow(self, replicas: dict[str, GuestReplica], block_ms: int) -> None:
        with suppress(queue.Empty):
            names = self._notified.get(timeout=block_ms / 1000)
            while not self._notified.empty():
                names |= self._notified.get()
            for name in names & replicas.keys():
                self._guarded(replicas[name], replicas[name].look)
                self._show(name)
