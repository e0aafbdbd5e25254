"""Dropping tables."""

import datetime

import openpyxl
from playwright.sync_api import expect
from processes import wait_until

from .pages import MARKUP, control, idle, press, tab


def drop(page, path, lines=None):
    if lines:
        path.write_text("\n".join(lines))
    idle(page)
    page.get_by_label("Files").set_input_files(path)


def wait_for_rows(client, model, n):
    return wait_until(lambda: (status := client.status(model))["samples_learned"] == n and status)


def test_types_are_picked_and_bad_rows_skipped_and_a_second_table_is_compared(visit, client, model, tmp_path):
    kinds = ["cat", "dog", "Cat", "dog"]
    lines = [f"Kind;row_id;zip;{MARKUP}", *(f"{kinds[i % 4]};{i};{10 + i % 3};{i},5" for i in range(40)), ";40;10;1"]
    page = visit(f"models/{model}/teach", "camera")
    page.get_by_label("Metadata").fill("batch=1")
    drop(page, tmp_path / "pets.csv", lines)
    page.get_by_label("Label column").select_option("Kind")
    expect(page.get_by_label("Type of row_id")).to_have_value("ignored")
    page.get_by_label("Type of row_id").select_option("number")
    expect(page.get_by_text("'row_id' counts the rows")).to_be_visible()
    page.get_by_label("Type of zip").select_option("category")
    idle(page)
    press(page, "Use “cat” for both")
    expect(page.get_by_text("Line 42: The label is empty")).to_be_visible()
    press(page, "Send 40 rows")
    expect(page.locator("#upload")).to_be_hidden()
    page.get_by_label("Skip this row").check()
    press(page, "Send 40 rows")
    status = wait_for_rows(client, model, 40)
    assert status["columns"] == {"row_id": "number", "zip": "category", MARKUP: "number"}
    assert status["classes"] == ["cat", "dog"]

    page.get_by_label("Metadata").fill("batch=2")
    drop(page, tmp_path / "pets.csv", [*lines[:-1], "dog;41;11;2"])
    expect(page.get_by_text("has learnt another pets.csv")).to_be_visible()
    drop(page, tmp_path / "pets.csv", [*lines[:-1], "dog" + lines[-1]])
    expect(page.get_by_text("already has 40 of these 41 rows")).to_be_visible()
    expect(page.get_by_label("Label column")).to_have_value("Kind")
    expect(page.get_by_label("Type of zip")).to_be_disabled()
    press(page, "Send 41 rows")
    wait_for_rows(client, model, 41)
    assert len(client.samples(model, metadata={"batch": "2"})) == 1

    drop(page, tmp_path / "cars.csv", ["speed,make", "1,a", "2,b"])
    expect(page.get_by_text("came from the column Kind, which this table lacks")).to_be_visible()
    expect(control(page, "Send")).to_be_disabled()
    page.get_by_label("Label column").select_option("make")
    expect(page.get_by_text("It would add speed to the model")).to_be_visible()
    press(page, "Send 2 rows")
    expect(page.get_by_label("It belongs in this model")).to_be_focused()
    tab(page, "Overview")
    expect(page.get_by_text("'row_id' counts the rows")).to_be_visible()
    expect(page.locator(".card", has_text="the label is Kind")).to_contain_text("zipcategory")


def test_a_sheet_is_chosen_and_a_quantity_is_taken_for_classes_only_if_the_user_says_so(visit, client, model, tmp_path):
    book = openpyxl.Workbook()
    for row in (["note", "by"], ["see the next sheet", "me"]):
        book.active.append(row)
    sales = book.create_sheet(MARKUP.replace("/", ""))
    for row in (["day", "price"], *([datetime.date(2024, 1, i), 7.31 * i] for i in range(1, 31))):
        sales.append(row)
    book.save(tmp_path / "book.xlsx")
    page = visit(f"models/{model}/teach")
    (tmp_path / "quote.csv").write_text('a,label\n1,"x\n2,y')
    drop(page, tmp_path / "quote.csv")
    expect(page.get_by_role("alert")).to_contain_text("quote.csv, line 2: a quote opens here")
    drop(page, tmp_path / "book.xlsx")
    page.get_by_label("Sheet").select_option(sales.title)
    expect(page.get_by_role("alert")).to_contain_text("the label looks like a quantity")
    expect(page.get_by_role("alert")).not_to_contain_text("--")
    expect(page.get_by_label("Type of day")).to_have_value("date")
    expect(control(page, "Send")).to_be_disabled()
    page.get_by_label("These numbers are classes").check()
    press(page, "Send 30 rows")
    assert wait_for_rows(client, model, 30)["columns"] == {"day": "date"}
