"""Guided models beside CatBoost on raw tables: categories, dates, gaps and rare classes."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.guided import accuracy, serving
from benchmarks.harness import main
from benchmarks.learners import LEARNERS, errors
from benchmarks.suite import Split, averaged, load_raw
from imrelm import DataWarning, GuidedELMRegressor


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
    main(accuracy, serving, counts, noise, needs_data=True)
