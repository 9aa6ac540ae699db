"""Simulates a distillation column's historian and its lab sheet.

    python examples/make_column.py examples

Butane follows the reflux after 40 minutes and the tray's temperature after 10, and the feed's
make-up drifts. The historian exports every five minutes, newest first. The lab samples hourly.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

DAY = 288


def simulate(days: int = 9) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng, rows = np.random.default_rng(0), days * DAY

    def wander(steps: float) -> np.ndarray:
        keep = np.exp(-1 / steps)
        return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=rows))

    reflux, temperature, pressure, make_up = wander(6), wander(6), wander(20), wander(300)
    settled = lfilter([0.5], [1, -0.5], np.roll(reflux, 8))
    butane = 2 - 0.4 * np.tanh(settled) + 0.2 * np.roll(temperature, 2) + 0.12 * make_up
    stamps = pd.date_range("2025-03-03", periods=rows, freq="5min")
    sensors = {"reflux": 42 + 3 * reflux, "temperature": 71 + 2 * temperature}
    historian = pd.DataFrame(sensors | {"pressure": 9 + 0.2 * pressure}).round(2)
    historian.insert(0, "stamp", stamps)
    taken = np.arange(12, rows - 3, 12)
    taken += rng.integers(0, 3, len(taken))
    results = (butane[taken] + 0.02 * rng.normal(size=len(taken))).round(3)
    late = pd.to_timedelta(rng.integers(0, 5, len(taken)), "min")
    return historian, pd.DataFrame({"stamp": stamps[taken] + late, "butane": results})


def main(folder: str) -> None:
    historian, lab = simulate()
    old = historian["stamp"] < "2025-03-10"
    files = {"historian": historian[old][::-1], "historian_new": historian[~old][::-1], "lab": lab}
    for name, table in files.items():
        table.to_csv(Path(folder, f"{name}.csv"), index=False, date_format="%Y-%m-%d %H:%M")


if __name__ == "__main__":
    main(*sys.argv[1:])
