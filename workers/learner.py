"""Claiming a share of the models, and learning them."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from joblib import cpu_count

from liveforest.errors import Unavailable
from liveforest.logs import noted
from liveforest.settings import Settings
from liveforest.store.catalog import Card, Lost
from liveforest.store.fences import Outdated
from liveforest.store.learners import CLAIM, claim_by, claimant
from liveforest.store.roles import Store
from liveforest.timers import Every

from .course import Course
from .directory import LEARNER, Directory
from .replay import BLOCKS_PER_READ
from .rescue import rescue
from .saver import Saver

log = logging.getLogger(__name__)
UPKEEP_S, PLANNING_S = 2, 0.25


class Learner:
    def __init__(self, store: Store, directory: Directory, settings: Settings) -> None:
        self.courses: dict[str, Course] = {}
        self.saver = Saver(store, settings)
        self._store, self._directory = store, directory
        self._claim = claim_by(directory.learner_name)
        self._n_threads = settings.learner_threads or cpu_count()
        self._cards: dict[str, Card] = {}
        self._upkeep, self._planning = Every(UPKEEP_S), Every(PLANNING_S)

    def step(self, block_ms: int = 100) -> None:
        if (cards := self._directory.cards) is not self._cards:
            self._match(cards)
        going = {name: course for name, course in self.courses.items() if course.is_going}
        idle = {name: course.replay.model.cursor.number for name, course in going.items() if not course.replay.backlog}
        found = self._store.log.read(idle, BLOCKS_PER_READ, block_ms if len(idle) == len(going) else 1) if idle else {}
        for name, blocks in found.items():
            self._guarded(going[name], partial(going[name].replay.receive, blocks))
        for course in going.values():
            if course.is_going:
                self._guarded(course, course.take_turn)
        if self.saver.is_idle and self._planning.due():
            self.saver.plan(self._saveable(), self._cards)

    @property
    def has_work(self) -> bool:
        """Until the directory's next look."""
        return any(course.is_going for course in self.courses.values()) or self._directory.cards is not self._cards

    def finish(self) -> None:
        """Once its thread has ended."""
        for course in self._saveable():
            self.saver.finish(course, self._cards[course.name])

    def _saveable(self) -> list[Course]:
        return [course for name, course in self.courses.items() if course.is_going and name in self._cards]

    def _match(self, cards: dict[str, Card]) -> None:
        """Have a course for each model of its share that it can claim, and for no other."""
        absent, upkeep = self._directory.absent, self._upkeep.due()
        for name, course in list(self.courses.items()):
            if isinstance(absent.get(name), Lost) and course.replay.is_loaded and not course.error:
                self._guarded(course, partial(rescue, course.replay))
            elif name not in absent and (name not in cards or cards[name].tail.epoch != course.replay.epoch):
                del self.courses[name]
        for card in cards.values():
            with suppress(Outdated):
                self._attend_to(card, upkeep)
        self._cards = cards

    def _attend_to(self, card: Card, upkeep: bool) -> None:
        name, course = card.name, self.courses.get(card.name)
        if not (card.spec.input and self._directory.is_mine(LEARNER, name)):
            self.courses.pop(name, None)
            if card.blobs.get(CLAIM) == self._claim:
                card.store.blobs.fenced(card.store.fence.relying_on({CLAIM: self._claim})).delete(name, [CLAIM])
                self._store.registry.announce(name)
            return
        is_sure = course and not course.is_refused and card.blobs.get(CLAIM) == self._claim
        if not (is_sure or self._take_claim(card)):
            self.courses.pop(name, None)
            return
        course = self.courses[name] = course or Course(card, self._claim, self._n_threads)
        course.replay.spec = card.spec
        if upkeep or not (course.is_going or course.error):
            self._guarded(course, partial(course.check, card))
        course.report(card)

    def _take_claim(self, card: Card) -> bool:
        """Unless a worker that is still listed has it."""
        if (seen := card.blobs.get(CLAIM)) != self._claim and self._directory.is_listed(claimant(seen)):
            return False
        if (claim := card.store.blobs.get(card.name, CLAIM)) == self._claim:
            return True
        is_free = claim is None or claimant(claim) not in self._store.leases.attend()
        return is_free and card.store.blobs.swap(card.name, CLAIM, claim, self._claim)

    def _guarded(self, course: Course, action: Callable[[], None]) -> None:
        """One model's fault must not stop the others. Its readers keep answering, and it is reloaded shortly."""
        try:
            action()
        except Outdated:
            course.is_refused = True
        except Unavailable:
            raise
        except Exception as error:
            course.error = noted(log, "cannot learn", course.name, error, course.error)
