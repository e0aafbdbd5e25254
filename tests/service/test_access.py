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
from liveforest.service.http import access
from liveforest.service.server import serving
from liveforest.settings import Settings

GOOD = {"features": [1.0, 2.0], "label": "a"}
NEEDS = {"post /predict": "predict", "post /infer": "predict", "post /samples": "push", "post /labels": "push review"}
NEEDS |= dict.fromkeys(["get /samples", "get /samples/{id}", "patch /samples/{id}", "get /images/{id}"], "review")
NEEDS |= dict.fromkeys(["get /review", "delete /review/{id}", "get /suspects"], "review")
NEEDS |= dict.fromkeys(["post /label-studio/setup", "post /label-studio/webhook"], "push")
NEEDS["post /label-studio/predict"] = "predict"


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


def test_every_route_needs_its_scope_and_its_model(tmp_path, keys, caplog):
    caplog.set_level(logging.DEBUG, "liveforest")
    secrets = {
        scope: keys("add", scope, "--scope", scope, "--model", "line-*")
        for scope in ("predict", "push", "review", "admin")
    }
    secrets["reader"] = keys("add", "reader")
    with serving_with_keys(tmp_path, api_key="main") as url:
        Client(url, api_key="main").push("other", GOOD)
        for path, methods in web.get(f"{url}/openapi.json").json()["paths"].items():
            for method in methods if "{name}" in path else ():
                action, mine = path.partition("{name}")[2], path.format(name="line-1", id="1-0", label="a")
                allowed = {who for who, key in secrets.items() if call(url, key, method, mine).status_code != 403}
                if method == "get" and action in (
                    "",
                    "/rounds",
                    "/generations",
                    "/quality",
                    "/ready",
                    "/label-studio/health",
                ):
                    assert allowed == set(secrets)
                else:
                    assert allowed == {"admin", *NEEDS.get(f"{method} {action}", "").split()}, path
                assert (
                    call(url, secrets["admin"], method, path.format(name="other", id="1-0", label="a")).status_code
                    == 403
                )
                assert call(url, "wrong", method, mine).status_code == 401
        assert call(url, secrets["predict"], "POST", "/v1/models/line-1/predict?reasons=1").status_code == 403
        assert "other" not in call(url, secrets["push"], "GET", "/v1/models").text
        assert [call(url, secrets[who], "GET", "/metrics").status_code for who in ("admin", "reader")] == [403, 200]
        assert (
            call(url, secrets["admin"], "GET", "/metrics%0A").status_code == 403
        )  # which the router takes as the same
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


def test_the_dashboards_own_routes_need_their_scopes_and_their_model(tmp_path, keys):
    scopes = ("predict", "push", "review", "admin")
    secrets = {scope: keys("add", scope, "--scope", scope, "--model", "line") for scope in scopes}
    needs = {"read-table": "push", "dashboard-label": "review"}
    needs |= {"dashboard-dismiss": "review", "dashboard-delete": "admin"}
    needs |= dict.fromkeys(["delete-samples", "erase", "dashboard-threshold", "dashboard-tune"], "admin")
    with serving_with_keys(tmp_path, api_key="main") as url:

        def allowed(path):
            return {who for who, key in secrets.items() if call(url, key, "POST", path).status_code != 403}

        for action, scope in needs.items():
            assert allowed(f"/v1/models/line/{action}") == {"admin", scope}
            assert not allowed(f"/v1/models/other/{action}")
        assert allowed("/segment") == allowed("/dashboard/preview") == {"admin", "predict"}
        Client(url, api_key="main").push("other", GOOD)
        live = call(url, secrets["push"], "GET", "/dashboard/live?model=other&detail=quality").json()
        assert live == {
            "key": {"name": "push", "scopes": ["push"], "models": ["line"], "rate_limit": None},
            "models": [],
        }
        assert call(url, "wrong", "GET", "/dashboard/live").status_code == 401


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
