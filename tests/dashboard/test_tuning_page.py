"""Rounds and generations."""

import io
import re
import threading

from parts import as_samples, drawing, file_bytes, hidden_direction
from PIL import Image
from playwright.sync_api import expect
from processes import web

from liveforest.store.jobs import Jobs

from .pages import KEY, confirm, control, press


def test_a_round_runs_once_and_shows_as_one_state(visit, url, client, monkeypatch):
    recorded, may_end, record = threading.Event(), threading.Event(), Jobs.record

    def record_and_wait(self, round):
        """The round is then on the list of those that have ended, while the status says that it runs."""
        record(self, round)
        recorded.set()
        may_end.wait(120)

    monkeypatch.setattr(Jobs, "record", record_and_wait)
    client.create("tuned", forest={"n_trees": 15, "ridge": False}, tuning={"approval": "manual"})
    client.push("tuned", as_samples(*hidden_direction(500)))
    page = visit("models/tuned/tuning")
    try:
        press(page, "Tune now")
        assert recorded.wait(120)
        page.reload()
        expect(page.locator(".heading")).to_contain_text("a round is running")
        expect(page.locator(".card", has_text=re.compile("^Rounds"))).to_contain_text("None yet")
        expect(control(page, "Tune now")).to_be_disabled()
        headers = {"Authorization": f"Bearer {KEY}"}
        again = web.post(f"{url}/v1/models/tuned/dashboard-tune", json={"action": "tune"}, headers=headers)
        assert again.status_code == 409
    finally:
        may_end.set()
    expect(control(page, "Approve")).to_be_visible()
    unasked = web.post(f"{url}/v1/models/tuned/dashboard-tune", json={"action": "rebuild"}, headers=headers)
    assert unasked.status_code == 409
    press(page, "Rebuild the forest")
    expect(page.locator("dialog")).to_contain_text("that candidate is lost")
    confirm(page, "Cancel")
    expect(page.get_by_text(re.compile(r"● strength 0\.\d+"))).to_be_visible()
    assert [each["action"] for each in client.rounds("tuned")["rounds"]].count("tune") == 1


def turned(i):
    shape, angle = ("circle", "stripes")[i % 2], i // 2 % 2 * 45
    image = Image.open(io.BytesIO(drawing(shape, i))).rotate(angle)
    return {"image": file_bytes(image), "label": f"{shape} at {angle}"}


def test_an_image_round_passes_and_is_rejected_approved_and_rolled_back(visit, client):
    """So few trees make little of the frozen features."""
    client.create("drawn", forest={"n_trees": 2, "ridge": False}, tuning={"approval": "manual", "auto": False})
    client.push("drawn", map(turned, range(100)), wait=True)
    page = visit("models/drawn/tuning")
    rounds = page.locator(".card", has_text=re.compile("^Rounds"))
    for choice, shown in (("Reject", "was rejected by request"), ("Approve", "promoted 1")):
        press(page, "Tune now")
        expect(control(page, choice)).to_be_visible(timeout=180_000)
        expect(rounds).to_contain_text(re.compile(r"waiting for approval: on \d+ samples .* accuracy went from"))
        press(page, choice)
        expect(rounds).to_contain_text(shown)
    expect(page.get_by_text("last stage tuned")).to_be_visible()
    press(page, "Roll back")
    confirm(page, "Roll back")
    expect(page.get_by_text("backbone of 0")).to_be_visible()
