"""The tutorial's commands run, and print what it shows."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from processes import COMMAND, ROOT

from liveforest.service.server import serving
from liveforest.settings import Settings


def steps():
    """Each command, and the output that is shown for it."""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        yield from [(block, "")] if kind == "sh" else (each.split("\n", 1) for each in re.split(r"(?m)^\$ ", block)[1:])


def outline(text):
    """Without what differs between runs: fractions, which images the queue picks, and a guess that is withheld."""
    rounded = re.sub(r" *\d+\.\d+(e-\d+)?", " N", text.strip())
    return re.sub(r'(?m)"\d-\d+\.png","\d"$|null, "probabilities": {"\d"', "VARIES", rounded)


@pytest.fixture
def url(tmp_path_factory):
    with serving(Settings(data=tmp_path_factory.mktemp("data"), port=0)) as url:
        yield url


def test_the_day_goes_as_the_tutorial_says(url, tmp_path):
    environment = os.environ | {"LIVEFOREST_URL": url, "PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}
    for command, shown in steps():
        options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        result = subprocess.run(["bash", "-o", "pipefail", "-c", command], text=True, timeout=300, **options)
        assert (result.returncode, outline(result.stdout)) == (0, outline(shown)), command
    assert "Confusion matrix" in (tmp_path / "line-evaluation.html").read_text()
