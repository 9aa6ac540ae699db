"""Guided models beside CatBoost on raw tables: categories, dates, gaps and rare classes."""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.guided import LEARNERS, QUIET
from benchmarks.harness import main
from benchmarks.suite import Split, averaged, catalogue, halves, load_raw, summarise
from imrelm import DataWarning, GuidedELMRegressor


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


def errors(split: Split, model: object, X_test: pd.DataFrame) -> dict[str, float]:
    if not split.classification:
        return {"": split.error(model.predict(X_test))}
    chances = model.predict_proba(X_test)
    loss = metrics.log_loss(split.y_test, chances)
    if chances.shape[1] > 2:
        return {"": loss, " loss": loss}
    return {"": 1 - metrics.roc_auc_score(split.y_test, chances[:, 1]), " loss": loss}


def measure(split: Split, seed: int) -> dict[str, float]:
    found = {"rows": float(len(split.X) + len(split.X_test))}
    for name in "guided", "catboost":
        X, X_test, options = split.X, split.X_test, QUIET.get(name, {})
        if name == "catboost":
            X, X_test = for_peers(X), for_peers(X_test)
            options = options | {"cat_features": list(X.select_dtypes("category"))}
        time.sleep(0.2)  # The last learner's threads spin for a while.
        started = time.perf_counter()
        model = LEARNERS[name][split.classification](random_state=seed, **options).fit(X, split.y)
        found[f"{name} s"] = time.perf_counter() - started
        found |= {name + key: value for key, value in errors(split, model, X_test).items()}
    return found


def accuracy(folder: Path) -> None:
    """the raw suite, with both learners at their defaults"""
    table = averaged(folder, catalogue(folder).index, measure, load_raw)
    table["ratio"] = (table["guided"] + 0.002) / (table["catboost"] + 0.002)
    print(table.round(4).to_string())
    for half, part in halves(table).items():
        print(f"{half}: {summarise(part['ratio'])}, worst {part['ratio'].max():.3f}")
        print(f"  log loss {(part['guided loss'] / part['catboost loss']).median():.3f}")
        print(f"  time {part['guided s'].sum() / part['catboost s'].sum():.3f}")


def counts(folder: Path) -> None:
    """doctor_visits: Poisson deviance beside HistGradientBoosting with that loss"""

    def deviances(split: Split, seed: int) -> dict[str, float]:
        kinds = {"guided": GuidedELMRegressor, "hgb": HistGradientBoostingRegressor}
        models = {name: kind(loss="poisson", random_state=seed) for name, kind in kinds.items()}
        return {
            name: metrics.mean_poisson_deviance(
                split.y_test, model.fit(split.X, split.y).predict(split.X_test)
            )
            for name, model in models.items()
        }

    print(averaged(folder, ["doctor_visits"], deviances, load_raw).round(4).to_string())


def noise(folder: Path) -> None:
    """the cost of a column of 2,000 random levels, and the reported over the test RMSE with it"""

    def cost(split: Split, seed: int) -> dict[str, float]:
        rng, kind = np.random.default_rng(seed), LEARNERS["guided"][split.classification]
        X, X_test = (
            part.assign(random=pd.Categorical(rng.integers(2000, size=len(part))))
            for part in (split.X, split.X_test)
        )
        plain = kind(random_state=seed).fit(split.X, split.y)
        model = kind(random_state=seed).fit(X, split.y)
        mean = model.predict_proba(X_test)[:, 1] if split.classification else model.predict(X_test)
        actual = metrics.root_mean_squared_error(split.y_test, mean)
        return {
            "without": errors(split, plain, split.X_test)[""],
            "with": errors(split, model, X_test)[""],
            "reported": model.history_[model.n_layers_ - 1]["error"] / actual,
        }

    names = "telco_churn", "bank_marketing", "doctor_visits", "diamonds"
    table = averaged(folder, names, cost, load_raw)
    print(table.assign(cost=table["with"] / table["without"]).round(4).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # Test rows hold unseen categories.
    main(accuracy, counts, noise, needs_data=True)
