"""What a forest says, once it is grown."""

import numpy as np

from liveforest.forest_options import ForestOptions

from .kernels.layout import N_VOICES, Trees
from .kernels.routing import find_leaves
from .kernels.votes import BLENDS, WEIGHT, Scores, predict_rows, weigh_classes
from .memory import Memory
from .ridge.solved import SolvedRidge
from .targets.say import Say


class GrownForest:
    """Rows are C-ordered float64[n, n_features] as `liveforest.data.values` encodes them."""

    options: ForestOptions
    n_features: int
    rules: np.ndarray
    trees: Trees
    memory: Memory
    scores: Scores
    voice: SolvedRidge | None
    say: Say | None = None  # in place of the votes and the voice, for numeric targets

    @property
    def n_classes(self) -> int:
        return len(self.scores.latest)

    @property
    def capacity(self) -> int:
        return int(self.rules["capacity"][0])

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        answers, classes = self.predict_by_trees(x), self.scores.classes
        if self.voice:
            self.voice.answer(x, answers, classes)
        else:
            weigh_classes(answers, classes[WEIGHT:])
        return answers

    def predict_by_trees(self, x: np.ndarray) -> np.ndarray:
        """Their votes' shares, before class weights."""
        trees, samples, n_classes = self.trees, self.memory.samples, self.n_classes
        out = np.empty((len(x), n_classes))
        work = np.empty((2, len(trees.state)), np.int32)
        votes, each = np.empty((n_classes, N_VOICES), np.int64), np.empty((len(BLENDS), n_classes))
        predict_rows(*trees[:4], samples.label, samples.weight, self.rules, *self.scores, x, work, votes, each, out)
        return out

    def estimate(self, x: np.ndarray) -> np.ndarray:
        """For numeric targets."""
        assert self.say
        return self.say.estimate(self.trees, self.memory.samples, self.rules, x)

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Each row's leaf in each tree."""
        n_trees = self.options.n_trees
        out = np.empty((len(x), n_trees), np.int32)
        find_leaves(self.trees.state, self.trees.splits, x, np.empty((2, n_trees), np.int32), out)
        return out
