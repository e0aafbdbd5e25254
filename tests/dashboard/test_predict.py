"""Trying a sample, and teaching its label."""

from parts import drawing
from PIL import Image
from playwright.sync_api import expect

from .pages import MARKUP, confirm, control, has_picture, held, idle, labels, press, second_click


def learn(page, label):
    page.get_by_label("Wrong?").fill(label)
    press(page, "Learn it")


def test_a_row_is_one_sample_however_often_it_is_taught(visit, client, taught):
    page = visit(f"models/{taught}/predict")
    page.get_by_label("size").fill("7.5")
    page.get_by_label(MARKUP).fill("red")
    press(page, "Predict")
    expect(page.locator(".verdict")).to_have_text("low")
    with held(page, "**/dashboard-teach?*"):
        learn(page, "lwo")
        expect(control(page, "Learn it")).to_be_disabled()
    expect(page.get_by_text("Learnt as lwo")).to_be_visible()
    page.get_by_label("Wrong?").fill("high")
    second_click(page, control(page, "Learn it"))
    assert list(labels(client, taught).values()).count("lwo") == 1

    press(page, "Predict")
    idle(page)
    learn(page, "Low")
    confirm(page, "Use “low”")
    expect(page.get_by_text("It is now labelled low")).to_be_visible()

    page.get_by_label("size").fill("4")  # It is r4, which a program pushed.
    press(page, "Predict")
    learn(page, "low|high")
    expect(page.locator("dialog")).to_contain_text("looks like several labels")
    confirm(page, "Cancel")
    learn(page, "high")
    expect(page.get_by_text("It is now labelled high")).to_be_visible()
    assert labels(client, taught)["r4"] == "high"
    status = client.status(taught)
    assert (status["samples_learned"], status["classes"]) == (21, ["high", "low"])

    page.get_by_label("size").fill("eight")
    expect(control(page, "Learn it")).to_have_count(0)
    press(page, "Predict")
    expect(page.get_by_role("alert")).to_contain_text("'eight' is text in a column of numbers")
    expect(page.locator(".verdict")).to_have_count(0)
    for name in ("size", MARKUP):
        page.get_by_label(name).fill(" ")
    press(page, "Predict")
    expect(page.get_by_role("alert")).to_contain_text("The sample is empty")


def test_a_sample_is_filled_in_as_it_was_given(visit, client, model):
    row = {"day": "2024-01-15", "zip": "007", "town": "Ayr, UK", "price": "$1,200.50"} | {f"n{i}": i for i in range(50)}
    client.create(model, columns={"zip": "category"})
    client.push(model, {"id": "only", "features": row, "label": "a"}, wait=True)
    page = visit(f"models/{model}/predict")
    press(page, "Fill in a sample")
    idle(page)
    shown = page.locator(".fields label").evaluate_all("all => all.map((each) => [each.title, each.control.value])")
    assert dict(shown) == {name: str(cell) for name, cell in row.items()}
    press(page, "Predict")
    expect(page.locator(".card", has_text="What each feature adds").locator(".track")).to_have_count(len(row))
    learn(page, "b")
    expect(page.get_by_text("It is now labelled b")).to_be_visible()
    assert labels(client, model) == {"only": "b"}


def test_any_image_that_is_read_is_shown_and_a_refused_one_teaches_nothing(visit, client, model, tmp_path):
    shapes = ("circle", "stripes")
    client.push(model, [{"image": drawing(shape, 0), "label": shape} for shape in shapes], wait=True)
    Image.new("RGB", (30, 20), "navy").save(tmp_path / "scan.tif")
    (tmp_path / "broken.png").write_bytes(b"no picture")
    page = visit(f"models/{model}/predict")
    page.get_by_label("Image", exact=True).set_input_files(tmp_path / "scan.tif")
    assert has_picture(page.locator("img.large")) and has_picture(page.locator(".gallery img").first)
    learn(page, MARKUP)
    expect(page.get_by_text(f"Learnt as {MARKUP}")).to_be_visible()
    assert [each["metadata"] for each in client.samples(model, label=MARKUP)] == [{"file": "scan.tif"}]

    page.get_by_label("Image", exact=True).set_input_files(tmp_path / "broken.png")
    expect(page.get_by_role("alert")).to_contain_text("broken.png cannot be used")
    expect(page.locator("img.large, .verdict").or_(control(page, "Learn it"))).to_have_count(0)

    files = [{"name": f"{shape}.png", "mimeType": "image/png", "buffer": drawing(shape, 0)} for shape in shapes]
    page.get_by_label("Image", exact=True).set_input_files(files)
    expect(page.locator("button.stack")).to_have_text([f"{shape}{shape}.png" for shape in shapes])
    page.locator("button.stack").last.click()
    expect(page.locator(".verdict")).to_have_text("stripes")
