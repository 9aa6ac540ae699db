import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import plant, small, smooth
from sklearn import metrics
from sklearn.base import clone

from imrelm import RELMClassifier, RELMRegressor, __version__, load, save
from imrelm.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore:Columns left out")

FRAME, NEW = plant(), plant(80, seed=1)
YIELD = "fit plant.csv --target yield --drop grade --n-hidden 30"
GRADE = "fit plant.csv --target grade --drop yield --n-hidden 30"


@pytest.fixture(autouse=True)
def files(imrelm):
    FRAME.to_csv("plant.csv", index=False)
    NEW.to_csv("new.csv", index=False)


def frame_of(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


@pytest.mark.parametrize(
    ("name", "key", "least"), [("iris", "accuracy", 0.9), ("diabetes", "r2", 0.3)]
)
def test_demos(imrelm, name, key, least):
    fitted = imrelm(f"fit demo:{name}:train --n-hidden 50")
    assert "Layer 1: left-out error" in fitted.err and "Kept" in fitted.err
    assert imrelm(f"evaluate {name}.imrelm demo:{name}:test --json").json[key] > least


def test_fit_says_what_it_understood(imrelm):
    FRAME.assign(**{"yield": FRAME["yield"].mask(FRAME.index < 3)}).to_csv("plant.csv", index=False)
    result = imrelm(f"{YIELD} --json")
    expected = {"task": "regression", "rows": 237, "features": 5, "rows_without_target": 3}
    assert expected.items() <= result.json.items()
    for text in (
        "237 rows",
        "Left out 3 rows",
        "left out: like an identifier: 'batch'",
        "number, has gaps: 'flow'",
        "category, 3 values: 'line'",
        "date, with calendar cycles: 'day'",
        "regression of 'yield', since",
    ):
        assert text in result.err
    assert imrelm("inspect plant.imrelm --json").json["history"] == result.json["history"]
    assert "like an identifier" in imrelm("inspect plant.imrelm").out


@pytest.mark.parametrize(
    ("values", "flags", "task"),
    [
        ([1, 2, 3], "", "classification"),
        ([1, 2, 3], "--task regression", "regression"),
        ([0.5, 1, 3], "", "regression"),
        (range(30), "", "regression"),
        (range(30), "--task classification", "classification"),
        ([0, 1], "--target cleaned", "multilabel"),
    ],
)
def test_the_task(imrelm, values, flags, task):
    FRAME.assign(y=np.resize(values, 240)).to_csv("plant.csv", index=False)
    assert imrelm(f"fit plant.csv --target y --n-hidden 9 --json {flags}").json["task"] == task
    assert frame_of(imrelm("predict plant.imrelm plant.csv")).columns[0] == "y"
    assert "Rows: 240" in imrelm("evaluate plant.imrelm plant.csv").out


def test_python_and_the_command_line_share_models(imrelm):
    imrelm(YIELD)
    table = frame_of(
        imrelm("predict plant.imrelm new.csv --interval 0.8 --keep Batch --keep yield")
    )
    assert list(table) == ["batch", "yield_input", "yield", "yield_low", "yield_high"]
    assert_array_equal(table.batch, NEW.batch)
    model = load("plant.imrelm")
    assert_allclose(table.iloc[:, 2:].T, [model.predict(NEW), *model.predict_interval(NEW, 0.8)])

    model = small(RELMClassifier).fit(FRAME.iloc[:, :6], FRAME.grade)
    save(model, "python.imrelm")
    imrelm("predict python.imrelm new.csv --proba --out out.csv")
    table = pd.read_csv("out.csv")
    assert_array_equal(table.grade, model.predict(NEW))
    assert_allclose(table[["p_good", "p_poor"]], model.predict_proba(NEW))


def test_numbered_classes_come_back_as_numbers(imrelm):
    frame = FRAME.assign(grade=np.where(FRAME.grade == "good", 10, 2))
    frame.to_csv("plant.csv", index=False)
    imrelm(GRADE)
    assert_array_equal(load("plant.imrelm").classes_, [2, 10])
    assert load("plant.imrelm").score(frame, frame.grade) > 0.9


def test_a_model_of_an_array_matches_by_position(imrelm):
    X, y = smooth(100)
    model = small(RELMRegressor).fit(X, y)
    save(model, "m")
    pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_csv("rows.csv", index=False)
    assert imrelm("evaluate m rows.csv --target y --json").json["r2"] == pytest.approx(
        model.score(X, y)
    )
    assert "matched by position" in imrelm("predict m rows.csv").err
    np.savetxt("bare.csv", X, delimiter=",")
    assert_allclose(frame_of(imrelm("predict m bare.csv --no-header")).target, model.predict(X))


def test_without_a_header_the_target_may_be_absent(imrelm):
    columns = ["yield", "temperature", "flow", "line"]
    FRAME[columns].to_csv("plant.csv", index=False, header=False)
    imrelm("fit plant.csv --no-header --target 1 --n-hidden 30")
    results = []
    for start in 0, 1, 2:
        NEW[columns[start:]].to_csv("new.csv", index=False, header=False)
        results.append(imrelm("predict plant.imrelm new.csv"))
    assert len(frame_of(results[0])) == 80 and results[0].out == results[1].out
    assert results[2].status == 2 and "2 columns and no header" in results[2].err


def test_gap_marks_are_remembered(imrelm):
    FRAME.to_csv("plant.csv", index=False, na_rep="-999")
    NEW.to_csv("coded.csv", index=False, na_rep="-999")
    imrelm(f"{YIELD} --na=-999")
    assert (
        imrelm("predict plant.imrelm coded.csv").out == imrelm("predict plant.imrelm new.csv").out
    )


def test_scores_equal_scikit_learns(imrelm):
    imrelm(GRADE)
    model, result = load("plant.imrelm"), imrelm("evaluate plant.imrelm new.csv --json").json
    pair = NEW.grade, model.predict(NEW)
    assert result["accuracy"] == metrics.accuracy_score(*pair)
    assert result["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(*pair))
    assert result["log_loss"] == pytest.approx(
        metrics.log_loss(NEW.grade, model.predict_proba(NEW))
    )
    assert result["confusion"] == metrics.confusion_matrix(*pair).tolist()
    NEW.assign(grade="superb").to_csv("odd.csv", index=False)
    odd = imrelm("evaluate plant.imrelm odd.csv --json")
    assert odd.json["accuracy"] == 0 and "count as wrong" in odd.err

    imrelm(f"{YIELD} --target temperature")
    result = imrelm("evaluate plant.imrelm new.csv --json").json["targets"]["temperature"]
    pair = NEW.temperature, load("plant.imrelm").predict(NEW)[:, 1]
    scorers = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    assert list(result.values())[:3] == pytest.approx([scorer(*pair) for scorer in scorers])


def test_weights_groups_order_and_validation_reach_the_fit(imrelm):
    frame = FRAME.assign(w=np.arange(240) % 3)
    frame.to_csv("plant.csv", index=False)
    imrelm(f"{YIELD} --method relm --weight w")
    expected = small(RELMRegressor, n_hidden=30).fit(FRAME.iloc[:, :6], FRAME["yield"], frame.w)
    assert_allclose(load("plant.imrelm").predict(NEW), expected.predict(NEW))
    for flags in "--group w", "--ordered --drop w", "--validation new.csv --drop w":
        result = imrelm(f"{YIELD} --json {flags}").json
        assert result["rated_by"] == "validation" and result["rows"] == 240
    rmse = imrelm("evaluate plant.imrelm new.csv --json").json["rmse"]
    assert result["error"] == pytest.approx(rmse)


def test_the_order_of_dates_is_remembered(imrelm):
    FRAME.to_csv("plant.csv", index=False, date_format="%m/%d/%Y")
    imrelm(f"{YIELD} --dates mdy")
    row = NEW[:1].assign(day=pd.Timestamp("2024-02-03"))
    row.to_csv("day.csv", index=False, date_format="%m/%d/%Y")
    predicted = frame_of(imrelm("predict plant.imrelm day.csv"))["yield"]
    assert_allclose(predicted, load("plant.imrelm").predict(row))


def test_an_outlying_target_gets_a_warning(imrelm):
    assert "Warning" not in imrelm(YIELD).err + imrelm("update plant.imrelm new.csv").err
    FRAME.assign(**{"yield": FRAME["yield"].mask(FRAME.index == 9, -999)}).to_csv("plant.csv")
    assert "range in 'yield' (1 of" in imrelm("update plant.imrelm plant.csv").err
    assert "'yield' reaches -999" in imrelm(YIELD).err


def test_out_of_range_inputs_get_a_warning(imrelm):
    imrelm(YIELD)
    assert not imrelm("predict plant.imrelm new.csv").err
    NEW[:2].assign(temperature=[80, 500], line="west").to_csv("odd.csv", index=False)
    result = imrelm("predict plant.imrelm odd.csv")
    assert "far outside the training range in 'temperature' (1 of" in result.err
    assert "not seen in training in 'line' (2 of" in result.err
    assert len(frame_of(result)) == 2


def test_users_text_stays_text(imrelm):
    hostile = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "-5.5", "-", "a,b", "\x1b[31m"]
    frame = FRAME.assign(
        grade=np.resize(["=A1", "[red]\x1b[0m"], 240), batch=np.resize(hostile, 240)
    )
    frame.rename(columns={"batch": "=x"}).to_csv("plant.csv", index=False)
    told = imrelm(GRADE).err + imrelm("evaluate plant.imrelm plant.csv").out
    assert "[red]" in told and "\x1b" not in told
    table = frame_of(imrelm("predict plant.imrelm plant.csv --keep =x"))
    assert list(table["'=x"][:8]) == [f"'{text}" for text in hostile[:4]] + hostile[4:]
    assert set(table.grade) <= {"'=A1", "[red]\x1b[0m"}


def test_a_method_needs_no_estimator_class(imrelm, monkeypatch):
    assert "one of imrelm, relm, guided" in imrelm(f"{YIELD} --method other").err
    monkeypatch.setitem(METHODS, "other", METHODS["relm"])
    assert imrelm(f"{YIELD} --method other").status == 0
    model = load("plant.imrelm")
    assert_allclose(model.predict(NEW), frame_of(imrelm("predict plant.imrelm new.csv"))["yield"])
    assert clone(model).fit(NEW[["temperature"]], NEW["yield"]).n_layers_ == 1


@pytest.mark.parametrize(
    "command", ["fit", "predict", "evaluate", "update", "inspect", "compare", "report"]
)
def test_help_gives_every_flag_a_topic(imrelm, command):
    topics, other = imrelm(f"{command} --help").out.split("Other:")
    assert "Output:" in topics and re.findall("--[a-z-]+", other) == ["--help"]


def test_the_version(imrelm):
    assert imrelm("--version").out == f"imrelm {__version__}\n"


def test_standard_input_and_a_light_start(imrelm):
    imrelm(YIELD)
    program = (
        "import atexit, sys; from imrelm.cli import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    for words, heavy in (
        ("--help", {"numpy", "rich"}),
        ("predict plant.imrelm -", {"sklearn", "pandas", "scipy.linalg"}),
    ):
        command = [sys.executable, "-c", program, *words.split()]
        done = subprocess.run(
            command, input=Path("new.csv").read_bytes(), capture_output=True, check=True
        )
        assert not heavy & set(done.stderr.decode().split())
    assert done.stdout.decode() == imrelm("predict plant.imrelm new.csv").out
