"""The routes, over real HTTP."""

import base64
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import redis
from parts import as_samples, blobs, drawing, hidden_direction
from processes import RedisServer, wait_until, web

from liveforest.clients import Client
from liveforest.errors import InvalidInput, Unauthorized, Unavailable
from liveforest.limits import MAX_BODY_BYTES
from liveforest.service.server import serving
from liveforest.settings import Settings

GOOD = {"features": [1.0, 2.0], "label": "a"}


def learn(http, name, samples):
    response = http.post(f"/{name}/samples?wait=true", json={"samples": samples})
    assert response.status_code == 200, response.text


def test_push_predict_and_status(http):
    x, y = blobs(300)
    assert http.post("/loop/samples", json={"samples": as_samples(x[:200], y[:200])}).status_code == 202
    learn(http, "loop", as_samples(x[200:], y[200:]))
    status = http.get("/loop").json()
    assert [status[key] for key in ("samples_learned", "classes", "generation", "lag", "dead_letters")] == [
        300,
        ["0", "1", "2"],
        0,
        0,
        0,
    ]
    assert status["accuracy"] > 0.9
    assert "loop" in [model["name"] for model in http.get(str(http.base_url).rstrip("/")).json()["models"]]

    one = http.post("/loop/predict", json={"features": x[0].tolist(), "id": 7}).json()
    assert (one["label"], one["generation"], one["id"]) == (str(y[0]), 0, "7")
    assert sum(one["probabilities"].values()) == pytest.approx(1)
    many = http.post("/loop/predict", json={"samples": as_samples(x, y)}).json()["predictions"]
    assert [each["label"] for each in many] == list(map(str, y))


def test_a_model_without_samples_predicts_nothing_and_an_unknown_one_is_404(http):
    assert http.put("/empty").json()["generation"] == 0
    assert http.post("/empty/predict", json=GOOD).json() == {"label": None, "probabilities": {}, "generation": 0}
    assert http.post("/empty/tune").status_code == 422
    assert [
        http.get("/nobody").status_code,
        *(http.post(f"/nobody/{r}", json=b).status_code for r, b in (("predict", GOOD), ("tune", {}))),
    ] == [404] * 3


def test_a_number_and_its_text_are_one_class(http):
    learn(http, "text", [GOOD | {"label": label} for label in (3, "3", 3.0, "<b>é</b>")])
    assert http.get("/text").json()["classes"] == ["3", "<b>é</b>"]


def test_named_features_with_categories_gaps_and_latecomers(http):
    first = [
        {"features": {"day": 20240131 + i % 2, "shade": "dark", "gap": None}, "label": f"day{i % 2}"} for i in range(60)
    ]
    later = [{"features": {"new": i, "shade": "light"}, "label": "light"} for i in range(30)]
    learn(http, "named", first)
    learn(http, "named", later + first[:10])
    asked = [
        {"shade": "dark", "day": 20240132},
        {"day": 20240131, "shade": "dark", "unknown": 1},
        {"shade": "light", "new": 3},
    ]
    predictions = http.post("/named/predict", json={"samples": [{"features": each} for each in asked]}).json()
    assert [each["label"] for each in predictions["predictions"]] == ["day1", "day0", "light"]
    assert http.get("/named").json()["features"] == ["day", "shade", "gap", "new"]
    assert "none of this model's names" in http.post("/named/predict", json={"features": {"x": 1}}).text


def test_sample_and_class_weights(http):
    http.put("/weights", json={"forest": {"class_weight": {"b": 2}}})
    learn(http, "weights", [GOOD, GOOD | {"label": "b", "weight": 2}] * 400)
    assert http.post("/weights/predict", json=GOOD).json()["probabilities"]["b"] == pytest.approx(0.8, abs=0.03)


def test_a_thousand_classes_and_two_thousand_features(http):
    for name, (x, y) in {"many": blobs(4000, 16, 1000), "wide": blobs(200, 2048, 4)}.items():
        http.put(f"/{name}", json={"forest": {"n_trees": 20}})
        for start in range(0, len(x), 1000):
            learn(http, name, as_samples(x[start : start + 1000], y[start : start + 1000]))
        predictions = http.post(f"/{name}/predict", json={"samples": as_samples(x[:100], y[:100])}).json()
        assert sum(each["label"] == str(label) for each, label in zip(predictions["predictions"], y, strict=False)) > 90


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"samples": [GOOD, {"features": [1.0], "label": "new"}]}, 422, "samples[1]: features has 1 values"),
        ({"samples": [GOOD, {"features": [1, 2]}]}, 422, "samples[1]: label is missing"),
        (GOOD | {"label": " "}, 422, "label is empty"),
        (GOOD | {"label": {"a": 1}}, 422, "label is not text"),
        (GOOD | {"label": "x" * 257}, 422, "at most 256"),
        (GOOD | {"id": "x" * 257}, 422, "id has 257"),
        (GOOD | {"weight": 0}, 422, "weight"),
        (GOOD | {"lable": "a"}, 422, "unknown field 'lable'"),
        (GOOD | {"features": [1, 1e39]}, 422, "feature 1"),
        (GOOD | {"features": [1, 10**400]}, 422, "feature 1"),
        (GOOD | {"features": [1, [2]]}, 422, "feature 1 is a list"),
        (GOOD | {"features": []}, 422, "features is empty"),
        (GOOD | {"features": [0] * 4097}, 413, "at most 4096"),
        (GOOD | {"image": "AAAA"}, 422, "image is not a file"),
        ({"image": "cat.jpg", "label": "a"}, 422, "base64"),
        ({"image": "AAAA", "label": "a"}, 422, "image is not a file"),
        ({"image": base64.b64encode(drawing("circle", 0)).decode(), "label": "a"}, 422, "takes features"),
        ({"samples": []}, 422, "samples is empty"),
        ({"samples": [GOOD] * 1001}, 413, "at most 1000"),
        ([GOOD], 422, "not a JSON object"),
        (b'{"features": [1, Infinity], "label": "a"}', 422, "feature 1 is inf"),
        (b'{"features": [1, 2], "label": "\\ud800"}', 422, "not valid JSON"),
        (b"[" * 100_000, 422, "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_push_names_its_cause_and_stores_nothing(http, body, status, words):
    learn(http, "strict", [GOOD | {"id": "only"}])
    response = http.post("/strict/samples", content=body if isinstance(body, bytes) else json.dumps(body))
    assert response.status_code == status
    assert words in response.json()["detail"]
    after = http.get("/strict").json()
    assert (after["samples_learned"], after["lag"], after["classes"]) == (1, 0, ["a"])


def test_a_refused_first_push_creates_no_model(http):
    assert http.post("/unborn/samples", json={"samples": [GOOD, GOOD | {"features": [1]}]}).status_code == 422
    assert http.get("/unborn").status_code == 404


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused(http, chunked):
    body = b" " * (MAX_BODY_BYTES + 1)
    assert http.post("/big/samples", content=iter([body]) if chunked else body).status_code == 413


@pytest.mark.parametrize(
    ("name", "body", "words"),
    [
        ("a{b}", {}, "model name"),
        ("x" * 65, {}, "model name"),
        ("m", {"forest": {"trees": 5}}, "unknown option 'trees'. Use: n_trees"),
        ("m", {"forest": {"n_trees": 0}}, "forest.n_trees"),
        ("m", {"forest": {"memory_mb": 60_000}}, "forest.memory_mb"),
        ("m", {"input": "image", "forest": {"memory_mb": 1}}, "Give at least"),
        ("m", {"tuning": {"negatives": "hard"}}, "tuning.negatives"),
        ("m", {"backbone": "/etc/passwd"}, "LIVEFOREST_ALLOWED_BACKBONES"),
        ("m", {"backbone": "resnet18.a1_in1k", "input": "features"}, "backbone is for images"),
    ],
)
def test_bad_settings_name_their_cause(http, name, body, words):
    response = http.put(f"/{name}", json=body)
    assert response.status_code == 422
    assert words in response.json()["detail"]


def test_put_may_be_repeated_and_may_change_only_tuning(http):
    body = {"input": "features", "forest": {"n_trees": 7}, "tuning": {"negatives": "generalized"}}
    assert http.put("/fixed", json=body).json() == http.put("/fixed", json=body).json()
    changed = http.put("/fixed", json={"tuning": {"auto": False}}).json()
    assert (changed["forest"]["n_trees"], changed["tuning"]["auto"], changed["tuning"]["negatives"]) == (
        7,
        False,
        "generalized",
    )
    assert http.put("/fixed", json={"forest": {"n_trees": 8}}).status_code == 409


def test_options_that_do_not_fit_together_are_refused_over_two_puts(http):
    assert http.put("/twice", json={"forest": {"n_trees": 1000}}).status_code == 200
    assert "memory_mb" in http.put("/twice", json={"input": "features", "forest": {"memory_mb": 1}}).json()["detail"]


def test_the_client_sends_a_data_frames_rows(url):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "n": pd.array([None, 1] * 30, "Int64")})
    with Client(url) as client:
        client.push("frame", [{"features": row, "label": i >= 30} for i, row in frame.iterrows()], wait=True)
        assert client.predict("frame", frame.to_dict("records")[4])["label"] == "false"


def test_images_as_base64_and_as_uploads(http):
    circles = [{"image": base64.b64encode(drawing("circle", i)).decode(), "label": "circle"} for i in range(8)]
    learn(http, "shapes", circles)
    files = [("image", (f"{i}.png", drawing("stripes", i))) for i in range(8)]
    assert http.post("/shapes/samples?wait=true", files=files, data={"label": "stripes"}).json()["accepted"] == 8
    for shape in ("circle", "stripes"):
        assert http.post("/shapes/predict", files={"image": drawing(shape, 99)}).json()["label"] == shape
    assert http.post("/shapes/predict", files={"image": b"text"}).status_code == 422
    assert "takes image" in http.post("/shapes/predict", json=GOOD).text


def test_tuning_swaps_generations_while_pushes_and_predictions_go_on(url):
    x, y = hidden_direction(4000)
    samples, replies, done = as_samples(x, y), [], threading.Event()
    with Client(url) as client:
        client.create("busy", forest={"n_trees": 20, "ridge": False}, tuning={"auto": False})
        pushed = [client.push("busy", samples[:900])]

        def keep_busy():
            for sample in samples[900:]:
                if done.wait(0.02):
                    return
                pushed.append(client.push("busy", [sample], wait=True))
                replies.append(client.predict("busy", sample["features"]))

        with ThreadPoolExecutor() as pool:
            busy = pool.submit(keep_busy)
            outcome = client.tune("busy")
            wait_until(lambda: replies[-1]["generation"] == 1, 30)
            done.set()
            busy.result()
        assert outcome["promoted"]
        assert outcome["accuracy_after"] > outcome["accuracy_before"]
        assert replies[0]["generation"] == 0
        assert [reply["generation"] for reply in replies] == sorted(reply["generation"] for reply in replies)
        status = client.status("busy")
        assert (status["samples_learned"], status["last_tuning"]) == (sum(pushed), outcome)


def test_the_openapi_examples_work_and_the_replies_are_as_documented(url, http):
    document = web.get(f"{url}/openapi.json").json()
    paths, schemas = document["paths"], document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(document))) <= schemas.keys()
    for route in ("samples", "predict"):
        examples = paths[f"/v1/models/{{name}}/{route}"]["post"]["requestBody"]["content"]["application/json"][
            "examples"
        ]
        for i, example in enumerate(examples.values()):
            name = f"example{i if route == 'samples' else 0}"
            assert http.post(f"/{name}/{route}?wait=true", json=example["value"]).status_code == 200
    assert http.get("/example0").json().keys() == schemas["Status"]["properties"].keys()
    assert 'liveforest_samples_learned_total{model="example0"} 2.0' in web.get(f"{url}/metrics").text


def test_another_sites_page_cannot_post_to_a_keyless_service(http, url):
    assert http.post("/csrf/samples", json=GOOD, headers={"Origin": "http://elsewhere.example"}).status_code == 401
    assert http.post("/csrf/samples", json=GOOD, headers={"Origin": url}).status_code == 202


def test_beyond_loopback_a_key_is_needed(tmp_path):
    with pytest.raises(InvalidInput, match="LIVEFOREST_API_KEY"), serving(Settings(data=tmp_path, host="0.0.0.0")):
        pass


def test_a_key_guards_all_but_the_health_routes(tmp_path):
    with serving(Settings(data=tmp_path, port=0, api_key="sesame")) as url:
        assert [web.get(url + path).status_code for path in ("/healthz", "/metrics")] == [200, 401]
        for key in (None, "sesam", "sésame"):
            with pytest.raises(Unauthorized):
                Client(url, api_key=key).status()
        assert Client(url, api_key="sesame").status() == {"models": []}


def test_a_full_queue_and_too_many_models_are_refused(tmp_path):
    with serving(Settings(data=tmp_path, port=0, workers=False, max_queue_mb=0.001, max_models=1)) as url:
        first, second, third = (
            web.post(f"{url}/v1/models/{name}/samples", json={"samples": [GOOD] * 50}) for name in "aab"
        )
        assert (first.status_code, second.status_code, second.headers["Retry-After"]) == (202, 429, "1")
        assert "LIVEFOREST_MAX_MODELS" in third.json()["detail"]
        assert Client(url).status("a")["lag"] == 50


def test_a_backbone_that_cannot_load_is_reported_and_its_samples_wait(tmp_path):
    with serving(Settings(data=tmp_path, port=0, backbone="resnet_none")) as url, Client(url) as client:
        with pytest.raises(Unavailable, match="stored, but not yet learnt"):
            client.push("m", [{"image": drawing("circle", 0), "label": "circle"}], wait=True)
        assert "resnet_none" in wait_until(lambda: client.status("m")["error"])
        assert (client.status("m")["lag"], client.status("m")["dead_letters"]) == (1, 0)


def test_a_full_redis_refuses_pushes_and_still_works_off_its_queue(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "4mb") as server:
        producer, n = redis.Redis.from_url(server.url), 0
        with pytest.raises(redis.OutOfMemoryError):
            while producer.xadd("liveforest:{m}:samples", {"label": "a", "features": "[1]" + " " * 5000}):
                n += 1
        with serving(Settings(redis=server.url, port=0, workers=False)) as url:
            assert web.post(f"{url}/v1/models/other/samples", json=GOOD).status_code == 429
        with serving(Settings(redis=server.url, port=0)) as url:
            wait_until(lambda: Client(url).status("m")["samples_learned"] == n, 60)
