"""Dropping images and folders."""

import io
import shutil
from pathlib import Path

from parts import drawing, write_drawings
from PIL import Image
from playwright.sync_api import expect
from processes import wait_until

from liveforest.clients.readers.folders import find_labelled

from .pages import MARKUP, chromium_only, has_picture, held, labels, press, tab, warns_on_leaving


def planned(page):
    page.get_by_text("Check the labels").wait_for()
    script = "rows => rows.map((row) => [row.querySelector('input').value, +row.cells[1].textContent])"
    return dict(page.locator("tbody tr").evaluate_all(script))


def learnt(client, model, n):
    wait_until(lambda: (status := client.status(model))["samples_learned"] == n and not status["lag"])
    return client.samples(model)


@chromium_only
def test_folders_are_read_as_the_command_reads_them_and_each_image_is_one_sample(visit, client, model, tmp_path):
    folder = write_drawings(tmp_path / "photos", 2)
    (folder / "circle/monday").mkdir()
    for path in ("circle/monday/deep.png", "stray.png"):
        (folder / path).write_bytes(drawing("circle", 9))
    expected = sorted((each.path.name, each.label) for each in find_labelled(folder, lambda *_: None))
    (folder / "circle/broken.png").write_bytes(b"no picture")
    page = visit(f"models/{model}/teach")
    page.get_by_label("Files").set_input_files(folder / "stray.png")
    page.get_by_label("Label for the images").fill("left in the box")
    page.get_by_label("Metadata").fill(f"batch={MARKUP}")
    page.get_by_label("Folder", exact=True).set_input_files(folder)
    expect(page.get_by_text("photos/stray.png")).to_be_visible()
    assert planned(page) == {"circle": 4, "stripes": 2}
    press(page, "Send 6 images")
    expect(page.locator("#upload")).to_contain_text("photos/circle/broken.png: Image is not a file that can be read")
    assert sorted((each["metadata"]["file"], each["label"]) for each in learnt(client, model, 5)) == expected

    (folder / "Stripes ").mkdir()
    (folder / "Stripes /new.png").write_bytes(drawing("stripes", 9))
    shutil.move(folder / "circle/monday", folder / "stripes")
    client.predict_many(model, [{"id": "seen", "image": drawing("stripes", 8)}])
    client.label(model, "seen", "circle")
    for path, seed in (
        ("stripes/seen.png", 8),
        ("stripes/copy.png", 8),
        ("stripes/both.png", 7),
        ("circle/both.png", 7),
    ):
        (folder / path).write_bytes(drawing("stripes", seed))
    page.get_by_label("Metadata").fill("batch=2")
    page.get_by_label("Folder", exact=True).set_input_files(folder)
    expect(page.get_by_text("photos/circle/both.png and photos/stripes/both.png")).to_be_visible()
    press(page, "Use “stripes” for both")
    press(page, "Send 8 images")
    expect(page.locator("#upload")).to_contain_text("Sent 7 images")
    found = {each["metadata"]["file"]: each["label"] for each in learnt(client, model, 7)}
    assert (found["new.png"], found["deep.png"], labels(client, model)["seen"]) == ("stripes",) * 3
    assert client.status(model)["renamed"] == {"Stripes": "stripes"}


@chromium_only
def test_dropped_class_folders_keep_the_folders_inside_them(visit, model, tmp_path):
    for name in ("good", "bad", "sets/train", "sets/test"):
        write_drawings(tmp_path / name, 1)
    page = visit(f"models/{model}/teach")
    devtools = page.context.new_cdp_session(page)

    def drop(*names):
        box = page.locator(".drop").first.bounding_box()
        data = {"items": [], "files": [str(tmp_path / name) for name in names], "dragOperationsMask": 1}
        for type in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": type, "x": box["x"] + 9, "y": box["y"] + 9, "data": data})

    drop("good", "bad")
    assert planned(page) == {"good": 2, "bad": 2}
    drop("sets")
    expect(page.get_by_role("alert")).to_contain_text("Drop the folder train")
    drop("good")
    assert planned(page) == {"circle": 1, "stripes": 1}
    page.get_by_label("good is itself one class").check()
    assert planned(page) == {"good": 2}


def test_an_upload_outlives_its_page_warns_before_a_reload_and_says_how_many_arrived(visit, model, tmp_path):
    page = visit(f"models/{model}/teach")
    page.get_by_label("Files").set_input_files(list(write_drawings(tmp_path, 18).glob("circle/*")))
    page.get_by_label("Label for the images").fill("circle")
    page.get_by_label("Metadata").fill("batch=3")
    assert not warns_on_leaving(page)
    with held(page, "**/samples?*", but_first=1) as waiting:
        press(page, "Send 18 images")
        tab(page, "Overview")
        expect(page.locator("#upload")).to_contain_text("16 of 18 images have arrived")
        assert warns_on_leaving(page)
        page.on("dialog", lambda dialog: dialog.accept())
        page.reload()
        waiting.clear()
    expect(page.locator("#upload")).to_contain_text("cut off. At least 16 of 18 images arrived")
    tab(page, "Teach")
    expect(page.get_by_label("Metadata")).to_have_value("batch=3")


def test_the_photos_of_phones_are_learnt_and_shown_under_their_names(visit, client, model, tmp_path):
    Image.open(io.BytesIO(drawing("circle", 0))).save(tmp_path / "IMG_1.avif")
    shutil.copy(Path(__file__).with_name("red.heic"), tmp_path / "IMG_2.HEIC")
    page = visit(f"models/{model}/teach")
    page.get_by_label("Files").set_input_files([tmp_path / "IMG_1.avif", tmp_path / "IMG_2.HEIC"])
    page.get_by_label("Label for the images").fill(MARKUP)
    press(page, "Send 2 images")
    learnt(client, model, 2)
    tab(page, "Samples")
    for name in ("IMG_1.avif", "IMG_2.HEIC"):
        assert has_picture(page.locator("article", has_text=name).locator("img"))
    tab(page, "Predict")
    page.get_by_label("Image", exact=True).set_input_files(tmp_path / "IMG_2.HEIC")
    assert has_picture(page.locator("img.large"))
