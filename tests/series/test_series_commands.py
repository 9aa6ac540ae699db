import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plants import INPUTS, historian, sensor
from scipy.stats import linregress
from sklearn.cross_decomposition import PLSRegression

import imrelm as package
from imrelm.comparison.models import _pls_path

FIT = "fit old.csv --target quality --method relm --n-hidden 40 --time stamp --lags 7"


@pytest.fixture
def table(imrelm):
    table = historian(600, every=3)
    table[INPUTS][:450][::-1].to_csv("old.csv", index=False)
    table[INPUTS][450:][::-1].to_csv("new.csv", index=False)
    lab = table[["stamp", "quality"]].dropna().rename(columns={"stamp": "Sampled"})
    lab.to_csv("lab.csv", index=False, sep=";", decimal=",", date_format="%Y/%m/%d %H:%M")
    return table


def test_the_commands_equal_python(imrelm, table):
    assert imrelm(f"{FIT} --lab lab.csv --lab-delay 6min --json").json["rows"] == 150
    result = imrelm("predict old.imrelm new.csv --lab lab.csv --keep stamp --explain")
    found, new = pd.read_csv(io.StringIO(result.out), parse_dates=["stamp"]), table[450:][::-1]
    lab = table[["stamp", "quality"]].dropna()
    assert found["stamp"].tolist() == new["stamp"].tolist()
    for model in package.load("old.imrelm"), sensor(table[:450], lab_delay="6min"):
        np.testing.assert_allclose(found["quality"], model.predict(new[INPUTS], lab))
    assert found["short_history"].tolist() == [0] * 143 + [1] * 7 and "7 rows" in result.err
    parts = ["base", *(f"{name}_contribution" for name in (*INPUTS, "quality (lab)"))]
    np.testing.assert_allclose(found[parts].sum(axis=1), found["quality"])
    assert "Give them with --lab" in imrelm("predict old.imrelm new.csv").err


def test_predict_says_when_the_lab_is_of_no_use(imrelm, table):
    imrelm(f"{FIT} --lab lab.csv")
    assert "Did not read lab.csv" in imrelm("predict old.imrelm new.csv --lab lab.csv").err


def test_a_mostly_empty_target_equals_a_lab(imrelm, table):
    apart = imrelm(f"{FIT} --lab lab.csv --json").json
    table[:450].to_csv("old.csv", index=False)
    together = imrelm(f"{FIT} --json").json
    assert together["error"] == pytest.approx(apart["error"]) and together["error"] < 0.4
    assert together["rows_without_target"] == 300
    assert imrelm("evaluate old.imrelm old.csv --json").json["short_history"] == 3


def test_update_skips_what_it_has_learnt(imrelm, table):
    imrelm(f"{FIT} --lab lab.csv")
    first = imrelm("update old.imrelm new.csv --lab lab.csv --json")
    assert first.json["rows"] == 50 and "Skipped 150 rows" in first.err
    assert first.json["short_history"] == 0  # The model has kept the rows just before.
    content = Path("old.imrelm").read_bytes()
    again = imrelm("update old.imrelm new.csv --lab lab.csv")
    assert "No row was learnt" in again.out and Path("old.imrelm").read_bytes() == content


def test_evaluate_says_how_many_rows_were_learnt(imrelm, table):
    imrelm(f"{FIT} --lab lab.csv")
    table[INPUTS][420:].to_csv("overlapping.csv", index=False)
    assert "learnt 10 of these" in imrelm("evaluate old.imrelm overlapping.csv --lab lab.csv").err
    assert "learnt" not in imrelm("evaluate old.imrelm new.csv --lab lab.csv").err


@pytest.mark.parametrize("flags", ["--time stamp --lags 7", "--drop stamp"])
def test_bias_only_moves_every_prediction_alike(imrelm, flags):
    table = historian(300, dead=0)
    table[:200].to_csv("old.csv", index=False)
    table[150:].assign(quality=table["quality"] + 2)[50:].to_csv("new.csv", index=False)
    imrelm(f"fit old.csv --target quality --method relm --n-hidden 40 {flags}")
    before = package.load("old.imrelm").predict(table)
    bias = imrelm("update old.imrelm new.csv --bias-only --json").json["bias"]
    assert bias == pytest.approx(-2, abs=0.1)
    np.testing.assert_allclose(package.load("old.imrelm").predict(table), before - bias)


def test_inspect_and_the_report_name_the_delay(imrelm, table):
    imrelm(f"{FIT} --lab lab.csv")
    found = imrelm("inspect old.imrelm --json").json
    first = found["series"]["delays"][0]
    assert (first["column"], first["from"], first["to"]) == ("flow", 5, 5)
    assert [column["name"] for column in found["columns"]] == INPUTS
    assert "5 min before" in imrelm("inspect old.imrelm").out
    assert imrelm("report old.imrelm new.csv --lab lab.csv").status == 0
    assert "First is flow, 5 min before" in Path("old.html").read_text("utf-8")


def test_evaluate_gives_bias_slope_and_rpd(imrelm, table):
    imrelm(f"{FIT} --lab lab.csv --validation new.csv")
    found = imrelm("evaluate old.imrelm new.csv --lab lab.csv --json").json
    actual = table["quality"][450:].dropna()
    predicted = package.load("old.imrelm").predict(table[450:])[::3]
    assert found["bias"] == pytest.approx((predicted - actual).mean())
    assert found["slope"] == pytest.approx(linregress(predicted, actual).slope)
    assert found["rpd"] == pytest.approx(actual.std() / found["rmse"])


def test_compare_adds_pls_and_the_last_result(imrelm):
    table = historian(120)
    table.to_csv("old.csv", index=False)
    command = (
        "compare old.csv --target quality --time stamp --lags 7 --lab-delay 3 --folds 2 --json"
    )
    found = {
        result["method"]: result
        for result in imrelm(command, "--models", "PLS,last lab value").json["results"]
    }
    squares = table["quality"].diff(3) ** 2
    expected = [squares[40:80].mean() ** 0.5, squares[80:].mean() ** 0.5]
    assert found["last lab value"]["folds"] == pytest.approx(expected)
    assert found["PLS"]["folds"][1] < 0.3


def test_one_fit_of_pls_gives_every_number_of_components():
    x, y = np.hsplit(np.random.default_rng(0).normal(size=(30, 8)), [6])
    for count in 1, 4:
        expected = PLSRegression(count, scale=False).fit(x, y).coef_.T
        np.testing.assert_allclose(_pls_path(x, y)[count], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit old.csv --target quality --lab lab.csv", "--time"),
        (FIT, "no column 'quality'"),
        (f"{FIT} --lab lab.csv --drop stamp", "is the time"),
        (f"{FIT} --lab lab.csv --group heat", "needs a column 'heat'"),
        (f"{FIT.replace('stamp', 'heat')} --lab heat.csv", "holds dates, but the historian's"),
        (f"{FIT} --lab other.csv", "No result in other.csv falls within"),
        (f"{FIT.replace('old', 'gappy')} --lab lab.csv", "row 5 needs a time"),
    ],
)
def test_bad_input_says_why(imrelm, table, command, message):
    historian(30, start="2020-01-01").to_csv("other.csv", index=False)
    rewritten(table, "heat.csv", heat=table["stamp"])
    table[INPUTS].assign(stamp=table["stamp"].mask(table.index == 3)).to_csv(
        "gappy.csv", index=False
    )
    result = imrelm(command)
    assert result.status == 2 and message in result.err


def test_a_lab_may_have_no_result_yet(imrelm, table):
    imrelm(f"{FIT} --lab lab.csv --lab-delay 6min")
    Path("none.csv").write_text("Sampled;quality\n")
    table[INPUTS][450:500].to_csv("first.csv", index=False)
    table[INPUTS][500:].to_csv("second.csv", index=False)
    assert "for 50 rows" in imrelm("predict old.imrelm first.csv --lab none.csv").err
    first = imrelm("update old.imrelm first.csv --lab none.csv --json")
    assert first.json["rows"] == 0 and "no result in none.csv" in first.err
    found = imrelm("update old.imrelm second.csv --lab lab.csv --json").json
    assert (found["rows"], found["short_history"]) == (50, 0)


def rewritten(table, name="lab.csv", **columns):
    """Write the lab's sheet with other columns. None drops one."""
    lab = table[["stamp", "quality"]].dropna().assign(**columns).dropna(axis=1, how="all")
    (lab.to_excel if name.endswith("xlsx") else lab.to_csv)(name, index=False)


def test_results_with_only_some_targets_are_counted(imrelm, table):
    rewritten(table, density=table["heat"][::6])
    result = imrelm(f"{FIT} --lab lab.csv --target density --json")
    assert result.json["rows"] == 75 and "100 results of lab.csv with only some" in result.err


def test_a_labs_targets_may_be_named_in_any_order(imrelm, table):
    rewritten(table, density=10 + table["heat"])
    imrelm(f"{FIT} --lab lab.csv --target density")
    command = "evaluate old.imrelm new.csv --lab lab.csv --json"
    assert imrelm(f"{command} --target density --target quality").json == imrelm(command).json


def test_a_labs_other_columns_may_hold_anything(imrelm, table):
    expected = imrelm(f"{FIT} --lab lab.csv --json").json["error"]
    sulphur = ["<0.5", *np.arange(199) / 7]
    rewritten(table, stamp=None, Sampled=table["stamp"], sulphur=sulphur)
    assert imrelm(f"{FIT} --lab lab.csv --json").json["error"] == expected


def test_a_day_without_its_time_is_not_silently_taken_for_midnight(imrelm, table):
    table = table[:30]
    table[INPUTS].to_csv("old.csv", index=False)
    halves = {"stamp": table["stamp"].dt.date, "clock": table["stamp"].dt.time}
    split = "'stamp' has only the day, and 'clock' the time of day"
    table.assign(**halves).to_csv("split.csv", index=False)
    own = FIT.replace("old", "split")
    assert split in imrelm(own).err
    assert "needs its date" in imrelm(f"{own.replace('stamp', 'clock')} --lab lab.csv").err
    for name in "lab.csv", "lab.xlsx":
        rewritten(table, name, **halves)
        assert split in imrelm(f"{FIT} --lab {name}").err
    rewritten(table, stamp=halves["stamp"])
    assert "joined to midnight" in imrelm(f"{FIT} --lab lab.csv").err


def test_a_labs_dates_have_their_own_order(imrelm):
    table = historian(300, 3).assign(stamp=pd.date_range("2024-05-01", periods=300, freq="90min"))
    table[INPUTS].to_csv("old.csv", index=False, date_format="%d.%m.%Y %H:%M")
    rewritten(table, stamp=table["stamp"].dt.strftime("%m/%d/%Y %I:%M %p"))
    result = imrelm(f"{FIT} --lab lab.csv --dates dmy --json")
    assert result.json["rows"] == 100 and "month first, unlike the historian's" in result.err
    assert imrelm("evaluate old.imrelm old.csv --lab lab.csv --json").json["r2"] > 0.9
    table[INPUTS].to_csv("old.csv", index=False)
    rewritten(table[:150], stamp=table["stamp"].dt.strftime("%m/%d/%Y %H:%M"))
    assert imrelm(f"{FIT} --lab lab.csv --dates mdy --json").json["rows"] == 50


def test_a_zone_on_only_one_side_is_warned_of(imrelm, table):
    rewritten(table, stamp=table["stamp"].dt.tz_localize("Europe/London"))
    assert "have a time zone, unlike the historian's" in imrelm(f"{FIT} --lab lab.csv").err


def test_one_workbook_may_hold_the_rows_and_the_results(imrelm, table):
    table = table[:60]
    expected = sensor(table).history_[0]["error"]
    with pd.ExcelWriter("old.xlsx") as book:
        table[INPUTS].to_excel(book, sheet_name="rows", index=False)
        table[["stamp", "quality"]].dropna().to_excel(book, sheet_name="lab", index=False)
    rewritten(table, "lab.xlsx")
    fit = f"{FIT.replace('csv', 'xlsx')} --json --lab"
    assert "no column to predict from" in imrelm(f"{fit} old.xlsx").err
    for lab in "old.xlsx", "lab.xlsx":
        assert imrelm(f"{fit} {lab} --sheet rows").json["error"] == pytest.approx(expected)


def test_inspect_shows_the_log_and_the_pool(imrelm, table):
    imrelm(f"{FIT} --lab lab.csv")
    assert imrelm("inspect old.imrelm --json").json["pool"]["quality"]["updated model"] == 1
    imrelm("update old.imrelm new.csv --lab lab.csv")
    found, shown = imrelm("inspect old.imrelm --json").json, imrelm("inspect old.imrelm").out
    assert found["log"] == list(package.load("old.imrelm").log_) and len(found["log"]) == 2
    weights = found["pool"]["quality"]
    assert sum(weights.values()) == pytest.approx(1) and weights["last lab result"] < 0.05
    assert found["log"][1]["last"] in shown and "quick linear model" in shown
