"""Soft sensors on two plants' series, and on simulated plants with dead time.

python -m benchmarks.plant FOLDER    # with debutanizer.csv.gz and sru.csv.gz
"""

import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter
from sklearn.linear_model import RidgeCV

from benchmarks.harness import in_parallel, main
from imrelm import DataWarning, GuidedELMRegressor, IMRELMRegressor, RELMRegressor, SoftSensor
from imrelm.series.lags import LagSearch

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

    def measure(case: Case, seed: int) -> tuple[int, float, float, float]:
        sensor = case.fitted(GuidedELMRegressor(random_state=seed))
        error = case.error(sensor.predict(case.X, case.y))
        reported = sensor.history_[sensor.n_layers_ - 1]["error"]
        return sensor.lags_, error, reported / error, coverage_while_updating(sensor, case)

    runs = np.array(in_parallel(measure, product(cases(folder), range(SEEDS))))
    for case, own in zip(cases(folder), runs.reshape(-1, SEEDS, 4), strict=True):
        lags, errors, ratios, coverage = own.T
        print(
            f"{case.name}: longest lag {max(lags):.0f}, median {np.median(errors):.4f}, worst seed "
            f"{max(errors) / np.median(errors):.2f}×, reported over test {min(ratios):.2f} to "
            f"{max(ratios):.2f}, coverage while updating at least {min(coverage):.1%}",
            flush=True,
        )


def paper(folder: Path) -> None:
    """test RMSE over that of RidgeCV on the same lagged inputs: median and worst of five seeds"""

    def measure(case: Case, kind: type) -> str:
        sensors = [case.fitted(kind(random_state=seed)) for seed in range(SEEDS)]
        x = sensors[0].encode(case.X, y=case.y)
        ridge = RidgeCV(np.logspace(-6, 5, 23)).fit(x[: case.cut], case.y[: case.cut])
        errors = [case.error(sensor.predict(case.X, case.y)) for sensor in sensors]
        ratios = np.array(errors) / case.error(ridge.predict(x))
        return f"{case.name}, {kind.__name__}: {np.median(ratios):.2f}, {ratios.max():.2f}"

    print(*in_parallel(measure, product(cases(folder), (IMRELMRegressor, RELMRegressor))), sep="\n")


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

    def measure(case: Case) -> str:
        sensors = [case.fitted(GuidedELMRegressor(random_state=0), lags) for lags in (0, "auto")]
        none, auto = (case.error(sensor.predict(case.X)) for sensor in sensors)
        reported = sensors[1].history_[sensors[1].n_layers_ - 1]["error"]
        deviation = case.y.std()
        return (
            f"{case.name}: no lags {none / deviation:.2f}, auto {auto / deviation:.2f} with "
            f"longest lag {sensors[1].lags_}, reported over test {reported / auto:.2f}"
        )

    print(*in_parallel(measure, zip(map(simulated_case, range(8)))), sep="\n")


def changed_error(case: Case, change: AbstractContextManager, lags: Any = "auto") -> float:
    """Return a small RELM's test RMSE, with a change to the lag search."""
    with change:
        sensor = case.fitted(RELMRegressor(n_hidden=100, random_state=0), lags)
    return case.error(sensor.predict(case.X, case.y))


def lag_search(folder: Path) -> None:
    """test RMSE of a small RELM with one part of the lag search changed, over that with none"""
    best_trial = LagSearch.best_trial
    changes = {
        "never refine": patch.object(LagSearch, "refined_if_better", lambda _, start, *__: start),
        "always refine": patch.object(LagSearch, "refined_if_better", LagSearch.refined),
        "no squares": patch.object(LagSearch, "_squared", lambda _, column, option: option),
        "one resolution": patch("imrelm.series.lags._PER_OCTAVE", (1,)),
        "free history": patch.object(LagSearch, "_history_penalty", lambda *_: 1.0),
        "no products": patch("imrelm.series.lag_screen._LEAST_PRODUCT_GAIN", np.inf),
        "ignore delay": patch.object(
            LagSearch, "best_trial", lambda search, trials, _: best_trial(search, trials, 0)
        ),
    }

    ratios = {}
    for case in *cases(folder), *map(simulated_case, range(8)):
        usual = changed_error(case, nullcontext())
        ratios[case.name] = {
            name: changed_error(case, own) / usual for name, own in changes.items()
        }
    table = pd.DataFrame(ratios).T
    table.loc["Geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


def drifting_case(seed: int, every: int) -> Case:
    """Two of four inputs act, beside an unmeasured drift that earlier results reveal."""
    rng, rows = np.random.default_rng(seed), 600 * every
    X = lfilter([0.6], [1, -0.8], rng.normal(size=(rows, 4)), axis=0)
    drift = lfilter([1], [1, -np.exp(-1 / (30 * every))], rng.normal(size=rows))
    y = np.roll(X[:, 0], 5) + np.tanh(X[:, 1]) + 0.3 * seed * drift / drift.std()
    y = np.where(np.arange(rows) % every, np.nan, y + 0.2 * rng.normal(size=rows))
    name = f"drift {0.3 * seed:.1f}, a result in {every} rows"
    return Case(name, pd.DataFrame(X).add_prefix("u"), pd.Series(y), rows // 2, 4)


def earlier_results(folder: Path) -> None:
    """test RMSE if earlier results' lags are always refined, over that with nested validation"""
    late = [case for case in cases(folder) if case.delay]
    late += [drifting_case(seed, every) for every in (1, 20) for seed in range(4)]
    always, ratios = patch.object(LagSearch, "refined_if_better", LagSearch.refined), {}
    for case, lags in product(late, (0, 7)):
        usual = changed_error(case, nullcontext(), lags)
        ratios[case.name, lags] = changed_error(case, always, lags) / usual
    table = pd.Series(ratios).unstack().add_prefix("lags=")
    table.loc["Geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


def product_case(tags: int, memory: float, other: int, every: int) -> Case:
    """The first input acts only through its product with the `other`, which may be itself."""
    rng, cut = np.random.default_rng(0), 1500 if every == 1 else 300 * every
    X = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(cut + 600, tags)), axis=0)
    y = np.roll(X[:, 0], 5) * np.roll(X[:, other], 20) + 0.1 * rng.normal(size=len(X))
    y[:cut][np.arange(cut) % every > 0] = np.nan
    name = f"u0 × u{other} of {tags} {'smooth' if memory else 'white'}, {cut // every} results"
    return Case(name, pd.DataFrame(X).add_prefix("u"), pd.Series(y), cut, None)


def products(_: Path) -> None:
    """test RMSE of guided layers over the deviation of y = a[t - 5] b[t - 20] + noise of 0.1"""

    def measure(*options: Any) -> str:
        case = product_case(*options)
        sensor = case.fitted(GuidedELMRegressor(random_state=0))
        error = case.error(sensor.predict(case.X)) / case.y.std()
        return f"{case.name}: {error:.2f}, longest lag {sensor.lags_}"

    print(*in_parallel(measure, product((12, 52), (0, 0.9), (1, 0), (1, 10))), sep="\n")


def many_tags(_: Path) -> None:
    """CPU time of a small RELM's whole fit with automatic lags, on ten times the tags"""

    def seconds(tags: int) -> float:
        rng = np.random.default_rng(0)
        X = lfilter([0.6], [1, -0.8], rng.normal(size=(3000, tags)), axis=0)
        y = np.roll(X[:, 0], 5) + np.roll(X[:, 1], 20) + 0.2 * rng.normal(size=len(X))
        started = time.process_time()
        SoftSensor(RELMRegressor(n_hidden=100, random_state=0), lags="auto").fit(X, y)
        return time.process_time() - started

    seconds(2)  # The first fit also imports.
    for tags in 10, 20:
        few, many = seconds(tags), seconds(10 * tags)
        print(
            f"{tags} tags {few:.1f} s, {10 * tags} tags {many:.1f} s: {many / few:.1f}×", flush=True
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    main(
        guided, paper, simulated, lag_search, earlier_results, products, many_tags, needs_data=True
    )
