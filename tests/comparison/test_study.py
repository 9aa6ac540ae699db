import csv
import io
import json
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import classes, plant, smooth
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from imrelm import IMRELMRegressor, RELMClassifier
from imrelm.comparison.study import compare
from imrelm.data.encoder import Encoder
from imrelm.errors import InputError
from imrelm.textbook import ELMClassifier

RMSE = "neg_root_mean_squared_error"


def sizes(study):
    return [(result["method"], result["n_hidden"], result["n_layers"]) for result in study.results]


@pytest.fixture(scope="module")
def study():
    models = ["elm", "textbook-relm", "telm", "mrelm", "imrelm", "ridge"]
    return compare(*smooth(60), models, n_hidden=[8, 4], n_layers=[1, 3, "auto"], folds=2)


def test_each_model_takes_the_sizes_that_it_can(study):
    depths = {"elm": [1], "textbook-relm": [1], "telm": [2], "mrelm": [1, 3]}
    depths["imrelm"] = [1, 3, "auto"]
    expected = [(name, w, d) for name, own in depths.items() for w in (8, 4) for d in own]
    assert sizes(study) == [*expected, ("ridge", None, None)]
    folds = dict(zip(sizes(study), (result["folds"] for result in study.results), strict=True))
    assert folds["mrelm", 8, 1] == folds["textbook-relm", 8, 1] != folds["elm", 8, 1]


def test_repeats_equal_cross_validation_with_each_seed():
    X, y = smooth(60)
    models = ["imrelm", IMRELMRegressor(n_hidden=10), make_pipeline(ExtraTreesRegressor(2))]
    named, given, trees = compare(X, y, models, n_hidden=10, repeats=2, folds=2).results
    for result, kind, size in (
        (named, IMRELMRegressor, {"n_hidden": 10}),
        (trees, ExtraTreesRegressor, {"n_estimators": 2}),
    ):
        expected = []
        for seed in 0, 1:
            cv, model = KFold(2, shuffle=True, random_state=seed), kind(random_state=seed, **size)
            expected += [*-cross_val_score(model, X, y, cv=cv, scoring=RMSE)]
        assert result["folds"] == pytest.approx(expected)
        assert result["error"] == pytest.approx(np.mean(expected))
        assert result["spread"] == pytest.approx(np.std(expected, ddof=1))
    assert (given["folds"], given["depth"]) == (pytest.approx(named["folds"]), named["depth"])


def test_published_models_get_the_encoded_inputs():
    frame = plant(60)
    X, y, expected = frame[["temperature", "flow", "line"]], frame["grade"], []
    for train, test in StratifiedKFold(2, shuffle=True, random_state=0).split(X, y):
        encode = RELMClassifier(n_hidden=2).fit(X.iloc[train], y[train]).encode
        model = ELMClassifier(n_hidden=6, n_layers=3, alpha=0.1, random_state=0)
        model.fit(encode(X.iloc[train]), y[train])
        expected.append(model.score(encode(X.iloc[test]), y[test]))
    (result,) = compare(X, y, "MRELM", n_hidden=6, alpha=0.1, folds=2).results
    assert result["folds"] == pytest.approx(expected)
    assert result["error"] == pytest.approx(1 - np.mean(expected))


def test_a_chosen_penalty_rescues_a_layer_as_wide_as_the_rows_are_many():
    X, y = smooth(80, noise=0.5)
    elm, relm = compare(X, 1e3 + 5 * y, ["elm", "textbook-relm"], n_hidden=40, folds=2).results
    assert relm["error"] < 5 * y.std() < elm["error"]


def test_p_is_the_paired_t_test_with_its_variance_widened():
    X, y = smooth(60)
    best, other = compare(X, y, [Ridge(), Ridge(50)], repeats=4, folds=3).results
    plain = stats.ttest_rel(other["folds"], best["folds"])
    corrected = plain.statistic * np.sqrt((1 / 12) / (1 / 12 + 20 / 40))
    assert (best["p_value"], other["method"]) == (None, "Ridge 2")
    assert other["p_value"] == pytest.approx(2 * stats.t.sf(corrected, 11))
    assert compare(X, y, [Ridge(), Ridge()], folds=2).results[1]["p_value"] == 1


def test_repeating_the_same_splits_adds_no_evidence():
    once, thrice = (
        compare(*smooth(40), [Ridge(), Ridge(50)], ordered=True, folds=3, repeats=n).results[1]
        for n in (1, 3)
    )
    assert thrice["p_value"] == pytest.approx(once["p_value"])


def test_repeats_deal_whole_groups_anew():
    (X, y), groups = smooth(48), np.arange(48) // 4
    (result,) = compare(X, y, Ridge(), groups=groups, folds=2, repeats=2).results
    assert np.abs(np.subtract.outer(result["folds"][:2], result["folds"][2:])).min() > 1e-6
    # A tree that had seen a row's group would have no error.
    study = compare(X[groups], y[groups], ExtraTreesRegressor(1), groups=groups, repeats=2)
    assert min(study.best["folds"]) > 0.01


def test_train_seconds_leave_out_encoding_and_predicting(monkeypatch):
    now, encode = [0.0], Encoder.__call__

    def slow(*arguments):
        now[0] += 1
        return encode(*arguments)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Encoder, "__call__", slow)
    for result in compare(*smooth(30), "mrelm,relm,ridge", n_hidden=5, folds=2).results:
        assert result["train_seconds"] == 0 < result["seconds"]


def test_a_loss_trains_the_trees_and_scores_all():
    X = smooth(100)[0]
    y = np.random.default_rng(0).poisson(np.exp(X[:, 0]))
    study = compare(X, y, ["HistGradientBoosting", "elm"], n_hidden=8, loss="poisson", folds=2)
    trees, cv = (
        HistGradientBoostingRegressor(loss="poisson"),
        KFold(2, shuffle=True, random_state=0),
    )
    expected = -cross_val_score(trees, X, y, cv=cv, scoring="neg_mean_poisson_deviance")
    assert study.results[0]["folds"] == pytest.approx(expected, rel=1e-4)
    assert np.isfinite(study.results[1]["error"]) and "Poisson deviance" in str(study)


@pytest.mark.parametrize(
    ("y", "model", "task"),
    [
        (classes(30)[1], "elm", "classification"),
        (classes(30)[1], DummyRegressor(), "regression"),
        (np.arange(30), "elm", "regression"),
        (np.arange(30) % 25, DummyClassifier(), "classification"),
        (smooth(30, 2)[1], "elm", "regression"),
        (smooth(30, 2)[1] > 0, "elm", "multilabel"),
    ],
)
def test_the_task_follows_the_estimators_or_the_targets(y, model, task):
    assert compare(smooth(30)[0], y, [model], n_hidden=4, folds=2).task == task


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"models": ["elmm"]}, "no model 'elmm'.*'textbook-relm'"),
        ({"models": []}, "empty"),
        ({"models": [Ridge]}, "instance"),
        ({"models": [LinearRegression(), LogisticRegression()]}, "one task"),
        ({"n_hidden": [10, 0]}, "width must be"),
        ({"n_hidden": 0, "models": [Ridge()]}, "width must be"),
        ({"n_layers": 1.5}, "n_layers must be"),
        ({"repeats": 0}, "repeats must be"),
        ({"folds": 20}, r"Lower folds\.$"),
        ({"ordered": True, "groups": np.arange(30)}, r"either groups or ordered\.$"),
    ],
)
def test_bad_requests(given, message):
    with pytest.raises(ValueError, match=message):
        compare(*smooth(30), **given)


def test_too_few_targets_are_refused_before_an_estimator_sees_them():
    X, y = smooth(30)
    with pytest.raises(InputError, match="X has 30 rows"):
        compare(X, y[1:], [Ridge()])


def test_every_form_holds_the_results(study):
    assert json.loads(study.to_json())["results"] == study.results
    lines = pd.read_csv(io.StringIO(study.to_csv()))
    assert [*lines["error"]] == pytest.approx([result["error"] for result in study.results])
    text = str(study).splitlines()[1 : len(study.results) + 1]
    latex = study.to_latex().split("midrule\n")[1].splitlines()
    for result, line, row in zip(study.results, text, latex, strict=False):
        error = line.split()[-4]
        assert float(error) == pytest.approx(result["error"], abs=0.05)
        assert rf"{error} $\pm$" in row and row.count("&") == 5
        assert ("best" in line) == (r"\textbf" in row) == (result is study.best)


def test_names_stay_text(study):
    name = "=[a_b] & 5% $\\input{x}$\x1b\n"
    odd = replace(study, results=[study.best | {"method": name}])
    assert [*csv.reader(io.StringIO(odd.to_csv()))][1][0] == f"'{name}"
    assert r"={[}a\_b] \& 5\% \$\textbackslash{}input\{x\}\$\textbackslash{}x1b " in odd.to_latex()
    assert "\x1b" not in str(odd)
    odd.plot(Figure()).savefig(io.BytesIO(), dpi=20)


def test_the_plot_slices_through_each_best_result(study):
    deep = [result for result in study.results if result["method"] == "mrelm"]
    part = replace(study, results=deep)
    errors = {(result["n_hidden"], result["n_layers"]): result["error"] for result in deep}
    by_width, by_depth = (ax.lines[0].get_xydata().tolist() for ax in part.plot(Figure()).axes)
    assert by_width == [[width, errors[width, part.best["n_layers"]]] for width in (4, 8)]
    assert by_depth == [[depth, errors[part.best["n_hidden"], depth]] for depth in (1, 3)]


def test_the_command_gives_what_python_does(imrelm, tmp_path):
    frame = plant(60).drop(columns=["yield", "batch"])
    frame.to_csv("plant.csv", index=False)
    command = "compare plant.csv --target grade --models melm,relm --n-hidden 5,9 --folds 2"
    found = imrelm(f"{command} --repeats 2 --format json --plot errors.svg").json
    X, y = frame.drop(columns="grade"), frame["grade"]
    expected = compare(X, y, ["melm", "relm"], n_hidden=[5, 9], folds=2, repeats=2)
    for ours, theirs in zip(found["results"], expected.results, strict=True):
        assert ours["folds"] == theirs["folds"] and ours["p_value"] == theirs["p_value"]
    assert "melm" in (tmp_path / "errors.svg").read_text("utf-8")
    for form, start in ("text", "Method"), ("csv", "method,"), ("latex", r"\begin{table}"):
        assert imrelm(f"{command} --format {form}").out.startswith(start)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--n-hidden 5,x", "width must be"),
        ("--json --format csv", "not both"),
        ("--plot errors.txt", ".png"),
        ("--models elm --weight temperature", "Leave --weight out"),
        ("--group line --ordered", "either --group or --ordered"),
    ],
)
def test_bad_flags(imrelm, flags, message):
    plant(30).to_csv("plant.csv", index=False)
    result = imrelm(f"compare plant.csv --target yield {flags}")
    assert result.status == 2 and message in result.err


def test_a_bad_width_is_refused_before_the_table_is_read(imrelm):
    assert "width must be" in imrelm("compare absent.csv --n-hidden 0").err
