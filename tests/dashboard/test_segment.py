"""Drawing strokes on a photo."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import Error, expect

from .pages import KEY, control, downloading, held, press, warns_on_leaving

WIDTH, HEIGHT, ONE_SQUARE = 120, 80, 1600


def open_photo(visit, path, scale=1):
    """Two squares, of 40 by 40 before the scale."""
    image = Image.new("RGB", (WIDTH, HEIGHT), "navy")
    for left in (10, 70):
        image.paste("orange", (left, 20, left + 40, 60))
    image.resize((WIDTH * scale, HEIGHT * scale), Image.Resampling.NEAREST).save(path)
    page = visit("segment")
    page.get_by_label("Image", exact=True).set_input_files(path)
    expect(page.get_by_text("Draw on the object")).to_be_visible()
    return page


def draw(page, key, y, start, end):
    page.keyboard.press(key)
    box = page.locator("canvas").bounding_box()
    for x, action in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + x / WIDTH * box["width"], box["y"] + y / HEIGHT * box["height"], steps=2)
        action()


def test_the_saved_mask_has_the_last_stroke_even_after_a_failure(visit, tmp_path):
    page = open_photo(visit, tmp_path / "two.tif")
    for stroke in (("o", 40, 20, 40), ("b", 8, 10, 110), ("o", 40, 80, 100)):
        draw(page, *stroke)
    expect(page.locator("#segmented")).to_contain_text("3 strokes")
    page.route("**/segment?*", lambda route: route.abort(), times=1)  # Another process might draw another mask.
    with downloading(page) as saved:
        press(page, "Save mask")
    with pytest.raises(Error):
        page.evaluate("fetch('segment?unused')")
    assert np.array(Image.open(saved.file)).sum() == pytest.approx(2 * ONE_SQUARE, rel=0.03)

    with downloading(page) as saved, held(page, "**/segment?*") as waiting:
        page.keyboard.press("z")
        draw(page, "b", 30, 75, 105)
        draw(page, "b", 50, 75, 105)
        expect(page.locator("#segmented")).to_have_text("Working on the mask…")
        press(page, "Save mask")
        expect(control(page, "Save mask")).to_be_disabled()
        waiting.pop().abort()
    assert np.array(Image.open(saved.file)).sum() == pytest.approx(ONE_SQUARE, rel=0.03)


def test_the_work_is_kept_and_the_mask_has_the_size_and_name_of_the_photo(visit, tmp_path):
    page = open_photo(visit, tmp_path / "IMG_7.v2.jpg", scale=50)
    draw(page, "o", 40, 20, 40)
    draw(page, "b", 8, 10, 110)
    press(page, "Clear")
    expect(page.get_by_text("Draw on the object")).to_be_visible()
    press(page, "Undo")
    page.get_by_role("link", name="New model").click()
    expect(page.locator("h1")).to_have_text("New model")
    page.get_by_role("link", name="Segment an image").click()
    expect(page.locator("#segmented")).to_contain_text("2 strokes")
    assert warns_on_leaving(page)
    with downloading(page) as saved:
        press(page, "Save mask")
    mask = Image.open(saved.file)
    assert (saved.name, mask.size) == ("IMG_7.v2-mask.png", (6000, 4000))
    assert [bool(mask.getpixel((50 * x, 50 * 30))) for x in (9, 11, 49, 51)] == [False, True, True, False]
    assert not warns_on_leaving(page)
    press(page, "Sign out")
    page.get_by_label("API key").fill(KEY)
    press(page, "Sign in")
    expect(control(page, "Undo")).to_be_disabled()
    expect(page.locator("canvas")).to_be_hidden()
