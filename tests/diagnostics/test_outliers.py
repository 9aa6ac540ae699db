"""One bad value neither ruins a model nor passes in silence, and real tails are learnt."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import classes, small, smooth

from imrelm import GuidedELMRegressor, IMRELMRegressor, RELMClassifier, RELMRegressor
from imrelm.errors import DataWarning, for_commands

NEW = smooth(200, seed=9)
TAILS = {
    "prices": lambda rng, n: rng.lognormal(9, 1.5, n),
    "claims": lambda rng, n: (rng.random(n) < 0.05) * rng.lognormal(7, 1.5, n),
    "losses": lambda rng, n: -rng.pareto(1.5, n),
    "returns": lambda rng, n: rng.standard_t(3, n),
    "counts": lambda rng, n: rng.negative_binomial(0.3, 0.05, n),
    "shutdowns": lambda rng, n: (rng.random(n) < 0.9) * rng.normal(500, 2, n),
}


def spoilt(y, rows, value):
    y = y.copy()
    y[rows] = value
    return y


@pytest.mark.parametrize(
    ("kind", "memory", "value"),
    [
        (RELMRegressor, {}, 80),
        (RELMRegressor, {"window": 100, "forgetting": 0.99}, -1e300),
        (IMRELMRegressor, {"window": 100}, -999),
        (GuidedELMRegressor, {}, 1e9),
    ],
)
def test_an_update_goes_on_as_if_the_outlier_had_not_come(kind, memory, value):
    X, y = smooth(340)
    model, clean = (small(kind, **memory).fit(X[:300], y[:300]) for _ in range(2))
    with pytest.warns(DataWarning, match=r"Left out 1 row .*'target'.* in row 7\. .*accept_wild"):
        model.partial_fit(X[300:], spoilt(y[300:], 7, value))
    clean.partial_fit(np.delete(X[300:], 7, axis=0), np.delete(y[300:], 7))
    assert_allclose(model.predict_interval(NEW[0]), clean.predict_interval(NEW[0]))


def test_a_long_run_of_codes_does_not_empty_the_window():
    X, y = smooth(500)
    model = small(RELMRegressor, window=200).fit(X, y)
    before = model.predict(NEW[0])
    with pytest.warns(DataWarning, match="Left out 500 rows"):
        model.partial_fit(X, np.full(500, -200))
    assert_array_equal(model.predict(NEW[0]), before)


def test_only_the_outlying_target_is_named_and_rows_of_no_weight_are_not():
    X, Y = smooth(300, targets=2)
    model = small(RELMRegressor).fit(X, pd.DataFrame(Y, columns=["a", "b"]))
    Y[3, 1] = Y[4, 0] = 1e6
    with pytest.warns(DataWarning, match="'b'") as caught:
        model.partial_fit(X, Y, sample_weight=np.arange(300) != 4)
    assert "'a'" not in str(caught[0].message)


@pytest.mark.parametrize(("place", "size"), [(0, 1), (80, 1), (5, 50), (70, 50), (5, 100)])
def test_a_new_stream_leaves_out_an_outlying_target(place, size):
    X, y = smooth(100)
    y, model = spoilt(y, place, 1e9), small(RELMRegressor)
    with pytest.warns(DataWarning, match="Left out 1 row") as caught:
        for at in range(0, 100, size):
            model.partial_fit(X[at : at + size], y[at : at + size])
    assert len(caught) == 1 and model.score(*NEW) > 0.8


@pytest.mark.parametrize("start", [[0.0], [0.0] * 80, [5.0, 5.01], [0.0] * 40 + [0.01]])
def test_a_stream_that_starts_flat_is_not_locked_out(start):
    X, y = smooth(110)
    y, model = 50 + 10 * y, small(RELMRegressor)
    y[: len(start)] = start
    for row in range(110):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert model.predict(X).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_new_level_needs_accepting_only_once(start):
    X, y = smooth(400)
    y[200:] += 500
    model = getattr(small(RELMRegressor), start)(X[:200], y[:200])
    model.partial_fit(X[200:201], y[200:201], accept_wild=True).partial_fit(X[201:], y[201:])
    assert model.predict(NEW[0]).mean() == pytest.approx(250, rel=0.1)


def test_a_drift_is_followed_however_it_is_cut():
    X, y = smooth(400)
    y[300:] += np.linspace(0, 100, 100)
    whole, single = (small(RELMRegressor).fit(X[:300], y[:300]) for _ in range(2))
    whole.partial_fit(X[300:], y[300:])
    for row in range(300, 400):
        single.partial_fit(X[row : row + 1], y[row : row + 1])
    assert_allclose(whole.predict(NEW[0]), single.predict(NEW[0]), atol=1e-5)


@pytest.mark.parametrize("tail", TAILS)
def test_real_tails_are_learnt_in_full(tail, small_subsample):
    X, y = smooth(4000)[0], TAILS[tail](np.random.default_rng(0), 4000)
    small(RELMRegressor).fit(X, y)
    model = small(RELMRegressor).fit(X[:200], y[:200])
    for at in range(200, 4000, 100):
        model.partial_fit(X[at : at + 100], y[at : at + 100])
    with pytest.warns(DataWarning, match="Left out"):
        model.partial_fit(X[:1], [1e10])


@pytest.mark.parametrize("rows", [12, 150, 3000])  # The last has the row outside its subsample.
@pytest.mark.parametrize("value", [1e9, -999])
def test_fit_warns_of_an_outlying_target(rows, value, small_subsample):
    X, y = smooth(rows)
    with pytest.warns(DataWarning, match="'target' reaches .* drop its row"):
        small(RELMRegressor).fit(X, spoilt(y, 9, value))


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
def test_a_code_in_the_target_is_named_once(learn):
    X, y = smooth(500)
    with pytest.warns(DataWarning, match="-200 in 'target' .*drop its rows in y") as caught:
        getattr(small(RELMRegressor), learn)(X, spoilt(y + 5, slice(20), -200))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("codes", "centre", "scale"),
    [
        (["-9999"], 0, 1),
        (["-999.25"], 0, 100),
        (["-200"], 1200, 200),
        (["6999"], 20, 5),
        (["1e+30"], 0, 1),
        (["-9999", "9999"], 0, 1),
        (["-9999", "-888"], 0, 1),
    ],
)
def test_codes_in_an_input_are_named(codes, centre, scale):
    X, y = classes(500)
    X[:, 2] = centre + scale * X[:, 2]
    X[:30, 2], X[30:40, 2] = np.resize(np.array(codes, float), 30), np.nan
    with pytest.warns(DataWarning, match="in '3' .* like a code for a gap") as caught:
        small(RELMClassifier).fit(X, y)
    assert sorted(str(each.message).split()[0] for each in caught) == sorted(codes)


def test_levels_rests_and_ceilings_are_not_codes():
    X, y = smooth(500)
    X[:, 0] = np.resize([1, 2, 5, 1000], 500)
    X[:, 1] = np.where(X[:, 1] > 1, 20, 500 + X[:, 1])
    X[:, 2] = np.minimum(800 + 100 * X[:, 2], 999)
    X[:, 3] = np.round(60 * X[:, 3]).clip(-99, 99)
    assert small(RELMRegressor).fit(X, y).n_features_in_ == 4


@pytest.mark.parametrize("code", ["-9999", "9.9e+37", "-3.402823e+38"])
def test_a_lone_code_is_named_even_if_the_subsample_lacks_it(code, small_subsample):
    X, y = smooth(3000)
    X[2900, 2] = float(code)
    with pytest.warns(DataWarning, match="in '3' .* like a code for a gap") as caught:
        small(RELMRegressor).fit(X, y)
    assert f"--na={code}." in for_commands(caught[0].message)


@pytest.mark.parametrize("code", ["9999-12-31", "1899-12-30", "9999-12-31T23:59:59"])
def test_a_code_among_dates_is_named_and_can_be_pasted(code, imrelm):
    days = pd.date_range("2023-12-20", periods=40).astype(str).tolist()
    table = pd.DataFrame({"day": [*days, code], "a": np.arange(41) % 7, "y": np.arange(41) / 2})
    table.to_csv("t.csv", index=False)
    fit = "fit t.csv --target y --n-hidden 5 --method relm"
    assert f"--na={code}." in imrelm(fit).err
    assert "Warning" not in imrelm(fit, f"--na={code}").err
