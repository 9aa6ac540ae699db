"""Spectra, beside PLS with its components and preprocessing tuned by cross-validation."""

import itertools
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from brukeropus import read_opus
from numpy.typing import NDArray
from scipy.signal import savgol_filter
from scipy.stats import gmean
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import mean_squared_error, root_mean_squared_error
from sklearn.model_selection import KFold, RepeatedKFold

from benchmarks.harness import in_parallel, main
from imrelm import DataWarning, GuidedELMRegressor, IMRELMRegressor

TARGETS = {  # Every other set, from the first, guided the design.
    "corn_instrument1": "oil",
    "corn_instrument2": "oil",
    "gasoline": "octane",
    "sugarcane_nirscan_nano": "TS",
    "sugarcane_micronir1700": "TS",
    "sugarcane_tellspec": "TS",
    "tablet_instrument1": "assay",
    "tablet_instrument2": "assay",
    "tecator": "fat",
    "yam_soil": "C",
}
_MOST_COMPONENTS = 20


def read(folder: Path, name: str) -> tuple[NDArray, NDArray, NDArray | None]:
    """Return the spectra, the target and the published test rows, if there are any."""
    if name == "yam_soil":
        with tempfile.TemporaryDirectory() as scans:
            with tarfile.open(folder / "tables" / "yam_soil_mir_opus.tar.gz") as archive:
                archive.extractall(scans, filter="data")
            lab = pd.read_csv(f"{scans}/yam_soil_mir/reference.csv")
            x = [read_opus(f"{scans}/yam_soil_mir/{file}").a.y for file in lab["file"]]
        return np.array(x, float), lab[TARGETS[name]].to_numpy(), None
    table = pd.read_csv(folder / ("data" if name == "tecator" else "plant") / f"{name}.csv.gz")
    table = table.dropna(subset=TARGETS[name])
    test = (table["split"] == "test").to_numpy() if "split" in table else None
    return table.filter(regex=r"^\d|absorbance").to_numpy(), table[TARGETS[name]].to_numpy(), test


def treated(x: NDArray, snv: bool, order: int) -> NDArray:
    """Also rotate the spectra into as few columns as there are rows, which PLS is blind to."""
    if snv:
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    return np.linalg.qr((savgol_filter(x, 15, 2, order, axis=1) if order else x).T, "r").T


def pls_path(x: NDArray, y: NDArray, train: NDArray, test: NDArray) -> NDArray:
    """Return the predictions with each number of components, which nest."""
    pls = PLSRegression(_MOST_COMPONENTS, scale=False).fit(x[train], y[train])
    return y[train].mean() + np.cumsum(pls.transform(x[test]) * pls.y_loadings_, axis=1)


def tuned_pls(views: list[NDArray], y: NDArray, train: NDArray, test: NDArray) -> NDArray:
    folds = [(train[a], train[b]) for a, b in KFold(10, shuffle=True, random_state=0).split(train)]
    errors = [
        sum(np.square(pls_path(x, y, a, b) - y[b, None]).sum(axis=0) for a, b in folds)
        for x in views
    ]
    view, count = np.unravel_index(np.argmin(errors), np.shape(errors))
    return pls_path(views[view], y, train, test)[:, count]


def reported(model: GuidedELMRegressor | IMRELMRegressor) -> float:
    return model.history_[model.n_layers_ - 1]["error"]


def _by_folds(folder: Path, names: list[str]) -> None:
    def measure(x: NDArray, y: NDArray, views: list, seed: int, fold: tuple) -> dict[str, float]:
        train, test = fold
        found = {"pls": tuned_pls(views, y, train, test)}
        for method, kind in ("guided", GuidedELMRegressor), ("imrelm", IMRELMRegressor):
            model = kind(spectra="auto", random_state=seed).fit(x[train], y[train])
            found[method] = model.predict(x[test])
        return {method: mean_squared_error(y[test], own) for method, own in found.items()}

    runs = []
    for name in names:
        x, y, _ = read(folder, name)
        views = [treated(x, *way) for way in itertools.product((False, True), range(3))]
        folds = RepeatedKFold(n_repeats=3 if len(y) < 100 else 1, random_state=0).split(x)
        errors = in_parallel(measure, ((x, y, views, *own) for own in enumerate(folds)))
        runs += [{"set": name} | own for own in errors]
    table = pd.DataFrame(runs).groupby("set", sort=False).mean() ** 0.5
    ratios = table[["guided", "imrelm"]].div(table["pls"], axis=0)
    print(ratios.assign(pls=table["pls"]).round(3).to_string())
    print("Geometric means", gmean(ratios).round(3))


def developed(folder: Path) -> None:
    """RMSE over tuned PLS by repeated folds, on the sets that guided the design"""
    _by_folds(folder, list(TARGETS)[::2])


def held_out(folder: Path) -> None:
    """the same on the other sets"""
    _by_folds(folder, list(TARGETS)[1::2])


def few(folder: Path) -> None:
    """true over reported RMSE, and coverage at 90%, of guided models on 30 to 60 samples"""

    def measure(x: NDArray, y: NDArray, seed: int, size: int) -> dict[str, float]:
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [size])
        model = GuidedELMRegressor(spectra="auto", random_state=seed).fit(x[train], y[train])
        low, high = model.predict_interval(x[test], 0.9)
        ratio = root_mean_squared_error(y[test], model.predict(x[test])) / reported(model)
        return {"ratio": ratio, "covered": np.mean((low <= y[test]) & (y[test] <= high))}

    runs = []
    for place, name in enumerate(TARGETS):
        x, y, _ = read(folder, name)
        sizes = np.linspace(30, min(60, len(y) - 15), 8).astype(int)
        found = in_parallel(measure, ((x, y, *own) for own in enumerate(sizes)))
        runs += [{"set": name, "held out": place % 2} | own for own in found]
    table, how = pd.DataFrame(runs).assign(all=""), {"ratio": "median", "covered": "mean"}
    for key in "set", "held out", "all":
        print(table.groupby(key, sort=False).agg(how).round(2).to_string())


def references(folder: Path) -> None:
    """the share of samples that IMRELM names among 50 or 100, when two references are wrong"""

    def measure(x: NDArray, y: NDArray, seed: int) -> dict[str, float]:
        rng = np.random.default_rng(seed)
        rows = np.sort(rng.permutation(len(y))[: 50 + 50 * (seed % 2)])
        model = IMRELMRegressor(spectra="auto", random_state=seed)

        def named(errors: NDArray) -> NDArray:
            found = model.fit(x[rows], y[rows] + errors)._model.screening
            return (abs(found.residual) > 1) & (found.distance <= 1)

        shares, rmse = {"sound": named(np.zeros(len(rows))).mean()}, reported(model)
        for size in 6, 10, 20:
            signs = (rng.permutation(len(rows)) < 2) * rng.choice([-1, 1], len(rows))
            shares[f"wrong by {size} RMSE"] = named(size * rmse * signs)[signs != 0].mean()
        return shares

    runs = []
    for place, name in enumerate(TARGETS):
        x, y, _ = read(folder, name)
        found = in_parallel(measure, ((x, y, seed) for seed in range(6)))
        runs += [{"set": name, "held out": place % 2} | own for own in found]
    for key in "set", "held out":
        print(pd.DataFrame(runs).groupby(key, sort=False).mean(numeric_only=True).to_string())


def transfer(folder: Path) -> None:
    """guided models with 12 random standards, on the published splits, by means over five draws"""
    runs = []
    for name in "corn", "tablet":
        (first, y, test), (second, *_) = (read(folder, f"{name}_instrument{i}") for i in (1, 2))
        spectra, model = (first, second), GuidedELMRegressor(spectra="auto", random_state=0)

        def error(x: NDArray, model=model, y=y, test=test) -> float:
            return root_mean_squared_error(y[test], model.predict(x[test]))

        plain = []  # The error on each instrument, after a calibration on each.
        for x in spectra:
            model.fit(x[~test], y[~test])
            plain.append([error(own) for own in spectra])
        for (old, new), seed in itertools.product([(0, 1), (1, 0)], range(5)):
            rows = np.random.default_rng(seed).choice(np.flatnonzero(~test), 12, replace=False)
            x, other = spectra[old], spectra[new]
            model.fit(x[~test], y[~test], standards=(x[rows], other[rows]))
            figures = {
                "second/new": error(other) / plain[new][new],
                "without standards": plain[old][new] / plain[new][new],
                "first with/without": error(x) / plain[old][old],
                "second/reported": error(other) / reported(model),
                "second flagged": np.mean(model.check(other[test]).novelty > 1),
            }
            runs.append({"set": f"{name} {old + 1} to {new + 1}"} | figures)
    print(pd.DataFrame(runs).groupby("set", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # Some test rows stray, and some samples are odd.
    main(developed, held_out, few, references, transfer, needs_data=True)
