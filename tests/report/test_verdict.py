"""The verdict tells a decline from the noise of few rows."""

import numpy as np
import pandas as pd
import pytest

from imrelm import RELMClassifier, RELMRegressor
from imrelm.report.verdict import claimed_error, verdict


def rows(count, seed=0, shift=0.0):
    x, noise = np.random.default_rng(seed).normal(size=(2, count))
    return pd.DataFrame({"x": x, "y": 50 * (x + 0.3 * noise + shift)})


@pytest.fixture(scope="module")
def regressor():
    return RELMRegressor(n_hidden=10, random_state=0).fit(rows(300)[["x"]], rows(300)["y"])


@pytest.mark.parametrize(
    ("times", "count", "state"),
    [
        (1.1, 100, "good"),
        (1.0, 3, "unclear"),
        (1.6, 5, "unclear"),
        (1.6, 200, "fit again"),
        (8.0, 1, "fit again"),
        (1.0, 0, "unclear"),
    ],
)
def test_the_state_depends_on_the_error_and_the_rows(regressor, times, count, state):
    model = regressor._model
    assert verdict(model, times * claimed_error(model), count)["state"] == state


@pytest.mark.parametrize("count", [2, 10, 50])
def test_noise_alone_seldom_calls_for_a_new_fit(regressor, count):
    errors = np.random.default_rng(1).normal(0, 15, (200, count))
    states = [verdict(regressor._model, e, count)["state"] for e in np.sqrt((errors**2).mean(1))]
    assert states.count("fit again") <= 4


def test_an_update_does_not_move_the_claim():
    old, new = rows(200), rows(200, seed=1)
    model = RELMClassifier(n_hidden=10, random_state=0).fit(old[["x"]], old["y"] > 0)
    claimed = claimed_error(model._model)
    model.partial_fit(new[["x"]], new["y"] > 40)
    assert claimed_error(model._model) == pytest.approx(claimed) and 0.03 < claimed < 0.2


@pytest.mark.parametrize("kind", ["quantity", "classes", "two targets"])
def test_evaluate_sets_the_error_beside_the_claim(imrelm, kind):
    for name, table in ("old", rows(300)), ("same", rows(200, 1)), ("off", rows(200, 2, 1.0)):
        if kind == "classes":
            table["y"] = np.where(table["y"] > 0, "high", "low")
        table.assign(**{"z": table["y"] / 50} if kind == "two targets" else {}).to_csv(
            f"{name}.csv", index=False
        )
    more = "--target z" * (kind == "two targets")
    fit = imrelm(f"fit old.csv --target y {more} --method relm --n-hidden 10 --json").json
    same = imrelm("evaluate old.imrelm same.csv --json").json
    found = same["verdict"]
    assert found["claimed"] == pytest.approx(
        1 - fit["accuracy"] if kind == "classes" else fit["error"]
    )
    each = [own["rmse"] for own in same.get("targets", {}).values()] or [1 - same["accuracy"]]
    assert found["error"] == pytest.approx(np.sqrt(np.mean(np.square(each))))
    assert found["state"] == "good" and found["error"] > 0.75 * found["claimed"]
    assert "Fit it again" in imrelm("evaluate old.imrelm off.csv").out
