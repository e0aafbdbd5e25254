"""Replies in JSON, whose types are those of the OpenAPI document, and the parameters that many routes take."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin

import pydantic_core
from fastapi import APIRouter, Path, Query, Response
from fastapi.routing import APIRoute
from starlette.convertors import PathConvertor, register_url_convertor

T = TypeVar("T")

Name = Annotated[str, Path(description="Up to 64 letters, digits, dots, dashes and underscores.", examples=["iris"])]

Wait = Annotated[bool, Query(description="Answer 200 once it is done, and not 202 once it is stored.")]


class _AnyText(PathConvertor):
    """An id or a label at the end of a path. It may hold slashes and line breaks."""

    regex = "(?s:.*)"


register_url_convertor("text", _AnyText())


class Json(Response, Generic[T]):
    """It is written out without being validated, which mypy has done."""

    media_type = "application/json"

    def __init__(self, content: T, status: int = 200) -> None:
        super().__init__(pydantic_core.to_json(content, inf_nan_mode="null"), status)


class TypedRoute(APIRoute):
    """Documents a route that returns `Json[T]` as answering T, under each status that it lists without a model."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        returned = endpoint.__annotations__.get("return")
        if get_origin(returned) is Json:
            (options["response_model"],) = get_args(returned)
            listed = (options.get("responses") or {}).items()
            options["responses"] = {status: {"model": options["response_model"], **about} for status, about in listed}
        super().__init__(path, endpoint, **options)


def new_router(prefix: str = "", tag: str | None = None) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag] if tag else None, route_class=TypedRoute)


NOT_YET: dict[int | str, dict[str, Any]] = {202: {"description": "Stored, but not yet done."}}
