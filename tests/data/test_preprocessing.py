"""Calendars, footers and windows: what a model learns about its inputs themselves."""

import datetime
import json

import numpy as np
import pytest
from parts import file_bytes
from PIL import Image

from liveforest.clients.bodies import as_items
from liveforest.data.cells.calendars import calendar_of
from liveforest.data.cells.reading import Column, read_cell
from liveforest.data.images.files import KEPT_SIDE, decode_deep, decode_image, for_browsers, shrink
from liveforest.data.images.windows import Window, band_of, fitted_window
from liveforest.data.samples.items import parse_samples
from liveforest.data.schemas.footers import Outline, footer_changes, without_footers
from liveforest.data.schemas.schema import Schema
from liveforest.data.schemas.upgrades import stored_schema
from liveforest.data.tables.columns import read_column
from liveforest.model.admission import grown_schema
from liveforest.spec import ModelSpec

LEGAL = "This mail is for its addressee alone. If that is not you, delete it.\nWe accept no liability for what it says."


def samples_of(*rows):
    return parse_samples([{"features": row, "label": "a"} for row in rows])


def grown(schema, *rows):
    return grown_schema("m", ModelSpec(), schema, samples_of(*rows))


def features(schema, row):
    return schema.columns.features(samples_of(row))[0]


def test_the_calendar_agrees_with_pythons():
    seconds = np.random.default_rng(0).integers(-(2**32), 2**33, 200).astype(float)
    times = [datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=each) for each in seconds]
    expected = [[t.hour + t.minute / 60 + t.second / 3600, t.weekday(), t.day, t.month] for t in times]
    np.testing.assert_allclose(calendar_of(np.r_[seconds, np.nan]), [*expected, [np.nan] * 4])


def test_a_time_is_in_its_own_zone_once_the_column_has_learnt_any_but_utc():
    in_utc = grown(Schema(), {"at": "2024-03-04 09:00 UTC"})
    local = grown(in_utc, {"at": "2024-03-04 09:00+01:00"})
    assert features(in_utc, {"at": "2024-03-04 21:30 EST"})[1:].tolist() == [2.5, 1, 5, 3]
    assert features(local, {"at": "2024-03-04 21:30 EST"})[1:].tolist() == [21.5, 0, 4, 3]
    assert features(local, {"at": "2024-07-01 09:00 Europe/Berlin"})[1] == 9
    assert (features(local, {"at": "2024-03-04 09:00 UTC"}) == features(in_utc, {"at": "2024-03-04T09:00Z"})).all()


def test_a_zone_gets_through_a_table_and_through_python():
    assert read_column(Column("date"), ["31/01/2024 23:00 EST"])[0] == ["2024-01-31T23:00:00-05:00"]
    time = datetime.datetime(2024, 1, 31, 23, tzinfo=datetime.timezone(datetime.timedelta(hours=-5)))
    row = as_items([{"features": {"at": time}}])[0]["features"]
    assert features(grown(Schema(), row), row).tolist() == [time.timestamp(), 23, 2, 31, 1]
    assert read_cell(Column("number"), row["at"]) == time.timestamp()


def test_older_rows_are_only_shorter_when_a_column_turns_out_to_hold_dates():
    first = grown(Schema(), row := {"at": "2024-03-04", "due": None, "n": 7})
    later = grown(grown(first, row | {"z": 1}), row | {"due": "2024-05-06"})
    np.testing.assert_equal(features(later, row)[: first.columns.width], features(first, row))
    names = np.array(later.columns.names)[later.columns.feature_columns()].tolist()
    assert names == ["n", "at", "due", *["at"] * 4, "z", *["due"] * 4]
    np.testing.assert_equal(
        later.columns.without_calendars(features(later, row)), later.columns.rows(samples_of(row))[0]
    )


def test_a_model_of_an_earlier_release_keeps_its_features():
    stored = {"columns": ["at"], "named": True, "labels": ["a"], "types": {"at": ["date"]}, "version": 3}
    schema = grown(stored_schema(stored), {"at": "2024-03-04 09:00+01:00", "due": "2024-05-06"})
    schema = stored_schema(json.loads(json.dumps(schema.as_document())))
    assert (schema.columns.width, schema.preprocessing.is_on) == (2, False)


def changes(texts, known=frozenset()):
    return footer_changes([Outline.of(text, labels) for text, labels in texts], known)


@pytest.mark.parametrize(
    "footer", [f"\n\n{LEGAL}", f" {LEGAL}", "\nSent from my phone", "\n请勿回复。本邮件由系统发出。"]
)
def test_a_footer_is_found_and_left_out(footer):
    found = changes((f"Question {i}?{footer}", "ab"[i % 2]) for i in range(4)).added
    assert without_footers(f"First.\nSecond.{footer}", found) == "First.\nSecond."
    assert without_footers(footer, found) == footer


@pytest.mark.parametrize(
    "texts",
    [
        [(f"{LEGAL} Case {i}.", "a" if i else "b") for i in range(20)] + [(f"Other {i}", "b") for i in range(20)],
        [("It is broken. Please help.", "abc"[i % 3]) for i in range(12)],
        [("It is broken.", "a")] + [(f"It is broken. Case {i}.", "abc"[i % 3]) for i in range(12)],
        [(f"It is broken. Case {i}.", ["broken", "bc"[i % 2]]) for i in range(12)],
    ],
    ids=["within one class but for a slip", "repeated", "a message by itself", "with one of several labels"],
)
def test_other_text_that_recurs_keeps_its_meaning(texts):
    assert not changes(texts).added


def test_a_passage_that_a_slip_made_a_footer_gets_its_meaning_back():
    texts = [(f"Case {i}. {LEGAL}", "a" if i else "b") for i in range(30)]
    known = changes(texts[:2]).added
    assert len(known) == 3
    assert changes(texts + [(f"Other {i}", "b") for i in range(30)], known).dropped == known


def test_a_band_leaves_out_what_is_no_reading():
    values = np.random.default_rng(0).uniform(290, 300, (100, 100)).astype(np.float32)
    values[:20], values[50, :4] = -9999, [np.nan, np.inf, 1e9, 1e9]
    assert band_of(Image.fromarray(values)) == pytest.approx((290, 300), abs=0.1)
    values[60, :4] = 1e8  # as a tiny defect, or hot pixels
    assert band_of(Image.fromarray(values)) == pytest.approx((290, 330), abs=0.5)
    assert band_of(Image.fromarray(values * np.nan)) is None


def test_a_window_follows_many_images_and_not_a_stray_one():
    usual = [Window(100, 200)] * 10
    window = fitted_window(None, usual, may_narrow=False)
    assert fitted_window(window, [*usual, Window(0, 65535), Window(90, 210)], may_narrow=False) == window == (95, 205)
    assert fitted_window(window, [Window(300, 400)] * 10, may_narrow=False) == (95, 405)
    assert fitted_window(Window(0, 65535), usual, may_narrow=True) == window


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i4", "<f4"])
def test_a_large_deep_image_is_kept_with_its_values(dtype):
    values = np.tile(np.linspace(29000, 29100, 300), (300, 1))
    values[:31] = 0
    file = file_bytes(Image.fromarray(values.astype(dtype)), "TIFF")
    kept = decode_deep(shrink(file, decode_deep(file, None)), None)
    assert (kept.size, band_of(kept)) == ((KEPT_SIDE, KEPT_SIDE), pytest.approx((29000, 29100), abs=2.5))


def test_a_deep_image_can_be_seen_before_its_model_has_a_window():
    file = file_bytes(Image.fromarray(np.tile(np.arange(29000, 29100, dtype=np.uint16), (8, 1))))
    assert np.ptp(np.asarray(decode_image(for_browsers(file, {})[0]))) > 200
