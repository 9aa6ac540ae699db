"""Intervals and quantiles that fit the row."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import small, smooth

from imrelm import GuidedELMRegressor, RELMRegressor, load, save


def fanned(rows, seed=0):
    """The noise grows twentyfold along the first column, and leans upward."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 3))
    return X, 3 * X[:, 1] + (0.05 + X[:, 0]) * (rng.exponential(size=rows) - 1)


NEW, NEW_Y = fanned(4000, seed=1)


def held(model, coverage=0.9, y=NEW_Y):
    low, high = model.predict_interval(NEW, coverage)
    return (low <= y) & (y <= high)


@pytest.fixture(scope="module")
def model():
    return small(RELMRegressor).fit(*fanned(2000))


@pytest.mark.parametrize("guided", [False, True])
def test_width_and_skew_follow_the_noise(model, guided):
    model = small(GuidedELMRegressor).fit(*fanned(1500)) if guided else model
    (low, high), centre, loud = model.predict_interval(NEW), model.predict(NEW), NEW[:, 0] > 0.8
    assert 0.88 < held(model).mean() < 0.93 and held(model)[loud].mean() > 0.84
    assert (high - low)[loud].mean() > 3 * (high - low)[NEW[:, 0] < 0.2].mean()
    assert (high - centre)[loud].mean() > 1.5 * (centre - low)[loud].mean()


@pytest.mark.parametrize("coverage", [0.1, 0.5, 0.99])
def test_any_interval_holds_its_share_and_the_prediction(model, coverage):
    (low, high), centre = model.predict_interval(NEW, coverage), model.predict(NEW)
    assert held(model, coverage).mean() == pytest.approx(coverage, abs=0.04)
    assert (low <= centre).all() and (centre <= high).all()


def test_quantiles_hold_their_share_and_never_cross(model):
    shares = np.arange(1, 100) / 100
    quantiles = model.predict_quantiles(NEW, shares)
    assert (np.diff(quantiles, axis=1) >= 0).all()
    assert_allclose((NEW_Y[:, None] < quantiles).mean(axis=0), shares, atol=0.04)
    assert_allclose(quantiles[:, [4, 94]].T, model.predict_interval(NEW))
    for wrong in [], [0.0], [50]:
        with pytest.raises(ValueError, match="quantile"):
            model.predict_quantiles(NEW, wrong)


def test_few_rows_keep_one_width():
    X, Y = smooth(100, targets=2)
    model = small(RELMRegressor).fit(X, Y)
    low, high = model.predict_interval(X, 0.8)
    assert np.ptp(high - low, axis=0).max() < 1e-12
    assert_allclose(
        model.predict_quantiles(X, [0.1, 0.5, 0.9]), np.dstack([low, model.predict(X), high])
    )


def test_each_target_has_its_own_error_scales():
    X, y = fanned(1500)
    model = small(RELMRegressor).fit(X, np.column_stack([y, -100 * y]))
    inside = held(model, y=np.column_stack([NEW_Y, -100 * NEW_Y]))
    assert inside[NEW[:, 0] > 0.8].mean(axis=0).min() > 0.84
    assert inside.mean(axis=0).max() < 0.94


def test_intervals_follow_a_stream_whose_noise_grows():
    model, (X, y) = small(RELMRegressor, forgetting=0.998).fit(*fanned(1000)), fanned(1000, 2)
    louder = 3 * NEW_Y - 6 * NEW[:, 1]
    assert held(model, y=louder).mean() < 0.7
    assert 0.86 < held(model.partial_fit(X, 3 * y - 6 * X[:, 1]), y=louder).mean() < 0.95


def test_counts_have_no_negative_ends():
    X, _ = fanned(250)
    counts = np.random.default_rng(0).poisson(np.exp(4 * X[:, 0] - 2))
    model = small(GuidedELMRegressor, loss="poisson").fit(X, counts)
    assert model.predict_interval(NEW, 0.99)[0].min() == 0


def test_the_file_and_the_command_give_the_same(model, imrelm):
    save(model, "m.imrelm", updatable=False)
    assert_array_equal(load("m.imrelm").predict_interval(NEW), model.predict_interval(NEW))
    np.savetxt("new.csv", NEW[:50], delimiter=",")
    out = imrelm("predict m.imrelm new.csv --no-header --quantile 0.1 --quantile 0.9").out
    table = pd.read_csv(io.StringIO(out)).filter(regex=r"_q0\.[19]$")
    assert_allclose(table, model.predict_quantiles(NEW[:50], [0.1, 0.9]))
