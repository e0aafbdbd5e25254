"""Answering prediction requests, mostly without FastAPI, whose layers take longer than the forest."""

import re
import secrets
import time
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request
from pydantic import Field
from starlette.types import ASGIApp, Receive, Scope, Send

from liveforest.data.samples.inputs import Input
from liveforest.data.samples.items import parse_inputs
from liveforest.errors import Forbidden, TooLarge
from liveforest.limits import COVERAGE, MAX_COVERAGE, MAX_EXPLAINED
from liveforest.model.tasks.base import with_ids
from liveforest.model.tasks.classification import likeliest
from liveforest.options import Options
from liveforest.replies import Prediction, Predictions
from liveforest.store.formats import keys

from ..http.access import needs
from ..http.bodies import is_form, read_items
from ..http.proxies import own_path
from ..http.requests import PREDICT_BODY, query_of
from ..http.routing import MODELS, Json, ModelName, new_router
from ..operations.container import Operations
from ..operations.explanations import add_novelty, add_reasons
from ..operations.keeping import Keeper
from ..operations.predictions import AT_ONCE_INPUTS, Predicted
from ..operations.review_queue import as_waiting

T = TypeVar("T")
_PATH = re.compile(f"{MODELS}/([^/]+)/predict")


class PredictionQuery(Options):
    top_k: int | None = Field(None, ge=1)
    """Give only so many probabilities."""
    reasons: bool = False
    """Add the remembered samples that share most leaves and, for named features, each one's contribution."""
    novelty: bool = False
    """Add a score from 0 to 1 for how unlike the remembered samples it is."""
    map: bool = False
    """Under inspection: add rows of scores that cover the image."""
    keep: bool | None = None
    """Whether it waits for a label. By default those with an id do. With true or under `max_error`, all get one."""
    coverage: float = Field(COVERAGE, gt=0, le=MAX_COVERAGE)
    """For a number: the share of the true values that its interval is to hold."""


PLAIN = PredictionQuery()


def _query_of(request: Request) -> PredictionQuery:
    if not request.scope["query_string"]:
        return PLAIN
    given = request.query_params
    return PredictionQuery.parse({key: given[key] for key in PredictionQuery.model_fields if key in given})


class PredictionHandler:
    def __init__(self, operations: Operations, complaints: Container[str]) -> None:
        self._predictor, self._review_queue = operations.predictor, operations.review_queue
        self._complaints, self._seconds = complaints, operations.metrics.prediction_seconds
        # Their own, since requests that wait for a silent store use up the others.
        self._threads, self._keeper = CapacityLimiter(32), Keeper()

    async def answer(self, name: str, request: Request) -> Json[Prediction | Predictions]:
        query = _query_of(request)
        if query.reasons and not request.scope["key"].may(keys.Scope.review):
            raise Forbidden("reasons show remembered samples, which needs the scope review. Use a key that has it.")
        items, several = await read_items(request)
        predictions = await self.predict(name, items, request.scope["key"], query)
        return Json(Predictions(predictions=predictions) if several else predictions[0])

    async def predict(
        self, name: str, items: list[Any], key: keys.Key, query: PredictionQuery = PLAIN
    ) -> list[Prediction]:
        started = time.perf_counter()
        if query.reasons and len(items) > MAX_EXPLAINED:
            raise TooLarge(f"reasons are asked for {len(items)} samples. Send at most {MAX_EXPLAINED} at a time.")
        inputs, ids = (
            parse_inputs(items) if len(items) <= AT_ONCE_INPUTS else await self._in_thread(parse_inputs, items)
        )
        keep = True if query.keep is None and any(ids) else query.keep
        predicted = self._predictor.at_once(name, inputs, keep, query.coverage)
        predicted = predicted or await self._in_thread(self._predictor.predict, name, inputs, keep, query.coverage)
        if query.keep or (query.keep is None and predicted.encoder.spec.max_error):
            ids = [id or secrets.token_hex(12) for id in ids]
        if query.reasons:
            await self._in_thread(add_reasons, predicted)
        if query.map:
            await self._in_thread(predicted.answers.add_maps)
        if query.novelty:
            await self._in_thread(add_novelty, predicted)
        if keep is not False and any(ids):
            is_kept = await self._keep(name, predicted, items, inputs, ids, key)
            for each, id in zip(predicted.predictions, ids, strict=True):
                if not is_kept:
                    each["kept"] = False
                if "audit" in each and not (is_kept and id):
                    each["audit"] = False
        if query.top_k:
            for each in predicted.predictions:
                if "probabilities" in each:
                    each["probabilities"] = likeliest(each["probabilities"], query.top_k)
        self._seconds.observe(time.perf_counter() - started)
        return with_ids(predicted.predictions, ids)

    def in_front_of(self, app: ASGIApp) -> ASGIApp:
        """Takes the predictions in JSON. Forms go on to the app, which has the replies for their errors."""

        async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
            match = scope["method"] == "POST" and _PATH.fullmatch(own_path(scope))
            if match and not is_form(request := Request(scope, receive)):
                await (await self.answer(match[1], request))(scope, receive, send)
            else:
                await app(scope, receive, send)

        return dispatch

    async def _keep(
        self,
        name: str,
        predicted: Predicted,
        items: list[Any],
        inputs: Sequence[Input],
        ids: Sequence[str | None],
        key: keys.Key,
    ) -> bool:
        """Predictions go on while the store is down or full, so this may fail but never for long."""
        waiting = await self._in_thread(as_waiting, predicted, inputs, items, key.may(keys.Scope.push))
        kept = {id: each for id, each in zip(ids, waiting, strict=True) if id}
        write = partial(self._review_queue.keep, name, predicted.replica, kept)
        n_bytes = sum(each.n_bytes for each in kept.values())
        return "directory" not in self._complaints and await self._keeper.keep(name, write, n_bytes)

    async def _in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        return await to_thread.run_sync(work, *arguments, limiter=self._threads)


def prediction_routes(handler: PredictionHandler) -> APIRouter:
    router = new_router(MODELS, "predictions")

    @router.post("/{name}/predict", openapi_extra=PREDICT_BODY | query_of(PredictionQuery))
    @needs(keys.Scope.predict)
    async def predict(name: ModelName, request: Request) -> Json[Prediction | Predictions]:
        """Predict one sample, or a list of them. Those with an id wait for a label."""
        return await handler.answer(name, request)

    return router
