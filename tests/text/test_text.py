"""Free text in guided models, from the fit to the file."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from remarks import SCRIPTS, babble, remarks

from imrelm import (
    DataWarning,
    GuidedELMClassifier,
    GuidedELMRegressor,
    IMRELMRegressor,
    RELMRegressor,
    SoftSensor,
    load,
    save,
    to_onnx,
)

SMALL = {"n_hidden": 20, "n_layers": 2, "random_state": 0}
pytestmark = pytest.mark.filterwarnings("ignore:There are values far outside")


def guided(**options):
    return GuidedELMRegressor(**SMALL | options)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def reported(model):
    return model.history_[model.n_layers_ - 1]["error"]


@pytest.fixture(scope="module")
def fitted():
    return guided().fit(*remarks(300))


@pytest.mark.parametrize("script", SCRIPTS)
def test_it_learns_the_words_of_any_script(script):
    model = guided().fit(*remarks(200, script=script))
    assert rmse(model, *remarks(200, 1, script)) < 0.5  # Without the text, 1.04.


def test_gaps_and_a_stock_phrase_have_effects_of_their_own():
    def table(seed):
        X, y = remarks(600, seed)
        X.loc[:299, "remark"], X.loc[300:399, "remark"] = "Nothing to report", None
        y[:400] = X["flow"][:400] + np.repeat([-2, 4], [300, 100])
        return X, y

    assert rmse(guided().fit(*table(0)), *table(1)) < 0.4


def test_many_classes_from_text_alone():
    def table(seed):
        X, _ = remarks(200, seed)
        part = np.random.default_rng(seed).choice(["valve", "motor", "gasket", "filter"], 200)
        return (X["remark"] + " " + part).to_frame(), part

    model = GuidedELMClassifier(**SMALL).fit(*table(0))
    assert model.partial_fit(*table(1)).score(*table(2)) > 0.97
    assert model.log_[-1]["learnt"] == 200


@pytest.mark.parametrize("kind", ["plain", "stock phrase", "copies", "groups", "ordered", "given"])
def test_text_that_tells_nothing_does_not_lower_the_reported_error(kind):
    """A read-out could learn each text, group or stretch by heart."""
    rng, rows = np.random.default_rng(0), np.arange(400)
    unit = rows // 4 if kind in ("copies", "groups", "ordered") else rows
    texts, y = babble(400)[unit], rng.normal(size=400)[unit]
    if kind == "stock phrase":
        texts[rng.random(400) < 0.6] = "Nothing to report"
    X = pd.DataFrame({"remark": texts, "flow": rng.normal(size=400)[unit]})
    if kind in ("groups", "ordered"):
        X["flow"], X["remark"] = rng.normal(size=400), texts + " " + rows.astype(str).astype(object)
    options = {"groups": {"groups": unit}, "given": {"X_val": X[300:], "y_val": y[300:]}}
    learnt = slice(300 if kind == "given" else None)
    model = guided(text=["remark"], ordered=kind == "ordered")
    model.fit(X[learnt], y[learnt], **options.get(kind, {}))
    assert reported(model) > 0.93 * y[-80 if kind in ("ordered", "given") else 0 :].std()
    new = pd.DataFrame({"remark": babble(400), "flow": 0.0})[-200:]
    low, high = model.predict_interval(new, coverage=0.9)
    assert np.mean(high - low) > 2.6  # 3.3 for a standard normal.


@pytest.mark.parametrize("ordered", [False, True])
def test_the_layers_do_not_trust_text_that_only_names_a_group_or_a_stretch(ordered):
    rng, unit = np.random.default_rng(0), np.arange(400) // 4
    texts = [f"{text} {row}" for row, text in enumerate(babble(400)[unit])]
    X = pd.DataFrame({"remark": texts, "flow": rng.normal(size=400)})
    y, groups = X["flow"] + rng.normal(size=100)[unit], None if ordered else unit
    model = guided(text="remark", ordered=ordered).fit(X, y, groups=groups)
    assert model.feature_importances_[0] < 0.25


def test_a_validation_fold_does_not_learn_from_later_rows():
    """A word that first appears in the last fifth cannot help to predict that fifth."""
    X, y = remarks(400)
    X.loc[:319, "remark"] = X["remark"][:320].str.replace("leaking|sealed", "seen", regex=True)
    y[:320] = X["flow"][:320] + np.random.default_rng(0).normal(1, 0.3, 320)
    assert reported(guided(ordered=True).fit(X, y)) > 0.9


def test_given_validation_rows_are_scored_by_their_own_text():
    X_val, y_val = remarks(100, 1)
    model = guided().fit(*remarks(200), X_val=X_val, y_val=y_val)
    assert reported(model) == pytest.approx(rmse(model, X_val, y_val), rel=1e-3)


def test_rows_beyond_the_sample(small_subsample, monkeypatch):
    monkeypatch.setattr("imrelm.methods.guided.method.GuidedMethod.sample_rows", lambda *_: 300)
    assert rmse(guided().fit(*remarks(700)), *remarks(200, 1)) < 0.5


def test_it_is_one_column_in_explanations_and_importances(fitted):
    X, _ = remarks(20, 1)
    base, contributions = fitted.explain(X)
    np.testing.assert_allclose(base + contributions.sum(axis=1), fitted.predict(X), atol=1e-6)
    effect = np.where(X["remark"].str.contains("leaking"), 1, -1)
    np.testing.assert_allclose(contributions[:, 1], effect, atol=0.4)
    np.testing.assert_allclose(fitted.feature_importances_, 0.5, atol=0.2)


def test_text_in_another_language_is_unfamiliar(fitted):
    novelty, column = fitted.check(remarks(20, 1, "Russian")[0].assign(flow=0.0))
    assert (novelty > 1).all()
    assert set(column) == {"remark"}


def test_new_texts_are_familiar_and_can_be_learnt():
    model, (X, y) = guided().fit(*remarks(200)), remarks(600, 1)
    assert (model.check(X).novelty > 1).mean() < 0.05
    y += 2 * X["remark"].str.contains("leaking")
    before = rmse(model, X[400:], y[400:])
    assert rmse(model.partial_fit(X[:400], y[:400]), X[400:], y[400:]) < before / 2


@pytest.mark.filterwarnings("ignore:Columns left out")
def test_a_stream_finds_its_text_in_the_warm_up():
    model, (X, y) = guided(), remarks(200)
    for rows in np.split(np.arange(200), [1, 4, 30]):
        model.partial_fit(X.iloc[rows], y[rows])
    assert rmse(model, *remarks(200, 1)) < 0.5


@pytest.mark.parametrize("rows", [2, 3, 8])
def test_a_named_column_with_few_rows(rows):
    X, y = remarks(rows)
    assert np.isfinite(guided(text="remark").fit(X, y).predict(X)).all()


def test_a_named_column_in_which_nothing_recurs_is_left_out():
    X = pd.DataFrame({"flow": [1.0, 2, 3, 4], "remark": ["ab", "cd", "ef", None]})
    with pytest.warns(DataWarning, match="'remark' .free text in which nothing recurs"):
        guided(text=[1]).fit(X, X["flow"])


def test_loaded_equals_saved_and_rare_words_are_not_in_the_vocabulary(tmp_path):
    X, y = remarks(2000)
    X.loc[7, "remark"] += " zebulon"
    model, new = guided(text=["remark"], n_layers=1).fit(X, y), remarks(50, 1)[0]
    new.loc[:2, "remark"] = None, "???", "LEAKINGG pump"
    save(model, tmp_path / "whole")
    save(model, tmp_path / "slim", updatable=False)
    np.testing.assert_array_equal(load(tmp_path / "slim").predict(new), model.predict(new))
    np.testing.assert_allclose(model.predict(new[2:3]), model.predict(new)[2:3])
    assert load(tmp_path / "whole").text == ("remark",)
    assert b"zebulon" in (tmp_path / "whole").read_bytes()
    assert b"zebulon" not in (tmp_path / "slim").read_bytes()


def test_a_soft_sensor(tmp_path):
    X, y = remarks(400)
    y[1:] += X["flow"].to_numpy()[:-1]
    sensor = SoftSensor(guided(), lags=2).fit(X[:300], y[:300])
    save(sensor, tmp_path / "sensor")
    answer = load(tmp_path / "sensor").step(X[300:])
    assert np.sqrt(np.mean((answer.prediction - y[300:]) ** 2)) < 0.6


def test_text_can_be_turned_off():
    X, y = remarks(100)
    with pytest.warns(DataWarning, match="like an identifier"):
        model = guided(text=None).fit(X, y)
    assert model.feature_importances_[1] == 0


def test_a_declared_category_is_read_only_if_named():
    X, y = remarks(200)
    X = X.astype({"remark": "category"})
    with pytest.warns(DataWarning, match="look like free text: 'remark'.*text="):
        assert reported(guided().fit(X, y)) > 0.9
    assert reported(guided(text=["remark"]).fit(X, y)) < 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [(["note"], "no input column"), (["flow"], "read as numbers"), (3, "text must be")],
)
def test_bad_names_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        guided(text=text).fit(*remarks(20))


@pytest.mark.parametrize("kind", [RELMRegressor, IMRELMRegressor])
def test_the_papers_estimators_say_that_they_read_no_text(kind):
    X, y = remarks(700)
    with pytest.warns(DataWarning, match="'remark' .free text, which only guided models read"):
        kind(n_hidden=10).fit(X, y)
    with pytest.raises(ValueError, match=r"Nothing is left.*only guided models"):
        kind(n_hidden=10).fit(X[["remark"]], y)
    X.loc[:600, "remark"] = "Nothing to report"
    with pytest.warns(DataWarning, match="Only guided models read free text.*GuidedELM"):
        kind(n_hidden=10).fit(X, y)


def test_onnx_refuses(fitted, tmp_path):
    with pytest.raises(ValueError, match="reads free text"):
        to_onnx(fitted, tmp_path / "model.onnx")


def test_the_commands(imrelm):
    X, y = remarks(200)
    X.assign(remark=X["remark"].str.replace(" ", ',\n"', n=1), y=y).to_csv("log.csv", index=False)
    fit = "fit log.csv --target y --n-hidden 20 --text remark"
    assert "Pass --method guided" in imrelm(fit).err
    result = imrelm(f"{fit} --method guided --n-layers 2 --json")
    assert result.json["error"] < 0.5
    assert result.json["columns"][1]["kind"] == "free text"
    assert "remark_contribution" in imrelm("predict log.imrelm log.csv --explain --check").out
    for command in "update log.imrelm log.csv", "report log.imrelm log.csv --out page.html":
        assert imrelm(command).status == 0


def test_opening_model_files_does_not_import_the_vectorisers():
    code = "import sys, imrelm.storage.file; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
