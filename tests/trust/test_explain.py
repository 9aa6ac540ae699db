"""Shapley contributions."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import classes, data_for, outputs, plant, small, smooth

from imrelm import (
    GuidedELMClassifier,
    GuidedELMRegressor,
    RELMClassifier,
    RELMRegressor,
    load,
    save,
)


@pytest.mark.parametrize("kind", [RELMRegressor, GuidedELMClassifier])
def test_contributions_add_up_and_repeat(kind, tmp_path):
    X, y = data_for(kind, 80)
    model = small(kind).fit(X, y)
    base, contributions = model.explain(X[:6])
    assert contributions.shape == (6, 4, *outputs(model, X).shape[1:])
    assert_allclose(base + contributions.sum(axis=1), outputs(model, X[:6]), atol=1e-10)
    save(model, tmp_path / "m", updatable=False)
    assert_allclose(load(tmp_path / "m").explain(X[[4, 1]])[1], contributions[[4, 1]], atol=1e-10)
    assert_array_equal(model.explain(X[:6])[1], contributions)


def test_they_are_near_the_exact_shapley_values():
    X, _ = smooth(400)
    model = small(RELMRegressor, n_hidden=100).fit(X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 1])
    exact, orders = np.zeros((3, 4)), list(itertools.permutations(range(4)))
    for row, own in zip(X, exact, strict=False):
        for order in orders:
            sets = [np.isin(range(4), order[:size]) for size in range(5)]
            mixed = np.vstack([np.where(taken, row, X) for taken in sets])
            values = model.predict(mixed).reshape(5, -1).mean(axis=1)
            own[list(order)] += np.diff(values) / len(orders)
    assert_allclose(model.explain(X[:3])[1], exact, atol=0.05 * np.abs(exact).max())


def test_they_speak_of_the_users_columns(imrelm):
    table = plant().drop(columns="grade")
    table.to_csv("plant.csv", index=False)
    table[:20].to_csv("new.csv", index=False)
    imrelm("fit plant.csv --target yield --method guided --n-hidden 40")
    out = pd.read_csv(io.StringIO(imrelm("predict plant.imrelm new.csv --explain").out))
    assert list(out)[2:] == [f"{name}_contribution" for name in table.drop(columns="yield")]
    assert_allclose(out.iloc[:, 1:].sum(axis=1), out["yield"])
    assert (out["batch_contribution"] == 0).all()
    north = (table["line"] == "north").astype(float)
    assert_allclose(out["line_contribution"], 2 * (north - north.mean())[:20], atol=0.15)


def test_under_a_link_they_add_up_to_the_score():
    X, y = smooth(60)
    model = small(GuidedELMRegressor, loss="gamma").fit(X, np.exp(y / 2))
    base, contributions = model.explain(X[:5])
    assert_allclose(np.exp(base + contributions.sum(axis=1)), model.predict(X[:5]))


@pytest.mark.parametrize("columns", [1, 120])
def test_two_classes_share_one_score_in_any_width(columns):
    X, y = classes(100, count=2)
    X = np.tile(X, 30)[:, :columns]
    model = small(RELMClassifier).fit(X, y)
    base, contributions = model.explain(X[:3])
    assert_allclose(base + contributions.sum(axis=1), model.decision_function(X[:3]))


def test_answers_follow_the_frames_own_columns():
    X, y = smooth(50)
    frame = pd.DataFrame({"list": list(X[:, :3]), " d ": X[:, 3]})
    model, plain = small(GuidedELMRegressor).fit(frame, y), small(GuidedELMRegressor).fit(X, y)
    join = np.eye(2)[[0, 0, 0, 1]]
    assert_allclose(model.feature_importances_, plain.feature_importances_ @ join)
    assert_allclose(model.explain(frame[:2])[1], plain.explain(X[:2])[1] @ join)
    odd = pd.DataFrame({"list": [[0, 0, 99], [0, 0, 0]], " d ": [0, 99]})
    assert list(model.check(odd).column) == list(model.feature_names_in_) == ["list", " d "]
