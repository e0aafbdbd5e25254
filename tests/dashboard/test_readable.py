"""Every page can be read at every width, with long names and many of them, and passes axe's checks."""

import numpy as np
import pytest
from playwright.sync_api import expect

from .pages import SMALL, check_page, idle, press, tab

NAMES = [f"balance_not_updated_after_cheque_or_cash_deposit_{i}"[i % 30 :] for i in range(77)]
TAGS = [f"disappointment {i}" for i in range(28)]
TICKET = "I was charged twice for one payment at the shop, and the money has not come back after {} days."


def wide_rows(n):
    cells = np.random.default_rng(0).normal(1000, 200, (n, 30)).round(2).tolist()
    return [{"features": {f"measurement_{j}_of_the_line": cell for j, cell in enumerate(row)}} for row in cells]


def visit_tabs(page, *names):
    for name in names:
        tab(page, name)
        idle(page)
        if name == "Predict":
            press(page, "Fill in a sample")
            press(page, "Predict")
        page.locator({"Predict": ".verdict", "Review": "#reviewed"}.get(name, "main .card")).first.wait_for()
        check_page(page)


def test_a_wide_table_of_many_classes_among_many_models(visit, client, model):
    client.push(model, [row | {"label": NAMES[i % 77]} for i, row in enumerate(wide_rows(240))], wait=True)
    client.push_unlabelled(model, wide_rows(245)[240:], wait=True)
    for name in (others := [f"line-{i}-camera-left-of-the-press" for i in range(20)]):
        client.create(name)
    page = visit("new")
    check_page(page)
    page.goto(f"/#/models/{model}")
    visit_tabs(page, "Overview", "Predict", "Review", "Samples", "Tuning")
    tab(page, "Overview")
    expect(page.get_by_text("The 20 pairs most confused")).to_be_visible()
    scrolled = page.locator(".classes .scroll")
    scrolled.evaluate("node => (node.scrollTop = 500)")
    client.push(model, wide_rows(1)[0] | {"label": "zebra"}, wait=True)
    expect(scrolled).to_contain_text("zebra")
    assert scrolled.evaluate("node => node.scrollTop") == 500

    page.locator("h1").evaluate("node => Object.assign(node.style, {width: '9px', height: '9px', overflow: 'hidden'})")
    with pytest.raises(AssertionError, match="cut off"):
        check_page(page)
    for name in others:
        client.delete(name)


def test_texts_with_many_tags(visit, client, model, tmp_path):
    client.create(model, task="multilabel", **SMALL)
    samples = [{"text": TICKET.format(i), "label": TAGS[i : i + 3]} for i in range(28)]
    client.push(model, samples, wait=True)
    client.predict(model, TICKET.format(99), id="w")
    page = visit(f"models/{model}/teach")
    (tmp_path / "more.csv").write_text(f'text,label\n"{TICKET.format(50)}",{TAGS[0]}')
    page.get_by_label("Files").set_input_files(tmp_path / "more.csv")
    expect(page.locator(".preview")).to_contain_text(TICKET.format(50))
    check_page(page)
    visit_tabs(page, "Overview", "Review", "Samples")
