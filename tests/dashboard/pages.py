"""What the dashboard's tests have in common."""

import os
from contextlib import contextmanager

import pytest

FIREFOX = os.environ.get("FIREFOX")  # its path, to run the tests there and not in Chromium
KEY, MARKUP = "a key", "<b>x</b>"
SMALL = {"forest": {"n_trees": 5}, "tuning": {"auto": False}}
chromium_only = pytest.mark.skipif(bool(FIREFOX), reason="Playwright can do this only in Chromium.")


def rows(n, start=0):
    """Of the classes "low" and "high", in the batches 0 to 3."""
    return [
        {
            "id": f"r{i}",
            "features": {"size": i % 2 * 100 + i, MARKUP: ("red", "blue")[i % 2]},
            "label": ("low", "high")[i % 2],
            "metadata": {"batch": i % 4},
        }
        for i in range(start, start + n)
    ]


def labels(client, model):
    return {each["id"]: each["label"] for each in client.samples(model)}


def control(where, name):
    return where.get_by_role("button", name=name, exact=True)


def press(where, name):
    control(where, name).click()


def confirm(page, name):
    dialog = page.locator("dialog").last
    press(dialog, name)
    page.locator("dialog").first.wait_for(state="detached")


def tab(page, name):
    page.locator(".tabs").get_by_role("link", name=name).click()
    page.locator(".tabs [aria-current]", has_text=name).wait_for()


def idle(page):
    """Until no action runs."""
    page.locator("fieldset:disabled").first.wait_for(state="detached")


def second_click(page, locator):
    """The second half of a double click, which here comes after the first half's action has ended."""
    locator.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    idle(page)


def has_picture(image):
    image.page.wait_for_function("image => image.naturalWidth > 0", arg=image.element_handle())
    return True


def warns_on_leaving(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


@contextmanager
def held(page, pattern, but_first=0):
    """Requests wait in the yielded list, and go on at the end."""
    seen, waiting = [], []

    def hold(route):
        seen.append(route)
        return waiting.append(route) if len(seen) > but_first and waiting is not None else route.continue_()

    page.route(pattern, hold)
    yield waiting
    routes, waiting = waiting, None
    for route in routes:
        route.continue_()
