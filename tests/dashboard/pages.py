"""What the dashboard's tests have in common."""

import io
import os
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from axe_playwright_python.sync_playwright import Axe

FIREFOX = os.environ.get("FIREFOX")  # its path, to run the tests there and not in Chromium
KEY, MARKUP = "a key", "<b>x</b>"
SMALL = {"forest": {"n_trees": 5}, "tuning": {"auto": False}}
chromium_only = pytest.mark.skipif(bool(FIREFOX), reason="Playwright can hand folders only to Chromium.")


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


def check_page(page):
    """All of its text can be read in a phone, a tablet and a laptop, and axe finds nothing."""
    for width in (390, 800, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        faults = page.evaluate(Path(__file__).with_name("unreadable.js").read_text())
        assert not faults, f"at {width} pixels: {faults}"
    assert not (report := Axe().run(page)).violations_count, report.generate_report()


def second_click(page, locator):
    """The second half of a double click, which here comes after the first half's action has ended."""
    if FIREFOX:  # Playwright passes no click count to it.
        locator.dispatch_event("click", {"detail": 2})
    else:
        locator.hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
    idle(page)


CATCH_DOWNLOAD = """() => {
  const blobs = new Map(), create = URL.createObjectURL;
  URL.createObjectURL = (blob) => { const url = create(blob); blobs.set(url, blob); return url; };
  window.caught = new Promise((resolve) => (HTMLAnchorElement.prototype.click = async function () {
    resolve([this.download, [...new Uint8Array(await blobs.get(this.href).arrayBuffer())]]);
  }));
}"""


@contextmanager
def downloading(page):
    """What it yields then has the file's `name`, and the `file`."""
    saved = SimpleNamespace()
    if FIREFOX:  # Playwright gets no downloads from it, so the file is taken as the page hands it over.
        page.evaluate(CATCH_DOWNLOAD)
        yield saved
        saved.name, data = page.evaluate("window.caught")
        saved.file = io.BytesIO(bytes(data))
    else:
        with page.expect_download() as download:
            yield saved
        saved.name, saved.file = download.value.suggested_filename, download.value.path()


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
