"""Labelling the review queue."""

from concurrent.futures import ThreadPoolExecutor

from parts import drawing
from playwright.sync_api import expect
from processes import wait_until, web

from .pages import KEY, MARKUP, confirm, has_picture, held, idle, labels, press, rows, second_click, tab


def type_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        idle(page)


def shown_id(page):
    return page.locator("#reviewed").inner_text().split(" · ")[0]


def test_a_double_click_labels_one_and_a_second_reviewer_is_told(visit, client, taught):
    client.predict_many(taught, [{"id": f"w{i}", "features": {"size": i + 0.5}} for i in range(3)])
    first, second = visit(f"models/{taught}/review"), visit(f"models/{taught}/review", "reviewer")
    id = shown_id(first)
    assert shown_id(second) == id
    first.locator(".choice", has_text="low").click()
    expect(first.get_by_text("2 waiting")).to_be_visible()
    second_click(first, first.locator(".choice").first)
    assert client.status(taught)["waiting"] == 2

    second.locator(".choice", has_text="high").click()
    expect(second.get_by_role("alert")).to_contain_text(f"Someone else has labelled {id} as low")
    assert labels(client, taught)[id] == "low"
    type_keys(second, "b")
    second.locator(".choice", has_text="high").click()
    wait_until(lambda: labels(client, taught)[id] == "high")
    expect(second.get_by_role("alert")).to_have_count(0)


def test_each_key_labels_what_was_shown_and_enter_repeats_what_was_typed(visit, client, taught):
    client.predict_many(taught, [{"id": f"w{i}", "features": {"size": i + 0.5}} for i in range(6)])
    page, given = visit(f"models/{taught}/review"), {}
    with held(page, "**/dashboard-label?*"):
        for n in (1, 2):
            given[shown_id(page)] = page.locator(".choice .wrap").nth(n - 1).inner_text()
            type_keys(page, str(n))

    for name, way_out in (("cat", "Enter"), ("dog", "Escape")):
        expect(page.get_by_text(f"{len(given)} labelled now")).to_be_visible()
        given[shown_id(page)] = name
        page.route("**/dashboard-label?*", lambda route: route.abort(), times=1)
        type_keys(page, "n", *name, "Enter")
        expect(page.locator("dialog")).to_contain_text(f"was not labelled {name}")
        type_keys(page, way_out)
    expect(page.get_by_label("Another")).to_have_value("dog")
    type_keys(page, "Enter")

    given[shown_id(page)] = "Low"
    type_keys(page, "n", *"Low")
    page.keyboard.press("Enter")
    confirm(page, "Cancel")
    idle(page)
    page.keyboard.press("Enter")
    confirm(page, "Make a new class “Low”")
    assert len(given) == 5
    wait_until(lambda: given.items() <= labels(client, taught).items())


def test_nothing_is_done_to_a_prediction_that_took_the_id_of_the_one_shown(visit, client, taught):
    def predict(size):
        client.predict_many(taught, [{"id": f"w{i}", "features": {"size": size + i}} for i in range(2)])

    predict(0.5)
    page = visit(f"models/{taught}/review", "reviewer")
    shown_id(page)
    predict(200)
    type_keys(page, "d", "1")
    expect(page.get_by_role("alert")).to_contain_text("a newer one has taken its place")
    expect(page.locator("td", has_text="20")).to_be_visible()
    with page.expect_response("**/dashboard-dismiss?*"):
        tab(page, "Overview")
    assert (client.status(taught)["waiting"], len(labels(client, taught))) == (2, 20)


def test_a_label_does_not_replace_a_sample_whose_id_a_prediction_took(visit, client, taught):
    before = client.sample(taught, "r0")
    client.predict_many(taught, [{"id": "r0", "features": {"size": 999}}])
    page = visit(f"models/{taught}/review", "reviewer")
    page.locator(".choice", has_text="high").click()
    expect(page.get_by_role("alert")).to_contain_text("A sample with other content has the id 'r0'")
    assert client.sample(taught, "r0") == before


def test_of_labels_that_come_at_once_all_are_told_the_same_one(url, client, taught):
    client.predict_many(taught, [{"id": "asked", "features": {"size": 0.5}}])

    def label(text):
        body, headers = {"id": "asked", "label": text}, {"Authorization": f"Bearer {KEY}"}
        return web.post(f"{url}/v1/models/{taught}/dashboard-label", json=body, headers=headers, timeout=60).json()

    with ThreadPoolExecutor(4) as pool:
        told = {reply["label"] for reply in pool.map(label, "abcd")} - {None}
    assert told == {wait_until(lambda: labels(client, taught).get("asked"))}


def test_back_undoes_a_dismissal_or_a_label_with_the_image(visit, client, model):
    client.push(model, [{"image": drawing(shape, 0), "label": shape} for shape in ("circle", "stripes")], wait=True)
    asked = [{"id": f"<i>{i}/", "image": drawing("circle", 50 + i), "metadata": {"file": f"{i}.png"}} for i in range(2)]
    client.predict_many(model, asked)
    page = visit(f"models/{model}/review")
    name = shown_id(page)
    assert name.endswith(".png") and has_picture(page.locator("img.large"))
    type_keys(page, "d")
    assert shown_id(page) != name
    type_keys(page, "b")
    assert shown_id(page) == name and has_picture(page.locator("img.large"))

    type_keys(page, "n", *MARKUP, "Enter", "b")
    expect(page.get_by_text(f"This is labelled {MARKUP}")).to_be_visible()
    assert has_picture(page.locator("img.large"))
    page.keyboard.press("d")
    confirm(page, "Cancel")
    wait_until(lambda: MARKUP in labels(client, model).values())
    page.keyboard.press("d")
    confirm(page, "Delete")
    assert len(labels(client, model)) == 2

    idle(page)
    press(page, "Dismiss D")
    expect(page.get_by_text("Nothing waits")).to_be_visible()
    tab(page, "Overview")
    wait_until(lambda: client.status(model)["waiting"] == 0)


def test_a_new_class_is_among_the_next_choices_and_what_comes_after_skipping_is_shown(visit, client, taught):
    client.push(taught, [row | {"label": f"class {i}"} for i, row in enumerate(rows(12, 20))], wait=True)
    client.predict_many(taught, [{"id": f"w{i}", "features": {"size": i + 0.5}} for i in range(2)])
    page = visit(f"models/{taught}/review")
    shown_id(page)
    type_keys(page, "n", *"zebra", "Enter")
    expect(page.locator(".choice", has_text="zebra")).to_be_visible()
    skipped = shown_id(page)
    type_keys(page, "s")
    expect(page.get_by_text("You have skipped all")).to_be_visible()
    client.label(taught, skipped, "low")
    client.predict(taught, {"size": 7.5}, id="later")
    assert shown_id(page) == "later"
