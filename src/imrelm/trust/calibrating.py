"""Builds a fit's calibration set from its validation rows, and fits the calibration to it.

Conformal intervals are normalised by a lower and an upper scale of each row's error. Those come
from quantile regression (Koenker and Bassett, 1978), by a few shallow boosted trees on the
prediction and the inputs.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, uniform
from imrelm.methods.guided.boosting import Boosting, BoostingFolds, Ranking, boost_trees
from imrelm.network.error_scales import ErrorScales
from imrelm.network.losses import Gamma
from imrelm.settings import Settings
from imrelm.spectra.transfer import Transfer
from imrelm.spectra.treatments import prepared_of
from imrelm.tasks.calibration import MEMORY, Calibration, Outcomes
from imrelm.training.method import Growth
from imrelm.training.problem import Problem
from imrelm.validation.splitter import FOLDS, blocked_folds

_LEAST_ROWS = 200  # With fewer, a tail holds only a handful of rows.
_MOST_ROWS, _MOST_TARGETS, _MOST_INPUTS = 5000, 10, 300  # They bound its share of a fit's time.
_TAIL = 0.07  # Near the tail of a usual interval. A smaller one leaves fewer rows to learn from.
_JITTER = 0.25  # Of the median error. More hides more of how the error varies with the score.
_ROW_WEIGHT = 0.05  # Few rows are in a tail, so a leaf needs many to move.
_INPUT_GAIN = 0.33  # The score is the likeliest guide to the error, so an input must win clearly.


def without_optimism(growth: Growth, transfer: Transfer | None) -> Growth:
    """Widen a regression's errors for the choice of a spectrum's treatments, and for standards."""
    problem, scores = growth.problem, growth.stage.scores
    part, task, rows = prepared_of(problem.coder.encoder), problem.coder.task, problem.validation
    if not part or scores is None or not task.has_intervals:
        return growth
    errors = (mean := task.loss.mean(scores)) - rows.target
    squares = np.average(np.square(errors).mean(axis=1), weights=rows.weight) + 1e-30
    gap = transfer.gap if transfer else 0.0
    if (factor := float(np.sqrt(part.optimism**2 + gap / squares))) >= 1.005:
        why = "the choice of treatments" + " and the second instrument" * bool(transfer)
        problem.progress.say(f"Allowing for {why} multiplies the error by {factor:.2f}.")
    moved = rows.target + factor * errors
    moved = np.maximum(moved, mean / factor) if task.loss.linked else moved  # It stays above 0.
    history = tuple(own | {"error": own["error"] * factor} for own in growth.history)
    stage = replace(growth.stage, scores=task.loss.link(moved))
    return replace(growth, stage=stage, history=history)


def calibrate(problem: Problem, scores: NDArray | None, seed: int) -> Calibration:
    """`scores` are those of the validation rows, or None if the fit could not leave any out."""
    settings, validation, task = problem.settings, problem.validation, problem.coder.task
    if scores is None:
        validation, scores = validation[:0], validation.target[:0]
    if settings.fades:  # The last rows count alike.
        order = np.arange(len(validation))[::-1][: outcome_memory(settings)]
        weight = np.ones(len(validation))
    else:
        order, weight = np.argsort(uniform(validation.index, seed + 1)), validation.weight
    chosen = np.sort(order[:_MOST_ROWS] if task.has_intervals else order)
    rows, scores = replace(validation, weight=weight)[chosen], scores[chosen]
    residual, spread, sides = task.calibrator.residual(rows.target, scores), None, None
    if task.has_intervals:
        inputs = problem.coder.encoder.standard
        spread, sides = fit_error_scales(rows, scores, residual, inputs, seed)
    outcomes = Outcomes(residual, rows.weight, rows.target, sides)
    kept = np.isin(chosen, order[:MEMORY])
    if len(outcomes) and not settings.fades:
        # Rows that come later bring their own weights, so these must be on that scale.
        scale = problem.subsample.weight.mean() / outcomes.weight[kept].mean()
        outcomes = replace(outcomes, weight=outcomes.weight * scale)
    return replace(task.calibrator.fit(outcomes), outcomes=outcomes[kept], spread=spread)


def outcome_memory(settings: Settings) -> int:
    """Return how many recent errors to keep: about as many as the read-outs remember."""
    span = 1 / (1 - settings.forgetting) if settings.forgetting < 1 else MEMORY
    return int(np.clip(min(span, settings.window or MEMORY), 500, MEMORY))


class _Pinball(Gamma):
    """The pinball loss of the quantile 1 − `_TAIL`, with a log link."""

    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        quantile = self.mean(scores)
        return (_TAIL * quantile + np.maximum(target - quantile, 0)).sum(axis=1)

    def newton(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        return ((target > self.mean(scores)) / np.float32(_TAIL) - 1) / 2, np.ones_like(scores)


def fit_error_scales(
    rows: Batch, scores: NDArray, residual: NDArray, inputs: NDArray, seed: int
) -> tuple[ErrorScales, NDArray] | tuple[None, None]:
    """Return the model of the scales, and each row's out-of-fold scales."""
    size = np.abs(residual).mean(axis=0) if len(rows) >= _LEAST_ROWS else np.zeros(1)
    if len(size) > _MOST_TARGETS or not size.all():
        return None, None
    errors = np.maximum(np.hstack([-residual, residual]), 0.0)
    level = np.maximum(np.quantile(errors, 1 - _TAIL, axis=0), np.tile(size, 2) / 2)
    spread = ErrorScales(inputs[:: 1 + len(inputs) // _MOST_INPUTS], level)
    # Leaving a row out moves its score against its error. Where rows share a prediction, that
    # small move is all that parts their scores, and the trees would read the error off it.
    jitter = _JITTER * np.median(np.abs(residual), axis=0)
    seen = spread.tree_inputs(rows.x, np.random.default_rng([seed, 1]).normal(scores, jitter)).T
    ranking = Ranking.of(list(seen))
    factors = np.where(np.arange(len(seen)) < len(size), 1.0, _INPUT_GAIN)
    # Each target adds to a tree's cost, so with several take fewer trees at a higher rate.
    most, rate = (40, 0.16) if len(size) <= 2 else (20, 0.32)
    options = Boosting(
        most, factors, patience=8, stride=4, depth=2, search_rows=1500, learning_rate=rate
    )
    # Neighbours in a series share their errors, so each fold is a stretch of rows.
    fold = blocked_folds(np.arange(len(rows)), group=rows.group)
    start, weight = np.zeros((FOLDS, *errors.shape)), rows.weight / rows.weight.mean()
    folds = BoostingFolds.of(fold, ranking(seen), errors / level, start, weight)
    folds = folds._replace(weight=_ROW_WEIGHT * folds.weight)
    trees, logs = boost_trees(_Pinball(), folds, options, np.random.default_rng(seed))
    spread = replace(spread, grids=ranking.ensemble(trees, len(level)) if trees else None)
    return spread, spread.scales(logs[fold, np.arange(len(rows))])
