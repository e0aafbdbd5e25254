"""One round on a snapshot of a model: choose how deep to go, train, and put the candidate to the gate."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from itertools import compress, islice

import numpy as np
import torch

from liveforest.encoders.head import Head
from liveforest.encoders.recipe import Backbone, Recipe
from liveforest.encoders.samples import Encoder
from liveforest.encoders.training.tunable import Tunable
from liveforest.model.gate import Verdict, hold_out
from liveforest.model.live import LiveModel
from liveforest.model.tasks.base import Trial
from liveforest.replies import Regrowth
from liveforest.store.connect import connect
from liveforest.store.generations import Generations
from liveforest.store.originals import read_originals
from liveforest.store.roles import Store
from liveforest.tuning_options import CannotTune

from .budget import Budget
from .messages import Candidate, RoundTask
from .mining import Miner, leaves_of
from .training import check_for_triplets, embed_again, first_head, train_head, train_trunk
from .vectors import Vectors

N_CORES = torch.get_num_threads()
MAX_VECTORS, MAX_FILES = 20_000, 10_000  # The newest are trained and judged on.
N_TIMED = 64  # images, after which the time for all of them is estimated
# The gate and the swap grow three forests, which takes this many times the work of one regrowth, and this much more.
CLOSING_REGROWTHS, CLOSING_S = 20, 4
LEAST_TRAINING_S = 20
WHOLE_PASSES = 30  # that must fit for "auto" to train everything on a GPU; an epoch costs about three
LIGHT_PASSES = 4
LEAST_SUPPORT = 0.01  # of a label that is trained on
MOST_LEFT_OUT = 0.05  # of the samples, for lack of it


def run_round(task: RoundTask, report: Callable[[Regrowth], None]) -> Candidate:
    with closing(connect(task.settings)) as store:
        return Round(store, task, report).run()


def _likely_wrong(model: LiveModel) -> set[str]:
    """The positions of samples whose labels have next to no support. The leaves would offer those most of all."""
    numbers, remembered = model.forest.memory.samples.number[: model.forest.memory.size], model.memory.remembered
    suspects = model.task.suspects(np.isin(numbers, list(model.forest.memory.pinned)))
    worst = islice(suspects, int(MOST_LEFT_OUT * len(remembered)))
    return {remembered[numbers[each.slot]].record.position for each in worst if each.support < LEAST_SUPPORT}


class Round:
    def __init__(self, store: Store, task: RoundTask, report: Callable[[Regrowth], None]) -> None:
        self._store, self._task, self._options, self._device = store, task, task.options, task.settings.device
        self._budget = Budget(task.options.budget_s, task.cpu_share, N_CORES, time.time() - task.started_at)
        self._pass_s = self._closing_s = 0.0  # the work of embedding the whole memory, and of ending the round
        self._planned = "head", 0.0  # as `_plan` gives it
        torch.set_num_threads(math.ceil(task.cpu_share * N_CORES))

        (remembered, features), self._stored = task.model.memory.contents(), task.model.memory.all_records()
        self._encoder = encoder = Encoder(task.spec, task.model.trunk, self._device)
        newest = remembered[-(MAX_FILES if encoder.spec.has_trunk else MAX_VECTORS) :]
        originals = read_originals(store.originals, task.name, newest if encoder.lone else [])
        inputs = [original and original.as_input() for original in originals]
        # Read last, since originals only ever go: what is there now has its file too.
        self._cache = Vectors(store, task.name, encoder)
        self._cache.recall(Generations(store.blobs, task.name).lineage(task.model.generation))
        self._vectors, there = self._cache.of(newest, self._budget.rest)
        self._records, self._features = list(compress(newest, there)), features[len(features) - len(newest) :][there]
        self._inputs = list(filter(None, compress(inputs, there)))
        self._held = hold_out(self._records)
        labels, goal = [record.label for record in self._records], task.model.task

        forest = task.model.forest
        seed = (forest.options.seed + task.model.samples_learned) % 2**62
        doubted = _likely_wrong(task.model)
        is_trained = ~self._held & [record.position not in doubted for record in self._records]
        leaves = leaves_of(forest, self._features[is_trained])
        trained, held = np.flatnonzero(is_trained), np.flatnonzero(self._held)
        self._miner = Miner(
            goal.kinds(labels), trained, held, leaves, task.options.negatives, seed, report, goal.points(labels)
        )

    def run(self) -> Candidate:
        started = self._budget.work_s
        self._miner.measure(self._features, "nothing", None)
        self._closing_s = CLOSING_S + CLOSING_REGROWTHS * (self._budget.work_s - started)
        if not self._options.force:  # The head's start needs none, so a flawless model can still be moved.
            check_for_triplets(self._miner)
        trunk = self._embed_files()
        backbone, depth, vectors = self._tune_trunk(trunk) if trunk else self._tune_head()
        verdict = self._judge(backbone, vectors)
        cache = self._cache
        if trunk and (verdict.passed or self._options.force):
            cache = Vectors(self._store, self._task.name, Encoder(self._task.spec, backbone.trunk, self._device))
            cache.embedded = {record.position: row for record, row in zip(self._records, vectors, strict=True)}
            cache.of([each for each in self._stored if each.position not in cache.embedded], self._budget.rest)
        return Candidate(backbone, depth, verdict, cache.embedded)

    def _embed_files(self) -> Tunable | None:
        """None if the round keeps the serving trunk, and so needs no files."""
        task, options, encoder = self._task, self._options, self._encoder.lone
        if encoder is None:
            if task.spec.has_trunk and (options.backbone or options.depth in ("last_stage", "whole")):
                raise CannotTune('of a model with several parts, only depth "head" can be tuned')
            return None
        serving = encoder.serving
        # A backbone that is named is taken as it is now, which is how a model moves to new weights.
        name = options.backbone or serving.name
        pin = encoder.network(name).pin if options.backbone else serving.pin
        recipe = Recipe(
            name, task.id, scales=tuple(options.scales), embedding=serving.embedding, pin=pin, kind=serving.kind
        )
        needed = name != serving.name or serving.pin not in (None, pin) or recipe.scales not in ((), serving.scales)
        if options.depth == "head" and not needed:
            return None
        cache = options.depth in ("auto", "last_stage") and not options.augment
        kept = self._encoder.lone_contents(schema := self._cache.schema, self._inputs)
        trunk = encoder.tunable(recipe, schema.preprocessing, kept, cache)
        if not trunk.has_stages and options.depth in ("last_stage", "whole"):
            raise CannotTune(f'no stages were found in {recipe.name}, so only depth "head" can be tuned')
        optional, started = options.depth == "auto" and not needed, self._budget.work_s
        for n_done in trunk.embed_frozen():
            self._budget.rest()
            self._pass_s = (self._budget.work_s - started) / n_done * len(self._stored)
            to_come_s = self._pass_s * (1 - n_done / len(self._stored)) + self._closing_s
            if optional and n_done >= N_TIMED and self._budget.left_after(to_come_s) < 0:
                self._check_head_helps(trunk)
                return None
        self._planned = self._plan(trunk)
        if optional and self._planned[0] == "head":
            self._check_head_helps(trunk)
        return trunk

    def _check_head_helps(self, trunk: Tunable) -> None:
        """On images it adds nothing, and costs a later class some recall."""
        if not trunk.is_light:
            lack = (
                f"embedding {len(self._stored)} images and training on them does not fit in {self._budget.seconds:g} s"
            )
            raise CannotTune(f"{lack}. Raise budget_s" if trunk.has_stages else "this backbone has no stages to train")

    def _tune_head(self) -> tuple[Backbone, str, np.ndarray]:
        trunk, vectors = self._task.model.trunk, self._vectors
        untrained = self._encoder.untrained_head(self._cache.schema, vectors[~self._held])
        if (n := len(untrained.columns)) < 2:
            raise CannotTune(f"a head needs two columns that vary and always hold a number, and there are {n}")
        return Backbone(trunk, self._train_alone(first_head(untrained, vectors, self._miner), vectors)), "head", vectors

    def _train_alone(self, head: Head, vectors: np.ndarray) -> Head:
        return train_head(head, vectors, self._miner, self._options, self._device, self._budget, self._closing_s)

    def _tune_trunk(self, trunk: Tunable) -> tuple[Backbone, str, np.ndarray]:
        vectors = trunk.frozen
        head = self._first_head(trunk, vectors)
        depth, closing_s = self._planned
        if depth == "head":
            return Backbone(trunk.recipe, self._train_alone(head, vectors)), depth, vectors.astype(np.float16)
        train_trunk(trunk, head, depth, self._miner, self._options, self._budget, closing_s)
        recipe, vectors = trunk.finish(), vectors.copy()
        embed_again(trunk, np.arange(len(vectors)), vectors, self._budget)
        return Backbone(recipe, self._first_head(trunk, vectors)), depth, vectors.astype(np.float16)

    def _first_head(self, trunk: Tunable, vectors: np.ndarray) -> Head:
        untrained = Head.untrained_for_trunk(vectors[~self._held], trunk.recipe.widths)
        return first_head(untrained._replace(folds=np.array([trunk.recipe.folds])), vectors, self._miner)

    def _plan(self, trunk: Tunable) -> tuple[str, float]:
        """The depth, and the work that must fit in the budget after training."""
        depth, budget = self._options.depth, self._budget
        if depth == "head" or not trunk.has_stages:
            return "head", 0
        n_passes = LIGHT_PASSES if trunk.is_light else WHOLE_PASSES if trunk.device.type == "cuda" else math.inf
        roomy = n_passes < math.inf and budget.left_after(self._closing_s + n_passes * self._pass_s) > 0
        if depth == "whole" or (depth == "auto" and roomy):
            return "whole", self._closing_s + 2 * self._pass_s
        started, timed = budget.work_s, np.arange(min(N_TIMED, len(self._records)))
        embed_again(trunk, timed, trunk.frozen[timed], budget)
        again_s = (budget.work_s - started) / len(timed) * (len(self._records) + len(self._miner.watched))
        older_s = self._pass_s * (1 - len(self._records) / len(self._stored))
        closing_s = self._closing_s + again_s + older_s
        if depth == "auto":
            return "last_stage" if budget.left_after(closing_s) >= LEAST_TRAINING_S else "head", closing_s
        return depth, closing_s

    def _judge(self, backbone: Backbone, vectors: np.ndarray) -> Verdict:
        if self._encoder.lone and not np.isfinite(vectors).all():
            raise CannotTune("the embeddings became NaN")
        spans = self._encoder.spans(self._cache.schema)
        if spans and self._encoder.lone:  # Another network may have another width.
            spans = ((0, vectors.shape[1]),)
        tuned = backbone.head.apply(vectors), backbone.head.moved(spans)
        model, options = self._task.model, self._task.spec.forest
        sides = (self._features, model.forest.spans), tuned
        trial = Trial(options, self._records, self._held, sides, self._options.class_floor, self._budget.rest)
        return model.task.judge(trial)
