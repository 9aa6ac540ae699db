"""The commands keep to a model's groups and held columns, as Python does."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from series.test_groups import LAB, TABLES, X, grouped
from sklearn.model_selection import TimeSeriesSplit

from imrelm import load, save, to_onnx

FIT = "old.csv --target quality --time stamp --lags 7 --group unit --hold heat --lab lab.csv"


@pytest.fixture(params=TABLES)
def table(request, imrelm):
    table = TABLES[request.param]
    table = table.assign(heat=table["heat"].where(np.arange(600) % 5 < 4))
    table[X][:420].to_csv("old.csv", index=False)
    table[X][420:].to_csv("new.csv", index=False)
    table[LAB].dropna().to_csv("lab.csv", index=False)
    imrelm(f"fit {FIT} --lab-delay 4 --method relm --n-hidden 40 --out m")
    return table


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_commands_equal_python(imrelm, table):
    lab, new = table[LAB].dropna(), table[420:]
    model = grouped(table[:420], hold="heat", lab_delay=4)
    found = pd.read_csv(io.StringIO(imrelm("predict m new.csv --lab lab.csv").out))
    assert_allclose(found["quality"], model.predict(new[X], lab), atol=1e-9)
    assert imrelm("evaluate m new.csv --lab lab.csv --json").json["rows"] == new["quality"].count()
    imrelm("update m new.csv --lab lab.csv")
    assert "already learnt" in imrelm("update m new.csv --lab lab.csv").err
    found = pd.read_csv(io.StringIO(imrelm("predict m new.csv --lab lab.csv").out))
    model.partial_fit(new[X], new[LAB].dropna())
    assert_allclose(found["quality"], model.predict(new[X], lab), atol=1e-9)


@pytest.mark.parametrize("table", ["lines"], indirect=True)
def test_a_comparison_has_each_line_s_last_result(imrelm, table):
    study = imrelm(f"compare {FIT} --folds 2 --json --models", "last lab value").json
    squares = table[LAB][:420].dropna().groupby("unit")["quality"].diff().to_numpy() ** 2
    expected = [np.sqrt(squares[test].mean()) for _, test in TimeSeriesSplit(2).split(squares)]
    assert_allclose(study["results"][0]["folds"], expected)


def test_replay_and_run_answer_as_steps_do(imrelm, table, monkeypatch):
    new = table[420:]
    said = load("m").step(new[X], new[LAB].dropna()).prediction
    found = imrelm("replay m new.csv --lab lab.csv --json").json
    assert found["rmse"] == pytest.approx(np.sqrt(np.square(said - new["quality"]).mean()))

    if new["stamp"].dtype.kind == "M":
        new = new.assign(stamp=new["stamp"].astype(str))
    lines = [new[LAB][:30].dropna(), new[X][:30]]  # The results wait for their rows.
    Path("in").write_text("".join(own.to_json(orient="records", lines=True) for own in lines))
    with Path("in").open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        replies = list(map(json.loads, imrelm("run m").out.splitlines()))[-30:]
    assert_allclose([reply["quality"] for reply in replies], said[:30], atol=1e-8)
    assert [reply["unit"] for reply in replies] == new["unit"][:30].tolist()
    settled = [own["result"] for reply in replies for own in reply.get("settled", ())]
    assert settled == ["learnt"] * len(lines[0])


def test_a_model_that_only_predicts_keeps_its_held_values(table):
    model, new = load("m"), table[420:].assign(heat=np.nan)
    save(model, "small", updatable=False)
    assert_allclose(load("small").predict(new), model.predict(new))
    assert all(len(own.tail.times) == 1 for own in load("small")._series.groups.values())


def test_onnx_refuses_a_held_column_without_lags_too(tmp_path):
    with pytest.raises(ValueError, match="last value of 'heat'"):
        to_onnx(grouped(TABLES["lines"], lags=0, hold="heat"), tmp_path / "model.onnx")
