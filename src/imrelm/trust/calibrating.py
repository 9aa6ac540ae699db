"""Builds a fit's calibration set from its validation rows, and fits the calibration to it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import uniform
from imrelm.settings import Settings
from imrelm.spectra.transfer import Transfer
from imrelm.spectra.treatments import prepared_of
from imrelm.tasks.calibration import MEMORY, Calibration, Outcomes
from imrelm.training.growth import Growth
from imrelm.training.problem import Problem
from imrelm.trust.error_scale_fitting import MOST_ROWS, fit_error_scales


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
    chosen = np.sort(order[:MOST_ROWS] if task.has_intervals else order)
    rows, scores = replace(validation, weight=weight)[chosen], scores[chosen]
    residual, spread, sides = task.calibrator.residual(rows.target, scores), None, None
    if task.has_intervals:
        spread, sides = fit_error_scales(
            rows, scores, residual, problem.coder.encoder.standard, seed
        )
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
