"""Probabilities and intervals, from the errors on rows that the network had not learnt."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Aligned
from imrelm.records import stored

MEMORY = 2000
_RETUNE_AFTER = 50  # Rows. One more row hardly moves the temperature.
_UNTUNED = 4.0


@stored("outcomes")
class Outcomes(Aligned):
    residual: NDArray  # Target minus score.
    weight: NDArray
    target: NDArray | None  # Intervals do without it.

    def pairs(self) -> tuple[NDArray, NDArray]:
        """Return the targets and their scores, or no rows if the targets were not kept."""
        target = self.residual[:0] if self.target is None else self.target
        return target, target - self.residual[: len(target)]


@stored("calibration")
class Calibration:
    outcomes: Outcomes
    sharpness: float = _UNTUNED  # One over the temperature.
    untuned_rows: int = 0

    def followed(self, new: Outcomes, memory: int, tune: Callable) -> "Calibration":
        """Take in the newest rows, and let the oldest go."""
        outcomes = Outcomes.join([self.outcomes, new])[-memory:]
        result = Calibration(outcomes, self.sharpness, self.untuned_rows + len(new))
        due = result.untuned_rows >= min(_RETUNE_AFTER, len(self.outcomes))
        return tune(result) if due else result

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
