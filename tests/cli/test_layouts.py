"""A historian's layouts: a row for each tag, values logged on change, and date and clock apart."""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import imrelm as library

QUICK = "--target y --method relm --n-hidden 20 --alpha 0.1 --lags 2"
TAGS = ["flow", "heat", "set point", "valve"]


def plant(seed=0, rows=150):
    rng = np.random.default_rng(seed)
    wide = pd.DataFrame({"time": pd.date_range("2024-01-31 23:00", periods=rows, freq="min")})
    wide["flow"], wide["heat"] = rng.normal(size=(2, rows)).round(3)
    wide["set point"] = np.repeat(rng.normal(size=rows).round(2), 7)[:rows]
    wide["valve"] = np.repeat(rng.choice(["open", "shut"], rows), 5)[:rows]
    y = wide["flow"] + wide["set point"] + (wide["valve"] == "open")
    return wide.assign(y=y.round(3).where(np.arange(rows) % 2 == 0))


def on_change(wide):
    slow = wide[["set point", "valve"]]
    return wide.assign(**slow.where(slow != slow.shift()))


def melted(wide, seconds_apart=0, keys=("time",)):
    """The last tag of a scan keeps the row's time, and the others come before it."""
    long = wide.melt(list(keys), var_name="tag").dropna()
    early = {"flow": 0, "heat": 1, "set point": 2, "valve": 3, "y": 4}
    long["time"] -= pd.to_timedelta(long["tag"].map(early) * seconds_apart, unit="s")
    return long


def split(table):
    days, clocks = (table["time"].dt.strftime(form) for form in ("%d.%m.%Y", "%H:%M:%S"))
    return table.drop(columns="time").assign(Date=days, Clock=clocks)


@pytest.fixture
def predicted(imrelm):
    """Return the predictions for a table. With flags, fit on it first."""

    def call(table, flags=None, more=""):
        table.to_csv("data.csv", index=False)
        if flags is not None:
            fit = imrelm(f"fit data.csv --out m.imrelm {QUICK} {flags}")
            assert fit.status == 0, fit.err
        result = imrelm(f"predict m.imrelm data.csv {more}")
        assert result.status == 0, result.err
        return pd.read_csv(io.StringIO(result.out))["y"].to_numpy()

    return call


@pytest.mark.parametrize("seed", range(3))
def test_one_plant_gives_the_same_predictions_in_every_layout(predicted, seed):
    wide, long = plant(seed).rename(columns={"set point": "sp"}), "--time time --long tag value"
    sparse = on_change(plant(seed))
    expected = predicted(wide, "--time time")
    for table, flags in (
        (sparse.rename(columns={"set point": "sp"}), "--time time --hold sp --hold valve"),
        (melted(plant(seed)).sort_values("time", kind="stable"), long),
        (melted(sparse, seconds_apart=1), long),
        (split(wide), "--time Date --time Clock"),
        (split(melted(sparse, seconds_apart=2)), "--time Date --time Clock --long tag value"),
    ):
        np.testing.assert_allclose(predicted(table, flags), expected, atol=1e-9, err_msg=flags)


def test_a_model_of_a_long_table_takes_it_shuffled_or_wide_and_in_python(predicted):
    expected = predicted(long := melted(plant(), 1), "--time time --long tag value")
    np.testing.assert_array_equal(predicted(long.sample(frac=1, random_state=0)), expected)
    np.testing.assert_array_equal(predicted(plant()), expected)
    in_python = library.load("m.imrelm").predict(plant().drop(columns="y"))
    np.testing.assert_allclose(in_python, expected, atol=1e-6)


def test_a_model_of_two_time_columns_takes_one_but_not_the_date_alone(imrelm, predicted):
    expected = predicted(split(plant()), "--time Date --time Clock")
    for name in "Date Clock", "Date", "Clock":
        np.testing.assert_array_equal(predicted(plant().rename(columns={"time": name})), expected)
    split(plant()).drop(columns="Clock").to_csv("days.csv", index=False)
    assert "no column 'Clock'" in imrelm("predict m.imrelm days.csv").err
    split(plant()).to_csv("data.csv", index=False)
    assert "31.01.2024,23:00:00" in imrelm("predict m.imrelm data.csv --keep Date --keep Clock").out


@pytest.mark.parametrize("lab_is_long", [False, True])
def test_every_command_reads_both_files_as_in_training(imrelm, lab_is_long):
    def scores(arrange, arrange_lab, flags):
        wide = plant(rows=260)
        for name, part in ("old", wide[:160]), ("new", wide[160:]):
            arrange(part.drop(columns="y")).to_csv(f"{name}.csv", index=False)
        arrange_lab(wide[["time", "y"]].dropna()).to_csv("lab.csv", index=False)
        compare = "compare old.csv --target y --models ridge --folds 2 --json"
        found = [imrelm(f"{compare} --lab lab.csv {flags}").json["results"][0]["score"]]
        assert imrelm(f"fit old.csv --out m.imrelm {QUICK} --lab lab.csv {flags}").status == 0
        for command in "replay", "update", "evaluate":
            result = imrelm(f"{command} m.imrelm new.csv --lab lab.csv --json").json
            found += [value for value in result.values() if isinstance(value, int | float)]
        assert imrelm("report m.imrelm new.csv --lab lab.csv --out page.html").status == 0
        return found

    lab = (lambda table: split(melted(table))) if lab_is_long else split
    flags = "--time Date --time Clock --long tag value"
    found = scores(lambda table: split(melted(table, 1)), lab, flags)
    assert found == pytest.approx(scores(lambda table: table, lambda table: table, "--time time"))


def test_batches_whose_clocks_restart_are_read_apart(predicted):
    wide = pd.concat([plant(seed, 40).assign(batch=f"B{seed}") for seed in range(4)])
    wide = wide[["time", "batch", *TAGS, "y"]]
    expected = predicted(wide, "--time time --group batch")
    long = melted(wide, 1, keys=("time", "batch"))
    found = predicted(long, "--time time --group batch --long tag value")
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("seconds_apart", [0, 1])
def test_a_long_table_without_the_flag_is_told_of_it_once(imrelm, seconds_apart):
    melted(plant().drop(columns="valve"), seconds_apart).to_csv("long.csv", index=False)
    plant()[["time", "y"]].dropna().to_csv("lab.csv", index=False)
    for flags in "--time time --lab lab.csv", "--time time", "--time time --target value":
        quick = QUICK.removeprefix("--target y") if "value" in flags else QUICK
        assert imrelm(f"fit long.csv {quick} {flags}").err.count("--long tag value") == 1


def test_a_long_table_with_only_its_date_as_the_time_is_told_of_the_clock(imrelm):
    split(melted(plant())).to_csv("data.csv", index=False)
    assert "give --time twice" in imrelm(f"fit data.csv {QUICK} --time Date --long tag value").err


def test_a_narrow_wide_table_is_not_taken_for_long(imrelm):
    plant()[["time", "valve", "y"]].to_csv("data.csv", index=False)
    result = imrelm(f"fit data.csv {QUICK} --time time")
    assert result.status == 0
    assert "--long" not in result.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--time Date", "--time Date --time Clock"),
        ("--time Clock", "--time Date --time Clock"),
        ("--time Clock --time Date", "line 2, column 'Date': '31.01.2024' is not a time of day"),
        ("--time Date --time Hour", "no column 'Hour'"),
        ("--time Date --time Date", "Give --time once, or twice"),
        ("--long valve flow", "--long joins by time"),
        ("--time Date --time Clock --long valve valve", "must be different columns"),
    ],
)
def test_misnamed_layouts_are_refused(imrelm, flags, message):
    split(plant()).to_csv("data.csv", index=False)
    result = imrelm(f"fit data.csv {QUICK} {flags}")
    assert result.status != 0
    assert message in result.err


@pytest.mark.parametrize("flag", ["", "--encoding utf-16"])
def test_each_file_is_read_by_its_own_byte_order_mark(imrelm, flag):
    plant().drop(columns="y").to_csv("data.csv", index=False, encoding="utf-16")
    plant()[["time", "y"]].dropna().to_csv("lab.csv", index=False, encoding="utf-8-sig")
    assert imrelm(f"fit data.csv {QUICK} --time time --lab lab.csv {flag}").status == 0
    assert Path("data.imrelm").exists()
    assert imrelm("evaluate data.imrelm data.csv --lab lab.csv --json").json["rows"] > 70


@pytest.mark.parametrize("groups", [1, 2])
def test_run_takes_a_line_for_each_tag_across_a_restart(imrelm, predicted, monkeypatch, groups):
    def replies(model, table):
        table.to_json("in", orient="records", lines=True)
        with Path("in").open() as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            return pd.read_json(io.StringIO(imrelm(f"run {model}").out), lines=True)

    def long(table):
        return split(melted(table, 1, ("time", "unit")).sort_values("time", kind="stable"))

    units = [plant(seed, 112).assign(unit=f"U{seed}") for seed in range(groups)]
    wide, sparse = pd.concat(units), pd.concat(map(on_change, units))
    flags = "--time Date --time Clock --long tag value" + " --group unit" * (groups > 1)
    predicted(long(sparse[sparse.index < 100]), flags)
    shutil.copy("m.imrelm", "wide.imrelm")
    new = wide[wide.index >= 100].drop(columns="y").sort_values("time", kind="stable")
    expected = replies("wide.imrelm", split(new))["y"]

    found = []
    for first in 100, 106:
        lines = long(sparse[(sparse.index >= first) & (sparse.index < first + 6)].drop(columns="y"))
        found += replies("m.imrelm", lines)["y"][(lines["tag"] == "flow").to_numpy()].tolist()
    np.testing.assert_allclose(found, expected)
    result = long(sparse.loc[[110]]).query("tag == 'y'")
    assert list(replies("m.imrelm", result)["result"]) == ["learnt"] * groups
