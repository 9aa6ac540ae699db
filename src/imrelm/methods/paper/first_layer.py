"""The choice of the first layer's random nodes: curved, soft or linear. Not in the paper.

Spectra and lagged sensors are nearly linear in collinear inputs, and steep nodes then do worse than
ridge regression. Nodes with tiny weights are linear, so ridge regression is one of the candidates.
Curved nodes extrapolate far worse than linear ones, so they must win by a significant margin.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from imrelm.methods.paper.folds import Folds, is_significant, on_subsample
from imrelm.methods.paper.growing import GrowingChain
from imrelm.methods.paper.width import NARROWEST, best_width
from imrelm.network.layers import Dense, Linear
from imrelm.network.network import Chain
from imrelm.network.random_layer import draw_weights
from imrelm.network.univariate import Unbounded
from imrelm.training.problem import Problem
from imrelm.validation.splitter import FOLDS

_SOFT_SCALE = 0.1  # Larger would repeat the curved nodes, and smaller the linear ones.
# Cubic terms are then too faint for the least penalty, and the outputs still have enough digits.
_LINEAR_SCALE = {"float64": 0.002, "float32": 0.05}
_MANY_INPUTS = 10  # With fewer, curved nodes soon learn a plane, unless the rows drift.
_FEW_ROWS = 1500  # With more, leave-one-out is less optimistic, and folds cost more.


class Candidates:
    """The kinds of first layer, each as a chain of one layer that has no read-out yet."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.settings, self._rng = problem, problem.settings, rng
        self._drawn = draw_weights(rng, problem.subsample.x.shape[1], self.settings.width)

    def curved(self) -> Chain:
        """Return the nodes as they were drawn."""
        return self._chain(self._drawn, unbounded=False)

    def soft(self) -> Chain:
        """Return the curved nodes with smaller weights, so that they bend only a little."""
        drawn = self._drawn
        return self._chain(Linear(drawn.weights * _SOFT_SCALE, drawn.bias * np.sqrt(_SOFT_SCALE)))

    def linear(self, mixing: NDArray | None = None) -> Chain:
        """Return nodes on the straight part of the activation: one per direction, or mixtures."""
        settings, x = self.settings, self.problem.subsample.x
        weights = self._directions if mixing is None else self._directions @ mixing
        bias = np.full(weights.shape[1], float(settings.activation == "relu"))
        size = 1.0 if settings.standardize else float(np.abs(x).max()) or 1.0
        return self._chain(Linear(weights * (_LINEAR_SCALE[settings.dtype] / size), bias))

    def solved_linear(self, alpha: float | str) -> GrowingChain:
        """Solve linear nodes at the layer's full width, given the penalty for one per direction."""
        # Orthonormal rows mix the directions into all the nodes, and leave the ridge fit as it is.
        count = self._directions.shape[1]
        width = max(count, NARROWEST) if self.settings.n_hidden == "auto" else self.settings.width
        mixing = np.linalg.qr(self._rng.normal(size=(width, count)))[0].T * np.sqrt(width / count)
        grown = GrowingChain(self.problem, self.linear(mixing))
        return grown.solve(alpha if isinstance(alpha, str) else alpha * width / count)

    @cached_property
    def _directions(self) -> NDArray:
        """The inputs' axes or, with fewer nodes, a randomised principal subspace of the inputs."""
        x, drawn = self.problem.subsample.x, self._drawn.weights
        inputs, nodes = drawn.shape
        return np.eye(inputs) if inputs <= nodes else np.linalg.qr(x.T @ (x @ drawn))[0]

    def _chain(self, linear: Linear, unbounded: bool = True) -> Chain:
        # The encoder squashes large inputs, which would bend nodes that are meant to be straight.
        entry = Unbounded(self.problem.coder.encoder.scaling[1]) if unbounded else None
        nodes = Dense(linear, self.settings.activation)
        return self.problem.cast(Chain((nodes,), (), (), entry, (None,)))


def first_layer(problem: Problem, rng: np.random.Generator) -> tuple[GrowingChain, bool]:
    """Return the solved layer, and whether k-fold cross-validation must confirm each added one."""
    settings, (rows, inputs) = problem.settings, problem.subsample.x.shape
    candidates = Candidates(problem, rng)
    tunes = settings.alpha == "auto" and settings.tries_linear and rows >= 2 * FOLDS
    chooses = tunes and inputs >= (1 if settings.ordered else _MANY_INPUTS)
    # A model that forgets predicts only a little way ahead, which the last rows validate well.
    blocked = settings.ordered and not problem.leaves_one_out and settings.forgetting == 1
    if chooses:
        nodes, grown = (_by_blocked_folds if blocked else _by_validation_rows)(candidates)
    else:
        nodes, grown = "curved", GrowingChain(problem, candidates.curved()).solve(settings.alpha)

    if settings.n_hidden == "auto" and grown.first.width == settings.width:
        alpha = grown.solver.alpha
        # The last rows of a series are too few to overrule the penalty that its folds chose.
        again = alpha if settings.ordered else settings.alpha
        grown = grown.narrowed(best_width(grown.ridge, alpha)).solve(again)

    # Above the first layer, leave-one-out is approximate: a row's target has shaped the other rows'
    # features. That matters after a nearly exact fit, and in regression on few rows.
    few = tunes and rows <= _FEW_ROWS and problem.coder.task.has_intervals
    optimistic = problem.leaves_one_out and (few or nodes != "curved")
    return grown, optimistic or (chooses and blocked)


def _by_blocked_folds(candidates: Candidates) -> tuple[str, GrowingChain]:
    """Choose between curved and linear nodes, and the penalty, on contiguous folds of a series."""
    problem, curved = candidates.problem, candidates.curved()
    linear_error, error = (Folds(problem, first).error for first in (candidates.linear(), curved))
    if error.beats(linear_error):
        return "curved", GrowingChain(problem, curved).solve(error.alpha)
    return "linear", candidates.solved_linear(linear_error.alpha)


def _by_validation_rows(candidates: Candidates) -> tuple[str, GrowingChain]:
    """Take the better of curved and soft nodes if they beat linear ones in a paired test."""
    problem, local = candidates.problem, on_subsample(candidates.problem)
    nodes, best = "curved", GrowingChain(problem, candidates.curved()).solve("auto")
    linear = GrowingChain(local, candidates.linear()).solve("auto").row_losses()
    least = best.row_losses()
    if not is_significant(linear - least, errors=4):  # A wider lead spares the fit of soft nodes.
        soft = GrowingChain(local, candidates.soft()).solve("auto")
        if (losses := soft.row_losses()).sum() < least.sum():
            nodes, best, least = "soft", soft, losses
    if not is_significant(linear - least):
        return "linear", candidates.solved_linear("auto")
    if best.problem is not problem:
        best = GrowingChain(problem, best.first).solve("auto")
    return nodes, best
