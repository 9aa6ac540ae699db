"""Spectra, beside PLS with its components and preprocessing tuned by cross-validation."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, train_test_split

from benchmarks.harness import main
from benchmarks.suite import Split
from imrelm import DataWarning, GuidedELMRegressor, IMRELMRegressor, RELMRegressor

SEEDS = range(5)
FILES = {"gasoline": "octane", "corn_instrument1": "oil", "tablet_instrument1": "assay"}
_MOST_COMPONENTS = 20


def splits(folder: Path, seed: int) -> Iterator[Split]:
    """Three sets in plant/ keep their published splits. Tecator's, in data/, follows the seed."""
    for name, target in FILES.items():
        X = pd.read_csv(folder / "plant" / f"{name}.csv.gz")
        test, y = (X.pop("split") == "test").to_numpy(), X.pop(target).to_numpy()
        yield Split(name, False, X[~test], X[test], y[~test], y[test])
    frame = pd.read_csv(folder / "data" / "tecator.csv.gz")
    X, y = frame.filter(like="absorbance"), frame["fat"].to_numpy()
    yield Split("tecator", False, *train_test_split(X, y, test_size=0.25, random_state=seed))


def treated(X: pd.DataFrame, snv: bool, order: int) -> NDArray:
    x = X.to_numpy()
    if snv:
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    return savgol_filter(x, 15, 2, order, axis=1) if order else x


def pls_path(x: NDArray, y: NDArray, new: NDArray) -> NDArray:
    """Return the predictions with each number of components, which nest."""
    pls = PLSRegression(_MOST_COMPONENTS, scale=False).fit(x, y)
    return y.mean() + np.cumsum(pls.transform(new) * pls.y_loadings_, axis=1)


def tuned_pls(split: Split, seed: int) -> NDArray:
    folds, y = list(KFold(10, shuffle=True, random_state=seed).split(split.X)), split.y
    errors = {}
    for way in itertools.product((False, True), range(3)):
        x = treated(split.X, *way)
        squares = (np.square(pls_path(x[a], y[a], x[b]) - y[b, None]).sum(0) for a, b in folds)
        errors |= {(way, k): error for k, error in enumerate(sum(squares))}
    way, k = min(errors, key=errors.get)
    return pls_path(treated(split.X, *way), y, treated(split.X_test, *way))[:, k]


def _rmse(split: Split, predictions: dict[str, NDArray]) -> dict[str, object]:
    errors = {name: root_mean_squared_error(split.y_test, p) for name, p in predictions.items()}
    return {"name": split.name} | errors


def guided(folder: Path) -> None:
    """test RMSE of guided layers with spectra="auto", and of tuned PLS, over five seeds"""
    runs = []
    for seed in SEEDS:
        for split in splits(folder, seed):
            model = GuidedELMRegressor(spectra="auto", random_state=seed).fit(split.X, split.y)
            found = {"guided": model.predict(split.X_test), "pls": tuned_pls(split, seed)}
            reported = model.history_[model.n_layers_ - 1]["error"]
            runs.append(_rmse(split, found) | {"reported": reported})
    by_name = pd.DataFrame(runs).groupby("name", sort=False)
    table = by_name.mean().assign(ratio=lambda mean: mean["guided"] / mean["pls"])
    table["worst seed"] = by_name["guided"].max() / by_name["guided"].median()
    print(table.round(4).to_string())
    print(f"Geometric mean {np.exp(np.log(table['ratio']).mean()):.3f}")


def paper(folder: Path) -> None:
    """the paper's methods over RidgeCV on the same inputs, and over tuned PLS, over five seeds"""
    runs = []
    for seed, spectra in itertools.product(SEEDS, ("auto", None)):
        for split in splits(folder, seed):
            found = {"pls": tuned_pls(split, seed)} if spectra else {}
            for name, kind in ("relm", RELMRegressor), ("imrelm", IMRELMRegressor):
                model = kind(spectra=spectra, random_state=seed).fit(split.X, split.y)
                found[name] = model.predict(split.X_test)
            ridge = RidgeCV(np.logspace(-6, 5, 45)).fit(model.encode(split.X), split.y)
            found["ridge"] = ridge.predict(model.encode(split.X_test))
            runs.append(_rmse(split, found) | {"spectra": str(spectra)})
    table = pd.DataFrame(runs).groupby(["spectra", "name"], sort=False).mean()
    for name, peer in itertools.product(("relm", "imrelm"), ("ridge", "pls")):
        table[f"{name}/{peer}"] = table[name] / table[peer]
    print(table.round(3).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # Gasoline's test rows stray in a few channels.
    main(guided, paper, needs_data=True)
