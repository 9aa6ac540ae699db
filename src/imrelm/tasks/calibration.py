"""Probabilities and intervals, from the errors on rows that the network had not learnt."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Aligned
from imrelm.network.spread import Spread
from imrelm.records import stored

MEMORY = 2000
_RETUNE_AFTER = 50  # Rows. One more row hardly moves the temperature.
_UNTUNED = 4.0


@stored("outcomes")
class Outcomes(Aligned):
    residual: NDArray  # Target minus score.
    weight: NDArray
    target: NDArray | None  # Intervals do without it.
    sides: NDArray | None = None  # From a spread that had not learnt the row.

    def pairs(self) -> tuple[NDArray, NDArray]:
        """Return the targets and their scores, or no rows if the targets were not kept."""
        target = self.residual[:0] if self.target is None else self.target
        return target, target - self.residual[: len(target)]


@stored("calibration")
class Calibration:
    outcomes: Outcomes
    sharpness: float = _UNTUNED  # One over the temperature.
    untuned_rows: int = 0
    spread: Spread | None = None  # Without it, intervals are symmetric and of one width.
    slopes: NDArray | None = None  # Of a broken line that bends the scores of classes.

    def followed(self, new: Outcomes, memory: int, tune: Callable) -> "Calibration":
        """Take in the newest rows, and let the oldest go."""
        outcomes = Outcomes.join([self.outcomes, new])[-memory:]
        result = replace(self, outcomes=outcomes, untuned_rows=self.untuned_rows + len(new))
        due = result.untuned_rows >= min(_RETUNE_AFTER, len(self.outcomes))
        return tune(result) if due else result

    def interval(self, coverage: float) -> tuple[NDArray, NDArray]:
        """Return, for each target, the normalised errors between which that share of them lies."""
        _check_share(coverage, "coverage")
        self._check_rows(coverage, f"An interval of {coverage:.6g}", "less coverage")
        if self.spread is None:
            half = self._conformal(np.abs(self.outcomes.residual), coverage)
            return -half, half
        # Both tails are equal, unless that would leave the prediction itself outside.
        errors, weight = self._normalised, self.outcomes.weight
        negative = np.average(errors < 0, axis=0, weights=weight)
        below = np.clip((1 - coverage) / 2, negative - coverage, negative)
        low, high = -self._conformal(-errors, 1 - below), self._conformal(errors, below + coverage)
        return np.minimum(low, 0.0), np.maximum(high, 0.0)

    def quantile(self, share: float) -> NDArray:
        """Return, for each target, the normalised error below which that share of them lies."""
        _check_share(share, "A quantile")
        sign, coverage = np.sign(share - 0.5), abs(2 * share - 1)
        self._check_rows(coverage, f"The quantile {share:.6g}", "one nearer to 0.5")
        if self.spread is None:
            return sign * self._conformal(np.abs(self.outcomes.residual), coverage)
        sign = sign or 1.0
        return sign * self._conformal(sign * self._normalised, max(share, 1 - share))

    @cached_property
    def _normalised(self) -> NDArray:
        assert self.outcomes.sides is not None
        residual, (lower, upper) = self.outcomes.residual, np.hsplit(self.outcomes.sides, 2)
        return residual / np.where(residual > 0, upper, lower)

    @cached_property
    def _rows(self) -> float:
        """The effective number of rows."""
        weight = self.outcomes.weight
        return 1 / float(np.square(weight / weight.sum()).sum()) if len(weight) else 0.0

    def _check_rows(self, coverage: float, asked: str, instead: str) -> None:
        if not self._rows or coverage * (self._rows + 1) / self._rows > 1 + 1e-9:
            raise InputError(
                f"{asked} needs the left-out errors of at least "
                f"{max(math.ceil(coverage / (1 - coverage) - 1e-6), 1)} rows, but the model holds "
                f"{int(self._rows + 1e-6)}. Ask for {instead}, or fit on more rows"
                + ("." if self._rows else ", or with alpha above 0.")
            )

    def _conformal(self, errors: NDArray, share: float | NDArray) -> NDArray:
        """Return each column's quantile, raised by one row's worth to hold for a new row."""
        levels = np.clip(share * (self._rows + 1) / self._rows - 2e-9, 0, np.ones(errors.shape[1]))
        quantile = partial(np.quantile, method="inverted_cdf", weights=self.outcomes.weight)
        return np.array(list(map(quantile, errors.T, levels)))


def _check_share(share: float, name: str) -> None:
    if not (isinstance(share, float | np.floating) and 0 < share < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {share!r}.")
