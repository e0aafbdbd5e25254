"""The examples run, and show what they set out to."""

import re
import runpy

import pytest
from processes import ROOT


@pytest.fixture
def run(capsys):
    def run(name):
        runpy.run_path(str(ROOT / f"examples/{name}.py"))
        return capsys.readouterr().out.splitlines()

    return run


def test_inspection(run):
    assert [line.split()[-1] for line in run("inspection")] == ["defect", "rusty"]


def test_ticket_routing(run):
    first, second = run("ticket_routing")
    assert first.startswith("It goes to delivery, like")
    assert second.endswith("repairs and billing")


def test_drifting_table(run):
    before, after, (noticed,) = ([int(each) for each in re.findall(r"\d+", line)] for line in run("drifting_table"))
    assert (before[1], after[1]) == pytest.approx((30, 60), abs=3)
    assert after[2] < 60 < after[3]
    assert 800 <= noticed < 950
