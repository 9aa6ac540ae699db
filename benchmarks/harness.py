"""Times rivals in one run, and picks what to run from the command line."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def race(*rivals: Callable[[], Any], rounds: int = 3) -> list[float]:
    """Return each rival's best time. They take turns, so that a slow spell hits them alike."""
    best = [np.inf] * len(rivals)
    for _ in range(rounds):
        for i, rival in enumerate(rivals):
            time.sleep(0.2)  # Idle BLAS threads spin for a while, and would slow the next rival.
            started = time.perf_counter()
            rival()
            best[i] = min(best[i], time.perf_counter() - started)
    return best


def in_parallel(measure: Callable[..., Any], arguments: Iterable[tuple]) -> list[Any]:
    """Spread runs over the cores, in order. They slow each other, so none may use the clock."""
    # A child's peak memory starts from its parent's, so `run_process` needs a light module.
    from sklearn.utils.parallel import Parallel, delayed

    return Parallel(n_jobs=-1, max_nbytes=None)(delayed(measure)(*own) for own in arguments)


def run_process(command: Sequence[Any]) -> tuple[float, float]:
    """Return a command's seconds and its peak memory in MiB."""
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def synthetic(rows: int, inputs: int, targets: int, seed: int = 0) -> tuple[NDArray, NDArray]:
    mix = np.random.default_rng(0).normal(size=(inputs, targets)) / np.sqrt(inputs)
    rng = np.random.default_rng(seed + 1)
    X = rng.normal(size=(rows, inputs))
    return X, np.sin(2 * X @ mix) + 0.1 * rng.normal(size=(rows, targets))


def main(*parts: Callable[..., None], needs_data: bool = False) -> None:
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    if needs_data:
        parser.add_argument("data", type=Path, help="the folder with index.csv and the data sets")
    parser.add_argument("--only", choices=by_name, action="append", help="run just this part")
    arguments = parser.parse_args()
    for name in arguments.only or by_name:
        print(f"\n{name}: {by_name[name].__doc__}", flush=True)
        by_name[name](*([arguments.data] if needs_data else []))
