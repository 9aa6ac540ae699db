"""Fits the ridge members in turn: by local ridge regression, under a metric from those before.

A member has a read-out for each region, all with one penalty. Regions overlap, and a row's shares
in them sum to 1. A share weighs the row in the region's fit, and in the mean of the predictions.

The metric M is the average gradient outer product: the mean of JᵀJ, for the Jacobian J of the
members' weighted mean, as in recursive feature machines (Radhakrishnan et al., 2024).

M has seen the targets, so leave-one-out scores under it are optimistic. With few rows, it is
cross-fitted: each of three folds learns a metric without some rows and scores those, while the
members that are kept learn theirs from all rows. With many, one metric is learnt without a quarter
of the rows, which show how much optimism to take out of the others' scores.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.linalg.moments import Moments
from imrelm.linalg.ridge import ridge_factor
from imrelm.linalg.threads import map_blocks
from imrelm.methods.guided.averaging import convex_weights
from imrelm.methods.guided.random_features import FeatureSampler, by_weight
from imrelm.network.layers import Linear, outputs
from imrelm.network.network import Places
from imrelm.network.stacked import Guided
from imrelm.training.problem import Problem
from imrelm.training.ridge import Ridge, best_alpha, readout
from imrelm.validation.splitter import blocked_folds, k_folds

Draw = Callable[[FeatureSampler], Guided]
Weights = tuple[float, ...]  # Of the ridge members so far. With none, the metric is Euclidean.

_FEW_ROWS = 1200  # Cross-fitting costs a fit for each fold, which only few rows make cheap.
_FOLDS = 3
_HIDDEN_ONE_IN = 4  # Hiding more rows would measure the optimism better, and learn a worse metric.
# More gradients make M less noisy. Wide tables get fewer, so that a member's take about 16 MB.
_LEAST_POINTS, _MOST_POINTS, _GRADIENT_VALUES = 200, 1000, 2**21
_TUNING_REGIONS = 4  # Each costs an eigendecomposition, and a few are enough to choose a penalty.
# Gradients need a firmer penalty than predictions do: large weights that cancel on the rows do not
# cancel between them. It is relative to the Gram matrix's mean eigenvalue.
_GRADIENT_ALPHA = 0.01


class RidgeFit(NamedTuple):
    layer: Guided
    readouts: tuple[Linear, ...]  # One for each region.
    scores: NDArray  # For the validation rows.
    alpha: float
    correction: float


class _Fold(NamedTuple):
    hidden: NDArray  # Marks the subsample rows that its metric does not see.
    gradients: list[NDArray]  # Of each member, fitted without those.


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
        self.folds = [_Fold(hidden, []) for hidden in _hidden_rows(problem, rng, may_cross_fit)]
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
            found, without = _local_ridge(problem, layer, alpha, [f.hidden for f in folds])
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


def _local_ridge(
    problem: Problem, layer: Guided, alpha: float | str, hidden: list[NDArray]
) -> tuple[RidgeFit, list[tuple[Linear, ...]]]:
    """Return the fit, and for each mask of subsample rows the read-outs without those rows."""
    z, all_nodes = layer.seen(problem.subsample.x), layer.nodes
    inside, z_val = layer.shares(z), problem.on_validation(layer.seen, z)
    inside_val = problem.on_validation(lambda _: layer.shares(z_val), inside)
    summed = None if problem.in_memory else problem.summed(layer)

    def ridge_of(k: int) -> Ridge:
        region, nodes = _within(problem, inside[k], inside_val[k]), all_nodes[k]
        own = outputs([nodes], z[inside[k][0]])
        held = problem.on_validation(lambda _: outputs([nodes], z_val[inside_val[k][0]]), own)
        return Ridge(region, summed[k] if summed else region.moments(own), own, held)

    ridges = list(map_blocks(ridge_of, range(len(inside))))
    # Held-out rows may all fall in one region, so then none can be skipped.
    tuning = ridges[:: -(-len(ridges) // _TUNING_REGIONS)] if problem.leaves_one_out else ridges
    floor = layer.regions[0].least_alpha
    penalty = best_alpha(tuning, floor) if isinstance(alpha, str) else alpha
    penalty = max(penalty, *(ridge.least_alpha for ridge in ridges))

    def solve(k: int) -> tuple[Linear, list[Linear], NDArray, float]:
        ridge = ridges[k]
        solver, targets = ridge.solver(penalty), ridge.problem.subsample.target
        fitted = solver.fit(ridge.moments, targets)
        firm = max(penalty, _GRADIENT_ALPHA * ridge.scale)
        without = [_without(ridge, rows[inside[k][0]], firm) for rows in hidden]
        # A row of leverage 1 cannot be left out, so take the first fold's read-out.
        scores = (
            solver.validation_predictions(fitted, targets)
            if solver.can_validate
            else without[0](ridge.validation_outputs)
        )
        return fitted, without, scores, float(solver.factor.correction.max())

    readouts, without, parts, corrections = zip(*map_blocks(solve, range(len(ridges))), strict=True)
    scores = np.zeros(problem.validation.target.shape)
    for (rows, share), part in zip(inside_val, parts, strict=True):
        scores[rows] += part * share[:, None]
    fit = RidgeFit(layer, problem.cast(readouts), scores, penalty, max(corrections))
    return fit, list(zip(*without, strict=True))


def _within(problem: Problem, own: tuple[Places, NDArray], held: tuple[Places, NDArray]) -> Problem:
    """Narrow the problem to a region, in which each row counts by its share."""

    def shared(batch: Batch, rows: Places, share: NDArray) -> Batch:
        return replace(batch[rows], weight=batch.weight[rows] * share)

    (rows, share), validation = own, problem.held_out
    return replace(
        problem,
        rows=len(share) if problem.complete else problem.rows,
        subsample=shared(problem.subsample, rows, share),
        importance=problem.importance[rows] * share,
        held_out=None if validation is None else shared(validation, *held),
    )


def _without(ridge: Ridge, hidden: NDArray, alpha: float) -> Linear:
    """Solve a ridge again without the hidden rows."""
    problem = ridge.problem
    if problem.complete and hidden.size < ridge.own.shape[1] and not hidden.all():
        # With fewer rows than nodes, a new `Ridge` takes the dual form, which is the smaller.
        rows, own = problem.subsample[~hidden], ridge.own[~hidden].astype(float)
        rest = Moments.of(own.copy(), rows.target, rows.weight, "rows")
        solver = Ridge(replace(problem, subsample=rows), rest, own, own).solver(alpha)
        return solver.fit(rest, rows.target)
    rows = problem.subsample[hidden]
    rest = ridge.moments - Moments.of(ridge.own[hidden], rows.target, rows.weight)
    return readout(rest, ridge_factor(rest.gram, alpha, rest.weight).solve(rest.cross))
