"""Fits guided models and their peers at their defaults, and measures them on either suite.

It uses only the public API, so that it runs against a release as well.
"""

import pickle
import time
from collections.abc import Sequence
from functools import partial
from timeit import timeit
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from benchmarks.suite import Split, halves, ratio, summarise
from imrelm import GuidedELMClassifier, GuidedELMRegressor

LEARNERS = {
    "guided": (GuidedELMRegressor, GuidedELMClassifier),
    "hgb": (HistGradientBoostingRegressor, HistGradientBoostingClassifier),
    "catboost": (CatBoostRegressor, CatBoostClassifier),
}


def for_peers(X: pd.DataFrame) -> pd.DataFrame:
    """Give each date as its day's number, weekday and day of the year, and categories as text."""
    X = X.copy()
    for name in X.select_dtypes("datetime"):
        day = X.pop(name)
        X[name] = (day - pd.Timestamp(0)).dt.days
        X[f"{name} weekday"], X[f"{name} day"] = day.dt.day_of_week, day.dt.day_of_year
    for name in X.select_dtypes("category"):
        X[name] = X[name].cat.rename_categories(str).cat.add_categories("gap").fillna("gap")
    return X


def errors(split: Split, model: Any, X_test: Any) -> dict[str, float]:
    """Return the suite's error and, for classes, the log loss.

    On raw tables, whose classes may be rare, the error is 1 − AUC for two and log loss for more.
    """
    if not split.classification:
        return {"": split.error(model.predict(X_test))}
    chances = model.predict_proba(X_test)
    error = loss = metrics.log_loss(split.y_test, chances, labels=model.classes_)
    if not split.raw:
        error = split.error(model.predict(X_test).ravel())
    elif chances.shape[1] == 2:
        error = 1 - metrics.roc_auc_score(split.y_test, chances[:, 1])
    return {"": error, " loss": loss}


def measure(
    split: Split, seed: int, names: Sequence[str] = ("guided", "catboost")
) -> dict[str, float]:
    """Fit each learner once. Beside CatBoost, time both models' predictions too."""
    found, fitted = {"rows": float(len(split.X) + len(split.X_test))}, {}
    for name in names:
        X, X_test, options = split.X, split.X_test, dict[str, Any](random_state=seed)
        if name == "catboost":
            options |= {"verbose": 0, "allow_writing_files": False}
            if split.raw:
                X, X_test = for_peers(X), for_peers(X_test)
                options["cat_features"] = list(X.select_dtypes("category"))
        time.sleep(0.2)  # The last learner's threads spin for a while.
        started = time.perf_counter()
        model = LEARNERS[name][split.classification](**options).fit(X, split.y)
        found[f"{name} s"], fitted[name] = time.perf_counter() - started, (model, X_test)
        found |= {name + key: value for key, value in errors(split, model, X_test).items()}
    found |= _self_assessment(fitted["guided"][0], split)
    return found | (_serving(*fitted["guided"], *fitted["catboost"]) if "catboost" in names else {})


def _self_assessment(model: Any, split: Split) -> dict[str, float]:
    """Return the RMSE that `history_` estimates, that on the test rows, and intervals' coverage."""
    found = {"reported": model.history_[model.n_layers_ - 1]["error"], "coverage": np.nan}
    if split.classification:
        predicted = model.predict_proba(split.X_test)
        actual = np.eye(predicted.shape[1])[split.y_test]
    else:
        predicted, actual = model.predict(split.X_test), split.y_test
        low, high = model.predict_interval(split.X_test, coverage=0.9)
        found["coverage"] = np.mean((low <= actual) & (actual <= high))
    return found | {"actual": np.sqrt(np.mean((predicted - actual) ** 2))}


def _serving(model: Any, X: Any, peer: Any, X_peer: Any) -> dict[str, float]:
    """Time the test rows, and one of them, on one thread. The rivals take turns: best of five."""
    found = {"pickle MB": len(pickle.dumps(model)) / 1e6}
    for name, rows, repeats in ("all rows", len(X), 1), ("one row", 1, 20):
        calls = (
            partial(model.predict, X[:rows]),
            partial(peer.predict, X_peer[:rows], thread_count=1),
        )
        with threadpool_limits(1):
            rounds = [[timeit(call, number=repeats) for call in calls] for _ in range(5)]
        ours, theirs = np.min(rounds, axis=0)
        found |= {f"{name} ms": 1e3 * ours / repeats, f"{name} ratio": ours / theirs}
    return found


def print_accuracy(table: pd.DataFrame) -> None:
    print(table.filter(regex="^(rows|guided|hgb|catboost)").round(4).to_string())
    for peer in table.columns.intersection(["hgb", "catboost"]):
        for half, part in halves(table).items():
            ratios, losses = ratio(part, "guided", peer), part.filter(like=" loss").dropna()
            print(f"{half}, error over {peer}: {summarise(ratios)}, worst {ratios.max():.3f}")
            if len(losses.columns) and len(losses):
                print("  log loss:", summarise(losses["guided loss"] / losses[f"{peer} loss"]))
            print(f"  fit time: {part['guided s'].sum() / part[f'{peer} s'].sum():.3f}")
    honesty = (table["reported"] / table["actual"])[table["rows"] < 1000]
    print("Reported over test error, under 1,000 rows:", honesty.round(2).to_dict())
    print(f"  median {honesty.median():.3f}")
    coverage = table["coverage"][0.75 * table["rows"] >= 200].dropna()
    print(
        f"Coverage from 200 training rows: mean {coverage.mean():.3f}, least {coverage.min():.3f}"
    )


def print_serving(table: pd.DataFrame) -> None:
    print(table.filter(regex=" (ms|ratio|MB)$").round(2).to_string())
    for name in "all rows", "one row":
        ratios = table[f"{name} ratio"]
        print(
            f"Predicting {name}, over CatBoost: median {ratios.median():.2f}, "
            f"worst {ratios.max():.2f} ({ratios.idxmax()})"
        )
