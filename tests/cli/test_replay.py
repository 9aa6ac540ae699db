"""A replay equals stepping in Python, and says how the history stands to the model's own."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plants import INPUTS, historian

from imrelm import load
from imrelm.workflow import replaying

TABLE = historian(480, every=3, start="2024-05-06 18:00")
OLD, NEW = TABLE[:330], TABLE[330:]
FIT = "fit old.csv --target quality --method relm --n-hidden 30 --lags 7"


@pytest.fixture
def files(imrelm, fit_once):
    for name, table in ("old", OLD), ("new", NEW), ("all", TABLE):
        table[::-1].to_csv(f"{name}.csv", index=False)
    fit_once(f"{FIT} --time stamp --lab-delay 4min", "m.imrelm")


def rmse(predicted, y):
    return np.sqrt(np.nanmean((predicted - y) ** 2))


def test_a_replay_equals_stepping_in_python(imrelm, files, monkeypatch):
    monkeypatch.setattr(replaying, "_BLOCK_ROWS", 37)
    new = NEW.assign(heat=NEW["heat"].mask((NEW.index > 400) & (NEW.index < 440), 0.5))
    new[INPUTS].to_csv("new.csv", index=False)
    TABLE[["stamp", "quality"]].dropna().to_csv("lab.csv", index=False)
    content, model, y = Path("m.imrelm").read_bytes(), load("m.imrelm"), new["quality"]
    result = imrelm("replay m.imrelm new.csv --lab lab.csv --json")
    found, whole = result.json, pd.concat([OLD, new])
    assert Path("m.imrelm").read_bytes() == content and result.err.count("is stuck") == 1
    frozen = model.predict(whole[INPUTS], whole["quality"])[330:]
    with pytest.warns(match="is stuck"):
        answer = model.step(new[INPUTS], y)
    held, last = y.between(answer.low, answer.high), TABLE["quality"].ffill().shift(4)[330:]
    hours = [new["stamp"].dt.floor("h") == period["start"] for period in found["periods"]]
    assert len(hours) == 3
    for own, rows in zip([found, *found["periods"]], [y.index >= 0, *hours], strict=True):
        expected = {
            "rows": rows.sum(),
            "results": y[rows].count(),
            "rmse": rmse(answer.prediction[rows], y[rows]),
            "frozen_rmse": rmse(frozen[rows], y[rows]),
            "last_lab_rmse": rmse(last[rows], y[rows]),
            "coverage": held[rows].sum() / y[rows].count(),
            "good": np.mean(answer.status[rows] == "good"),
        }
        assert {key: own[key] for key in expected} == pytest.approx(expected)
    bad = answer.status == "bad"
    assert {"status": "bad", "reason": "'heat' is stuck", "rows": bad.sum()} in found["reasons"]
    assert found["verdict"]["rows"] == found["learnt"] == y[~bad].count()


def test_learnt_results_are_skipped_or_named(imrelm, files):
    new, whole, old = (imrelm(f"replay m.imrelm {n}.csv --json") for n in ("new", "all", "old"))
    assert whole.json["rmse"] == pytest.approx(new.json["rmse"]) and not new.err
    assert whole.json["skipped_rows"] == 330 and "Skipped 330 rows" in whole.err
    assert new.json["verdict"]["state"] == "good"
    assert old.json["already_learnt"] == 110 and "optimistic" in old.err
    assert old.json["verdict"]["state"] == "unclear"
    judged = imrelm("evaluate m.imrelm all.csv --json").json
    assert (judged["rows"], judged["verdict"]["rows"]) == (160, 50)
    assert imrelm("evaluate m.imrelm old.csv --json").json["verdict"]["state"] == "unclear"


def test_a_stray_row_of_the_model_s_own_changes_no_replay(imrelm, files):
    expected = imrelm("replay m.imrelm new.csv --json").json
    stray = OLD[:1].assign(stamp=pd.Timestamp("2035-01-01"), quality=np.nan)
    pd.concat([OLD, stray]).to_csv("stray.csv", index=False)
    imrelm("update m.imrelm stray.csv")
    result = imrelm("replay m.imrelm new.csv --json")
    assert not result.err and result.json["rmse"] == pytest.approx(expected["rmse"])


@pytest.mark.parametrize(("days", "said"), [(-400, "hindsight"), (400, "long stop")])
def test_a_history_of_another_time_is_lived_through(imrelm, files, days, said):
    NEW.assign(stamp=NEW["stamp"] + pd.Timedelta(days=days)).to_csv("new.csv", index=False)
    result = imrelm("replay m.imrelm new.csv --json")
    assert said in result.err and result.json["learnt"] >= 48 and result.json["good"] > 0.5


def test_pages_open_with_the_verdict_and_the_charts(imrelm, files):
    NEW.assign(quality=-NEW["quality"]).to_csv("new.csv", index=False)
    for command in "replay", "report":
        assert imrelm(f"{command} m.imrelm new.csv --out p.html").status == 0
        opening = Path("p.html").read_text("utf-8").split("<h2>")[0]
        assert "Fit it again" in opening
        assert "Trend of quality" in opening and "Control chart of quality" in opening


def test_classes_without_times_take_a_delay(imrelm):
    table = historian(300).drop(columns="stamp")
    table["quality"] = (table["quality"] > 0).map({True: "high", False: "low"})
    table[:240].to_csv("old.csv", index=False)
    table.to_csv("all.csv", index=False)
    imrelm(FIT)
    found = imrelm("replay old.imrelm all.csv --lab-delay 5 --json --out p.html").json
    y = table["quality"]
    assert found["results"] == 60 and found["error_rate"] < 0.3
    assert found["last_lab_error_rate"] == pytest.approx((y != y.shift(5))[240:].mean())
    assert "Error rate" in imrelm("replay old.imrelm all.csv").out


def test_what_cannot_be_replayed_is_explained(imrelm, files):
    assert "fitted for a delay of 4min" in imrelm("replay m.imrelm new.csv --lab-delay 1h").err
    OLD[["stamp", "quality"]].dropna().to_csv("lab.csv", index=False)
    assert "No result of lab.csv" in imrelm("replay m.imrelm new.csv --lab lab.csv").err
    imrelm("fit old.csv --target quality --drop stamp --method relm --n-hidden 5")
    result = imrelm("replay old.imrelm new.csv")
    assert result.status == 2 and "no soft sensor" in result.err


@pytest.mark.parametrize("command", ["replay", "evaluate", "update"])
@pytest.mark.parametrize(("wrong", "state"), [(1, "good"), (150, "fit again")])
def test_one_typo_is_no_reason_to_fit_again(imrelm, files, command, wrong, state):
    NEW.assign(quality=NEW["quality"] + 999 * (NEW.index[::-1] < 330 + 3 * wrong)).to_csv(
        "new.csv", index=False
    )
    found = imrelm(f"{command} m.imrelm new.csv --json").json
    assert found["verdict"]["state"] == state and found["rmse"] > 100
