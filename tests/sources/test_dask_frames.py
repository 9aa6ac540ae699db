"""Dask frames keep their rows paired, and only the columns in use are read."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from samples import small, smooth

from imrelm import IMRELMRegressor, RELMClassifier, RELMRegressor
from imrelm.errors import DataWarning

pytestmark = pytest.mark.usefixtures("small_subsample")

INPUTS = ["a", "b", "chunks", "d"]
FRAME = pd.DataFrame(smooth(600)[0], columns=INPUTS).assign(y=smooth(600)[1], key=np.arange(600))


@pytest.fixture
def merged():
    keys = dd.from_pandas(FRAME[["key"]], npartitions=2)
    with dask.config.set({"dataframe.shuffle.method": "disk"}):
        yield dd.from_pandas(FRAME, npartitions=3).merge(keys, on="key", broadcast=False)


@pytest.mark.parametrize("parts", [3, 2])
def test_columns_of_a_merge_stay_paired(merged, parts):
    X, y = merged[INPUTS], merged["y"].repartition(npartitions=parts)
    model = small(RELMRegressor).fit(X, y)
    assert model.score(X, y) == pytest.approx(model.score(FRAME, FRAME["y"]))
    assert model.score(FRAME, FRAME["y"]) > 0.9


def test_rows_may_come_in_another_order_on_each_pass():
    seeds = itertools.count()
    lazy = dd.from_pandas(FRAME, npartitions=2).map_partitions(
        lambda part: part.sample(frac=1, random_state=next(seeds)), meta=FRAME[:0]
    )
    with dask.config.set(scheduler="sync"):
        model = small(IMRELMRegressor, n_layers=3).fit(lazy[INPUTS], lazy["y"])
    assert model.score(FRAME, FRAME["y"]) > 0.9


def test_arrays_from_two_runs_of_a_merge_get_a_warning(merged):
    with pytest.warns(DataWarning, match="persist that frame"):
        small(RELMRegressor).fit(merged[INPUTS].values, merged["y"].values)
    both = merged[[*INPUTS, "y"]].values
    assert small(RELMRegressor).fit(both[:, :4], both[:, 4]).score(FRAME[INPUTS], FRAME["y"]) > 0.9


def test_a_classifier_scores_with_weights():
    frame = FRAME.assign(y=np.where(FRAME["y"] > 0, "up", "down"))
    lazy, model = dd.from_pandas(frame, npartitions=3), small(RELMClassifier)
    model.fit(lazy[INPUTS], lazy["y"])
    expected = model.score(frame, frame["y"], frame["key"])
    assert model.score(lazy, lazy["y"], frame["key"]) == pytest.approx(expected)


def test_other_columns_are_not_read():
    asked = set()

    def read(start, columns=None):
        asked.update(FRAME.columns if columns is None else columns)
        return FRAME.iloc[start : start + 300][FRAME.columns if columns is None else columns]

    lazy = dd.from_map(read, [0, 300], meta=FRAME[:0])
    model = small(RELMRegressor).fit(lazy[INPUTS], lazy["y"]).partial_fit(lazy, lazy["y"])
    model.score(lazy, lazy["y"])
    model.predict(lazy).compute()
    assert asked == {*INPUTS, "y"}


def test_score_matches_several_targets_by_name():
    model, frame = small(RELMRegressor).fit(FRAME[INPUTS], FRAME[["y", "a"]]), dd.from_pandas(FRAME)
    expected = model.score(FRAME, FRAME[["y", "a"]])
    assert model.score(frame, frame[["a", "y"]]) == pytest.approx(expected)


SHUFFLED = FRAME.sample(frac=0.5, random_state=0)


def lazily(frame, parts=3, **options):
    return dd.from_pandas(frame, npartitions=parts, **options)


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (lazily(SHUFFLED[INPUTS]), SHUFFLED["y"], "another order"),
        (lazily(SHUFFLED[INPUTS]), SHUFFLED["y"].to_numpy(), "sort=False"),
        (lazily(SHUFFLED[INPUTS]), SHUFFLED["y"].reset_index(drop=True), "sort=False"),
        (lazily(SHUFFLED[INPUTS], sort=False), lazily(SHUFFLED["y"], 2), "another order"),
        (SHUFFLED[INPUTS], lazily(SHUFFLED["y"]), "another order"),
    ],
)
def test_rows_that_dask_has_sorted_get_a_warning(X, y, cause):
    with pytest.warns(DataWarning, match=cause):
        model = small(RELMRegressor).fit(X, y)
    with pytest.warns(DataWarning, match=cause):
        model.score(X, y)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (lazily(SHUFFLED[INPUTS], sort=False), SHUFFLED["y"]),
        (lazily(SHUFFLED[INPUTS], sort=False), SHUFFLED["y"].tolist()),
        (lazily(SHUFFLED[INPUTS]), SHUFFLED["y"].sort_index()),
        (lazily(SHUFFLED[INPUTS]), lazily(SHUFFLED["y"], 2)),
    ],
)
def test_rows_in_the_same_order_get_none(X, y):
    assert small(RELMRegressor).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
@pytest.mark.parametrize("held", [np.ma.asarray, lambda values: da.from_array(values, 70)])
def test_a_masked_value_beside_dask_is_a_gap(name, held):
    given = {"y": FRAME["y"], name: held(np.ma.masked_equal(np.arange(600), 407))}
    with pytest.raises(ValueError, match=f"{name} contains NaN in row 407"):
        small(RELMRegressor).fit(lazily(FRAME[INPUTS]), **given)


@pytest.mark.parametrize(
    "held",
    [
        list,
        pd.Series,
        pd.Categorical,
        pl.Series,
        pa.array,
        lambda texts: np.array(texts, object),
        lambda texts: lazily(pd.Series(texts), 2),
    ],
)
def test_text_labels_and_groups_beside_dask_are_as_in_memory(held):
    X, y = FRAME[INPUTS], np.where(FRAME["y"] > 0, "up", "down").tolist()
    groups = [f"g{i % 2}" for i in range(600)]
    model = small(RELMClassifier).fit(lazily(X), held(y), groups=held(groups))
    expected = small(RELMClassifier).fit(X, y, groups=groups)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    assert model.score(lazily(X), held(y)) == expected.score(X, y)


@pytest.mark.parametrize("held", [pd.DataFrame, pl.from_pandas, pa.table, lambda y: lazily(y, 2)])
def test_an_update_beside_dask_matches_targets_by_name(held):
    X, y = FRAME[INPUTS], FRAME[["y", "a"]]
    model = small(RELMRegressor).fit(X, y).partial_fit(lazily(X), held(y[["a", "y"]]))
    expected = small(RELMRegressor).fit(X, y).partial_fit(X, y)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-6)
    assert model.score(lazily(X), held(y[["a", "y"]])) == pytest.approx(expected.score(X, y))


def test_a_dask_array_of_texts_is_as_in_memory():
    X = np.array([["abc"[i % 3], str(i / 7)] for i in range(60)])
    model = small(RELMRegressor).fit(da.from_array(X, (25, 2)), np.arange(60) % 3)
    assert_allclose(model.encode(X), small(RELMRegressor).fit(X, np.arange(60) % 3).encode(X))
