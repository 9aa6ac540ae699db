"""Rare classes and counts in the commands."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import smooth
from sklearn import metrics

from imrelm import load
from imrelm.tasks.scoring import Curve, Curves

X, VALUE = smooth(900, noise=0.7)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(state=np.where(VALUE > 2, "fail", "ok"))
FIT = "fit old.csv --target state --n-hidden 30 --out m"


@pytest.fixture
def files(imrelm):
    FRAME[:500].to_csv("old.csv", index=False)
    FRAME[500:].to_csv("new.csv", index=False)


@settings(max_examples=10)
@given(st.integers(1, 199))
def test_curves_in_blocks_equal_scikit_learn(cut):
    rng = np.random.default_rng(cut)
    chances, weight = rng.random((200, 1)).round(1), rng.random(200)
    has = rng.random((200, 1)) < chances
    first, second = (
        Curves.of(has[r], chances[r], weight[r]) for r in (slice(cut), slice(cut, None))
    )
    found = (first + second).metrics()
    for name in "roc_auc", "average_precision":
        score = getattr(metrics, f"{name}_score")(has[:, 0], chances[:, 0], sample_weight=weight)
        assert found[name] == pytest.approx([score])


def test_a_long_curve_stays_small_and_close():
    rng = np.random.default_rng(0)
    chances = rng.random((50, 1000))
    has = 1.0 * (rng.random(chances.shape) < chances)
    first, *others = (Curve.of(own, y, 1 - y, 500) for own, y in zip(chances, has, strict=True))
    curve, exact = sum(others, first), metrics.roc_auc_score(has.ravel(), chances.ravel())
    assert len(curve.chances) <= 500 and curve.metrics()["roc_auc"] == pytest.approx(
        exact, abs=3e-3
    )


def test_the_rare_class_is_scored_and_thresholded(imrelm, files):
    assert "ROC AUC: 0.9" in imrelm(f"{FIT} --method guided").out
    truth, chances = FRAME.state[500:] == "fail", load("m").predict_proba(FRAME[500:])[:, 0]
    found = imrelm("evaluate m new.csv --json").json
    assert found["positive_class"] == "fail" and found["base_rate"] == pytest.approx(truth.mean())
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, chances))
    assert found["average_precision"] == pytest.approx(
        metrics.average_precision_score(truth, chances)
    )
    result = imrelm("predict m new.csv --threshold 0.1")
    assert_array_equal(pd.read_csv(io.StringIO(result.out)).state == "fail", chances >= 0.1)
    assert "chance of 'fail'" in result.err
    assert "between 0 and 1" in imrelm("predict m new.csv --threshold 10").err
    imrelm("report m")
    page = Path("m.html").read_text("utf-8")
    assert "Precision against recall" in page and "Average precision" in page


def test_one_is_positive_however_common(imrelm):
    FRAME.assign(state=1 * (FRAME.state == "ok")).to_csv("old.csv", index=False)
    assert imrelm(f"{FIT} --json").json["positive_class"] == 1


def test_balanced_weights_raise_recall_and_leave_the_base_rate(imrelm, files):
    recalls = []
    for flag in "", "--class-weight balanced":
        rate = imrelm(f"{FIT} --json {flag}").json["base_rate"]
        assert rate == pytest.approx(np.mean(FRAME.state[:500] == "fail"))
        recalls.append(imrelm("evaluate m new.csv --json").json["confusion"][0][0])
    assert recalls[1] > 1.3 * recalls[0]


def test_few_counts_are_no_classes_under_a_loss(imrelm):
    FRAME[["a"]][:60].assign(state=np.random.default_rng(0).poisson(1, 60)).to_csv(
        "old.csv", index=False
    )
    found = imrelm(f"{FIT} --method guided --loss poisson --json").json
    assert (found["task"], found["loss"]) == ("regression", "poisson")
    assert imrelm("report m").status == 0
    assert "for two classes" in imrelm("predict m old.csv --threshold 0.5").err
    assert "--method guided" in imrelm(f"{FIT} --loss poisson").err


def test_peers_learn_a_category_of_many_levels(imrelm):
    rng = np.random.default_rng(0)
    codes = rng.integers(150, size=1200)
    table = pd.DataFrame({"code": codes, "line": rng.choice(["a", "b"], 1200), "y": codes % 2})
    table.to_csv("codes.csv", index=False)
    results = imrelm("compare codes.csv --target y --categorical code --folds 2 --json").json
    ranked = {result["method"]: result["roc_auc"] for result in results["results"]}
    assert min(ranked[name] for name in ("guided", "ridge", "HistGradientBoosting")) > 0.99
