"""Metrics and alert rules, with a real Prometheus, and log lines."""

import json
import logging
import re
import subprocess

import yaml
from parts import as_samples, blobs
from processes import ROOT, free_port, program, wait_until, web

from liveforest.clients import Client
from liveforest.logs import JSONFormatter, TextFormatter, about
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.store.connect import connect
from liveforest.workers.runtime import Runtime

RULES = ROOT / "deploy/alerts.yml"


def test_prometheus_scrapes_the_service_and_the_example_rules_fire(tmp_path):
    settings, port = Settings(data=tmp_path, port=0, workers=False), free_port()
    with serving(settings) as url, Runtime(settings, ["extractor"]), Client(url) as client:
        client.push("m", as_samples(*blobs(20)), wait=True)
        client.predict_many("m", as_samples(*blobs(3)))
        text = web.get(f"{url}/metrics").text
        assert 'liveforest_predictions_total{model="m"} 3.0' in text
        assert set(re.findall(r"liveforest_\w+", RULES.read_text())) <= set(re.findall(r"liveforest_\w+", text))

        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [
                {"job_name": "liveforest", "static_configs": [{"targets": [url[7:], f"127.0.0.1:{free_port()}"]}]}
            ],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        command = [program("prometheus"), f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"]
        with subprocess.Popen(command, cwd=tmp_path) as prometheus:

            def alerts():
                response = web.get(f"http://127.0.0.1:{port}/api/v1/alerts")
                labels = [each["labels"] for each in response.json()["data"]["alerts"]] if response.is_success else []
                return {(each["alertname"], each.get("role") or each.get("model")) for each in labels}

            try:
                missing = {("LiveforestWorkerMissing", role) for role in ("learner", "tuner")}
                wait_until(lambda: alerts() >= missing, 60)
                assert ("LiveforestDeadLetters", "m") not in alerts()
                connect(settings).queue.add("m", [{b"label": b"no features"}])
                wait_until(lambda: ("LiveforestDeadLetters", "m") in alerts(), 60)
                wait_until(lambda: ("LiveforestDown", None) in alerts(), 60)
                groups = web.get(f"http://127.0.0.1:{port}/api/v1/rules").json()["data"]["groups"]
                assert {rule["health"] for rule in groups[0]["rules"]} == {"ok"}
            finally:
                prometheus.kill()


def test_every_alert_waits_before_it_fires():
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert [rule["alert"] for rule in rules if "for" not in rule] == []


def test_a_label_cannot_forge_a_log_line():
    record = logging.makeLogRecord({"msg": "bad é %s", "args": ("a\nERROR forged\x1b",), **about("m", n=2)})
    assert TextFormatter().format(record).endswith(r"bad é a\nERROR forged\x1b model='m' n=2")
    line = JSONFormatter().format(record)
    assert "\n" not in line
    assert json.loads(line).items() >= {"message": "bad é a\nERROR forged\x1b", "model": "m", "n": 2}.items()
