"""The tasks. A new one is a class in this list."""

from liveforest.data.samples.targets import target_of

from .base import Task
from .classification import Classification
from .inspection import Inspection
from .multilabel import MultiLabel
from .regression import Regression

TASKS: dict[str, type[Task]] = {task.target.task: task for task in (Classification, Regression, MultiLabel, Inspection)}


def task_named(*names: str | None) -> type[Task]:
    """The first that is stated."""
    return TASKS[target_of(*names).task]
