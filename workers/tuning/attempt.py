"""One job from start to outcome: a round, an approval, a rollback, a rebuild, or a check on probation."""

import logging
import math
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from liveforest.encoders.recipe import Backbone, key_of
from liveforest.encoders.samples import Encoder
from liveforest.logs import about
from liveforest.model.erasure import schema_without_past
from liveforest.records import FIRST_GENERATION, generation_number
from liveforest.replies import Regrowth
from liveforest.settings import Settings
from liveforest.store.catalog import Catalog, ModelInfo
from liveforest.store.fences import Outdated
from liveforest.store.formats.generations import Generation
from liveforest.store.generations import Generations
from liveforest.store.jobs import ERASED, STATE, Jobs, Probation, Running, TuningState, as_outcome, parse_state
from liveforest.store.roles import Store
from liveforest.store.schemas import change_schema
from liveforest.timers import poll
from liveforest.tuning_options import CannotTune, RoundOptions, TuneRequest

from ..learning.replay import Replay
from .child_process import explain, run_in_child
from .messages import RoundTask
from .probation import CHECKS, begun, count_newer, has_failed, judge_again
from .promotion import Promotion
from .purge import Purge
from .vectors import Vectors

log = logging.getLogger(__name__)
AUTOMATIC_SHARE = 0.5
LEAST_WAIT = 25  # samples, between two looks at a probation


class Context(NamedTuple):
    catalog: Catalog
    settings: Settings
    stopping: threading.Event


class Attempt:
    """It loads the model for itself, and lets it go at the end."""

    def __init__(self, context: Context, info: ModelInfo, running: Running) -> None:
        self._context, self._store, self._replay, self._name = context, info.store, Replay(info), info.name
        self._running, self._job = running, running.job
        self._jobs, self._generations = Jobs(self._store, self._name), Generations(self._store.blobs, self._name)
        self._outcome: dict[str, Any] = dict(as_outcome({}))

    def run(self) -> None:
        self._jobs.update(lambda state: setattr(state, "running", self._running))
        actions = {"tune": self._tune, "approve": self._approve, "rollback": self._roll_back, "rebuild": self._rebuild}
        actions |= {"erase": self._erase, "probation": self._check}
        try:
            reason = actions[self._job.action]()
        except Exception as error:
            reason = explain(error)
            if self._context.stopping.is_set():  # The job stays waiting, for the next tuner.
                self._show(None)
                return
        self.close(reason)

    def close(self, reason: str) -> None:
        """Record the outcome, unless a tuner that took this one for dead has."""
        before, job, running = self._jobs.state(), self._job, self._running
        if not self._is_mine(before):
            return
        serving = self._store.registry.tail(self._name).generation
        outcome = self._outcome | {
            "promoted": serving == running.candidate,
            "generation": generation_number(serving),
            "reason": reason,
            "seconds": round(time.time() - running.started_at, 1),
        }
        if running.regrowths:
            outcome |= {key: figure for key, figure in running.regrowths[-1].items() if key in outcome}
        pending = before.pending
        if outcome["pending"] or outcome["promoted"]:
            pending = running.candidate if outcome["pending"] else None

        is_only_a_check = job.action == "probation" and not outcome["promoted"]

        def finish(state: TuningState) -> None:
            state.running = None
            if is_only_a_check:
                state.probation = running.probation
                return
            if outcome["promoted"] and job.action != "rebuild":
                state.probation = None if job.action == "probation" else running.probation
            state.outcome, state.finished_at = outcome, time.time()
            state.waiting = [each for each in state.waiting if each.ticket != job.ticket]
            state.n_embedded, state.n_jobs = running.n_embedded, state.n_jobs + 1
            if outcome["promoted"] or outcome["pending"]:
                state.pending = pending
            if job.action == "erase" and outcome["promoted"]:  # It has lost its tuning, so a round is due again.
                state.n_embedded = state.rejections = 0
            elif not outcome["pending"] and job.action not in ("rebuild", "erase"):
                state.rejections = (
                    0 if outcome["promoted"] and job.action in ("tune", "approve") else state.rejections + 1
                )

        asked = {"action": job.action, "automatic": job.ticket is None, "ticket": job.ticket}
        if not (is_only_a_check and running.probation):
            self._jobs.record(outcome | asked | {"regrowths": running.regrowths})
        self._jobs.update(finish)
        shown = {key: outcome[key] for key in ("promoted", "generation", "seconds")}
        log.info("tuning ended: %s", reason, extra=about(self._name, action=job.action, **shown))
        # A tuner that is only taken for dead could still promote its candidate, until another takes that number.
        ended = {before.pending, running.candidate if self._outcome["depth"] else None} - {None, serving, pending}
        for id in sorted(map(str, ended)):
            if generation_number(id) >= generation_number(serving):  # An older one may have served in between.
                self._generations.discard(id)

    def _is_mine(self, state: TuningState) -> bool:
        return state.running is not None and state.running.started_at == self._running.started_at

    def _tune(self) -> str:
        spec, model = self._context.catalog.look(self._name).spec, self._replay.catch_up()
        options = TuneRequest.parse(spec.tuning.model_dump(include=set(RoundOptions.model_fields)) | self._job.options)
        share = options.cpu_share if options.cpu_share != "auto" else 1 if self._job.ticket else AUTOMATIC_SHARE
        task = RoundTask(
            self._context.settings,
            self._name,
            spec,
            model,
            self._running.candidate,
            options,
            share,
            self._running.started_at,
        )
        backbone, depth, verdict, embedded = run_in_child(task, self._report, self._interruption)
        self._outcome.update(
            depth=depth, accuracy_before=verdict.accuracy_before, accuracy_after=verdict.accuracy_after
        )
        if not (verdict.passed or options.force):
            return verdict.reason
        trunk = backbone.trunk
        generation = Generation(
            task.id,
            previous=model.generation,
            fallback=model.generation,
            trunk=key_of(trunk),
            backbone=trunk.name if trunk else None,
            scales=trunk.scales if trunk else (),
            depth=depth,
            accuracy=verdict.accuracy_after,
            gain=verdict.gain,
        )
        vectors = self._vectors(backbone)
        if vectors.preprocessing.revision == self._replay.schema.preprocessing.revision:  # as before the round
            vectors.embedded = embedded
        reason = verdict.reason if verdict.passed else f"forced, despite {verdict.reason}"
        if options.approval == "manual":
            self._generations.save(generation._replace(created_at=time.time()), backbone)
            vectors.save(generation.id, model.memory.positions())
            self._outcome["pending"] = True
            return f"waiting for approval: {reason}"
        self._leave(begun(model) if verdict.passed else None)
        self._promotion(backbone, vectors).run(generation, compare=True)
        return reason

    def _approve(self) -> str:
        if self._jobs.state().pending != self._running.candidate:
            raise CannotTune("another candidate has replaced the one that was approved")
        generation = self._generations.describe(self._running.candidate)
        self._leave(begun(self._replay.catch_up()) if (generation.gain or 0) >= 0 else None)
        self._swap(generation, generation.id, compare=True)
        self._outcome.update(depth=generation.depth, accuracy_after=generation.accuracy)
        return f"approved, with an accuracy of {generation.accuracy:.1%} on held-out samples"

    def _kept(self, id: str | None) -> Generation:
        serving = self._replay.catch_up().generation
        if (found := next((each for each in self._generations.lineage(serving) if each.id == id), None)) is None:
            raise CannotTune(f"generation {generation_number(str(id))} is no longer kept")
        return found

    def _roll_back(self) -> str:
        return self._go_back(self._kept(self._job.target))

    def _go_back(self, target: Generation, vectors: Vectors | None = None) -> str:
        number, backbone = generation_number(target.id), self._generations.backbone(target.id)
        generation = target._replace(
            id=self._running.candidate, previous=self._replay.model.generation, restores=number
        )
        self._promotion(backbone, vectors or self._recalled(generation, backbone)).run(generation, False)
        return f"rolled back to the backbone of generation {number}, with {self._n_samples} samples"

    @property
    def _n_samples(self) -> int:
        return len(self._replay.model.memory.positions())

    def _check(self) -> str:
        """Repeats and corrections are no new labels, so it may be too early yet."""
        model, probation = self._replay.catch_up(), self._running.probation
        assert probation
        n_new, n_checks = count_newer(model, probation), probation.n_checks
        if (n_due := sum(n_new >= n for n, _ in CHECKS)) > n_checks:
            serving = self._generations.describe(model.generation)
            backbone = self._generations.backbone((target := self._kept(serving.fallback)).id)
            vectors = self._recalled(serving, backbone)
            verdict = judge_again(model, probation, vectors, backbone.head)
            self._outcome.update(accuracy_before=verdict.accuracy_before, accuracy_after=verdict.accuracy_after)
            if has_failed(verdict, n_due - 1):
                return f"{self._go_back(target, vectors)}, since it did worse on probation: {verdict.figures}"
            if (n_checks := n_due) == len(CHECKS):
                self._leave(None)
                return f"it has passed its probation: {verdict.figures}"
        due = model.cursor.n_embedded + max(CHECKS[n_checks][0] - n_new, LEAST_WAIT)
        self._leave(probation.model_copy(update={"due": due, "n_checks": n_checks}))
        return f"on probation, with {n_new} new samples"

    def _rebuild(self) -> str:
        serving = self._generations.describe(self._replay.catch_up().generation)
        restores = 0 if serving.id == FIRST_GENERATION else serving.restores
        rebuilt = serving._replace(id=self._running.candidate, previous=serving.id, restores=restores)
        self._swap(rebuilt, serving.id, compare=bool(self._job.options.get("unless_worse")))
        return f"rebuilt the forest from {self._n_samples} samples"

    def _erase(self) -> str:
        """Any round may have trained on an erased sample, so it goes back to the pretrained backbone."""
        live, backbone = self._replay.catch_up(), Backbone.first()
        generation = Generation(self._running.candidate, previous=live.generation, restores=0)
        promotion = self._promotion(backbone, self._recalled(generation, backbone), erases=True)
        poll(self._drop_lost_classes, math.inf)
        promotion.run(generation, False)
        return Purge(self._while_mine, self._name, self._replay.catch_up()).run(promotion.settled) or ERASED

    def _drop_lost_classes(self) -> bool:
        """It may take one that has only just come. The learner puts that back."""
        with suppress(Outdated):
            change_schema(self._while_mine(), self._name, partial(schema_without_past, self._replay.model))
            return True
        return False

    def _while_mine(self) -> Store:
        """Its writes are refused once the state of tuning has changed."""
        seen = self._store.blobs.get(self._name, STATE)
        if reason := self._interruption(gives_way=False, state=parse_state(seen)):
            raise CannotTune(reason)
        return self._store.fenced(self._store.fence.relying_on({STATE: seen}))

    def _swap(self, generation: Generation, source: str, compare: bool) -> None:
        backbone = self._generations.backbone(source)
        self._promotion(backbone, self._recalled(generation, backbone)).run(generation, compare)

    def _recalled(self, generation: Generation, backbone: Backbone) -> Vectors:
        vectors = self._vectors(backbone)
        vectors.recall([generation, *self._generations.lineage(generation.previous)])
        return vectors

    def _vectors(self, backbone: Backbone) -> Vectors:
        encoder = Encoder(self._context.catalog.look(self._name).spec, backbone.trunk, self._context.settings.device)
        return Vectors(self._store, self._name, encoder)

    def _promotion(self, backbone: Backbone, vectors: Vectors, **more: Any) -> Promotion:
        device = self._context.settings.forest_device
        return Promotion(
            self._store,
            self._replay,
            self._running.owner,
            backbone,
            vectors,
            None if device == "cpu" else device,
            **more,
        )

    def _leave(self, probation: Probation | None) -> None:
        """It is stored, so that a tuner which closes this job for a dead one finds it."""
        self._running.probation = probation
        self._show(self._running)

    def _report(self, regrowth: Regrowth) -> None:
        self._running.regrowths.append(regrowth)
        self._show(self._running)

    def _show(self, running: Running | None) -> None:
        def change(state: TuningState) -> None:
            if self._is_mine(state):
                state.running = running

        self._jobs.update(change)

    def _interruption(self, gives_way: bool = True, state: TuningState | None = None) -> str | None:
        if self._context.stopping.is_set():
            return "the tuner is stopping"
        state = state or self._jobs.state()
        if not self._is_mine(state):
            return "another tuner has taken over"
        waiting = state.waiting if gives_way else []
        urgent = next((job for job in waiting if job.is_swap or self._job.ticket is None), None)
        return f"it gave way to a request to {urgent.action.replace('rollback', 'roll back')}" if urgent else None
