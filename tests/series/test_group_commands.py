"""The commands keep to a model's groups and held columns, as Python does."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from series.test_groups import LAB, TABLES, X, grouped
from sklearn.model_selection import TimeSeriesSplit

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
