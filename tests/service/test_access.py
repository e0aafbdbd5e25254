"""Keys, their scopes and rotation, and rate limits."""

import logging
import subprocess
from types import SimpleNamespace

import pytest
from processes import COMMAND, wait_until, web
from typer.testing import CliRunner

from liveforest.clients import Client
from liveforest.clients.cli.commands import app
from liveforest.errors import Forbidden, InvalidInput
from liveforest.scopes import Scope
from liveforest.service import app as service
from liveforest.service.http import access
from liveforest.service.http.guard import Guard
from liveforest.service.server import serving
from liveforest.settings import Settings

GOOD = {"features": [1.0, 2.0], "label": "a"}
MODEL = "/v1/models/{name}"
# By the scopes of which a key needs one. All other routes are for admins. A path without a slash in front is a model's.
NEEDS = {
    "": [
        *("GET /v1/models", f"GET {MODEL}", "GET rounds", "GET generations", "GET quality", "GET label-studio/health"),
        *("GET /metrics", "GET /dashboard/live", "GET /v2", "GET /v2/models/{name}", "GET /v2/models/{name}/ready"),
    ],
    "predict": [
        *("POST predict", "POST label-studio/predict", "POST /v2/models/{name}/infer"),
        *("POST /segment", "POST /dashboard/preview", "POST /dashboard/enlarge"),
    ],
    "push": [
        *("POST samples", "POST read-table", "POST compare", "POST dashboard-teach", "POST unlabelled"),
        *("POST label-studio/setup", "POST label-studio/webhook"),
    ],
    "push review": ["POST labels"],
    "review": [
        *("GET samples", "GET samples/{id}", "PATCH samples/{id}", "GET images/{id}", "GET files", "GET suspects"),
        *("GET review", "DELETE review/{id}", "GET dashboard-review", "POST dashboard-label", "POST dashboard-dismiss"),
        *("GET maps/{id}", "GET unlabelled", "GET groups", "POST unlabel", "POST dashboard-label-waiting"),
        *(f"POST dashboard-{name}" for name in ("search", "ids", "rows", "waiting", "relabel")),
    ],
}
PUBLIC = ["GET /", "GET /static/{file}", "GET /healthz", "GET /readyz", "GET /v2/health/live", "GET /v2/health/ready"]


@pytest.fixture
def keys(tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(app, ["keys", *arguments, "--file", str(tmp_path / "keys.json")])
        assert result.exit_code == 0, result.exception
        return result.stdout.strip().splitlines()[-1]

    return run


def serving_with_keys(tmp_path, **settings):
    return serving(Settings(data=tmp_path, port=0, keys_file=tmp_path / "keys.json", **settings))


def call(url, key, method, path, body=GOOD):
    return web.request(method, url + path, json=body, headers={"Authorization": f"Bearer {key}"}, timeout=60)


@pytest.fixture
def routes(monkeypatch):
    """Those of the service that starts next, hidden ones too, under the names that NEEDS has."""
    found = {}

    def guard(app, routes, *rest):
        found.update({f"{min(each.methods)} {each.path_format.removeprefix(MODEL + '/')}": each for each in routes})
        return Guard(app, routes, *rest)

    monkeypatch.setattr(service, "Guard", guard)
    return found


def test_every_route_needs_its_scope_and_its_model(tmp_path, keys, routes, caplog):
    caplog.set_level(logging.DEBUG, "liveforest")
    secrets = {scope: keys("add", scope, "--scope", scope, "--model", "line-*") for scope in map(str, Scope)}
    secrets["reader"] = keys("add", "reader")
    needs = {route: scopes.split() for scopes, listed in NEEDS.items() for route in listed}
    with serving_with_keys(tmp_path, api_key="main") as url:
        Client(url, api_key="main").push("other", GOOD)
        assert routes.keys() > {*needs, *PUBLIC}
        for name, route in routes.items():
            method = name.split()[0]
            mine, other = (
                route.path_format.format(name=model, id="1-0", label="a", file="app.js")
                for model in ("line-1", "other")
            )
            allowed = {who for who, key in secrets.items() if call(url, key, method, mine).status_code != 403}
            if name in PUBLIC or needs.get(name) == []:
                assert allowed == ({"reader"} if name == "GET /metrics" else set(secrets)), name
            else:
                assert allowed == {"admin", *needs.get(name, ())}, name
            assert other == mine or call(url, secrets["admin"], method, other).status_code == 403, name
            assert (call(url, "wrong", method, mine).status_code == 401) == (name not in PUBLIC), name
            as_password = web.request(method, url + mine, auth=("any", secrets["reader"]))
            assert (as_password.status_code != 401) == (name in PUBLIC or "label-studio" in name), name
        assert {name for name, route in routes.items() if route.policy.to_disk} == {"POST import", "POST compare"}
        assert call(url, secrets["predict"], "POST", "/v1/models/line-1/predict?reasons=1").status_code == 403
        assert "other" not in call(url, secrets["push"], "GET", "/v1/models").text
        metrics = call(url, secrets["admin"], "GET", "/metrics%0A")  # which the router takes as /metrics
        assert metrics.status_code == 403
        with pytest.raises(Forbidden, match="lacks the scope admin"):
            Client(url, api_key=secrets["push"]).delete("line-1")
    assert any(getattr(record, "fields", {}).get("caller") == "admin" for record in caplog.records)
    written = str([vars(record) for record in caplog.records]) + (tmp_path / "keys.json").read_text()
    assert not any(secret in written for secret in secrets.values())


def test_a_key_is_rotated_while_the_service_runs_and_a_broken_file_changes_nothing(tmp_path, keys, caplog):
    old = keys("add", "old")
    with serving_with_keys(tmp_path) as url:

        def works(key):
            return call(url, key, "GET", "/v1/models").is_success

        new = keys("add", "new")
        wait_until(lambda: works(old) and works(new), 10)
        keys("remove", "old")
        wait_until(lambda: works(new) and not works(old), 10)
        (tmp_path / "keys.json").write_text('{"version": 1, "keys": {"a"')
        wait_until(lambda: works(new) and "keeping the keys" in caplog.text, 10)
        assert works(new)
        (tmp_path / "keys.json").unlink()
        wait_until(lambda: not works(new), 10)
        assert web.get(f"{url}/v1/models").status_code == 401


def test_a_keys_file_without_keys_does_not_open_a_public_port(tmp_path):
    with pytest.raises(InvalidInput, match="needs an API key"), serving_with_keys(tmp_path, host="0.0.0.0"):
        pass
    done = subprocess.run([COMMAND, "keys", "list"], capture_output=True, text=True)
    assert "LIVEFOREST_KEYS_FILE" in done.stderr


def test_each_key_has_a_rate_limit_of_its_own(tmp_path, keys, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(access, "time", clock)
    usual, slow = keys("add", "usual"), keys("add", "slow", "--rate-limit", "0.1")
    with serving_with_keys(tmp_path, rate_limit=3) as url:

        def statuses(key, n):
            return [call(url, key, "GET", "/v1/models").status_code for _ in range(n)]

        assert (statuses(usual, 4), statuses(slow, 2)) == ([200, 200, 200, 429], [200, 429])
        assert call(url, slow, "GET", "/v1/models").headers["Retry-After"] == "10"
        assert web.get(f"{url}/healthz").is_success
        clock.monotonic = lambda: 0.7
        assert (statuses(usual, 3), statuses(slow, 1)) == ([200, 200, 429], [429])
        clock.monotonic = lambda: 20
        polls = [call(url, slow, "GET", "/dashboard/live").status_code for _ in range(6)]
        assert (polls, statuses(slow, 2)) == ([200] * 5 + [429], [200, 429])


def test_a_client_cannot_dodge_the_rate_limit_by_naming_another_address(tmp_path):
    with serving(Settings(data=tmp_path, port=0, workers=False, rate_limit=0.01)) as url:
        replies = [web.get(f"{url}/v1/models", headers={"X-Forwarded-For": f"192.0.2.{i}"}) for i in (1, 2)]
        assert [each.status_code for each in replies] == [200, 429]


def test_the_dashboard_is_shown_only_the_models_of_its_key(tmp_path, keys):
    pusher = keys("add", "push", "--scope", "push", "--model", "line")
    with serving_with_keys(tmp_path, api_key="main") as url:
        Client(url, api_key="main").push("other", GOOD)
        live = call(url, pusher, "GET", "/dashboard/live?model=other&detail=quality").json()
        assert live == {
            "key": {"name": "push", "scopes": ["push"], "models": ["line"], "rate_limit": None},
            "models": [],
        }


def test_a_reviewer_labels_what_waits_and_a_pusher_pins_what_it_pushes(tmp_path, keys):
    secrets = {scope: keys("add", scope, "--scope", scope) for scope in ("push", "review")}
    with serving_with_keys(tmp_path, api_key="main") as url:
        main, pusher, reviewer = (Client(url, api_key=key) for key in ("main", *secrets.values()))
        pusher.push("line", GOOD | {"pinned": True}, wait=True)
        main.predict_many("line", [{"id": "asked", "features": [3.0, 4.0]}])
        reviewer.label("line", "asked", "b")
        assert [(each["label"], each["pinned"]) for each in reviewer.samples("line")] == [("b", False), ("a", True)]
        with pytest.raises(Forbidden, match="lacks the scope push"):
            reviewer.push("line", GOOD)


@pytest.mark.parametrize("no_auth", [False, True])
def test_without_keys_it_answers_only_to_names_that_no_stranger_can_own(tmp_path, no_auth):
    with serving(Settings(data=tmp_path, port=0, no_auth=no_auth, allowed_hosts="Forest.test:80,*.ours.test")) as url:

        def statuses(*hosts, header="Host", path="/v1/models"):
            return {web.get(url + path, headers={header: host}).status_code for host in hosts}

        own = "localhost:8000", "LOCALHOST.", "[::1]:8000", "10.0.0.7", "host.docker.internal:8000"
        strange = "theirs.test:8000", "localhost.theirs.test", "127.0.0.1.theirs.test", "notours.test"
        assert statuses(*own, "forest.test", "a.ours.test:443") == {200}
        assert statuses(*strange) == statuses(*strange, header="X-Forwarded-Host") == {403}
        assert statuses("api:8000", "liveforest.ml.svc", "liveforest.ml.svc.cluster.local") == {200 if no_auth else 403}
        assert statuses(*strange, path="/healthz") == {200}
        assert "LIVEFOREST_ALLOWED_HOSTS" in web.get(f"{url}/metrics", headers={"Host": "theirs.test"}).text


def test_only_an_admin_changes_a_task_through_label_studio(tmp_path, keys):
    pusher, route = keys("add", "studio", "--scope", "push"), "/v1/models/{}/label-studio/setup"
    setup = {"schema": '<View><Text name="it" value="$it"/><Rating name="say" toName="it"/></View>'}
    with serving_with_keys(tmp_path, api_key="main") as url, Client(url, api_key="main") as main:

        def outcome(key, model):
            return call(url, key, "POST", route.format(model), setup).status_code, main.status(model)["task"]

        main.create("empty", task="multilabel")
        assert outcome(pusher, "empty") == (403, "multilabel")
        assert outcome(pusher, "new") == outcome("main", "empty") == outcome(pusher, "empty") == (200, "regression")
