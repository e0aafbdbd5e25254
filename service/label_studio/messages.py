"""What Label Studio sends, as far as we read it."""

import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from liveforest.errors import InvalidInput
from liveforest.options import describe


class Message(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    @classmethod
    def parse(cls, given: object) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InvalidInput(f"this is not what Label Studio sends: {describe(error.errors())}") from None


class Setup(Message):
    label_config: str = Field(alias="schema")
    hostname: str = Field("", max_length=2048)
    access_token: str | None = Field(None, max_length=4096, pattern=r"^[!-~]*$")


class Result(Message):
    from_name: str | None = None
    value: dict[str, Any] = {}


class Annotation(Message):
    id: int
    task: int | None = None
    result: list[Result] | None = None
    was_cancelled: bool = False


class StudioTask(Message):
    id: int | None = None
    data: dict[str, Any] = {}
    annotations: list[Annotation] = []


class Question(Message):
    tasks: list[StudioTask]
    label_config: str


class Project(Message):
    id: int
    label_config: str = ""
    created_at: datetime.datetime | None = None

    @property
    def uid(self) -> str:
        """As Label Studio names it to a backend. The time tells apart the projects of two installations."""
        return f"{self.id}.{int(self.created_at.timestamp()) if self.created_at else 0}"


class Event(Message):
    action: str
    project: Project | None = None
    annotation: list[Annotation] = []
    annotations: list[Annotation] = []
    task: list[StudioTask] = []
    tasks: list[StudioTask] = []

    @field_validator("annotation", "annotations", "task", "tasks", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        """The number of the name does not tell whether one comes or several."""
        return [] if given is None else given if isinstance(given, list) else [given]
