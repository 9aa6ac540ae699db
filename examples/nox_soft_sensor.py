"""A soft sensor for a gas turbine's NOx, which drifts over five years.

    python examples/nox_soft_sensor.py gas_turbine.csv.gz nox.png

The table is "Gas Turbine CO and NOx Emission" (H. Kaya, P. Tüfekci, E. Uzun; UCI Machine Learning
Repository), with its yearly files joined in order. It needs pandas and the plot extra.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

from imrelm import RELMRegressor

START, DAY = 5000, 24


def replay(table: pd.DataFrame, learns: bool, forgetting: float = 1.0) -> pd.DataFrame:
    """Fit on the first rows, then predict each day before learning it."""
    X, y = table.drop(columns=["NOX", "CO"]).to_numpy(), table["NOX"].to_numpy()
    model = RELMRegressor(n_hidden=200, alpha=0.1, forgetting=forgetting, random_state=0)
    model.fit(X[:START], y[:START])
    days = []
    for start in range(START, len(X), DAY):
        day = slice(start, start + DAY)
        low, high = model.predict_interval(X[day], coverage=0.9)
        covered = (low <= y[day]) & (y[day] <= high)
        days.append(pd.DataFrame({"error": model.predict(X[day]) - y[day], "covered": covered}))
        if learns:
            model.partial_fit(X[day], y[day])
    return pd.concat(days, ignore_index=True)


def main(data: str, picture: str) -> None:
    table = pd.read_csv(data)
    runs = {"frozen": replay(table, False), "forgetting 0.998": replay(table, True, 0.998)}
    figure, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
    for name, run in runs.items():
        squares = run["error"] ** 2
        label = f"{name}: RMSE {squares.mean() ** 0.5:.1f}"
        ax.plot(START + run.index, squares.rolling(30 * DAY).mean() ** 0.5, label=label)
        print(f"{label}, 90% intervals hold {run['covered'].mean():.1%}")
    ax.set(xlabel="Hours of operation", ylabel="RMSE over 30 days (mg/m³)", ylim=0)
    ax.legend(frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
