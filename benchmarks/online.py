"""Learning from a stream."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pyoselm import OSELMRegressor

from benchmarks.harness import main, race, synthetic
from examples.nox_soft_sensor import replay
from imrelm import RELMRegressor


def drift(folder: Path) -> None:
    """NOx of the gas turbine, predicted a day at a time"""
    table = pd.read_csv(folder / "gas_turbine.csv.gz")
    for learns, forgetting in (False, 1), (True, 1), (True, 0.9995), (True, 0.998), (True, 0.99):
        run = replay(table, learns, forgetting)
        rmse, coverage = (run["error"] ** 2).mean() ** 0.5, run["covered"].mean()
        print(f"learns {learns}, forgetting {forgetting}: RMSE {rmse:.2f}, coverage {coverage:.1%}")


def speed(_: Path) -> None:
    """milliseconds to predict and then learn a batch at 500 nodes, beside pyoselm"""
    X, Y = synthetic(8000, 10, 1)
    y = Y[:, 0]

    def stream(model: Any, size: int, steps: int) -> None:
        for start in range(2000, 2000 + size * steps, size):
            model.predict(X[start : start + size])
            model.partial_fit(X[start : start + size], y[start : start + size])

    for size, steps in (1, 100), (100, 50):
        models = {
            "imrelm": RELMRegressor(n_hidden=500, random_state=0),
            "pyoselm": OSELMRegressor(n_hidden=500),
            "pyoselm with Woodbury": OSELMRegressor(n_hidden=500, use_woodbury=True),
        }
        runs = (partial(stream, m.fit(X[:2000], y[:2000]), size, steps) for m in models.values())
        times = race(*runs)
        for name, seconds in zip(models, times, strict=True):
            print(f"{size} rows, {name}: {1000 * seconds / steps:.2f}, {seconds / times[0]:.1f}×")


if __name__ == "__main__":
    main(drift, speed, needs_data=True)
