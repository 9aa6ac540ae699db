"""Spectra: finding the channels, treating them, and taking them everywhere that a model goes."""

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import CLASSIFIERS, outputs, small
from scipy.linalg import null_space
from scipy.signal import savgol_filter
from sklearn.linear_model import Ridge

from imrelm import (
    GuidedELMClassifier,
    GuidedELMRegressor,
    RELMRegressor,
    SoftSensor,
    load,
    save,
    to_onnx,
)
from imrelm.data.cells import Cells, Schema
from imrelm.errors import InputError
from imrelm.linalg.ridge import BayesianRidge
from imrelm.spectra import selection as spectra
from imrelm.spectra.channels import check_wavelengths, find_channels
from imrelm.spectra.treatments import Spectrum

GRID = np.arange(1100, 1220, 2)
# These targets have no noise, so the curvature at an extreme one stands out.
pytestmark = pytest.mark.filterwarnings("ignore:(There are values far outside|The reference of)")


def measured(rows=50, seed=0, scatter=0.3):
    """Three peaks under scatter and a baseline. The target is the share of the one at 1136."""
    rng, place = np.random.default_rng(seed), np.linspace(0, 1, len(GRID))
    shares = rng.dirichlet([8, 8, 8], rows)
    x = shares @ np.exp(-(((place - np.array([[0.3], [0.55], [0.8]])) / 0.06) ** 2))
    x = x * rng.lognormal(0, scatter, (rows, 1)) + rng.normal(1, 0.2, (rows, 1))
    return x + rng.normal(0, 1e-3, x.shape), shares[:, 0]


def schema_of(names, **more):
    return Schema(tuple(names), ("number",) * len(names), True, **more)


def channels(asked, names=None):
    """Return what is found, with a column of temperatures on each side of the spectrum."""
    beside = np.random.default_rng(1).normal(20, 2, (50, 1))
    x = np.hstack([beside, measured()[0], beside[::-1]])
    schema = Schema.of_array(62) if names is None else schema_of(["T1", *names, "T2"])
    return find_channels(asked, schema, Cells.of_numbers(x))[0].tolist()


@pytest.mark.parametrize("form", ["{}", "{}.5", "{},5", "wl{}", "{} cm-1", "nir2_{}", "scan[{}]"])
def test_channels_are_found_by_any_usual_name(form):
    assert channels("auto", map(form.format, GRID)) == list(range(1, 61))
    assert channels("auto", map(form.format, GRID[::-1])) == list(range(60, 0, -1))


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("{:,.0f}".format, 1),
        ("{:,.1f} cm-1".format, 10.25),
        (lambda w: f"{w:,.1f}".translate({44: ".", 46: ","}), 1),
        (lambda w: f"{w:,.0f}".replace(",", "."), 1),
        (lambda w: f"{w:,.0f}".replace(",", " "), 1),
        (lambda w: f"wl{w:,.0f}".replace(",", "'"), 1),
        (lambda w: f"{w:.3f}".replace(".", ","), 0.001),
        ("{:g}".format, 0.001),
        (lambda w: f"Pixel {w / 2 - 474:g} ({w:g} nm)", 1),
        (lambda w: f"{w:g} nm, channel {535 - w / 2:g}", 1),
    ],
)
def test_wavelengths_are_read_among_separators_and_counts(name, scale):
    grid, cells = (GRID - 150) * scale, Cells.of_numbers(measured()[0])
    names = [name(w) for w in grid]
    columns, wavelengths = find_channels("auto", schema_of(names), cells)
    assert_array_equal(columns, range(60))
    assert_allclose(wavelengths, grid)
    for ends in (names[20], names[30]), (grid[20] - 1e-9, grid[30] + 1e-9):
        some = find_channels("{}:{}".format(*ends), schema_of(names), cells)[0]
        assert_array_equal(some, range(20, 31))


def test_two_numbered_spectra_stay_apart():
    names = [f"nir{1 + (w > 1170)}_{w}" for w in GRID]
    assert channels("auto", names) == list(range(1, 37))


def test_channels_match_by_wavelength_however_it_is_spelt():
    x, y = measured(20)
    model = small(RELMRegressor, spectra="auto").fit(pd.DataFrame(x, columns=GRID), y)
    for form in "{:.1f}", "{:,}":
        other = pd.DataFrame(x[:, ::-1], columns=map(form.format, GRID[::-1]))
        assert_allclose(model.predict(other), model.predict(x))
    with pytest.raises(InputError, match="without one at 1104,"):
        model.predict(pd.DataFrame(x, columns=GRID + 0.5 * (GRID == 1104)))


def test_channels_may_be_negative_or_in_metres():
    for names in map(str, GRID - 1150), (f"{w * 1e-9:.3e}" for w in GRID - 150):
        assert channels("auto", names) == list(range(1, 61))
    assert channels("-4:2", map(str, GRID - 1150)) == [24, 25, 26, 27]


def test_channels_are_found_without_names_or_are_given():
    names, some = [f"wl{w}" for w in GRID], [3, 4, 5, 6]
    assert channels("auto") == list(range(1, 61))
    assert channels("4:7") == channels((3, 4, 5, 6)) == some
    for asked in "wl1104:wl1110", "wl1110 : wl1104", "1103:1111", tuple(names[2:6]), tuple(some):
        assert channels(asked, names) == some
    assert channels(tuple(i in some for i in range(62)), names) == some
    assert channels((1104, 1106, 1108, 1110), map(str, GRID)) == some


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ("all", "FIRST:LAST"),
        ("T1:wl9", "'T1:wl9'"),
        ("1100:1102", "at least 3"),
        (("wl1100", "wl1"), "lists 'wl1'"),
        ((1, 2, 62), "from 0 to 61"),
        ((1, 2, 3, 3), "each named once"),
    ],
)
def test_channels_that_are_not_there_are_refused(asked, words):
    with pytest.raises(InputError, match=words):
        channels(asked, [f"wl{w}" for w in GRID])


@pytest.mark.parametrize("width", [4, 30])
def test_numbered_sensors_are_no_spectrum(width):
    x = np.random.default_rng(0).normal(size=(40, width))
    for X in x, pd.DataFrame(x).add_prefix("sensor"):
        with pytest.raises(InputError, match="Found no spectrum"):
            small(RELMRegressor, spectra="auto").fit(X, x[:, 0])


@pytest.mark.parametrize("other", [GRID + 1, np.arange(1100, 1219), GRID[1:], [*GRID, 1220]])
def test_another_grid_is_refused(other):
    names = tuple(f"wl{w}" for w in GRID)
    schema = schema_of(names, channels=names)
    check_wavelengths(schema, ["id", *names[::-1]], "new.csv", ())
    with pytest.raises(InputError, match=r"another wavelength grid.*60 channels from 'wl1100'"):
        check_wavelengths(schema, [f"WL{w}" for w in other], "new.csv", ())


def test_a_soft_sensor_knows_its_channels():
    x, y = measured(20)
    X = pd.DataFrame(x, columns=[f"wl{w}" for w in GRID])
    model = SoftSensor(small(RELMRegressor, spectra="auto"), lags=0).fit(X, y)
    assert model._model.schema.channels == tuple(X.columns)


def test_a_sensors_windows_are_no_spectrum():
    X = pd.DataFrame({"flow": np.sin(np.arange(19) / 9)})
    with pytest.raises(InputError, match="Found no spectrum among 'flow':"):
        SoftSensor(small(RELMRegressor, spectra="auto"), lags=1000).fit(X, X["flow"].to_numpy())


@pytest.mark.parametrize("flags", ["", "--lags 0"])
def test_a_finer_grid_is_refused_at_prediction(imrelm, flags):
    x, y = measured(20)
    table = pd.DataFrame(x, columns=GRID).assign(y=y)
    table.to_csv("old.csv", index=False)
    finer = table.join(pd.DataFrame(x, columns=GRID + 1))
    finer.to_csv("finer.csv", index=False)
    imrelm(f"fit old.csv --target y --spectra auto --drop 1100 --method relm --n-hidden 9 {flags}")
    assert imrelm("predict old.imrelm old.csv").status == 0
    assert "another wavelength grid" in imrelm("predict old.imrelm finer.csv").err
    with pytest.raises(InputError, match="another wavelength grid"):
        load("old.imrelm").predict(finer.rename(columns=str))
    fit = f"fit old.csv --target y --spectra auto --drop 1100 --method relm --n-hidden 9 {flags}"
    assert imrelm(f"{fit} --validation old.csv").status == 0
    assert "another wavelength grid" in imrelm(f"{fit} --validation finer.csv").err


def test_a_finer_grid_is_refused_for_validation_and_in_dask():
    x, y = measured(20)
    X, model = pd.DataFrame(x, columns=GRID).add_prefix("wl"), small(RELMRegressor, spectra="auto")
    finer = X.assign(wl1101=x[:, 0])
    with pytest.raises(InputError, match="another wavelength grid"):
        model.fit(X, y, X_val=finer, y_val=y)
    with pytest.raises(InputError, match="another wavelength grid"):
        model.fit(X, y, X_val=X, y_val=y).predict(dd.from_pandas(finer, 1)).compute()


def test_treatments_equal_scipy_and_do_not_cross_a_cut_out_band():
    x = measured()[0]
    for each in spectra._treatments(GRID):
        z = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) if each.snv else x
        z = savgol_filter(z, len(each.taps), 2, each.order) if each.order else z
        assert_allclose(each(x, len(GRID)), z[:, each.centres], atol=1e-12)
    cut = list(spectra._treatments(GRID + 40 * (GRID >= 1160)))
    assert {each.order for each in cut} == {0, 1, 2}
    assert all((np.abs(each.centres - 29.5) > len(each.taps) // 2).all() for each in cut)


def test_bayesian_ridge_equals_scikit_learns_at_the_likeliest_penalty():
    (x, y), weight = measured(30), np.linspace(1, 2, 25) / 37.5
    gram = x @ x[:25].T
    ridge = BayesianRidge(gram[:25], y[:25, None], weight)
    peer = Ridge(ridge.alpha).fit(x[:25], y[:25], weight)
    assert_allclose(ridge(gram[25:])[:, 0], peer.predict(x[25:]), rtol=1e-6)

    contrasts = null_space(np.ones((1, 25)))  # They leave out the intercept.

    def deviance(alpha):
        covariance = contrasts.T @ (gram[:25] / alpha + np.diag(1 / weight)) @ contrasts
        fit = y[:25] @ contrasts @ np.linalg.solve(covariance, y[:25] @ contrasts)
        return 24 * np.log(fit) + np.linalg.slogdet(covariance)[1]

    assert deviance(ridge.alpha) < min(deviance(ridge.alpha * 2), deviance(ridge.alpha / 2))


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_gaps_are_filled_by_interpolation(share):
    x, places = measured(8)[0], np.arange(len(GRID))
    usual, gaps = x[0], np.random.default_rng(0).random(x.shape) < share
    gaps[0], gaps[1:, 7] = True, False
    expected = [
        np.interp(places, places[~own], (row - usual)[~own]) + usual
        for row, own in zip(x[1:], gaps[1:], strict=True)
    ]
    interpolated = Spectrum(places, GRID, usual, ()).interpolated(np.where(gaps, np.nan, x))
    assert_allclose(interpolated, [usual, *expected], atol=1e-8)


@pytest.mark.parametrize("kind", [GuidedELMClassifier, RELMRegressor])
def test_a_model_of_spectra_is_updated_saved_and_exported(kind, tmp_path):
    X, y = measured(90)
    X[::7, 20], X[3, :5] = np.nan, np.nan
    y = y > np.median(y) if kind in CLASSIFIERS else y
    model = small(kind, spectra="auto").fit(X[:60], y[:60]).partial_fit(X[60:70], y[60:70])
    assert model.score(X[70:], y[70:]) >= 0.85
    save(model, tmp_path / "m")
    assert_array_equal(outputs(load(tmp_path / "m"), X), outputs(model, X))
    to_onnx(model, tmp_path / "m.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": X})[-1]
    assert_allclose(found, getattr(model, "predict_proba", model.predict)(X), atol=1e-6)


def test_treatment_undoes_scatter_and_other_columns_stay_as_they_are():
    x, y = measured(100)
    X = pd.DataFrame(x, columns=GRID).assign(line=["a", "b"] * 50, heat=np.sin(np.arange(100)))
    y = y + 0.1 * (X["line"] == "a")
    plain, model = (
        small(GuidedELMRegressor, spectra=asked, max_layers=1).fit(X[:50], y[:50])
        for asked in (None, "auto")
    )
    assert 1 - model.score(X[50:], y[50:]) < 0.5 * (1 - plain.score(X[50:], y[50:]))
    assert_array_equal(model.encode(X)[:, [0, -2, -1]], plain.encode(X)[:, -3:])
    base, contributions = model.explain(X[:3])
    assert_allclose(base + contributions.sum(axis=1), model.predict(X[:3]))


def test_owners_are_the_channels_behind_the_numbers_in_any_order():
    x, y = measured()
    X = pd.DataFrame(x, columns=GRID).assign(dead=0.0).rename(columns={"dead": 1220})
    shuffled = X[np.random.default_rng(0).permutation(X.columns)]
    first, second = (small(RELMRegressor, spectra="auto").fit(each, y) for each in (X, shuffled))
    assert_allclose(first.predict(X), second.predict(X), atol=1e-9)
    spiked = shuffled[:1].copy()
    spiked[1130] += 0.01
    moved = np.abs(second.encode(spiked) - second.encode(shuffled[:1]))[0]
    assert abs(shuffled.columns[second._model.encoder.owners[moved.argmax()]] - 1130) <= 18


def test_few_samples_do_not_make_clean_spectra_novel():
    rng, place = np.random.default_rng(0), np.linspace(0, 1, 200)
    X = rng.normal(size=(220, 3)) @ np.sin(np.outer([2, 5, 9], place))
    X += rng.normal(0, 0.05, X.shape)
    model = small(RELMRegressor, spectra="auto").fit(X[:20], X[:20, 0])
    assert (model.check(X[20:]).novelty > 1).mean() < 0.1
    assert (model.check(X[20:] + np.sin(40 * place)).novelty > 1).all()


def test_scans_of_one_sample_are_warned_of():
    (x, y), model = measured(20), small(RELMRegressor, spectra="auto")
    X = np.tile(x, (3, 1)) + np.random.default_rng(0).normal(0, 1e-3, (60, len(GRID)))
    model.fit(x, y).fit(X, np.tile(y, 3), groups=np.arange(60) % 20)
    with pytest.warns(UserWarning, match="scans of one sample"):
        model.fit(X, np.tile(y, 3))


def test_a_stream_may_start_with_one_spectrum():
    X, y = measured(80)
    model = small(RELMRegressor, spectra="auto")
    for rows in slice(1), slice(1, 4), slice(4, 60):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X[60:], y[60:]) > 0.9
