import gc
import io
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from imrelm.errors import DataWarning, InputError
from imrelm.reading.files import open_table
from imrelm.reading.options import ReadOptions

from .reading import lines, read, write_book

DEFAULTS = ReadOptions()


@pytest.mark.filterwarnings("ignore:Read .code. as categories")
def test_a_workbook_with_all_its_trimmings(tmp_path):
    rows = [
        [],
        [None, "Report"],
        [None, "when", "code", "size", "ok", 2024],
        [None, None, None, "[m]", None, "[EUR]"],
        [None, date(1970, 1, 2), 3.0, 1.5, True, 1],
        [],
        [None, datetime(1970, 1, 3, 12), "007", "2.5", False, "#DIV/0!"],
        [None, "1970-01-04", "x", 4, True, 3],
        [None, "Total", None, 8, None, 4],
    ]
    path = write_book(tmp_path / "book.xlsx", Notes=[["Read me"]], Data=rows)
    table = open_table(path, DEFAULTS, ["size"])
    assert read(table) == {
        "when": [1, 2.5, 3],
        "code": ["3", "007", "x"],
        "size": [1.5, 2.5, 4],
        "ok": ["True", "False", "True"],
        "2024": [1, None, 3],
    }
    assert lines(table) == [5, 7, 8]
    assert len(table.notes) == 4  # The sheet, the title, the units and the totals.


def test_the_sheet_is_chosen_by_name_position_or_columns(tmp_path):
    path = write_book(tmp_path / "book.xlsx", One=[["a"], [1]], Two=[["b"], [2]])
    assert open_table(path, DEFAULTS).names == ("a",)
    assert open_table(path, DEFAULTS, ["B"]).names == ("b",)
    for sheet in "two", "2":
        assert open_table(path, ReadOptions(sheet=sheet)).names == ("b",)
    with pytest.raises(InputError, match="--sheet one of 'One', 'Two'"):
        open_table(path, ReadOptions(sheet="Three"))


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    path = write_book(tmp_path / "book.xlsx", Data=[["site", "y"], ["A", 1], [None, 2], [None, 3]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert read(open_table(path, DEFAULTS))["site"] == ["A", "A", None]


def test_parquet_types_under_an_awkward_path(tmp_path):
    path = tmp_path / "year=2024" / "it's [1]*.parquet"
    path.parent.mkdir()
    columns = {
        'a "b"': pa.array([0.5, None], pa.float32()),
        "code": [2**60 + 1, None],
        "money": [Decimal("1.25"), None],
        "day": [date(1970, 1, 2), None],
        "zoned": pa.array([43200, None], pa.timestamp("s", "Asia/Tokyo")),
        "ok": [True, None],
        "text": [" x ", "N/A"],
        "Text": [None, None],
        "__index_level_0__": [4, 9],
    }
    pq.write_table(pa.table(columns), path)
    table = open_table(str(path), DEFAULTS)
    assert read(table, table.kinds(table.names) | {"code": "category"}) == {
        'a "b"': [0.5, None],
        "code": [str(2**60 + 1), None],
        "money": [1.25, None],
        "day": [1, None],
        "zoned": [0.5, None],
        "ok": ["True", None],
        "text": ["x", None],
        "Text": [None, None],
        "unnamed index": [4, 9],
    }


def test_long_parquet_keeps_its_order_in_another_thread(tmp_path):
    values = np.arange(450_000.0)
    pq.write_table(pa.table({"a": values}), tmp_path / "a.parquet", row_group_size=170_000)
    table = open_table(str(tmp_path / "a.parquet"), ReadOptions(na=["0"]))
    blocks = table.blocks({"a": "number"})
    first = next(blocks)
    with ThreadPoolExecutor(1) as pool:
        everything = [first, *pool.submit(list, blocks).result()]
    assert max(len(block.lines) for block in everything) < 50_000
    values[0] = np.nan
    np.testing.assert_array_equal(np.concatenate([b.columns["a"] for b in everything]), values)


def test_wide_parquet(tmp_path):
    columns = {f"x{i}": [i, -i] for i in range(250)}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert read(open_table(str(tmp_path / "a.parquet"), DEFAULTS)) == columns


def test_a_folder_matches_columns_by_name(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,x\n")
    (tmp_path / "2.csv").write_text("a,b\n")
    (tmp_path / "3.CSV").write_text("B;a\ny;2\n")
    pq.write_table(pa.table({"b": ["z"], "a": [3]}), tmp_path / "4.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read(open_table(str(tmp_path), DEFAULTS)) == {"a": [1, 2, 3], "b": ["x", "y", "z"]}
    (tmp_path / "5.csv").write_text("a,b\noops,x\n")
    with pytest.raises(InputError, match=r"5\.csv, line 2, column 'a'"):
        read(open_table(str(tmp_path), DEFAULTS))
    (tmp_path / "5.csv").write_text("a\n4\n")
    with pytest.raises(InputError, match=r"no column 'b' in .*5\.csv"):
        open_table(str(tmp_path), DEFAULTS)


def test_standard_input_is_read_twice_and_then_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a\n1\n")))
    table = open_table("-", DEFAULTS)
    assert read(table) == read(table) == {"a": [1]}
    del table
    gc.collect()
    with pytest.raises(InputError, match="standard input"):
        open_table("-", DEFAULTS)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("start", [b"PAR1\x15\0", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"])
def test_a_damaged_file_is_an_input_error(tmp_path, start):
    (tmp_path / "data").write_bytes(start + b"\xff" * 50)
    with pytest.raises(InputError, match="Cannot read"):
        open_table(str(tmp_path / "data"), DEFAULTS)


def test_a_missing_file_and_an_empty_folder(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        open_table(str(tmp_path / "absent.csv"), DEFAULTS)
    with pytest.raises(InputError, match="no CSV or Parquet"):
        open_table(str(tmp_path), DEFAULTS)


@pytest.mark.parametrize("flag", ["sep", "decimal", "dates", "encoding"])
def test_a_bad_option_names_its_flag(flag):
    with pytest.raises(InputError, match=f"--{flag}"):
        ReadOptions(**{flag: "odd"})


def test_files_are_read_without_heavy_imports(tmp_path):
    (tmp_path / "1.csv").write_text("a,b,c\n" + "1.5,x,2024-01-01\n,,2024-01-02\n" * 10_000)
    columns = {"a": [1, None], "b": ["x", None], "c": [date(2024, 1, 1), None]}
    pq.write_table(pa.table(columns), tmp_path / "2.parquet")
    script = (
        "import sys; from imrelm.reading.files import ReadOptions, open_table\n"
        "table = open_table(sys.argv[1], ReadOptions())\n"
        "list(table.blocks(table.kinds(table.names), ['a']))\n"
        "print(*{'pandas', 'pyarrow', 'scipy', 'sklearn', 'narwhals'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert not output.strip()


@pytest.mark.filterwarnings("ignore:Read .mixed. as categories")
def test_stored_types_give_the_kinds_that_the_cells_would(tmp_path, monkeypatch):
    same = {"real": [1.5, None], "whole": [1, 2], "empty": pa.array([None, None], pa.float32())}
    pq.write_table(pa.table(same | {"mixed": [1, 2]}), tmp_path / "a.parquet")
    pq.write_table(pa.table(same | {"mixed": ["x", "y"]}), tmp_path / "b.parquet")
    table = open_table(str(tmp_path), DEFAULTS)
    assert [name for name in table.names if table.stated_kind(name)] == list(same)
    quick = table.kinds(table.names)
    monkeypatch.setattr(table, "stated_kind", lambda name: None)
    assert quick == table.kinds(table.names)
    assert quick["mixed"] == "category"


def test_a_decimal_comma_does_not_reach_a_file_from_another_locale(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1.250,1\n2.500,2\n")
    (tmp_path / "2.csv").write_text("a;b\n3,5;3\n")
    with pytest.raises(InputError, match="commas between cells, and others semicolons"):
        read(open_table(str(tmp_path), DEFAULTS))


@pytest.mark.parametrize(
    ("cells", "warns"),
    [
        ([date(2024, 11, 1), datetime(2024, 12, 1, 6), "13/01/2024"], True),
        ([1125, 2250, "0.875"], True),
        ([date(2024, 1, 11), date(2024, 1, 14), "13/01/2024"], False),
        ([1125, 2.25, "0.875"], False),
        ([1125, 2250, "875"], False),
    ],
)
def test_a_column_that_a_spreadsheet_converted_in_part_is_named(tmp_path, cells, warns):
    path = write_book(tmp_path / "a.xlsx", data=[["x", "y"], *([cell, 1] for cell in cells)])
    with pytest.warns(DataWarning, match="'x' is partly stored") if warns else nullcontext():
        read(open_table(path, DEFAULTS))
