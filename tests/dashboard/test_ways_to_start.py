"""Starting from names and a pile, or from good parts."""

import random

import pytest
from parts import file_bytes, tickets
from playwright.sync_api import expect
from processes import wait_until

from liveforest.clients.cli.demo_parts import washer
from liveforest.settings import DEFAULT_BACKBONE

from .pages import MARKUP, check_page, has_picture, idle, labels, press, tab


def test_names_and_a_pile_are_grouped_labelled_and_taken_back(visit, client, tmp_path):
    page = visit("new")
    page.get_by_label("Names and a pile").check()
    page.get_by_label("Its name").fill("pile")
    page.get_by_label("Classes, one on each line").fill("cancel: cancel an order\nlogin")
    press(page, "Create model")
    texts = sorted({each["text"] for each in tickets(30)})
    (tmp_path / "pile.csv").write_text("\n".join(["text", *(f'"{text}"' for text in texts)]))
    page.get_by_label("Files").set_input_files(tmp_path / "pile.csv")
    press(page, f"Send {len(texts)} rows")
    page.get_by_label("Classes, one on each line").fill(MARKUP)
    press(page, "Add these classes")
    wait_until(lambda: (now := client.status("pile"))["waiting"] == len(texts) and len(now["classes"]) == 3)
    assert client.status("pile")["descriptions"]["cancel"] == "cancel an order"

    tab(page, "Groups")
    expect(page.get_by_text(f"{len(texts)} wait.")).to_be_visible()
    check_page(page)
    page.get_by_label("With the words").fill("my")
    press(page, "Search")
    wanted = [text for text in texts if "my" in text]
    expect(page.locator(".passage")).to_have_count(len(wanted))
    stray = page.locator(".passage").first.inner_text()
    page.get_by_role("checkbox").first.uncheck()
    page.get_by_label("Their label").fill("cancel")
    press(page, f"Label {len(wanted) - 1} samples")
    wait_until(lambda: len(labels(client, "pile")) == len(wanted) - 1)
    assert {each["text"] for each in client.samples("pile")} == set(wanted) - {stray}
    press(page, "Undo")
    wait_until(lambda: not labels(client, "pile") and client.status("pile")["waiting"] == len(texts))
    client.delete("pile")


def test_a_defect_is_shown_beside_a_good_part_and_labelled_with_a_box_from_the_keyboard(visit, client, model):
    client.create(model, task="inspection", resolution=112, backbone=DEFAULT_BACKBONE)
    photos = [file_bytes(washer("good", random.Random(seed))) for seed in range(5)]
    client.push(model, photos[:3], ["good"] * 3, wait=True)
    client.predict_many(model, [{"id": f"w{i}", "image": photos[i]} for i in (3, 4)])
    page = visit(f"models/{model}/review")
    page.locator(".map").wait_for()
    assert has_picture(page.locator("figure", has_text="nearest good").locator("img"))
    box, first = page.locator(".layer").bounding_box(), page.locator("#reviewed").inner_text().split()[0]
    for share, action in ((0.25, page.mouse.down), (0.5, page.mouse.up)):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + share * box["height"])
        action()
    check_page(page)
    for key in "dg":
        page.keyboard.press(key)
        idle(page)
    wait_until(lambda: len(labels(client, model)) == 5)
    (defect,) = client.samples(model, label="defect")
    assert (defect["id"], defect["regions"]) == (first, [pytest.approx([0.25, 0.25, 0.5, 0.5], abs=0.01)])

    tab(page, "Predict")
    page.get_by_label("Image", exact=True).set_input_files({"name": "a.png", "mimeType": "", "buffer": photos[0]})
    page.get_by_label("Where the defect is").fill("0.1, 0.1, 0.2, 0.2")
    page.get_by_label("Wrong?").fill("dent")
    press(page, "Learn it")
    expect(page.get_by_text("Another label would correct that")).to_be_visible()
    assert [each["regions"] for each in client.samples(model, label="dent")] == [[[0.1, 0.1, 0.2, 0.2]]]
    assert len(labels(client, model)) == 5
