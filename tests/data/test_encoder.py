import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import CLASSIFIERS, outputs, plant, small, smooth

from imrelm import GuidedELMClassifier, RELMRegressor

pytestmark = pytest.mark.filterwarnings("ignore:Columns left out")

FRAME = plant()
X, Y = FRAME.drop(columns=["yield", "grade"]), FRAME["yield"]


@pytest.mark.parametrize("kind", [RELMRegressor, GuidedELMClassifier])  # One of each encoder.
def test_frames_of_each_library_give_the_same_model(kind):
    y, new = FRAME["grade" if kind in CLASSIFIERS else "yield"], plant(seed=1)
    model = small(kind, n_hidden=100).fit(X, y)
    assert model.score(new, new[y.name]) > 0.85
    assert list(model.feature_names_in_) == list(X.columns)
    for convert in pl.from_pandas, pa.Table.from_pandas, lambda f: f.astype({"line": "category"}):
        other = small(kind, n_hidden=100).fit(convert(X), y)
        assert_allclose(outputs(other, convert(new)), outputs(model, new), atol=1e-6)


def test_what_is_not_a_table_is_named():
    model = small(RELMRegressor).fit(X, Y)
    for given, text in (X.iloc[0], "iloc"), (dict(X), "dict"), (pl.from_pandas(X).lazy(), "Lazy"):
        with pytest.raises(ValueError, match=text):
            model.predict(given)


def test_columns_are_matched_by_name():
    model = small(RELMRegressor).fit(X, Y)
    shuffled = X[X.columns[::-1]].drop(columns="batch").rename(columns=lambda c: f" {c.upper()}")
    assert_array_equal(model.predict(shuffled.assign(extra=1)), model.predict(X))
    assert_array_equal(model.predict(X.to_numpy()), model.predict(X))
    with pytest.raises(ValueError, match=r"no column 'flow'.*Did you mean 'flows'"):
        model.predict(X.rename(columns={"flow": "flows"}))


def test_identifiers_and_empty_columns_are_left_out_with_a_note():
    frame = X.assign(sample_id=np.arange(240), spare=np.nan, hour=np.arange(240))
    with pytest.warns(UserWarning, match="left out") as caught:
        model = small(RELMRegressor).fit(frame, Y)
    assert_array_equal(
        model.encode(frame.assign(sample_id=0, spare=1, batch="b")), model.encode(frame)
    )
    assert "'hour'" not in str(caught[0].message)
    assert "'spare' (empty)" in str(caught[0].message)


def test_categories_are_capped_merged_and_may_be_new():
    levels = np.repeat([f"c{i}" for i in range(150)], np.arange(150) // 10 + 3)
    model = small(RELMRegressor).fit(pd.DataFrame({"c": levels}), np.arange(len(levels)))
    codes = model.encode(pd.DataFrame({"c": ["c149", " C149 ", "c0", "never", None]}))
    assert codes.shape == (5, 100)
    assert_array_equal((codes == 1).sum(axis=1), [1, 1, 0, 0, 0])
    assert_array_equal(codes[0], codes[1])


def test_too_many_categories_are_refused():
    frame = pd.DataFrame({f"c{i}": [f"v{j % 100}" for j in range(300)] for i in range(101)})
    with pytest.raises(ValueError, match="10,100 categories in all; the limit is 10,000"):
        small(RELMRegressor).fit(frame, np.arange(300))


def test_a_gap_can_carry_meaning():
    X, y = smooth(400)
    gaps = np.arange(400) % 3 == 0
    X[gaps, 2], y = np.nan, y + 5 * gaps
    model = small(RELMRegressor, n_hidden=100).fit(X, y)
    assert model.score(X, y) > 0.97
    assert np.isfinite(model.predict(np.full((1, 4), np.nan))).all()


def test_the_time_of_day_is_learnt_for_days_to_come():
    frame = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=1200, freq="47min")})
    y = np.sin(2 * np.pi * (frame.when.dt.hour + frame.when.dt.minute / 60) / 24)
    model = small(RELMRegressor, n_hidden=100).fit(frame[:1000], y[:1000])
    assert model.score(frame[1000:], y[1000:]) > 0.95


def test_an_outlier_does_not_squash_its_column():
    X, y = smooth(300)
    X[0, 1] = 1e12
    assert small(RELMRegressor, n_hidden=100).fit(X, y).score(*smooth(300, seed=1)) > 0.9


@pytest.mark.filterwarnings("ignore:There are values far outside")
def test_without_standardising_numbers_pass_unchanged():
    X, y = smooth(50)
    X[:, 0] = 5.0
    assert_array_equal(small(RELMRegressor, standardize=False).fit(X, y).encode(X * 100), X * 100)
