"""Soft sensors on two plants' series, and on simulated plants with dead time.

python -m benchmarks.plant FOLDER    # with debutanizer.csv.gz and sru.csv.gz
"""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter
from sklearn.linear_model import RidgeCV

from benchmarks.harness import main
from imrelm import DataWarning, GuidedELMRegressor, IMRELMRegressor, RELMRegressor, SoftSensor
from imrelm.series.lag_search import LagSearch

SEEDS, BATCH = 5, 50


class Case(NamedTuple):
    name: str
    X: pd.DataFrame
    y: pd.Series
    cut: int  # The rows before it are learnt.
    delay: int | None

    def fitted(self, estimator: Any, lags: Any = "auto") -> SoftSensor:
        sensor = SoftSensor(estimator, lags=lags, lab_delay=self.delay)
        return sensor.fit(self.X[: self.cut], self.y[: self.cut])

    def error(self, predicted: NDArray) -> float:
        return float(np.sqrt(((predicted - self.y)[self.cut :] ** 2).mean()))


def cases(folder: Path) -> Iterator[Case]:
    for name, target, cut, late in (
        ("debutanizer", "y", 1197, 8),
        ("sru", "y1", 7000, 10),
        ("sru", "y2", 7000, 10),
    ):
        table = pd.read_csv(folder / f"{name}.csv.gz")
        for delay in None, late:
            title = f"{name} {target}" + (f", lab {delay} rows late" if delay else "")
            yield Case(title, table.filter(like="u"), table[target], cut, delay)


def coverage_while_updating(sensor: SoftSensor, case: Case) -> float:
    """Predict each batch, with its history, before learning it."""
    held, X, y = [], case.X, case.y
    for start in range(case.cut, len(X), BATCH):
        batch, seen = slice(start, start + BATCH), slice(start - sensor.lags_ - 40, start + BATCH)
        low, high = (end[-len(y[batch]) :] for end in sensor.predict_interval(X[seen], y=y[seen]))
        held.append((low <= y[batch]) & (y[batch] <= high))
        sensor.partial_fit(X[batch], y[batch])
    return float(np.concatenate(held).mean())


def guided(folder: Path) -> None:
    """test RMSE of guided layers with automatic lags, over five seeds"""
    for case in cases(folder):
        errors, ratios, coverage = [], [], []
        for seed in range(SEEDS):
            sensor = case.fitted(GuidedELMRegressor(random_state=seed))
            errors.append(case.error(sensor.predict(case.X, case.y)))
            ratios.append(sensor.history_[sensor.n_layers_ - 1]["error"] / errors[-1])
            coverage.append(coverage_while_updating(sensor, case))
        print(
            f"{case.name}: longest lag {sensor.lags_}, median {np.median(errors):.4f}, worst seed "
            f"{max(errors) / np.median(errors):.2f}×, reported over test {min(ratios):.2f} to "
            f"{max(ratios):.2f}, coverage while updating at least {min(coverage):.1%}",
            flush=True,
        )


def paper(folder: Path) -> None:
    """test RMSE over that of RidgeCV on the same lagged inputs: median and worst of five seeds"""
    for case in cases(folder):
        for kind in IMRELMRegressor, RELMRegressor:
            sensors = [case.fitted(kind(random_state=seed)) for seed in range(SEEDS)]
            x = sensors[0].encode(case.X, y=case.y)
            ridge = RidgeCV(np.logspace(-6, 5, 23)).fit(x[: case.cut], case.y[: case.cut])
            errors = [case.error(sensor.predict(case.X, case.y)) for sensor in sensors]
            ratios = np.array(errors) / case.error(ridge.predict(x))
            print(
                f"{case.name}, {kind.__name__}: {np.median(ratios):.2f}, {ratios.max():.2f}",
                flush=True,
            )


def simulated_case(seed: int) -> Case:
    """Three of the inputs act, each after its own dead time and lag. The lab samples sparsely."""
    rng = np.random.default_rng(seed)
    every, inputs = int(rng.choice([1, 10, 60, 120])), int(rng.integers(4, 16))
    rows, longest = 3000 + 300 * every, 20 + every

    def smoothed(x: NDArray, steps: float) -> NDArray:
        x = lfilter([1], [1, -np.exp(-1 / steps)], x, axis=0)
        return x / x.std(axis=0)

    X = smoothed(rng.normal(size=(rows + longest, inputs)), rng.uniform(0.1, 0.5) * longest)
    dead = rng.integers(0, longest, 3)
    a, b, c = (
        smoothed(np.roll(X[:, j], dead[j]), 1 + rng.random() * dead[j] / 3) for j in range(3)
    )
    y = a + np.tanh(1.5 * b) + 0.4 * a * c + 0.4 * c**2 + 0.1 * rng.normal(size=len(X))
    cut = int(0.6 * rows)  # After it, the truth is known at every row.
    y[(np.arange(len(X)) % every > 0) & (np.arange(len(X)) < longest + cut)] = np.nan
    X = pd.DataFrame((X + 0.1 * rng.normal(size=X.shape))[longest:]).add_prefix("u")
    name = f"{inputs} inputs, dead times {dead.tolist()}, a result in {every} rows"
    return Case(name, X, pd.Series(y[longest:]), cut, None)


def simulated(_: Path) -> None:
    """test RMSE of guided layers on plants with dead time, over the target's deviation"""
    for case in map(simulated_case, range(8)):
        sensors = [case.fitted(GuidedELMRegressor(random_state=0), lags) for lags in (0, "auto")]
        none, auto = (case.error(sensor.predict(case.X)) for sensor in sensors)
        reported = sensors[1].history_[sensors[1].n_layers_ - 1]["error"]
        deviation = case.y.std()
        print(
            f"{case.name}: no lags {none / deviation:.2f}, auto {auto / deviation:.2f} with "
            f"longest lag {sensors[1].lags_}, reported over test {reported / auto:.2f}",
            flush=True,
        )


def lag_search(folder: Path) -> None:
    """test RMSE of a small RELM with one part of the lag search changed, over that with none"""
    best_trial = LagSearch.best_trial
    changes = {
        "never refine": patch.object(LagSearch, "refined_if_better", lambda _, start, *__: start),
        "always refine": patch.object(LagSearch, "refined_if_better", LagSearch.refined),
        "no squares": patch.object(LagSearch, "_squared", lambda _, column, option: option),
        "one resolution": patch("imrelm.series.lags._PER_OCTAVE", (1,)),
        "ignore delay": patch.object(
            LagSearch, "best_trial", lambda search, trials, _: best_trial(search, trials, 0)
        ),
    }

    def error(case: Case, change: AbstractContextManager) -> float:
        with change:
            sensor = case.fitted(RELMRegressor(n_hidden=100, random_state=0))
        return case.error(sensor.predict(case.X, case.y))

    ratios = {}
    for case in *cases(folder), *map(simulated_case, range(8)):
        usual = error(case, nullcontext())
        ratios[case.name] = {name: error(case, change) / usual for name, change in changes.items()}
    table = pd.DataFrame(ratios).T
    table.loc["Geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    main(guided, paper, simulated, lag_search, needs_data=True)
