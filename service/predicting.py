"""Answering prediction requests, mostly without FastAPI, whose layers take longer than the forest."""

import re
import time

from anyio import CapacityLimiter, to_thread
from fastapi import Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from liveforest.workers.answers import with_ids

from .access import PREFIX
from .bodies import is_form, parse_inputs, read_items
from .metrics import Metrics
from .operations import AT_ONCE_INPUTS, Operations
from .replies import reply

_PATH = re.compile(f"{PREFIX}/([^/]+)/predict")


class Predictor:
    def __init__(self, operations: Operations, metrics: Metrics) -> None:
        self._operations = operations
        self._seconds = metrics.prediction_seconds
        self._threads = CapacityLimiter(32)  # its own, since requests that wait for a silent store use up the others

    async def answer(self, name: str, request: Request) -> Response:
        started = time.perf_counter()
        items, several = await read_items(request)
        if len(items) <= AT_ONCE_INPUTS:
            inputs, ids = parse_inputs(items)
        else:
            inputs, ids = await to_thread.run_sync(parse_inputs, items, limiter=self._threads)
        answers = self._operations.predict_at_once(name, inputs) or await to_thread.run_sync(
            self._operations.predict, name, inputs, limiter=self._threads
        )
        predictions = with_ids(answers, ids)
        self._seconds.observe(time.perf_counter() - started)
        return reply({"predictions": predictions} if several else predictions[0])

    def in_front_of(self, app: ASGIApp) -> ASGIApp:
        """Takes the predictions in JSON. Forms go on to the app, which has the replies for their errors."""

        async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
            match = scope.get("method") == "POST" and _PATH.fullmatch(scope["path"])
            if match and not is_form(request := Request(scope, receive)):
                await (await self.answer(match[1], request))(scope, receive, send)
            else:
                await app(scope, receive, send)

        return dispatch
