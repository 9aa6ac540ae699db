"""Scores heed weights and the loss, and do not mistake leaving rows out for a signal."""

import numpy as np
import pandas as pd
import pytest
from samples import small, smooth
from sklearn.metrics import mean_tweedie_deviance

from imrelm import RELMClassifier, RELMRegressor, save
from imrelm.data.cells import Cells
from imrelm.report.verdict import verdict
from imrelm.storage.file import read_model
from imrelm.tasks.scoring import effective_rows, weight_sums

X, Y = smooth(60, 2)


def fitted(estimator, y, folder):
    save(estimator.fit(X, y), folder / "model.imrelm")
    return read_model(folder / "model.imrelm")


@pytest.mark.parametrize(
    ("kind", "y"),
    [(RELMRegressor, Y), (RELMClassifier, np.argmax(X[:, :3], axis=1)), (RELMClassifier, Y > 0)],
)
def test_a_weight_scores_as_so_many_copies(kind, y, tmp_path):
    model, counts = fitted(small(kind), y, tmp_path), np.arange(60) % 4
    x, y = X + np.random.default_rng(0).normal(size=X.shape), y if y.ndim == 1 else y * 1.0

    def metrics(rows, weight):
        tally = model.predict(Cells.of_numbers(x[rows])).tally(y[rows], weight)
        found = model.task.scorer.metrics(tally)
        return {key: own for key, own in found.items() if isinstance(own, float) and key != "rpd"}

    weighted = metrics(slice(None), counts)
    assert weighted == pytest.approx(metrics(np.repeat(np.arange(60), counts), None))
    assert weighted != pytest.approx(metrics(slice(None), None))


def test_one_heavy_row_is_too_few_for_a_verdict(tmp_path):
    model = fitted(small(RELMRegressor), Y, tmp_path)
    alike, uneven = np.ones(100), np.append(np.ones(99), 1e4)
    assert verdict(model, 0.0, 100, effective=effective_rows(weight_sums(alike)))["state"] == "good"
    assert (
        verdict(model, 0.0, 100, effective=effective_rows(weight_sums(uneven)))["state"]
        == "unclear"
    )


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("gamma", 2)])
def test_a_model_with_a_link_gives_its_deviance(loss, power, imrelm):
    table = pd.DataFrame({"a": X[:, 0], "y": np.ceil(np.exp(X[:, 0] + X[:, 1] / 3)) - (power == 1)})
    table.to_csv("t.csv", index=False)
    options = f"--method guided --loss {loss} --n-hidden 10 --n-layers 1"
    claimed = imrelm(f"fit t.csv --target y {options} --json").json["deviance"]
    imrelm("predict t.imrelm t.csv --out p.csv")
    expected = mean_tweedie_deviance(table.y, pd.read_csv("p.csv").y, power=power)
    assert imrelm("evaluate t.imrelm t.csv --json").json["deviance"] == pytest.approx(
        expected, 1e-4
    )
    assert expected / 2 < claimed < 3 * expected
    assert "Deviance" in imrelm("evaluate t.imrelm t.csv").out


@pytest.mark.parametrize("classes", [2, 3])
def test_no_signal_is_ranked_at_chance(classes, imrelm):
    pd.DataFrame({"a": X[:, 0], "y": np.arange(60) % classes}).to_csv("t.csv", index=False)
    found = imrelm("fit t.csv --target y --n-hidden 10 --alpha 1e9 --json").json
    assert found["roc_auc"] == pytest.approx(0.5, abs=0.1)
    assert found["average_precision"] == pytest.approx(1 / classes, abs=0.1)


def test_an_update_in_the_warm_up_warns_of_values_out_of_range(imrelm):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y[:, 0]})
    save(small(RELMRegressor).partial_fit(table[["a", "b"]], table.y), "m.imrelm")
    table.assign(a=table.a * 1000)[:10].to_csv("t.csv", index=False)
    assert imrelm("update m.imrelm t.csv").err.count("far outside the training range") == 1
