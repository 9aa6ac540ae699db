"""The tuned code against the literal method."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from samples import classes, smooth
from scipy.special import expit, logit

from imrelm import IMRELMClassifier, IMRELMRegressor, RELMClassifier, RELMRegressor

NEW = smooth(25, seed=1)[0]


def literal(model, X, y, depth, **options):
    first = model.coefs_[0], model.intercepts_[0]
    arguments = model.encode(NEW), *first, model.alpha, depth
    if hasattr(model, "classes_"):
        T = y if y.ndim == 2 else np.eye(y.max() + 1)[y]
        return reference.mrelm(model.encode(X), T, *arguments, **options) - 0.5 * (y.ndim == 2)
    scale = np.sqrt(np.atleast_2d(np.cov(y.T, aweights=options.get("weights"), ddof=0)).diagonal())
    return reference.mrelm(model.encode(X), y / scale, *arguments, **options) * scale


@pytest.mark.parametrize(
    ("rows", "nodes", "depth"),
    [(300, 40, 1), (300, 40, 4), (30, 80, 1), (30, 80, 3), (700, 120, 2)],
)
@pytest.mark.parametrize("task", ["classes", "labels", 1, 2])
def test_fast_equals_literal(task, rows, nodes, depth):
    kind = IMRELMClassifier if isinstance(task, str) else IMRELMRegressor
    X, y = classes(rows) if task == "classes" else smooth(rows, 2 if task == "labels" else task)
    y = (y > 0).astype(int) if task == "labels" else y
    model = kind(n_hidden=nodes, alpha=0.05, n_layers=depth, random_state=0).fit(X, y)
    scores = model.decision_function(NEW) if kind is IMRELMClassifier else model.predict(NEW)
    assert model.n_layers_ == depth
    assert_allclose(scores, literal(model, X, y, depth), rtol=0, atol=1e-8 if depth == 1 else 1e-7)


@pytest.mark.parametrize("targets", [1, 3])
def test_rows_beyond_the_subsample_and_weights_and_layer_alpha(targets, small_subsample):
    X, y = classes(900)
    w = np.random.default_rng(0).uniform(0.5, 2, 900)
    options = {"n_hidden": 30, "alpha": 0.1, "layer_alpha": 0.01, "n_layers": 3, "random_state": 0}
    model = IMRELMClassifier(**options).fit(X, y, w)
    expected = literal(model, X, y, 3, layer_alpha=0.01, weights=w)
    assert_allclose(model.decision_function(NEW), expected, atol=1e-7)

    X, y = smooth(900, targets)
    model = IMRELMRegressor(**options).fit(X, y, w)
    scale = model._model.task.scale  # From the subsample.
    first = model.coefs_[0], model.intercepts_[0]
    expected = reference.mrelm(
        model.encode(X), y / scale, model.encode(NEW), *first, 0.1, 3, 0.01, w
    )
    assert_allclose(model.predict(NEW), expected * scale, atol=1e-6)


def test_fewer_nodes_than_classes():
    X = np.random.default_rng(0).normal(size=(200, 4))
    y = np.digitize(X[:, 0] + X[:, 1], [-2, -1, 0, 1, 2])
    model = IMRELMClassifier(n_hidden=3, alpha=0.01, n_layers=2, random_state=0).fit(X, y)
    assert_allclose(model.decision_function(NEW), literal(model, X, y, 2), atol=1e-7)


@pytest.mark.parametrize(("rows", "nodes"), [(300, 20), (20, 200)])
def test_no_penalty_is_the_pseudo_inverse(rows, nodes):
    X, y = classes(rows)
    model = RELMClassifier(n_hidden=nodes, alpha=0, random_state=0).fit(X, y)
    assert_allclose(model.decision_function(NEW), literal(model, X, y, 1), atol=1e-8)


def test_melm_is_finite_and_fits():
    X, y = smooth(300)
    model = IMRELMRegressor(n_hidden=60, alpha=0, layer_alpha=0, n_layers=4, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.9
    assert np.isfinite(model.predict(NEW)).all()
    assert model.history_[-1]["correction"] > 0


@pytest.mark.parametrize(("rows", "nodes"), [(40, 10), (40, 100)])
@pytest.mark.parametrize("alpha", [0.1, "auto"])
def test_left_out_error_equals_refits(rows, nodes, alpha):
    X, y = smooth(rows, 2, noise=0.5)  # Noise puts the best penalty inside the range that is tried.
    y, w = 1000 + y * [1, 30], np.arange(1.0, rows + 1)
    model = RELMRegressor(n_hidden=nodes, alpha=alpha, random_state=0).fit(X, y, w)
    H, used = expit(model.encode(X) @ model.coefs_[0] + model.intercepts_[0]), model.history_[0]

    def refitted(alpha):
        fits = (
            reference.ridge(*(np.delete(a, i, 0) for a in (H, y)), alpha, np.delete(w, i))
            for i in range(rows)
        )
        return np.array([h @ beta + b for h, (beta, b) in zip(H, fits, strict=True)]) - y

    errors = refitted(used["alpha"])
    assert used["error"] == pytest.approx(np.sqrt(np.average(errors**2, 0, w).mean()), rel=1e-6)
    beta, intercept = reference.ridge(H, y, used["alpha"], w)
    assert_allclose(model.predict(X), H @ beta + intercept, atol=1e-6)
    if alpha == "auto":
        spread = np.average((y - np.average(y, 0, w)) ** 2, 0, w)
        losses = [
            (w @ refitted(used["alpha"] * 10**step) ** 2 / spread).sum() for step in (0, -0.5, 0.5)
        ]
        assert losses[0] < min(losses[1:])


def test_left_out_scores_of_coin_flips_equal_refits():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 4)), rng.integers(0, 2, 40)
    model = RELMClassifier(n_hidden=60, alpha=0.01, random_state=0).fit(X, y)
    H, T = expit(model.encode(X) @ model.coefs_[0] + model.intercepts_[0]), np.eye(2)[y]
    fits = (reference.ridge(np.delete(H, i, 0), np.delete(T, i, 0), 0.01) for i in range(40))
    scores = np.array([h @ beta + b for h, (beta, b) in zip(H, fits, strict=True)])
    assert_allclose(T - model._model.calibration.outcomes.residual, scores, atol=1e-8)
    assert 0.3 < np.mean(scores.argmax(axis=1) == y) < 0.7


def test_the_carried_error_is_the_same_by_either_route():
    """With "auto" it comes from eigenvectors, and with a given penalty from the factor."""
    X, y = classes(200)
    auto = IMRELMClassifier(n_hidden=30, n_layers=1, random_state=0).fit(X, y).history_[0]
    given = IMRELMClassifier(n_hidden=30, alpha=auto["alpha"], random_state=0).fit(X, y).history_[0]
    assert given["error"] == pytest.approx(auto["error"], rel=1e-8)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
@pytest.mark.parametrize("targets", [None, 3])
def test_coefs_give_the_predictions(activation, targets):
    X, y = smooth(200, targets)
    model = IMRELMRegressor(n_hidden=30, n_layers=3, activation=activation, random_state=0)
    model.fit(X, 100 + y)
    g, limit = (expit, logit(0.95)) if activation == "sigmoid" else (np.tanh, np.arctanh(0.9))
    (W, *Ws, beta), (b, *bs, intercept) = model.coefs_, model.intercepts_
    h = g(model.encode(NEW) @ W + b)
    for W, b in zip(Ws, bs, strict=True):
        h = g(np.clip(h @ W + b, -limit, limit))
    assert [W.shape for W in Ws] == [(30, 30)] * 2
    assert_allclose((h @ beta + intercept).squeeze(), model.predict(NEW), atol=1e-7)


def test_relu_is_for_one_layer():
    X, y = smooth(300)
    assert RELMRegressor(n_hidden=80, activation="relu", random_state=0).fit(X, y).score(X, y) > 0.9
    with pytest.raises(ValueError, match="activation must be sigmoid or tanh"):
        IMRELMRegressor(activation="relu").fit(X, y)
