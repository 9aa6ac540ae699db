"""The claims of Liu and Le (2019), each measured. docs/verdict.md reads the results.

Everything runs on one thread, and times are CPU times. Each run is logged in build/.
"""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray
from sklearn.preprocessing import MinMaxScaler
from threadpoolctl import threadpool_limits

from benchmarks.harness import in_parallel, main
from benchmarks.paper import KINDS, cpu_race, mnist
from benchmarks.suite import Split, load_split, ratio, suite_names, summarise
from imrelm import DataWarning
from imrelm.linalg import forced_cholesky
from imrelm.network.layers import uniform_weights
from imrelm.textbook import _MRELM

ROWS, WIDTHS, SEEDS, DEEPEST = 1500, (50, 200), 2, 8  # These keep a run to about five minutes.
ALPHAS = 1e-6, 1e-4, 1e-2, 1.0
FIXED_DEPTH = 3  # Of MELM and MRELM. It is the depth that the paper writes out.


class NormalEquations(_MRELM):
    """The paper's orthogonal projection: every solve goes through a Gram matrix."""

    def __init__(self, gram_solve: Callable[[NDArray, NDArray], NDArray], alpha: float) -> None:
        super().__init__("sigmoid", alpha)
        self.gram_solve = gram_solve

    def solve(self, A: NDArray, B: NDArray, alpha: float = 0.0) -> NDArray:
        rows, columns = A.shape
        if rows < columns:
            return A.T @ self.gram_solve(A @ A.T + alpha * np.eye(rows), B)
        return self.gram_solve(A.T @ A + alpha * np.eye(columns), A.T @ B)


# The same network by four solvers. With "forced" it is the paper's own method.
SOLVERS: dict[str, Callable[[float], _MRELM]] = {
    "svd": partial(_MRELM, "sigmoid"),
    "inverse": partial(NormalEquations, lambda G, B: np.linalg.inv(G) @ B),
    "cholesky": partial(
        NormalEquations, lambda G, B: scipy.linalg.cho_solve(scipy.linalg.cho_factor(G), B)
    ),
    "forced": partial(NormalEquations, lambda G, B: forced_cholesky(G).solve(B)),
}


def scaled(split: Split, rows: int = ROWS) -> Split:
    """Cut the rows, and map inputs and quantities onto −1 to 1, as is usual in the literature."""
    split = replace(split.first(rows), X_test=split.X_test[:rows], y_test=split.y_test[:rows])
    inputs = MinMaxScaler((-1, 1)).fit(split.X)
    split = replace(split, X=inputs.transform(split.X), X_test=inputs.transform(split.X_test))
    if split.classification:
        return split
    low, half = split.y.min(), np.ptp(split.y) / 2
    return replace(split, y=(split.y - low) / half - 1, y_test=(split.y_test - low) / half - 1)


def splits(folder: Path, seed: int) -> Iterator[Split]:
    yield from (scaled(load_split(folder, name, seed)) for name in suite_names(folder))
    yield scaled(mnist(seed))


def grown(method: _MRELM, split: Split, width: int, seed: int) -> tuple[Callable, Iterator]:
    """Return the first layer's weights, and the maps above it at each depth."""
    first = uniform_weights(np.random.default_rng(seed), split.X.shape[1], width)
    T = np.eye(split.y.max() + 1)[split.y] if split.classification else split.y[:, None]
    return first, method.grow(method.g(first(split.X)), T)


def errors(method: _MRELM, split: Split, width: int, seed: int) -> Iterator[float]:
    """Yield the test error at each depth."""
    first, depths = grown(method, split, width, seed)
    H = method.g(first(split.X_test))
    for *added, readout in islice(depths, DEEPEST):
        H = method.output(added[-1], H) if added else H
        scores = readout(H)
        yield split.error(scores.argmax(axis=1) if split.classification else scores[:, 0])


def first_peak(by_depth: Iterator[float]) -> tuple[float, int]:
    """Add layers until the error stops falling, as the paper does. Return it, and the depth."""
    least, kept = np.inf, 0
    for error in by_depth:
        if error >= least:
            break
        least, kept = error, kept + 1
    return least, kept


def as_published(split: Split, width: int, seed: int) -> dict[str, float]:
    """Choose penalty and depth on the last fifth of the training rows, then train on them all."""
    cut = len(split.X) * 4 // 5
    tuning = replace(split.first(cut), X_test=split.X[cut:], y_test=split.y[cut:])

    def run(solver: str, alpha: float, rows: Split) -> Iterator[float]:
        return errors(SOLVERS[solver](alpha), rows, width, seed)

    def fixed(alpha: float, rows: Split) -> list[float]:
        return list(islice(run("svd", alpha, rows), FIXED_DEPTH))

    found = dict(zip(("elm", "telm", "melm"), fixed(0.0, split), strict=True))
    relm, _, mrelm = np.take(ALPHAS, np.argmin([fixed(a, tuning) for a in ALPHAS], axis=0))
    found |= {"relm": next(run("svd", relm, split)), "mrelm": fixed(mrelm, split)[-1]}
    (_, depth), alpha = min((first_peak(run("forced", a, tuning)), a) for a in ALPHAS)
    return found | by_depth("published", list(run("forced", alpha, split)), depth)


def with_departures(split: Split, width: int, seed: int, name: str, **options) -> dict[str, float]:
    kind = partial(KINDS["imrelm"][split.classification], n_hidden=width, random_state=seed)
    depth = kind(max_layers=DEEPEST, **options).fit(split.X, split.y).n_layers_
    deep = kind(n_layers=DEEPEST, **options).fit(split.X, split.y)
    return by_depth(name, list(map(split.error, deep.staged_predict(split.X_test))), depth)


def by_depth(name: str, errors: list[float], chosen: int) -> dict[str, float]:
    found = {name: errors[chosen - 1], f"{name} depth": chosen, f"{name} best": min(errors)}
    return found | {f"{name} {depth}": error for depth, error in enumerate(errors, start=1)}


def logged(part: str, runs: Iterable[dict]) -> pd.DataFrame:
    Path("build").mkdir(exist_ok=True)
    log = Path(f"build/trial-{part}.jsonl")
    with log.open("w") as file:
        for run in runs:
            print(json.dumps(run), file=file, flush=True)
    return pd.read_json(log, lines=True, precise_float=True)


def about(split: Split) -> dict:
    return {"name": split.name, "classification": split.classification}


def report(table: pd.DataFrame, ours: str, peer: str) -> None:
    """Compare two errors over the sets, with Wilcoxon's signed-rank test."""
    ratios = ratio(table, ours, peer)
    p = scipy.stats.wilcoxon(np.log(ratios)).pvalue
    many = np.exp(np.log(ratios).groupby(table["classes"] > 2).mean())
    print(
        f"{ours} over {peer}: {summarise(ratios)}, {(ratios > 1).sum()} lost, p {p:.3f}, worst "
        f"{ratios.max():.2f}; over two classes {many[True]:.3f}, the rest {many[False]:.3f}"
    )


def accuracy(folder: Path) -> None:
    """is it more accurate, and does it find the right depth?"""

    def measure(split: Split, width: int, seed: int) -> dict:
        return (
            about(split)
            | {"classes": len(set(split.y)) * split.classification, "width": width}
            | as_published(split, width, seed)
            | with_departures(split, width, seed, "uniform", nodes="uniform", standardize=False)
            | with_departures(split, width, seed, "ours")
        )

    cases = [(split, seed) for seed in range(SEEDS) for split in splits(folder, seed)]
    runs = in_parallel(measure, ((split, width, seed) for split, seed in cases for width in WIDTHS))
    for width, part in logged("accuracy", runs).groupby("width"):
        table = part.groupby("name", sort=False).mean()
        shown = ["elm", "relm", "telm", "melm", "mrelm", "published", "uniform", "ours"]
        print(f"\n{width} nodes\n{table[shown].round(4).to_string()}")
        for peer in shown[:5]:
            report(table, "published", peer)
        for ours, peer in ("mrelm", "relm"), ("uniform", "relm"), ("ours", "relm"):
            report(table, ours, peer)
        for name in shown[5:]:
            print(f"{name}: depths kept", part[f"{name} depth"].value_counts().to_dict())
            print(f"{name}: the best in {(part[name] == part[f'{name} best']).mean():.0%} of runs")
            for other in 1, 2, FIXED_DEPTH, DEEPEST, "best":
                report(table, name, f"{name} {other}")


def cost(folder: Path) -> None:
    """is it cheaper than the pseudo-inverse? 4 layers on 3,000 rows, best of 3"""

    def nudged_inverse(G: NDArray, B: NDArray) -> NDArray:
        """The plain inverse often meets a singular matrix, and then cannot be timed."""
        return np.linalg.inv(G + 1e-12 * G.max() * np.eye(len(G))) @ B

    methods = {name: SOLVERS[name](0.01) for name in ("svd", "forced")}
    methods["inverse"] = NormalEquations(nudged_inverse, 0.01)

    def train(method: _MRELM, split: Split, width: int) -> None:
        list(islice(grown(method, split, width, 0)[1], 4))

    def measure(split: Split, width: int) -> dict:
        rivals = {name: partial(train, method, split, width) for name, method in methods.items()}
        ours = KINDS["imrelm"][split.classification](
            n_hidden=width, n_layers=4, alpha=0.01, nodes="uniform", standardize=False
        )
        rivals["ours"] = partial(ours.set_params(random_state=0).fit, split.X, split.y)
        seconds = dict(zip(rivals, cpu_race(*rivals.values()), strict=True))
        return {"name": split.name, "width": width} | seconds

    sets = [scaled(load_split(folder, name, 0), 3000) for name in ("pendigits", "protein")]
    runs = (measure(split, width) for split in sets for width in (100, 500))
    print(logged("cost", runs).round(3).to_string())


def stability(folder: Path) -> None:
    """does forcing keep it stable? 4 layers of 100 nodes, on one split, from 5 first layers"""

    def measure(split: Split, seed: int) -> dict:
        found = about(split) | {"one layer": next(errors(SOLVERS["svd"](0.01), split, 100, seed))}
        for name, solver in SOLVERS.items():
            try:
                found[name] = list(islice(errors(solver(0.01), split, 100, seed), 4))[-1]
            except np.linalg.LinAlgError:
                found[name] = None
        return found

    runs = logged("stability", in_parallel(measure, product(splits(folder, 0), range(5))))
    spread = runs.groupby("name").std()
    for name in (*SOLVERS, "one layer"):
        ratios = ratio(runs, name, "svd").dropna()
        print(
            f"{name}: {len(runs) - len(ratios)} of {len(runs)} failed. Error over the SVD's: "
            f"median {ratios.median():.3f}, worst {ratios.max():.3g}, {(ratios > 1.5).sum()} above "
            f"1.5. Deviation over the SVD's: median {(spread[name] / spread['svd']).median():.2f}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    with threadpool_limits(1):
        main(accuracy, cost, stability, needs_data=True)
