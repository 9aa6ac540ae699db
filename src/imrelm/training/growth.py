"""The growth loop: take layers from a method until the validation loss stops falling."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imrelm.data.cells import Batch
from imrelm.errors import counted
from imrelm.training.method import Method, Stage
from imrelm.training.problem import Problem
from imrelm.training.progress import Progress


@dataclass(frozen=True)
class Growth:
    stage: Stage  # The one that was kept.
    depth: int
    history: tuple[dict[str, Any], ...]
    stopped: str
    problem: Problem  # Its validation rows are those that the stages' scores are for.


def grow(stages: Iterable[Stage], problem: Problem, rated_by: str) -> Growth:
    """Take stages until the settings say to stop, and keep the depth with the least loss."""
    settings, task, rows = problem.settings, problem.coder.task, problem.validation
    fixed = isinstance(settings.n_layers, int)
    most = settings.n_layers if fixed else settings.max_layers
    units = task.scaling[1]
    history: list[dict[str, Any]] = []
    best_depth, best_loss = 0, math.inf
    stopped, started = "there was nothing left for a layer to learn", time.perf_counter()
    for depth, stage in enumerate(stages, start=1):
        loss, squares = math.inf, np.full(task.width, math.inf)
        if stage.scores is not None:
            loss = np.average(task.loss(rows.target, stage.scores), weights=rows.weight)
            errors = rows.target - task.loss.mean(stage.scores)
            squares = np.average(errors**2, axis=0, weights=rows.weight)
        if fixed or depth == 1 or (stage.approved and loss < best_loss * (1 - settings.tol)):
            best, best_depth, best_loss = stage, depth, loss
        error = units.max() * np.sqrt((squares * (units / units.max()) ** 2).mean())
        record = {"layer": depth, "error": float(error), "alpha": stage.alpha}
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
    kept = tuple(record | {"kept": record["layer"] <= best_depth} for record in history)
    return Growth(best, best_depth, kept, stopped, problem)


def cross_validate(method: Method, folds: Sequence[Problem], seed: int, rated_by: str) -> Growth:
    """Grow on the last fold, repeat its choices on the others, and pick the depth on them all."""
    *others, last = folds
    if not others:
        return grow(method.grow(last, seed), last, rated_by)
    last.progress.say(f"Growing on {counted(len(folds), 'fold')}.")
    growing, grown = itertools.tee(method.grow(last, seed))
    first = grow(growing, replace(last, progress=Progress()), rated_by)
    stages = list(itertools.islice(grown, len(first.history)))
    deepest = [(stages[-1], last.validation)]
    for fold in reversed(others):
        again = list(regrow(method, fold, seed, stages[-1], len(stages)))
        stages = [_joined(*pair) for pair in zip(again, stages, strict=False)]
        deepest.insert(0, (again[-1], fold.validation))
    pooled = replace(last, held_out=Batch.join([fold.validation for fold in folds]))
    growth = grow(method.pooled(stages, deepest), replace(pooled, progress=Progress()), rated_by)
    timed = zip(growth.history, first.history, strict=False)
    history = tuple(record | {"seconds": own["seconds"]} for record, own in timed)
    for record in history:
        last.progress.layer(record, rated_by)
    stopped = first.stopped if len(history) == len(first.history) else growth.stopped
    return replace(growth, history=history, stopped=stopped)


def regrow(
    method: Method, problem: Problem, seed: int, chosen: Stage, depth: int
) -> Iterator[Stage]:
    """Grow again on other rows, with the choices already made."""
    return itertools.islice(method.grow(problem, seed, chosen), depth)


def _joined(earlier: Stage, stage: Stage) -> Stage:
    if stage.scores is None or earlier.scores is None:
        return replace(stage, scores=None)
    return replace(stage, scores=np.concatenate([earlier.scores, stage.scores]))
