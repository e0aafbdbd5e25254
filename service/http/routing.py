"""What routes are made of: bodies and replies in JSON, and the parameters that many of them take."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin

import pydantic_core
from fastapi import APIRouter, Body, Path, Query, Request, Response, params
from fastapi.routing import APIRoute
from starlette.convertors import PathConvertor, register_url_convertor

from .access import Policy
from .bodies import read_object

T = TypeVar("T")
MODELS = "/v1/models"
MODEL = MODELS + "/{name}"
NOT_YET: dict[int | str, dict[str, Any]] = {202: {"description": "Stored, but not yet done."}}
EMPTY_EXAMPLE = Body(examples=[{}])  # or the docs page would send a made-up value for every option

ModelName = Annotated[
    str, Path(description="Up to 64 letters, digits, dots, dashes and underscores.", examples=["iris"])
]
Wait = Annotated[bool, Query(description="Answer 200 once it is done, and not 202 once it is stored.")]
PROBLEMS: dict[int | str, str] = {"4XX": "Refused.", 503: "Try again."}


class _AnyText(PathConvertor):
    """An id or a label at the end of a path. It may hold slashes and line breaks."""

    regex = "(?s:.*)"


register_url_convertor("text", _AnyText())


class Json(Response, Generic[T]):
    """It is written out without being validated, which mypy has done."""

    media_type = "application/json"

    def __init__(self, content: T, status: int = 200) -> None:
        super().__init__(pydantic_core.to_json(content, inf_nan_mode="null"), status)


class _ParsedRequest(Request):
    """Hands FastAPI a body that has been read already, since it would turn any of our refusals into a plain 400."""

    def __init__(self, request: Request, parsed: dict[str, Any]) -> None:
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        super().__init__({**request.scope, "headers": [*headers, (b"content-type", b"application/json")]})
        self._parsed = parsed

    async def body(self) -> bytes:
        return b"{}"  # FastAPI asks for `json` only if this is not empty.

    async def json(self) -> Any:
        return self._parsed


class ApiRoute(APIRoute):
    """Its reply's type is left to the OpenAPI document, since making a schema of it is slow and not thread-safe."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.policy: Policy = getattr(endpoint, "policy", Policy())
        options["response_model"] = None
        super().__init__(path, endpoint, **options)

    def document(self, router: APIRouter, problem: type, dependencies: list[Any]) -> None:
        """One that returns `Json[T]` answers T, under each status that it lists without a model."""
        returned = self.endpoint.__annotations__.get("return")
        model = get_args(returned)[0] if get_origin(returned) is Json else None
        responses = {status: {"model": model, **about} for status, about in self.responses.items()}
        for status, description in PROBLEMS.items():
            responses[status] = {"model": problem, "description": description}
        same = {name: getattr(self, name) for name in ("methods", "tags", "response_class", "openapi_extra")}
        router.add_api_route(
            self.path, self.endpoint, response_model=model, responses=responses, dependencies=dependencies, **same
        )

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def with_json(request: Request) -> Response:
            return await handler(_ParsedRequest(request, await read_object(request)))

        return with_json if self.body_field and not isinstance(self.body_field.field_info, params.Form) else handler


def new_router(prefix: str = "", tag: str | None = None) -> APIRouter:
    """Routes without a tag are left out of the OpenAPI document."""
    return APIRouter(prefix=prefix, tags=[tag] if tag else None, include_in_schema=bool(tag), route_class=ApiRoute)
