"""Signing in and out, and keys that may do only some things, or only so often."""

from parts import drawing
from playwright.sync_api import expect

from liveforest.clients import Client
from liveforest.service.server import serving
from liveforest.settings import Settings

from .pages import control, idle, labels, press, rows, tab


def test_the_key_is_shown_and_signing_out_leaves_nothing(visit, taught):
    page = visit(f"models/{taught}/overview", key=None)
    page.get_by_label("API key").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("The key was refused.")
    page.get_by_label("API key").fill("camera")
    press(page, "Sign in")
    expect(page.locator("#key")).to_contain_text("camerapredict, push")
    expect(page.locator("h1")).to_have_text(taught)
    press(page, "Sign out")
    expect(page.locator("body")).not_to_contain_text(taught)
    page.reload()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_what_a_key_may_not_do_is_shown_as_such(visit, client, taught):
    page = visit(f"models/{taught}/predict", "camera")
    page.get_by_label("size").fill("3")
    press(page, "Predict")
    expect(page.get_by_text("This key may not see the reasons")).to_be_visible()
    page.get_by_label("Wrong?").fill("new")
    press(page, "Learn it")
    expect(page.get_by_text("Learnt as new")).to_be_visible()
    assert "new" in labels(client, taught).values()
    for name in ("Review", "Samples", "Suspects"):
        tab(page, name)
        expect(page.locator("main")).to_contain_text("That needs the scope review")
    for name, refused in (("Tuning", "Tune now"), ("Overview", "Remove"), ("Overview", "Delete model")):
        tab(page, name)
        expect(control(page, refused).first).to_be_disabled()
        expect(page.locator("main")).to_contain_text("That needs the scope admin")


def test_watching_leaves_a_low_rate_limit_to_the_user(visit, taught):
    page = visit(f"models/{taught}/predict", "slow")  # It has one request in 1,000 seconds.
    page.get_by_label("size").fill("3")
    press(page, "Predict")
    expect(page.locator(".verdict")).to_be_visible()
    idle(page)
    press(page, "Predict")
    expect(page.get_by_text("Waiting to try again: the limit is 0.001 requests a second.").first).to_be_visible()


def test_pictures_are_not_asked_for_beyond_the_rate_limit(visit, client, model):
    client.push(model, [{"image": drawing("circle", i), "label": "circle"} for i in range(2)], wait=True)
    page, fetched = visit(f"models/{model}/overview", "slow too"), []
    page.on("request", lambda request: "/images/" in request.url and fetched.append(request))
    tab(page, "Samples")
    with page.expect_request(lambda request: request.method == "PATCH"):
        press(page.locator("article").first, "Pin")
    assert not fetched


def test_under_a_prefix_it_asks_for_nothing_outside_it(context, tmp_path):
    with serving(Settings(data=tmp_path, port=0, root_path="/forest")) as url, context.new_page() as page:
        Client(url).push("m", rows(10), wait=True)
        asked = []
        page.on("request", lambda sent: asked.append(sent.url))
        page.goto(f"{url}/forest#/models/m/overview")
        expect(page.locator("h1")).to_have_text("m")
        tab(page, "Predict")
        page.get_by_label("size").fill("3")
        press(page, "Predict")
        expect(page.get_by_label("Wrong?")).to_be_visible()
        assert [each for each in asked if not each.startswith(f"{url}/forest")] == []
