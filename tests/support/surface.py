"""What the manual promises. `python tests/support/surface.py` adds today's promises to `surface.txt`.

A line there is a subject, such as a command, a route or a class, and after a colon its flags, fields or parameters.
Only what both exists and is named in the manual counts. A release may add to it, but takes nothing away.
"""

import importlib
import inspect
import re
import tempfile
from collections import defaultdict

from manual import PAGES, ROOT, text_of
from processes import served, web

PINNED = ROOT / "tests/release/surface.txt"
PAGES_ON_PYTHON = ("reference/python", "reference/options", "reference/errors-and-limits", "how-to/use-the-forest")


def names_in(*pages):
    """The words of their code, inline or in blocks."""
    code = re.findall(r"(?s)```.*?```|`[^`]+`", "\n".join(map(text_of, pages)))
    return set(re.findall(r"\w+", " ".join(code)))


def python():
    """A parameter is written `place:name=default`. One that has no place is given by its name."""
    reference = text_of("docs/reference/python.md")
    shown = names_in(*(f"docs/{page}.md" for page in PAGES_ON_PYTHON))

    def parameters(function):
        listed = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
        for place, each in enumerate(listed):
            if each.name in shown:
                prefix = f"{place}:" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
                yield prefix + each.name + ("" if each.default is each.empty else f"={each.default!r}")

    for module in set(re.findall(r"(?m)^\| `(liveforest[.\w]*)` \|", reference)):
        names = dir(imported := importlib.import_module(module)) + list(getattr(imported, "__all__", ()))
        for name in shown.intersection(names):
            if inspect.isfunction(thing := getattr(imported, name)):
                yield f"{module}.{name}()", parameters(thing)
            elif inspect.isclass(thing) and issubclass(thing, Exception):
                yield f"{module}.{name}", shown & {base.__name__ for base in thing.__mro__[1:-1]}
            elif inspect.isclass(thing):
                yield f"{module}.{name}()", parameters(thing)
                yield f"{module}.{name}", (members := shown.intersection(dir(thing)))
                for member in members:
                    if inspect.isroutine(method := getattr(thing, member)) and list(parameters(method)):
                        yield f"{module}.{name}.{member}()", parameters(method)
    diagnostics = importlib.import_module("liveforest.forest").OnlineForest().diagnostics()
    yield "diagnostics()", shown.intersection(dir(diagnostics))


def commands():
    """This page and the next are written from the code, which tests/test_reference.py checks."""
    for section in text_of("docs/reference/commands.md").split("\n## ")[1:]:
        name, usage = section.partition("\n")[0], re.search(r"```text\n(.*)", section)[1]
        arguments = re.sub(r"\[(OPTIONS|--url URL)\]", "", usage.removeprefix(name)).split()
        flags = re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join([usage, *re.findall(r"(?m)^\| `([^`]+)`", section)]))
        yield name, [*flags, *(f"argument{place + 1}" for place in range(len(arguments)))]


def settings():
    for name, default in re.findall(
        r"(?m)^\| `(LIVEFOREST_\w+)` \|.*? \| (?:`(.*?)`)? \|", text_of("docs/reference/settings.md")
    ):
        yield name, default.split()


def routes(document, shown):
    """Fields are named by their path in a body or a reply, since no caller sees the names of types."""

    def fields(subject, schema):
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        within = [schema.get("items"), schema.get("additionalProperties")]
        for inner in [*within, *schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]:
            if isinstance(inner, dict):
                yield from fields(subject, inner)
        for name in shown.intersection(schema.get("properties", ())):
            yield subject, [name]
            yield from fields(f"{subject}.{name}", schema["properties"][name])

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield route, [f"?{each['name']}" for each in operation.get("parameters", ()) if each["in"] == "query"]
            replies = [reply for status, reply in operation["responses"].items() if status.startswith("2")]
            for kind, messages in {"body": [operation.get("requestBody", {})], "reply": replies}.items():
                for media in (media for message in messages for media in message.get("content", {}).values()):
                    yield from fields(f"{route} {kind}", media.get("schema", {}))


def metrics(url):
    shown = names_in("docs/how-to/monitor.md")
    listed = re.findall(r"(?m)^# TYPE liveforest_(\w+) (\w+)", web.get(f"{url}/metrics").text)
    return [(f"liveforest_{name}", [kind]) for name, kind in listed if name in shown]


def gathered(pairs):
    surface = defaultdict(set)
    for subject, words in pairs:
        surface[subject].update(words)
    return dict(surface)


def documented(url):
    """Today's promises, with a service at `url`."""
    http = routes(web.get(f"{url}/openapi.json").json(), names_in(*PAGES))
    return gathered([*python(), *commands(), *settings(), *http, *metrics(url)])


def pinned():
    lines = (line.partition(": ") for line in PINNED.read_text().splitlines())
    return gathered((subject, words.split()) for subject, _, words in lines)


def lost(before, now):
    missing = {subject: words - now.get(subject, set()) for subject, words in before.items()}
    return {subject: words for subject, words in missing.items() if words or subject not in now}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, served("--no-workers", data=folder) as (_, address):
        surface = gathered([*pinned().items(), *documented(address).items()])
    lines = (f"{subject}: {' '.join(sorted(words))}".removesuffix(": ") for subject, words in sorted(surface.items()))
    PINNED.write_text("".join(f"{line}\n" for line in lines))
