"""A row is read at prediction as it was in training, whichever rows come with it."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import small

from imrelm import DataWarning, RELMRegressor, load, save
from imrelm.data.dialect import Dialect

FIT = "fit old.csv --target y --n-hidden 20 --method relm"


def predicted(imrelm, text, flags="", encoding="utf-8"):
    Path("new.csv").write_text(text, encoding)
    result = imrelm(f"predict old.imrelm new.csv {flags}")
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out)).y.to_numpy()


def written(seed, rows=60):
    """Return a table as text, in which most cells need other rows to be understood."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 16, rows), "D")
    frame = pd.DataFrame(
        {
            "day": days.strftime(["%d/%m/%Y", "%m/%d/%Y"][seed % 2]),
            "mass": rng.choice(["5.000", "1.250", "1,250", "7,25", "12", ""], rows),
            "share": rng.choice(["5%", "0", "12,5%"], rows),
            "rating": rng.choice(["Average", "Max", "Total", "Na", "1", "2", ""], rows),
            "a": rng.choice(["1", "1", "1", "3", "4"], rows),
            "b": rng.choice(["1", "1", "1", "3", "4"], rows),
        }
    )
    return frame, rng.normal(size=rows).round(2)


def subsets(seed, rows=60):
    rng = np.random.default_rng(seed)
    return [rng.permutation(rows)[:size] for size in [1, 1, 1, 2, 4, 9, 40]]


@pytest.mark.parametrize(
    ("seed", "library"), [(0, pd.DataFrame), (1, pl.from_pandas), (2, pa.RecordBatch.from_pandas)]
)
def test_any_rows_of_a_frame_get_their_predictions(seed, library, tmp_path):
    frame, y = written(seed)
    save(small(RELMRegressor).fit(library(frame), y), tmp_path / "m")
    model = load(tmp_path / "m")
    whole = model.predict(library(frame))
    for rows in subsets(seed):
        part = frame.iloc[rows, ::-1].reset_index(drop=True)
        assert_allclose(model.predict(library(part)), whole[rows])


@pytest.mark.parametrize(("seed", "sep"), list(enumerate("\t;,|")))
def test_any_rows_of_a_file_get_their_predictions(imrelm, seed, sep):
    frame, y = written(seed)
    frame.assign(y=y).to_csv("old.csv", sep=sep, decimal=",", index=False)
    assert "Warning" not in imrelm(FIT).err
    whole = predicted(imrelm, frame.to_csv(sep=sep, index=False))
    assert_allclose(whole, load("old.imrelm").predict(frame))
    for rows in subsets(seed):
        assert_allclose(
            predicted(imrelm, frame.iloc[rows].to_csv(sep=sep, index=False)), whole[rows]
        )


def test_a_flag_or_evidence_overrules_the_decimal_mark(imrelm):
    Path("old.csv").write_text("a\ty\n" + "5.000\t7,25\n5\t1,5\n2.500\t3,5\n" * 5)
    imrelm(FIT)
    five, thousands = load("old.imrelm").predict([[5], [5000]])
    assert predicted(imrelm, "a\tremark\n5.000\t1.5\n") == pytest.approx(thousands)
    assert predicted(imrelm, "a\n5,0\n") == pytest.approx(five)
    assert predicted(imrelm, "a\n5.000\n", "--decimal .") == pytest.approx(five)
    assert predicted(imrelm, "a\n5.000\n2.5\n")[0] == pytest.approx(five)
    Path("new.csv").write_text("a,b\n5.000,1\n")  # Commas between cells speak for a point.
    assert "ambiguous" in imrelm("predict old.imrelm new.csv").err


def test_evidence_against_training_is_pointed_out():
    model = small(RELMRegressor).fit(pd.DataFrame({"t": ["13/01/2024", "01/03/2024"]}), [0, 1])
    with pytest.warns(DataWarning, match="month first, unlike"):
        found = model.predict(pd.DataFrame({"t": ["03/01/2024", "01/13/2024"]}))
    assert_allclose(found, model.predict(pd.DataFrame({"t": ["2024-03-01", "2024-01-13"]})))


def test_dates_under_a_categorical_dtype_show_their_order():
    dates = pd.DataFrame({"t": pd.to_datetime(["2024-01-13", "2024-03-01"])})
    model = small(RELMRegressor).fit(dates, [0, 1])
    written = pd.DataFrame({"t": pd.Categorical(["13/01/2024", "01/03/2024"])})
    assert_allclose(model.predict(written), model.predict(dates))


def test_flags_are_remembered(imrelm):
    Path("old.csv").write_text(
        "é b y\n" + "1,000 1 0,500\n2,000 3 1,250\n3,000 2 2,750\n", "cp1252"
    )
    imrelm(f"{FIT} --sep whitespace --decimal , --encoding cp1252")
    expected = pytest.approx(load("old.imrelm").predict([[2, 1]]))
    assert predicted(imrelm, "é  b\n2,000 1\n", encoding="cp1252") == expected
    assert predicted(imrelm, "é;b\n2,000;1\n", "--encoding utf-8") == expected


def test_units_are_told_from_categories(imrelm):
    rows = "C,more,more,1,2\n" * 2 + "K,1,2,3,4\nK,2,1,4,5\n"
    Path("old.csv").write_text("c,a,b,y,t\n" + rows * 3)
    imrelm(f"{FIT} --task regression")
    assert len(predicted(imrelm, "c,a,b,t\n,,,[C]\nK,1,2,3\n")) == 1
    assert len(predicted(imrelm, "c,a,b,t\nC,more,more,\nK,1,2,3\n")) == 2
    Path("new.csv").write_text("c,a,b,t,u\nC,1a,2a,LOD,LOD\nK,1,2,3,4\n")
    assert "'LOD' is not a number" in imrelm("predict old.imrelm new.csv").err


def test_only_its_words_keep_a_row_from_prediction(imrelm):
    rows = "".join(f"n{i},{i},{i % 3 + 1}\n" for i in range(10))
    Path("old.csv").write_text("name,a,y\n" + rows)
    imrelm(f"{FIT} --task regression")
    for last, count in (",45,19", 11), ("Max,45,19", 11), ("Total,45,19", 10):
        assert len(predicted(imrelm, f"name,a,y\n{rows}{last}\n")) == count


@pytest.mark.parametrize("command", ["predict old.imrelm", "update old.imrelm"])
@pytest.mark.parametrize("header", ["T,t,y", "T,y,t"])
def test_names_that_differ_only_in_case(imrelm, command, header):
    Path("old.csv").write_text(f"{header}\n1,5,0.5\n2,3,1.5\n4,4,2.5\n")
    imrelm("fit old.csv --n-hidden 9 --task regression --target", header[-1])
    for present, absent in "Tt", "tT":
        Path("new.csv").write_text(f"{present},y\n1,2\n")
        result = imrelm(f"{command} new.csv")
        needed = "update" in command or absent != header[-1]
        assert (f"no column '{absent}'" in result.err) == needed


def test_a_frame_lacks_one_of_two_names_that_differ_in_case():
    frame = pd.DataFrame({"T": [1, 2, 3], "t": [5, 3, 4]})
    with pytest.raises(ValueError, match="no column 't'"):
        small(RELMRegressor).fit(frame, [1, 2, 3]).predict(frame[["T"]])


@pytest.mark.parametrize("as_text", [False, True])
def test_a_zone_that_comes_or_goes_is_pointed_out(as_text):
    naive = pd.date_range("2024-01-01", periods=99, freq="h")
    frames = [pd.DataFrame({"t": t}) for t in (naive, naive.tz_localize("America/Denver"))]
    frames = [frame.astype(str) for frame in frames] if as_text else frames
    for old, new in frames, frames[::-1]:
        model = small(RELMRegressor).fit(old, naive.hour)
        model.predict(old)
        with pytest.warns(DataWarning, match="time zone"):
            model.predict(new)
    with pytest.raises(ValueError, match="has no time zone, unlike"):
        model.predict(pd.concat(frames).astype(str))


def test_a_percent_sign_that_goes_is_pointed_out(imrelm):
    Path("old.csv").write_text("a,y\n57.3%,1.5%\n20%,2.5%\n30%,3.5%\n")
    imrelm(FIT)
    assert "Warning" not in imrelm("evaluate old.imrelm old.csv").err
    for row, name in ("0.3,2%", "a"), ("30%,0.02", "y"):
        Path("new.csv").write_text(f"a,y\n{row}\n")
        told = imrelm("evaluate old.imrelm new.csv").err
        assert f"column '{name}'" in told and told.count("has no percent sign") == 1
    with pytest.warns(DataWarning, match="no percent sign"):
        load("old.imrelm").predict(pd.DataFrame({"a": [0.3]}))


def test_whatever_has_names_is_matched_by_them():
    frame = pd.DataFrame({"a": [1.0, 2, 3], "b": [5.0, 3, 4]})
    model = small(RELMRegressor).fit(frame, frame)
    turned = frame[["b", "a"]]
    for given in pa.RecordBatch.from_pandas(turned), turned.to_records():
        assert_array_equal(model.predict(given), model.predict(frame))
    with pytest.raises(ValueError, match="RecordBatchReader"):
        model.predict(pa.table(turned).to_reader())
    other = small(RELMRegressor).fit(frame, frame).partial_fit(frame, turned)
    assert_allclose(other.predict(frame), model.partial_fit(frame, frame).predict(frame))


@pytest.mark.parametrize(("usual", "other"), [",.", ".,"])
def test_a_plain_number_that_another_row_turns_is_warned_of(usual, other):
    X = pd.DataFrame({"a": [f"{i}{usual}5" for i in range(0, 9000, 300)]})
    model = small(RELMRegressor).fit(X, np.arange(30))
    with pytest.warns(DataWarning, match="unlike those in training"):
        model.predict(pd.DataFrame({"a": [f"5{other}000", f"7{other}25"]}))


def test_a_model_without_a_dialect_keeps_lists_as_categories(imrelm):
    lists, y = pd.DataFrame({"c": [[i % 3, 1] for i in range(30)]}), np.arange(30) % 3
    model = small(RELMRegressor).fit(lists.map(str), y)
    expected, encoder = model.predict(lists.map(str)), model._model.encoder
    encoder = replace(encoder, schema=replace(encoder.schema, dialect=Dialect()))
    model._fitted = replace(model._model, encoder=encoder)
    assert_array_equal(model.predict(lists), expected)
    save(model, "m")
    lists.to_parquet("new.parquet")
    assert_allclose(np.array(imrelm("predict m new.parquet").out.split()[1:], float), expected)
