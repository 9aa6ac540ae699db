"""The published baselines."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from samples import classes, outputs, smooth
from scipy.special import expit, logit
from sklearn.utils.estimator_checks import check_estimator

from imrelm import IMRELMClassifier, IMRELMRegressor
from imrelm.textbook import ELMClassifier, ELMRegressor

NEW = smooth(25, seed=1)[0]


@pytest.mark.parametrize("kind", [ELMClassifier, ELMRegressor])
def test_they_are_scikit_learn_estimators(kind):
    check_estimator(kind(alpha=0.01), on_skip=None)


@pytest.mark.parametrize("rows", [10, 200])
@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize(("name", "g"), [("sigmoid", expit), ("tanh", np.tanh), ("sine", np.sin)])
def test_one_layer_is_the_pseudo_inverse_or_ridge(rows, alpha, name, g):
    X, Y = smooth(rows, 2)
    model = ELMRegressor(20, alpha=alpha, activation=name, random_state=0).fit(X, Y)
    W, b = model.coefs_[0], model.intercepts_[0]
    assert 0.9 < np.abs(W).max() <= 1
    H = g(X @ W + b)
    inverse = np.linalg.inv(H.T @ H + alpha * np.eye(20)) @ H.T if alpha else np.linalg.pinv(H)
    assert_allclose(model.predict(NEW), g(NEW @ W + b) @ inverse @ Y, atol=1e-8)


def test_two_layers_are_the_telm():
    X, y = classes(200)
    model = ELMClassifier(10, n_layers=2, random_state=0).fit(X, y)
    H, T = expit(X @ model.coefs_[0] + model.intercepts_[0]), np.eye(3)[y]
    ideal = T @ np.linalg.pinv(np.linalg.pinv(H) @ T)
    assert ideal.min() < 0  # So the published logit(ideal) does not exist.
    wanted = logit(np.interp(ideal, [ideal.min(), ideal.max()], [0.05, 0.95]))
    extended = np.column_stack([np.ones(200), H])
    H = expit(extended @ np.linalg.pinv(extended) @ wanted)
    assert_allclose(model.decision_function(X), H @ np.linalg.pinv(H) @ T, atol=1e-6)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "sine"])
def test_deep_networks_fit_and_a_zero_target_stays_zero(activation):
    X, y = smooth(300)
    model = ELMRegressor(30, n_layers=4, alpha=1e-3, activation=activation, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.9
    assert len(model.coefs_) == 5
    assert_allclose(model.fit(X, 0 * y).predict(NEW), 0)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
@pytest.mark.parametrize("depth", [1, 2, 4])
@pytest.mark.parametrize("classify", [False, True])
def test_imrelm_with_uniform_nodes_is_mrelm_but_for_its_departures(
    classify, depth, activation, monkeypatch
):
    X, y = classes(200) if classify else smooth(200)
    kinds = (IMRELMClassifier, ELMClassifier) if classify else (IMRELMRegressor, ELMRegressor)
    same = {"n_hidden": 30, "alpha": 0.05, "n_layers": depth, "activation": activation}
    ours = kinds[0](nodes="uniform", standardize=False, random_state=3, **same).fit(X, y)
    published = kinds[1](random_state=3, **same).fit(X, y)
    assert_array_equal(ours.coefs_[0], published.coefs_[0])
    assert_array_equal(ours.intercepts_[0], published.intercepts_[0])
    assert np.abs(outputs(ours, NEW) - outputs(published, NEW)).max() > 1e-4

    monkeypatch.setattr(
        "imrelm.textbook._MRELM", lambda g, alpha: reference.Departed(alpha, activation=g)
    )
    assert_allclose(outputs(ours, NEW), outputs(published.fit(X, y), NEW), atol=1e-7)


@pytest.mark.parametrize(
    "bad", [{"n_hidden": 0}, {"n_layers": "auto"}, {"alpha": -1}, {"activation": "relu"}]
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        ELMRegressor(**bad).fit(*smooth(20))
