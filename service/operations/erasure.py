"""Erasing samples wherever they are, so that no trace of them is left."""

from collections.abc import Collection
from functools import partial
from typing import Any, Self

from anyio import to_thread
from pydantic import Field, model_validator

from liveforest.data.samples.inputs import parse_json
from liveforest.data.samples.metadata import as_text, hashed, matches, parse_metadata
from liveforest.data.samples.names import parse_text
from liveforest.errors import InvalidInput
from liveforest.limits import MAX_BATCH
from liveforest.model.batches import swept
from liveforest.options import Options
from liveforest.records import Edit, handle_of
from liveforest.replies import Erased
from liveforest.store.catalog import Catalog
from liveforest.store.formats.predictions import Served
from liveforest.store.jobs import ERASED, Job, Jobs
from liveforest.store.streams import Fields

from .dead_letters import discard_where
from .edits import Editor
from .progress import Progress
from .review_queue import ReviewQueue
from .tuning import Tuning

PATIENCE_S = 3600


class EraseRequest(Options):
    ids: list[str | int] = Field([], max_length=MAX_BATCH)
    """The samples with these ids."""
    metadata: dict[str, Any] = Field({})
    """And those that have all of this, or had it under an earlier batch."""

    @model_validator(mode="after")
    def _check_named(self) -> Self:
        if not (self.ids or self.metadata):
            raise ValueError("say which samples, with ids or metadata")
        return self


class _Unwanted:
    def __init__(self, request: EraseRequest) -> None:
        parse_metadata(request.metadata)  # One that no sample could have is a mistake.
        self.ids = {parse_text("id", id): None for id in request.ids}
        self.metadata = {key: as_text(value) for key, value in request.metadata.items()}

    def edits(self) -> list[Edit]:
        sweeping = [Edit("erase_all", metadata=hashed(self.metadata))] if self.metadata else []
        return [*(Edit("delete", id=id) for id in self.ids), *sweeping]

    def is_waiting(self, samples: Collection[str], id: str, served: Served) -> bool:
        return id in self.ids or id in samples or (bool(self.metadata) and matches(served.metadata, self.metadata))

    def is_letter(self, samples: Collection[str], fields: Fields) -> bool:
        """What could not be read is searched as text."""
        if (id := fields.get(b"id", b"").decode(errors="replace")) in self.ids or id in samples:
            return True
        unread = fields.get(b"message", b"")
        try:
            metadata = parse_metadata(parse_json("metadata", fields.get(b"metadata", b"{}")))
        except InvalidInput:
            metadata, unread = None, unread + fields[b"metadata"]
        is_mentioned = all(value.encode() in unread for value in self.metadata.values())
        if self.metadata and (matches(metadata, self.metadata) or (unread and is_mentioned)):
            return True
        return any(f'"{id}"'.encode() in unread for id in self.ids)


class Eraser:
    def __init__(
        self, catalog: Catalog, progress: Progress, editor: Editor, review_queue: ReviewQueue, tuning: Tuning
    ) -> None:
        self._catalog, self._progress, self._editor = catalog, progress, editor
        self._review_queue, self._tuning = review_queue, tuning

    async def erase(self, name: str, request: EraseRequest) -> Erased:
        """It does all of its work even if nothing matches, since a sample that was deleted before has left traces."""
        unwanted = _Unwanted(request)
        samples, n_predictions = await to_thread.run_sync(self._delete, name, unwanted)
        is_learnt = await self._progress.wait_until_learnt(name, None)  # A queued entry may become a dead letter.
        info = await to_thread.run_sync(self._catalog.look, name)
        n_predictions += await to_thread.run_sync(self._drop_waiting, name, unwanted, samples)  # of those just queued
        n_letters = await to_thread.run_sync(discard_where, info, partial(unwanted.is_letter, samples))
        await to_thread.run_sync(lambda: self._review_queue.forget_lost_classes(self._progress.caught_up(name)))
        if not is_learnt:
            left: str | None = "the model is not learning what is queued"
        elif info.tail.number:
            left = await self._regrow(
                name, await to_thread.run_sync(Jobs(info.store, name).request, Job(action="erase"))
            )
        else:
            left = await to_thread.run_sync(info.store.registry.scrub, name)
        reply: Erased = {
            "samples": len(samples),
            "predictions": n_predictions,
            "dead_letters": n_letters,
            "erased": not left,
        }
        return {**reply, "reason": left} if left else reply

    def _delete(self, name: str, unwanted: _Unwanted) -> tuple[set[str], int]:
        """The remembered samples that it names, and how many predictions."""
        replica, edits = self._progress.caught_up(name), unwanted.edits()
        with replica.view.unchanging() as view:
            samples = set(filter(view.knows, unwanted.ids))
            if unwanted.metadata:
                samples |= {handle_of(each) for each in view.records(view.select()) if not swept(each, edits[-1])}
        n_predictions = self._drop_waiting(name, unwanted, samples)
        self._editor.make(replica, edits)
        return samples, n_predictions

    def _drop_waiting(self, name: str, unwanted: _Unwanted, samples: set[str]) -> int:
        return self._review_queue.drop_where(self._progress.caught_up(name), partial(unwanted.is_waiting, samples))

    async def _regrow(self, name: str, ticket: int) -> str | None:
        if not await to_thread.run_sync(self._tuning.has_tuner):
            return "no tuner is running. The next one to start goes on with it"
        outcome = await self._progress.wait_for(name, partial(self._tuning.outcome, name, ticket), PATIENCE_S)
        if outcome is None:
            return "the tuner has not finished. Its outcome will be among the rounds"
        return None if outcome["reason"] == ERASED else outcome["reason"]
