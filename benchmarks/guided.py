"""Guided models beside boosted trees, and what each of their parts adds."""

import os
import pickle
import subprocess
import sys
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

from benchmarks.harness import main, race, synthetic
from benchmarks.learners import LEARNERS, errors, measure, print_accuracy, print_serving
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
from imrelm.network.trees import ObliviousTrees

PARTS = {
    "additive": AdditiveModel,
    "+ linear": LinearRidge,
    "+ trees": BoostedTrees,
    "+ kernels": KernelRidge,
}
TWO_FITS = """
import time, psutil, scipy.optimize, scipy.sparse, scipy.stats
from benchmarks.harness import synthetic
from imrelm import GuidedELMRegressor
X, y = synthetic(200, 5, 1)
def fit():
    started, before = time.perf_counter(), psutil.Process().memory_info().rss
    GuidedELMRegressor(n_hidden=20, n_layers=2, random_state=0).fit(X, y[:, 0])
    return time.perf_counter() - started, (psutil.Process().memory_info().rss - before) / 1e6
(first, memory), (second, _) = fit(), fit()
print(f"a first small fit takes {first - second:.1f} s more than the next, and {memory:.0f} MB.")
"""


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


def _trial(split: Split, seed: int) -> dict[str, float]:
    def loss() -> float:
        model = LEARNERS["guided"][split.classification](random_state=seed).fit(split.X, split.y)
        found = errors(split, model, split.X_test)
        return found[" loss"] if split.classification else found[""] ** 2

    tried = loss()
    with patch("imrelm.methods.guided.method.needs_trial", return_value=False):
        return {"ratio": tried / loss()}


def trial(folder: Path) -> None:
    """test loss with the kernel members' trial over that without it, on either suite"""
    names, load, _ = suite(folder)
    ratios = averaged(folder, names, _trial, load)["ratio"]
    print(ratios.round(3).to_string(), f"\n{summarise(ratios)}, worst {ratios.max():.3f}")


def compiled(folder: Path) -> None:
    """what Numba saves in evaluating trees, and what it costs a fresh process"""
    X, y = synthetic(7500, 15, 1)
    model = GuidedELMRegressor(random_state=0).fit(X, (X[:, 0] > 0.5) * X[:, 1] + y[:, 0])
    call = ObliviousTrees.__call__
    with patch.object(ObliviousTrees, "__call__", autospec=True, side_effect=call) as spy:
        model.predict(X)
    trees, z = spy.call_args.args

    def evaluate(by_loops: bool) -> None:
        with patch("imrelm.network.trees._compiling_pays", return_value=by_loops):
            trees(z)

    loops, arrays = race(partial(evaluate, True), partial(evaluate, False))
    print(f"Evaluating trees takes {loops / arrays:.2f} of NumPy's time.")
    # The first fit loads Numba and, unless they are cached, compiles the loops.
    with TemporaryDirectory() as cache:
        for state in "empty", "filled":
            command, env = [sys.executable, "-c", TWO_FITS], os.environ | {"NUMBA_CACHE_DIR": cache}
            print(f"With the cache {state}:", subprocess.check_output(command, env=env, text=True))


def spectra(folder: Path) -> None:
    """tecator beside RidgeCV, with all training rows and with 60, over 10 seeds"""
    for rows in 161, 60:
        found = []
        for seed in range(10):
            split = load_split(folder, "tecator", seed).first(rows)
            models = GuidedELMRegressor(random_state=seed), RidgeCV(np.logspace(-8, 3, 23))
            found.append(
                [split.error(m.fit(split.X, split.y).predict(split.X_test)) for m in models]
            )
        print(rows, "rows: guided {:.3f}, ridge {:.3f}".format(*np.mean(found, axis=0)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # Test rows hold unseen categories.
    main(accuracy, serving, full, sizes, spectra, parts, trial, compiled, needs_data=True)
