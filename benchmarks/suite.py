"""The public data sets, and the protocol that every accuracy figure follows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import product, starmap
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from benchmarks.harness import in_parallel


@dataclass(frozen=True)
class Split:
    name: str
    classification: bool
    X: NDArray
    X_test: NDArray
    y: NDArray
    y_test: NDArray

    @property
    def raw(self) -> bool:
        """Whether the table keeps its text, dates and gaps."""
        return isinstance(self.X, pd.DataFrame)

    def error(self, predicted: NDArray) -> float:
        """Return the error rate, or the RMSE over the training target's deviation."""
        if self.classification:
            return float(np.mean(predicted != self.y_test))
        return float(np.sqrt(np.mean((predicted - self.y_test) ** 2)) / self.y.std())

    def first(self, rows: int) -> "Split":
        """Keep only some of the training rows, which are in random order."""
        return replace(self, X=self.X[:rows], y=self.y[:rows])


def catalogue(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "index.csv", index_col="name")


def suite_names(folder: Path) -> list[str]:
    return list(catalogue(folder).query("suite").index)


def load_split(folder: Path, name: str, seed: int, most_rows: int | None = 8000) -> Split:
    entry = catalogue(folder).loc[name]
    targets = entry["targets"].split(";")
    frame = pd.read_csv(folder / f"{name}.csv.gz")
    inputs = pd.get_dummies(frame.drop(columns=targets), dtype=float)
    X, y = inputs.fillna(inputs.median()).to_numpy(float), frame[targets[0]].to_numpy()
    classification = entry["task"] == "classification"
    y = np.unique(y, return_inverse=True)[1] if classification else y.astype(float)
    if most_rows and len(X) > most_rows:
        rows = np.random.default_rng(0).permutation(len(X))[:most_rows]
        X, y = X[rows], y[rows]
    return _split(name, classification, X, y, seed)


def load_raw(folder: Path, name: str, seed: int) -> Split:
    entry, frame = catalogue(folder).fillna("").loc[name], pd.read_csv(folder / f"{name}.csv.gz")
    for column in frame:
        if column in entry["dates"].split(";"):
            frame[column] = pd.to_datetime(frame[column])
        elif column in entry["categorical"].split(";"):
            frame[column] = frame[column].astype("category")
    return raw_split(name, entry["task"] == "classification", frame, entry["target"], seed)


def raw_split(
    name: str, classification: bool, frame: pd.DataFrame, target: str, seed: int
) -> Split:
    """Keep a table's text, dates and gaps as they are."""
    if len(frame) > 10_000:
        frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))[:10_000]]
    X, y = frame.drop(columns=target), frame[target].to_numpy()
    y = np.unique(y, return_inverse=True)[1] if classification else y.astype(float)
    X = X.astype({column: "category" for column in X if X[column].dtype.kind not in "biufM"})
    return _split(name, classification, X, y, seed)


def _split(name: str, classification: bool, X: NDArray, y: NDArray, seed: int) -> Split:
    stratify = y if classification else None
    parts = train_test_split(X, y, test_size=0.25, random_state=seed, stratify=stratify)
    return Split(name, classification, *parts)


def suite(folder: Path) -> tuple[list[str], Callable[[Path, str, int], Split], tuple[str, ...]]:
    """Return the names in the clean or the raw suite, how to load them, and the peers there."""
    if "suite" in catalogue(folder):
        return suite_names(folder), load_split, ("hgb", "catboost")
    return list(catalogue(folder).index), load_raw, ("catboost",)


def averaged(
    folder: Path,
    names: Iterable[str],
    measure: Callable[[Split, int], dict[str, float]],
    load: Callable[[Path, str, int], Split] = load_split,
    timed: bool = False,
) -> pd.DataFrame:
    """Return a row for each set, with its measures averaged over the seeds 0 and 1."""

    def run(name: str, seed: int) -> dict:
        split = load(folder, name, seed)
        about = {"name": name, "classification": split.classification, "raw": split.raw}
        return about | measure(split, seed)

    cases = product(names, (0, 1))
    runs = list(starmap(run, cases)) if timed else in_parallel(run, cases)
    return pd.DataFrame(runs).groupby("name", sort=False).mean()


def halves(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The guided defaults were developed on every other set, from the first."""
    return {"All": table, "Developed on": table[::2], "Held out": table[1::2]}


def ratio(table: pd.DataFrame, ours: str, peer: str) -> pd.Series:
    """Divide errors. Some are nearly zero, so both get more: 0.005 if rates, and 0.002 if raw."""
    extra = np.where(table.get("raw", False), 0.002, 0.005 * table["classification"])
    return (table[ours] + extra) / (table[peer] + extra)


def summarise(ratios: pd.Series) -> str:
    return (
        f"median {ratios.median():.3f}, geometric mean {np.exp(np.log(ratios).mean()):.3f}, "
        f"{(ratios < 1).sum()} of {len(ratios)} won"
    )
