"""Answering prediction requests, mostly without FastAPI, whose layers take longer than the forest."""

import re
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from anyio import CapacityLimiter, move_on_after, to_thread
from fastapi import Request, Response
from pydantic import Field
from starlette.types import ASGIApp, Receive, Scope, Send

from liveforest import keys
from liveforest.errors import Forbidden, NotFound, TooLarge, Unavailable
from liveforest.limits import MAX_EXPLAINED
from liveforest.samples import Input, each_sample
from liveforest.stream.items import parse_inputs
from liveforest.validation import Options
from liveforest.workers.answers import Reply, likeliest, with_ids
from liveforest.workers.runtime import Runtime

from .access import PREFIX
from .answering import AT_ONCE_INPUTS, Answered, Answering
from .bodies import is_form, read_items
from .explaining import add_novelty, add_reasons
from .metrics import Metrics
from .replies import reply
from .waiting import WaitingRoom, as_waiting, details_of

T = TypeVar("T")
KEEP_PATIENCE_S = 1
_PATH = re.compile(f"{PREFIX}/([^/]+)/predict")


class Asking(Options):
    """A prediction request's query."""

    top_k: int | None = Field(None, ge=1)
    """Give only so many probabilities."""
    reasons: bool = False
    """Add the remembered samples that share most leaves and, for named features, each one's contribution."""
    novelty: bool = False
    """Add a score from 0 to 1 for how unlike the remembered samples it is."""
    keep: bool | None = None
    """Whether it waits for a label. By default those with an id do; with true, the others are given one."""


PLAIN = Asking()


class Predictor:
    def __init__(self, runtime: Runtime, room: WaitingRoom, metrics: Metrics) -> None:
        self._answering, self._room, self._complaints = Answering(runtime), room, runtime.complaints
        self._seconds = metrics.prediction_seconds
        # Their own, since requests that wait for a silent store use up the others.
        self._threads, self._keepers = CapacityLimiter(32), CapacityLimiter(16)

    async def answer(self, name: str, request: Request) -> Response:
        query = request.query_params if request.scope["query_string"] else None
        asking = Asking.parse({key: query[key] for key in Asking.model_fields if key in query}) if query else PLAIN
        if asking.reasons and not request.scope["key"].may(keys.Scope.review):
            raise Forbidden("reasons show remembered samples, which needs the scope review. Use a key that has it.")
        items, several = await read_items(request)
        predictions = await self.predict(name, items, asking)
        return reply({"predictions": predictions} if several else predictions[0])

    async def predict(self, name: str, items: list[Any], asking: Asking = PLAIN) -> list[Reply]:
        started = time.perf_counter()
        if asking.reasons and len(items) > MAX_EXPLAINED:
            raise TooLarge(f"reasons are asked for {len(items)} samples. Send at most {MAX_EXPLAINED} at a time.")
        inputs, ids = parse_inputs(items) if len(items) <= AT_ONCE_INPUTS else await self._apart(parse_inputs, items)
        if asking.keep:
            ids = [id or secrets.token_hex(12) for id in ids]
        keeping = asking.keep is not False and any(ids)
        answered = self._answering.at_once(name, inputs) or await self._apart(
            self._answering.predict, name, inputs, keeping
        )
        if asking.reasons:
            await self._apart(add_reasons, answered)
        if asking.novelty:
            await self._apart(add_novelty, answered)
        if keeping and not await self._keep(name, answered, items, inputs, ids):
            for each in answered.replies:
                each["kept"] = False
        for each in answered.replies if asking.top_k else ():
            each["probabilities"] = likeliest(each, asking.top_k or 0)
        self._seconds.observe(time.perf_counter() - started)
        return with_ids(answered.replies, ids)

    def in_front_of(self, app: ASGIApp) -> ASGIApp:
        """Takes the predictions in JSON. Forms go on to the app, which has the replies for their errors."""

        async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
            match = scope.get("method") == "POST" and _PATH.fullmatch(scope["path"])
            if match and not is_form(request := Request(scope, receive)):
                await (await self.answer(match[1], request))(scope, receive, send)
            else:
                await app(scope, receive, send)

        return dispatch

    async def _keep(
        self, name: str, answered: Answered, items: list[Any], inputs: Sequence[Input], ids: Sequence[str | None]
    ) -> bool:
        """Predictions go on while the store is down or full, so this may fail but never for long."""
        waiting = await self._apart(lambda: as_waiting(answered, inputs, each_sample(items, details_of)))
        kept = {id: each for id, each in zip(ids, waiting, strict=True) if id}
        if "directory" not in self._complaints:
            with move_on_after(KEEP_PATIENCE_S), suppress(Unavailable, NotFound):
                arguments = name, answered.replica, kept
                await to_thread.run_sync(self._room.keep, *arguments, abandon_on_cancel=True, limiter=self._keepers)
                return True
        return False

    async def _apart(self, work: Callable[..., T], *arguments: Any) -> T:
        return await to_thread.run_sync(work, *arguments, limiter=self._threads)
