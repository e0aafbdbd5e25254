"""`liveforest serve` with its children: the workers, and further APIs that share its models."""

import os
import signal
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
from parts import as_samples, blobs, tickets
from processes import children_of, served, wait_until
from prometheus_client.parser import text_string_to_metric_families

from liveforest.clients import Client, ExportedModel
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.workers.runtime import Runtime

SAMPLES = as_samples(*blobs(300, noise=2))
PROBE = {"features": [0.1, 0.2, 0.3, 0.4]}


def is_running(pid):
    return Path(f"/proc/{pid}").exists() and ") Z" not in Path(f"/proc/{pid}/stat").read_text()


def frames_of(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "memfd:liveforest" in line}


def connection_to(pid, others, url):
    """While the other processes are stopped, only this one can accept it."""
    for other in others:
        os.kill(other, signal.SIGSTOP)
    try:
        client = httpx.Client(base_url=f"{url}/v1/models", timeout=120, limits=httpx.Limits(keepalive_expiry=None))
        assert client.get(f"{url}/healthz").is_success, pid
        return client
    finally:
        for other in others:
            os.kill(other, signal.SIGCONT)


def test_predictions_outlive_the_workers_which_are_started_again_and_end_with_the_service(tmp_path):
    with served("--data", tmp_path) as (process, url), Client(url) as client:
        client.push("m", SAMPLES[:200], wait=True)
        before, (workers,) = client.predict("m", **PROBE), children_of(process.pid)
        os.kill(workers, signal.SIGKILL)
        assert client.predict("m", **PROBE) == before
        client.push("m", SAMPLES[200:], wait=True)
        assert client.status("m")["samples_learned"] == 300
        client.export_model("m", tmp_path / "exported")
        assert ExportedModel(tmp_path / "exported").predict(**PROBE) == client.predict("m", **PROBE)
        (workers,) = children_of(process.pid)
        process.kill()
        wait_until(lambda: not is_running(workers), 20)


def test_two_apis_share_one_copy_and_each_has_at_once_what_the_other_waited_for(redis_url):
    settings = Settings(redis=redis_url)
    with ExitStack() as stack:
        workers = stack.enter_context(Runtime(settings, ["extractor", "learner", "tuner"]))
        host, url = stack.enter_context(served("--redis", redis_url, "--no-workers", "--processes", 2))
        (guest,) = wait_until(lambda: children_of(host.pid))
        wait_until(lambda: workers.store.leases.count_roles()["api"] == 2)
        pair = [
            stack.enter_context(closing(connection_to(a, [b], url))) for a, b in [(host.pid, guest), (guest, host.pid)]
        ]

        def answers():
            return [each.post("/m/predict", json=PROBE).json() for each in pair]

        pair[0].post("/m/samples", json={"samples": SAMPLES[:100]}, params={"wait": True}).raise_for_status()
        wait_until(lambda: answers()[1]["label"])
        for i, sample in enumerate(SAMPLES[100:130]):
            pair[i % 2].post("/m/samples", json=sample, params={"wait": True}).raise_for_status()
            assert pair[1 - i % 2].get("/m").json()["samples_learned"] == 101 + i
            assert answers()[0] == answers()[1]
        assert frames_of(guest) & frames_of(host.pid)

        def scraped(through):
            families = text_string_to_metric_families(through.get(f"{url}/metrics").text)
            samples = [sample for family in families for sample in family.samples]
            assert [each.value for each in samples if each.name == "liveforest_samples_learned_total"] == [130]
            pushes = [each for each in samples if each.labels.get("scope") == "push"]
            predictions = [each for each in samples if each.name == "liveforest_predictions_total" and each.value >= 60]
            return {each.labels["process"]: each.value for each in pushes}, len(predictions)

        assert scraped(pair[0]) == scraped(pair[1]) == ({"0": 16, "1": 15}, 2)

        pair[1].post("/m/rebuild", params={"wait": True}).raise_for_status()
        assert answers()[1]["generation"] == 1
        assert answers()[0] == answers()[1]
        pair[0].post("/t/samples", json={"samples": tickets(6)}, params={"wait": True}).raise_for_status()
        wait_until(lambda: pair[1].get("/t").json()["samples_learned"] == 6)
        first, second = (each.post("/t/predict", json={"text": "charged twice"}).json() for each in pair)
        assert (first, first["label"]) == (second, "billing")
        assert ["onnxruntime" in Path(f"/proc/{pid}/maps").read_text() for pid in (host.pid, guest)] == [True, False]

        pair[1].post("/m/reset").raise_for_status()
        wait_until(lambda: [each["label"] for each in answers()] == [None, None], 20)
        host.terminate()
        assert host.wait(60) == 0
        assert not is_running(guest)


def test_an_api_learns_while_there_is_no_learner(redis_url):
    settings = Settings(redis=redis_url, port=0, workers=False)
    with serving(settings) as url, Runtime(settings, ["extractor"]), Client(url) as client:
        client.push("m", SAMPLES[:100], wait=True)
        with Runtime(settings, ["learner"]) as runtime:
            wait_until(lambda: runtime.learner.claims, 30)
            client.push("m", SAMPLES[100:200], wait=True)
        client.push("m", SAMPLES[200:], wait=True)
        assert client.status("m")["samples_learned"] == 300
