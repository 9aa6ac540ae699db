"""Builds a fit's calibration set from its validation rows, and fits the calibration to it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import uniform
from imrelm.settings import Settings
from imrelm.tasks.calibration import MEMORY, Calibration, Outcomes
from imrelm.training.problem import Problem
from imrelm.trust.error_scale_fitting import MOST_ROWS, fit_error_scales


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
