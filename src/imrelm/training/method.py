"""What a method must supply, and the loop that takes its layers until the loss stops falling."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Cells
from imrelm.data.encoder import Encoder
from imrelm.errors import InputError, Remedy, counted
from imrelm.linalg.memory import check_memory
from imrelm.linalg.moments import Moments
from imrelm.network.network import Network
from imrelm.settings import Settings
from imrelm.training.problem import Problem
from imrelm.training.progress import Progress


@dataclass(frozen=True)
class Stage:
    """The network after one more layer. A method subclasses it to keep its choices for a refit."""

    network: Network
    scores: NDArray | None  # For the validation rows, from a network that has not learnt them.
    alpha: float  # The new layer's ridge penalty.
    correction: float = 0.0  # The most that a forced factorisation added to a diagonal.
    approved: bool = field(default=True, kw_only=True)  # By the method's own checks, if any.


@dataclass(frozen=True)
class Trained:
    """A finished network, with what its final read-outs need in order to go on learning."""

    network: Network
    moments: tuple[Moments, ...]
    alphas: tuple[float, ...]
    window: Batch | None  # The rows of a sliding window, as the read-outs have learnt them.
    relevance: NDArray | None = None  # Of each encoded input, if the method can tell.


class Method(ABC):
    """A way to grow a network. Only `grow` must be written."""

    defaults: ClassVar[dict[str, Any]] = {}  # Where they differ from those of `Settings`.
    linked: ClassVar[bool] = False  # Whether it can minimise losses other than squared error.
    reads_text: ClassVar[bool] = False  # Whether its layers take the scores of free text.

    @abstractmethod
    def grow(self, problem: Problem, seed: int, chosen: Any = None) -> Iterator[Stage]:
        """Yield a stage for each depth. Given one of its own stages, repeat that one's choices."""

    def checked(self, settings: Settings) -> Settings:
        """Refuse the settings that it cannot take, and fill in those that it implies."""
        if settings.loss != Settings.loss and not self.linked:
            remedy = Remedy("Use GuidedELMRegressor.", "Pass --method guided.")
            raise InputError(f"Only guided models take the {settings.loss} loss.", remedy)
        remedy = Remedy("Use a guided estimator.", "Pass --method guided.")
        if settings.text is not None and not self.reads_text:
            raise InputError("Only guided models read free text.", remedy)
        if settings.monotonic_cst is not None:
            raise InputError("Only guided models take monotonic constraints.", remedy)
        return settings

    def chooses(self, settings: Settings) -> bool:
        """Tell whether the settings leave any choice for the validation rows to make."""
        return "auto" in (settings.alpha, settings.n_layers, settings.n_hidden)

    def sample_rows(self, columns: int) -> int:
        """Return how many rows it wants in memory, if that may be more than the subsample."""
        return 0

    def encoder(self, standard: Encoder, sample: Cells) -> Encoder:
        """Return the encoder, with any further inputs that its layers read."""
        return standard

    def check_memory(
        self, settings: Settings, rows: int, subsample: Cells, inputs: int, outputs: int
    ) -> None:
        """Refuse a fit that needs more memory than is free, before any is allocated."""
        nodes, held = settings.width, len(subsample)
        system = 12 * min(rows, nodes) ** 2  # With its blocks in flight and its eigenvectors.
        copies = 10 if settings.alpha == "auto" else 5  # Each fold has its own layer outputs.
        for_nodes = system + nodes * (copies * held + 64 * outputs)
        for_outputs = 28 * held * outputs  # Targets, scores and residuals, at several depths.
        check_memory(for_nodes, nodes, inputs * (held + 2 * nodes), for_outputs)

    def pooled(self, stages: list[Any], folds: Sequence[tuple[Any, Batch]]) -> list[Any]:
        """Revise its choices, given each fold's deepest stage and validation rows."""
        return stages

    def finish(self, problem: Problem, stage: Any, window: Batch | None, seed: int) -> Trained:
        """Ready the chosen stage for prediction and for updates."""
        moments = problem.summed(stage.network)
        return Trained(stage.network, moments, (stage.alpha,) * len(moments), window)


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
    best_depth, best_loss = 0, np.inf
    stopped, started = "there was nothing left for a layer to learn", time.perf_counter()
    for depth, stage in enumerate(stages, start=1):
        loss, squares = np.inf, np.full(task.width, np.inf)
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
