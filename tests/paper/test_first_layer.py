"""The choice of the first layer's nodes."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from samples import small, smooth
from scipy.special import expit, logit
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from imrelm import IMRELMRegressor, RELMRegressor, load, save


def spectra(rows, seed=0):
    """Overlapping peaks, of which the faintest gives the target."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.arange(80) - np.arange(10, 80, 15)[:, None]) / 20) ** 2))
    amounts = rng.normal(size=(rows, 5))
    X = amounts * [1, 1, 0.02, 1, 1] @ peaks + rng.normal(0, 1e-4, (rows, 80))
    return X, amounts[:, 2]


def series(rows, seed):
    """Inputs that wander, and a slow disturbance that curves can mistake for their effect."""
    rng = np.random.default_rng(seed)
    walks = rng.normal(size=(rows, 5)).cumsum(axis=0) / np.sqrt(rows)
    X = walks[:, :4] + rng.normal(0, 0.1, (rows, 4))
    return X, X.sum(axis=1) + 0.2 * np.sin(np.arange(rows) / 15)


def over_ridge(model, X, y, cut):
    peer = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 3, 19)))
    ours, theirs = (rmse(y[cut:], m.fit(X[:cut], y[:cut]).predict(X[cut:])) for m in (model, peer))
    return ours / theirs


@pytest.mark.parametrize(
    ("nodes", "activation"), [(50, "sigmoid"), (200, "sigmoid"), (50, "tanh"), (200, "relu")]
)
def test_spectra_are_as_safe_as_with_ridge(nodes, activation):
    model = small(RELMRegressor, n_hidden=nodes, activation=activation)
    assert over_ridge(model, *spectra(340), 40) < 1.15


@pytest.mark.filterwarnings("ignore:There are values far outside")  # The inputs wander.
def test_series_are_as_safe_as_with_ridge():
    model = small(IMRELMRegressor, ordered=True)
    assert np.median([over_ridge(model, *series(600, seed), 400) for seed in range(5)]) < 1.1


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("beyond_subsample", [False, True])
def test_curves_are_kept_where_they_help(ordered, beyond_subsample, request):
    if beyond_subsample:
        request.getfixturevalue("small_subsample")
    X, Y = smooth(700, 2)
    assert over_ridge(small(RELMRegressor, n_hidden=80, ordered=ordered), X, Y[:, 1], 500) < 0.7


def test_linear_nodes_keep_the_forward_pass_and_files_and_updates(tmp_path):
    X, y = spectra(90)
    model = small(IMRELMRegressor, n_hidden=100, n_layers=2).fit(X[:40], y[:40])
    save(model, tmp_path / "m")
    model = load(tmp_path / "m").partial_fit(X[40:], y[40:])
    (W, V, beta), (b, c, intercept), limit = model.coefs_, model.intercepts_, logit(0.95)
    assert W.shape == (80, 100) and np.abs(W).max() < 0.01
    h = expit(np.clip(expit(model.encode(X) @ W + b) @ V + c, -limit, limit))
    assert_allclose((h @ beta + intercept)[:, 0], model.predict(X), atol=1e-7)
    beta, intercept = reference.ridge(h, y[:, None], model.history_[1]["alpha"])
    assert_allclose((h @ beta + intercept)[:, 0], model.predict(X), atol=1e-4)
