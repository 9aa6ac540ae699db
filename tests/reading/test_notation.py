from datetime import datetime

import pytest

from imrelm.data.spelling import category_key, read_number
from imrelm.reading.notation import kind_of, read_date


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("3504.", ".", 3504),
        ("-1.5E3", ".", -1500),
        (",5", ",", 0.5),
        ("1,234,567.5", ".", 1234567.5),
        ("12,34,567", ".", 1234567),
        ("1.234,5", ",", 1234.5),
        ("1\u202f234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("12,5 %", ",", 0.125),
        ("-$1,200", ".", -1200),
        ("3,5 €", ",", 3.5),
        ("(1,200.50)", ".", -1200.5),
        ("$(1,200.50)", ".", -1200.5),
        ("$ -", ".", 0),
        ("-   €", ",", 0),
        ("-", ".", None),
        ("12.5-", ".", -12.5),
        ("−７", ".", -7),
        ("1,5", ".", None),
        ("0,123", ".", None),
        ("1.5", ",", None),
    ],
)
def test_numbers(text, mark, value):
    assert read_number(text, mark) == value


@pytest.mark.parametrize(
    ("text", "order", "moment"),
    [
        ("2024-01-31", "dmy", "2024-01-31"),
        ("2024/1/31", "dmy", "2024-01-31"),
        ("01/02/2024", "dmy", "2024-02-01"),
        ("01/02/24", "mdy", "2024-01-02"),
        ("31.01.2024 6:30", "dmy", "2024-01-31 06:30"),
        ("31JAN2024:06:30:15", "mdy", "2024-01-31 06:30:15"),
        ("20240131T063015+0100", "mdy", "2024-01-31 05:30:15"),
        ("2024-01-31_06-30-15", "mdy", "2024-01-31 06:30:15"),
        ("2024-01-31-06.30.15.500000", "mdy", "2024-01-31 06:30:15.5"),
        ("31-Jan-99", "mdy", "1999-01-31"),
        ("September 3rd, 2024", "dmy", "2024-09-03"),
        ("1/31/2024 12:15:30 AM", "mdy", "2024-01-31 00:15:30"),
        ("2024-01-31T12:00:00.5Z", "dmy", "2024-01-31 12:00:00.5"),
        ("2024-01-31 01:00:00+02:00", "dmy", "2024-01-30 23:00"),
        ("2024-03-31 01:00:00 CET", "dmy", "2024-03-31 00:00"),
        ("2024-03-31 03:00:00 CEST", "dmy", "2024-03-31 01:00"),
        ("2024-01-31T01:00+01:00[Europe/Paris]", "dmy", "2024-01-31"),
        ("Wed, 31 Jan 2024 1:00 PM EST", "dmy", "2024-01-31 18:00"),
    ],
)
def test_dates(text, order, moment):
    seconds = (datetime.fromisoformat(moment) - datetime(1970, 1, 1)).total_seconds()
    assert read_date(text, order) == pytest.approx(seconds / 86400, abs=1e-9)


@pytest.mark.parametrize(
    "text", ["1_000", "10-20", "1.2.10", "<0", "4+", "2024-02-30", "3 cats 20", "-", "10²", "yes"]
)
def test_lookalikes_are_text(text):
    assert kind_of(text) == "category"


@pytest.mark.parametrize(
    "spellings",
    [
        ("3", "3.0", "3,0", "003", "+3", "3e0"),
        ("0", "-0.0"),
        ("1e-05", "0.00001"),
        ("TRUE", "True"),
        ("New  York", "new\xa0york "),
        ("Köln", "Ko\u0308ln"),
        ("2024-01-31", "2024-01-31 00:00:00", "2024-01-31T00:00:00Z"),
    ],
)
def test_spellings_share_a_key(spellings):
    assert len(set(map(category_key, spellings))) == 1


@pytest.mark.parametrize("pair", [("1,000", "1"), ("10", "1"), ("9" * 40, "9" * 39 + "8")])
def test_different_codes_keep_apart(pair):
    assert category_key(pair[0]) != category_key(pair[1])


def test_serial_numbers_are_not_times():
    assert {kind_of(text) for text in ("20240131-0012", "20240131-000123")} == {"category"}


def test_a_long_run_of_digits_is_text():
    text = "1" * 100_000 + "x"  # Backtracking would take many minutes.
    assert kind_of(text) == "category" and category_key(text) == text
