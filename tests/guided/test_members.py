"""Links, the additive model, boosted trees, pairs of inputs and target encoding."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import classes, small, smooth
from scipy.special import expit
from sklearn import metrics

from imrelm import DataWarning, GuidedELMClassifier, GuidedELMRegressor, load, save, to_onnx
from imrelm.methods.guided.boosting import Boosting, BoostingFolds, Ranking, boost_trees
from imrelm.network.losses import LOSSES, Logistic, Softmax


@pytest.mark.parametrize("loss", [*LOSSES.values(), Logistic(), Softmax()], ids=lambda x: x.name)
def test_a_loss_agrees_with_its_gradient_and_its_link(loss):
    rng = np.random.default_rng(0)
    scores, target = rng.normal(size=(6, 3)), rng.dirichlet(np.ones(3), 6)
    falls = [loss(target, scores - step) - loss(target, scores + step) for step in 1e-6 * np.eye(3)]
    assert_allclose(loss.newton(target, scores)[0], np.transpose(falls) / 2e-6, atol=1e-6)
    assert_allclose(loss.mean(loss.link(target)), target)
    assert_allclose(loss.working(loss.mean(scores), scores)[0], 0, atol=1e-12)


def test_served_trees_equal_the_scores_that_grew_them():
    rng = np.random.default_rng(0)
    z = np.column_stack([rng.normal(size=(600, 3)), rng.integers(3, size=600)])
    target = np.column_stack([z[:, 0] * z[:, 3], np.abs(z[:, 1])])
    ranking, weight = Ranking.of(list(z.T)), rng.random((5, 600))
    folds = BoostingFolds(ranking(z.T), target, np.zeros((5, 600, 2)), weight, weight)
    trees, scores = boost_trees(LOSSES["squared_error"], folds, Boosting(40, np.ones(4)), rng)
    assert len(trees) == 5 * 40 and metrics.r2_score(target, scores[0]) > 0.9
    assert_allclose(ranking.ensemble(trees, 2)(z), scores.mean(axis=0), atol=1e-5)


def test_a_sharp_effect_of_a_ratio_is_found():
    rng = np.random.default_rng(0)
    size = np.exp(rng.normal(0, 2, 1500))
    X = np.column_stack([size, size * rng.uniform(1, 1.1, 1500), rng.normal(size=1500)])
    y = X[:, 1] / X[:, 0] > 1.05
    assert (
        small(GuidedELMClassifier, n_layers=2).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        > 0.97
    )


def levelled(rows, levels, strength):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(levels, size=rows), rng.normal(size=rows)
    y = x + strength * rng.normal(size=levels)[codes] + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"x": x, "code": pd.Categorical(codes)}), y


@pytest.mark.filterwarnings("ignore:There are values not seen")
@pytest.mark.parametrize(("levels", "strength", "most"), [(400, 1, 0.62), (2000, 0, 0.52)])
def test_many_levels_are_learnt_and_do_not_leak(levels, strength, most):
    X, y = levelled(5000, levels, strength)
    model = small(GuidedELMRegressor, n_layers=2).fit(X[:3000], y[:3000])
    error = metrics.root_mean_squared_error(y[3000:], model.predict(X[3000:]))
    assert error < most
    assert model.history_[model.n_layers_ - 1]["error"] == pytest.approx(error, rel=0.1)
    assert (model.feature_importances_[1] > 0.3) == bool(strength)


@pytest.mark.filterwarnings("ignore:There are values not seen")
def test_codes_alone_are_enough_and_reach_onnx(tmp_path):
    X, y = levelled(1500, 300, 3)
    X = X[["code"]]
    model = small(GuidedELMRegressor).fit(X[:1000], y[:1000]).partial_fit(X[:9], y[:9])
    assert model.score(X[1000:], y[1000:]) > 0.7
    to_onnx(model, tmp_path / "m.onnx")
    feed = {"code": X.astype(str).to_numpy(object)}
    (predicted,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    assert_allclose(predicted, model.predict(X), atol=1e-7)


def test_a_rare_class_is_calibrated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(14_000, 4))
    truth = expit(2 * X[:, 0] - 5.5)
    y = rng.random(len(X)) < truth
    chances = (
        small(GuidedELMClassifier, n_layers=2).fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1]
    )
    top = np.argsort(chances)[-100:]
    assert chances[top].mean() == pytest.approx(truth[4000:][top].mean(), rel=0.25)
    assert metrics.log_loss(y[4000:], chances) < 1.06 * metrics.log_loss(y[4000:], truth[4000:])


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_a_log_link_learns_updates_saves_and_exports(loss, tmp_path):
    rng, X = np.random.default_rng(1), smooth(2000)[0]
    mean = np.exp(X[:, 0] - 1)
    y = rng.poisson(mean) if loss == "poisson" else rng.gamma(4, mean / 4)
    model = small(GuidedELMRegressor, loss=loss, n_layers=2, forgetting=0.999).fit(
        X[:1000], y[:1000]
    )
    assert np.abs(np.log(model.predict(X) / mean)).mean() < 0.25
    with pytest.warns(DataWarning, match="far outside"):
        assert model.predict(5 * X).min() > 0
    for _ in range(4):
        model.partial_fit(X[1000:], 2 * y[1000:])
    assert model.predict(X).mean() == pytest.approx(2 * y.mean(), rel=0.1)
    save(model, tmp_path / "m")
    assert load(tmp_path / "m").loss == loss
    assert_array_equal(load(tmp_path / "m").predict(X), model.predict(X))
    to_onnx(model, tmp_path / "m.onnx")
    (predicted,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": X})
    assert_allclose(predicted, model.predict(X), rtol=1e-7)


@pytest.mark.parametrize(("loss", "bad"), [("poisson", -0.5), ("gamma", 0)])
def test_targets_that_a_loss_cannot_take_are_refused(loss, bad):
    X, y = smooth(100)
    y, model = np.exp(y), small(GuidedELMRegressor, loss=loss, n_layers=1)
    for learn in model.fit(X, y).partial_fit, model.fit:
        with pytest.raises(ValueError, match=f"holds {bad}, but the {loss} loss"):
            learn(X, np.append(y[1:], bad))


def test_updates_follow_a_relation_that_the_fit_never_saw():
    X, y = smooth(4000)
    model = small(GuidedELMRegressor, n_hidden=200, n_layers=1, forgetting=0.997).fit(
        X[:500], y[:500]
    )
    y = np.abs(X[:, 2]) - y
    assert model.partial_fit(X[500:3000], y[500:3000]).score(X[3000:], y[3000:]) > 0.95
    X, y = classes(4000)
    model = small(GuidedELMClassifier, n_layers=1, forgetting=0.997).fit(X[:500], y[:500])
    assert model.partial_fit(X[500:3000], 2 - y[500:3000]).score(X[3000:], 2 - y[3000:]) > 0.85
