"""Claiming a share of the models, and learning them."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from joblib import cpu_count

from liveforest.errors import Unavailable
from liveforest.logs import noted
from liveforest.settings import Settings
from liveforest.store.catalog import Lost, ModelInfo
from liveforest.store.fences import Outdated
from liveforest.store.learners import CLAIM, claim_by, claimant
from liveforest.store.roles import Store
from liveforest.timers import Every

from ..directory import LEARNER, Directory
from .claimed import ClaimedModel
from .replay import BLOCKS_PER_READ
from .rescue import rescue
from .saver import Saver

log = logging.getLogger(__name__)
UPKEEP_S, PLANNING_S = 2, 0.25


class Learner:
    def __init__(self, store: Store, directory: Directory, settings: Settings) -> None:
        self.claims: dict[str, ClaimedModel] = {}
        self.saver = Saver(store, settings)
        self._store, self._directory = store, directory
        self._claim = claim_by(directory.learner_name)
        self._n_threads = settings.learner_threads or cpu_count()
        self._infos: dict[str, ModelInfo] = {}
        self._upkeep, self._planning = Every(UPKEEP_S), Every(PLANNING_S)

    def step(self, block_ms: int = 100) -> None:
        if (infos := self._directory.infos) is not self._infos:
            self._match(infos)
        going = {name: claimed for name, claimed in self.claims.items() if claimed.is_going}
        idle = {
            name: claimed.replay.model.cursor.number for name, claimed in going.items() if not claimed.replay.backlog
        }
        found = self._store.log.read(idle, BLOCKS_PER_READ, block_ms if len(idle) == len(going) else 1) if idle else {}
        for name, blocks in found.items():
            self._guarded(going[name], partial(going[name].replay.receive, blocks))
        for claimed in going.values():
            if claimed.is_going:
                self._guarded(claimed, claimed.take_turn)
        if self.saver.is_idle and self._planning.due():
            self.saver.plan(self._saveable(), self._infos)

    @property
    def has_work(self) -> bool:
        """Until the directory's next look."""
        return any(claimed.is_going for claimed in self.claims.values()) or self._directory.infos is not self._infos

    def finish(self) -> None:
        """Once its thread has ended."""
        for claimed in self._saveable():
            self.saver.finish(claimed, self._infos[claimed.name])

    def _saveable(self) -> list[ClaimedModel]:
        return [claimed for name, claimed in self.claims.items() if claimed.is_going and name in self._infos]

    def _match(self, infos: dict[str, ModelInfo]) -> None:
        """Claim each model of its share that it can, and no other."""
        absent, upkeep = self._directory.absent, self._upkeep.due()
        for name, claimed in list(self.claims.items()):
            if isinstance(absent.get(name), Lost) and claimed.replay.is_loaded and not claimed.error:
                self._guarded(claimed, partial(rescue, claimed.replay))
            elif name not in absent and (name not in infos or infos[name].tail.epoch != claimed.replay.epoch):
                del self.claims[name]
        for info in infos.values():
            with suppress(Outdated):
                self._attend_to(info, upkeep)
        self._infos = infos

    def _attend_to(self, info: ModelInfo, upkeep: bool) -> None:
        name, claimed = info.name, self.claims.get(info.name)
        if not (info.spec.input and self._directory.is_mine(LEARNER, name)):
            self.claims.pop(name, None)
            if info.blobs.get(CLAIM) == self._claim:
                info.store.blobs.fenced(info.store.fence.relying_on({CLAIM: self._claim})).delete(name, [CLAIM])
                self._store.registry.announce(name)
            return
        is_sure = claimed and not claimed.is_refused and info.blobs.get(CLAIM) == self._claim
        if not (is_sure or self._take_claim(info)):
            self.claims.pop(name, None)
            return
        claimed = self.claims[name] = claimed or ClaimedModel(info, self._claim, self._n_threads)
        claimed.replay.spec = info.spec
        if upkeep or not (claimed.is_going or claimed.error):
            self._guarded(claimed, partial(claimed.check, info))
        claimed.report(info)

    def _take_claim(self, info: ModelInfo) -> bool:
        """Unless a worker that is still listed has it."""
        if (seen := info.blobs.get(CLAIM)) != self._claim and self._directory.is_listed(claimant(seen)):
            return False
        if (claim := info.store.blobs.get(info.name, CLAIM)) == self._claim:
            return True
        is_free = claim is None or claimant(claim) not in self._store.leases.attend()
        return is_free and info.store.blobs.swap(info.name, CLAIM, claim, self._claim)

    def _guarded(self, claimed: ClaimedModel, action: Callable[[], None]) -> None:
        """One model's fault must not stop the others. Its readers keep answering, and it is reloaded shortly."""
        try:
            action()
        except Outdated:
            claimed.is_refused = True
        except Unavailable:
            raise
        except Exception as error:
            claimed.error = noted(log, "cannot learn", claimed.name, error, claimed.error)
