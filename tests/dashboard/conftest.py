import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from liveforest.clients import Client
from liveforest.service.server import serving
from liveforest.settings import FAST_BACKBONE, Settings
from liveforest.store.formats.keys import Key, Keys, hash_of

from .pages import FIREFOX, KEY, MARKUP, SMALL, rows

PATIENCE_MS = 60_000
KEYS = {  # Each one's secret is its name.
    "camera": {"scopes": ["predict", "push"]},
    "reviewer": {"scopes": ["review"]},
    "slow": {"scopes": ["admin"], "rate_limit": 0.001},
    "slow too": {"scopes": ["admin"], "rate_limit": 0.001},
}
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
FLAGS += ["--disable-gpu", "--disable-software-rasterizer", "--process-per-site"]  # Tabs then open faster.
PREFERENCES = {
    "app.update.disabledForTesting": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def url(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    keys = {name: Key(sha256=hash_of(name.encode()), **rights) for name, rights in KEYS.items()}
    Keys(keys=keys).write(data / "keys.json")
    with serving(Settings(data=data, port=0, backbone=FAST_BACKBONE, api_key=KEY, keys_file=data / "keys.json")) as url:
        yield url


@pytest.fixture(scope="package")
def client(url):
    with Client(url, api_key=KEY) as client:
        yield client


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        if FIREFOX:
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=PREFERENCES
            )
        else:
            program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
            assert program, "Install Chromium, or give its path in CHROMIUM."
            yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture(scope="package")
def context(browser, url):
    """One for all tests, since each takes a while to make. All that the dashboard keeps, it keeps for one tab."""
    context = browser.new_context(base_url=url)
    context.set_default_timeout(PATIENCE_MS)
    context.new_page().goto("/")  # It keeps the process that the others share.
    return context


@pytest.fixture
def visit(context, url):
    """Opens a tab at a page, with a key. No tab may throw, reach another host, or make markup of a user's text."""
    pages, faults = [], []

    def visit(where, key=KEY):
        pages.append(page := context.new_page())
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda sent: sent.url.removeprefix("blob:").startswith(url) or faults.append(sent.url))
        if key:
            page.add_init_script(f"if (location.host) sessionStorage.setItem('key', {json.dumps(key)})")
        page.goto(f"/#/{where}")
        if key:
            page.get_by_role("button", name="Sign out").wait_for()
        return page

    yield visit
    for page in pages:
        faults += page.locator("b", has_text=re.compile("^x$")).all()
        page.close()
    assert not faults


@pytest.fixture
def model(client, request):
    """The name of a model that has no samples, and is this test's own."""
    name = request.node.originalname.removeprefix("test_")[:64]
    client.create(name, **SMALL)
    yield name
    client.delete(name)


@pytest.fixture
def taught(client, model):
    """That model, once it has learnt 20 rows."""
    client.create(model, columns={MARKUP: "category"})  # It tells the label.
    client.push(model, rows(20), wait=True)
    return model
