"""Cases where a model could be sure, and wrong."""

import warnings

import numpy as np
import pytest
from samples import small, smooth
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss, root_mean_squared_error

from imrelm import (
    DataWarning,
    GuidedELMClassifier,
    GuidedELMRegressor,
    RELMClassifier,
    RELMRegressor,
)


@pytest.mark.parametrize("kind", [RELMRegressor, GuidedELMRegressor])
def test_copies_are_left_out_together(kind):
    (X, y), (new, truth) = smooth(300, noise=0.5), smooth(1000, seed=1, noise=0.5)
    model = small(kind, n_hidden=160).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    reported = model.history_[model.n_layers_ - 1]["error"]
    assert reported == pytest.approx(root_mean_squared_error(truth, model.predict(new)), rel=0.15)
    low, high = model.predict_interval(new)
    assert np.mean((low <= truth) & (truth <= high)) > 0.85


def test_a_series_is_noticed_and_a_sorted_table_is_not():
    drifts = lfilter([1], [1, -0.98], np.random.default_rng(0).normal(size=(1000, 4)), axis=0)
    X, y = drifts[:, :3], drifts[:, 0] + drifts[:, 3]
    with pytest.warns(DataWarning, match="time series.*ordered"):
        small(RELMRegressor).fit(X, y)
    with warnings.catch_warnings(action="error"):
        small(RELMRegressor, ordered=True).fit(X, y)
        for order in np.argsort(y), np.argsort(X[:, 0]):
            small(RELMRegressor).fit(X[order], y[order])


def test_classes_in_blocks_are_a_series_only_if_their_inputs_drift():
    noise, y = np.random.default_rng(0).normal(size=(600, 4)), np.repeat(range(3), 200)
    apart = np.array([0, 9, 10.5])[y, None] * [1, 1, 0, 0]
    with warnings.catch_warnings(action="error"):
        small(RELMClassifier).fit(noise + apart, y)
        for seed in range(30):
            RELMClassifier(n_hidden=20, random_state=seed).fit(*load_iris(return_X_y=True))
    with pytest.warns(DataWarning, match="time series"):
        small(RELMClassifier).fit(lfilter([0.2], [1, -0.98], noise, axis=0) + apart, y)


def test_leaving_a_bounded_range_is_warned_of():
    x = np.linspace(0, 100, 150)[:, None]
    model = small(RELMRegressor).fit(x, 2 * x[:, 0])
    with pytest.warns(DataWarning, match="far outside"):
        model.predict([[149.0]])


@pytest.mark.parametrize("kind", [RELMClassifier, GuidedELMClassifier])
def test_eight_positives_beat_the_base_rate(kind):
    def rare(rows, seed):
        y = np.arange(rows) % 750 == 0
        return smooth(rows, seed=seed)[0] + 2.5 * y[:, None], y

    model, (new, truth) = small(kind).fit(*rare(6000, 0)), rare(15_000, 1)
    base = log_loss(truth, np.full(len(truth), truth.mean()))
    assert log_loss(truth, model.predict_proba(new)) < 0.7 * base


def test_the_likeliest_rows_of_a_rare_class_are_calibrated():
    X, _ = smooth(30_000)
    chance = expit(X[:, 0] - 4.5)
    y = np.random.default_rng(1).random(len(X)) < chance
    stated = small(RELMClassifier).fit(X[:10_000], y[:10_000]).predict_proba(X)[:, 1]
    top = np.argsort(stated)[-300:]
    assert stated[top].mean() == pytest.approx(chance[top].mean(), rel=0.3)


def test_a_stream_sorted_by_class_is_warned_of():
    y, model = np.repeat(range(5), 400), small(RELMClassifier)
    X = smooth(2000)[0] + y[:, None]
    with pytest.warns(DataWarning) as caught:
        for at in range(0, 2000, 200):
            model.partial_fit(X[at : at + 200], y[at : at + 200], classes=range(5))
    assert any("no row so far is of class '3', '4'" in str(each.message) for each in caught)


@pytest.mark.filterwarnings("ignore::imrelm.DataWarning")
def test_a_noisy_standstill_leaves_a_guided_model_sane():
    (X, y), (new, truth), rng = smooth(1200), smooth(500, seed=1), np.random.default_rng(0)
    model = small(GuidedELMRegressor, n_hidden=100, forgetting=0.995).fit(X, y)
    for _ in range(10):
        still = X[0] - 2 + 1e-3 * rng.normal(size=(500, 4))
        model.partial_fit(still, y.min() + 0.1 * rng.normal(size=500))
    assert root_mean_squared_error(truth, model.predict(new)) < 2 * truth.std()


def test_a_few_categories_make_no_copies():
    rng = np.random.default_rng(0)
    level = rng.integers(4, size=1000)
    X, y = np.array(list("abcd"))[level, None], rng.random(1000) < 0.1 + 0.2 * level
    chances = small(GuidedELMClassifier).fit(X, y).predict_proba([["a"], ["d"]])[:, 1]
    assert chances == pytest.approx([0.1, 0.7], abs=0.07)


def test_intervals_hold_where_rows_share_a_prediction():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 2))
    y = X[:, 0] + rng.normal(size=2000)
    low, high = small(RELMRegressor).fit(X[:600], y[:600]).predict_interval(X[600:])
    assert np.mean((low <= y[600:]) & (y[600:] <= high)) == pytest.approx(0.9, abs=0.04)
