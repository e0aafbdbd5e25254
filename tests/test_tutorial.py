"""The tutorial's commands run, and print what it shows."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from processes import COMMAND, ROOT

from liveforest.service.server import serving
from liveforest.settings import Settings

# Runs on one machine agree to the last digit. Another processor may round the backbone's vectors differently.
TOLERANCE = 0.01
FRACTION = re.compile(r"\d+\.\d+(?:e-\d+)?")
# The only output that differs between runs. A push prints it if the download or the machine is slow.
STILL_WAITING = re.compile(r"(?m)^Still waiting\..*\n")


def steps():
    """Each command, and the output that is shown for it."""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        if kind == "sh":
            yield block, ""
        else:
            for step in re.split(r"(?m)^\$ ", block)[1:]:
                yield step.split("\n", 1)


def wording(output):
    """All but the fractions. Whole numbers stay, and so must be equal."""
    return FRACTION.sub("FRACTION", output.strip())


def fractions(output):
    return [float(fraction) for fraction in FRACTION.findall(output)]


@pytest.fixture
def url(tmp_path_factory):
    with serving(Settings(data=tmp_path_factory.mktemp("data"), port=0)) as url:
        yield url


def test_the_day_goes_as_the_tutorial_says(url, tmp_path):
    environment = os.environ | {"LIVEFOREST_URL": url, "PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    for command, shown in steps():
        result = subprocess.run(["bash", "-o", "pipefail", "-c", command], text=True, timeout=300, **options)
        printed = STILL_WAITING.sub("", result.stdout)
        assert (result.returncode, wording(printed)) == (0, wording(shown)), command
        assert fractions(printed) == pytest.approx(fractions(shown), abs=TOLERANCE), command
    assert "Confusion matrix" in (tmp_path / "line-evaluation.html").read_text()
