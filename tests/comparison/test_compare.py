import numpy as np
import pandas as pd
import pytest
from samples import plant
from sklearn.model_selection import KFold, cross_val_score

from imrelm import RELMRegressor, methods

METHODS = ["imrelm", "relm", "guided", "ridge", "HistGradientBoosting", "PLS"]
RANKING = "Base rate ROC AUC Average precision Log loss"


@pytest.fixture(autouse=True)
def narrow_layers(monkeypatch):
    """`compare` takes each method's defaults, whose width is most of its time."""
    for method in methods.METHODS.values():
        monkeypatch.setattr(method, "defaults", method.defaults | {"n_hidden": 30, "max_layers": 2})


def scores(result):
    return {entry["method"]: entry["score"] for entry in result["results"]}


def test_it_equals_cross_validation_in_python(imrelm):
    frame = plant(90).drop(columns=["grade", "batch"])
    frame.to_csv("plant.csv", index=False)
    result = imrelm("compare plant.csv --target yield --folds 2 --json").json
    assert list(scores(result)) == METHODS
    assert list(result) == ["task", "rows", "folds", "metric", "results"]
    assert list(result["results"][0]) == ["method", "score", "spread", "seconds", "folds"]
    expected = cross_val_score(
        RELMRegressor(n_hidden=30, random_state=0),
        frame.drop(columns="yield"),
        frame["yield"],
        cv=KFold(2, shuffle=True, random_state=0),
        scoring="neg_root_mean_squared_error",
    )
    assert result["results"][1]["folds"] == pytest.approx(-expected)


def test_classes_with_a_lone_row_in_a_sample(imrelm):
    frame = plant(300)
    frame.loc[0, "grade"] = "odd"
    frame.to_csv("plant.csv", index=False)
    result = imrelm("compare plant.csv --target grade --drop yield --folds 2 --rows 100")
    header, *lines = result.out.splitlines()
    assert header.split() == ["Method", "Accuracy", "Spread", *RANKING.split(), "Seconds"]
    accuracies = [float(line.split()[1]) for line in lines]
    assert accuracies == sorted(accuracies, reverse=True) and accuracies[0] > 0.8
    assert "a sample of" in result.err


def test_ordered_and_grouped_folds_do_not_leak(imrelm):
    run = np.arange(120) // 10
    level = np.random.default_rng(0).normal(size=12)[run]
    pd.DataFrame({"run": run, "x": run + 0.0, "y": level}).to_csv("runs.csv", index=False)
    command = "compare runs.csv --target y --folds 3 --json"
    assert scores(imrelm(command).json)["guided"] < 0.2
    for flag in "--ordered", "--group run":
        assert min(scores(imrelm(f"{command} {flag}").json).values()) > 0.3


def test_too_few_rows(imrelm):
    plant(9).to_csv("few.csv", index=False)
    result = imrelm("compare few.csv --target yield")
    assert result.status == 2 and "Lower --folds" in result.err


def test_a_loss_is_named_as_the_reason_for_the_task(imrelm):
    pd.DataFrame({"x": np.arange(30) / 7, "y": np.arange(30) % 3}).to_csv("a.csv", index=False)
    result = imrelm("compare a.csv --target y --loss poisson --models ridge --folds 2")
    assert result.status == 0 and "since the poisson loss is for quantities" in result.err
