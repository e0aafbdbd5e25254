"""Browsing, correcting and deleting samples."""

import numpy as np
from parts import as_samples, blobs
from playwright.sync_api import expect
from processes import wait_until

from .pages import MARKUP, confirm, control, idle, labels, press, rows


def test_delete_all_deletes_what_it_counted_and_an_undo_restores_labels(visit, client, taught):
    page = visit(f"models/{taught}/samples")
    idle(page)
    page.get_by_label("Metadata").fill("batch=1")
    press(page, "Filter")
    expect(page.locator("article")).to_have_count(5)
    page.get_by_label("Metadata").fill("batch=2")
    expect(control(page, "Delete all of these")).to_be_hidden()
    press(page, "Filter")
    press(page, "Delete all of these")
    expect(page.locator("dialog")).to_contain_text("Delete the 5 samples with batch=2")
    client.push(taught, rows(1, start=22), wait=True)
    confirm(page, "Delete")
    expect(page.locator("article")).to_have_count(1)
    assert labels(client, taught).keys() == {f"r{i}" for i in range(20) if i % 4 != 2} | {"r22"}

    before = labels(client, taught)
    client.push(taught, [row | {"label": "bad", "metadata": {"batch": 9}} for row in rows(3)], wait=True)
    page.get_by_label("Metadata").fill("batch=9")
    press(page, "Filter")
    press(page, "Undo this batch")
    confirm(page, "Undo")
    expect(page.get_by_text("Deleted 1 sample. Restored the earlier labels and metadata of 2 samples")).to_be_visible()
    assert labels(client, taught) == before


def test_an_undo_says_when_evicted_samples_are_out_of_reach(visit, client):
    client.create(model := "small", forest={"n_trees": 1, "memory_mb": 1, "ridge": False}, tuning={"auto": False})
    client.push(
        model,
        as_samples(np.random.default_rng(0).random((500, 1000)), np.arange(500) % 2),
        metadata={"batch": 1},
        wait=True,
    )
    assert client.status(model)["samples_remembered"] < 500
    page = visit(f"models/{model}/samples")
    idle(page)
    page.get_by_label("Metadata").fill("batch=1")
    press(page, "Filter")
    press(page, "Undo this batch")
    confirm(page, "Undo")
    expect(page.locator(".caution")).to_contain_text("still count in the leaves. “Rebuild the forest”, under Tuning,")
    client.delete(model)


def test_a_correction_does_not_overwrite_one_that_the_page_has_not_seen(visit, client, taught):
    page = visit(f"models/{taught}/samples")
    card = page.locator("article", has_text="r19")
    press(card, "Show values")
    expect(page.locator("dialog")).to_contain_text(f"{MARKUP}blue")
    confirm(page, "Close")
    card.locator("input").fill("hal")
    page.keyboard.press("Escape")
    expect(card.locator("input")).to_have_value("high")
    card.locator("input").fill("hal")
    page.locator("h1").click()
    expect(control(card, "Save")).to_be_visible()
    idle(page)
    assert labels(client, taught)["r19"] == "high"
    client.label(taught, "r19", "theirs")
    for expected in ("theirs", MARKUP):
        card.locator("input").fill(MARKUP)
        page.keyboard.press("Enter")
        idle(page)
        expect(card.get_by_role("alert")).to_have_count(int(expected == "theirs"))
        assert card.locator("input").input_value() == labels(client, taught)["r19"] == expected
    press(card, "Pin")
    wait_until(lambda: [each["id"] for each in client.samples(taught, pinned=True)] == ["r19"])
    press(card, "Delete")
    confirm(page, "Delete")
    expect(page.get_by_text("19 remembered samples")).to_be_visible()

    client.push(taught, {"id": "r18", "features": {"size": 999}, "label": "low"}, wait=True)
    card = page.locator("article", has_text="r18")
    card.locator("input").fill("high")
    press(card, "Save")
    expect(card.get_by_role("alert")).to_contain_text("a newer one has taken its id")
    press(card, "Delete")
    press(page.locator("dialog"), "Delete")
    expect(page.locator("dialog")).to_contain_text("nothing is deleted")
    assert labels(client, taught)["r18"] == "low"


def test_a_suspect_is_corrected(visit, client, model):
    x, y = blobs(120)
    right, y[0] = y[0], (y[0] + 1) % 3
    client.push(model, as_samples(x, y, "s"), wait=True)
    page = visit(f"models/{model}/suspects")
    press(page.locator("article", has_text="s0"), f"Make it {right}")
    wait_until(lambda: client.sample(model, "s0")["label"] == str(right))
