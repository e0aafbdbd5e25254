"""The tasks. A new one is a class in this list."""

from liveforest.records import Label

from .base import Task
from .classification import Classification
from .multilabel import MultiLabel
from .regression import Regression

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, MultiLabel)}


def task_of(label: Label) -> str:
    """On the log, a label's type tells."""
    return (Classification if isinstance(label, str) else MultiLabel if isinstance(label, list) else Regression).name
