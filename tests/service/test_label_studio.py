"""Label Studio's protocol, in messages shaped as it sends them. `with_label_studio.py` runs against the real one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from parts import drawing, tickets
from processes import wait_until, web

from liveforest.clients import Client
from liveforest.service.label_studio.config import Config
from liveforest.service.server import serving
from liveforest.settings import FAST_BACKBONE, Settings

TEXT, IMAGE, TABLE = (f'<{tag} name="it" value="$it"/>' for tag in ("Text", "Image", "Table"))


def choices(*labels, more=""):
    return f'<Choices name="say" toName="it" {more}>{"".join(f"<Choice value={x!r}/>" for x in labels)}</Choices>'


class Host(BaseHTTPRequestHandler):
    """It has /data/SHAPE/SEED for a token, and sends /away on to its own port under a name that is not listed.

    Under /api it has whatever a test puts there.
    """

    def do_GET(self):
        self.server.asked.append((self.headers["Host"], self.path))
        _, folder, *rest = self.path.split("/")
        if folder == "api":
            found = self.server.api.get(self.path.partition("?")[0])
            self.send_response(200 if found else 404)
            self.end_headers()
            self.wfile.write(json.dumps(found).encode())
            return
        is_allowed = folder == "data" and self.headers["Authorization"] == "Token secret"
        self.send_response(302 if folder == "away" else 200 if is_allowed else 401)
        self.send_header("Location", f"http://localhost:{self.server.server_port}/data/circle/1")
        self.end_headers()
        self.wfile.write(drawing(rest[0], int(rest[1])) if is_allowed else b"")

    def log_message(self, *message):
        pass


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def url(tmp_path_factory, host):
    given = {"api_key": "key", "image_hosts": f"127.0.0.1:{host.server_port}", "backbone": FAST_BACKBONE}
    with serving(Settings(data=tmp_path_factory.mktemp("data"), port=0, **given)) as url:
        wait_until(lambda: web.get(f"{url}/readyz").is_success)
        yield url


@pytest.fixture
def client(url):
    with Client(url, api_key="key") as client:
        yield client


class Project:
    def __init__(self, url, name, *tags, **told):
        self.http = httpx.Client(base_url=f"{url}/v1/models/{name}/label-studio", auth=("any", "key"), timeout=120)
        self.client, self.name, self.told = Client(url, api_key="key"), name, told
        self.config = f"<View>{''.join(tags)}</View>"
        self.version()

    def post(self, route, **body):
        return self.http.post(route, json=body).raise_for_status().json()

    def version(self):
        return self.post("setup", project="1.0", schema=self.config, **self.told)["model_version"]

    def tell(self, action, **event):
        project = {"id": 1, "label_config": self.config, "created_at": "2026-01-01T00:00:00Z"}
        self.post("webhook", action=action, project=project, **event)
        wait_until(lambda: not self.client.status(self.name)["lag"])

    def annotate(self, id, data, value, action="ANNOTATION_CREATED", **more):
        result = [{"from_name": "other", "value": {"choices": ["no"]}}, {"from_name": "say", "value": value}]
        self.tell(
            action, annotation={"id": id, "task": id, "result": result, **more}, task={"id": id, "data": {"it": data}}
        )

    def said(self, *data):
        tasks = [{"id": i, "data": {"it": each}} for i, each in enumerate(data)]
        results = self.post("predict", tasks=tasks, label_config=self.config)["results"]
        assert {each["model_version"] for each in results} == {self.version()}
        return [each["result"][0]["value"] if each["result"] else None for each in results]


def test_annotations_are_learnt_corrected_and_forgotten(url, client):
    project = Project(url, "texts", TEXT, choices("billing", "delivery", "login"))
    assert (project.http.get("health").status_code, project.said("I want a refund")) == (200, [None])
    versions = {project.version()}
    for i, each in [*enumerate(tickets(6))] * 2:
        project.annotate(i, each["text"], {"choices": [each["label"]]})
    assert (client.status("texts")["samples_learned"], project.said("I want a refund")) == (
        6,
        [{"choices": ["billing"]}],
    )
    versions.add(project.version())
    project.annotate(0, text := tickets(1)[0]["text"], {"choices": ["login"]}, "ANNOTATION_UPDATED")
    assert project.said(text, None) == [{"choices": ["login"]}, None]
    versions.add(project.version())

    project.annotate(1, "skipped after all", {"choices": ["login"]}, "ANNOTATION_UPDATED", was_cancelled=True)
    for _ in range(2):
        project.tell("ANNOTATIONS_DELETED", annotations=[{"id": 2}, {"id": 99}])
    project.tell("TASKS_DELETED", tasks=[{"id": 3}])
    project.tell("ANNOTATION_CREATED", annotation=None)
    project.tell("PROJECT_UPDATED")
    many = [{"id": 7, "task": 8, "result": [{"from_name": "say", "value": {"choices": ["gone from the config"]}}]}]
    project.tell("ANNOTATIONS_CREATED", annotation=many, task=[{"id": 9}, {"id": 8, "data": {"it": "plum jam"}}])
    assert sorted(each["metadata"]["task"] for each in client.samples("texts")) == [0, 4, 5, 8]
    assert (project.said("plum jam"), len(versions | {project.version()})) == ([None], 4)


def test_images_come_only_from_listed_hosts(url, client, host):
    own, port = f"127.0.0.1:{host.server_port}", host.server_port
    project = Project(
        url, "images", IMAGE, choices("circle", "stripes"), hostname=f"http://{own}", access_token="secret"
    )
    for i, shape in enumerate(["circle", "stripes"] * 2):
        project.annotate(i, f"/data/{shape}/{i}", {"choices": [shape]})
    refused = [f"http://localhost:{port}/data/circle/1", "/away", "/private", "ftp://bucket/a.png"]
    assert project.said(f"http://{own}/data/stripes/9", *refused) == [{"choices": ["stripes"]}, *[None] * 4]
    for address in refused:
        project.annotate(9, address, {"choices": ["circle"]})
    causes = ["not in LIVEFOREST_IMAGE_HOSTS", "not in LIVEFOREST_IMAGE_HOSTS", "status 401", "not an http"]
    reasons = [each["reason"] for each in client.dead_letters("images")]
    assert len(reasons) == 4 and all(sum(cause in each for each in reasons) == causes.count(cause) for cause in causes)
    assert {name for name, _ in host.asked} == {own}
    assert "secret" not in json.dumps(client.status("images"))


def test_start_training_forgets_what_was_deleted_meanwhile(url, client, host):
    project = Project(url, "missed", TABLE, choices("a", "b"), hostname=f"http://127.0.0.1:{host.server_port}")
    host.api = {"/api/tasks/": {"total": 0, "tasks": []}}
    project.tell("START_TRAINING")
    for i in range(3):
        project.annotate(i, {"size": i}, {"choices": ["a"]})
    annotation = {"id": 0, "result": [{"from_name": "say", "value": {"choices": ["b"]}}]}
    listed = {"id": 0, "data": {"it": {"size": 0}}, "annotations": [annotation]}
    host.api = {"/api/tasks/": {"total": 1, "tasks": [listed]}, "/api/annotations/1/": {"id": 1}}
    project.tell("START_TRAINING")
    assert {each["metadata"]["task"]: each["label"] for each in client.samples("missed")} == {0: "b", 1: "a"}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("$ticket.body", {"text": "It broke"}),
        ("$ticket.replies[1].by", {"text": "Bo"}),
        ("$ticket.age", {"features": {"ticket.age": 0}}),
        ("$a-b", {"text": "dashed"}),
        ("$subject: $ticket.body.", {"text": "Help: It broke."}),
        ("About $subject$absent, $ticket.age days", {"text": "About Help, 0 days"}),
        ("$ticket.replies[2].by", {}),
        ("Tips start at $5", {}),
    ],
)
def test_paths_and_templates_are_filled_in(value, expected):
    data = {"subject": "Help", "a-b": "dashed", "ticket": {"body": "It broke", "age": 0, "replies": [{}, {"by": "Bo"}]}}
    assert Config(f'<View><Text name="it" value="{value}"/>{choices("a")}</View>').content(data, str) == expected


def test_numbers_ratings_and_several_choices(url):
    for name, tag, values in [
        ("number", '<Number name="say" toName="it" max="50"/>', [{"number": 10}, {"number": 50}]),
        ("rating", '<Rating name="say" toName="it"/>', [{"rating": 1}, {"rating": 4}]),
        ("several", choices("a", "b", "c", more='choice="multiple"'), [{"choices": ["a"]}, {"choices": ["b", "c"]}]),
    ]:
        project = Project(url, name, TABLE, tag)
        for i in range(12):
            project.annotate(i, {"size": i % 2}, values[i % 2])
        expected = [pytest.approx(each, abs=2) for each in values] if name == "number" else values
        assert project.said({"size": 0}, {"size": 1}) == expected


@pytest.mark.parametrize(
    ("config", "cause"),
    [("<View>", "not XML"), (f"<View>{TEXT}</View>", "Choices, Number"), (None, "not what Label Studio sends")],
)
def test_a_config_that_cannot_be_served_is_refused_with_the_cause(url, config, cause):
    route = f"{url}/v1/models/bad/label-studio/setup"
    assert cause in web.post(route, json={"schema": config}, auth=("any", "key")).json()["detail"]
    assert web.post(route, json={"schema": config}, auth=("key", "wrong")).status_code == 401
    assert web.get(f"{url}/v1/models", auth=("any", "key")).status_code == 401
