"""Fits a guided layer: a ridge read-out for each of its regions, all with one penalty."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.linalg.moments import Moments
from imrelm.linalg.threads import map_blocks
from imrelm.methods.guided.stacking import Member
from imrelm.network.layers import Linear, outputs
from imrelm.network.network import Places
from imrelm.network.stacked import Guided
from imrelm.training.problem import Problem
from imrelm.training.ridge import Ridge, best_alpha, factor_moments, readout

_JUDGES = 6
# Slopes need a firmer penalty than predictions do: large weights that cancel on the rows do not
# cancel between them.
_SLOPE_ALPHA = 0.01


def fit_regions(
    problem: Problem, layer: Guided, alpha: float | str, blind_spots: list[NDArray]
) -> tuple[Member, list[tuple[Linear, ...]]]:
    """Return the layer and, for each set of rows that guidance must not see, read-outs without."""
    z, all_nodes = layer.seen(problem.subsample.x), layer.nodes
    rated_z = z if problem.held_out is None else layer.seen(problem.held_out.x)
    inside = layer.shares(z)
    rated_inside = inside if rated_z is z else layer.shares(rated_z)
    summed = None if problem.at_hand else problem.summed(layer, problem.settings.width)

    def ridge_of(k: int) -> Ridge:
        region, nodes = _within(problem, inside[k], rated_inside[k]), all_nodes[k]
        own = outputs([nodes], z[inside[k][0]])
        rated = own if rated_z is z else outputs([nodes], rated_z[rated_inside[k][0]])
        return Ridge(region, summed[k] if summed else region.moments(nodes, own), own, rated)

    ridges = list(map_blocks(ridge_of, range(len(inside))))
    # A few regions are enough to choose by, but validation rows may all fall in one.
    judges = ridges[:: -(-len(ridges) // _JUDGES)] if problem.held_out is None else ridges
    floor = layer.regions[0].least_alpha
    penalty = best_alpha(judges, floor) if isinstance(alpha, str) else alpha
    penalty = max(penalty, *(ridge.least_alpha for ridge in ridges))

    def solve(k: int) -> tuple[Linear, list[Linear], NDArray, float]:
        ridge = ridges[k]
        solver, targets = ridge.solver(penalty), ridge.problem.subsample.target
        fitted = solver.fit(ridge.moments, targets)
        firm = max(penalty, _SLOPE_ALPHA * ridge.scale)
        blind = [_without(ridge, hidden[inside[k][0]], firm) for hidden in blind_spots]
        # A row of leverage 1 cannot be left out, but the blind read-out has not seen it either.
        scores = solver.rated(fitted, targets) if solver.sound else blind[0](ridge.rated)
        return fitted, blind, scores, float(solver.factor.correction.max())

    readouts, blind, parts, corrections = zip(*map_blocks(solve, range(len(ridges))), strict=True)
    scores = np.zeros(problem.validation.target.shape)
    for (rows, share), part in zip(rated_inside, parts, strict=True):
        scores[rows] += part * share[:, None]
    member = Member(layer, problem.cast(readouts), scores, penalty, max(corrections))
    return member, list(zip(*blind, strict=True))


def _within(
    problem: Problem, own: tuple[Places, NDArray], rated: tuple[Places, NDArray]
) -> Problem:
    """Narrow the problem to a region, in which each row counts by its share."""

    def shared(batch: Batch, rows: Places, share: NDArray) -> Batch:
        return replace(batch[rows], weight=batch.weight[rows] * share)

    (rows, share), validation = own, problem.held_out
    return replace(
        problem,
        rows=len(share) if problem.complete else problem.rows,
        subsample=shared(problem.subsample, rows, share),
        importance=problem.importance[rows] * share,
        held_out=None if validation is None else shared(validation, *rated),
    )


def _without(ridge: Ridge, hidden: NDArray, alpha: float) -> Linear:
    problem = ridge.problem
    if problem.complete and hidden.size < ridge.own.shape[1] and not hidden.all():
        # With fewer rows than nodes, the dual form is the smaller system.
        rows = problem.subsample[~hidden]
        rest = Moments.of(z := ridge.own[~hidden].astype(float), rows.target, rows.weight, "none")
        root = np.sqrt(rows.weight)[:, None]
        z *= root.max()  # They are now centred, and weighted.
        factor = factor_moments(rest, alpha, z @ z.T)
        return readout(rest, z.T @ factor.solve((rows.target - rest.y_mean) * root))
    rows = problem.subsample[hidden]
    rest = ridge.moments - Moments.of(ridge.own[hidden], rows.target, rows.weight)
    return readout(rest, factor_moments(rest, alpha).solve(rest.cross))
