"""Local ridge regression: a read-out for each region of a layer, all with one penalty.

Regions overlap, and a row's shares in them sum to 1. A share weighs the row both in the region's
fit and in the mean of the regions' predictions. Most layers have one region.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.linalg.moments import Moments
from imrelm.linalg.ridge import ridge_factor
from imrelm.linalg.threads import map_blocks
from imrelm.network.layers import Linear, outputs
from imrelm.network.network import Places
from imrelm.network.stacked import Guided
from imrelm.training.problem import Problem
from imrelm.training.ridge import Ridge, best_alpha, readout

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


def fit_local_ridge(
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
