"""Calibrations with few samples, with samples that do not belong, and for a second instrument."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import small
from scipy.special import expit
from spectra.test_spectra import GRID, measured

from imrelm import (
    DataWarning,
    GuidedELMRegressor,
    IMRELMRegressor,
    RELMClassifier,
    RELMRegressor,
    load,
    save,
    to_onnx,
)
from imrelm.errors import InputError
from imrelm.linalg.ridge import BayesianRidge
from imrelm.spectra import selection

pytestmark = pytest.mark.filterwarnings("ignore:There are values far outside")
FRINGE = 0.05 * np.sin(np.arange(len(GRID)))


def calibration(kind=RELMRegressor):
    return small(kind, spectra="auto")


def assayed(rows, seed=0):
    x, y = measured(rows, seed, scatter=0.05)
    return x, y + np.random.default_rng(seed).normal(0, 0.003, rows)


def elsewhere(x):
    """Measure on an instrument with shifted wavelengths, another gain and a bent baseline."""
    place = np.linspace(0, 1, len(GRID))
    shifted = np.array([np.interp(place + 0.01, place, row) for row in x])
    noise = np.random.default_rng(len(x)).normal(0, 1e-3, x.shape)
    return shifted * (1.1 + 0.1 * place) + 0.1 * np.sin(7 * place) + noise


def reported(model):
    return model.history_[model.n_layers_ - 1]["error"]


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x) - y) ** 2))


def test_the_error_and_the_intervals_allow_for_the_choice_of_treatments(monkeypatch):
    x, y = assayed(25)
    monkeypatch.setattr(selection, "_optimism", lambda *_: 1.0)
    flattered = calibration().fit(x, y)
    monkeypatch.setattr(selection, "_optimism", lambda *_: 1.5)
    model = calibration().fit(x, y)
    assert_array_equal(model.predict(x), flattered.predict(x))
    assert reported(model) == pytest.approx(1.5 * reported(flattered))
    widths = [np.diff(each.predict_interval(x), axis=0).mean() for each in (model, flattered)]
    assert widths[0] == pytest.approx(1.5 * widths[1], rel=0.05)


def test_nested_validation_sees_through_a_choice_among_noise():
    rng, weight = np.random.default_rng(0), np.ones(30)
    x, y = rng.normal(size=(200, 1, 30, 2)), rng.normal(size=(30, 1))
    grams = x @ x.swapaxes(2, 3)
    picked = np.zeros((200, 1))
    picked[selection._weights(grams, y, weight).argmax()] = 1
    assert selection._optimism(grams, picked, y, weight) > 1.1
    assert selection._optimism(grams[:1], np.ones((1, 1)), y, weight) == 1


@pytest.mark.parametrize("bad", [[7], [7, 30, 31]])
def test_fringed_scans_are_named_and_do_not_blind_the_check(bad):
    x, y = assayed(160)
    x[bad] += FRINGE
    with pytest.warns(DataWarning, match=f"spectrum.*: {', '.join(f'row {i}' for i in bad)}\\."):
        model = calibration().fit(x[:100], y[:100])
    assert model.log_[0]["learnt"] == 100
    for _ in "fitted", "updated":
        assert (model.check(x[130:] + FRINGE).novelty > 1).all()
        assert (model.check(x[130:]).novelty > 1).mean() < 0.1
        model.partial_fit(x[100:130], y[100:130])


@pytest.mark.parametrize(
    ("ids", "names"),
    [([f"s{i}" for i in range(60)], "'s3', sample 's40'"), (range(100, 160), "103, sample 140")],
)
@pytest.mark.filterwarnings("ignore:Columns left out")
def test_wrong_references_are_named_by_their_identifier(ids, names):
    x, y = assayed(60)
    y[[3, 40]] += 0.15, -0.15
    with pytest.warns(DataWarning, match=f"reference of 2 samples.*: sample {names}\\."):
        calibration().fit(pd.DataFrame(x, columns=GRID).assign(sample=ids), y)


def test_a_rare_class_belongs():
    x, y = measured(60)
    x[:4] += FRINGE
    model = calibration(RELMClassifier).fit(x, np.where(np.arange(60) < 4, 2, y > 1 / 3))
    assert (model.check(x[:4]).novelty < 1).all()


def test_the_command_and_the_report_name_the_samples(imrelm):
    x, y = assayed(40)
    x[5], y[9] = x[5] + FRINGE, y[9] + 0.2
    files = [f"<b>{i}.dx" for i in range(40)]
    pd.DataFrame(x, columns=GRID).assign(file=files, y=y).to_csv("a.csv", index=False)
    said = imrelm("fit a.csv --target y --spectra auto --method relm --n-hidden 30").err
    assert "others: file '<b>5.dx'." in said
    assert "predict: file '<b>9.dx'." in said
    assert imrelm("report a.imrelm --out a.html").status == 0
    page = Path("a.html").read_text("utf-8")
    assert "distance against its left-out residual" in page
    assert "file &#39;&lt;b&gt;5.dx&#39;, file &#39;&lt;b&gt;9.dx&#39;." in page


@pytest.mark.parametrize("kind", [RELMRegressor, IMRELMRegressor, GuidedELMRegressor])
def test_standards_give_one_model_for_both_instruments(kind, tmp_path):
    (x, y), (new, truth), standards = assayed(60, 10), assayed(80, 11), assayed(10, 12)[0]
    other, plain = elsewhere(new), calibration(kind).fit(x, y)
    model = calibration(kind).fit(x, y, standards=(standards, elsewhere(standards)))
    assert rmse(plain, other, truth) > 3 * rmse(model, other, truth)
    assert rmse(model, new, truth) < 2 * rmse(plain, new, truth)
    assert 0.5 < rmse(model, other, truth) / reported(model) < 1.5
    assert (plain.check(other).novelty > 1).all()

    save(model, tmp_path / "m")
    model = load(tmp_path / "m").partial_fit(new[:20], truth[:20])
    for rows in new[40:], other[40:]:
        assert (model.check(rows).novelty > 1).mean() < 0.1
        assert (model.check(rows + 2 * FRINGE).novelty > 1).all()
    model.partial_fit(other[20:40], truth[20:40])
    assert model.log_[-1]["learnt"] == 20
    assert rmse(model, other[40:], truth[40:]) < rmse(plain, other, truth) / 3
    to_onnx(model, tmp_path / "m.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": other})[0]
    assert_allclose(found.ravel(), model.predict(other), atol=1e-6)


def test_the_reported_error_allows_for_a_noisy_second_instrument():
    (x, y), (new, truth), standards = assayed(60), assayed(80, 1), assayed(12, 2)[0]
    noise = np.random.default_rng(0).normal(0, 0.03, (92, len(GRID)))
    model = calibration().fit(x, y, standards=(standards, standards + noise[:12]))
    error = rmse(model, new + noise[12:], truth)
    assert error > 2 * rmse(model, new, truth)
    assert 0.6 < error / reported(model) < 1.5


def test_the_command_reads_standards_that_hold_only_channels(imrelm):
    x, y = assayed(30)
    X = pd.DataFrame(x, columns=GRID).assign(heat=np.sin(np.arange(30)))
    first, second = (pd.DataFrame(own, columns=GRID) for own in (x[:6], elsewhere(x[:6])))
    for name, table in ("a", X.assign(y=y)), ("first", first), ("second", second.iloc[:, ::-1]):
        table.to_csv(f"{name}.csv", index=False)
    fit = "fit a.csv --target y --method relm --n-hidden 30 --standards first.csv second.csv"
    assert imrelm(f"{fit} --spectra auto").status == 0
    model = RELMRegressor(n_hidden=30, spectra="auto", random_state=0)
    model.fit(X, y, standards=(first, second))
    assert_allclose(load("a.imrelm").predict(X), model.predict(X), atol=1e-6)
    assert "Name its channels with --spectra" in imrelm(fit).err
    assert "takes no standards" in imrelm(f"{fit} --spectra auto --lags 0").err
    second.iloc[:, 1:].to_csv("second.csv", index=False)
    assert "second.csv is on another wavelength grid" in imrelm(f"{fit} --spectra auto").err


def test_standards_that_do_not_match_are_refused_or_warned_of():
    x, y = assayed(20)
    first, second = x[:8], elsewhere(x[:8])
    for standards, words in [
        ((first, second[:7]), "8 standards from the first instrument, and 7"),
        ((first[:3], second[:3]), "at least 4"),
        ((first, second[:, 1:]), "second instrument's standards: X has 59 features"),
        ((first, np.vstack([second[:7], x[0] * np.nan])), "Standard 8 lacks a spectrum"),
        (first, "a pair of tables"),
    ]:
        with pytest.raises(InputError, match=words):
            calibration().fit(x, y, standards=standards)
    with pytest.raises(InputError, match="Name its channels with spectra="):
        small(RELMRegressor).fit(x, y, standards=(first, second))
    with pytest.warns(DataWarning, match="not to be in the same order"):
        calibration().fit(x, y, standards=(first, second[::-1]))


@pytest.mark.parametrize("twice", [[], [0]], ids=["distinct rows", "one row twice"])
def test_the_penalty_of_a_calibration_is_the_likeliest(twice):
    (x, y), weight = measured(60), np.linspace(1, 2, 60)
    y, rows = y + np.random.default_rng(0).normal(0, 0.02, 60), [*range(60), *twice]
    model = small(RELMRegressor, spectra="auto", nodes="curved", n_hidden=100)
    model.fit(x[rows], y[rows], weight[rows])
    hidden = expit(model.encode(x) @ model.coefs_[0] + model.intercepts_[0])
    likeliest = BayesianRidge(hidden @ hidden.T, y[:, None], weight).alpha * weight.sum()
    assert model.history_[0]["alpha"] == pytest.approx(likeliest)
