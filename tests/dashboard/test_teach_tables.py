"""Dropping tables."""

import datetime
import json

import openpyxl
from playwright.sync_api import expect
from processes import wait_until

from .pages import MARKUP, confirm, control, idle, press, tab


def drop(page, path, lines=None):
    if lines:
        path.write_text("\n".join(lines))
    idle(page)
    page.get_by_label("Files").set_input_files(path)


def wait_for_rows(client, model, n):
    return wait_until(lambda: (status := client.status(model))["samples_learned"] == n and status)


def test_types_are_picked_and_bad_rows_skipped_and_a_second_table_is_compared(visit, client, model, tmp_path):
    kinds = ["Cat", "dog", "cat", "cat"]
    lines = [f"Kind;row_id;zip;{MARKUP}", *(f"{kinds[i % 4]};{i};{10 + i % 3};{i},5" for i in range(40)), ";40;10;1"]
    page = visit(f"models/{model}/teach", "camera")
    page.get_by_label("Metadata").fill("batch=1")
    drop(page, tmp_path / "pets.csv", lines)
    page.get_by_label("Label column").select_option("Kind")
    expect(page.get_by_label("Type of row_id")).to_have_value("ignored")
    page.get_by_label("Type of row_id").select_option("number")
    expect(page.get_by_text("'row_id' counts the rows")).to_be_visible()
    press(page, "Use “cat” for both")
    page.get_by_label("Type of zip").select_option("category")
    idle(page)
    expect(page.get_by_text("Line 42: The label is empty")).to_be_visible()
    press(page, "Send 40 rows")
    expect(page.locator("#upload")).to_be_hidden()
    page.get_by_label("Skip this row").check()
    press(page, "Send 40 rows")
    status = wait_for_rows(client, model, 40)
    assert status["columns"] == {"row_id": "number", "zip": "category", MARKUP: "number"}
    assert status["classes"] == ["cat", "dog"]

    page.get_by_label("Metadata").fill("batch=2")
    drop(page, tmp_path / "pets.csv", [*lines[:-1], "dog" + lines[-1]])
    press(page, "Use “cat” for both")
    expect(page.get_by_label("Label column")).to_have_value("Kind")
    expect(page.get_by_label("Type of zip")).to_be_disabled()
    press(page, "Send 41 rows")
    assert wait_for_rows(client, model, 41)["classes"] == ["cat", "dog"]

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
    expect(page.locator(".caution")).to_contain_text("the label looks like a quantity")
    expect(page.locator(".caution")).not_to_contain_text("--")
    expect(page.get_by_label("Type of day")).to_have_value("date")
    expect(control(page, "Send")).to_be_disabled()
    press(page, "They are classes")
    press(page, "Send 30 rows")
    assert wait_for_rows(client, model, 30)["columns"] == {"day": "date"}


def test_a_table_that_comes_again_is_compared_and_keeps_its_merge_and_can_be_deleted(visit, client, model, tmp_path):
    def row(i):
        return f"{i * 37 % 101},{i * 13 % 47}.5,{'abcde'[i % 5]},{'Cat' if i == 0 else ('cat', 'dog')[i % 2]}"

    header, lines = "grams,cm,shop,label", [row(i) for i in range(30)]
    page = visit(f"models/{model}/teach")
    drop(page, tmp_path / "a, b.csv", [header, *lines])
    press(page, "Use “cat” for both")
    press(page, "Send 30 rows")
    expect(page.locator("#upload")).to_contain_text("30 new, 0 changed, 0 known")

    lines[5] = lines[5].replace(".5,", ".75,")
    drop(page, tmp_path / "a, b.csv", [header, *lines[-2::-1]])
    expect(page.get_by_text("0 new, 1 changed, 28 known")).to_be_visible()
    expect(page.get_by_text("“Cat” is an old name, and is learnt as “cat”")).to_be_visible()
    page.get_by_label("Delete the 1 row").check()
    press(page, "Send 29 rows")
    expect(page.locator("#upload")).to_contain_text("Deleted 1 absent row")
    assert wait_for_rows(client, model, 29)["classes"] == ["cat", "dog"]

    client.push(model, {"id": "other", "features": {"grams": 1}, "label": "cat"}, wait=True)
    tab(page, "Samples")
    page.get_by_label("File").select_option(label="a, b.csv (29)")
    press(page, "Delete all of these")
    confirm(page, "Delete")
    assert [each["id"] for each in client.samples(model)] == ["other"]


def test_the_preview_asks_what_is_open_and_shows_what_it_understood(visit, client, model, tmp_path):
    lines = [
        f"{1 + i % 12}/{1 + i // 12}/2021,{i % 7},{100 + i % 9}.900 €,{'xy'[i % 2]},{'ab'[i % 2]}" for i in range(24)
    ]
    page = visit(f"models/{model}/teach")
    drop(page, tmp_path / "open.csv", ["day,n,price,code,label", *lines])
    for answer in ("Comma, as in 1.234,5", "Day first", "No, ignore it"):
        expect(control(page, answer)).to_be_visible()
        expect(page.locator(".caution")).not_to_contain_text("--")
        press(page, answer)
    expect(control(page, "Send 24 rows")).to_be_visible()
    cells = page.locator(".preview tbody tr").nth(1).locator("td > .wrap")
    expect(cells).to_have_text(["2021-01-02", "1", "101900", "y", "b"])
    press(page, "Send 24 rows")
    assert wait_for_rows(client, model, 24)["columns"]["code"] == "ignored"
    assert client.sample(model, client.samples(model)[-2]["id"])["features"]["price"] == 101900


def test_lists_of_labels_are_kept(visit, client, model, tmp_path):
    tags = [["joy", "love"], ["joy"], [], ["Joy", "fear"]]
    page = visit(f"models/{model}/teach")
    drop(page, tmp_path / "tags.jsonl", [json.dumps({"n": i * i, "tags": each}) for i, each in enumerate(tags)])
    press(page, "Use “joy” for both")
    press(page, "Send 4 rows")
    assert wait_for_rows(client, model, 4)["task"] == "multilabel"
    assert sorted(each["label"] for each in client.samples(model)) == [[], ["fear", "joy"], ["joy"], ["joy", "love"]]


def test_the_label_is_not_taken_for_sentences_or_an_empty_column_and_rows_keep_their_lines(
    visit, client, model, tmp_path
):
    lines = ["team,message,note", *(f"{'ab'[i % 2]},please see to it{i}," for i in range(6))]
    page = visit(f"models/{model}/teach")
    drop(page, tmp_path / "t.csv", lines)
    expect(page.get_by_label("Label column")).to_have_value("team")
    page.get_by_label("Type of message").select_option("category")
    press(page, "Send 6 rows")
    wait_for_rows(client, model, 6)
    tab(page, "Samples")
    expect(page.locator("tr", has_text="see to it2")).to_contain_text("t.csv, line 4")
