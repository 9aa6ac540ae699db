"""Dask frames keep their rows paired, and only the columns in use are read."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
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
