"""Text, numbers and several labels on the pages."""

import pytest
from parts import as_samples, friedman, tagged, tickets
from playwright.sync_api import expect
from processes import wait_until

from .pages import MARKUP, SMALL, confirm, idle, press, tab


@pytest.fixture
def made(client, model):
    def make(**settings):
        client.create(model, **SMALL, **settings)
        return model

    return make


def test_text_is_typed_taught_reviewed_and_stays_text(visit, client, made):
    page = visit(f"models/{(model := made(input='text'))}/teach")
    for text, label, outcome in (
        (" ", "login", "The sample is empty"),
        (f"{MARKUP} cancel my order", "login", "Learnt as login."),
        (f"{MARKUP} cancel my order", "cancel", "It is now labelled cancel."),
    ):
        idle(page)
        page.get_by_label("Text", exact=True).fill(text)
        page.get_by_label("Its label").fill(label)
        press(page, "Learn it")
        expect(page.get_by_text(outcome)).to_be_visible()
    page.get_by_label("Text", exact=True).fill("half typed")
    client.push(model, tickets(9), wait=True)
    expect(page.locator("datalist option")).to_have_count(len(client.status(model)["classes"]))
    expect(page.get_by_label("Text", exact=True)).to_have_value("half typed")
    tab(page, "Predict")
    page.get_by_label("Text", exact=True).fill("please cancel the order")
    press(page, "Predict")
    expect(page.locator(".verdict")).to_have_text("cancel")
    expect(page.locator(".passage", has_text=f"{MARKUP} cancel my order")).to_be_visible()
    client.predict(model, f"{MARKUP} locked out", id="w")
    tab(page, "Review")
    expect(page.locator(".passage")).to_have_text(f"{MARKUP} locked out")
    page.locator(".choice", has_text="login").click()
    wait_until(lambda: client.status(model)["samples_learned"] == 11)
    tab(page, "Samples")
    expect(page.locator(".passage").first).to_have_text(f"{MARKUP} locked out")


def test_a_number_is_plotted_predicted_and_reviewed(visit, client, made):
    x, y = friedman(150)
    client.push(model := made(task="regression", formats={"label": {"decimal": ","}}), as_samples(x, y, "s"), wait=True)
    page = visit(f"models/{model}")
    expect(page.get_by_label("Predicted against true").locator("circle")).to_have_count(149)
    expect(page.locator("section", has_text="Mean error").locator("polyline")).to_be_visible()
    tab(page, "Predict")
    press(page, "Fill in a sample")
    idle(page)
    press(page, "Predict")
    expect(page.get_by_text("90% interval:")).to_be_visible()
    client.predict(model, x[0] / 2, id="w")
    tab(page, "Review")
    expect(page.get_by_label("Its label")).to_be_focused()
    page.keyboard.type("1.250\n")
    wait_until(lambda: client.samples(model)[0]["label"] == 1250)
    client.label(model, "w", 1.125)
    tab(page, "Samples")
    press(page.locator("tbody tr").first, "Open")
    page.get_by_label("Label of w").press("Enter")
    expect(page.get_by_text("Corrected to 1.125.")).to_be_visible()
    page.get_by_label("Label of w").fill("129,99")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Corrected to 129.99.")).to_be_visible()
    assert client.sample(model, "w")["label"] == 129.99


def test_labels_are_ticked(visit, client, made):
    x, labels = tagged(60)
    client.push(model := made(task="multilabel"), x, labels, wait=True)
    client.predict(model, [0.99, 0.01, 0.01, 0.5], id="w")
    page = visit(f"models/{model}/review")
    expect(page.get_by_role("checkbox", checked=True)).to_have_value("a")
    for n_ticked in (2, 1):
        page.keyboard.press("2")
        expect(page.get_by_role("checkbox", checked=True)).to_have_count(n_ticked)
    page.keyboard.type(f"n{MARKUP}|joy\n")
    wait_until(lambda: client.samples(model)[0]["label"] == [MARKUP, "a", "joy"])
    tab(page, "Samples")
    press(page.locator("tbody tr").first, "Open")
    card = page.locator("article")
    card.get_by_label("A new label").fill("hal")
    order = card.locator(".tick").all_inner_texts()
    card.get_by_role("checkbox", name="a", exact=True).uncheck()
    wait_until(lambda: client.sample(model, "w")["label"] == [MARKUP, "joy"])
    idle(page)
    assert card.locator(".tick").all_inner_texts() == order

    confirm(page, "Close")
    tab(page, "Overview")
    expect(page.get_by_text("Macro F1")).to_be_visible()
    page.locator(".classes tr", has_text="joy").get_by_role("button").first.click()
    page.locator("dialog input").fill("60")
    client.create(model, thresholds={"joy": 0.9})
    press(page.locator("dialog"), "Set")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("just set this threshold to 90%")
    confirm(page, "Set")
    assert client.status(model)["thresholds"] == {"joy": 0.6}
    press(page, "≥ 60%")
    confirm(page, "Let the model choose")
    assert not client.status(model)["thresholds"]
