"""Knowing when it is wrong: intervals, the novelty check and explanations."""

import itertools
import math
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from benchmarks.harness import main, race
from benchmarks.learners import for_peers
from benchmarks.suite import Split, averaged, catalogue, halves, load_raw, load_split, suite_names
from imrelm import (
    DataWarning,
    GuidedELMClassifier,
    GuidedELMRegressor,
    IMRELMClassifier,
    IMRELMRegressor,
    RELMClassifier,
    RELMRegressor,
)
from imrelm.trust import calibrating
from imrelm.workflow import fitting


def interval_score(y: NDArray, low: NDArray, high: NDArray) -> float:
    return float(np.mean(high - low + 20 * np.maximum(np.maximum(low - y, y - high), 0)))


def conformalised(split: Split, seed: int) -> tuple[NDArray, NDArray]:
    """Return 90% intervals from boosted quantiles, set right on a quarter of the rows."""
    X, X_test = for_peers(split.X), for_peers(split.X_test)
    for name in X.select_dtypes("category"):  # It takes no more than 255 levels.
        common = pd.CategoricalDtype(X[name].value_counts().index[:250].astype(str))
        X[name], X_test[name] = (
            part[name].astype(str).where(part[name].isin(common.categories)).astype(common)
            for part in (X, X_test)
        )
    X, X_held, y, y_held = train_test_split(X, split.y, random_state=seed)
    low, high = (
        HistGradientBoostingRegressor(loss="quantile", quantile=q, random_state=seed).fit(X, y)
        for q in (0.05, 0.95)
    )
    excess = np.maximum(low.predict(X_held) - y_held, y_held - high.predict(X_held))
    margin = np.quantile(excess, 0.9 * (1 + 1 / len(excess)), method="higher")
    return low.predict(X_test) - margin, high.predict(X_test) + margin


def intervals(folder: Path) -> None:
    """guided 90% intervals on the raw suite's quantities"""

    def measure(split: Split, seed: int) -> dict[str, float]:
        model, y = GuidedELMRegressor(random_state=seed).fit(split.X, split.y), split.y_test
        predicted, (low, high) = model.predict(split.X_test), model.predict_interval(split.X_test)
        held, half = (low <= y) & (y <= high), np.quantile(np.abs(y - predicted), 0.9)
        score = interval_score(y, low, high)
        fifths = np.array_split(held[np.argsort(predicted)], 5)
        return {
            "coverage": held.mean(),
            "worst fifth": min(map(np.mean, fifths)),
            "over constant": score / interval_score(y, predicted - half, predicted + half),
            "over boosted": score / interval_score(y, *conformalised(split, seed)),
        }

    sets = catalogue(folder / "raw")
    table = averaged(folder / "raw", sets.query("task == 'regression'").index, measure, load_raw)
    table = table.drop(columns="classification")
    print(table.round(3).to_string())
    for half, part in halves(sets).items():
        print(half, "median", table[table.index.isin(part.index)].median().round(3).to_dict())


def _quick(classification: bool = False) -> RELMClassifier | RELMRegressor:
    """The check is the same whatever the layers, so take the quickest."""
    return (RELMClassifier if classification else RELMRegressor)(n_hidden=20, random_state=0)


def false_alarms(folder: Path) -> None:
    """the share of clean test rows that are flagged"""

    def measure(split: Split, seed: int) -> dict[str, float]:
        model = _quick(split.classification).fit(split.X, split.y)
        return {"flagged": (model.check(split.X_test).novelty > 1).mean()}

    suites = {
        "raw": (catalogue(folder / "raw").index, load_raw),
        "data": (suite_names(folder / "data"), load_split),
    }
    for suite, (names, load) in suites.items():
        for half, part in halves(averaged(folder / suite, names, measure, load)).items():
            share = part["flagged"]
            print(
                f"{suite}, {half}: median {share.median():.2%}, {share.idxmax()} {share.max():.2%}"
            )


def faults(folder: Path) -> None:
    """faulty sensors of the gas turbine, and spectra from another instrument"""
    targets = catalogue(folder / "data").loc["gas_turbine", "targets"].split(";")
    frame = pd.read_csv(folder / "data" / "gas_turbine.csv.gz")
    sensors = frame.drop(columns=[*targets, "year"], errors="ignore")
    X, X_test, y, _ = train_test_split(sensors, frame[targets[0]], random_state=0)
    model, found = _quick().fit(X, y), {}
    for name in X:
        for fault, value in {"zero": 0.0, "empty": np.nan, "stuck": X[name].median()}.items():
            novelty, column = model.check(X_test.assign(**{name: value}))
            found.setdefault(name, {})[f"{fault}: flagged"] = (novelty > 1).mean()
            found[name][f"{fault}: named"] = ((novelty > 1) & (column == name)).mean()
    print(pd.DataFrame(found).T.round(3).to_string())
    for name, target in {"corn": "oil", "tablet": "assay"}.items():
        own, other = (
            pd.read_csv(next(folder.glob(f"plant/{name}_instrument{i}*"))) for i in (1, 2)
        )
        X, test = own.drop(columns=[target, "split"]), own["split"] == "test"
        model = _quick().fit(X[~test], own[target][~test])
        same, moved = ((model.check(part[test]).novelty > 1).mean() for part in (own, other))
        print(f"{name}: {same:.1%} from the same instrument, {moved:.1%} from the other")


def _interacting(rows: int, columns: int) -> tuple[NDArray, NDArray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.maximum(X[:, 3], X[:, 4]) * (X[:, 0] > 0)
    return X, y + 0.1 * rng.normal(size=rows)


def explanations(folder: Path) -> None:
    """contributions beside exact Shapley values over all training rows, and their time"""
    X, y = _interacting(1000, 6)
    sets = np.array(list(itertools.product([False, True], repeat=6)))
    for kind in GuidedELMRegressor, IMRELMRegressor:
        model, exact = kind(random_state=0).fit(X, y), np.zeros((10, 6))
        for row, own in zip(X, exact, strict=False):
            for taken in sets:
                value, size = model.predict(np.where(taken, row, X)).mean(), taken.sum()
                own[taken] += value / (6 * math.comb(5, max(size - 1, 0)))
                own[~taken] -= value / (6 * math.comb(5, min(size, 5)))
        error = np.abs(model.explain(X[:10])[1] - exact).max() / np.abs(exact).max()
        print(f"{kind.__name__}: off by {error:.1%} of the largest")
    for rows in 500, 5000:
        X, y = _interacting(rows, 20)
        model = GuidedELMRegressor(random_state=0)
        fitting, explaining = race(lambda: model.fit(X, y), lambda: model.explain(X[:100]))  # noqa: B023
        print(f"100 rows of 20 columns, over a fit on {rows:,}: {explaining / fitting:.2f}")


def cost(folder: Path) -> None:
    """what intervals, the novelty detector and the background add to a default fit"""
    spent = [0.0]

    def timed(owner: object, name: str) -> mock._patch:
        function = getattr(owner, name)

        def wrapper(*arguments: object, **options: object) -> object:
            started, result = time.perf_counter(), function(*arguments, **options)
            spent[0] += time.perf_counter() - started
            return result

        return mock.patch.object(owner, name, wrapper)

    kinds = {
        "guided": (GuidedELMRegressor, GuidedELMClassifier),
        "imrelm": (IMRELMRegressor, IMRELMClassifier),
        "relm": (RELMRegressor, RELMClassifier),
    }
    found = {}
    with (
        timed(calibrating, "fit_error_scales"),
        timed(fitting, "fit_detector"),
        timed(fitting, "draw_background"),
    ):
        for name in "telco_churn", "ames", "medical_insurance", "diamonds":
            split = load_raw(folder / "raw", name, 0)
            for method, pair in kinds.items():
                model, spent[0] = pair[split.classification](random_state=0), 0.0
                (whole,) = race(lambda: model.fit(split.X, split.y), rounds=1)  # noqa: B023
                found.setdefault(method, {})[name] = spent[0] / (whole - spent[0])
    print(pd.DataFrame(found).round(3).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    main(intervals, false_alarms, faults, explanations, cost, needs_data=True)
