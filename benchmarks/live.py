"""A soft sensor that is left running: on four plants' series, and through a simulated year.

python -m benchmarks.live FOLDER    # with the four series' NAME.csv.gz
"""

import copy
import pickle
import time
import tracemalloc
import warnings
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import in_parallel, main
from imrelm import DataWarning, GuidedELMRegressor, IMRELMRegressor, SoftSensor

DELAY, DAY = 4, 1440
# The pool's members were chosen on the first two.
SERIES = {
    "debutanizer": ("y", []),
    "flotation_2017": ("% Silica Concentrate", ["NewDateTime"]),
    "sru": ("y1", ["y2"]),
    "distillation_tower": ("VapourPressure", ["Date"]),
}


def load_series(folder: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    target, others = SERIES[name]
    table = pd.read_csv(folder / f"{name}.csv.gz")
    return table.drop(columns=[target, *others]), table[target]


def refitted_ridge(X: pd.DataFrame, y: pd.Series) -> NDArray:
    """Predict the second half by ridge on recent means, refitted at 20 even points."""
    means = [X.rolling(rows, 1).mean() for rows in (1, 4, 16)]
    means += [y.shift(DELAY).rolling(rows, 1).mean() for rows in (1, 6, 24)]
    z, predicted = pd.concat(means, axis=1).to_numpy(), []
    for start, stop in pairwise(np.linspace(len(y) // 2, len(y), 21).astype(int)):
        known = slice(DELAY, start - DELAY + 1)
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 4, 9)))
        predicted.append(ridge.fit(z[known], y[known]).predict(z[start:stop]))
    return np.concatenate(predicted)


def rmse(errors: NDArray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def replay(folder: Path) -> None:
    """RMSE over a refitted ridge's, and coverage, with each result known four rows later"""

    def measure(name: str, kind: type) -> dict:
        X, y = load_series(folder, name)
        half = len(y) // 2
        ridge = rmse(refitted_ridge(X, y) - y[half:])
        sensor = SoftSensor(kind(random_state=0), lab_delay=DELAY).fit(X[:half], y[:half])
        frozen = sensor.predict(X, y)[half:]
        answer = sensor.step(X[half:], y[half:])
        return {
            "method": kind.__name__,
            "series": name,
            "ridge": ridge,
            "frozen": rmse(frozen - y[half:]) / ridge,
            "live": rmse(answer.prediction - y[half:]) / ridge,
            "coverage": y[half:].between(answer.low, answer.high).mean(),
            "good": np.mean(answer.status == "good"),
            "refused": sum(entry["refused"] for entry in sensor.log_),
        }

    runs = in_parallel(measure, product(SERIES, (GuidedELMRegressor, IMRELMRegressor)))
    table = pd.DataFrame(runs).set_index(["method", "series"])
    table = table.sort_index(level=0, sort_remaining=False)
    print(table.round(4).to_string())
    print(np.exp(np.log(table[["frozen", "live"]]).groupby(level=0).mean()).round(3))


def simulated_plant(days: int) -> tuple[pd.DataFrame, pd.Series]:
    """20 tags, a row a minute. Three act after dead times, and an unmeasured fouling drifts."""
    rng, rows = np.random.default_rng(0), days * DAY

    def smoothed(x: NDArray, minutes: float) -> NDArray:
        x = lfilter([1], [1, -np.exp(-1 / minutes)], x, axis=0)
        return x / x.std(axis=0)

    u = smoothed(rng.normal(size=(rows, 20)), 240)
    u[240 * DAY :, 0] += np.minimum(np.arange(max(rows - 240 * DAY, 0)) / 360, 2.5)  # A new grade.
    a, b, c = (smoothed(np.roll(u[:, j], dead), 20) for j, dead in enumerate((30, 60, 10)))
    fouling = 0.4 * smoothed(rng.normal(size=rows), 20 * DAY)
    y = 90 + a + np.tanh(b) + 0.3 * c**2 + fouling + 0.1 * rng.normal(size=rows)
    X = pd.DataFrame((50 + 5 * (u + 0.05 * rng.normal(size=u.shape))).round(2)).add_prefix("tag")
    return X.assign(time=pd.date_range("2025-01-01", periods=rows, freq="min")), pd.Series(y)


FAULTS = {  # The first day and the length in days.
    "dead tag": (90, 3),
    "frozen link": (120, 1.5),
    "shutdown": (150, 7),
    "change of unit": (180, 2),
    "wrong clock": (210, 1),
}


def disturbed(X: pd.DataFrame, y: pd.Series) -> tuple[pd.DataFrame, pd.Series, dict[str, slice]]:
    rows = {name: slice(a * DAY, int((a + b) * DAY)) for name, (a, b) in FAULTS.items()}
    tags, y, clock = (
        X.drop(columns="time").to_numpy(copy=True),
        y.to_numpy(copy=True),
        X["time"].copy(),
    )
    tags[rows["dead tag"], 0] = 0.0
    frozen = rows["frozen link"]
    tags[frozen], y[frozen] = tags[frozen.start - 1], y[frozen.start - 1]
    tags[rows["shutdown"]], y[rows["shutdown"]] = 0.02 * tags[rows["shutdown"]], np.nan
    tags[rows["change of unit"], 1] = 1.8 * tags[rows["change of unit"], 1] + 32
    clock.iloc[rows["wrong clock"]] += pd.Timedelta("365D")
    return pd.DataFrame(tags).add_prefix("tag").assign(time=clock), pd.Series(y), rows


def year(_: Path) -> None:
    """a year at a row a minute and a result in four hours, with five faults and a grade change"""
    start, (X, y) = 60 * DAY, simulated_plant(425)
    broken, measured, faults = disturbed(X, y)

    def lab(values: pd.Series, rows: slice) -> pd.DataFrame:
        return pd.DataFrame({"time": X["time"][rows], "y": values[rows]})[::240].dropna()

    fitted = SoftSensor(GuidedELMRegressor(random_state=0), time="time", lab_delay="2h")
    fitted.fit(X[:start], lab(y, slice(start)))

    def live(readings: pd.DataFrame, values: pd.Series) -> tuple[pd.DataFrame, list]:
        sensor, answers, months = copy.deepcopy(fitted), [], []
        for day in range(start, len(X), DAY):
            rows = slice(day, day + DAY)
            if day - start in (29 * DAY, 364 * DAY):
                months.append((pickle.dumps(sensor), readings[rows]))
            answers.append(pd.DataFrame(vars(sensor.step(readings[rows], lab(values, rows)))))
        return pd.concat(answers).set_axis(X.index[start:]), months

    (faulty, months), (undisturbed, _) = in_parallel(live, [(broken, measured), (X, y)])
    good, healthy = faulty["status"] == "good", pd.Series(True, X.index[start:])
    for name, rows in faults.items():
        healthy.loc[rows.start : rows.stop - 1] = False
        after = slice(rows.stop + DAY, rows.stop + 4 * DAY)
        errors = [rmse((run["prediction"] - y).loc[after]) for run in (faulty, undisturbed)]
        print(
            f"{name}: called good for {good.loc[rows.start : rows.stop - 1].sum()} min, error over "
            f"the undisturbed run's on days 2 to 4 after the repair {errors[0] / errors[1]:.2f}"
        )
    print(f"Healthy rows that are not good: {1 - good[healthy].mean():.2%}")
    print(faulty["reason"][healthy].value_counts()[1:6].to_string())
    first, last = (pd.Series(costs(*month)) for month in months)
    print(pd.DataFrame({"first month": first, "last": last, "ratio": last / first}).round(3))


def costs(saved: bytes, readings: pd.DataFrame) -> dict[str, float]:
    """Time single steps in turn with the predictions of a bare model, on the same rows."""
    tracemalloc.start()
    sensor = pickle.loads(saved)
    memory = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    tags = readings.drop(columns="time")
    bare = GuidedELMRegressor(random_state=0).fit(
        tags[:360], tags["tag0"][:360] * tags["tag1"][:360]
    )
    seconds = np.zeros((300, 2))
    for i, own in enumerate(seconds):
        for j, (call, row) in enumerate(((sensor.step, readings), (bare.predict, tags))):
            row, started = row[i : i + 1], time.perf_counter()
            call(row)
            own[j] = time.perf_counter() - started
    step, predict = np.median(seconds, axis=0)
    found = {"step, ms": 1e3 * step, "over a bare predict": step / predict}
    return found | {"memory, MB": memory / 1e6, "file, MB": len(saved) / 1e6}


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    main(replay, year, needs_data=True)
