"""Pre-annotating a project's tasks, and following its annotations."""

import json
import logging
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

from liveforest.data.samples.items import parse_content, parse_samples
from liveforest.data.samples.metadata import as_object
from liveforest.errors import Busy, Forbidden, InvalidInput, NotFound
from liveforest.logs import about
from liveforest.records import Edit
from liveforest.settings import Settings
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog, ModelInfo
from liveforest.store.documents import SCHEMA, read_document, update_document
from liveforest.store.formats.entries import refused_entry, write_entries

from ..operations.container import Operations
from .config import Config, config_of
from .messages import Annotation, Project, Question, Setup, StudioTask
from .studio import Studio

log = logging.getLogger(__name__)
DOCUMENT = "label-studio"


def _prefix_of(project: Project) -> str:
    return f"label-studio:{project.uid}:"


def _id_of(project: Project, annotation: Annotation) -> str:
    return f"{_prefix_of(project)}{annotation.id}"


class Backend:
    def __init__(self, catalog: Catalog, settings: Settings, operations: Operations) -> None:
        self._settings, self._catalog, self._operations = settings, catalog, operations

    def set_up(self, name: str, setup: Setup, is_admin: bool) -> None:
        """It comes before every prediction, and mostly finds nothing to change."""
        info = self._model_for(name, config_of(setup.label_config).task, is_admin)
        told = {} if self._settings.label_studio_token else setup.model_dump(include={"hostname", "access_token"})
        update_document(info.store.blobs, name, DOCUMENT, lambda _: told)

    def version(self, name: str) -> str:
        """Label Studio asks about a task again only when this has changed, so it does with all that is learnt."""
        replica = self._operations.progress.replica_of(info := self._catalog.look(name))
        return f"{info.tail.epoch[:6]}-{replica.view.cursor.number if replica else 0}"

    def predict(self, name: str, question: Question) -> list[dict[str, Any]]:
        """A task that cannot be read gets an empty answer, so that the others still get theirs."""
        config, version, results = config_of(question.label_config), self.version(name), []
        with self._studio(name) as studio:
            for task in question.tasks:
                try:
                    given = parse_content(config.content(task.data, partial(studio.image, task.id)))
                    predicted = self._operations.predictor.predict(name, [given], alone=False)
                    result = config.pre_annotation(predicted.predictions[0])
                except InvalidInput as error:
                    log.warning("task %s gets no pre-annotation: %s", task.id, error, extra=about(name))
                    result = {"result": [], "score": None}
                results.append(result | {"model_version": version})
        return results

    def learn(
        self, name: str, project: Project, annotations: Iterable[Annotation], tasks: Sequence[StudioTask]
    ) -> None:
        config, by_id = config_of(project.label_config), {task.id: task for task in tasks}
        with self._studio(name) as studio:
            for annotation in annotations:
                task = by_id.get(annotation.task) or (tasks[0] if len(tasks) == 1 else StudioTask())
                self._learn_one(name, project, config, annotation, task, studio)

    def learn_all(self, name: str, project: Project) -> None:
        """Every annotation that the project has now, and no other. What is already learnt stays as it is."""
        config, unlisted = config_of(project.label_config), set(self._tasks_by_sample(name, project))
        with self._studio(name) as studio:
            for task in map(StudioTask.parse, studio.annotated_tasks(project.id)):
                for annotation in task.annotations:
                    self._learn_one(name, project, config, annotation, task, studio)
                    unlisted.discard(_id_of(project, annotation))
            # The list's pages shift if a task is deleted meanwhile, so each is asked for before it is forgotten.
            gone = [id for id in unlisted if not studio.has_annotation(id.rpartition(":")[2])]
        self._delete(name, gone)

    def forget(self, name: str, project: Project, annotations: Iterable[Annotation]) -> None:
        self._delete(name, [_id_of(project, each) for each in annotations])

    def forget_tasks(self, name: str, project: Project, tasks: Collection[int | None]) -> None:
        """Their annotations' samples must have been learnt by now."""
        self._delete(name, [id for id, task in self._tasks_by_sample(name, project).items() if task in tasks])

    def _model_for(self, name: str, task: str, is_admin: bool) -> ModelInfo:
        """Whoever may push may create a model, but only an admin may change one."""
        with suppress(NotFound):
            if (info := self._catalog.look(name, SCHEMA)).target.task == task:
                return info
            if not is_admin:
                raise Forbidden(
                    f"model {name!r} has the task {info.target.task}, and changing it to the labelling config's needs "
                    f"the scope admin. Connect another model, or run `liveforest create {name} --task {task}`."
                )
        return self._catalog.put(name, ModelSpec.parse({"task": task}), revive=False)

    def _tasks_by_sample(self, name: str, project: Project) -> dict[str, Any]:
        """The ids of the samples that are the project's annotations, with their tasks' ids."""
        with self._operations.progress.caught_up(name).view.unchanging() as view:
            records = list(view.records(view.select(None, {"label_studio_project": project.uid}, None)))
        own = (each for each in records if str(each.id).startswith(_prefix_of(project)))
        return {str(each.id): as_object(each.metadata).get("task") for each in own}

    def _delete(self, name: str, ids: Sequence[str]) -> None:
        self._operations.editor.make(self._operations.progress.caught_up(name), [Edit("delete", id=id) for id in ids])

    def _studio(self, name: str) -> closing[Studio]:
        return closing(Studio(self._settings, read_document(self._catalog.look(name).store.blobs, name, DOCUMENT)))

    def _learn_one(
        self, name: str, project: Project, config: Config, annotation: Annotation, task: StudioTask, studio: Studio
    ) -> None:
        """Label Studio reads no reply and never sends an event again, so what cannot be learnt is a dead letter."""
        if (label := config.label(annotation.model_dump())) is None:
            return self.forget(name, project, [annotation])
        item = {
            "id": _id_of(project, annotation),
            "label": label,
            "group": f"{_prefix_of(project)}task:{task.id}",
            "metadata": {"label_studio_project": project.uid, "task": task.id},
        }
        try:
            regions = {"regions": config.regions(annotation.model_dump())}
            items = [item | regions | config.content(task.data, partial(studio.image, task.id))]
            samples = parse_samples(items)
            with suppress(Busy):
                self._operations.pushes.push(name, samples, items)
                return
            entries = write_entries(samples, items)  # People label too slowly to matter to a full queue.
        except InvalidInput as error:
            log.warning("annotation %d is a dead letter: %s", annotation.id, error, extra=about(name))
            entries = [refused_entry(str(error), json.dumps(item | {"data": task.data}).encode())]
        self._catalog.look(name).store.queue.add(name, entries)
