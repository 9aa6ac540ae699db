from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from imrelm.data.dialect import Dialect
from imrelm.data.spelling import category_key
from imrelm.errors import InputError
from imrelm.reading.files import open_table
from imrelm.reading.frames import FrameTable, is_frame
from imrelm.reading.layouts import flattened
from imrelm.reading.options import ReadOptions

from .reading import open_text, read, write_book

LIBRARIES = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(),
    "pandas, nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_dtype_with_a_gap(library):
    columns = {
        "int": ([3, None], "number", 3),
        "float": ([0.5, None], "number", 0.5),
        "decimal": ([Decimal("1.25"), None], "number", 1.25),
        "duration": ([timedelta(minutes=1), None], "number", 60),
        "bool": ([True, None], "category", "True"),
        "text": ([" x ", None], "category", "x"),
        "numerals": (["1,5", "n/a"], "number", 1.5),
        "levels": (pa.array(["3", None]).dictionary_encode(), "category", "3"),
        "day": ([date(1970, 1, 2), None], "date", 1),
        "time": ([datetime(1970, 1, 1, 12), None], "date", 0.5),
        "zoned": (
            pa.array([datetime(1970, 1, 2, tzinfo=UTC), None], pa.timestamp("us", "Asia/Tokyo")),
            "date",
            1,
        ),
        "empty": ([None, None], "number", None),
    }
    frame = LIBRARIES[library](pa.table({name: case[0] for name, case in columns.items()}))
    table = FrameTable(frame)
    assert is_frame(frame)
    assert table.kinds(table.names) == {name: case[1] for name, case in columns.items()}
    assert read(table) == {name: [case[2], None] for name, case in columns.items()}
    assert not list(FrameTable(frame[:0]).blocks(table.kinds(table.names)))


def test_what_is_not_a_frame():
    assert not any(map(is_frame, [np.eye(2), [[1]], {"a": [1]}, pd.Series([1]), pl.LazyFrame()]))


@pytest.mark.filterwarnings("ignore:Read .c. as categories")
def test_pandas_oddities():
    frame = pd.DataFrame(
        {0: pd.Categorical([1, None, 2]), ("a", 1): [1, "2.5", pd.NA], "c": [1, True, pd.NaT]}
    ).set_axis([7, 7, 3])
    assert read(FrameTable(frame)) == {
        "0": ["1", None, "2"],
        "('a', 1)": [1, 2.5, None],
        "c": ["1", "True", None],
    }
    with pytest.raises(InputError, match="several columns"):
        FrameTable(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_the_widest_whole_numbers_of_polars():
    assert read(FrameTable(pl.DataFrame({"a": [1, 2]}, {"a": pl.Int128}))) == {"a": [1, 2]}


@pytest.mark.parametrize("dtype", [object, str])
def test_arrays(dtype):
    table = FrameTable(np.array([[1.5, "x"], [np.nan, "y"]], dtype))
    assert read(table) == {"1": [1.5, None], "2": ["x", "y"]}


def test_a_long_frame_keeps_its_order():
    frame = pd.DataFrame({"a": np.arange(70_000)}, index=np.arange(70_000.0)[::-1])
    assert read(FrameTable(frame))["a"] == list(range(70_000))


@pytest.mark.parametrize("cell", ["oops", np.inf])
def test_messages_name_the_row_and_no_flag(cell):
    with pytest.raises(InputError, match=f"row 4, column 'a': '{cell}'") as error:
        read(FrameTable(pd.DataFrame({"a": [1, 2, 3, 4, cell]})))
    assert "--" not in str(error.value)


def test_a_category_has_one_key_from_every_source(tmp_path):
    row = {"int": 3, "float": 2.5, "whole": 3.0, "ok": True, "day": datetime(2024, 1, 31)}
    arrow = pa.Table.from_pylist([row])
    pq.write_table(arrow, tmp_path / "a.parquet")
    book = write_book(tmp_path / "a.xlsx", Data=[list(row), list(row.values())])
    tables = [
        open_text(tmp_path, ";".join(row) + "\n3,0;2,50;3;TRUE;2024-01-31\n"),
        open_table(str(tmp_path / "a.parquet"), ReadOptions()),
        open_table(book, ReadOptions()),
        *(FrameTable(convert(arrow)) for convert in LIBRARIES.values()),
    ]
    for table in tables:
        texts = read(table, dict.fromkeys(row, "category")).values()
        assert [category_key(text) for [text] in texts] == ["3", "2.5", "3", "true", "2024-01-31"]
        assert read(table, {"ok": "number"}) == {"ok": [1]}


def test_masked_fields_are_gaps():
    records = np.genfromtxt(["a,b", "1,2.5", ",3"], None, delimiter=",", names=True, usemask=True)
    assert read(FrameTable(records)) == {"a": [1, None], "b": [2.5, 3]}


def test_an_empty_list_is_a_gap_even_in_the_first_row(tmp_path):
    table, path = pa.table({"nir": [[], [1.0, 2.0]]}), str(tmp_path / "t.parquet")
    pq.write_table(table, path)
    for opened in flattened(FrameTable(table)), open_table(path, ReadOptions()):
        assert read(opened) == {"nir[0]": [None, 1], "nir[1]": [None, 2]}


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_duration_is_in_seconds_in_a_file_and_a_frame(tmp_path, library, unit):
    wait, kind = timedelta(seconds=90), pa.duration(unit)
    record = pa.struct([("n", pa.int64()), ('a "wait"', kind)])
    columns = {
        "record": pa.array([(7, wait), None], record),
        "wait": pa.array([wait, None], kind),
        "list": pa.array([[wait], None], pa.list_(kind)),
        "bytes": ["café".encode(), None],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    found = read(open_table(str(path), ReadOptions()))
    assert list(found.values()) == [[cell, None] for cell in (7, 90, 90, 90, "café")]
    if library.startswith("pandas") and library != "pandas on arrow":
        del columns["record"]  # pandas turns nanoseconds inside a record into bare integers.
    frame = read(flattened(FrameTable(LIBRARIES[library](pa.table(columns)))))
    assert frame.items() <= found.items()


def test_the_durations_of_polars_and_numpy_are_in_seconds(tmp_path):
    waits = np.array([90, "NaT"], "m8[s]").astype("m8[ns]")
    pl.DataFrame({"1": waits}).write_parquet(path := tmp_path / "a.parquet")
    for table in open_table(str(path), ReadOptions()), FrameTable(waits[:, None]):
        assert read(table) == {"1": [90, None]}
    older = ReadOptions(dialect=Dialect(as_stored=True))
    assert read(open_table(str(path), older)) == {"1": [90e9, None]}


def test_a_column_of_lists_hides_no_note_on_the_others(tmp_path):
    columns = {"wait": pa.array([90], pa.duration("s")), "nir": [[1.0, 2.0]]}
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    table = open_table(str(path), ReadOptions(dialect=Dialect(as_stored=True)))
    assert table.names == ("wait", "nir[0]", "nir[1]")
    assert "Read 'wait' in the file's own unit" in table.notes[0]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Helsinki", "+02:00"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_zoned_times_need_no_database_of_zones(monkeypatch, library, zone):
    """Arrow has none on Windows. Here the functions that consult it are taken away."""
    zone = "UTC" if library == "polars" and zone == "+02:00" else zone
    times = pa.array([1_700_000_000_123_456_000, None], pa.timestamp("ns", zone))
    frame = LIBRARIES[library](pa.table({"t": times}))
    for name in "local_timestamp", "assume_timezone", "strftime":
        monkeypatch.delattr(f"pyarrow.compute.{name}")
    assert read(FrameTable(frame)) == {"t": [1_700_000_000_123_456 / 86_400e6, None]}


@pytest.mark.filterwarnings("ignore:.*gaps")
@pytest.mark.parametrize("dtype", ["category", "string"])
@pytest.mark.parametrize("rows", [1, 6, 300])
def test_coded_columns_of_pandas_read_as_their_cells(dtype, rows):
    cells = [" a", None, "NA", "b", "1.0", *(f"level {i}" for i in range(400))]
    whole = pd.DataFrame({"x": pd.Series(cells, dtype=dtype)})
    for start in 0, 1:
        read = []
        for frame in whole[start : start + rows], whole[start : start + rows].astype(object):
            table = FrameTable(frame)
            table.literal.add("x")
            (block,) = table.blocks({"x": "category"}, ["x"])
            read.append((block.columns["x"].tolist(), block.verbatim["x"].tolist()))
        assert read[0] == read[1]
        assert read[0][1] == [cell or "" for cell in cells[start : start + rows]]


@pytest.mark.parametrize("rows", [1, 300])
def test_floats_keep_their_places_among_other_columns(rows):
    frame = pd.DataFrame(np.random.default_rng(0).random((rows, 5)), columns=list("abcde"))
    frame.insert(2, "whole", np.arange(rows))
    (block,) = FrameTable(frame).blocks(dict.fromkeys(frame, "number"))
    assert {name: own.tolist() for name, own in block.columns.items()} == frame.to_dict("list")
