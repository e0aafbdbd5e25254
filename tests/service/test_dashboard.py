"""The dashboard, in real Chromium."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from parts import as_samples, blobs, drawing, hidden_direction, write_drawings
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from processes import wait_until

from liveforest.clients import Client
from liveforest.service.server import serving
from liveforest.settings import FAST_BACKBONE, Settings

KEY, MARKUP = "a key", "<b>x</b>"
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(Settings(data=tmp_path_factory.mktemp("data"), port=0, backbone=FAST_BACKBONE, api_key=KEY)) as url:
        yield url


@pytest.fixture
def client(url):
    with Client(url, api_key=KEY) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    assert program, "Install Chromium, or give its path in CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def page(browser, url):
    page, faults = browser.new_page(base_url=url), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.removeprefix("blob:").startswith(url) or faults.append(request.url))
    page.goto("/")
    for key in ("wrong", KEY):
        page.get_by_label(re.compile("API key" if key != KEY else "refused")).fill(key)
        page.keyboard.press("Enter")
    expect(page.locator("h1")).to_be_visible()
    yield page
    assert not faults
    assert not page.locator("#toasts .error").all_inner_texts()
    page.close()


def tab(page, name):
    assert not page.locator("b", has_text=re.compile("^x$")).count()
    page.locator(".tabs").get_by_role("link", name=name).click()


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def test_a_day_with_images(page, client, tmp_path):
    page.get_by_role("link", name="New model").click()
    page.get_by_label("Name").fill("line")
    press(page, "Create model")
    folder = write_drawings(tmp_path / "photos", 6)
    (folder / "circle/broken.png").write_bytes(b"no picture")
    page.get_by_label("Metadata").fill(f"batch={MARKUP}")
    page.get_by_label("Folder", exact=True).set_input_files(folder)
    for text in ("Skipped photos/circle/broken.png", "12 samples learnt"):
        expect(page.get_by_text(text)).to_be_visible()

    tab(page, "Predict")
    page.get_by_label("Image", exact=True).set_input_files(folder / "stripes/0.png")
    expect(page.locator(".verdict")).to_have_text("stripes")
    wait_until(lambda: page.locator(".gallery img").first.evaluate("image => image.naturalWidth"))

    client.predict_many("line", [{"id": f"<i>{i}/", "image": drawing("circle", 50 + i)} for i in range(3)])
    tab(page, "Review")
    for n, keys in enumerate((["1"], ["n", *MARKUP, "Enter"], ["d"])):
        expect(page.get_by_text(f"{3 - n} waiting")).to_be_visible()
        for key in keys:
            page.keyboard.press(key)
    expect(page.get_by_text("Nothing waits")).to_be_visible()
    wait_until(lambda: client.status("line")["samples_learned"] == 14)
    expect(page.locator(".heading")).to_contain_text("3 classes")

    tab(page, "Samples")
    page.get_by_label("Class").select_option(MARKUP)
    expect(page.locator("article")).to_have_count(1)
    page.locator("article input").fill("circle")
    page.keyboard.press("Enter")
    press(page, "Pin")
    wait_until(lambda: [each["label"] for each in client.samples("line", pinned=True)] == ["circle"])
    page.get_by_label("Class").select_option("")
    page.get_by_label("Metadata").fill(f"batch={MARKUP}")
    press(page, "Filter")
    expect(page.locator("article")).to_have_count(12)
    press(page, "Delete all of these")
    press(page.locator("dialog"), "Delete")
    wait_until(lambda: client.status("line")["samples_learned"] == 2)
    tab(page, "Overview")


def test_a_table_its_reasons_and_its_classes(page, client, tmp_path):
    x, y = blobs(120)
    frame = pd.DataFrame(x, columns=[MARKUP, "b", "c", "d"]).assign(Kind=[[MARKUP, "constructor", "7"][c] for c in y])
    frame.loc[0, "Kind"] = "7" if y[0] != 2 else MARKUP
    frame.to_csv(tmp_path / "table.csv", sep=";", decimal=",", index=False)
    client.create("table", input="features")
    page.goto("/#/models/table/teach")
    page.get_by_label("Files").set_input_files(tmp_path / "table.csv")
    press(page, "Push")
    expect(page.get_by_text("120 samples learnt")).to_be_visible()

    tab(page, "Suspects")
    page.get_by_role("button", name="Make it").first.click()
    expect(page.get_by_text("Corrected to")).to_be_visible()
    tab(page, "Predict")
    for name, value in zip(frame.columns, x[y == 0][0], strict=False):
        page.get_by_label(name, exact=True).fill(str(value))
    press(page, "Predict")
    expect(page.locator(".verdict")).to_have_text(MARKUP)
    expect(page.get_by_text("What each feature adds")).to_be_visible()

    tab(page, "Overview")
    expect(page.locator(".matrix thead")).to_have_text(f"7{MARKUP}constructor")
    press(page.get_by_role("row").filter(has_text=MARKUP), "Rename")
    page.locator("dialog input").fill("plain")
    page.keyboard.press("Enter")
    expect(page.locator(".matrix thead")).to_have_text("7constructorplain")
    client.push("table", x[:5].tolist(), ["7"] * 5)
    expect(page.locator(".tiles")).to_contain_text("Samples learnt125")


def test_a_candidate_is_approved_and_rolled_back(page, client):
    client.create("tuned", forest={"n_trees": 15}, tuning={"approval": "manual"})
    client.push("tuned", as_samples(*hidden_direction(500)))
    page.goto("/#/models/tuned/tuning")
    press(page, "Tune now")
    press(page, "Approve")
    expect(page.get_by_text(re.compile(r"● strength 0\.\d+"))).to_be_visible()
    press(page, "Roll back")
    press(page.locator("dialog"), "Roll back")
    expect(page.get_by_text("backbone of 0")).to_be_visible()


def test_strokes_change_the_mask(page, tmp_path):
    image = Image.new("RGB", (120, 80), "navy")
    for left in (10, 70):
        image.paste("orange", (left, 20, left + 40, 60))
    image.save(tmp_path / "two.png")
    page.get_by_role("link", name="Segment an image").click()
    page.get_by_label("Image", exact=True).set_input_files(tmp_path / "two.png")
    expect(page.get_by_text("Draw on the object")).to_be_visible()
    box = page.locator("canvas").bounding_box()

    def draw(key, y, start, end):
        page.keyboard.press(key)
        for x, action in ((start, page.mouse.down), (end, page.mouse.up)):
            page.mouse.move(box["x"] + x / 120 * box["width"], box["y"] + y / 80 * box["height"], steps=4)
            action()

    def area(n_strokes):
        expect(page.locator("#segmented")).to_contain_text(f"{n_strokes} strokes")
        with page.expect_download() as download:
            press(page, "Save mask")
        return np.array(Image.open(download.value.path())).sum()

    draw("o", 40, 20, 40)
    draw("b", 8, 10, 110)
    draw("o", 40, 80, 100)
    assert area(3) == pytest.approx(3200, rel=0.03)
    page.keyboard.press("z")
    draw("b", 30, 75, 105)
    draw("b", 50, 75, 105)
    assert area(4) == pytest.approx(1600, rel=0.03)
