"""Doing less work in the paper's layers changes no result."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import small, smooth
from storage.pinning import command

from imrelm import IMRELMClassifier, IMRELMRegressor, RELMRegressor, load, save
from imrelm.methods.paper import first_layer as first
from imrelm.methods.paper import growing as stack
from imrelm.methods.paper import width

X, Y = smooth(900, 3)
CASES = {
    "quantity": (IMRELMRegressor, Y[:, 0], "predict"),
    "two classes": (IMRELMClassifier, Y[:, 0] > 0, "decision_function"),
    "three classes": (IMRELMClassifier, Y.argmax(axis=1), "decision_function"),
}


def deep(kind, X, y):
    return small(kind, n_hidden=300, n_layers=4, alpha=0.1).fit(X[:600], y[:600])


@pytest.mark.parametrize(("kind", "y", "answer"), CASES.values(), ids=CASES)
def test_layers_at_their_rank_equal_whole_ones(kind, y, answer, monkeypatch):
    lean = deep(kind, X, y)
    monkeypatch.setattr(stack, "reduced", lambda *_: None)
    whole = deep(kind, X, y)
    assert lean.coefs_[-1].any(axis=1).sum() < 150 < whole.coefs_[-1].any(axis=1).sum()
    assert_allclose(getattr(lean, answer)(X), getattr(whole, answer)(X), atol=1e-5)
    for model in lean, whole:
        model.partial_fit(X[600:], y[600:])
    assert_allclose(getattr(lean, answer)(X), getattr(whole, answer)(X), atol=1e-5)


@pytest.mark.parametrize(("kind", "y", "answer"), CASES.values(), ids=CASES)
def test_the_last_bit_of_x_hardly_moves_deep_scores(kind, y, answer):
    nudged = np.nextafter(X, np.random.default_rng(0).choice([-np.inf, np.inf], X.shape))
    before, after = (getattr(deep(kind, x, y), answer)(x) for x in (X, nudged))
    assert_allclose(before, after, atol=1e-6)


@pytest.mark.parametrize("held", [{}, {"X_val": X[300:], "y_val": Y[300:]}], ids=["loo", "held"])
def test_one_factor_rates_each_width_as_its_own_fit_does(held, monkeypatch):
    best_nodes, found = first._best_nodes, []
    monkeypatch.setattr(first, "_best_nodes", lambda *a: found.append(best_nodes(*a)) or found[0])
    weights = np.linspace(1, 3, 300)
    small(RELMRegressor, n_hidden=120).fit(X[:300], Y[:300], weights, **held)
    wide, widths = found[0][0], [10, 60, 120]
    refits = [first._losses(wide.narrowed(nodes).solve(0.5)).sum() for nodes in widths]
    assert_allclose(width.width_losses(wide.ridge, 0.5, widths), refits, rtol=1e-7)


def test_the_width_follows_the_need():
    rng = np.random.default_rng(0)
    noisy, exact = (
        small(RELMRegressor, n_hidden="auto").fit(X, Y[:, 0] + noise * rng.normal(size=len(X)))
        for noise in (3.0, 0.0)
    )
    assert noisy.coefs_[0].shape[1] < exact.coefs_[0].shape[1] <= 1000


def test_a_chosen_width_is_shown_and_saved_and_learns_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = Y[:, 0] + np.random.default_rng(0).normal(size=len(X))
    table = pd.DataFrame(X).add_prefix("x")
    table.assign(y=y)[:600].to_csv("old.csv", index=False)
    command("fit old.csv --target y --n-hidden auto --n-layers 2")
    model = load("old.imrelm")
    nodes = json.loads(command("inspect old.imrelm --json"))["n_hidden"]
    assert nodes < 1000 and [len(weights) for weights in model.coefs_[1:]] == [nodes] * 2
    save(model.partial_fit(table[600:700], y[600:700]), "new.imrelm")
    both = (each.partial_fit(table[700:], y[700:]) for each in (model, load("new.imrelm")))
    assert_allclose(*(each.predict(table) for each in both), atol=1e-8)
