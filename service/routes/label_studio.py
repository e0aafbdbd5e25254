"""Label Studio's protocol for ML backends."""

import asyncio
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from liveforest.replies import Health, PreAnnotations, StudioModel
from liveforest.scopes import Scope
from liveforest.spec import check_name
from liveforest.workers.runtime import Runtime

from ..http.access import PREFIX
from ..http.bodies import read_object
from ..http.responses import Json, Name, new_router
from ..label_studio.backend import Backend
from ..label_studio.messages import Event, Question, Setup
from ..operations.container import Operations

SETUP_PATIENCE_S = 1.5  # Label Studio gives up after 3.
BODY: dict[str, Any] = {
    "requestBody": {
        "content": {"application/json": {"schema": {"type": "object", "title": "As Label Studio sends it"}}}
    }
}


def label_studio_routes(runtime: Runtime, operations: Operations) -> APIRouter:
    router, backend = (
        new_router(f"{PREFIX}/{{name}}/label-studio", "label studio"),
        Backend(runtime.catalog, runtime.settings, operations),
    )
    turns = WeakValueDictionary[str, asyncio.Lock]()  # so that a deletion never overtakes an image's slow download

    def turn_of(name: str) -> asyncio.Lock:
        return turns.setdefault(name, asyncio.Lock())

    @router.get("/health")
    async def health(name: Name) -> Json[Health]:
        """It answers at once, whether or not the model exists yet."""
        check_name(name)
        return Json({"status": "ok"})

    @router.post("/setup", openapi_extra=BODY)
    async def setup(name: Name, request: Request) -> Json[StudioModel]:
        """Create the model for the labelling config's task, and give its version once the last annotation is learnt."""
        is_admin = request.scope["key"].may(Scope.admin)
        await run_in_threadpool(backend.set_up, name, Setup.parse(await read_object(request)), is_admin)
        with suppress(TimeoutError):
            async with asyncio.timeout(SETUP_PATIENCE_S), turn_of(name):
                await operations.progress.wait_until_learnt(name, None)
        return Json({"model_version": await run_in_threadpool(backend.version, name)})

    @router.post("/predict", openapi_extra=BODY)
    async def predict(name: Name, request: Request) -> Json[PreAnnotations]:
        """A pre-annotation for each task."""
        question = Question.parse(await read_object(request))
        return Json({"results": await run_in_threadpool(backend.predict, name, question)})

    @router.post("/webhook", openapi_extra=BODY)
    async def webhook(name: Name, request: Request) -> Json[Health]:
        """Learn, correct or forget annotations. Start Training learns all that the project has."""
        event = Event.parse(await read_object(request))
        if not (project := event.project):
            return Json({"status": "ok"})
        annotations, tasks = event.annotation + event.annotations, event.task + event.tasks
        if event.action == "START_TRAINING":
            await run_in_threadpool(backend.learn_all, name, project)
        async with turn_of(name):
            match event.action.replace("S_", "_"):
                case "ANNOTATION_CREATED" | "ANNOTATION_UPDATED":
                    await run_in_threadpool(backend.learn, name, project, annotations, tasks)
                case "ANNOTATION_DELETED":
                    await run_in_threadpool(backend.forget, name, project, annotations)
                case "TASK_DELETED":
                    await operations.progress.wait_until_learnt(name, None)
                    await run_in_threadpool(backend.forget_tasks, name, project, {task.id for task in tasks})
        return Json({"status": "ok"})

    return router
