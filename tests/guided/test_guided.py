"""Ridge members, the learnt metric, and stacking."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import small, smooth
from sklearn.linear_model import RidgeCV

from imrelm import GuidedELMClassifier, GuidedELMRegressor, RELMRegressor, SoftSensor
from imrelm.methods.guided import kernel_ridge
from imrelm.methods.guided.averaging import convex_weights
from imrelm.methods.guided.method import GuidedMethod
from imrelm.methods.guided.random_features import FeatureSampler
from imrelm.network.layers import Linear


def sampler(rows=300, n_hidden=30):
    rng = np.random.default_rng(0)
    x, slopes = rng.normal(size=(rows, 4)), rng.normal(size=(4, 4))
    return FeatureSampler(rng, x, np.ones(rows), slopes, n_hidden, np.ones(4), np.zeros(4))


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize(
    "kind", [FeatureSampler.linear, FeatureSampler.tanh_features, FeatureSampler.laplace_kernel]
)
def test_gradients_equal_finite_differences(kind):
    layer, rng = kind(sampler(rows=25)), np.random.default_rng(1)
    x, projections = rng.normal(size=(9, 4)), rng.normal(size=(9, 2))
    (features,) = layer.features(x)
    readouts = [Linear(rng.normal(size=(features.values.shape[1], 2)), np.zeros(2))]
    rises = [layer(x + step, readouts) - layer(x - step, readouts) for step in 1e-6 * np.eye(4)]
    expected = np.einsum("jit,it->ij", rises, projections) / 2e-6
    assert_allclose(layer.slopes(x, readouts, projections), expected, atol=1e-6)


@pytest.mark.parametrize("kind", [FeatureSampler.laplace_kernel, FeatureSampler.step_kernel])
def test_regions_share_out_every_row_and_sit_on_training_rows(kind):
    drawn = sampler()
    layer = kind(drawn)
    shares = layer.router(layer.seen(3 * np.random.default_rng(1).normal(size=(500, 4))))
    assert shares.shape[1] > 1 and shares.min() == 0
    assert_allclose(shares.sum(axis=1), 1)
    assert all(np.isin(region.rows, drawn.x).all() for region in layer.regions)


def test_the_metric_finds_a_few_inputs_among_many():
    X = np.random.default_rng(0).normal(size=(900, 15))
    y = np.sin(2 * X[:, 3]) + X[:, 7] * X[:, 3]
    frame = pd.DataFrame(X).add_prefix("c").assign(stuck=1.0)
    model = small(GuidedELMRegressor, n_hidden=120).fit(frame[:600], y[:600])
    plain = small(RELMRegressor, n_hidden=120).fit(frame[:600], y[:600])
    assert rmse(model, frame[600:], y[600:]) < 0.5 * rmse(plain, frame[600:], y[600:])
    importances = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert importances.sum() == pytest.approx(1) and importances["stuck"] == 0
    assert importances[["c3", "c7"]].sum() > 0.9


@pytest.mark.parametrize("few_rows", [1200, 50])
def test_the_reported_error_does_not_learn_noise(few_rows, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "_FEW_ROWS", few_rows)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 40)), rng.integers(2, size=200)
    model = small(GuidedELMClassifier, n_hidden=200, n_layers=4, alpha=1e-3).fit(X, y)
    assert min(record["error"] for record in model.history_) > 0.48


def test_a_metric_does_not_see_its_hidden_rows(monkeypatch):
    """Swapping targets among those rows leaves it as it was."""
    monkeypatch.setattr(kernel_ridge, "_hidden_rows", lambda *_: [np.arange(200) < 50])
    monkeypatch.setattr(kernel_ridge, "convex_weights", lambda e, _: np.ones(len(e)) / len(e))
    metrics = []
    monkeypatch.setattr(
        kernel_ridge, "FeatureSampler", lambda *a: metrics.append(a[3]) or FeatureSampler(*a)
    )
    X, y = smooth(200)
    swapped = np.concatenate([y[:50][::-1], y[50:]])
    first, second = (small(GuidedELMRegressor, alpha=1, n_layers=4).fit(X, t) for t in (y, swapped))
    assert len(metrics) == 10 and metrics[4].any()
    assert_allclose(metrics[4], metrics[9], atol=1e-6)
    assert not np.allclose(first.predict(X), second.predict(X), atol=0.01)


def test_stacking_weights_are_the_best_mean():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2, 20_000, 1))
    errors = [noise[0], 2 * noise[1], 3 * noise[0]]
    assert convex_weights(errors, np.ones(20_000)) == pytest.approx((0.8, 0.2, 0), abs=0.01)


def test_stacking_weights_suit_all_folds_and_not_only_the_last(monkeypatch):
    """A series is curved, but for its last stretch, where the inputs stay in a straight part."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (500, 2))
    X[240:300] *= 0.1
    y = np.sin(2 * X[:, 0]) + 2 * X[:, 1] * X[:, 0] + rng.normal(0, 0.2, 500)

    def error():
        sensor = SoftSensor(small(GuidedELMRegressor, n_layers=1), lags=0).fit(X[:300], y[:300])
        return rmse(sensor, X[300:], y[300:])

    pooled = error()
    monkeypatch.setattr(GuidedMethod, "pooled", lambda self, stages, folds: stages)
    assert pooled < 0.7 * error()


@pytest.mark.filterwarnings("ignore:There are values far outside")
def test_spectra_are_as_good_as_ridge():
    rng = np.random.default_rng(0)
    channels = np.linspace(0, 1, 400)
    bands = np.exp(-(((channels - rng.random((6, 1))) / 0.02) ** 2))
    amounts = rng.random((360, 6))
    X = amounts @ bands + rng.normal(0, 0.005, (360, 400))
    y = amounts[:, 0] + rng.normal(0, 0.003, 360)
    model = small(GuidedELMRegressor, n_layers=1).fit(X[:60], y[:60])
    ridge = RidgeCV(np.logspace(-6, 3, 19)).fit(X[:60], y[:60])
    assert rmse(model, X[60:], y[60:]) < 1.1 * rmse(ridge, X[60:], y[60:])


def test_more_inputs_than_the_metric_is_built_for():
    X = np.random.default_rng(0).normal(size=(60, 3)) @ np.random.default_rng(1).random((3, 2100))
    model = small(GuidedELMRegressor, n_layers=1).fit(X[:40], X[:40, 0])
    assert model.score(X[40:], X[40:, 0]) > 0.95


@pytest.mark.parametrize(("jitter", "dtype"), [(1e-3, "float64"), (1e-8, "float32")])
def test_a_plant_that_mostly_idles(jitter, dtype):
    X, y = smooth(700)
    X[:400], y[:400] = -3 + jitter * X[:400], 0.0
    model = small(GuidedELMRegressor, n_hidden=200, n_layers=1, dtype=dtype).fit(X[:500], y[:500])
    assert model._model.network.frozen.layers[-1].regions[0].width > 0.1
    assert model.score(X[500:], y[500:]) > 0.8


def test_unscaled_inputs_far_from_zero_and_tiny_weights():
    X, y = smooth(200)
    model = small(GuidedELMRegressor, standardize=False).fit(X + 1.7e9, y, np.full(200, 1e-90))
    assert np.isfinite(model.predict(X + 1.7e9)).all()


def test_a_window_outlives_the_rows_of_the_fit():
    X, y = smooth(900, noise=0.0)
    y[300:] += np.random.default_rng(1).normal(0, 0.3, 600)
    model = small(GuidedELMRegressor, n_hidden=300, n_layers=1, window=300).fit(X[:300], y[:300])
    assert model.partial_fit(X[300:600], y[300:600]).score(X[600:], y[600:]) > 0.7
