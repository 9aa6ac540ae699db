"""Updates learn nothing from a broken plant, and all that a healthy one gives."""

import copy
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import small, smooth

from imrelm import DataWarning, RELMRegressor, load, save
from imrelm.diagnostics import faults

pytestmark = pytest.mark.filterwarnings("ignore:There are values far outside")


def plant(rows, seed, start=0):
    rng, clock = np.random.default_rng(seed), start + np.arange(rows)
    X = pd.DataFrame(
        {
            "heat": rng.normal(80, 5, rows),
            "tilt": rng.normal(size=rows),
            "dust": rng.lognormal(0, 1, rows),
            "hours": clock,
            "set point": 50 + np.sin(clock // 40),
            "rain": np.maximum(rng.normal(-1, 1, rows), 0),
            "line": np.array(["north", "south"])[clock // 50 % 2],
        }
    )
    return X, np.exp(X["heat"].rename("target") / 5 - 16 + 0.1 * rng.normal(size=rows))


def learn(model, X, y, size=None, **options):
    for at in range(0, len(X), size := size or len(X)):
        model.partial_fit(X[at : at + size], y[at : at + size], **options)
    return model


FITTED = small(RELMRegressor).fit(*plant(600, 0))
X, Y = plant(40, 1, start=600)


@pytest.fixture
def model():
    return copy.deepcopy(FITTED)


def refused(caught):
    """Count the rows that the warnings say were left out."""
    texts = (str(each.message) for each in caught)
    return sum(int(text.split()[2]) for text in texts if text.startswith("Left out"))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("heat", 0.0),
        ("heat", -9999.0),
        ("heat", 81.5),
        ("heat", np.nan),
        ("heat", X["heat"] * 1.8 + 32),
        ("tilt", 0.0),
        ("dust", X["dust"] * 1000),
        ("dust", X["dust"] / 1000),
        ("set point", 0.0),
        ("line", None),
    ],
)
def test_a_faulty_input_teaches_nothing(model, name, values):
    broken = X.assign(**{name: values})
    with pytest.warns(DataWarning) as caught:
        model.partial_fit(broken, Y)
    assert refused(caught) == 40
    assert f"'{name}' is" in (text := str(caught[-1].message)) and "accept_unfamiliar" in text
    assert_array_equal(model.predict_interval(X), FITTED.predict_interval(X))
    assert_array_equal(model.check(broken).novelty, FITTED.check(broken).novelty)


def test_the_other_rows_are_learnt_as_if_alone(model):
    broken, clean = X.copy(), copy.deepcopy(model)
    broken.loc[5:24, "tilt"], broken.loc[30, "dust"] = 0.5, 0.0
    with pytest.warns(DataWarning, match="'dust' is 0, .* row 30.*'tilt' .* row 5 to row 24"):
        model.partial_fit(broken, Y)
    gone = [*range(5, 25), 30]
    assert_allclose(model.predict(X), clean.partial_fit(X.drop(gone), Y.drop(gone)).predict(X))


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("value", [81.5, np.nan])
def test_a_run_goes_on_across_updates_and_files(model, value, size, tmp_path):
    broken = X.assign(heat=value)
    save(learn(model, broken[:10], Y[:10], size), tmp_path / "m")
    with pytest.warns(DataWarning, match="'heat' is") as caught:
        model = learn(load(tmp_path / "m"), broken[10:], Y[10:], size)
    assert refused(caught) == 30 - (size == 1)
    learn(model, *plant(120, 2, start=640))
    assert value == 81.5 or (model.check(broken).novelty > 1).all()


def test_a_column_s_own_longest_run_raises_its_limit_and_is_found_once():
    readings = np.r_[np.arange(1000.0), np.full(20, -1.0)]
    column = faults.Column(readings, np.arange(len(readings)))
    with patch.object(faults, "run_lengths", wraps=faults.run_lengths) as counting:
        assert [column.run_limit(value) for value in (0.5, 1.5)] == [40, 40]
    assert counting.call_count == 1


def test_a_standstill_of_discrete_inputs_and_a_held_result():
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 5, (340, 4)).astype(float)
    y = levels.sum(axis=1) + rng.normal(size=340)
    model = small(RELMRegressor).fit(levels[:300], y[:300])
    with pytest.warns(DataWarning, match="Left out 40 rows .* stand still"):
        model.partial_fit(levels[[0] * 40], y[300:])
    with pytest.warns(DataWarning, match="Left out 40 rows .* 'target' is stuck"):
        model.partial_fit(levels[300:], np.full(40, y[0]))


@pytest.mark.parametrize("change", [{"heat": X["heat"] + 200}, {"tilt": 0.5}])
def test_a_change_needs_accepting_only_once(change):
    model, changed = small(RELMRegressor, window=200).fit(*plant(600, 0)), X.assign(**change)
    learn(model, changed[:20], Y[:20], accept_unfamiliar=True)
    before = model.predict(X)
    assert (learn(model, changed[20:], Y[20:], size=10).predict(X) != before).any()


def test_an_accepted_jump_stays_familiar_when_the_model_forgets():
    model, hot = small(RELMRegressor, window=200).fit(*plant(600, 0)), X.assign(heat=X.heat + 200)
    learn(learn(model, hot, Y, accept_unfamiliar=True), *plant(300, 2, start=640))
    before = model.predict(X)
    assert (learn(model, hot, Y).predict(X) != before).any()


def test_a_healthy_plant_and_a_drift_are_learnt_however_they_are_cut(model):
    later, y = plant(600, 2, start=5000)
    later["heat"] += np.linspace(0, 300, 600)
    later["set point"] += 3
    whole = learn(copy.deepcopy(model), later, y)
    assert_allclose(learn(model, later, y, size=25).predict(X), whole.predict(X), atol=1e-4)


@pytest.mark.parametrize("factor", [1000, 0.001])
@pytest.mark.parametrize("wrong", [slice(7, 8), slice(10, 30), slice(0, 40, 3), slice(40)])
def test_targets_in_another_unit_are_left_out(model, wrong, factor):
    y = Y.copy()
    y[wrong] *= factor
    with pytest.warns(DataWarning, match="another unit") as caught:
        model.partial_fit(X, y)
    assert refused(caught) == len(y[wrong])
    assert model.score(X, Y) > FITTED.score(X, Y) - 0.02


def test_a_new_unit_needs_accepting_only_once(model):
    model.partial_fit(X[:20], Y[:20] * 1000, accept_wild=True)
    before = model.predict(X).mean()
    assert model.partial_fit(X[20:], Y[20:] * 1000).predict(X).mean() > before


def test_the_command_names_its_own_remedy(model, imrelm):
    save(model, "m.imrelm")
    X.assign(heat=0.0, target=Y).to_csv("new.csv", index=False)
    update = "update m.imrelm new.csv --target target --json"
    done = imrelm(update)
    assert "--accept-unfamiliar" in done.err and done.json["total_rows"] == 600
    assert imrelm(update, "--accept-unfamiliar").json["total_rows"] == 640


def test_a_target_that_crosses_zero_may_come_near_it():
    X, y = smooth(200)
    model = small(RELMRegressor).fit(X, y).partial_fit(X[:1], [1e-5])
    assert model.log_[-1]["learnt"] == 1


def test_a_target_of_zero_is_a_failed_analysis_unless_the_target_comes_near_it():
    old = plant(600, 0)[0]
    level, counts = (old["heat"] / 5 - 11).round(2), (old["heat"] - old["heat"].min()).round() + 1
    model = small(RELMRegressor).fit(old, level)
    before = model.predict(X)
    with pytest.warns(DataWarning, match="0, which is outside the range"):
        model.partial_fit(X[:1], [0.0])
    assert_array_equal(model.predict(X), before)
    assert model.partial_fit(X[:1], [0.0], accept_wild=True).log_[-1]["learnt"] == 1
    model = small(RELMRegressor).fit(old, counts)
    assert model.partial_fit(X[:1], [0.0]).log_[-1]["learnt"] == 1
