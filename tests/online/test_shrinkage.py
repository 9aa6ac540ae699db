"""A guided model's updates follow drift, but not noise."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_tweedie_deviance

from imrelm import GuidedELMRegressor

LAWS = {
    "squared_error": (0, lambda rng, score: rng.normal(score)),
    "poisson": (1, lambda rng, score: rng.poisson(np.exp(score - 2))),
    "gamma": (2, lambda rng, score: rng.exponential(np.exp(score))),
}


@pytest.mark.parametrize("window", [None, 300])
@pytest.mark.parametrize("loss", LAWS)
def test_updates_do_no_harm_and_follow_a_drift(loss, window):
    rng, (power, law) = np.random.default_rng(0), LAWS[loss]

    def rows(count, drift=0.0):
        X = rng.normal(size=(count, 4))
        return X, law(rng, np.sin(X[:, 0]) + X[:, 1] / 2 + drift * (1 + np.tanh(X[:, 2])))

    frozen = GuidedELMRegressor(loss=loss, window=window, n_hidden=200, n_layers=1, random_state=0)
    frozen.fit(*rows(500))
    for drift, most in (0.0, 1.02), (0.8, 0.9):
        (X, y), (new, truth) = rows(1000, drift), rows(2000, drift)
        whole, parts = copy.deepcopy(frozen).partial_fit(X, y), copy.deepcopy(frozen)
        before, after = (
            mean_tweedie_deviance(truth, model.predict(new), power=power)
            for model in (frozen, whole)
        )
        assert after < most * before
        parts.partial_fit(X[:900], y[:900]).partial_fit(X[900:], y[900:])
        assert_allclose(parts.predict(new), whole.predict(new), rtol=1e-3, atol=1e-3)
