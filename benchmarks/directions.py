"""What true monotonic constraints cost, and how well gains match those of a simulated plant."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import main
from benchmarks.suite import Split, averaged, load_raw
from imrelm import DataWarning, GuidedELMRegressor, IMRELMRegressor, SoftSensor

TRUE = {"diamonds": {"carat": 1}, "ames": {"area": 1}, "used_cars": {"mileage": -1}}
# Each tag's level, deviation, gain, dead time and time constant, in its own units and in steps.
TAGS = {
    "reflux": (40, 2, -0.5, 4, 6),
    "feed": (900, 50, 0.02, 10, 3),
    "steam": (3, 0.1, 6.0, 0, 8),
}


def constraints(folder: Path) -> None:
    """the test error with a true constraint, over that of the free model"""

    def errors(split: Split, seed: int) -> dict[str, float]:
        found = {}
        for name, asked in ("free", None), ("constrained", TRUE[split.name]):
            model = GuidedELMRegressor(monotonic_cst=asked, random_state=seed)
            found[name] = split.error(model.fit(split.X, split.y).predict(split.X_test))
        return found

    table = averaged(folder, TRUE, errors, load_raw)
    print(table.assign(ratio=table["constrained"] / table["free"]).round(4).to_string())


def simulated(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """First-order lags with dead times, an unmeasured drift, and a result every fourth row."""
    rng = np.random.default_rng(seed)

    def wandering(memory: float) -> np.ndarray:
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=rows))

    X, y = pd.DataFrame(), 0.3 * wandering(0.98) + 0.1 * rng.normal(size=rows)
    for name, (level, deviation, gain, dead, constant) in TAGS.items():
        moves, pole = deviation * wandering(0.97), np.exp(-1 / constant)
        X[name] = level + moves
        y += lfilter([0] * dead + [gain * (1 - pole)], [1, -pole], moves)
    return X, np.where(np.arange(rows) % 4, np.nan, y)


def gains(_: Path) -> None:
    """a sensor's median gains over the true ones, on 8,000 rows with 2,000 results"""
    (X, y), true = simulated(8000, seed=1), np.array([tag[2] for tag in TAGS.values()])
    estimators = {"imrelm": IMRELMRegressor(), "guided": GuidedELMRegressor()}
    estimators["constrained"] = GuidedELMRegressor(monotonic_cst=np.sign(true))
    for name, estimator in estimators.items():
        for delay in None, 8:
            sensor = SoftSensor(estimator.set_params(random_state=0), lab_delay=delay).fit(X, y)
            ratios = np.nanmedian(sensor.gains(X[-1000:], y=y[-1000:]), axis=0) / true
            error = sensor.history_[sensor.n_layers_ - 1]["error"]
            print(f"{name}, lab delay {delay}: {ratios.round(3)}, validation RMSE {error:.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # Test rows hold unseen categories.
    main(constraints, gains, needs_data=True)
