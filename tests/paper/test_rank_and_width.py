"""Doing less work in the paper's layers changes no result."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import small, smooth
from storage.pinning import command

from imrelm import IMRELMClassifier, IMRELMRegressor, RELMRegressor, load, save
from imrelm.methods.paper import choices, growing

X, Y = smooth(900, 3)
CASES = {
    "quantity": (IMRELMRegressor, Y[:, 0], "predict"),
    "two classes": (IMRELMClassifier, Y[:, 0] > 0, "decision_function"),
    "three classes": (IMRELMClassifier, Y.argmax(axis=1), "decision_function"),
}


def deep(kind, X, y):
    return small(kind, n_hidden=200, n_layers=3, alpha=0.1).fit(X[:300], y[:300])


@pytest.mark.parametrize(("kind", "y", "answer"), CASES.values(), ids=CASES)
def test_layers_at_their_rank_are_stable_and_equal_whole_ones(kind, y, answer, monkeypatch):
    lean = deep(kind, X, y)
    nudged = np.nextafter(X, np.random.default_rng(0).choice([-np.inf, np.inf], X.shape))
    after = getattr(deep(kind, nudged, y), answer)(nudged)
    assert_allclose(getattr(lean, answer)(X), after, atol=1e-6)

    monkeypatch.setattr(growing, "reduced", lambda *_: None)
    whole = deep(kind, X, y)
    assert lean.coefs_[-1].any(axis=1).sum() < 150 < whole.coefs_[-1].any(axis=1).sum()
    assert_allclose(getattr(lean, answer)(X), getattr(whole, answer)(X), atol=1e-5)
    for model in lean, whole:
        model.partial_fit(X[300:400], y[300:400])
    assert_allclose(getattr(lean, answer)(X), getattr(whole, answer)(X), atol=1e-5)


@pytest.mark.parametrize("held", [{}, {"X_val": X[300:], "y_val": Y[300:]}], ids=["loo", "held"])
def test_one_factor_gives_each_width_the_error_of_its_own_fit(held, monkeypatch):
    ridges = []
    monkeypatch.setattr("imrelm.settings.Settings.width", 120)
    monkeypatch.setattr(choices, "best_width", lambda ridge, _: ridges.append(ridge) or 60)
    small(RELMRegressor, n_hidden="auto").fit(X[:300], Y[:300], np.linspace(1, 3, 300), **held)
    (ridge,), widths = ridges, [10, 60, 120]
    refits = [ridge.only(slice(nodes)).losses(np.array([0.5]))[0] for nodes in widths]
    assert_allclose(choices.width_losses(ridge, 0.5, widths), refits, rtol=1e-7)


def test_the_width_follows_the_need():
    noise = np.random.default_rng(0).normal(size=300)
    noisy, exact = (
        small(RELMRegressor, n_hidden="auto").fit(X[:300], Y[:300, 0] + size * noise)
        for size in (3.0, 0.0)
    )
    assert noisy.coefs_[0].shape[1] < exact.coefs_[0].shape[1] <= 1000


def test_a_chosen_width_is_shown_and_saved_and_learns_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = Y[:, 0] + np.random.default_rng(0).normal(size=len(X))
    table = pd.DataFrame(X).add_prefix("x")
    table.assign(y=y)[:200].to_csv("old.csv", index=False)
    command("fit old.csv --target y --n-hidden auto --n-layers 2")
    model = load("old.imrelm")
    nodes = json.loads(command("inspect old.imrelm --json"))["n_hidden"]
    assert nodes < 1000 and [len(weights) for weights in model.coefs_[1:]] == [nodes] * 2
    save(model.partial_fit(table[600:700], y[600:700]), "new.imrelm")
    both = (each.partial_fit(table[700:], y[700:]) for each in (model, load("new.imrelm")))
    assert_allclose(*(each.predict(table) for each in both), atol=1e-8)
