"""Kinds of fault that other ELM and ridge libraries have had."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import CLASSIFIERS, ESTIMATORS, REGRESSORS, data_for, outputs, small, smooth
from scipy.io import arff
from sklearn.datasets import make_blobs

from imrelm import DataWarning, RELMClassifier, RELMRegressor, SoftSensor
from imrelm.methods.guided import method, tree_inputs

classifiers = pytest.mark.parametrize("kind", CLASSIFIERS)
regressors = pytest.mark.parametrize("kind", REGRESSORS)
extrapolates = pytest.mark.filterwarnings("ignore:There are values far outside")
everyone = pytest.mark.parametrize("kind", ESTIMATORS)


@classifiers
def test_two_classes_get_two_probabilities(kind):
    X = np.arange(20)[:, None]
    model = small(kind).fit(X, X[:, 0] >= 10)
    chances = model.predict_proba(X)
    assert chances.shape == (20, 2)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(model.classes_[chances.argmax(axis=1)], model.predict(X))
    assert_array_equal(model.predict(X), X[:, 0] >= 10)


@classifiers
def test_probabilities_are_sure_only_with_reason(kind):
    X, y = make_blobs(180, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    assert small(kind).fit(X[:90], y[:90]).predict_proba(X[90:]).max(1).min() > 0.9
    shuffled = np.random.default_rng(0).permutation(y[:90])
    assert small(kind).fit(X[:90], shuffled).predict_proba(X[90:]).max(1).mean() < 0.45


@regressors
def test_units_do_not_matter(kind, monkeypatch):
    # Two parts of a guided model are in the user's units on purpose.
    monkeypatch.setattr(tree_inputs, "_MOST_PAIRS", 0)
    monkeypatch.setattr(method, "LINEAR", method.LINEAR[:1])
    X, y = smooth(80)
    raw = (X + 3) * [0.1, 20, 3e3, 5e5]
    expected = small(kind, dtype="float64").fit(X, y).predict(X) + 90
    assert_allclose(small(kind, dtype="float64").fit(raw, y + 90).predict(raw), expected, atol=1e-5)


@regressors
def test_an_even_function_is_learnt(kind):
    x, between = np.linspace(-1, 1, 100)[:, None], np.linspace(-0.95, 0.95, 37)[:, None]
    assert small(kind).fit(x, x[:, 0] ** 2).score(between, between[:, 0] ** 2) > 0.999


@regressors
@extrapolates
def test_no_spike_where_width_equals_rows(kind):
    (X, y), test = smooth(30, noise=0.5), smooth(500, seed=1, noise=0.5)
    errors = [1 - small(kind, n_hidden=width).fit(X, y).score(*test) for width in (10, 30, 100)]
    assert errors[1] < 1.3 * max(errors[0], errors[2]) and errors[1] < 1


@everyone
def test_a_row_of_weight_zero_is_not_there(kind):
    X, y = data_for(kind, 10)
    extreme = np.insert(X, 4, 1e9, axis=0), np.insert(y, 4, y[0] if kind in CLASSIFIERS else 1e9)
    with_it, without = small(kind).fit(*extreme, np.arange(11) != 4), small(kind).fit(X, y)
    assert_array_equal(with_it.encode(X), without.encode(X))
    assert [r["alpha"] for r in with_it.history_] == [r["alpha"] for r in without.history_]
    assert_allclose(outputs(with_it, X), outputs(without, X))


@regressors
@pytest.mark.parametrize("second", [0, 1])
def test_repeated_rows_without_a_penalty(kind, second):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(5, 20)), (2, 1)), np.tile(rng.normal(size=5), 2)
    y[5:] += second
    model = small(kind, alpha=0).fit(X, y)
    if second and kind._method == "guided":  # Its stack also has members that keep a penalty.
        assert model.score(X[:5], y[:5] + 0.5) > 0.7
    else:
        assert_allclose(model.predict(X[:5]), y[:5] + second / 2, atol=0.02)
    assert not any(np.isnan(record["error"]) for record in model.history_)


@regressors
def test_a_stuck_column_is_ignored_and_a_tiny_one_used(kind):
    signal = np.random.default_rng(0).normal(size=100)
    X = np.column_stack([np.full(100, 0.1), 1e-15 * signal])
    model = small(kind).fit(X, signal)
    assert model.score(X, signal) > 0.99
    with pytest.warns(DataWarning, match="new values in '1'"):
        assert_array_equal(model.predict(X * [2, 1]), model.predict(X))


@regressors
@pytest.mark.parametrize("rows", [1, 2, 20])
@extrapolates
@pytest.mark.filterwarnings("ignore:There are new values")
def test_constant_targets_and_inputs(kind, rows):
    X, y = smooth(rows)
    assert_allclose(small(kind).fit(X, np.full(rows, 7.3)).predict(X + 1), 7.3)
    for options in {}, {"alpha": 0}, {"standardize": False}:
        model = small(kind, **options).fit(np.full((rows, 4), 0.3), y)
        assert_allclose(model.predict(np.full((3, 4), 0.3)), y.mean(), atol=1e-5)


@classifiers
def test_a_class_with_one_row(kind):
    X, y = data_for(kind, 100)
    y[0] = 3
    model = small(kind).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all() and model.score(X, y) > 0.85


@regressors
@extrapolates
def test_an_extreme_input_gives_a_bounded_prediction(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 1)) + 1e-3 * rng.normal(size=(150, 6))  # As alike as a spectrum's.
    y = 1e3 * (X[:, 0] - X[:, 1])
    model = small(kind, n_hidden=100).fit(X, y)
    for far in 10, 1e300:
        predicted = model.predict(X + far * np.eye(6)[0])
        assert (np.abs(predicted - y.mean()) < 2 * np.ptp(y)).all()


def test_several_targets_are_matched_by_name():
    X, y = smooth(60)
    Y = pd.DataFrame({"u": y, "v": -y})
    model, swapped = small(RELMRegressor).fit(X, Y), Y[["v", "u"]].rename(columns=str.upper)
    assert model.score(X, swapped) == model.score(X, Y.to_numpy()) > 0.5
    with pytest.warns(DataWarning, match="Took 'v', 'w' by position"):
        model.score(X, swapped.set_axis(["v", "w"], axis=1))
    expected = small(RELMRegressor).fit(X, Y).partial_fit(X, Y).predict(X)
    assert_array_equal(model.partial_fit(X, swapped).predict(X), expected)


def test_score_takes_y_as_fit_does():
    X, y = smooth(60)
    X, y = pd.DataFrame(X), pd.Series(y)
    for labels in (y > 0).astype(object), pd.DataFrame({"p": y > 0, "q": (y > 1) * 1}):
        model = small(RELMClassifier).fit(X, labels)
        right = (model.predict(X) == labels.to_numpy()).reshape(60, -1).all(axis=1)
        assert model.score(X, labels) == right.mean()
        with pytest.warns(DataWarning, match="in another order"):
            model.score(X, labels[::-1])


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
def test_a_masked_value_is_a_gap(name):
    X, y = smooth(20)
    given = {"y": y, name: np.ma.masked_equal(np.arange(20), 7)}
    with pytest.raises(ValueError, match=f"{name} contains NaN in row 7"):
        small(RELMRegressor).fit(X, **given)


def test_nan_in_a_list_of_texts_is_no_class():
    with pytest.raises(ValueError, match="y holds nan in row 2"):
        small(RELMClassifier).fit(np.eye(3), ["a", "b", np.nan])


def test_texts_may_come_in_any_array():
    X, y = np.array([["1", "x"], ["2", "y"], ["4", "x"]]), np.array(["a", "b", "a"])
    model = small(RELMClassifier).fit(X.astype("T"), y.astype("T"))
    assert_array_equal(model.predict_proba(X), small(RELMClassifier).fit(X, y).predict_proba(X))
    masked = np.ma.masked_array(X, X == "2")
    assert_array_equal(model.encode(masked), model.encode(np.where(X == "2", None, X)))
    with pytest.raises(ValueError, match="list of records"):
        model.predict([{"1": 1, "2": "x"}])


def test_a_new_stream_refuses_text_labels_after_numbers():
    X, y = smooth(20)
    model = small(RELMClassifier).partial_fit(X, (y > 0) * 1)
    with pytest.raises(ValueError, match="text, and others numbers"):
        model.partial_fit(X, np.where(y > 0, "high", "low"))


def test_bytes_are_read_as_inputs_and_named_as_labels():
    rows = "".join(f"{i / 7},{'pq'[i % 2]},{'ab'[i % 2]}\n" for i in range(20))
    head = "@relation r\n@attribute x numeric\n@attribute c {p,q}\n@attribute y {a,b}\n@data\n"
    data = arff.loadarff(io.StringIO(head + rows))[0]
    for y in data["y"], pd.DataFrame(data)["y"]:
        with pytest.raises(ValueError, match=r"y holds bytes, such as b'a' in row 0\. Decode"):
            small(RELMClassifier).fit(data[["x", "c"]], y)
    labels = [label.decode() for label in data["y"]]
    for X in data[["x", "c"]], data["c"][:, None]:
        assert small(RELMClassifier).fit(X, labels).predict(X).tolist() == labels


@pytest.mark.parametrize(
    ("weight", "cause"),
    [(1e300, "overflow above 1e"), (1e-320, "weights add up to"), (10**400, "too large")],
    ids=["huge", "tiny", "whole"],
)
def test_weights_beyond_computing_are_named(weight, cause):
    with pytest.raises(ValueError, match=cause):
        small(RELMRegressor).fit(*smooth(20), [weight] * 20)


@everyone
@pytest.mark.parametrize("weight", [1e100, 1e-100])
def test_weights_at_the_limits_are_learnt(kind, weight):
    X, y = data_for(kind, 60)
    assert small(kind).fit(X, y, np.full(60, weight)).score(X, y) > 0.7


def test_score_checks_weights_as_fit_does():
    X, y = smooth(20)
    with pytest.raises(ValueError, match="sample_weight contains NaN in row 7"):
        small(RELMRegressor).fit(X, y).score(X, y, np.ma.masked_equal(np.arange(20), 7))


def test_a_sensor_takes_a_masked_result_as_missing():
    X, y = smooth(60)
    masked = np.ma.masked_greater(y, 1)
    one, other = (
        SoftSensor(small(RELMRegressor), lags=1).fit(X, given)
        for given in (masked, masked.filled(np.nan))
    )
    assert_array_equal(one.predict(X), other.predict(X))


def test_a_file_with_a_weight_beyond_computing_is_refused(imrelm):
    pd.DataFrame({"x": range(9), "y": np.arange(9) / 7, "w": 1e300}).to_csv("a.csv", index=False)
    assert "row 2 needs a weight of at most" in imrelm("fit a.csv --target y --weight w").err
