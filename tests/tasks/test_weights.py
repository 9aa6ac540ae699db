"""A fit's weights bear on every command's scores, and alike whether or not they are whole."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import smooth

from imrelm import RELMClassifier

X = smooth(200)[0]
FIT = "fit t.csv --target y --weight w --method relm --n-hidden 20"


@pytest.fixture
def table(imrelm):
    """The rows that count for almost nothing are far off."""
    light = np.arange(200) % 2
    y = X[:, 0] + light * np.random.default_rng(0).normal(size=200)
    table = pd.DataFrame({"t": range(200), "a": X[:, 0], "y": y, "w": np.where(light, 1e-4, 1)})
    table.to_csv("t.csv", index=False)
    return table


def test_commands_score_with_the_weights_of_the_fit(table, imrelm, tmp_path):
    assert imrelm(f"{FIT} --drop t --validation t.csv --json").json["error"] < 0.2
    imrelm("predict t.imrelm t.csv --out p.csv")
    expected = np.average((pd.read_csv("p.csv").y - table.y) ** 2, weights=table.w) ** 0.5
    table.rename(columns={"w": "v"}).to_csv("v.csv", index=False)
    for words in (
        "evaluate t.imrelm t.csv",
        "evaluate t.imrelm v.csv --weight v",
        "update t.imrelm t.csv --out u.imrelm",
    ):
        found = imrelm(words, "--json").json
        assert (found["rmse"], found["verdict"]["error"]) == pytest.approx([expected] * 2, 1e-3)
        assert found["verdict"]["state"] == "good"
    alike = imrelm("evaluate t.imrelm v.csv --json")
    assert "weighed rows by 'w'" in alike.err and alike.json["rmse"] > 0.5
    imrelm("report t.imrelm t.csv")
    assert f"{found['rmse']:.4g}" in (tmp_path / "t.html").read_text("utf-8")


@pytest.mark.parametrize("lab", ["", "--lab lab.csv"])
def test_a_sensor_is_scored_with_them_too(lab, table, imrelm):
    table[["t", "y", "w"]][:120].to_csv("lab.csv", index=False)
    columns = ["t", "a"] if lab else table.columns
    table[columns][:120].to_csv("t.csv", index=False)
    assert imrelm(f"{FIT} --time t {lab}").status == 0
    table[["t", "y", "w"]][120:].to_csv("lab.csv", index=False)
    table[columns][120:].to_csv("t.csv", index=False)
    for command in "evaluate", "replay":
        found = imrelm(f"{command} t.imrelm t.csv {lab} --json").json
        assert found.get("frozen_rmse", found["rmse"]) < 0.3


def test_whole_weights_make_no_jump():
    x, y = X[:40], X[:40, 0] + X[40:80, 0] > 0
    model = RELMClassifier(n_hidden=100, alpha=0.01, random_state=0)
    whole, near = (model.fit(x, y, np.full(40, own)).predict_proba(X) for own in (2, 2.001))
    assert_allclose(whole, near, atol=0.01)


def test_a_loss_is_the_reason_for_the_task(imrelm):
    pd.DataFrame({"a": X[:30, 0], "y": np.arange(30) % 3}).to_csv("t.csv", index=False)
    done = imrelm("fit t.csv --target y --method guided --loss poisson --n-hidden 5 --n-layers 1")
    assert "since the poisson loss is for quantities" in done.err and "deviance" in done.out
