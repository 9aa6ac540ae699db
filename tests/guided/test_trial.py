"""Kernel layers are drawn, and kept, only where they pay."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import small
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from imrelm import GuidedELMRegressor
from imrelm.data.cells import Batch
from imrelm.methods.guided import stacking
from imrelm.methods.guided.members import AdditiveModel, Member
from imrelm.methods.guided.method import KINDS
from imrelm.methods.guided.stacking import Stacker
from imrelm.network.losses import LOSSES, Logistic, Softmax

X = np.random.default_rng(0).normal(size=(3300, 5))
NOISE = np.random.default_rng(1).normal(size=3300)


def test_an_additive_table_draws_no_kernel_unless_asked():
    y = np.sign(X[:, 0]) + X[:, 1] + NOISE
    model = small(GuidedELMRegressor).fit(X, y)
    assert len(model.history_) == 1
    assert_array_equal([*model.staged_predict(X)], [model.predict(X)])
    assert len(small(GuidedELMRegressor, n_layers=3).fit(X, y).history_) == 3


def test_a_table_that_needs_kernels_keeps_them_on_any_number_of_threads():
    y, predictions = np.sin(X.sum(axis=1)) + 0.05 * NOISE, []
    for threads in 1, 2:
        with threadpool_limits(threads, "blas"):
            model = small(GuidedELMRegressor).fit(X[:2800], y[:2800])
        predictions.append(model.predict(X))
    assert model.score(X[2800:], y[2800:]) > 0.95
    assert_allclose(*predictions, atol=1e-9)


def stacker(target, loss):
    return Stacker(Batch(target, target, np.ones(len(target)), np.arange(len(target)), None), loss)


def members(first, *kernels):
    recipes = AdditiveModel(), *KINDS[:1] * len(kernels)
    return [Member(own, None, (), s) for own, s in zip(recipes, (first, *kernels), strict=True)]


@pytest.mark.parametrize(("rows_helped", "kept"), [(1, False), (400, True)])
def test_a_gain_on_one_row_is_noise_and_the_same_gain_on_all_is_not(rows_helped, kept):
    errors = NOISE[:400, None].copy()
    errors[0] = 10.0
    better = errors.copy()
    better[:rows_helped] *= 0.9 if kept else 0.0
    stack, pair = stacker(0 * errors, LOSSES["squared_error"]), members(errors, better)
    assert stack(pair).weights[1] > 0.5
    assert (stack.significant(pair).weights[1] > 0) == kept


def test_a_kernel_that_repeats_another_is_dropped():
    first, kernel = X[:, :1], 0.5 * X[:, 1:2]
    stack, three = stacker(0 * first, LOSSES["squared_error"]), members(first, kernel, kernel)
    assert np.count_nonzero(stack(three).weights) == 3
    assert np.count_nonzero(stack.significant(three).weights) == 2


@pytest.mark.parametrize("loss", [Softmax(), Logistic(), LOSSES["poisson"]], ids=lambda x: x.name)
def test_a_stack_under_a_link_has_the_least_loss(loss, monkeypatch):
    monkeypatch.setattr(stacking, "_STACK_PENALTY", 1e-6)
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 300, 3))
    target = loss.mean(np.tensordot([0.8, 0.4, -0.3], scores, 1) + rng.normal(size=(300, 3)))
    stack = stacker(target, loss)
    found = stack(members(*scores))

    def cost(point):
        return loss(stack.target, np.tensordot(point[:3], scores, 1) + point[3:]).sum()

    best = minimize(cost, np.zeros(6), bounds=[(0, None)] * 3 + [(None, None)] * 3)
    assert cost(np.concatenate(found)) == pytest.approx(best.fun, abs=1e-3)
    assert found.weights[2] == 0
