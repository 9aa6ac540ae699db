"""Guided error and fit time on a suite, beside those of another checkout on the same machine.

PYTHONPATH=RELEASE/src python -m benchmarks.baseline FOLDER --write release.csv
python -m benchmarks.baseline FOLDER --against release.csv --peers
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.harness import synthetic
from benchmarks.learners import measure, print_accuracy, print_serving
from benchmarks.suite import averaged, halves, ratio, suite, summarise
from imrelm import DataWarning, GuidedELMRegressor


def print_changes(table: pd.DataFrame, other: pd.DataFrame) -> None:
    table = table.join(other.add_prefix("other "), how="inner")
    table["error ratio"] = ratio(table, "guided", "other guided")
    table["time ratio"] = table["guided s"] / table["other guided s"]
    print(table[["error ratio", "time ratio"]].round(3).to_string())
    for half, part in halves(table).items():
        errors, seconds = part["error ratio"], part["guided s"].sum() / part["other guided s"].sum()
        print(f"{half}, error over the other checkout's: {summarise(errors)}")
        print(f"  worst {errors.max():.3f}; fit time {seconds:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with index.csv and the data sets")
    parser.add_argument("--write", type=Path, help="keep the measures in this CSV file")
    parser.add_argument("--against", type=Path, help="compare with a file from --write")
    parser.add_argument("--peers", action="store_true", help="add the peers' accuracy, and serving")
    parser.add_argument("--sets", nargs="+", help="measure only these")
    arguments = parser.parse_args()
    other = arguments.against and pd.read_csv(arguments.against, index_col="name")
    names, load, peers = suite(arguments.data)
    learners = ("guided", *peers) if arguments.peers else ("guided",)
    X, y = synthetic(200, 4, 1)
    GuidedELMRegressor().fit(X, y[:, 0])  # Imports and compilation must not count as a fit's time.
    table = averaged(
        arguments.data, arguments.sets or names, partial(measure, names=learners), load, timed=True
    )
    if arguments.write:
        table.to_csv(arguments.write)
    print_accuracy(table)
    if arguments.peers:
        print_serving(table)
    if arguments.against:
        print_changes(table, other)


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # Test rows hold unseen categories.
    main()
