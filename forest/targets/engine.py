"""The engine for numeric targets. Its trees grow as for classes, with all samples in one."""

from collections.abc import Sequence

import numpy as np

from liveforest.forest_options import ForestOptions
from liveforest.packing import Arrays

from ..engine import Engine
from ..kernels.layout import STEADY
from ..kernels.mates import MOST_MATES
from ..memory import row_width
from ..ridge.arrays import reserved_bytes
from ..ridge.fitting import one_blas_thread
from ..rules import make_rules
from .label_set import LabelSetSay
from .number import NumberSay
from .say import ROWS_AT_ONCE, Say

SAYS: dict[str, type[Say]] = {say.task: say for say in (NumberSay, LabelSetSay)}


def _until_step(n_seen: int) -> int:
    """The weights are fitted after fixed numbers of samples, so that batches cannot matter."""
    spacing = min(ROWS_AT_ONCE, 2 ** max(0, n_seen.bit_length() - 5))
    return spacing - n_seen % spacing


class TargetEngine(Engine):
    say: Say

    def __init__(self, options: ForestOptions, task: str, n_jobs: int = 1) -> None:
        self.say = SAYS[task](reserved_bytes(options.memory_mb))
        super().__init__(options, n_jobs)
        self.memory.widen_targets(self.say.target_width)

    @property
    def nbytes(self) -> int:
        return super().nbytes + sum(array.nbytes for array in self.say.arrays().values())

    def rules_for(self, n_features: int) -> np.ndarray:
        """The room that a ridge would take is the say's. Without labels yet, the trees still list mates."""
        options, say = self.options.model_copy(update={"ridge": True}), self.say
        return make_rules(options, n_features, self.spans, max(1, say.n_targets), say.target_width)

    def restore_say(self, arrays: Arrays, n_features: int, target_width: int) -> None:
        self.say.take({name: np.array(array) for name, array in arrays.items()})
        self.say.check(n_features)
        if target_width < self.say.target_width:
            raise ValueError("its targets are too few")
        self.memory.widen_targets(target_width)

    def widen(self, n_features: int) -> None:
        super().widen(n_features)
        self._step(solve=True)

    def set_targets(self, n_targets: int) -> None:
        """Take more from now on. They are unknown for the samples that it remembers."""
        self.say.set_targets(n_targets)
        self._follow_say()

    def drop_target(self, gone: int, heir: int | None) -> None:
        """Of several labels. The heir gets its samples, and those after it move down by one."""
        assert isinstance(self.say, LabelSetSay)
        target, n = self.memory.samples.target[: self.memory.size], self.say.n_targets
        if heir is not None:
            target[:, heir] = np.fmax(target[:, heir], target[:, gone])
        target[:, gone : n - 1], target[:, n - 1] = target[:, gone + 1 : n], np.nan
        self.say.keep_targets(np.delete(np.arange(n), gone))
        self.n_rewrites += 1
        self._follow_say()
        self._step(solve=True)

    def _follow_say(self) -> None:
        usual, self.rules = self.rules["usual_weight"], self.rules_for(self.n_features)
        self.rules["usual_weight"] = usual
        if self.say.target_width > self.memory.samples.target.shape[1]:
            self._fit_limit(row_width(self.n_features), again=True)
            self.memory.widen_targets(self.say.target_width)
            self.say.solve_again()

    def learn_targets(
        self,
        x: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        quiet: bool = False,
        scored: np.ndarray | None = None,
        served: np.ndarray | None = None,
    ) -> np.ndarray:
        """As `learn`, with a row of targets for each. Returns what `Say.learn` does, with NaN for the first of all."""
        self.rules["quiet"], weights = quiet, np.ascontiguousarray(weights, np.float32)
        scored, said, done = np.ones(len(x), bool) if scored is None else scored, [], 0
        served = np.empty((len(x), 0)) if served is None else served
        if not self.n_classes:
            self.add_classes([1])
        while done < len(x):
            rows = self._next_rows(weights, done, 1 if self.options.discard_rate else _until_step(self.memory.n_seen))
            is_empty = not self.memory.size
            said.append(self._learn_targets(x[rows], targets[rows], weights[rows], scored[rows], served[rows]))
            if is_empty:
                said[-1][0] = np.nan
            if _until_step(self.memory.n_seen - 1) == 1:
                self._step()
            done = rows.stop
        return np.concatenate(said)

    def _learn_targets(
        self, x: np.ndarray, targets: np.ndarray, weights: np.ndarray, scored: np.ndarray, served: np.ndarray
    ) -> np.ndarray:
        start = self._remember(x, np.zeros(len(x), np.int32), weights)
        own = self.memory.samples.target[start : start + len(x)]
        own[:, : targets.shape[1]], own[:, targets.shape[1] :] = targets, np.nan
        mates = np.empty((len(x), self.options.n_trees, MOST_MATES + 1), np.int64)
        self._teach_trees(start, [mates] * self._n_threads(len(x)))
        said = self.say.learn(self.trees, self.memory.samples, self.rules, start, mates, np.array(scored), served)
        self._discard_at_random()
        return said

    def forget(self, number: int) -> None:
        if (slot := self.memory.slot_of(number)) is not None:
            past = self._past()
            has_skewed = self.say.has_skewed(past, slot)
            if is_quick := self.say.can_take_out(past, slot):
                self.say.take_out(past, slot)
            super().forget(number)
            self.say.forget(np.array([number]))
            if has_skewed:
                self._recover(number)
            elif not is_quick:
                self._step(solve=True)

    def forget_many(self, numbers: Sequence[int]) -> None:
        super().forget_many(numbers)
        self.say.forget(np.array(numbers))
        self._recover(min(numbers))

    def _recover(self, first: int) -> None:
        self._step(solve=True)
        with one_blas_thread():
            self.say.recover(self._past(), first)
        self.n_rewrites += 1
        self._step(solve=True)

    def evict(self, n_samples: int) -> None:
        super().evict(n_samples)
        self._step(solve=True)

    def _step(self, solve: bool = False) -> None:
        """The linear model follows a drift once most of the steady trees have."""
        if solve:
            self.say.solve_again()
        state = self.trees.state
        horizon = int(np.median(state["horizon"][state["voice"] == STEADY]))
        self.n_rewrites += self.say.step(self._past(), self.trees, horizon)
