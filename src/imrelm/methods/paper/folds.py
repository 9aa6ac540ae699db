"""k-fold cross-validation of whole chains of layers. Not in the paper.

It is used where the usual validation error is optimistic. The last rows of a series often resemble
those before them more than the future will. And with few rows or a nearly exact fit, as of spectra,
the approximate leave-one-out error favours added layers.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.linalg.threads import map_blocks
from imrelm.methods.paper.growing import GrowingChain
from imrelm.network.network import Chain
from imrelm.training.problem import Problem
from imrelm.training.ridge import path_losses
from imrelm.validation.splitter import FOLDS, blocked_folds, k_folds


@dataclass(frozen=True)
class FoldErrors:
    """A layer's best penalty, and each fold's squared error at it."""

    alpha: float
    losses: NDArray

    def beats(self, other: "FoldErrors") -> bool:
        return is_significant(np.log(other.losses / self.losses))


class Folds:
    """A chain for each fold, fitted on the other rows. The folds of a series are contiguous."""

    def __init__(self, problem: Problem, first: Chain) -> None:
        local = on_subsample(problem)
        rows, deal = local.subsample, k_folds
        if not problem.leaves_one_out:
            rows, deal = Batch.join([rows, problem.validation]), blocked_folds
        fold = deal(np.arange(len(rows)), FOLDS, rows.group)

        def without(k: int) -> GrowingChain:
            rest = rows[fold != k]
            part = replace(local, rows=len(rest), subsample=rest, importance=rest.weight)
            return GrowingChain(replace(part, held_out=rows[fold == k]), first)

        self._chains = list(map_blocks(without, range(FOLDS)))
        self.error = self._best = self._validate()

    def _validate(self) -> FoldErrors:
        alphas, losses = path_losses([chain.ridge for chain in self._chains])
        best = np.argmin(losses.sum(axis=0))
        return FoldErrors(float(alphas[best]), losses[:, best] + 1e-100)  # An exact fit has no log.

    def add_layer(self) -> bool:
        """Add a layer to every chain, and tell whether it beats the best depth so far."""
        list(map_blocks(lambda chain: chain.solve(self.error.alpha).add_layer(), self._chains))
        self.error = self._validate()
        if self.error.beats(self._best):
            self._best = self.error
        return self._best is self.error


def is_significant(gains: NDArray, errors: float = 2) -> bool:
    """Tell whether the mean of paired gains is above so many standard errors."""
    return bool(gains.mean() * np.sqrt(len(gains) - 1) > errors * gains.std())


def on_subsample(problem: Problem) -> Problem:
    """Let the subsample stand for all the rows, so that a trial makes no pass over the source."""
    if problem.in_memory:
        return problem
    settings = replace(problem.settings, device="cpu")
    rows = replace(problem.subsample, weight=problem.importance)
    return replace(problem, settings=settings, rows=len(rows), subsample=rows, complete=True)
