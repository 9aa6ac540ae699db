"""Distinct values stay apart, real columns stay in, and whatever may be misread is said."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from samples import small, smooth

from imrelm import DataWarning, RELMClassifier, RELMRegressor, load, save

FIT = "fit a.csv --target y --n-hidden 20 --method relm --json"


def fitted(frame):
    return small(RELMRegressor).fit(frame, np.arange(len(frame)) % 3)


def distinct(model, frame):
    return len(np.unique(model.encode(frame), axis=0))


def test_sodium_is_a_class_and_a_category(imrelm):
    Path("a.csv").write_text("a,y\n" + "Na,Na\n,K\nCa,Ca\n" * 5 + "Ca,NA\n")
    result = imrelm(FIT)
    assert result.json["classes"] == ["Ca", "K", "Na"] and "'NA' in 'y' as a gap" in result.err
    assert load("a.imrelm").predict(pd.DataFrame({"a": ["Na", None]})).tolist() == ["Na", "K"]


def test_a_class_from_python_is_no_gap_in_a_file(imrelm):
    frame = pd.DataFrame({"a": [1, 2, 3, 4], "y": ["NA", "NA", "EU", "EU"]})
    save(small(RELMClassifier).fit(frame[["a"]], frame.y), "m")
    frame.to_csv("a.csv", index=False)
    assert imrelm("evaluate m a.csv --json").json["rows"] == 4


def test_a_categorical_dtype_stands_as_given(imrelm):
    levels = ["1.1", "1.10", "Co", "CO", "NA", "null", None]
    frame = pd.DataFrame({"c": pd.Categorical(levels * 3)})
    model = fitted(frame)
    assert distinct(model, frame) == distinct(model, frame.astype(object)) == 7
    numerals = pd.DataFrame({"c": pd.Categorical(["1.1", "1.10", "1.2"] * 3), "y": range(9)})
    numerals.to_parquet("a.csv")
    assert imrelm(FIT).json["columns"][0]["detail"] == "3 values"


def test_a_flag_keeps_spellings_apart(imrelm):
    Path("a.csv").write_text("c,y\n" + "1.1,Co\n1.10,CO\nx1,Ni\nx2,Ni\nx3,Ni\n" * 3)
    merged = imrelm(FIT)
    assert "'1.1' = '1.10'" in merged.err and "'CO' = 'Co'" in merged.err
    apart = imrelm(f"{FIT} --categorical c --categorical y")
    assert apart.json["classes"] == ["CO", "Co", "Ni"] and "Warning" not in apart.err
    assert imrelm("evaluate a.imrelm a.csv --json").json["accuracy"] == 1


@pytest.mark.parametrize(
    ("cells", "message"), [(["a", "A", "b"], "'A' = 'a'"), (["EU", "NA", None], "both 'NA'")]
)
def test_python_hears_of_merges(cells, message):
    with pytest.warns(DataWarning, match=message) as caught:
        fitted(pd.DataFrame({"c": cells * 3}))
    assert "--" not in str(caught[0].message)


REAL = {
    "declared": pd.Categorical([f"c{i % 50}" for i in range(60)]),
    "repeated codes": [f"c{i % 2500}" for i in range(4000)],
    "viscosity index": np.arange(80, 140),
    "sample size": np.arange(60),
    "sample": np.arange(60) / 7,
    "NO": np.arange(60),  # Nitric oxide.
    "row spacing": np.arange(60),
    "ID fan speed": np.arange(60),
    "index": pd.date_range("2024-01-01", periods=60),
    "bounded": ["<1", *map(str, range(1, 21)), ">20"] * 3,
    "zoned": [f"2024-03-31 {h:02}:00:00 {'CEST' if h > 2 else 'CET'}" for h in range(24)],
}


@pytest.mark.parametrize("name", REAL)
def test_a_real_column_is_used(name):
    frame = pd.DataFrame({name: REAL[name]})
    assert distinct(fitted(frame), frame) >= 22


COUNTERS = "id,Sample ID,customerID,Unnamed: 0,RECORD,index,Sample,sample_no,Run #,Obs,No.,rownames"


@pytest.mark.parametrize("name", COUNTERS.split(","))
def test_a_counter_is_left_out(name):
    with pytest.warns(DataWarning, match="like an identifier"):
        fitted(pd.DataFrame({name: range(9), "a": np.arange(9) / 2}))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_lists_and_records_are_flattened_into_inputs(library):
    X, y = smooth(50)
    parts = {"list": list(X[:, :3]), "record": [{"v": value} for value in X[:, 3]]}
    frame = library(pd.DataFrame(parts))
    model = small(RELMRegressor).fit(frame, y)
    assert_allclose(model.predict(frame), small(RELMRegressor).fit(X, y).predict(X))
    assert model.feature_names_in_.tolist() == list(parts) and model.n_features_in_ == 2
    gaps = library(pd.DataFrame({"list": [None], "record": [None]}))
    assert_allclose(model.predict(gaps), model.predict(np.full((1, 4), np.nan)))
    with pytest.raises(ValueError, match="row 0, column 'list': expected the same 3 parts"):
        model.predict(library(pd.DataFrame(parts | {"list": list(X)})))


def test_a_field_of_several_numbers_is_flattened_too():
    X = smooth(50)[0]
    records = X.view([("a", float), ("b", float, 3)])[:, 0]
    assert_allclose(fitted(records).predict(records), fitted(X).predict(X))


def test_a_time_stamp_alone_is_not_enough(imrelm):
    days = pd.date_range("2024-01-01", periods=9)
    frame = pd.DataFrame({"t": days, "code": list("abcdefghi"), "stuck": 1})
    message = r"but the time stamp 't'.*'stuck' \(constant\), 'code' \(like an identifier\)"
    with pytest.raises(ValueError, match=message):
        fitted(frame)
    frame.assign(y=range(9)).to_csv("a.csv", index=False)
    assert "Nothing is left" in imrelm(FIT).err and not Path("a.imrelm").exists()


@pytest.mark.parametrize("method", ["predict", "partial_fit"])
def test_python_hears_of_inputs_unlike_training(method):
    frame = pd.DataFrame({"a": np.arange(9) / 2, "c": list("xyz") * 3})
    for change, message in ({"a": 99}, "far outside .* 'a'"), ({"c": "w"}, r"not seen .* \(9 of"):
        arguments = [frame.assign(**change), np.ones(9)][: 1 + (method == "partial_fit")]
        options = {"accept_unfamiliar": True} if method == "partial_fit" else {}
        with pytest.warns(DataWarning, match=message):
            getattr(fitted(frame), method)(*arguments, **options)


def test_rare_categories_of_training_are_not_called_unseen():
    frame = pd.DataFrame({"c": [f"c{i % 150}" for i in range(450)]})
    assert np.isfinite(fitted(frame).predict(frame)).all()


@pytest.mark.usefixtures("small_subsample")
def test_nor_are_those_that_the_subsample_missed(imrelm):
    frame = pd.DataFrame({"c": ["a", "b"] * 1000 + list("cdefghij"), "y": np.arange(2008)})
    frame.to_csv("a.csv", index=False)
    imrelm(FIT)
    for model in load("a.imrelm"), fitted(frame[["c"]]):
        assert distinct(model, frame) < 10
        with pytest.warns(DataWarning, match="not seen"):
            model.predict(pd.DataFrame({"c": ["z"]}))


def test_a_case_that_is_meant_is_kept(imrelm):
    Path("a.csv").write_text("c,y\n" + "mW,hid\nMW,hId\n" * 5)
    result = imrelm(FIT)
    assert result.json["classes"] == ["hId", "hid"] and "2 values" in result.err


def test_a_shuffled_index_is_pointed_out():
    X, y = map(pd.DataFrame, smooth(30))
    model, turned = small(RELMRegressor), X.sample(frac=1, random_state=0)
    model.fit(turned, y.loc[turned.index]).fit(X[10:], y[10:].reset_index(drop=True))
    with pytest.warns(DataWarning, match=r"y.loc\[X.index\]"):
        model.fit(turned, y[0])


def test_the_names_are_the_users_own():
    frame = pd.DataFrame({" a ": [1, 2, 4], "b\n": [3, 1, 2]})
    assert fitted(frame).feature_names_in_.tolist() == [" a ", "b\n"]


@pytest.mark.parametrize("seed", [0, np.random.default_rng(0)])
def test_partial_fit_says_which_changes_it_ignores(seed):
    X, y = smooth(50)
    model = small(RELMRegressor, random_state=seed).fit(X, y)
    model.set_params(forgetting=0.99).partial_fit(X, y)
    with pytest.warns(DataWarning, match="change to alpha, n_hidden. Call fit"):
        model.set_params(alpha=5, n_hidden=9).partial_fit(X, y)
