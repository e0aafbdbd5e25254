"""Browsing, correcting and deleting samples."""

from parts import as_samples, blobs
from playwright.sync_api import expect
from processes import wait_until

from .pages import MARKUP, confirm, control, idle, labels, press, rows


def test_delete_all_deletes_exactly_what_it_counted(visit, client, taught):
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


def test_a_correction_does_not_overwrite_one_that_the_page_has_not_seen(visit, client, taught):
    page = visit(f"models/{taught}/samples")
    card = page.locator("article", has_text="r19")
    press(card, "Show values")
    expect(page.locator("dialog")).to_contain_text(f"{MARKUP}blue")
    confirm(page, "Close")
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


def test_a_suspect_is_corrected(visit, client, model):
    x, y = blobs(120)
    right, y[0] = y[0], (y[0] + 1) % 3
    client.push(model, as_samples(x, y, "s"), wait=True)
    page = visit(f"models/{model}/suspects")
    press(page.locator("article", has_text="s0"), f"Make it {right}")
    wait_until(lambda: client.sample(model, "s0")["label"] == str(right))
