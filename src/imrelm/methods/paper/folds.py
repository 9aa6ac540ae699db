"""Cross-validation of whole chains, for data on which the rated rows mislead. Not in the paper.

The last stretch of a series often resembles the rows before it more than the future will. And with
few rows or a nearly exact fit, as of spectra, the left-out error flatters added layers.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.linalg.threads import map_blocks
from imrelm.methods.paper.growing import First, GrowingChain
from imrelm.training.problem import Problem
from imrelm.training.ridge import alpha_grid

FOLDS = 5


@dataclass(frozen=True)
class Rating:
    """A layer's best penalty, and each fold's loss at it."""

    alpha: float
    losses: NDArray

    def beats(self, other: "Rating") -> bool:
        return is_clear(np.log(other.losses / self.losses))


class Folds:
    """A chain for each fifth of the rows, fitted on the rest. In a series, a fifth is a stretch."""

    def __init__(self, problem: Problem, first: First) -> None:
        rows = on_subsample(problem).subsample
        fold = np.arange(len(rows)) % FOLDS
        if problem.held_out is not None:
            rows = Batch.join([rows, problem.held_out])
            fold = np.arange(len(rows)) * FOLDS // len(rows)

        def without(k: int) -> GrowingChain:
            rest = rows[fold != k]
            part = replace(problem, subsample=rest, importance=rest.weight, complete=False)
            return GrowingChain(replace(on_subsample(part), held_out=rows[fold == k]), first)

        self.stacks = list(map_blocks(without, range(FOLDS)))
        self.rating = self.best = self._rated()

    def _rated(self) -> Rating:
        alphas = alpha_grid([stack.ridge for stack in self.stacks])
        losses = np.array(list(map_blocks(lambda stack: stack.ridge.losses(alphas), self.stacks)))
        best = np.argmin(losses.sum(axis=0))
        return Rating(float(alphas[best]), losses[:, best] + 1e-100)

    def deepen(self) -> bool:
        """Add a layer to every chain, and tell whether it clearly beats the best depth so far."""
        list(map_blocks(lambda stack: stack.solve(self.rating.alpha).deepen(), self.stacks))
        self.rating = self._rated()
        if self.rating.beats(self.best):
            self.best = self.rating
        return self.best is self.rating


def is_clear(gains: NDArray, errors: float = 2) -> bool:
    """Tell whether the mean gain is above so many standard errors."""
    return bool(gains.mean() * np.sqrt(len(gains) - 1) > errors * gains.std())


def on_subsample(problem: Problem) -> Problem:
    """Let the subsample stand for all the rows, so that a trial makes no pass over the source."""
    if problem.at_hand:
        return problem
    settings = replace(problem.settings, device="cpu")
    subsample = replace(problem.subsample, weight=problem.importance)
    return replace(
        problem, settings=settings, rows=len(subsample), subsample=subsample, complete=True
    )
