"""Creating a model, and its overview and classes."""

import re

from playwright.sync_api import expect

from .pages import MARKUP, confirm, control, press, rows, tab


def test_a_bad_option_gets_a_plain_message_beside_the_form(visit, client):
    page = visit("new")
    alert = page.locator(".card").get_by_role("alert")
    for name, crop, message in (("line 3", "", "A name starts with"), ("line-3", "a, b", "A crop is four numbers")):
        page.get_by_label("Its name").fill(name)
        page.get_by_label("Crop").fill(crop)
        press(page, "Create model")
        expect(alert).to_contain_text(message)
    page.get_by_label("Crop").fill("0.25, 0, 0.75, 1")
    press(page, "Create model")
    expect(page.get_by_text("Add samples")).to_be_visible()
    assert client.status("line-3")["crop"] == [0.25, 0, 0.75, 1]
    tab(page, "Overview")
    press(page, "Delete model")
    confirm(page, "Delete")
    expect(page.locator("#models")).not_to_contain_text("line-3")
    assert "line-3" not in [each["name"] for each in client.status()["models"]]


def test_thresholds_that_two_people_set_are_both_kept_or_they_are_told(visit, client, taught):
    page = visit(f"models/{taught}/overview")

    def start_setting(label, percent):
        page.locator(".classes tr", has_text=label).get_by_role("button").first.click()
        page.locator("dialog input").fill(percent)

    start_setting("low", "60")
    client.create(taught, abstain={"below": 0, "classes": {"high": 0.7}})
    confirm(page, "Set")
    assert client.status(taught)["abstain"]["classes"] == {"high": 0.7, "low": 0.6}

    start_setting("high", "80")
    client.create(taught, abstain={"classes": {"high": 0.9}})
    press(page.locator("dialog"), "Set")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("just set this threshold to 90%")
    assert client.status(taught)["abstain"]["classes"] == {"high": 0.9}
    confirm(page, "Set")
    assert client.status(taught)["abstain"]["classes"] == {"high": 0.8}


def test_classes_are_merged_renamed_and_removed_in_a_narrow_window(visit, client, taught):
    odd = ["Low", "constructor", MARKUP + " and a very long name" * 5]
    client.push(taught, [row | {"label": label} for row, label in zip(rows(3, 20), odd, strict=True)], wait=True)
    page = visit(f"models/{taught}/overview")
    for width in (1210, 1100, 500, 360):
        page.set_viewport_size({"width": width, "height": 700})
        card, remove = page.locator(".classes").bounding_box(), control(page, "Remove").first.bounding_box()
        assert remove["x"] + remove["width"] <= card["x"] + card["width"] + 1 <= width
    expect(page.get_by_text("“low” and “Low” look alike")).to_be_visible()
    press(page, "Merge into “low”")
    confirm(page, "Merge")
    expect(page.get_by_text("look alike")).to_have_count(0)
    press(page.locator(".classes tr", has_text=MARKUP), "Rename")
    page.locator("dialog input").fill("plain")
    confirm(page, "Rename")
    expect(page.locator(".matrix thead")).to_have_text("constructorhighlowplain")
    press(page.locator(".classes tr", has_text="constructor"), "Remove")
    confirm(page, "Remove")
    expect(page.locator(".tiles.running")).to_contain_text(re.compile("Samples learnt22"))
    press(page.locator("li", has_text="“Low” is learnt as “low”"), "Forget")
    expect(page.locator(".classes li")).to_have_count(1)
    assert list(client.status(taught)["renamed"].values()) == ["plain"]
    press(page, "Reset model")
    confirm(page, "Reset")
    expect(page.locator(".tiles.running")).to_contain_text(re.compile("Samples learnt0"))


def test_a_limit_on_the_error_is_picked_on_its_curve(visit, client, taught):
    client.push(taught, rows(400, 100), wait=True)
    client.create(taught, abstain={"below": 0.1})
    page = visit(f"models/{taught}/overview")
    tiles = page.locator(".tiles").first
    expect(tiles).to_contain_text("no limit on the error is set")
    page.locator("circle.point", has_text="At most 5% wrong").click()
    press(page, "Set the limit")
    expect(tiles).to_contain_text("with at most 5% wrong")
    assert client.status(taught)["abstain"] == {"max_error": 0.05, "below": 0.1, "classes": {}}
    expect(tiles).to_contain_text(f"Decided alone{client.quality(taught)['automation']['share']:.1%}")
    press(page, "Remove the limit")
    expect(tiles).to_contain_text("no limit on the error is set")
