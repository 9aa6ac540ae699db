"""A column that is logged on change gives what the filled column gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import historian, sensor

import imrelm
from imrelm import DataWarning

HELD = ["aim", "mode"]


def plant(seed=0):
    """Return a table with a set point and a mode in every row, and with them logged on change."""
    full, rng = historian(420, every=3, seed=seed), np.random.default_rng(seed)
    full["aim"] = np.repeat(rng.normal(size=40).round(3), 11)[:420]
    full["mode"] = np.repeat(["slow", "fast"] * 7, 32)[:420]
    full["quality"] += full["aim"] + (full["mode"] == "fast")
    logged = full.assign(**{n: full[n].where(full[n] != full[n].shift()) for n in HELD})
    return full, logged


FULL, LOGGED = plant()


@pytest.mark.parametrize("options", [{}, {"lags": 0}, {"time": None}, {"lab_delay": 2}], ids=str)
def test_held_equals_filled_in_every_call_and_after_a_restart(options, tmp_path, monkeypatch):
    monkeypatch.setattr("imrelm.series.timeline.block_rows", lambda width: 7)
    answers = []
    for table, hold in (FULL, ()), (LOGGED, HELD):
        table = table.drop(columns="stamp") if "time" in options else table
        model = sensor(table[:300], hold=hold, **options)
        later = model.predict(table[300:])
        model.partial_fit(table[300:340], table["quality"][300:340])
        imrelm.save(model, tmp_path / "model")
        model = imrelm.load(tmp_path / "model")
        steps = [model.step(table[i : i + 1], table["quality"][i : i + 1]) for i in range(340, 360)]
        assert {answer.status[0] for answer in steps} == {"good"}
        answers.append(np.concatenate([later, *(answer.prediction for answer in steps)]))
    assert list(model.hold) == HELD
    assert_allclose(*answers, atol=1e-9)


def test_values_are_held_forward_in_time_whatever_the_order_of_the_rows():
    expected = sensor(FULL).predict(FULL)
    for rows in np.arange(420)[::-1], np.random.default_rng(0).permutation(420):
        table = LOGGED.iloc[rows]
        assert_allclose(sensor(table, hold=HELD).predict(table), expected[rows], atol=1e-9)


def test_no_value_is_carried_back_in_time():
    model, early = sensor(LOGGED, hold=HELD), LOGGED[1:].assign(mode=FULL["mode"])
    aims = model.encode(early)[:, 2]
    assert len(set(aims[:10])) == 1
    assert aims[0] != aims[-1]


def test_an_export_that_overlaps_the_kept_rows_keeps_a_value_from_before_it():
    full = FULL.assign(aim=FULL["aim"].where(FULL.index < 100).ffill())
    logged = LOGGED.assign(aim=LOGGED["aim"].where(FULL.index < 100), mode=FULL["mode"])
    expected = sensor(full[:300]).predict(full[150:])
    assert_allclose(sensor(logged[:300], hold="aim").predict(logged[150:]), expected, atol=1e-9)


def test_a_held_column_is_never_stuck_or_missing():
    table = historian(500, every=3)
    table.loc[300:, "heat"] = np.nan
    model = sensor(table[:300], hold="heat", lags=1)
    assert_array_equal(model.step(table[300:]).reason, "")


def test_a_column_that_looks_logged_on_change_gets_one_warning():
    with pytest.warns(DataWarning, match=r"hold=\['mode', 'aim'\]") as caught:
        sensor(LOGGED)
    assert len(caught) == 1


def test_lost_readings_and_other_lab_values_get_no_such_warning():
    table, rng = historian(600, every=10), np.random.default_rng(0)
    table["density"] = table["quality"] + rng.normal(size=600)
    table["late"] = table["flow"].where(table.index > 540) ** 2
    table["grade"] = pd.Series(rng.choice([1.0, 2.0], 600)).where(table.index % 7 == 0)
    assert sensor(table).lags_ == 7


@pytest.mark.parametrize(
    ("hold", "words"),
    [("stamp", "is the time"), ("nothing", "no held column"), ("quality", "no held column")],
)
def test_what_cannot_be_held(hold, words):
    with pytest.raises(ValueError, match=words):
        sensor(FULL, hold=hold)


def test_onnx_refuses_a_held_column(tmp_path):
    model = sensor(LOGGED.drop(columns="mode"), hold="aim")
    with pytest.raises(ValueError, match="last value of 'aim'"):
        imrelm.to_onnx(model, tmp_path / "model.onnx")
