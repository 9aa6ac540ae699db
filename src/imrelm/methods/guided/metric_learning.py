"""Learns a metric on the inputs from the ridge members so far, and fits the next one under it.

The metric M is the average gradient outer product: the mean of JᵀJ, for the Jacobian J of their
weighted mean, as in recursive feature machines (Radhakrishnan et al., 2024).

M has seen the targets, so leave-one-out scores under it are optimistic. With few rows, it is
cross-fitted: each of three folds learns a metric without some rows and scores those, while the
members that are kept learn theirs from all rows. With many, one metric is learnt without a quarter
of the rows, which show how much optimism to take out of the others' scores.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.threads import map_blocks
from imrelm.methods.guided.averaging import convex_weights
from imrelm.methods.guided.local_ridge import RidgeFit, fit_local_ridge
from imrelm.methods.guided.random_features import FeatureSampler, by_weight
from imrelm.network.stacked import Guided
from imrelm.training.problem import Problem
from imrelm.validation.splitter import blocked_folds, k_folds

Draw = Callable[[FeatureSampler], Guided]
Weights = tuple[float, ...]  # Of the ridge members so far. With none, the metric is Euclidean.

_FEW_ROWS = 1200  # Cross-fitting costs a fit for each fold, which only few rows make cheap.
_FOLDS = 3
_HIDDEN_ONE_IN = 4  # Hiding more rows would measure the optimism better, and learn a worse metric.
# More gradients make M less noisy. Wide tables get fewer, so that a member's take about 16 MB.
_LEAST_POINTS, _MOST_POINTS, _GRADIENT_VALUES = 200, 1000, 2**21


@dataclass
class _Fold:
    hidden: NDArray  # Marks the subsample rows that its metric does not see.
    gradients: list[NDArray] = field(default_factory=list)  # Of each member, fitted without those.


class MetricLearner:
    """Fits ridge members in turn, and keeps their gradients."""

    def __init__(
        self, problem: Problem, rng: np.random.Generator, may_cross_fit: bool = True
    ) -> None:
        self.problem, self.x = problem, problem.subsample.x[:, problem.coder.encoder.free]
        # Gradients are taken at a sample of rows, each of a random projection of the outputs. On
        # average that gives JᵀJ, at the cost of one output.
        (rows, inputs), outputs = self.x.shape, problem.subsample.target.shape[1]
        count = int(np.clip(_GRADIENT_VALUES // max(inputs, 1), _LEAST_POINTS, _MOST_POINTS))
        # With one quantity or two classes the projection loses nothing. With more, it adds noise.
        count = min(count * (1 if outputs < 3 else 2), rows * outputs)
        places = by_weight(problem.importance, (rng.permutation(count) + rng.random()) / count)
        self.points, self.projections = self.x[places], rng.normal(size=(count, outputs))
        self.projections /= np.linalg.norm(self.projections, axis=1, keepdims=True)
        self.folds = [_Fold(hidden) for hidden in _hidden_rows(problem, rng, may_cross_fit)]
        self.errors: list[NDArray] = []  # Of each member, on the validation rows.
        self.unbiased = 0  # The last member with a Euclidean metric.

    def best_weights(self) -> Weights:
        """Return the weights of the best mean of the members so far."""
        return tuple(convex_weights(self.errors, self.problem.validation.weight))

    def diagonal(self, weights: Weights) -> NDArray:
        """Return the diagonal of M, with an entry for every encoded input."""
        encoder = self.problem.coder.encoder
        squares = np.square(self._jacobian(self.folds[0], weights)).sum(axis=0)
        return np.bincount(encoder.free, squares, len(encoder.owners))

    def add(self, draw: Draw, seed: int, weights: Weights, alpha: float | str) -> RidgeFit:
        """Fit a member under the metric of the earlier ones' mean, with these weights."""
        problem, (kept, *others) = self.problem, self.folds
        encoder, weight = problem.coder.encoder, problem.importance / problem.importance.max()
        width, scaling = problem.settings.width, encoder.scaling[:, encoder.free]

        def fit(folds: Sequence[_Fold], alpha: float | str) -> RidgeFit:
            # The folds share the seed, so that their layers differ only by the metric.
            rng, jacobian = np.random.default_rng(seed), self._jacobian(folds[0], weights)
            sampler = FeatureSampler(rng, self.x, weight, jacobian, width, *scaling)
            layer = problem.cast(replace(draw(sampler), inputs=encoder.free))
            found, without = fit_local_ridge(problem, layer, alpha, [f.hidden for f in folds])
            for fold, readouts in zip(folds, without, strict=True):
                fold.gradients.append(layer.slopes(self.points, readouts, self.projections))
            return found

        rows, found = problem.validation, fit([kept] if weights else self.folds, alpha)
        if not weights:
            self.unbiased = len(self.errors)
        elif others:
            fits = map_blocks(lambda fold: fit([fold], found.alpha), others)
            for fold, own in zip(others, fits, strict=True):
                found.scores[fold.hidden] = own.scores[fold.hidden]
        elif kept.hidden.any():
            residual, seen = -self.errors[self.unbiased], ~kept.hidden
            change = found.scores - rows.target + residual
            share = _optimism(change, residual, rows.weight / rows.weight.max(), kept.hidden)
            found.scores[seen] -= share * residual[seen]
        self.errors.append(found.scores - rows.target)
        return found

    def _jacobian(self, fold: _Fold, weights: Weights) -> NDArray:
        """Return rows whose Gram matrix is M, scaled to a mean diagonal of 1."""
        rows = sum(map(np.multiply, weights, fold.gradients), np.zeros(self.points.shape))
        size = np.linalg.norm(rows)
        return rows * (np.sqrt(self.x.shape[1]) / size) if size > 1e-9 else rows[:0]


def _hidden_rows(problem: Problem, rng: np.random.Generator, may_cross_fit: bool) -> list[NDArray]:
    """Mark the subsample rows that each fold's metric must not see. The first fold is kept."""
    rows, group = len(problem.subsample), problem.subsample.group
    rank, none = rng.permutation(rows), np.zeros(rows, dtype=bool)
    if not problem.leaves_one_out or rows < 2 * _FOLDS:
        return [none]
    if rows > _FEW_ROWS or not may_cross_fit:
        return [blocked_folds(rank, _HIDDEN_ONE_IN, group) == 0]
    return [none, *(k_folds(rank, _FOLDS, group) == np.arange(_FOLDS)[:, None])]


def _optimism(change: NDArray, residual: NDArray, weight: NDArray, hidden: NDArray) -> float:
    """Estimate the optimism bias from learning the metric on the rows that are scored.

    Regress the `change` in the scores that the metric brought on the `residual` without it. The
    bias is the slope among the rows that it saw less that among the hidden ones, shrunk by its own
    uncertainty.
    """
    cross, square = (weight * (residual * other).sum(axis=1) for other in (change, residual))
    slopes, variance = [], 0.0
    for rows in ~hidden, hidden:
        total = square[rows].sum() + 1e-100
        slopes.append(cross[rows].sum() / total)
        variance += np.square((cross[rows] - slopes[-1] * square[rows]) / total).sum()
    excess = slopes[0] - slopes[1]
    return float(excess - variance / excess) if excess > np.sqrt(variance) else 0.0
