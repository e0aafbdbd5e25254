"""Label Studio's protocol for ML backends."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import APIRouter, Body, Request
from fastapi.concurrency import run_in_threadpool

from liveforest.replies import Health, PreAnnotations, StudioModel
from liveforest.scopes import Scope
from liveforest.spec import check_name

from ..http.access import needs
from ..http.routing import MODEL, Json, ModelName, new_router
from ..label_studio.backend import Backend
from ..label_studio.messages import Event, Question, Setup
from ..operations.progress import Progress

SETUP_PATIENCE_S = 1.5  # Label Studio gives up after 3.
StudioBody = Annotated[dict[str, Any], Body(title="As Label Studio sends it")]


def label_studio_routes(backend: Backend, progress: Progress) -> APIRouter:
    router = new_router(f"{MODEL}/label-studio", "label studio")
    turns = WeakValueDictionary[str, asyncio.Lock]()  # so that a deletion never overtakes an image's slow download

    def turn_of(name: str) -> asyncio.Lock:
        return turns.setdefault(name, asyncio.Lock())

    @router.get("/health")
    @needs(basic_auth=True)
    async def health(name: ModelName) -> Json[Health]:
        """It answers at once, whether or not the model exists yet."""
        check_name(name)
        return Json({"status": "ok"})

    @router.post("/setup")
    @needs(Scope.push, basic_auth=True)
    async def setup(name: ModelName, body: StudioBody, request: Request) -> Json[StudioModel]:
        """Create the model for the labelling config's task, and give its version once the last annotation is learnt."""
        is_admin = request.scope["key"].may(Scope.admin)
        await run_in_threadpool(backend.set_up, name, Setup.parse(body), is_admin)
        with suppress(TimeoutError):
            async with asyncio.timeout(SETUP_PATIENCE_S), turn_of(name):
                await progress.wait_until_learnt(name, None)
        return Json({"model_version": await run_in_threadpool(backend.version, name)})

    @router.post("/predict")
    @needs(Scope.predict, basic_auth=True)
    def predict(name: ModelName, body: StudioBody) -> Json[PreAnnotations]:
        """A pre-annotation for each task."""
        return Json({"results": backend.predict(name, Question.parse(body))})

    @router.post("/webhook")
    @needs(Scope.push, basic_auth=True)
    async def webhook(name: ModelName, body: StudioBody) -> Json[Health]:
        """Learn, correct or forget annotations. Start Training learns all that the project has."""
        event = Event.parse(body)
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
                    await progress.wait_until_learnt(name, None)
                    await run_in_threadpool(backend.forget_tasks, name, project, {task.id for task in tasks})
        return Json({"status": "ok"})

    return router
