"""Guided models beside boosted trees, and what each of their parts adds."""

import pickle
import time
import warnings
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit
from unittest.mock import patch

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from benchmarks.harness import main, race, synthetic
from benchmarks.suite import (
    Split,
    averaged,
    catalogue,
    halves,
    load_raw,
    load_split,
    ratio,
    suite_names,
    summarise,
)
from imrelm import DataWarning, GuidedELMClassifier, GuidedELMRegressor, save, to_onnx
from imrelm.methods.guided.members import AdditiveModel, BoostedTrees, KernelRidge, LinearRidge
from imrelm.methods.guided.method import GuidedMethod, network
from imrelm.methods.guided.stacking import Stacker

LEARNERS = {
    "guided": (GuidedELMRegressor, GuidedELMClassifier),
    "hgb": (HistGradientBoostingRegressor, HistGradientBoostingClassifier),
    "catboost": (CatBoostRegressor, CatBoostClassifier),
}
PARTS = {
    "additive": AdditiveModel,
    "+ linear": LinearRidge,
    "+ trees": BoostedTrees,
    "+ kernels": KernelRidge,
}
QUIET = {"catboost": {"verbose": 0, "allow_writing_files": False}}


def measure(split: Split, seed: int, names: tuple[str, ...] = tuple(LEARNERS)) -> dict[str, float]:
    found = {"rows": float(len(split.X) + len(split.X_test))}
    for name in names:
        time.sleep(0.2)  # The last learner's threads spin for a while.
        started = time.perf_counter()
        model = LEARNERS[name][split.classification](random_state=seed, **QUIET.get(name, {}))
        model.fit(split.X, split.y)
        found[f"{name} s"] = time.perf_counter() - started
        found[name] = split.error(model.predict(split.X_test).ravel())
        if name == "guided" and not split.classification:
            low, high = model.predict_interval(split.X_test, coverage=0.9)
            found["coverage"] = np.mean((low <= split.y_test) & (split.y_test <= high))
        if split.classification:
            chances = model.predict_proba(split.X_test)
            found[f"{name} loss"] = log_loss(split.y_test, chances, labels=model.classes_)
        if name == "guided":
            found["reported"] = model.history_[model.n_layers_ - 1]["error"]
            found["actual"] = _rmse(model, split)
    return found


def _rmse(model: GuidedELMClassifier | GuidedELMRegressor, split: Split) -> float:
    """Return on the test rows the error that `history_` estimates."""
    if not split.classification:
        return np.sqrt(np.mean((model.predict(split.X_test) - split.y_test) ** 2))
    scores = model.predict_proba(split.X_test)
    return np.sqrt(np.mean((np.eye(scores.shape[1])[split.y_test] - scores) ** 2))


def accuracy(folder: Path) -> None:
    """the suite, with every learner at its defaults"""
    table = averaged(folder, suite_names(folder), measure)
    print(table.round(4).to_string())
    for peer in "hgb", "catboost":
        for half, part in halves(table).items():
            print(f"{half}, error over {peer}:", summarise(ratio(part, "guided", peer)))
        print(f"Time over {peer}: {table['guided s'].sum() / table[f'{peer} s'].sum():.3f}")
    honesty = (table["reported"] / table["actual"])[table["rows"] < 1000]
    print("Reported over test error, under 1,000 rows:", honesty.round(2).to_dict())
    print(f"  median {honesty.median():.3f}")
    coverage = table["coverage"][0.75 * table["rows"] >= 200].dropna()
    print(
        f"Coverage from 200 training rows: mean {coverage.mean():.3f}, least {coverage.min():.3f}"
    )
    print("Log loss over hgb:", summarise((table["guided loss"] / table["hgb loss"]).dropna()))


def full(folder: Path) -> None:
    """the largest sets at full size, beside HistGradientBoosting"""
    names, whole = ("adult", "letter", "protein", "shuttle"), partial(load_split, most_rows=None)
    table = averaged(folder, names, partial(measure, names=("guided", "hgb")), whole)
    table["ratio"] = table["guided"] / table["hgb"]
    print(table[["rows", "guided", "hgb", "ratio", "guided s", "hgb s"]].round(4).to_string())


def serving(folder: Path) -> None:
    """prediction on one thread over CatBoost's, and sizes, for models of 7,500 × 15"""
    X, y = synthetic(10_000, 15, 1)
    # Sharp effects take many trees, which are the slowest to serve.
    targets = {"smooth": y[:, 0], "sharp": y[:, 0] + (X[:, 0] > 0.5) * X[:, 1] + np.abs(X[:, 2])}
    table = {name: _served(X[:7500], y[:7500], X[7500:]) for name, y in targets.items()}
    print(pd.DataFrame(table).round(2).to_string())


def _served(X: NDArray, y: NDArray, new: NDArray) -> dict[str, float]:
    model, found = GuidedELMRegressor(random_state=0).fit(X, y), {}
    peer = CatBoostRegressor(random_state=0, **QUIET["catboost"]).fit(X, y)
    for rows, repeats in (1, 200), (len(new), 1):
        calls = (
            partial(model.predict, new[:rows]),
            partial(peer.predict, new[:rows], thread_count=1),
        )
        with threadpool_limits(1):
            ours, theirs = race(
                *(partial(timeit, call, number=repeats) for call in calls), rounds=7
            )
        found |= {f"{rows} rows, ms": 1e3 * ours / repeats, f"{rows} rows, ratio": ours / theirs}
    writers = {"file": save, "without state": partial(save, updatable=False), "ONNX": to_onnx}
    with TemporaryDirectory() as scratch:
        for name, write in writers.items():
            write(model, path := Path(scratch, "model"))
            found[f"{name}, MB"] = path.stat().st_size / 1e6
    return found | {"pickle, MB": len(pickle.dumps(model)) / 1e6}


def _parts(split: Split, seed: int) -> dict[str, float]:
    """Fit once, stack more and more kinds of member, and return each stack's test error."""
    kind, found, finish = LEARNERS["guided"][split.classification], {}, GuidedMethod.finish
    with patch.object(GuidedMethod, "finish", autospec=True, side_effect=finish) as spy:
        model = kind(random_state=seed, n_layers=5).fit(split.X, split.y)
    _, problem, stage, *_ = spy.call_args.args
    kinds: tuple[type, ...] = ()
    for name, added in PARTS.items():
        kinds += (added,)
        members = [member for member in stage.members if type(member.recipe) in kinds]
        stacked = network(problem, members, [Stacker(problem)(members)])
        only = replace(model._model, network=replace(model._model.network, frozen=stacked))
        with patch.object(model, "_fitted", only):
            if split.classification:
                found[name] = log_loss(
                    split.y_test, model.predict_proba(split.X_test), labels=model.classes_
                )
            else:
                found[name] = split.error(model.predict(split.X_test))
    return found


def parts(folder: Path) -> None:
    """test RMSE or log loss as each kind of member joins the stack, on either suite"""
    raw = "suite" not in catalogue(folder)
    names, load = (catalogue(folder).index, load_raw) if raw else (suite_names(folder), load_split)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # Of unseen categories.
        table = averaged(folder, names, _parts, load)
    print(table.round(4).to_string())
    for half, part in halves(table).items():
        for before, after in pairwise(PARTS):
            print(f"{half}, {after}, over without:", summarise(ratio(part, after, before)))


def spectra(folder: Path) -> None:
    """tecator beside RidgeCV, with all training rows and with 60, over 10 seeds"""
    for rows in 161, 60:
        errors = []
        for seed in range(10):
            split = load_split(folder, "tecator", seed).first(rows)
            models = GuidedELMRegressor(random_state=seed), RidgeCV(np.logspace(-8, 3, 23))
            errors.append(
                [split.error(m.fit(split.X, split.y).predict(split.X_test)) for m in models]
            )
        print(rows, "rows: guided {:.3f}, ridge {:.3f}".format(*np.mean(errors, axis=0)))


if __name__ == "__main__":
    main(accuracy, full, serving, spectra, parts, needs_data=True)
