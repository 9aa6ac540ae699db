"""Speed and memory on synthetic data in memory."""

import runpy
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg

from benchmarks.harness import main, race, run_process, synthetic
from benchmarks.peers import new_hpelm
from imrelm import GuidedELMRegressor, IMRELMClassifier, IMRELMRegressor, RELMRegressor
from imrelm.linalg import forced_cholesky

# By its path, as some installed packages take the name "tests".
mrelm = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "reference.py"))["mrelm"]


def report(ours: float, peer: float, what: str) -> None:
    print(f"{what}: {ours:.3f} s against {peer:.3f} s, {ours / peer:.2f}× the time, ", end="")
    print(f"{peer / ours:.2f}× the speed", flush=True)


def hpelm() -> None:
    """100,000 × 50, 1000 nodes, 10 targets and a fixed penalty, beside hpelm"""
    X, Y = synthetic(100_000, 50, 10)

    def compare(dtype: str, precision: str) -> None:
        ours, peers = RELMRegressor(alpha=1.0, dtype=dtype, random_state=0), []

        def train() -> None:
            peers.append(new_hpelm(50, 10, norm=1.0, precision=precision))
            peers[-1].train(X, Y)

        report(*race(lambda: ours.fit(X, Y), train), f"fit, {dtype}")
        report(*race(lambda: ours.predict(X), lambda: peers[-1].predict(X)), f"predict, {dtype}")

    compare("float64", "double")
    compare("float32", "single")


def gram() -> None:
    """one layer of 1000 nodes on 100,000 × 50, beside its bare Gram product"""
    X, Y = synthetic(100_000, 50, 1)
    for dtype in "float64", "float32":
        model = RELMRegressor(alpha=1.0, dtype=dtype, random_state=0)
        report(*race(partial(model.fit, X, Y), bare_gram(len(X), dtype)), dtype)


def bare_gram(rows: int, dtype: str) -> Callable[[], None]:
    """Return a call that multiplies out so many rows of 1000 numbers, and does nothing else."""
    block = np.random.default_rng(0).random((10_000, 1000), dtype)

    def multiply() -> None:
        for _ in range(rows // len(block)):
            block.T @ block

    return multiply


def layers() -> None:
    """five layers of 1000 nodes beside one layer"""
    for kind, outputs in (IMRELMRegressor, 1), (IMRELMClassifier, 10):
        X, Y = synthetic(100_000, 50, outputs)
        y = Y[:, 0] if outputs == 1 else Y.argmax(axis=1)
        five, one = (kind(alpha=1.0, n_layers=k, random_state=0) for k in (5, 1))
        times = race(partial(five.fit, X, y), partial(one.fit, X, y))
        report(*times, f"five over one, 100,000 rows, {outputs} outputs")
        answer = "predict" if outputs == 1 else "decision_function"
        before = getattr(five, answer)(X[:2000])
        nudged = np.nextafter(X, np.random.default_rng(0).choice([-np.inf, np.inf], X.shape))
        after = getattr(five.fit(nudged, y), answer)(nudged[:2000])
        print(f"  the last bit of X moves its scores by {np.abs(after - before).max():.1e}")


def literal() -> None:
    """five layers of 1000 nodes with 10 classes, beside the pseudo-inverse of H, as published"""
    for rows in 20_000, 100_000:
        X, Y = synthetic(rows, 50, 10)
        y, ours = Y.argmax(axis=1), IMRELMClassifier(alpha=1.0, n_layers=5, layer_alpha=0.0)
        ours.set_params(random_state=0).fit(X, y)
        first = ours.coefs_[0], ours.intercepts_[0]
        slow = partial(mrelm, ours.encode(X), np.eye(10)[y], X[:1], *first, 1.0, 5, 0.0)
        report(*race(partial(ours.fit, X, y), slow, rounds=1), f"{rows:,} rows")


def cholesky() -> None:
    """forced_cholesky at n = 2000, beside LAPACK's dpotrf"""
    B = np.random.default_rng(0).normal(size=(2000, 2000))
    definite = B @ B.T + np.eye(2000)
    singular = B[:, :1800] @ B[:, :1800].T
    plain = partial(scipy.linalg.lapack.dpotrf, definite, lower=1)
    for name, A in ("definite", definite), ("indefinite", B + B.T), ("rank 1800", singular):
        report(*race(partial(forced_cholesky, A), plain, rounds=7), name)
    pivoted = partial(scipy.linalg.lapack.dpstrf, definite, lower=1)
    report(*race(pivoted, plain, rounds=7), "LAPACK's own pivoted dpstrf, definite")


def million() -> None:
    """1,000,000 × 50 and 1000 nodes: time beside the bare Gram product, and peak memory"""
    X, Y = synthetic(1_000_000, 50, 1)
    fixed = RELMRegressor(alpha=1.0, random_state=0)
    times = race(partial(fixed.fit, X, Y), bare_gram(len(X), "float64"))
    report(*times, "one layer over its Gram product")
    for model in fixed, IMRELMRegressor(random_state=0):
        tracemalloc.start()
        model.fit(X, Y)
        seconds = sum(record["seconds"] for record in model.history_)
        print(f"{model}: {len(model.history_)} layers in {seconds:.0f} s, ", end="")
        print(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB beyond the input", flush=True)
        tracemalloc.stop()


def sizes() -> None:
    """seconds to fit and to predict, for 20 columns and one target"""
    for rows in 500, 5000, 50_000:
        X, Y = synthetic(rows, 20, 1)
        for model in RELMRegressor(alpha=1.0), IMRELMRegressor(), GuidedELMRegressor():
            model.set_params(random_state=0)
            rounds = 1 if rows > 500 else 3
            fit, predict = race(partial(model.fit, X, Y), partial(model.predict, X), rounds=rounds)
            tried = len(model.history_)
            print(
                f"{rows:,} rows, {model}: {fit:.2f} for {tried} layers, {predict:.3f}", flush=True
            )


def startup() -> None:
    """whole commands, beside a Python that imports NumPy"""
    imrelm = Path(sys.executable).with_name("imrelm")
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "data.csv"), Path(folder, "data.imrelm")
        header = ",".join([*(f"x{i}" for i in range(10)), "y"])
        np.savetxt(
            data, np.hstack(synthetic(100, 10, 1)), delimiter=",", header=header, comments=""
        )
        run_process([imrelm, "fit", data, "--target", "y", "--out", model])
        numpy = partial(run_process, [sys.executable, "-c", "import numpy"])
        for command in ["--help"], ["predict", model, data]:
            report(*race(partial(run_process, [imrelm, *command]), numpy, rounds=7), command[0])


if __name__ == "__main__":
    main(hpelm, gram, layers, literal, cholesky, million, sizes, startup)
