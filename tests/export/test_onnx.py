"""ONNX Runtime against `predict`."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import CLASSIFIERS, REGRESSORS, data_for, plant, small, smooth
from sklearn.pipeline import make_pipeline

from imrelm import (
    GuidedELMClassifier,
    GuidedELMRegressor,
    IMRELMClassifier,
    IMRELMRegressor,
    RELMClassifier,
    RELMRegressor,
    load,
    to_onnx,
)

TYPES = {"tensor(double)": np.float64, "tensor(float)": np.float32}
# These tests plant odd values, since the graph must treat them as `predict` does.
odd_values = pytest.mark.filterwarnings("ignore::imrelm.DataWarning")
# The methods differ in their layers and the tasks in their outputs, so not every pair is needed.
CASES = [
    (IMRELMClassifier, "float64"),
    (IMRELMRegressor, "float32"),
    (GuidedELMClassifier, "float32"),
    (GuidedELMRegressor, "float64"),
]


@pytest.fixture
def exported(tmp_path):
    def export(model):
        to_onnx(model, tmp_path / "m.onnx")
        onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
        return onnxruntime.InferenceSession(tmp_path / "m.onnx")

    return export


def run(session, X):
    feed = {}
    for wanted in session.get_inputs():
        values = np.asarray(X) if wanted.name == "X" else X[[wanted.name]]
        if wanted.type == "tensor(string)":
            values = np.where(values.isna(), "", values.astype(object).map(str)).astype(object)
        elif wanted.name == "day":
            values = (values - pd.Timestamp(0)) / pd.Timedelta(days=1)
        feed[wanted.name] = np.asarray(values, TYPES.get(wanted.type, object))
    return session.run(None, feed)


def assert_agrees(session, model, X, y):
    predicted, *others = run(session, X)
    atol = 1e-3 if model.dtype == "float32" else 1e-7
    assert predicted.shape == model.predict(X).shape
    if hasattr(model, "classes_"):
        assert_array_equal(predicted, model.predict(X))
        assert_allclose(others[0], model.predict_proba(X), atol=10 * atol)
    else:
        assert_allclose(predicted, model.predict(X), rtol=0, atol=atol * np.std(y))


@odd_values
@pytest.mark.parametrize(("kind", "dtype"), CASES)
def test_numbers_with_gaps_enter_as_one_matrix(kind, dtype, exported):
    (X, y), new = data_for(kind, 300), data_for(kind, 100, seed=1)[0]
    X[::9, 1], new[::7, 1], new[3, 0], new[4, 2] = np.nan, np.nan, np.nan, 50.0
    depth = {"n_layers": 4} if "n_layers" in kind().get_params() else {}
    model = small(kind, dtype=dtype, **depth).fit(X, y)
    session = exported(model)
    assert [(x.name, TYPES[x.type]) for x in session.get_inputs()] == [("X", np.dtype(dtype))]
    assert_agrees(session, model, new, y)


@odd_values
@pytest.mark.parametrize(
    ("kind", "dtype"), [(RELMRegressor, "float32"), (GuidedELMClassifier, "float64")]
)
def test_mixed_columns_enter_by_name(kind, dtype, exported):
    train, new = plant(), plant(80, seed=1)
    train.loc[::10, "line"] = None
    new.loc[:2, "line"] = ["west", None, "NORTH"]
    y = train["grade" if kind in CLASSIFIERS else "yield"]
    model = small(kind, dtype=dtype).fit(train.drop(columns=["grade", "yield"]), y)
    session = exported(model)
    assert [x.name for x in session.get_inputs()] == list(train.columns[1:6])
    assert_agrees(session, model, new, y)


@pytest.mark.parametrize("kind", [RELMClassifier, RELMRegressor, GuidedELMClassifier])
def test_several_targets(kind, exported):
    X, Y = smooth(100, 3)
    Y = Y * [1, 1000, 0.01] if kind in REGRESSORS else (Y > 0.5).astype(int)
    model = small(kind).fit(X, Y)
    assert_agrees(exported(model), model, X, Y[:, 2])


@pytest.mark.parametrize("labels", [[False, True], [3.0, 7.0], ["nein", "да"], [-1, 2**40]])
def test_labels_keep_their_type(labels, exported):
    X, y = smooth(100)
    model = small(RELMClassifier).fit(X, np.array(labels)[(y > 0).astype(int)])
    session = exported(model)
    assert run(session, X)[0].tolist() == model.predict(X).tolist()
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == labels


def test_categories_as_a_program_would_spell_them(exported):
    X = pd.DataFrame({"region": ["EU", "NA", "Na"] * 20, "code": pd.Categorical([0.0, 1.0] * 30)})
    y = (X["region"] == "NA") + 2 * X["code"].astype(float)
    model = small(RELMRegressor).fit(X, y)
    assert_agrees(exported(model), model, X, y)


@pytest.mark.parametrize(("x_shift", "y_shift"), [(1e7, 0), (0, 1e7)])
def test_float32_would_blur_a_column_far_from_zero(exported, x_shift, y_shift):
    X, y = smooth(60)
    X, y = X + x_shift, y + y_shift
    model = small(RELMRegressor, dtype="float32", activation="relu").fit(X, y)
    assert_agrees(exported(model), model, X, y)


def test_the_command_and_a_column_named_like_an_output(imrelm):
    frame = plant().rename(columns={"flow": "prediction"})
    frame.to_csv("plant.csv", index=False)
    imrelm("fit plant.csv --target yield --drop grade --n-hidden 30")
    assert "prediction_" in imrelm("export plant.imrelm plant.onnx").out
    session = onnxruntime.InferenceSession("plant.onnx")
    assert_agrees(session, load("plant.imrelm"), frame, frame["yield"])
    assert "replace an input" in imrelm("export plant.imrelm plant.imrelm").err


@pytest.mark.parametrize("columns", [["temperature", "flow"], ["temperature", "flow", "line"]])
def test_gap_marks_hold_in_python_and_in_the_graph(imrelm, exported, columns):
    frame = plant()[[*columns, "yield"]]
    frame.loc[::7, columns] = np.nan
    marked = frame.fillna({"temperature": -999, "flow": -999, "line": "Bad"})
    marked.to_csv("plant.csv", index=False)
    imrelm("fit plant.csv --target yield --n-hidden 30 --na -999 --na bad")
    model, X = load("plant.imrelm"), marked[columns]
    for given in X, X.to_numpy():
        assert_array_equal(model.predict(given), model.predict(frame))
    assert_agrees(exported(model), model, X, frame["yield"])
    with pytest.raises(ValueError, match="-999 in row 1, which marks a gap"):
        model.partial_fit(X[:2], [50, -999])


def test_gap_marks_hold_for_stored_dates_and_float32(imrelm, exported):
    x, days = np.arange(30, dtype="float32"), pd.date_range("2024-01-01", periods=30)
    frame = pd.DataFrame({"x": x, "day": days, "y": x})
    frame.loc[::7] = None
    marked = frame.fillna({"x": np.float32(-999.9), "day": pd.Timestamp("1899-12-30"), "y": 0})
    marked.to_parquet("a.parquet")
    imrelm("fit a.parquet --target y --n-hidden 9 --na -999.9 --na 30.12.1899")
    model = load("a.imrelm")
    assert_array_equal(model.predict(marked), model.predict(frame))
    assert_agrees(exported(model), model, marked[["x", "day"]], marked["y"])


def test_booleans_may_come_as_digits(exported):
    X, y = plant()[["temperature", "cleaned"]], plant()["yield"]
    model, digits = small(RELMRegressor).fit(X, y), X.astype({"cleaned": int})
    assert_array_equal(model.predict(digits), model.predict(X))
    assert_agrees(exported(model), model, digits, y)


def test_refusals_name_their_cause(tmp_path, monkeypatch):
    X, y = smooth(50)
    with pytest.raises(TypeError, match="not Pipeline"):
        to_onnx(make_pipeline(small(RELMRegressor)).fit(X, y), tmp_path / "m.onnx")
    with pytest.raises(ValueError, match="none of its columns"):
        to_onnx(small(RELMRegressor).fit(0 * X, y), tmp_path / "m.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[onnx\]"'):
        to_onnx(small(RELMRegressor).fit(X, y), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@odd_values
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_intervals_and_novelty_follow_the_usual_outputs(dtype, tmp_path):
    table, new = plant(500), plant(60, seed=1)
    y = table["yield"] + np.random.default_rng(5).normal(size=500) * (table["line"] == "east")
    model = small(RELMRegressor, dtype=dtype).fit(
        table[["temperature", "flow", "line", "cleaned"]], y
    )
    new.loc[:4, "temperature"], new.loc[5:9, "line"] = np.nan, "west"
    to_onnx(model, tmp_path / "m.onnx", interval=0.8, check=True)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    names = [output.name for output in session.get_outputs()]
    assert names == ["prediction", "low", "high", "novelty", "novelty_column"]
    _, low, high, novelty, column = run(session, new)
    assert np.ptp(high - low) > 0.5
    assert_allclose([low, high], model.predict_interval(new, 0.8), rtol=1e-4)
    assert_allclose(novelty, model.check(new).novelty, atol=1e-3)
    assert column[:10].tolist() == ["temperature"] * 5 + ["line"] * 5


def test_the_probabilities_of_a_rare_class(exported):
    X, y = smooth(2000)
    model = small(IMRELMClassifier).fit(X, y + np.random.default_rng(1).normal(size=2000) > 3.3)
    assert model._model.calibration.slopes is not None
    assert_allclose(run(exported(model), X)[1], model.predict_proba(X), atol=1e-9)
