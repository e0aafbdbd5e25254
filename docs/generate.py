"""Write the reference pages that come from the code: settings, commands, routes and options. `make docs` runs this."""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from enum import EnumType
from itertools import groupby
from pathlib import Path
from typing import Any, get_args

import httpx
import typer

from liveforest.clients.cli import app
from liveforest.service.server import serving
from liveforest.settings import Settings

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/generate.py. Change the code that it describes, and run `make docs`. -->"
Schema = dict[str, Any]

SETTINGS_INTRO = """\
Settings configure a whole deployment. Each is an environment variable, and a command's flag of the same name
overrides it. Give all processes the same values. With Docker Compose, put them in a file `.env` beside
`docker-compose.yml`. What differs from model to model is in [Model options](options.md).

The commands that call a service, and the Python client, find it at `LIVEFOREST_URL` and send `LIVEFOREST_API_KEY`.
See also [Redis URLs](../how-to/set-up-redis.md#connect), [keys](../how-to/manage-keys.md) and
[backbones](../how-to/choose-a-backbone.md)."""

COMMANDS_INTRO = """\
The `liveforest` command runs the service and talks to it. `MODEL` is a model's name. Commands that have `--url` call a
running service, at that address, or else at `LIVEFOREST_URL` or `http://127.0.0.1:8000`. They read the key from
`LIVEFOREST_API_KEY`.

Results go to standard output, and messages and progress bars to standard error. An error ends with status 1.
[Files](files.md) describes what `push`, `predict` and `evaluate` read, and what `--csv` writes."""

ROUTES_INTRO = """\
These are the routes of the HTTP API. A running service also shows them at `/docs`, where you can try them.

`{name}` is a model's name. Percent-encode an id or a label that is part of a path. Bodies and replies are JSON unless
another type is given. [Samples](samples.md) explains the fields of a sample, and
[Errors and limits](errors-and-limits.md) the error statuses and how long `?wait=true` waits."""

OPTIONS_INTRO = """\
Options configure one model. Send them in the body of `PUT /v1/models/{name}`, or pass them to `Client.create`, under
the keys `forest`, `tuning` and `abstain`. [Creating a model](samples.md#creating-a-model) has an example."""

# Each component of the OpenAPI document that holds options, with its heading and its introduction.
OPTIONS = {
    "ForestOptions": (
        "Forest",
        "These go under `forest`, and are fixed once the model has its first sample. The Python estimators take\n"
        "them as arguments. Where no default is shown, [the preset](../explanation/forest.md#the-two-presets) decides.",
    ),
    "TuningOptions": (
        "Tuning",
        "These go under `tuning`, and can change at any time. All but `auto`, `interval_s` and `min_new_samples` may\n"
        "also be given for a single round. [Tune a model](../how-to/tune.md) shows them in use.",
    ),
    "Abstain": (
        "Abstain",
        "These go under `abstain`, and can change at any time. They make a model\n"
        "[decide alone within an error](../how-to/decide-alone.md), or\n"
        "[give no label below a probability](../how-to/trust-predictions.md#abstain-when-unsure).",
    ),
}

# The rows that the introduction to the commands stands for.
URL_ROW = ["`--url URL`", "http://127.0.0.1:8000", "The service's address."]
MODEL_ROW = ["`MODEL`", "required", "The model's name."]

BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} items",
}


# Markdown


def page(title: str, blocks: Iterable[str]) -> str:
    return "\n\n".join([NOTICE, f"# {title}", *filter(None, blocks)]) + "\n"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table without its empty columns, or nothing if there are no rows."""
    if not rows:
        return ""
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    lines = []
    for row in [header, ["---"] * len(header), *rows]:
        cells = [" ".join(row[column].split()).replace("|", "\\|") for column in used]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def link(text: str, heading: str) -> str:
    anchor = re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))
    return f"[{text}](#{anchor})"


def literal(value: Any) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


# JSON Schema


def alternatives(schema: Schema) -> list[Schema]:
    return schema.get("anyOf") or schema.get("oneOf") or []


def component_link(name: str) -> str:
    if name in OPTIONS:
        return f"[{name}](options.md#{OPTIONS[name][0].lower()})"
    return link(name, name)


def type_of(schema: Schema) -> str:
    """The values that a schema allows, in words."""
    if "$ref" in schema:
        return component_link(schema["$ref"].rsplit("/", 1)[-1])
    if alternatives(schema):
        return " or ".join(dict.fromkeys(type_of(each) for each in alternatives(schema)))
    if "const" in schema:
        return literal(schema["const"])
    if "enum" in schema:
        return " or ".join(literal(value) for value in schema["enum"])
    limits = [words.format(number(schema[key])) for key, words in BOUNDS.items() if key in schema]
    return kind_of(schema) + (f" ({', '.join(limits)})" if limits else "")


def kind_of(schema: Schema) -> str:
    kind = schema.get("type", "any")
    if isinstance(kind, list):
        return " or ".join(kind)
    if schema.get("format") == "binary":
        return "file"
    if kind == "array":
        return f"list of {inner_type_of(schema['items'])}" if schema.get("items") else "list"
    if "enum" in schema.get("propertyNames", {}):
        return "object with " + ", ".join(literal(key) for key in schema["propertyNames"]["enum"])
    values = schema.get("additionalProperties")
    if isinstance(values, dict) and values:
        return f"map of {inner_type_of(values)}"
    return str(kind)


def inner_type_of(schema: Schema) -> str:
    words = type_of(schema)
    return f"({words})" if " or " in words else words


def number(value: float) -> str:
    return f"{int(value):,}" if value == int(value) else f"{value:g}"


def default_of(schema: Schema) -> str:
    default = schema.get("default")
    return "" if default is None or isinstance(default, dict) else literal(default)


def field_rows(schema: Schema, prefix: str = "") -> Iterator[list[str]]:
    """A row for each field of an object, and for the fields of the unnamed objects in its lists."""
    for name, field in schema.get("properties", {}).items():
        required = "yes" if name in schema.get("required", []) else ""
        yield [f"`{prefix}{name}`", type_of(field), required, default_of(field), field.get("description", "")]
        yield from field_rows(field.get("items") or {}, f"{prefix}{name}[].")


def fields_table(schema: Schema) -> str:
    return table(["Field", "Type", "Required", "Default", "Meaning"], list(field_rows(schema)))


# The pages


def settings_page() -> str:
    rows = []
    for name, field in Settings.model_json_schema()["properties"].items():
        if isinstance(field.get("default"), list):  # The environment gives a list as text with commas.
            field = field | {"default": ",".join(field["default"])}
        rows.append([f"`LIVEFOREST_{name.upper()}`", given_type_of(field), default_of(field), field["description"]])
    return page("Settings", [SETTINGS_INTRO, table(["Variable", "Type", "Default", "Meaning"], rows)])


def given_type_of(field: Schema) -> str:
    """The type of a setting or an option when it is given. Null only stands for leaving it out."""
    return type_of(field).removesuffix(" or null")


def commands_under(group: Any, path: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_under(command, f"{path} {name}")
        elif not command.hidden:
            yield f"{path} {name}", command


def is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def choices_of(parameter: Any) -> list[str]:
    if hasattr(parameter, "type"):  # Older releases of typer build on click's types.
        return list(getattr(parameter.type, "choices", ()))
    annotation = parameter.type_descriptor.annotation
    for kind in [annotation, *get_args(annotation)]:
        if isinstance(kind, EnumType):
            return [member.value for member in kind.__members__.values()]
    return []


def usage_of(parameter: Any) -> str:
    """How an argument or an option is typed, such as `[MODEL]` or `--port PORT`."""
    choices = "|".join(choices_of(parameter))
    if is_argument(parameter):
        value = (choices or parameter.metavar or parameter.name.upper()) + ("..." if parameter.nargs == -1 else "")
        return value if parameter.required else f"[{value}]"
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return flags
    return f"{flags} {choices or parameter.metavar or parameter.opts[0].lstrip('-').replace('-', '_').upper()}"


def parameter_row(parameter: Any) -> list[str]:
    default = ""
    if parameter.required:
        default = "required"
    elif isinstance(parameter.show_default, str):
        default = parameter.show_default
    elif parameter.default is True:
        default = f"`{parameter.opts[0]}`"
    elif parameter.default is not None and parameter.default is not False:
        default = f"`{parameter.default}`"
    return [f"`{usage_of(parameter)}`", default, parameter.help or ""]


def command_blocks(path: str, command: Any) -> Iterator[str]:
    arguments = [usage_of(parameter) for parameter in command.params if is_argument(parameter)]
    rows = [parameter_row(parameter) for parameter in command.params if not parameter.hidden]
    options = ["[--url URL]"] if URL_ROW in rows else []
    if len(arguments) + len(options) < len(rows):
        options.append("[OPTIONS]")
    yield f"## {path}"
    yield command.help or ""
    yield f"```text\n{' '.join([path, *arguments, *options])}\n```"
    yield table(["Argument or option", "Default", "Meaning"], [row for row in rows if row not in (URL_ROW, MODEL_ROW)])


def commands_page() -> str:
    commands = dict(commands_under(typer.main.get_command(app), "liveforest"))
    overview = [[link(f"`{path}`", path), (command.help or "").split("\n\n")[0]] for path, command in commands.items()]
    blocks = [COMMANDS_INTRO, table(["Command", "Purpose"], overview)]
    for path, command in commands.items():
        blocks.extend(command_blocks(path, command))
    return page("Commands", blocks)


def content_blocks(title: str, content: Schema) -> Iterator[str]:
    """A body or a reply in each of its media types and forms. Named types are linked, and others are spelt out."""
    if not content:
        yield f"**{title}**"
    for media_type, media in content.items():
        label = title if media_type == "application/json" else f"{title}, as `{media_type}`"
        schema = media.get("schema", {})
        forms = alternatives(schema) or [schema]
        if not any("properties" in form for form in forms):
            yield f"**{label}:** {type_of(schema) if schema else 'JSON'}"
            continue
        lists = {name: field.get("items") for name, field in forms[0].get("properties", {}).items()}
        for index, form in enumerate(forms):
            if holder := next((name for name, item in lists.items() if item == form), None):
                yield f"Or one item of `{holder}` by itself."
            else:
                yield f"**{label}:**" if index == 0 else "Or:"
                yield fields_table(form) or type_of(form)


def route_blocks(route: str, operation: Schema) -> Iterator[str]:
    yield f"### {route}"
    yield operation.get("description") or f"{operation['summary']}."
    rows = [
        [f"`{each['name']}`", given_type_of(each["schema"]), default_of(each["schema"]), each.get("description", "")]
        for each in operation.get("parameters", [])
        if each["in"] == "query"
    ]
    yield table(["Query parameter", "Type", "Default", "Meaning"], rows)
    if "requestBody" in operation:
        yield from content_blocks("Body", operation["requestBody"]["content"])
    successes = [each for each in sorted(operation["responses"].items()) if each[0].startswith("2")]
    for content, alike in groupby(successes, key=lambda each: each[1].get("content", {})):
        yield from content_blocks(f"Reply {' or '.join(status for status, _ in alike)}", content)


def routes_page(document: Schema) -> str:
    groups: dict[str, dict[str, Schema]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            tag = operation.get("tags", ["other"])[0]
            groups.setdefault(tag[0].upper() + tag[1:], {})[f"{method.upper()} {path}"] = operation

    headings = {group: f"Routes: {group}" for group in groups}  # A type may have a group's name.
    contents = [f"- {link(group, heading)}" for group, heading in headings.items()]
    blocks = [ROUTES_INTRO, "\n".join([*contents, f"- {link('Types', 'Types')}"])]
    for group, routes in groups.items():
        blocks.append(f"## {headings[group]}")
        for route, operation in routes.items():
            blocks.extend(route_blocks(route, operation))

    blocks += ["## Types", "These are the objects that the routes above take and return."]
    for name, schema in sorted(document["components"]["schemas"].items()):
        if name not in OPTIONS:
            blocks += [f"### {name}", schema.get("description", ""), fields_table(schema) or type_of(schema)]
    return page("Routes", blocks)


def options_page(document: Schema) -> str:
    blocks = [OPTIONS_INTRO]
    for component, (heading, introduction) in OPTIONS.items():
        rows = [
            [f"`{name}`", given_type_of(field), default_of(field), field.get("description", "")]
            for name, field in document["components"]["schemas"][component]["properties"].items()
        ]
        blocks += [f"## {heading}", introduction, table(["Option", "Type", "Default", "Meaning"], rows)]
    return page("Model options", blocks)


def fetch_openapi() -> Schema:
    with tempfile.TemporaryDirectory() as data, serving(Settings(data=Path(data), port=0, workers=False)) as url:
        return httpx.get(f"{url}/openapi.json", timeout=120, trust_env=False).raise_for_status().json()


def pages() -> dict[str, str]:
    """The text of each generated page, by its file's name."""
    document = fetch_openapi()
    return {
        "settings.md": settings_page(),
        "commands.md": commands_page(),
        "routes.md": routes_page(document),
        "options.md": options_page(document),
    }


def main() -> None:
    # With a developer's own settings, the temporary service would join their Redis.
    for variable in [name for name in os.environ if name.upper().startswith("LIVEFOREST_")]:
        del os.environ[variable]
    for name, text in pages().items():
        (REFERENCE / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
