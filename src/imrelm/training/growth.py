"""The growth loop: take layers from a rule until the error on the rated rows stops falling."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.moments import Moments
from imrelm.network.network import Network
from imrelm.training.problem import Problem


@dataclass(frozen=True)
class Stage:
    """The network after one more layer."""

    network: Network
    moments: tuple[Moments, ...]  # Of each final read-out.
    readout_alphas: tuple[float, ...]
    alphas: tuple[float, ...]  # Of each layer, in the order that they were chosen.
    scores: NDArray | None  # For the rated rows, from a network that has not learnt them.
    correction: float  # The most that a forced factorisation added to a diagonal.
    choices: tuple[Any, ...] = ()  # Whatever else the rule needs to repeat itself.
    relevance: NDArray | None = None  # Of each encoded input.
    approved: bool = True  # Whether it passed the rule's own checks, if that has any.


# A rule yields a stage for each depth. Given an earlier stage, it repeats that one's choices.
Rule = Callable[[Problem, np.random.Generator, Stage | None], Iterator[Stage]]


@dataclass(frozen=True)
class Growth:
    stage: Stage
    history: tuple[dict[str, Any], ...]
    stopped: str


def grow(rule: Rule, problem: Problem, seed: int, rated_by: str) -> Growth:
    settings, task = problem.settings, problem.coder.task
    fixed = isinstance(settings.n_layers, int)
    most = settings.n_layers if isinstance(settings.n_layers, int) else settings.max_layers
    units = task.scaling[1]
    history: list[dict[str, Any]] = []
    best, best_depth, best_loss = None, 0, math.inf
    stopped = "there was nothing left for a layer to learn"

    started = time.perf_counter()
    for depth, stage in enumerate(rule(problem, np.random.default_rng(seed), None), start=1):
        loss, squares = math.inf, np.full(task.width, math.inf)
        if stage.scores is not None:
            rated = problem.rated
            loss = np.average(task.loss(rated.target, stage.scores), weights=rated.weight)
            errors = rated.target - task.loss.mean(stage.scores)
            squares = np.average(errors**2, axis=0, weights=rated.weight)
        if fixed or best is None or (stage.approved and loss < best_loss * (1 - settings.tol)):
            best, best_depth, best_loss = stage, depth, loss
        error = units.max() * np.sqrt((squares * (units / units.max()) ** 2).mean())
        record = {"layer": depth, "error": float(error), "alpha": stage.alphas[-1]}
        record |= {"correction": stage.correction, "seconds": time.perf_counter() - started}
        history.append(record)
        problem.progress.layer(record, rated_by)
        if depth - best_depth >= settings.patience:
            stopped = f"{settings.patience} more did not cut the loss by {settings.tol:.1%}"
            break
        if depth == most:
            stopped = "that depth was asked for" if fixed else f"max_layers is {most}"
            break
        started = time.perf_counter()

    assert best is not None
    kept = tuple(record | {"kept": record["layer"] <= best_depth} for record in history)
    return Growth(best, kept, stopped)


def regrow(rule: Rule, problem: Problem, seed: int, chosen: Stage) -> Stage:
    """Grow again on other rows, with the depth and the penalties already chosen."""
    for stage in rule(problem, np.random.default_rng(seed), chosen):
        if len(stage.alphas) == len(chosen.alphas):
            break
    return stage
