"""Browsing, correcting and deleting samples."""

import numpy as np
from parts import as_samples, blobs
from playwright.sync_api import expect
from processes import wait_until

from .pages import MARKUP, confirm, control, idle, labels, press, rows


def row_of(page, id):
    return page.locator("tr", has=page.get_by_label(f"Choose {id}", exact=True))


def column(page, n):
    return page.locator(f"tbody td:nth-child({n})")


def test_rows_are_searched_sorted_and_changed_together_and_the_filter_outlives_a_reload(visit, client, taught):
    page = visit(f"models/{taught}/samples")
    idle(page)
    page.get_by_label("Search").fill("SIZE > 111, blu")
    press(page, "Filter")
    press(page, "size")
    expect(column(page, 4)).to_have_text(["113", "115", "117", "119"])
    press(page, "size ↑")
    expect(column(page, 4).first).to_have_text("119")
    page.reload()
    expect(column(page, 4)).to_have_text(["119", "117", "115", "113"])
    page.get_by_label("Choose all").check()
    page.get_by_label("Choose r13").uncheck()
    press(page, "Relabel the chosen")
    page.get_by_label("The label of 3 samples").fill("top")
    confirm(page, "Relabel")
    expect(column(page, 2)).to_have_text(["top", "top", "top", "high"])
    assert {id for id, label in labels(client, taught).items() if label == "top"} == {"r15", "r17", "r19"}
    page.get_by_label("Choose r13").check()
    press(page, "Delete the chosen")
    confirm(page, "Delete")
    assert labels(client, taught).keys() == {f"r{i}" for i in range(20)} - {"r13"}
    page.go_back()
    expect(column(page, 4)).to_have_text(["115", "117", "119"])


def test_show_more_repeats_and_leaves_out_none_while_samples_change(visit, client, taught):
    client.push(taught, rows(30, 20), wait=True)
    page = visit(f"models/{taught}/samples")
    expect(column(page, 3)).to_have_count(36)
    client.push(taught, [*rows(2, 50), rows(1, 49)[0] | {"features": {"size": 1}}], wait=True)
    client.rebuild(taught)
    press(page, "Show more")
    expect(column(page, 3)).to_have_count(52)
    assert set(column(page, 3).all_inner_texts()) == labels(client, taught).keys()


def test_delete_all_deletes_what_it_counted_and_an_undo_restores_labels(visit, client, taught):
    page = visit(f"models/{taught}/samples")
    idle(page)
    page.get_by_label("Metadata").fill("batch=1")
    press(page, "Filter")
    expect(page.locator("tbody tr")).to_have_count(5)
    page.get_by_label("Metadata").fill("batch=2")
    expect(control(page, "Delete all of these")).to_be_hidden()
    press(page, "Filter")
    press(page, "Delete all of these")
    expect(page.locator("dialog")).to_contain_text("Delete the 5 samples with batch=2")
    client.push(taught, rows(1, start=22), wait=True)
    confirm(page, "Delete")
    expect(page.locator("tbody tr")).to_have_count(1)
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
    card = page.locator("article")
    press(row_of(page, "r19"), "Open")
    expect(card).to_contain_text(f"{MARKUP}blue")
    card.locator("input").fill("hal")
    page.keyboard.press("Escape")
    press(row_of(page, "r19"), "Open")
    expect(card.locator("input")).to_have_value("high")
    card.locator("input").fill("hal")
    page.locator("dialog h2").click()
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
    press(row_of(page, "r18"), "Open")
    card.locator("input").fill("high")
    press(card, "Save")
    expect(card.get_by_role("alert")).to_contain_text("a newer one has taken its id")
    press(card, "Delete")
    press(page.locator("dialog").last, "Delete")
    expect(page.locator("dialog").last).to_contain_text("nothing is deleted")
    assert labels(client, taught)["r18"] == "low"


def test_a_suspect_is_corrected(visit, client, model):
    x, y = blobs(120)
    right, y[0] = y[0], (y[0] + 1) % 3
    client.push(model, as_samples(x, y, "s"), wait=True)
    page = visit(f"models/{model}/suspects")
    press(row_of(page, "s0"), f"Make it {right}")
    wait_until(lambda: client.sample(model, "s0")["label"] == str(right))
