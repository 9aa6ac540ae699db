"""Monotonic constraints hold, on data that go against them, wherever a prediction is made."""

import copy

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import historian, sensor
from samples import classes, plant, small, smooth
from scipy.optimize import lsq_linear
from sklearn.base import is_classifier

from imrelm import DataWarning, GuidedELMClassifier, GuidedELMRegressor, load, save, to_onnx
from imrelm.linalg.ridge import with_signs

SIGNS = [1, -1, 0, 0]
# Rows lie far out of range, and the data contradict the constraints, on purpose.
contrary = pytest.mark.filterwarnings("ignore::imrelm.DataWarning")


def waves(rng, rows, kind, drift=0.0):
    """The target goes up and down with both constrained inputs, and `drift` tilts it wrongly."""
    X = rng.normal(size=(rows, 4))
    a, b, c, d = X.T
    y = np.sin(2 * a) + a * c + np.cos(2 * b) * d + c + (1 - drift) * (a - b)
    y += 0.1 * rng.normal(size=rows)
    X[rng.random(X.shape) < 0.03] = np.nan
    return X, {"classes": y > 0, "squared_error": y, "two": np.c_[y, -y]}.get(kind, np.exp(y / 3))


def assert_monotone(answer, rng, signs=SIGNS, rounding=1e-12):
    """Sweep each constrained input across and far beyond its range, in rows of all sizes."""
    rows = rng.normal(size=(30, 4)) * rng.choice([1, 1, 5], (30, 1))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    sweep, moved = np.sort([*rng.normal(0, 1.5, 40), -1e9, -50, -8, 8, 50, 1e9]), 0.0
    for column in np.flatnonzero(signs):
        X = rows.repeat(len(sweep), axis=0)
        X[:, column] = np.tile(sweep, len(rows))
        values = answer(X).reshape(len(rows), len(sweep), -1)
        steps = np.diff(values, axis=1) * signs[column]
        assert steps.min() >= -rounding * np.abs(values).max()
        moved += steps.sum()
    assert moved > 0


@contrary
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("squared_error", {"forgetting": 0.98}),
        ("two", {"window": 150, "standardize": False}),
        ("poisson", {"forgetting": 0.98, "alpha": 1e-3}),
        ("gamma", {"ordered": True, "monotonic_cst": [1, -1, 1, -1]}),
        ("classes", {"window": 150, "alpha": 1e-3, "dtype": "float32"}),
    ],
)
def test_no_step_goes_against_a_constraint(kind, options, tmp_path):
    rng, options = np.random.default_rng(len(kind)), {"monotonic_cst": SIGNS} | options
    if kind in ("poisson", "gamma"):
        options["loss"] = kind
    model = small(GuidedELMClassifier if kind == "classes" else GuidedELMRegressor, **options)
    holds = {"signs": options["monotonic_cst"], "rounding": 1e-6 if "dtype" in options else 1e-12}

    def answer(X):
        return model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)

    model.set_params(n_layers=3).fit(*waves(rng, 300, kind))
    assert_monotone(answer, rng, **holds)
    for rows, drift in (1, 1.0), (200, 1.5), (200, 3.0):
        save(model, tmp_path / "m.imrelm")
        model = load(tmp_path / "m.imrelm")
        model.partial_fit(*waves(rng, rows, kind, drift), accept_unfamiliar=True)
        assert_monotone(answer, rng, **holds)
    to_onnx(model, tmp_path / "m.onnx")
    session, dtype = onnxruntime.InferenceSession(tmp_path / "m.onnx"), model.dtype
    second = np.s_[:, 1] if is_classifier(model) else np.s_[:]
    assert_monotone(lambda X: session.run(None, {"X": X.astype(dtype)})[-1][second], rng, **holds)


@contrary
def test_a_streams_refits_keep_the_constraints():
    rng, model = (
        np.random.default_rng(0),
        small(GuidedELMRegressor, monotonic_cst=SIGNS, n_layers=2),
    )
    for rows in 60, 2, 40:
        model.partial_fit(*waves(rng, rows, "squared_error"))
        assert_monotone(model.predict, rng)


@contrary
@pytest.mark.parametrize("lab_delay", [None, 3])
def test_a_sensor_is_bound_at_every_age_and_in_its_whole_pool(lab_delay):
    table = historian(330, dead=2)
    table["quality"] += (
        1.5 * np.where(table.index < 250, 1, -1) * table["heat"].shift(1, fill_value=0)
    )
    estimator = small(GuidedELMRegressor, monotonic_cst={"flow": -1, "heat": 1}, n_layers=2)
    model = sensor(table[:250], estimator, lags=3, lab_delay=lab_delay)
    X, y = table.drop(columns="quality"), table["quality"]
    model.partial_fit(X[250:260], y[250:260], bias_only=True)
    model.step(X[260:320], y[260:320].to_numpy())
    before, moved = copy.deepcopy(model).step(X[320:]).prediction, 0.0
    for name, size in ("flow", -0.5), ("flow", -30), ("heat", 0.5), ("heat", 30):
        new = X[320:].copy()
        new.loc[323, name] += size
        change = copy.deepcopy(model).step(new).prediction - before
        assert change.min() >= -1e-12
        moved += change.sum()
    assert moved > 0
    assert (np.nanmin(model.gains(X, y=y)[:, 1:] * [-1, 1], axis=0) >= -1e-12).all()


def test_the_fit_says_what_a_wrong_direction_costs_and_a_right_one_costs_little():
    (X, y), test = smooth(300), smooth(300, seed=1)
    X, X_test = (pd.DataFrame(own, columns=list("abcd")) for own in (X, test[0]))
    right = small(GuidedELMRegressor, monotonic_cst={"b": 1}).fit(X, y)
    assert right.score(X_test, test[1]) > 0.98
    assert_array_equal(
        small(GuidedELMRegressor, monotonic_cst=[0, 1, 0, 0]).fit(X, y).predict(X), right.predict(X)
    )
    with pytest.warns(DataWarning, match=r"given for 'b'\. .* RMSE from 0\.1\d* to [01]\."):
        wrong = small(GuidedELMRegressor, monotonic_cst={"b": -1, "c": 1}).fit(X, y)
    assert wrong.feature_importances_[1] < 0.2


@contrary
@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"line": 1}, "'line' is a category"),
        ({"day": -1}, "'day' is a date"),
        ({"heat": 1}, "named 'heat'"),
        ({"flow": 2}, "monotonic_cst must be"),
        ({"flow": 1, "Flow": -1}, "two monotonic constraints"),
        ("flow", "monotonic_cst must be"),
        ([1, 0], "6 columns"),
    ],
)
def test_a_bad_constraint_is_named(asked, message):
    table = plant(30)
    with pytest.raises(ValueError, match=message):
        GuidedELMRegressor(monotonic_cst=asked).fit(table.iloc[:, :6], table["yield"])


def test_constraints_need_two_classes_and_names_need_a_frame():
    with pytest.raises(ValueError, match="two classes"):
        GuidedELMClassifier(monotonic_cst=SIGNS).fit(*classes(30))
    with pytest.raises(ValueError, match="no names"):
        GuidedELMRegressor(monotonic_cst={"1": 1}).fit(*smooth(30))


def test_the_flags(imrelm):
    plant(120).drop(columns=["batch", "grade"]).to_csv("p.csv", index=False)
    fit = "fit p.csv --target yield --n-hidden 20 --n-layers 1 --decreasing Temperature"
    assert "--method guided" in imrelm(fit).err
    assert "not to both" in imrelm(fit, "--increasing", "Temperature").err
    assert "go against the direction given for 'temperature'" in imrelm(fit, "--method=guided").err
    described = imrelm("inspect p.imrelm --json").json
    assert described["columns"][0]["detail"] == "decreasing"
    assert all(own["gain"] <= 0 for own in described["gains"] if own["column"] == "temperature")


@pytest.mark.parametrize("seed", range(5))
def test_signed_weights_are_those_of_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    X, y, signs = rng.normal(size=(20, 8)), rng.normal(size=(20, 1)), rng.integers(-1, 2, 8)
    inverse = np.linalg.inv(X.T @ X)
    found = with_signs(inverse @ X.T @ y, signs[:, None], inverse.__matmul__)
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    assert_allclose(found[:, 0], lsq_linear(X, y[:, 0], bounds, "bvls").x, atol=1e-8)
