"""Against the real Label Studio. `make test-label-studio` installs it and runs this, which takes minutes."""

import os
import subprocess

import httpx
import pytest
from parts import drawing, tickets
from processes import ROOT, free_port, wait_until, web

from liveforest.clients import Client
from liveforest.service.server import serving
from liveforest.settings import FAST_BACKBONE, Settings

TOKEN = "0123456789abcdef"
ENVIRONMENT = {
    "ML_BLOCK_LOCAL_IP": "false",
    "SSRF_PROTECTION_ENABLED": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
}


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [ROOT / "build/label-studio/bin/label-studio", "start", "--no-browser", "--enable-legacy-api-token"]
    command += ["--internal-host", "127.0.0.1", "--port", str(port), "--host", url]
    command += ["--username", "test@example.com", "--password", TOKEN, "--user-token", TOKEN]
    folder = tmp_path_factory.mktemp("studio")
    with subprocess.Popen(
        command, env=os.environ | ENVIRONMENT | {"LABEL_STUDIO_BASE_DATA_DIR": str(folder)}
    ) as process:
        try:
            wait_until(lambda: web.get(f"{url}/health").is_success, 600)
            hooks = {"response": [lambda reply: reply.is_error and pytest.fail(reply.read().decode())]}
            yield httpx.Client(
                base_url=url, headers={"Authorization": f"Token {TOKEN}"}, timeout=120, event_hooks=hooks
            )
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url(tmp_path_factory, studio):
    given = {"api_key": "key", "image_hosts": studio.base_url.netloc.decode(), "backbone": FAST_BACKBONE}
    with serving(Settings(data=tmp_path_factory.mktemp("data"), port=0, **given)) as url:
        wait_until(lambda: web.get(f"{url}/readyz").is_success)
        yield url


@pytest.mark.parametrize("tag", ["Text", "Image"])
def test_one_address_gives_learning_and_pre_annotations(studio, url, tag):
    client = Client(url, api_key="key")
    labels = ["circle", "stripes"] * 4 if tag == "Image" else [each["label"] for each in tickets(8)]
    options = "".join(f'<Choice value="{label}"/>' for label in sorted(set(labels)))
    config = f'<View><{tag} name="it" value="$it"/><Choices name="say" toName="it">{options}</Choices></View>'
    project = studio.post("/api/projects/", json={"title": tag, "label_config": config}).json()["id"]
    for i, label in enumerate(labels):
        image = {"files": {"file": (f"{i}.png", drawing(label, i))}}
        studio.post(
            f"/api/projects/{project}/import", **image if tag == "Image" else {"json": [{"it": tickets(8)[i]["text"]}]}
        )
    tasks = sorted(each["id"] for each in studio.get("/api/tasks/", params={"project": project}).json()["tasks"])

    def result(label):
        return {"result": [{"from_name": "say", "to_name": "it", "type": "choices", "value": {"choices": [label]}}]}

    def annotate(i):
        return studio.post(f"/api/tasks/{tasks[i]}/annotations/", json=result(labels[i])).json()["id"]

    def wait_for(expected):
        wait_until(lambda: {each["metadata"]["task"]: each["label"] for each in client.samples(tag)} == expected, 90)

    def predicted(task):
        asked = {"selectedItems": {"all": False, "included": [task]}}
        studio.post("/api/dm/actions", params={"id": "retrieve_tasks_predictions", "project": project}, json=asked)
        newest = max(studio.get("/api/predictions/", params={"task": task}).json(), key=lambda each: each["id"])
        return newest["result"][0]["value"]["choices"][0]

    annotate(0)
    address = f"{url.replace('//', '//studio:key@')}/v1/models/{tag}/label-studio"
    backend = studio.post("/api/ml/", json={"project": project, "url": address, "title": "liveforest"}).json()
    assert backend["state"] == "CO"
    annotations = {i: annotate(i) for i in range(1, 6)}
    known = dict(zip(tasks[:6], labels, strict=False))
    wait_for({task: known[task] for task in tasks[1:6]})
    studio.post(f"/api/ml/{backend['id']}/train")
    wait_for(known)
    assert [predicted(task) for task in tasks[6:]] == labels[6:]

    studio.patch(f"/api/annotations/{annotations[1]}/", json=result(labels[0]))
    wait_for(known := known | {tasks[1]: labels[0]})
    studio.delete(f"/api/annotations/{annotations[2]}/")
    studio.delete(f"/api/tasks/{tasks[3]}/")
    wait_for({task: label for task, label in known.items() if task not in tasks[2:4]})
    assert client.status(tag)["dead_letters"] == 0
