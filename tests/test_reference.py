"""The reference pages that are generated from the code are up to date."""

import runpy

import pytest
from processes import ROOT


@pytest.fixture(scope="module")
def pages():
    return runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]()


@pytest.mark.parametrize("name", ["settings.md", "commands.md", "routes.md", "options.md"])
def test_the_generated_page_is_up_to_date(pages, name):
    written = (ROOT / "docs/reference" / name).read_text(encoding="utf-8")
    assert written == pages[name], f"docs/reference/{name} is out of date. Run `make docs`."
