"""What the tuning routes do, free of HTTP. Every method may block."""

from liveforest.errors import Conflict, InvalidInput, NotFound
from liveforest.stream.store import generation_number
from liveforest.tuning import TuneRequest
from liveforest.workers.answers import Reply
from liveforest.workers.generations import Generation, Generations
from liveforest.workers.runtime import Runtime
from liveforest.workers.tuning.jobs import Job, Jobs, blank_outcome


class Tuning:
    """`tune`, `roll_back`, `rebuild` and `approve` leave a job for a tuner, and return its ticket."""

    def __init__(self, runtime: Runtime) -> None:
        self._store = runtime.store
        self._catalog = runtime.catalog
        self._follower = runtime.follower

    def tune(self, name: str, request: TuneRequest) -> int:
        _, spec, _, tail, _, store = self._catalog.look(name)
        if tail.n_embedded + tail.n_queued == 0:
            raise InvalidInput(f"model {name!r} has no samples to tune on. Push some first.")
        if request.backbone and spec.input == "features":
            raise InvalidInput(f"backbone is for images, but model {name!r} takes features. Leave it out.")
        if request.backbone:
            self._catalog.check_backbone(request.backbone)
        return Jobs(store, name).request(Job(options=request.model_dump(exclude_unset=True)))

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

    def reject(self, name: str) -> Reply:
        serving = generation_number(self._store.tail(name).generation)
        outcome = blank_outcome() | {
            "generation": serving,
            "reason": f"candidate {serving + 1} was rejected by request",
        }
        self._jobs(name).reject(outcome)
        return outcome

    def outcome(self, name: str, ticket: int) -> Reply | None:
        """Once this process answers from the generation that the job left current."""
        outcome, replica = self._jobs(name).outcome_of(ticket), self._follower.replicas.get(name)
        if outcome and replica and generation_number(replica.model.generation) >= outcome["generation"]:
            return outcome
        return None

    def rounds(self, name: str) -> Reply:
        jobs = self._jobs(name)
        running = jobs.state().running
        return {
            "running": running
            and {"action": running.job.action, **running.model_dump(include={"started_at", "regrowths"})},
            "rounds": [{key: value for key, value in each.items() if key != "ticket"} for each in jobs.rounds()],
        }

    def generations(self, name: str) -> Reply:
        first_backbone, pending = self._catalog.look(name).spec.backbone, self._jobs(name).state().pending

        def shown(generation: Generation, state: str) -> Reply:
            return {
                "generation": generation_number(generation.id),
                "state": state,
                "backbone": generation.backbone or first_backbone,
                **{key: getattr(generation, key) for key in ("depth", "scales", "accuracy", "restores", "created_at")},
            }

        serving, *earlier = self._lineage(name)
        waiting = [Generations(self._store, name).describe(pending)] if pending not in (None, serving.id) else []
        states = [(waiting, "pending"), ([serving], "serving"), (earlier, "kept")]
        return {"generations": [shown(generation, state) for some, state in states for generation in some]}

    def _lineage(self, name: str) -> list[Generation]:
        return Generations(self._store, name).lineage(self._catalog.look(name).tail.generation)

    def _jobs(self, name: str) -> Jobs:
        return Jobs(self._catalog.look(name).store, name)
