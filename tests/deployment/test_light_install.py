"""liveforest-lite, installed outside the checkout as users would: from a git URL, and from a wheel."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from parts import blobs
from processes import ROOT, served, web

from liveforest.clients import Client
from liveforest.errors import LiveForestError

UV = Path(sys.executable).with_name("uv")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, **options):
    return subprocess.run(command, text=True, capture_output=True, env=ENVIRONMENT, **{"cwd": "/", **options})


def install(folder, requirement):
    """Returns its programs' folder, and its size in MB."""
    for command in (["venv", "--python", sys.executable, folder], ["pip", "install", "--python", folder, requirement]):
        assert (done := run(UV, *command)).returncode == 0, done.stderr
    return folder / "bin", sum(file.stat().st_size for file in folder.glob("lib/**/*") if file.is_file()) / 1e6


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    copy = tmp_path_factory.mktemp("git") / "liveforest"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "__pycache__", "tests", "docs"))
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"],
    ):
        run("git", *command, cwd=copy, check=True)
    return copy


def test_the_client_from_a_git_url(repository, tmp_path, url):
    programs, mb = install(tmp_path / "env", f"liveforest-lite @ git+{repository.as_uri()}#subdirectory=lite")
    assert mb < 50
    (table := tmp_path / "t.csv").write_text("grams;day;label\n150;31/01/2024;apple\n90;30/01/2024;plum\n")
    assert "2 classes" in run(programs / "liveforest", "push", "light", table, "--wait", "--url", url).stdout
    code = f"from liveforest.clients import Client; print(Client({url!r}).predict('light', {{'grams': 91}})['label'])"
    assert run(programs / "python", "-c", code).stdout == "plum\n"
    assert run(programs / "liveforest", "keys", "add", "k", "--file", tmp_path / "keys.json").stdout.startswith("lf_")
    for name in ("t.xlsx", "t.parquet", "t.png"):
        (tmp_path / name).write_text("x")
    for arguments, cause in [
        (["predict", "light", tmp_path / "t.xlsx", "--url", url], "[files]"),
        (["predict", "light", tmp_path / "t.png", "--url", url], "[files]"),
        (["predict", "light", tmp_path / "t.parquet", "--url", url], "[parquet]"),
        (["serve"], "[service]"),
        (["worker", "learner"], "[service]"),
        (["demo"], "in place of liveforest-lite"),
    ]:
        said = run(programs / "liveforest", *arguments, cwd=tmp_path).stderr
        assert said.startswith("Error: ") and cause in said, said
    assert "extra [forest]" in run(programs / "python", "-c", "import liveforest.forest").stderr
    assert "extra [redis]" in run(programs / "python", "-c", "from liveforest.clients import RedisProducer").stderr


def test_the_service_for_tables_from_a_wheel(repository, tmp_path, monkeypatch):
    run(UV, "build", "--wheel", repository / "lite", "--out-dir", tmp_path, check=True)
    programs, mb = install(tmp_path / "env", f"{next(tmp_path.glob('*.whl'))}[service]")
    assert mb < 700
    assert "torch" not in {
        each["name"]
        for each in json.loads(run(UV, "pip", "list", "-p", programs / "python", "--format", "json").stdout)
    }
    monkeypatch.delenv("PYTHONPATH", raising=False)
    x, y = blobs(200)
    with served("--data", tmp_path / "data", launcher=[programs / "liveforest"]) as (_, url), Client(url) as client:
        client.push("m", x, y, wait=True)
        assert "tuning needs torch" in client.tune("m")["reason"]
        assert client.rebuild("m")["promoted"]
        client.export_model("m", tmp_path / "file")
        client.import_model("copy", tmp_path / "file")
        assert [each["label"] for each in client.predict_many("copy", x[:9], reasons=True)] == list(map(str, y[:9]))
        with pytest.raises(LiveForestError, match="images or text needs torch"):
            client.push("texts", ["some words"], ["a"])
        assert "<title>" in web.get(f"{url}/").text
        assert web.get(f"{url}/v2").json()["version"] == web.get(f"{url}/openapi.json").json()["info"]["version"]
