"""What proxies, probes and other sites' pages expect of HTTP."""

import gzip
import json

import pytest
from processes import wait_until, web

from liveforest.clients import Client
from liveforest.errors import InvalidInput
from liveforest.limits import MAX_BODY_BYTES
from liveforest.service.operations.predictions import Predictor
from liveforest.service.server import serving
from liveforest.settings import Settings

SAMPLE = json.dumps({"features": [1, 2], "label": "a"}).encode()
SITE = "https://app.example.com"


@pytest.fixture(scope="module")
def behind(tmp_path_factory):
    given = {"root_path": "forest/", "cors_origins": f"{SITE.upper()}/", "api_key": "key"}
    with serving(Settings(data=tmp_path_factory.mktemp("data"), port=0, **given)) as url:
        wait_until(lambda: web.get(f"{url}/readyz").is_success)
        yield url


def preflight(url, origin):
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    return web.options(f"{url}/v1/models/m/predict", headers={"Origin": origin, **asked})


def test_only_listed_sites_may_call(url, behind):
    allowed = "access-control-allow-origin"
    assert preflight(behind, SITE).headers[allowed] == SITE
    assert allowed not in {*preflight(behind, "https://other.example.com").headers, *preflight(url, SITE).headers}
    refused = web.get(f"{behind}/v1/models", headers={"Origin": SITE})
    assert (refused.status_code, refused.headers[allowed]) == (401, SITE)
    assert web.post(f"{url}/v1/models/m/samples", content=SAMPLE, headers={"Origin": SITE}).status_code == 401
    with pytest.raises(InvalidInput, match="a scheme and a host"):
        Settings.load(cors_origins="*")


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/v2/health/live", "/forest/v2/health/ready"])
def test_health_answers_head(behind, path):
    reply = web.head(behind + path)
    assert (reply.status_code, reply.content) == (200, b"")


def test_a_body_in_gzip_is_read_and_limited_once_inflated(http):
    def post(body, route="samples?wait=true"):
        return http.post(f"zipped/{route}", content=body, headers={"Content-Encoding": "gzip"})

    assert post(gzip.compress(SAMPLE)).json()["accepted"] == 1
    assert post(iter([gzip.compress(SAMPLE[:9]), gzip.compress(SAMPLE[9:] + b" " * 3_000_000)])).json()["accepted"] == 1
    assert post(gzip.compress(SAMPLE), "predict").json()["label"] == "a"
    assert post(gzip.compress(SAMPLE + b" " * MAX_BODY_BYTES)).status_code == 413
    for route in ("samples", "predict"):
        assert "not the gzip" in post(SAMPLE, route).json()["detail"]
        assert "cut short" in post(gzip.compress(SAMPLE)[:-4], route).json()["detail"]
    assert http.get("zipped").json()["samples_learned"] == 2


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "multipart/form-data", "text/plain"])
def test_options_are_json_whatever_their_content_type_and_errors_name_the_field(http, kind):
    def put(body):
        reply = http.put("typed", content=body, headers={"Content-Type": kind})
        return reply.status_code, reply.json().get("detail", "")

    assert put(b"") == put(b'{"tuning": {"auto": false}}') == (200, "")
    for body, status, start in [
        (b'{"forest": {"n_trees": 0}}', 422, "forest.n_trees: "),
        (b'{"forrest": {}}', 422, "unknown option 'forrest'"),
        (b"{", 422, "the body is not valid JSON"),
        (b"[]", 422, "the body is not a JSON object"),
        (iter([b" " * MAX_BODY_BYTES, b"{}"]), 413, "the body is larger"),
    ]:
        got, detail = put(body)
        assert (got, detail[: len(start)]) == (status, start)


def test_a_prefix_works_whether_or_not_the_proxy_takes_it_off(behind):
    for base in (f"{behind}/forest", behind):
        with Client(base, api_key="key") as client:
            client.push("m", [json.loads(SAMPLE)], wait=True)
            assert client.predict("m", [1, 2])["label"] == "a"
        assert web.get(f"{base}/v1/models/m").status_code == 401
        assert "/forest/openapi.json" in web.get(f"{base}/docs").text
        headers = {"Authorization": "Bearer key", "X-Forwarded-Proto": "https", "Host": "outside.example.com"}
        moved = web.get(f"{base}/v1/models/", headers=headers)
        assert moved.headers["location"] == "https://outside.example.com/forest/v1/models"
    assert web.get(f"{behind}/forest").headers["location"] == "/forest/"


def test_every_error_of_v2_has_its_form(behind, monkeypatch):
    Client(behind, api_key="key").push("two", [json.loads(SAMPLE)], wait=True)
    monkeypatch.setattr(Predictor, "at_once", None)
    tensor = {"inputs": [{"name": "features", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}
    for status, method, path, key, body in [
        (401, "GET", "models/two", "wrong", None),
        (404, "GET", "no/such/route", "key", None),
        (404, "GET", "models/absent", "key", None),
        (405, "DELETE", "models/two", "key", None),
        (422, "POST", "models/two/infer", "key", {}),
        (500, "POST", "models/two/infer", "key", tensor),
    ]:
        reply = web.request(method, f"{behind}/forest/v2/{path}", json=body, headers={"Authorization": f"Bearer {key}"})
        assert (reply.status_code, list(reply.json())) == (status, ["error"])
