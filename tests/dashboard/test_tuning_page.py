"""Rounds and generations."""

import io
import re
import threading

import numpy as np
from parts import as_samples, drawing, file_bytes, hidden_direction
from PIL import Image
from playwright.sync_api import expect
from processes import web

from liveforest.store.jobs import Jobs

from .pages import KEY, confirm, control, press


def test_a_round_runs_once_shows_as_one_state_and_is_rejected(visit, url, client, monkeypatch):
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
    press(page, "Reject")
    expect(page.get_by_text("was rejected by request")).to_be_visible()
    expect(page.get_by_text(re.compile(r"● strength 0\.\d+"))).to_be_visible()
    assert [each["action"] for each in client.rounds("tuned")["rounds"]].count("tune") == 1


def shaded(i):
    """One half is a little darker."""
    pixels = np.array(Image.open(io.BytesIO(drawing(("circle", "stripes")[i // 2 % 2], i))), float)
    pixels[slice(32) if i % 2 else slice(32, None)] *= 0.8
    return {"image": file_bytes(Image.fromarray(pixels.astype(np.uint8))), "label": "top" if i % 2 else "bottom"}


def test_an_image_round_passes_and_is_approved_and_rolled_back(visit, client):
    """The backbone's own output hardly says where in an image something is."""
    client.create("drawn", embedding="output", forest={"n_trees": 10, "ridge": False}, tuning={"approval": "manual"})
    client.push("drawn", map(shaded, range(100)), wait=True)
    page = visit("models/drawn/tuning")
    rounds = page.locator(".card", has_text=re.compile("^Rounds"))
    press(page, "Tune now")
    expect(rounds.locator("li")).to_have_count(1, timeout=180_000)
    assert re.search(r"waiting for approval: on \d+ samples .* accuracy went from", rounds.inner_text())
    press(page, "Approve")
    expect(rounds).to_contain_text("promoted 1")
    expect(page.get_by_text("last stage tuned")).to_be_visible()
    press(page, "Roll back")
    confirm(page, "Roll back")
    expect(page.get_by_text("backbone of 0")).to_be_visible()
