"""Probabilities and intervals, from the errors on rows that the network had not learnt."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Aligned, Array, namespace
from imrelm.model.targets import Task

MEMORY = 2000
_RETUNE_AFTER = 50  # Rows. One more row hardly moves the temperature.
_UNTUNED = 4.0


@dataclass(frozen=True)
class Outcomes(Aligned):
    residual: NDArray  # Target minus score.
    weight: NDArray
    target: NDArray | None  # Intervals do without it.


@dataclass(frozen=True)
class Calibration:
    outcomes: Outcomes
    sharpness: float = _UNTUNED  # One over the temperature.
    untuned_rows: int = 0

    def tuned(self, task: Task) -> "Calibration":
        """Fit the temperature by maximum likelihood."""
        target, weight = self.outcomes.target, self.outcomes.weight
        if task == "regression" or target is None or not len(target):
            return self
        scores, multilabel = target - self.outcomes.residual, task == "multilabel"
        # As in Platt's scaling, softened targets keep a faultless record from meaning certainty.
        doubt = 1 / (min(weight.sum() / min(weight.min(), 1.0), MEMORY) + 2)
        target = target * (1 - doubt) + doubt / (2 if multilabel else target.shape[1])
        low, high = 0.01, 1000.0
        for _ in range(16):  # The loss is convex in the sharpness, so bisect its slope.
            middle = math.sqrt(low * high)
            excess = probabilities(scores, middle, multilabel) - target
            slope = weight @ (excess * (scores - 0.5)).sum(axis=1)
            low, high = (low, middle) if slope > 0 else (middle, high)
        return replace(self, sharpness=math.sqrt(low * high), untuned_rows=0)

    def followed(self, new: Outcomes, memory: int, task: Task) -> "Calibration":
        """Take in the newest rows, and let the oldest go."""
        outcomes = Outcomes.join([self.outcomes, new])[-memory:]
        result = Calibration(outcomes, self.sharpness, self.untuned_rows + len(new))
        due = result.untuned_rows >= min(_RETUNE_AFTER, len(self.outcomes))
        return result.tuned(task) if due else result

    def half_width(self, coverage: float) -> NDArray:
        """Return, for each target, the conformal quantile of the absolute residuals."""
        if not (isinstance(coverage, float | np.floating) and 0 < coverage < 1):
            raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
        weight = self.outcomes.weight
        rows = 1 / float(np.square(weight / weight.sum()).sum()) if len(weight) else 0.0
        level = coverage * (rows + 1) / rows if rows else math.inf
        if level > 1 + 1e-9:
            raise InputError(
                f"An interval of {coverage:.6g} needs the left-out errors of at least "
                f"{math.ceil(coverage / (1 - coverage) - 1e-6)} rows, but the model holds "
                f"{int(rows + 1e-6)}. Ask for less coverage, or fit on more rows"
                + ("." if rows else ", or with alpha above 0.")
            )
        errors = np.abs(self.outcomes.residual)
        return np.quantile(errors, level - 2e-9, axis=0, method="inverted_cdf", weights=weight)


def probabilities(scores: Array, sharpness: float, multilabel: bool) -> Array:
    """Return a softmax over the classes or, for each label, over having it and lacking it."""
    xp = namespace(scores)
    if multilabel:
        return xp.tanh((scores - 0.5) * sharpness) * 0.5 + 0.5
    odds = xp.exp((scores - xp.max(scores, axis=1, keepdims=True)) * sharpness)
    return odds / xp.sum(odds, axis=1, keepdims=True)
