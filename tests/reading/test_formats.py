"""The files that loggers, historians and researchers hold."""

import bz2
import gzip
import io
import lzma
import pickle
import re
import shlex
import zipfile
from contextlib import nullcontext
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from numpy.testing import assert_allclose
from samples import small, smooth
from sklearn.datasets import dump_svmlight_file

from imrelm import RELMRegressor, load, save
from imrelm.errors import DataWarning, InputError
from imrelm.reading.files import open_table
from imrelm.reading.options import ReadOptions

from .reading import open_text, read, write_book

ARFF = """% A comment
@RELATION two words
@attribute\t'flow rate'\tinteger [0, 9]
@attribute 'site'{1.1, 1.10, 'Köln, West' }
@attribute remark string
@attribute when date "yyyy-MM-dd"
@attribute y {NA, Na}
@DATA
1.5,1.1,ok,1970-01-02,NA
% Another
?, 'Köln, West', 'it\\'s ok', ?, Na
{1 1.10, 2 ok, 3 1970-01-03}
"""


def opened(path):
    return read(open_table(str(path), ReadOptions()))


def test_arff(tmp_path):
    assert read(open_text(tmp_path, ARFF)) == {
        "flow rate": [1.5, None, 0],
        "site": ["1.1", "Köln, West", "1.10"],
        "remark": ["ok", "it's ok", "ok"],
        "when": [1, None, 2],
        "y": ["NA", "Na", "NA"],
    }
    with pytest.raises(InputError, match=r"as ARFF.* line 13"):
        open_text(tmp_path, ARFF + "1,5%z,ok,?,NA\n")


@pytest.mark.parametrize(
    "content", [ARFF.replace(" y ", " target "), "+1 1:0.7 3:2\n-1 2:1 # Why\n-1\n"]
)
def test_every_command_takes_them(imrelm, content):
    Path("data").write_bytes(gzip.compress(content.encode()))
    assert imrelm("fit data --target target --n-hidden 9 --json").json["rows"] == 3
    assert len(imrelm("predict data.imrelm data").out.splitlines()) == 4
    for command in "evaluate", "update":
        assert imrelm(f"{command} data.imrelm data --json").json["rows"] == 3


def test_libsvm_rows_may_leave_features_out(imrelm):
    X, y = smooth(40)
    X[0, [0, 3]] = 0
    dump_svmlight_file(X, y, "all.txt", zero_based=False)
    dump_svmlight_file(X[:1], y[:1], "one.txt", zero_based=False)
    Path("parts").mkdir()
    for name in "all", "one":
        Path(f"parts/{name}.svm").write_text(Path(f"{name}.txt").read_text())
    assert opened("parts")["4"] == pytest.approx([*X[:, 3], 0])
    imrelm("fit all.txt --n-hidden 9")
    save(small(RELMRegressor).fit(X, y), "array.imrelm")
    for name in "all.imrelm", "array.imrelm":
        result = imrelm(f"predict {name} one.txt")
        assert float(result.out.split()[1]) == pytest.approx(load(name).predict(X[:1])[0])
        assert ("numbered from 1" in result.err) == (name == "array.imrelm")
    dump_svmlight_file(X, y, "zero.txt")
    found = pd.read_csv(io.StringIO(imrelm("predict array.imrelm zero.txt").out))
    assert_allclose(found.target, load("array.imrelm").predict(X))


def zipped(*contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for i, content in enumerate(contents):
            archive.writestr(f"folder/{i}.csv", content)
    return file.getvalue()


@pytest.mark.parametrize("pack", [lambda b: bz2.compress(b, 1), lzma.compress, zipped])
def test_packed_text(tmp_path, pack):
    assert read(open_text(tmp_path, pack(b"[t],b\n1,2\n"))) == {"[t]": [1], "b": [2]}


FRAME = pd.DataFrame({"a": [1.5, 2.5]})
WRITERS = {
    "scipy.io.loadmat": lambda file: scipy.io.savemat(file, {"a": FRAME.a}),
    "numpy.load": lambda file: np.save(file, FRAME),
    "with numpy.load": lambda file: np.savez(file, FRAME, FRAME),
    "h5py": lambda file: file.write(b"\x89HDF\r\n\x1a\n" + bytes(50)),
    "read_feather": FRAME.to_feather,
    "read_stata": FRAME.to_stata,
    "read_json": FRAME.to_json,
    "read_spss": lambda file: file.write(b"$FL2@(#) SPSS DATA FILE"),
    "pickle": lambda file: pickle.dump(FRAME, file),
    "Unpack": lambda file: file.write(zipped("a\n1\n", "a\n2\n")),
}


@pytest.mark.parametrize("way", WRITERS)
def test_other_formats_are_named_with_the_way_to_convert_them(tmp_path, way):
    WRITERS[way](file := io.BytesIO())
    with pytest.raises(InputError, match=way):
        open_text(tmp_path, file.getvalue())


@pytest.mark.parametrize("width", [3, 4])
def test_a_campbell_logger_file(tmp_path, width):
    rows = [
        ["TIMESTAMP", "RECORD", "T", "V"],
        ["TS", "RN", "Deg C", "Volts"],
        ["", "", "Avg", "Smp"],
        ["1970-01-01 12:00:00", "0", "NAN", "12.5"],
        ["1970-01-01 24:00:00", "1", "3.5", "12.6"],
    ]
    title = '"TOA5","Site","CR1000","1234","CR1000.Std.32","CPU:a.CR1","567","Hourly"\n'
    text = title + "".join(",".join(f'"{cell}"' for cell in row[:width]) + "\n" for row in rows)
    columns = read(open_text(tmp_path, text, ["T"]))
    assert (columns["TIMESTAMP"], columns["T"]) == ([0.5, 1], [None, 3.5])


def test_a_historians_statuses_are_named_at_once(imrelm):
    good = "a,b,y\n" + "".join(f"{i}.5,{i % 7},{i}.25\n" for i in range(30))
    Path("good.csv").write_text(good)
    Path("bad.csv").write_text(good + "Bad Input,1,2\nI/O Timeout,Shutdown,3\n1,2,Pt Created\n")
    imrelm("fit good.csv --target y --n-hidden 9")
    for command in "fit bad.csv --target y --n-hidden 9", "evaluate good.imrelm bad.csv":
        flags = imrelm(command).err.partition("add: ")[2]
        assert flags.count("--na") == 4
        assert imrelm(f"{command} --json", *shlex.split(flags)).json["rows"] == 32


def test_awkward_parquet_columns(tmp_path):
    rows = 170_000  # More than one query takes.
    columns = {
        "file_row_number": np.arange(rows)[::-1],
        "t": pa.array(np.full(rows, 43_200 * 10**9), pa.timestamp("ns", "Asia/Tokyo")),
        "half": np.full(rows, 1.5, np.float16),
    }
    pq.write_table(pa.table(columns), tmp_path / "a")
    found = opened(tmp_path / "a")
    assert found["file_row_number"] == columns["file_row_number"].tolist()
    assert (found["t"][-1], found["half"][-1]) == (0.5, 1.5)


@pytest.mark.parametrize("cells", [np.array([1.5], np.float16), [Decimal("1.5")]])
def test_a_split_parquet_column_is_read_or_named(tmp_path, cells):
    style = {"use_dictionary": False, "use_byte_stream_split": ["odd"]}
    pq.write_table(pa.table({"a": [1], "odd": cells}), tmp_path / "a", **style)
    try:
        assert opened(tmp_path / "a")["odd"] == [1.5]
    except InputError as error:  # It depends on the version of DuckDB.
        assert "the column 'odd'" in str(error)


def test_parquet_lists_are_inputs(imrelm):
    X = np.random.default_rng(0).normal(size=(30, 20))
    columns = {"nir": [None, *X[1:]], "ragged": [[1] * (1 + i % 2) for i in range(30)]}
    pq.write_table(pa.table(columns | {"y": X[:, 0]}), "a")
    assert "row 2, column 'ragged'" in imrelm("fit a --target y").err
    assert imrelm("fit a --target y --drop ragged --n-hidden 9 --json").json["features"] == 20
    X[0] = np.nan
    found = pd.read_csv(io.StringIO(imrelm("predict a.imrelm a").out))
    assert_allclose(found.y, load("a.imrelm").predict(X))


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_files_of_a_folder_agree_on_having_a_zone(tmp_path, unit):
    for zone in "UTC", None:
        times = pa.array([10**9], pa.timestamp(unit, zone))
        pq.write_table(pa.table({"t": times}), tmp_path / f"{zone}.parquet")
    with pytest.raises(InputError, match="has no time zone"):
        opened(tmp_path)


def test_partitions_give_columns(tmp_path):
    columns = {"a": [1, 2, 3], "year": [2023, 2024, 2024], "site": ["x/y", "z", None]}
    pq.write_to_dataset(pa.table(columns), tmp_path, ["year", "site"])
    assert sorted(zip(*opened(tmp_path).values(), strict=True)) == [
        *zip(*columns.values(), strict=True)
    ]
    (tmp_path / "loose.csv").write_text("a\n4\n")
    with pytest.raises(InputError, match="subfolders"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("stored", "warns"),
    [
        (b"><v/>", True),
        (b">", True),
        (b"><v>0</v>", True),
        (b"><v>4</v>", False),
        (b' t="str"><v></v>', False),
    ],
)
def test_formulas_without_results_are_named(tmp_path, stored, warns):
    """openpyxl stores no result, and XlsxWriter stores 0."""
    rows = [["a", "b", "c"], [1, 2, "=A2*2"], [3, 4, "=A3*2"]]
    written = write_book(tmp_path / "a.xlsx", notes=[["=1+1"]], data=rows)
    opening, _, value = stored.partition(b">")
    with zipfile.ZipFile(written) as old, zipfile.ZipFile(path := tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            cell = opening + rb">\1" + value
            new.writestr(name, re.sub(rb">(<f>.*?</f>)<v ?(/>|></v>)", cell, old.read(name)))
    with pytest.warns(DataWarning, match="'C2' have no stored") if warns else nullcontext():
        assert read(open_table(str(path), ReadOptions(sheet="data")))["b"] == [2, 4]


def test_a_model_of_format_2_keeps_the_unit_of_its_parquet_durations(imrelm, monkeypatch):
    ticks = pd.DataFrame({"wait": np.arange(30) * 10**6, "y": np.arange(30) / 7})
    ticks.to_parquet("ticks.parquet")  # What format 2 made of the next file.
    (waits := ticks.astype({"wait": "m8[us]"})).to_parquet("waits.parquet")
    with monkeypatch.context() as older:
        older.setattr("imrelm.storage.file.VERSION", 2)
        assert imrelm("fit ticks.parquet --target y --method relm --n-hidden 5 --out m").status == 0
    assert imrelm("predict m waits.parquet").out == imrelm("predict m ticks.parquet").out != ""
    with pytest.warns(DataWarning, match="Read 'wait' in seconds"):
        load("m").predict(waits)
