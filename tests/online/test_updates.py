"""Online learning equals a batch solve, for the same frozen layers."""

import numpy as np
import pytest
import reference
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import classes, data_for, outputs, small, smooth

from imrelm import (
    GuidedELMClassifier,
    GuidedELMRegressor,
    IMRELMClassifier,
    IMRELMRegressor,
    RELMClassifier,
    RELMRegressor,
    load,
    save,
)
from imrelm.data.cells import Cells
from imrelm.network.layers import Linear

NEW = smooth(20, seed=9)[0]
# All estimators share the update, so one of each network and of each task is enough.
KINDS = [IMRELMClassifier, GuidedELMRegressor]
# A fit on a few rows has seen only part of each input's range.
NARROW_START = pytest.mark.filterwarnings("ignore:There are values far outside")


def assert_equals_refit(estimator, X, y, weights=None, atol=1e-7, fitted=0):
    """The first `fitted` rows were the fit's, which a guided model takes as rightly predicted."""
    model, weights = estimator._model, np.ones(len(X)) if weights is None else weights
    T = model.task.encode(y if hasattr(estimator, "classes_") else y[:, None])
    (part,) = model.network.features(model.encoder(Cells.of_numbers(X)))
    if part.working:
        T, curvature = part.working(T)
        T[:fitted], weights = 0.0, weights * curvature
    readout = Linear(*reference.ridge(part.values, T, model.state.alphas[0], weights))
    cells = Cells.of_numbers(NEW)
    expected = model.scores(cells, model.network.with_readouts([readout]))
    assert_allclose(model.scores(cells), expected, atol=atol)


def exact(kind, **parameters):
    return small(kind, **{"alpha": 0.1, "dtype": "float64"} | parameters)


def stream(model, X, y, cuts, weights=None, **options):
    for rows in np.split(np.arange(len(X)), cuts):
        model.partial_fit(
            X[rows], y[rows], sample_weight=None if weights is None else weights[rows], **options
        )
    return model


@NARROW_START
@settings(max_examples=12)
@example(GuidedELMRegressor, 20, {1, 2, 90}, 1.0, 15)
@example(GuidedELMClassifier, 20, {1, 2, 90}, 0.98, 120)
@given(
    st.sampled_from([RELMRegressor, RELMClassifier, IMRELMRegressor, IMRELMClassifier]),
    st.sampled_from([20, 100]),
    st.sets(st.integers(1, 199), max_size=12),
    st.sampled_from([1.0, 0.98]),
    st.sampled_from([None, 15, 120]),
)
def test_any_split_equals_one_weighted_batch(kind, start, cuts, forgetting, window):
    X, y = data_for(kind, start + 200)
    w = np.random.default_rng(0).uniform(0.5, 2, len(X))
    model = exact(kind, forgetting=forgetting, window=window).fit(X[:start], y[:start], w[:start])
    stream(model, X[start:], y[start:], sorted(cuts), w[start:])
    age = np.arange(len(X))[::-1]
    assert_equals_refit(model, X, y, w * forgetting**age * (age < (window or len(X))), fitted=start)


def test_single_rows_update_the_factor_and_seldom_refactor(monkeypatch):
    from imrelm.online import updates

    calls, factor = [], updates.factor_moments
    monkeypatch.setattr(updates, "factor_moments", lambda *a: calls.append(1) or factor(*a))
    X, y = smooth(400)
    model = exact(RELMRegressor, n_hidden=50, window=300).fit(X[:300], y[:300])
    stream(model, X[300:], y[300:], 100)
    assert len(calls) <= 3
    assert_equals_refit(model, X[100:], y[100:])


@NARROW_START
def test_a_window_sheds_the_rounding_of_rows_that_have_left():
    """Very heavy rows leave as much rounding behind as millions of ordinary steps would."""
    X, y = smooth(200)
    w = np.where((np.arange(200) // 20) == 3, 1e8, 1.0)
    model = exact(RELMRegressor, n_hidden=8, window=40).fit(X[:40], y[:40])
    stream(model, X[40:], y[40:], 80, w[40:])
    assert_equals_refit(model, X[-40:], y[-40:], atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_fit_honours_forgetting_and_the_window(kind):
    X, y = data_for(kind, 300)
    faded = exact(kind).fit(X, y, 0.99 ** np.arange(300)[::-1])
    assert_allclose(outputs(exact(kind, forgetting=0.99).fit(X, y), NEW), outputs(faded, NEW))
    last = exact(kind).fit(X[-80:], y[-80:])
    assert_allclose(outputs(exact(kind, window=80).fit(X, y), NEW), outputs(last, NEW))


@pytest.mark.parametrize(
    ("kind", "window"),
    [
        (IMRELMRegressor, None),
        (IMRELMClassifier, 100),
        (GuidedELMRegressor, 100),
        (GuidedELMClassifier, None),
    ],
)
def test_a_loaded_model_goes_on_learning(kind, window, tmp_path):
    X, y = data_for(kind, 300)
    save(exact(kind, window=window).fit(X[:290], y[:290]), tmp_path / "m")
    model = load(tmp_path / "m").partial_fit(X[290:], y[290:])
    kept = window or 300
    assert_equals_refit(model, X[-kept:], y[-kept:], fitted=kept - 10)


def test_a_model_saved_without_its_state_says_so(tmp_path):
    X, y = smooth(200)
    save(exact(IMRELMRegressor).fit(X, y), tmp_path / "m", updatable=False)
    with pytest.raises(ValueError, match="updatable=False"):
        load(tmp_path / "m").partial_fit(X, y)


@pytest.mark.parametrize("kind", [RELMRegressor, IMRELMClassifier])
def test_a_poor_start_does_not_cripple_a_stream(kind, tmp_path):
    X, y = data_for(kind, 1500)
    X[:60, 1] = 0.0
    model = stream(small(kind), X[:60], y[:60], [1, 2, 5, 29])
    save(model, tmp_path / "m")
    model = stream(load(tmp_path / "m"), X[60:], y[60:], [100, 500, 900, 1000])
    assert model.score(*data_for(kind, 500, seed=1)) > 0.88
    assert model._model.state.warm_up is None


def test_a_new_stream_copies_its_rows():
    X, y = smooth(200)
    buffer, model = np.empty((100, 4)), exact(RELMRegressor)
    for rows in slice(100), slice(100, 200):
        buffer[:] = X[rows]
        model.partial_fit(buffer, y[rows])
    assert_allclose(model.predict(NEW), exact(RELMRegressor).fit(X, y).predict(NEW))


def test_classes_that_come_late():
    kind, (X, y) = IMRELMClassifier, classes(600)
    early = np.flatnonzero(y < 2)[:100]
    for declared in [2, 1, 0], None:
        model = small(kind).partial_fit(X[early], y[early], classes=declared).partial_fit(X, y)
        assert_array_equal(model.classes_, [0, 1, 2])
        assert model.score(X, y) > 0.9
    frozen = small(kind).fit(X[early], y[early])
    with pytest.raises(ValueError, match="class 2 is not among"):
        frozen.partial_fit(X, y)


@NARROW_START
@pytest.mark.parametrize("kind", [IMRELMRegressor, GuidedELMRegressor])
def test_a_standstill_does_not_blow_the_weights_up(kind):
    X, y = smooth(100, noise=0.01)
    model = small(kind, forgetting=0.9, alpha=0.01).fit(X[:50], y[:50])
    still = np.tile(X[0], (10_000, 1)), np.full(10_000, y[0])
    stream(model, *still, range(400, 10_000, 400), accept_unfamiliar=True)
    assert_allclose(model.predict(X[:1]), y[0], atol=1e-3)
    assert np.abs(model.predict(NEW) - y[0]).max() < np.ptp(y)
    assert model.partial_fit(X[50:], y[50:]).score(X[-20:], y[-20:]) > 0.8


@pytest.mark.parametrize("kind", KINDS)
def test_a_failed_update_changes_nothing(kind):
    X, y = data_for(kind, 120)
    model = exact(kind).fit(X[:100], y[:100])
    spoilt = X[100:].copy()
    spoilt[-1, 0] = np.inf
    with pytest.raises(ValueError, match="infinity in row 19"):
        model.partial_fit(spoilt, y[100:])
    assert_equals_refit(model.partial_fit(X[100:], y[100:]), X, y, fitted=100)


def test_intervals_follow_the_stream():
    model = small(RELMRegressor, forgetting=0.998).fit(*smooth(500))
    stream(model, *smooth(1000, seed=1, noise=1.0), 20)
    X, y = smooth(2000, seed=2, noise=1.0)
    low, high = model.predict_interval(X)
    assert 0.86 < np.mean((low <= y) & (y <= high)) < 0.94


@pytest.mark.parametrize("kind", [RELMClassifier, GuidedELMClassifier])
def test_probabilities_follow_the_stream(kind):
    X, y = classes(1500)
    model = small(kind, window=500).fit(X[:500], y[:500])
    assert model.predict_proba(NEW).max(axis=1).mean() > 0.8
    stream(model, X[500:], np.random.default_rng(0).permutation(y[500:]), 5)
    assert model.predict_proba(NEW).max(axis=1).mean() < 0.45


def test_the_window_is_fixed_but_forgetting_is_not():
    X, y = smooth(200)
    model = exact(RELMRegressor).fit(X[:100], y[:100]).set_params(forgetting=0.99)
    weights = 0.99 ** np.minimum(np.arange(200)[::-1], 100)
    assert_equals_refit(model.partial_fit(X[100:], y[100:]), X, y, weights)
    with pytest.raises(ValueError, match="window cannot change"):
        model.set_params(window=50).partial_fit(X, y)
