"""The choice of the first layer's nodes."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose
from samples import outputs, small, smooth
from scipy.special import expit, logit
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from imrelm import IMRELMRegressor, RELMClassifier, RELMRegressor, load, save
from imrelm.settings import Settings
from imrelm.storage.file import read_model, write_model


def spectra(rows, seed=0):
    """Overlapping peaks, of which the faintest gives the target."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.arange(80) - np.arange(10, 80, 15)[:, None]) / 20) ** 2))
    amounts = rng.normal(size=(rows, 5))
    X = amounts * [1, 1, 0.02, 1, 1] @ peaks + rng.normal(0, 1e-4, (rows, 80))
    return X, amounts[:, 2]


def series(rows, seed):
    """Inputs that wander, and a slow disturbance that curves can mistake for their effect."""
    rng = np.random.default_rng(seed)
    walks = rng.normal(size=(rows, 5)).cumsum(axis=0) / np.sqrt(rows)
    X = walks[:, :4] + rng.normal(0, 0.1, (rows, 4))
    return X, X.sum(axis=1) + 0.2 * np.sin(np.arange(rows) / 15)


def over_ridge(model, X, y, cut):
    peer = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 3, 19)))
    ours, theirs = (rmse(y[cut:], m.fit(X[:cut], y[:cut]).predict(X[cut:])) for m in (model, peer))
    return ours / theirs


@pytest.mark.parametrize(
    ("nodes", "activation"), [(50, "sigmoid"), (200, "sigmoid"), (50, "tanh"), (200, "relu")]
)
def test_spectra_are_as_safe_as_with_ridge(nodes, activation):
    model = small(RELMRegressor, n_hidden=nodes, activation=activation)
    assert over_ridge(model, *spectra(340), 40) < 1.15


@pytest.mark.filterwarnings("ignore:There are values far outside")  # The inputs wander.
def test_series_are_as_safe_as_with_ridge():
    model = small(IMRELMRegressor, ordered=True)
    assert np.median([over_ridge(model, *series(600, seed), 400) for seed in range(5)]) < 1.1


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("beyond_subsample", [False, True])
def test_curves_are_kept_where_they_help(ordered, beyond_subsample, request):
    if beyond_subsample:
        request.getfixturevalue("small_subsample")
    X, Y = smooth(700, 2)
    assert over_ridge(small(RELMRegressor, n_hidden=80, ordered=ordered), X, Y[:, 1], 500) < 0.7


def test_linear_nodes_keep_the_forward_pass_and_files_and_updates(tmp_path):
    X, y = spectra(90)
    model = small(IMRELMRegressor, n_hidden=100, n_layers=2).fit(X[:40], y[:40])
    save(model, tmp_path / "m")
    model = load(tmp_path / "m").partial_fit(X[40:], y[40:])
    (W, V, beta), (b, c, intercept), limit = model.coefs_, model.intercepts_, logit(0.95)
    assert W.shape == (80, 100) and np.abs(W).max() < 0.01
    h = expit(np.clip(expit(model.encode(X) @ W + b) @ V + c, -limit, limit))
    assert_allclose((h @ beta + intercept)[:, 0], model.predict(X), atol=1e-7)
    beta, intercept = reference.ridge(h, y[:, None], model.history_[1]["alpha"])
    assert_allclose((h @ beta + intercept)[:, 0], model.predict(X), atol=1e-4)


def digits():
    X, y = load_digits(return_X_y=True)
    return X[:300], y[:300]


@pytest.mark.filterwarnings("ignore:There are values far outside")
@pytest.mark.parametrize(
    ("kind", "data", "options", "nodes"),
    [
        (IMRELMRegressor, lambda: smooth(100), {}, "curved"),
        (IMRELMRegressor, lambda: spectra(60), {}, "linear"),
        (IMRELMRegressor, lambda: series(300, 0), {"ordered": True}, "linear"),
        (RELMClassifier, digits, {"n_hidden": 100}, "differences"),
        (RELMClassifier, digits, {"alpha": 1.0}, "curved"),
    ],
)
def test_asking_for_the_chosen_nodes_gives_the_same_model(kind, data, options, nodes):
    X, y = data()
    chosen = small(kind, **options).fit(X, y)
    assert chosen.nodes_ == nodes
    asked = small(kind, nodes=nodes, **options).fit(X, y)
    assert_allclose(outputs(asked, X), outputs(chosen, X), atol=1e-9)


@pytest.mark.parametrize("nodes", ["uniform", "curved", "soft", "linear", "differences"])
def test_each_kind_learns_and_is_kept_in_the_file(nodes, tmp_path):
    X, y = smooth(150)
    model = small(IMRELMRegressor, nodes=nodes, n_layers=2, dtype="float32").fit(X, y)
    save(model, tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert loaded.nodes == loaded.nodes_ == nodes
    assert loaded.score(X, y) == model.score(X, y) > 0.8


def test_differences_lie_in_the_span_of_the_rows_even_if_most_are_alike():
    X, y = np.zeros((600, 6)), np.arange(600.0) < 30
    X[:30, :2] = np.linspace(1, 2, 30)[:, None]
    model = small(RELMClassifier, nodes="differences", standardize=False).fit(X, y)
    weights = model.coefs_[0]
    assert weights[0].any() and not weights[2:].any()
    assert_allclose(weights[0], weights[1])
    assert model.score(X, y) == 1


def test_the_commands_say_which_nodes(imrelm):
    X, y = spectra(60)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("s.csv", index=False)
    assert (
        "First layer: linear nodes"
        in imrelm("fit s.csv --target y --method relm --n-hidden 40").err
    )
    assert "First layer: linear nodes" in imrelm("inspect s.imrelm").out
    fitted = imrelm("fit s.csv --target y --method relm --n-hidden 40 --nodes uniform --json")
    assert json.loads(fitted.out)["nodes"] == "uniform"
    assert "--nodes is for" in imrelm("fit s.csv --target y --method guided --nodes soft").err


def as_format_2(path):
    """Return the file's model without the fields that format 2 lacks."""
    model = read_model(path)
    fields = vars(model.settings).items()
    settings = Settings(**{k: v for k, v in fields if k not in ("nodes", "tries_differences")})
    return replace(model, settings=settings, network=replace(model.network, drawn=None))


@pytest.mark.parametrize("activation", ["sigmoid", "relu"])
@pytest.mark.parametrize("nodes", ["curved", "soft", "linear"])
def test_an_old_file_tells_its_nodes(nodes, activation, tmp_path):
    save(small(RELMRegressor, nodes=nodes, activation=activation).fit(*smooth(50)), tmp_path / "m")
    write_model(as_format_2(tmp_path / "m"), tmp_path / "m")
    assert load(tmp_path / "m").nodes_ == nodes


def test_an_old_stream_is_not_refitted_with_differences(tmp_path):
    X, y = digits()
    new = small(RELMClassifier, n_hidden=100).partial_fit(X[:100], y[:100])
    save(new, tmp_path / "m")
    write_model(as_format_2(tmp_path / "m"), tmp_path / "m")
    assert new.partial_fit(X[100:], y[100:]).nodes_ == "differences"
    assert load(tmp_path / "m").partial_fit(X[100:], y[100:]).nodes_ != "differences"
