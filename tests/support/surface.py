"""The public surface as lines of text. `python tests/support/surface.py` adds today's lines to `surface.txt`.

A release may add lines, but every line that an earlier one had must still be there.
"""

import dataclasses
import importlib
import inspect
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
import typer
from parts import as_samples, drawing, hidden_direction
from processes import ROOT, wait_until

from liveforest.clients.cli.commands import app
from liveforest.forest import OnlineForest
from liveforest.service.server import serving
from liveforest.settings import FAST_BACKBONE, Settings
from liveforest.store.connect import connect

PINNED = ROOT / "tests/release/surface.txt"
MODULES = ("liveforest.forest", "liveforest.clients", "liveforest.errors", "liveforest.vision")
USERS_KEYS = ("probabilities", "metadata", "features", "classes", "confusion", "fields")  # of the objects under these


def is_ours(thing):
    return inspect.isclass(thing) and thing.__module__.startswith("liveforest")


def arguments(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = f"at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else each.kind.description
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"{name}({each.name}{default}, {where})"


def members(name, cls):
    yield from (f"{name} is a {base.__name__}" for base in cls.__mro__ if issubclass(base, Exception))
    for member in {member for base in filter(is_ours, cls.__mro__) for member in vars(base)}:
        if not member.startswith("_") or member in ("__init__", "__enter__", "__aenter__"):
            value = getattr(cls, member)
            yield f"{name}.{member}" + (" is a coroutine" if inspect.iscoroutinefunction(value) else "")
            if inspect.isroutine(value):
                yield from arguments(f"{name}.{member}", value)


def python_lines():
    for module in map(importlib.import_module, MODULES):
        for name in getattr(module, "__all__", None) or [name for name, each in vars(module).items() if is_ours(each)]:
            yield f"{module.__name__}.{name}"
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    yield from (f"diagnostics().{field.name}" for field in dataclasses.fields(OnlineForest().diagnostics()))


def command_lines(command=None, name="liveforest"):
    command = command or typer.main.get_command(app)
    yield name
    positional = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        flags = [f"argument {positional.index(each)}"] if each in positional else [*each.opts, *each.secondary_opts]
        takes = "alone" if getattr(each, "is_flag", False) else "repeated" if each.multiple else "with a value"
        yield from (f"{name} {flag} ({takes}{', required' * each.required})" for flag in flags)
    for word, inner in getattr(command, "commands", {}).items():
        yield from command_lines(inner, f"{name} {word}")


def setting_lines():
    return (f"LIVEFOREST_{name.upper()} = {field.default}" for name, field in Settings.model_fields.items())


def fields(value, path="", users_keys=False):
    if isinstance(value, dict):
        for key, each in value.items():
            yield from fields(each, f"{path}.{'*' if users_keys else key}", key in USERS_KEYS and not users_keys)
    elif isinstance(value, list):
        for each in value:
            yield from fields(each, f"{path}[]")
    else:
        kind = "number" if type(value) in (int, float) else type(value).__name__
        yield path if value is None else f"{path}: {kind}"


def tour(url, add_entry):
    """Ask every route that answers in JSON. Yields each one's method, path and response."""
    http = httpx.Client(base_url=url, timeout=300)

    def ask(method, route, body=None, *, name="m", id="", **query):
        path = route.format(name=name, id=id, label=id)
        return method, route, http.request(method, path, json=body, params=query)

    model, (x, y) = "/v1/models/{name}", hidden_direction(200)
    samples = [each | {"features": dict(enumerate(each["features"]))} for each in as_samples(x, y, "s")]
    row = {"features": samples[0]["features"], "metadata": {"camera": "left"}}
    tuning = {"auto": False, "approval": "manual"}
    yield ask(
        "PUT", model, {"forest": {"n_trees": 10, "ridge": False}, "tuning": tuning, "abstain": {"classes": {"0": 0.01}}}
    )
    samples[0] |= {"group": "g", "metadata": {"batch": 1}}
    yield ask("POST", f"{model}/samples", {"samples": samples}, wait=True)
    yield ask("POST", f"{model}/predict", row | {"id": "p"}, reasons=True, novelty=True)
    yield ask("POST", f"{model}/predict", {"samples": [row]}, keep=True, top_k=1)
    yield ask("POST", f"{model}/predict", {"features": [1]})
    for _ in range(3):
        add_entry("m", {b"label": b"bad", b"image": b"\xff"})
    wait_until(lambda: http.get("/v1/models/m").json()["dead_letters"] == 3)
    letter = http.get("/v1/models/m/dead-letters").json()["dead_letters"][0]["id"]
    yield ask("GET", f"{model}/dead-letters", limit=1)
    yield ask("GET", f"{model}/dead-letters/{{id}}", id=letter)
    yield ask("POST", f"{model}/dead-letters/discard", {"ids": [letter]})
    yield ask("POST", f"{model}/dead-letters/replay")
    yield from (ask("GET", f"{model}/{part}") for part in ("samples", "review", "suspects", "quality"))
    yield ask("GET", f"{model}/samples/{{id}}", id="s0")
    yield ask("PATCH", f"{model}/samples/{{id}}", {"pinned": True}, id="s0")
    yield ask("POST", f"{model}/labels", {"id": "s1", "label": "odd"}, wait=True)
    yield ask("DELETE", f"{model}/review/{{id}}", id="p")
    yield ask("PATCH", f"{model}/classes/{{label}}", {"label": "other"}, id="odd")
    yield ask("DELETE", f"{model}/classes/{{label}}", id="other", wait=True)
    yield ask("DELETE", f"{model}/samples/{{id}}", id="s2")
    yield ask("DELETE", f"{model}/samples", wait=True, **{"metadata.batch": 1})
    yield ask("POST", f"{model}/tune", {"force": True}, wait=True)
    yield from (ask("POST", f"{model}/{job}", wait=True) for job in ("rollback", "rebuild"))
    yield from (ask("POST", f"{model}/{job}", wait=True) for job in ("tune", "reject", "tune", "approve"))
    yield from (ask("GET", route) for route in (f"{model}/rounds", f"{model}/generations", model, "/v1/models"))
    tensor = {"name": "features", "datatype": "FP32", "shape": [1, 24], "data": x[0].tolist()}
    yield ask("POST", "/v2/models/{name}/infer", {"id": "i", "inputs": [tensor]})
    yield ask("GET", "/v2/models/{name}", name="absent")
    yield from (ask("GET", f"/v2{part}") for part in ("", "/models/{name}", "/models/{name}/ready"))
    yield from (ask("GET", route) for route in ("/v2/health/live", "/v2/health/ready", "/healthz", "/readyz"))
    file = http.get("/v1/models/m/export").content
    yield "POST", f"{model}/import", http.post("/v1/models/copy/import", content=file)
    yield ask("POST", f"{model}/rebuild", name="copy")
    yield ask("POST", f"{model}/reset")
    yield ask("DELETE", model)
    http.post("/v1/models/i/samples?wait=true", files={"image": drawing("circle", 0)}, data={"label": "o", "id": "o"})
    yield ask("GET", f"{model}/samples/{{id}}", name="i", id="o")
    yield ask("GET", "/v2/models/{name}", name="i")


def add_entry_to(settings):
    def add_entry(name, entry):
        with closing(connect(settings)) as store:
            store.queue.add(name, [entry])

    return add_entry


def observe(folder):
    """A service's OpenAPI document, its replies on the tour, and its metrics."""
    settings = Settings(data=folder, port=0, backbone=FAST_BACKBONE)
    with serving(settings) as url:
        replies = list(tour(url, add_entry_to(settings)))
        return httpx.get(f"{url}/openapi.json").json(), replies, httpx.get(f"{url}/metrics").text


def http_lines(document, replies, metrics):
    for route, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (name := f"{method.upper()} {route}")
            yield from (f"{name} ?{each['name']}" for each in operation.get("parameters", ()) if each["in"] == "query")
    for method, route, response in replies:
        yield from (f"{method} {route} {response.status_code} {field}" for field in fields(response.json()))
    yield from (line for line in metrics.splitlines() if line.startswith("# TYPE liveforest"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = {*python_lines(), *command_lines(), *setting_lines(), *http_lines(*observe(Path(scratch)))}
    lines |= set(PINNED.read_text().splitlines()) if PINNED.exists() else set()
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)))
