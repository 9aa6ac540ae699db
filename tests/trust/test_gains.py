"""Gains against those that the data were made with."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import classes, plant, small
from scipy.signal import lfilter

from imrelm import GuidedELMRegressor, RELMClassifier, RELMRegressor, SoftSensor, save
from imrelm.report.effects import step_response


def test_gains_are_in_the_users_units_and_see_through_trees():
    table = plant(400).assign(valve=np.arange(400) % 2)
    X, y = table.drop(columns=["yield", "grade", "batch"]), table["yield"] - 3 * table["valve"]
    gains = pd.DataFrame(small(GuidedELMRegressor).fit(X, y).gains(X), columns=X.columns)
    assert_allclose(
        gains[["temperature", "valve"]].quantile([0.1, 0.9]), [[0.2, -3]] * 2, rtol=0.15
    )
    assert gains[["line", "day"]].isna().all(axis=None)
    assert gains["flow"].isna().equals(X["flow"].isna())


def test_a_classifiers_gains_are_those_of_its_probabilities():
    X, y = classes(200)
    gains = small(RELMClassifier).fit(X, y).gains(X)
    assert_allclose(gains.sum(axis=2), 0, atol=1e-9)
    assert (np.median(gains, axis=0)[:3].argmax(axis=1) == [0, 1, 2]).all()
    second = small(RELMClassifier).fit(X, np.where(X[:, 0] > 0, "b", "a")).gains(X)
    assert second.shape == X.shape and second[:, 0].mean() > 0.2


@pytest.mark.parametrize("lab_delay", [None, 2])
def test_a_sensors_gain_is_that_at_steady_state(lab_delay, imrelm):
    rng = np.random.default_rng(0)
    flow, heat, drift = lfilter([1], [1, -0.8], rng.normal(size=(3, 1500)))
    X = pd.DataFrame({"flow": 50 * flow + 900, "heat": heat})
    y = lfilter([0, 0, 0, 0.5], [1, -0.5], flow) - 2 * heat + 0.3 * drift
    estimator = small(RELMRegressor, nodes="linear")
    sensor = SoftSensor(estimator, lags=15, lab_delay=lab_delay).fit(X, y)
    assert_allclose(np.median(sensor.gains(X, y=y), axis=0), [0.02, -2], rtol=0.15)
    response = step_response(sensor._model, sensor._model.background, "flow", "target")
    assert_allclose(response[[0, 1, 7, -1]], [0, 0, 0.02, 0.02], atol=0.003)

    save(sensor, "s.imrelm")
    shown = {own["column"]: own for own in imrelm("inspect s.imrelm --json").json["gains"]}
    assert shown["heat"]["gain"] == pytest.approx(-2, 0.15) and not shown["heat"]["other_sign"]
    if lab_delay:
        assert "Median gain" in imrelm("inspect s.imrelm").out
        assert imrelm("report s.imrelm").status == 0
        assert "The step response: flow on target" in Path("s.html").read_text("utf-8")
