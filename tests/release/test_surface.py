"""A program that was written from the manual keeps working, and replies are what the manual says."""

import httpx
import jsonschema
import pytest
import surface
from parts import as_samples, drawing, hidden_direction
from processes import wait_until
from redis import Redis

from liveforest.service.server import serving


def test_all_that_is_pinned_is_still_there_and_in_the_manual(url):
    assert surface.lost(surface.pinned(), surface.documented(url)) == {}


def test_a_lost_word_or_subject_is_noticed():
    assert surface.lost({"a": {"x", "y"}, "b": set()}, {"a": {"x", "z"}, "c": set()}) == {"a": {"y"}, "b": set()}


def tour(url, redis):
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
        redis.xadd("liveforest:{m}:samples", {"label": "bad", "image": b"\xff"})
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


@pytest.mark.parametrize("settings", ["redis"], indirect=True)  # where a producer can write a dead letter
def test_replies_are_what_the_openapi_document_says(settings, redis_url):
    with serving(settings) as url, Redis.from_url(redis_url) as redis:
        replies, document = list(tour(url, redis)), httpx.get(f"{url}/openapi.json").json()
    for method, route, response in replies:
        listed = document["paths"][route][method.lower()]["responses"]
        described = listed.get(str(response.status_code)) or listed["4XX"]
        schema = described["content"]["application/json"]["schema"] | {"components": document["components"]}
        jsonschema.validate(response.json(), schema)
