"""Small made-up data, and the estimators to try on it."""

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import imrelm

ESTIMATORS = [getattr(imrelm, name) for name in imrelm.__all__ if "ELM" in name]
CLASSIFIERS = [kind for kind in ESTIMATORS if is_classifier(kind())]
REGRESSORS = [kind for kind in ESTIMATORS if kind not in CLASSIFIERS]


def small(kind, **parameters):
    return kind(**{"n_hidden": 40, "random_state": 0} | parameters)


def smooth(rows, targets=None, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1], X[:, 2] * X[:, 3], np.abs(X[:, 1])])
    Y += noise * rng.normal(size=Y.shape)
    return X, Y[:, 0] if targets is None else Y[:, :targets]


def classes(rows, count=3, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    return X, X[:, :count].argmax(axis=1)


def data_for(kind, rows, seed=0):
    return (classes if kind in CLASSIFIERS else smooth)(rows, seed=seed)


def outputs(model, X):
    """Return real-valued outputs, which show differences that labels would hide."""
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def plant(rows=240, seed=0):
    """A table with every kind of column. Its targets are `yield` and `grade`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "batch": [f"B{seed}-{i:04}" for i in range(rows)],
            "temperature": rng.normal(80, 5, rows).round(2),
            "flow": rng.uniform(1000, 9000, rows).round(1),
            "line": rng.choice(["north", "south", "east"], rows),
            "cleaned": rng.random(rows) < 0.5,
            "day": pd.Timestamp("2024-01-13") + pd.to_timedelta(rng.integers(0, 90, rows), "D"),
        }
    )
    value = (frame.temperature - 80) / 5 + 2 * (frame.line == "north") + frame.cleaned
    frame["yield"] = (50 + value + rng.normal(0, 0.1, rows)).round(3)
    frame["grade"] = np.where(value > 1, "good", "poor")
    frame.loc[rng.random(rows) < 0.1, "flow"] = np.nan
    return frame
