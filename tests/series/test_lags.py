"""What `lags="auto"` finds among many inputs, and what it leaves alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from imrelm import GuidedELMRegressor, RELMRegressor, SoftSensor

# Products have heavy tails, which are flagged as outlying targets.
pytestmark = pytest.mark.filterwarnings("ignore::imrelm.DataWarning")


def tags(rows, count, memory=0.0, seed=0):
    noise = np.random.default_rng(seed).normal(size=(rows, count))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)


def noise(rows, size=0.1):
    return size * np.random.default_rng(99).normal(size=rows)


def fitted(X, y, estimator=None):
    estimator = estimator or RELMRegressor(n_hidden=10, random_state=0)
    return SoftSensor(estimator, lags="auto").fit(X, y)


def added(sensor, X):
    """Return the lag features that the sensor derives."""
    return sensor.encode(X)[:, X.shape[1] :]


def holds(features, values):
    return any(np.corrcoef(own[40:], values[40:])[0, 1] > 0.99 for own in features.T)


@pytest.mark.parametrize(("other", "memory", "every"), [(13, 0, 1), (12, 0.9, 1), (12, 0, 2)])
def test_the_factors_of_a_product_get_windows_of_their_own(other, memory, every):
    X = tags(500, 14, memory)
    a, b = np.roll(X[:, 12], 5), np.roll(X[:, other], 20)
    sensor = fitted(X, np.where(np.arange(500) % every, np.nan, a * b + noise(500)))
    features = added(sensor, X)
    assert holds(features, a) and holds(features, b) and sensor.lags_ == 20


def test_a_guided_sensor_predicts_a_product_of_past_values():
    X = tags(700, 3)
    y = np.roll(X[:, 0], 5) * np.roll(X[:, 1], 20) + noise(700)
    sensor = fitted(
        X[:500], y[:500], GuidedELMRegressor(n_hidden=100, max_layers=1, random_state=0)
    )
    assert (sensor.predict(X) - y)[500:].std() < 0.7 * y.std()


def test_a_product_of_present_values_adds_no_lags():
    X = tags(300, 4, 0.9)
    assert fitted(X, X[:, 0] * X[:, 1] + X[:, 2] + noise(300)).lags_ == 0


def test_one_upset_is_not_taken_for_a_product():
    X = tags(300, 6)
    y = X[:, 0] + noise(300)
    y[100] += 5
    assert fitted(X, y).lags_ == 0


def test_a_drift_is_not_taken_for_a_product():
    X = tags(512, 4, 0.98)
    assert fitted(X, X[:, 0] + 0.3 * tags(512, 1, 0.98, seed=1)[:, 0]).lags_ <= 1


def test_idle_inputs_do_not_drown_a_dead_time():
    X = tags(260, 80)
    a = np.roll(X[:, 70], 13)
    sensor = fitted(X, a + noise(260))
    assert sensor.lags_ == 15 and added(sensor, X).shape[1] <= 20


def test_every_input_that_acts_keeps_its_lags_however_many_there_are():
    X = tags(400, 16)
    past = np.roll(X[:, :13], 1, axis=0)
    features = added(fitted(X, past @ 0.8 ** np.arange(13) + noise(400, 0.02)), X)
    assert all(holds(features, own) for own in past.T)


@pytest.mark.parametrize(("size", "longest"), [(0.25, 0), (2.0, 255)])
def test_a_long_history_has_to_earn_its_length(size, longest):
    X = tags(4200, 1)
    old = pd.Series(X[:, 0]).rolling(128, 1).mean().shift(128, fill_value=0).to_numpy()
    y = X[:, 0] + 0.5 * (size * old / old.std() + noise(4200, 0.5))
    assert fitted(X, np.where(np.arange(4200) % 20, np.nan, y)).lags_ == longest
