"""One look at all models for all of a process's workers, and which of them are this process's share."""

import hashlib
import logging
import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from liveforest.errors import DamagedFile, InvalidInput, LiveForestError, NotFound, Unavailable
from liveforest.logs import about
from liveforest.signals import Signal
from liveforest.spec import check_name
from liveforest.store.catalog import Catalog, Deleted, Lost, ModelInfo, new_epoch
from liveforest.store.checkpoints import MANIFEST
from liveforest.store.documents import SPEC
from liveforest.store.jobs import STATE
from liveforest.store.learners import CLAIM, REPORT
from liveforest.store.roles import Leases, Registry
from liveforest.store.snapshots import SNAPSHOT
from liveforest.store.streams import BlobsByKey, Tail
from liveforest.timers import Every, Pace

from .processes.leases import HEARTBEAT_S, LEASE_MS, worker_name

log = logging.getLogger(__name__)
API, EXTRACTOR, LEARNER, TUNER = "api", "extractor", "learner", "tuner"
STANDBY = "standby"  # a learner only while there is no other
KEYS = (SPEC, MANIFEST, STATE, CLAIM, REPORT, SNAPSHOT)
LEAST_REST_S, MOST_SCAN_REST_S = 0.25, 10


def share_out(names: Iterable[str], workers: Sequence[str]) -> dict[str, str]:
    """A worker for each model, evenly. Each model ranks the workers by a hash, so few move when one comes or goes."""
    owners, load, names = {}, dict.fromkeys(workers, 0), sorted(names)
    for name in names:
        free = (worker for worker in workers if load[worker] < math.ceil(len(names) / len(workers)))
        owners[name] = min(free, key=lambda worker: hashlib.blake2b(f"{name} {worker}".encode()).digest())
        load[owners[name]] += 1
    return owners


class Directory:
    """`infos` is a hint of where there is work, up to a second old. Whoever acts on it looks again."""

    def __init__(self, registry: Registry, leases: Leases, catalog: Catalog, roles: Collection[str]) -> None:
        self.infos: dict[str, ModelInfo] = {}  # replaced whole, for threads that loop over it
        self.absent: dict[str, LiveForestError] = {}  # why each is not among them, though nobody deleted it
        self.has_looked, self.looked = False, Signal()
        self.pace, self._scan_pace = Pace(LEAST_REST_S, HEARTBEAT_S), Pace(LEAST_REST_S, MOST_SCAN_REST_S)
        self._registry, self._leases = registry, leases
        self._catalog = catalog
        self._members = {role: f"{role}:{worker_name()}" for role in roles}
        self.learner_name = self._members.get(LEARNER) or self._members.get(STANDBY) or worker_name()
        self._news = "0"
        self._workers: list[str] = []
        self._shares: dict[str, set[str]] = {}
        self._shared: object = None
        self._streams: list[str] = []
        self._scanning, self._attending = Every(LEAST_REST_S), Every(HEARTBEAT_S)
        self._complaints: dict[str, str] = {}

    def is_mine(self, role: str, name: str) -> bool:
        return name in self._shares.get(role, ())

    def is_listed(self, worker: str | None) -> bool:
        return worker in self._workers

    def wait_for_news(self) -> None:
        """Or for as long as may pass between looks, since a producer's new stream and a dead worker make no news."""
        self._news, names = self._registry.news(self._news, int(1000 * self.pace.rest_s))
        self._streams = sorted({*self._streams, *filter(None, names)})
        if "" in names:  # A worker has come or gone.
            self._attending.wait(0)

    def step(self) -> None:
        if self._scanning.due():
            with self._scan_pace.timing():
                self._streams = [name for name in self._registry.names() if self._is_allowed(name)]
            self._scanning.wait(self._scan_pace.rest_s)
        with self.pace.timing():
            infos, absent = self._survey()
        if self._members and self._attending.due():
            with suppress(Unavailable):  # On a full disk the models can still be read.
                self._workers = self._leases.attend(list(self._members.values()), LEASE_MS)
                if not self.has_looked:
                    self._registry.announce("")
        self._share([*infos, *absent])
        self.absent, self.infos, self.has_looked = absent, infos, True
        self.looked.send()

    def leave(self) -> None:
        self._leases.attend(list(self._members.values()), 0)
        self._registry.announce("")

    def _survey(self) -> tuple[dict[str, ModelInfo], dict[str, LiveForestError]]:
        infos, absent = {}, dict[str, LiveForestError]()
        for name, (tail, blobs) in self._registry.survey(sorted({*self._streams, *self._catalog.known}), KEYS).items():
            try:
                infos[name] = self._info(name, tail, blobs)
            except Lost as error:
                absent[name] = error
            except NotFound:
                pass
            except (InvalidInput, DamagedFile) as error:  # One model must not stop the others.
                self._complain(name, f"its samples are left unread: {error}")
                if tail.epoch:
                    absent[name] = error
        return infos, absent

    def _info(self, name: str, tail: Tail, blobs: BlobsByKey) -> ModelInfo:
        if tail.deleted and tail.n_queued:
            self._complain(name, f"dropping what a producer still sends: {Deleted(name)}")
            self._registry.create(name, new_epoch())
        if self._catalog.is_unclaimed(name, tail, blobs):
            if not blobs:
                self._catalog.check_count(len(self.infos))  # without the scan that `look` would make for each
            return self._catalog.look(name, *KEYS)
        return self._catalog.info(name, tail, blobs)

    def _share(self, names: list[str]) -> None:
        if self._shared != (names, self._workers):
            self._shared = names, self._workers
            for role, member in self._members.items():
                peers = sorted({member, *self._with_role(role)})
                self._shares[role] = {name for name, owner in share_out(names, peers).items() if owner == member}
            if STANDBY in self._members:
                self._shares[LEARNER] = set() if self._with_role(LEARNER) else self._shares[STANDBY]

    def _with_role(self, role: str) -> list[str]:
        return [worker for worker in self._workers if worker.startswith(f"{role}:")]

    def _is_allowed(self, name: str) -> bool:
        try:
            return bool(check_name(name))
        except InvalidInput as error:
            self._complain(name[:80], f"its samples are left unread: {error}")
            return False

    def _complain(self, name: str, complaint: str) -> None:
        if self._complaints.get(name) != complaint:
            self._complaints[name] = complaint
            log.warning(complaint, extra=about(name))
