"""Tables with a row for each reading, and with the date and the clock apart."""

from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pytest

from imrelm.errors import DataWarning, InputError
from imrelm.reading.files import open_table
from imrelm.reading.layouts import arranged
from imrelm.reading.notation import read_date
from imrelm.reading.options import ReadOptions, TableLayout

from .reading import open_text, read, write_book

LONG = TableLayout(("t",), ("tag", "value"))
SPLIT = TableLayout(("day", "clock"))


def wide(folder, rows, results=(), **options):
    sep = options.get("sep", ",")
    text = "\n".join([sep.join(["t", "tag", "value"]), *rows.split()])
    return arranged(open_text(folder, text, layout=LONG, **options), results)


def test_slow_tags_are_held_but_results_and_recorded_gaps_are_not(tmp_path):
    rows = "0,a,1 1,b,5 2,y,9 60,a,2 120,a,3 121,b,Bad 180,a, 240,a,4 241,b,6"
    assert read(wide(tmp_path, rows, ["Y"], na=["Bad"])) == {
        "t": [2, 60, 121, 180, 241],
        "a": [1, 2, 3, None, 4],
        "b": [5, 5, None, None, 6],
        "y": [9, None, None, None, None],
    }


def test_values_are_held_from_one_chunk_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("imrelm.reading.long.chunk_rows", lambda width: 2)
    table = wide(tmp_path, "0,b,7 " + " ".join(f"{t},a,{t}" for t in range(5)))
    assert read(table) == {"t": [*range(5)], "b": [7] * 5, "a": [*range(5)]}


def test_a_status_word_among_numbers_names_its_tag_and_the_flag(tmp_path):
    with pytest.raises(InputError, match="row 5, column 'a': 'Bad' is not a number"):
        read(wide(tmp_path, "0,a,1 1,a,2 2,a,3 3,a,Bad"))


def test_tags_and_values_stay_text_whatever_they_spell(tmp_path):
    table = wide(tmp_path, """0;a')--;1,5 0;NA;"x""y" 0;TAG;'z 1;a')--;2,5""", sep=";")
    assert read(table) == {"t": [0, 1], "a')--": [1.5, 2.5], "NA": ['x"y'] * 2, "TAG": ["'z"] * 2}


def test_spellings_of_one_tag_are_merged_with_a_warning(tmp_path):
    with pytest.warns(DataWarning, match="Read 'FLOW' .* as the tag 'flow'"):
        assert read(wide(tmp_path, "0,flow,1 1,FLOW,2")) == {"t": [0, 1], "flow": [1, 2]}


def test_stored_numbers_keep_their_value_under_a_decimal_comma(tmp_path):
    pd.DataFrame({"t": [0, 1], "tag": "a", "value": [1.234, 1e-7]}).to_parquet(tmp_path / "a.pq")
    table = open_table(str(tmp_path / "a.pq"), ReadOptions(decimal=",", layout=LONG))
    assert read(arranged(table, ()))["a"] == [1.234, 1e-7]


def test_the_later_of_two_readings_at_one_time_is_kept(tmp_path):
    with pytest.warns(DataWarning, match="1 reading .* first in row 2"):
        assert read(wide(tmp_path, "0,a,1 0,a,2 1,a,3 1,a,3"))["a"] == [2, 3]


def test_a_tag_without_a_reading_is_a_column_of_gaps(tmp_path):
    table = wide(tmp_path, "0,a,1 1,a,2")
    with pytest.warns(DataWarning, match="no reading of 'b'"):
        table.complete(["t", "a", "b"], named=True)
    assert read(table, {"b": "number"}) == {"b": [None, None]}


@pytest.mark.parametrize("seed", range(4))
def test_each_row_holds_the_latest_values_as_of_its_time_and_loses_none(tmp_path, seed):
    rng = np.random.default_rng(seed)
    stamps = {tag: np.cumsum(rng.integers(1, 10**i, 200)) for i, tag in enumerate("abc", 1)}
    rows = [f"{t},{tag},{t}" for tag, times in stamps.items() for t in times]  # Value is time.
    found = read(wide(tmp_path, " ".join(rng.permutation(rows))))
    for tag, times in stamps.items():
        assert found[tag] == [max(times[times <= t], default=None) for t in found["t"]]
        assert set(found[tag]) >= set(times)


@pytest.mark.parametrize(
    ("day", "clock"),
    [
        (date(2024, 1, 31), time(18, 30)),
        (datetime(2024, 1, 31), datetime(1970, 1, 1, 18, 30)),
        ("1/31/2024 12:00:00 AM", "6:30 PM"),
        ("31 01 2024", "19:30:00+01:00"),
    ],
)
def test_a_date_and_a_clock_are_joined_however_they_are_stored(tmp_path, day, clock):
    pd.DataFrame({"day": [day], "clock": [clock]}).to_parquet(parquet := tmp_path / "a.pq")
    for path in str(parquet), write_book(tmp_path / "a.xlsx", one=[["day", "clock"], [day, clock]]):
        table = arranged(open_table(path, ReadOptions(layout=SPLIT)), ())
        found = read(table, {"day clock": "date"})["day clock"]
        assert found == pytest.approx([read_date("2024-01-31 18:30:00", "")], abs=1e-8)


@pytest.mark.parametrize("text", ["02 01 2024 00:10", "2. 1. 2024 0:10", "2024 01 02 00:10"])
def test_dates_may_be_written_with_spaces(tmp_path, text):
    found = read(open_text(tmp_path, f"when,x\n{text},1\n", dates="dmy"))["when"]
    assert found == [read_date("2024-01-02 00:10:00", "")]
