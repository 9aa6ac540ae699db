"""Guided models beside boosted trees, and what each of their parts adds."""

import pickle
import warnings
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss

from benchmarks.harness import main, synthetic
from benchmarks.learners import LEARNERS, measure, print_accuracy, print_serving
from benchmarks.suite import (
    Split,
    averaged,
    halves,
    load_split,
    ratio,
    suite,
    summarise,
)
from imrelm import DataWarning, GuidedELMRegressor, save, to_onnx
from imrelm.methods.guided.members import AdditiveModel, BoostedTrees, KernelRidge, LinearRidge
from imrelm.methods.guided.method import GuidedMethod, network
from imrelm.methods.guided.stacking import Stacker

PARTS = {
    "additive": AdditiveModel,
    "+ linear": LinearRidge,
    "+ trees": BoostedTrees,
    "+ kernels": KernelRidge,
}


@cache
def _measured(folder: Path) -> pd.DataFrame:
    """Fit every learner once, for both `accuracy` and `serving`."""
    names, load, peers = suite(folder)
    return averaged(folder, names, partial(measure, names=("guided", *peers)), load, timed=True)


def accuracy(folder: Path) -> None:
    """either suite, with every learner at its defaults"""
    print_accuracy(_measured(folder))


def serving(folder: Path) -> None:
    """predicting each table's test rows, and one row, on one thread over CatBoost"""
    print_serving(_measured(folder))


def full(folder: Path) -> None:
    """the largest sets at full size, beside HistGradientBoosting"""
    names, whole = ("adult", "letter", "protein", "shuttle"), partial(load_split, most_rows=None)
    table = averaged(folder, names, partial(measure, names=("guided", "hgb")), whole, timed=True)
    table["ratio"] = table["guided"] / table["hgb"]
    print(table[["rows", "guided", "hgb", "ratio", "guided s", "hgb s"]].round(4).to_string())


def sizes(folder: Path) -> None:
    """megabytes on disk, for models of 7,500 × 15"""
    X, y = synthetic(7500, 15, 1)
    # Sharp effects take many trees, and smooth ones many centres.
    targets = {"smooth": y[:, 0], "sharp": y[:, 0] + (X[:, 0] > 0.5) * X[:, 1] + np.abs(X[:, 2])}
    writers = {"file": save, "without state": partial(save, updatable=False), "ONNX": to_onnx}
    for name, target in targets.items():
        model = GuidedELMRegressor(random_state=0).fit(X, target)
        print(f"{name}: pickle {len(pickle.dumps(model)) / 1e6:.2f}")
        with TemporaryDirectory() as scratch:
            for form, write in writers.items():
                write(model, path := Path(scratch, "model"))
                print(f"  {form} {path.stat().st_size / 1e6:.2f}")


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
        stacked = network(
            problem, members, [Stacker(problem.validation, problem.coder.task.loss)(members)]
        )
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
    names, load, _ = suite(folder)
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
    warnings.simplefilter("ignore", DataWarning)  # Test rows hold unseen categories.
    main(accuracy, serving, full, sizes, spectra, parts, needs_data=True)
