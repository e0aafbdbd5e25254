"""The base of every settings object, and readable messages for what it refuses."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from .errors import InvalidInput


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """Turn pydantic's error list into `field: problem` phrases."""
    phrases = []
    for error in list(errors)[:5]:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
        problem = error["msg"].removeprefix("Value error, ")
        phrases.append(f"{field.lstrip('.')}: {problem}" if field else problem)
    return "; ".join(phrases)


class Options(BaseModel):
    """Immutable, and refuses an unknown option by listing the valid ones."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := given.keys() - cls.model_fields.keys()):
            raise ValueError(f"unknown option {min(unknown)[:80]!r}. Use: {', '.join(cls.model_fields)}")
        return given

    @classmethod
    def parse(cls, given: Any) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InvalidInput(describe(error.errors())) from None
