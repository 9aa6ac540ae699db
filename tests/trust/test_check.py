"""The novelty check."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import small, smooth

from imrelm import DataWarning, RELMRegressor, load, save


def sensors(rows, seed=0, level=0.0):
    """Three sensors follow the load. `spare` follows it too, and often has gaps."""
    rng = np.random.default_rng(seed)
    load = rng.normal(level, size=(rows, 1))
    values = 100 + 5 * load + rng.normal(0, 0.2, size=(rows, 4))
    frame = pd.DataFrame(values, columns=["inlet", "outlet", "shaft", "spare"])
    frame.loc[rng.random(rows) < 0.2, "spare"] = np.nan
    return frame.assign(line=rng.choice(["north", "south"], rows), y=load[:, 0])


def fitted(table, **parameters):
    return small(RELMRegressor, **parameters).fit(table.drop(columns="y"), table["y"])


NEW = sensors(1000, seed=1)
MODEL = fitted(sensors(1500))


def test_clean_rows_are_familiar_with_or_without_their_usual_gaps():
    assert (MODEL.check(NEW).novelty > 1).mean() < 0.015
    assert (MODEL.check(NEW.assign(spare=np.nan)).novelty > 1).mean() < 0.015


@pytest.mark.parametrize(
    ("name", "value", "share"),
    [
        ("shaft", 0.0, 1),
        ("shaft", np.nan, 1),
        ("line", "west", 1),
        ("line", "", 1),
        ("inlet", 100.0, 0.75),
    ],
)
def test_a_fault_is_flagged_and_named(name, value, share):
    novelty, column = MODEL.check(NEW.assign(**{name: value}))
    assert ((novelty > 1) & (column == name)).mean() >= share


@pytest.mark.parametrize("gaps", [1, 6])
def test_a_gap_is_flagged_where_they_were_rare(gaps):
    table = sensors(1000)
    table.loc[100 * np.arange(gaps), "shaft"] = np.nan
    novelty, column = fitted(table).check(NEW.assign(shaft=np.nan))
    assert ((novelty > 1) & (column == "shaft")).mean() > 0.99


@pytest.mark.parametrize(("shut", "opened"), [(0.0, 0.4), ("shut", "open")])
def test_a_constant_that_moves_is_named_but_learnt(shut, opened, imrelm):
    model, new = fitted(sensors(300).assign(valve=shut)), NEW[:120].assign(valve=opened)
    assert_array_equal(model.check(new.assign(valve=shut)), model.check(NEW[:120]))
    with pytest.warns(DataWarning, match=r"'valve' \(120 of the rows\).* constant"):
        model.partial_fit(new, new["y"] + 1)
    assert (model.predict(NEW) - NEW["y"]).mean() > 0.2
    novelty, column = model.check(new)
    assert (novelty > 1).all() and (column == "valve").mean() > 0.95
    save(model, "m.imrelm")
    new.to_csv("new.csv", index=False)
    assert "'valve' (120 of the rows)" in imrelm("predict m.imrelm new.csv").err


def test_new_levels_are_no_news_where_they_are_common():
    def with_customers(table, seed):
        ids = np.random.default_rng(seed).zipf(1.5, len(table))
        return table.assign(customer=pd.Categorical(ids))

    model = fitted(with_customers(sensors(1000), 0))
    assert (model.check(with_customers(NEW, 1)).novelty > 1).mean() < 0.02


def test_spectra_from_another_instrument():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 300)
    amounts = rng.uniform(size=(100, 4))
    X = amounts @ np.exp(-((grid - rng.uniform(size=(4, 1))) ** 2) / 0.01)
    X += 0.002 * rng.normal(size=X.shape)
    model = small(RELMRegressor).fit(X[:50], amounts[:50, 0])
    assert (model.check(X[50:]).novelty > 1).mean() < 0.1
    assert (model.check(X[50:] + 0.03 * np.sin(20 * grid)).novelty > 1).all()


def test_arrays_give_positions_and_the_file_gives_the_same(tmp_path):
    X, y = smooth(150)
    model = small(RELMRegressor).fit(X, y)
    X[:100, 2] = 40
    assert_array_equal(model.check(X).column[:100], 2)
    save(model, tmp_path / "m", updatable=False)
    assert_array_equal(load(tmp_path / "m").check(X), model.check(X))


@settings(max_examples=8)
@given(st.lists(st.integers(0, 199), min_size=1, max_size=20))
def test_a_row_is_checked_alone(rows):
    assert_allclose(MODEL.check(NEW.iloc[rows]).novelty, MODEL.check(NEW[:200]).novelty[rows])


@pytest.mark.filterwarnings("ignore::imrelm.DataWarning")
@pytest.mark.parametrize("memory", [{}, {"window": 600}, {"forgetting": 0.99}])
def test_the_detector_follows_updates_and_forgetting(memory):
    model, later = fitted(sensors(1200), **memory), sensors(1500, 2, level=9).assign(line="west")
    assert (model.check(later).novelty > 1).all()
    for at in range(0, 1000, 250):
        model.partial_fit(later[at : at + 250], later["y"][at : at + 250], accept_wild=True)
    assert (model.check(later[1000:]).novelty > 1).mean() < 0.03
    assert (model.check(NEW).novelty > 1).mean() == pytest.approx(len(memory), abs=0.03)


def test_the_commands_tell_of_unfamiliar_rows(imrelm):
    save(MODEL, "m.imrelm")
    table = NEW[MODEL.check(NEW).novelty < 1][:100].copy()
    table.to_csv("clean.csv", index=False)
    table.iloc[:10, 2] = np.nan
    table.to_csv("new.csv", index=False)
    assert imrelm("predict m.imrelm clean.csv").err == ""
    line = "Unfamiliar rows: 10 (10.0%). Most to blame: 'shaft' (10)."
    assert line in imrelm("predict m.imrelm new.csv").err
    out = pd.read_csv(io.StringIO(imrelm("predict m.imrelm new.csv --check").out))
    assert_allclose(out["novelty"], MODEL.check(table).novelty)
    assert out["novelty_column"].fillna("").tolist() == ["shaft"] * 10 + [""] * 90
    rmse = pytest.approx(np.sqrt(np.mean((MODEL.predict(table) - table["y"])[:10] ** 2)))
    found = imrelm("evaluate m.imrelm new.csv --json").json["unfamiliar"]
    assert found == {"rows": 10, "share": 0.1, "columns": {"shaft": 10}, "rmse": rmse}
    assert line in " ".join(imrelm("update m.imrelm new.csv").out.split())
