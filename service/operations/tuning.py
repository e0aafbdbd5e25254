"""Asking for rounds, rollbacks and rebuilds, and reporting on them."""

from typing import Any, cast

from liveforest.errors import Conflict, InvalidInput, NotFound
from liveforest.model.tasks.registry import task_named
from liveforest.records import generation_number
from liveforest.replies import (
    FinishedRound,
    GenerationState,
    KeptGeneration,
    KeptGenerations,
    Outcome,
    Rounds,
    RunningRound,
)
from liveforest.store.catalog import Catalog
from liveforest.store.formats.generations import Generation
from liveforest.store.generations import Generations
from liveforest.store.jobs import Job, Jobs, as_outcome
from liveforest.store.roles import Leases
from liveforest.tuning_options import TuneRequest
from liveforest.workers.directory import TUNER
from liveforest.workers.reading.reader import Reader


class Tuning:
    """`tune`, `roll_back`, `rebuild` and `approve` leave a job for a tuner, and return its ticket."""

    def __init__(self, leases: Leases, catalog: Catalog, reader: Reader[Any]) -> None:
        self._leases, self._catalog, self._reader = leases, catalog, reader

    def tune(self, name: str, request: TuneRequest) -> int:
        _, spec, _, tail, _, store = self._catalog.look(name)
        if not task_named(spec.task).can_be_tuned:
            raise InvalidInput(f"tuning does not apply to the task {spec.task}, which learns each label at once.")
        if tail.n_embedded + tail.n_queued == 0:
            raise InvalidInput(f"model {name!r} has no samples to tune on. Push some first.")
        if request.backbone and spec.input and not spec.has_trunk:
            raise InvalidInput(f"backbone is for images or text, but model {name!r} takes {spec.input}. Leave it out.")
        if request.backbone:
            self._catalog.check_backbone(request.backbone)
        return Jobs(store, name).request(Job(options=request.model_dump(exclude_unset=True)), tail)

    def roll_back(self, name: str, number: int | None) -> int:
        serving, *earlier = self._lineage(name)
        if not earlier:
            raise Conflict(f"model {name!r} serves generation 0, so there is nothing to roll back to.")
        if number is None and serving.restores == 0:
            raise Conflict(f"model {name!r} already serves its first backbone. Name a generation to go to.")
        number = generation_number(serving.fallback) if number is None else number
        kept = {generation_number(each.id): each.id for each in earlier}
        if number not in kept:
            raise NotFound(f"model {name!r} cannot go back to generation {number}. Use one of {sorted(kept)}.")
        return self._jobs(name).request(Job(action="rollback", target=kept[number]))

    def rebuild(self, name: str) -> int:
        if not self._catalog.look(name).tail.number:
            raise Conflict(f"model {name!r} has learnt nothing yet, so there is nothing to rebuild.")
        return self._jobs(name).request(Job(action="rebuild"))

    def approve(self, name: str) -> int:
        return self._jobs(name).approve()

    def reject(self, name: str) -> Outcome:
        serving = generation_number(self._catalog.look(name).tail.generation)
        outcome = as_outcome({"generation": serving, "reason": f"candidate {serving + 1} was rejected by request"})
        self._jobs(name).reject(outcome)
        return outcome

    def has_tuner(self) -> bool:
        return bool(self._leases.count_roles()[TUNER])

    def outcome(self, name: str, ticket: int) -> Outcome | None:
        """Once this process answers from the generation that the job left current."""
        outcome, replica = self._jobs(name).outcome_of(ticket), self._reader.replicas.get(name)
        if outcome and replica and generation_number(replica.view.generation) >= outcome["generation"]:
            return outcome
        return None

    def rounds(self, name: str) -> Rounds:
        jobs, shown = self._jobs(name), None
        if running := jobs.state().running:
            shown = RunningRound(action=running.job.action, started_at=running.started_at, regrowths=running.regrowths)
        finished = [{key: value for key, value in each.items() if key != "ticket"} for each in jobs.rounds()]
        return {"running": shown, "rounds": cast(list[FinishedRound], finished)}

    def generations(self, name: str) -> KeptGenerations:
        (_, spec, *_, store), pending = self._catalog.look(name), self._jobs(name).state().pending
        first_backbone = spec.backbone or spec.text_backbone

        def shown(generation: Generation, state: GenerationState) -> KeptGeneration:
            return {
                "generation": generation_number(generation.id),
                "state": state,
                "backbone": generation.backbone or first_backbone,
                "depth": generation.depth,
                "scales": list(generation.scales),
                "accuracy": generation.accuracy,
                "restores": generation.restores,
                "created_at": generation.created_at,
            }

        serving, *earlier = self._lineage(name)
        listed = [shown(serving, "serving"), *(shown(each, "kept") for each in earlier)]
        if pending and pending != serving.id:
            listed.insert(0, shown(Generations(store.blobs, name).describe(pending), "pending"))
        return {"generations": listed}

    def _lineage(self, name: str) -> list[Generation]:
        info = self._catalog.look(name)
        return Generations(info.store.blobs, name).lineage(info.tail.generation)

    def _jobs(self, name: str) -> Jobs:
        return Jobs(self._catalog.look(name).store, name)
