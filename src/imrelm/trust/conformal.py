"""Conformal prediction intervals and quantiles (Papadopoulos et al., 2002; Lei et al., 2018).

Of n exchangeable errors, the ⌈c(n + 1)⌉-th smallest bounds a new one with probability c or more.
Where the model predicts each row's error scales, errors are first divided by those, so that the
width follows the row. All results here are in these normalised units, with one for each target.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError, Remedy
from imrelm.tasks.calibration import Outcomes
from imrelm.tasks.scoring import effective_rows, weight_sums


def interval(outcomes: Outcomes, coverage: float) -> tuple[NDArray, NDArray]:
    """Return the errors between which that share of new errors lies."""
    check_share(coverage, "coverage")
    if (found := outcomes.intervals.get(coverage)) is None:
        outcomes.intervals.clear()
        found = outcomes.intervals[coverage] = _interval(outcomes, coverage)
    return found


def _interval(outcomes: Outcomes, coverage: float) -> tuple[NDArray, NDArray]:
    _check_rows(outcomes, coverage, f"An interval of {coverage:.6g}", "less coverage")
    bound = partial(_bound, outcomes.weight)
    if (errors := _normalised(outcomes)) is None:
        half = bound(np.abs(outcomes.residual), coverage)
        return -half, half
    # Both tails are equal, unless that would leave the prediction itself outside.
    negative = np.average(errors < 0, axis=0, weights=outcomes.weight)
    below = np.clip((1 - coverage) / 2, negative - coverage, negative)
    low, high = -bound(-errors, 1 - below), bound(errors, below + coverage)
    return np.minimum(low, 0.0), np.maximum(high, 0.0)


def quantile(outcomes: Outcomes, share: float) -> NDArray:
    """Return the error below which that share of new errors lies."""
    check_share(share, "A quantile")
    sign, coverage = np.sign(share - 0.5), abs(2 * share - 1)
    _check_rows(outcomes, coverage, f"The quantile {share:.6g}", "one nearer to 0.5")
    if (errors := _normalised(outcomes)) is None:
        return sign * _bound(outcomes.weight, np.abs(outcomes.residual), coverage)
    sign = sign or 1.0
    return sign * _bound(outcomes.weight, sign * errors, max(share, 1 - share))


def _normalised(outcomes: Outcomes) -> NDArray | None:
    if outcomes.sides is None:
        return None
    lower, upper = np.hsplit(outcomes.sides, 2)
    return outcomes.residual / np.where(outcomes.residual > 0, upper, lower)


def _bound(weight: NDArray, errors: NDArray, share: float | NDArray) -> NDArray:
    """Return each column's quantile, raised by one row's worth to hold for a new row."""
    rows = effective_rows(weight_sums(weight))
    levels = np.clip(share * (rows + 1) / rows - 2e-9, 0, np.ones(errors.shape[1]))
    weighted = partial(np.quantile, method="inverted_cdf", weights=weight)
    return np.array(list(map(weighted, errors.T, levels)))


def _check_rows(outcomes: Outcomes, coverage: float, asked: str, instead: str) -> None:
    rows = effective_rows(weight_sums(outcomes.weight))
    if not rows or coverage * (rows + 1) / rows > 1 + 1e-9:
        needed = max(math.ceil(coverage / (1 - coverage) - 1e-6), 1)
        penalty = Remedy("Fit with alpha above 0.", "Fit with --alpha above 0.")
        raise InputError(
            f"{asked} needs the left-out errors of at least {needed} rows, but the model holds "
            f"{int(rows + 1e-6)}. Ask for {instead}, or fit on more rows.",
            Remedy() if rows else penalty,
        )


def check_share(share: float, name: str) -> None:
    if not (isinstance(share, float | np.floating) and 0 < share < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {share!r}.")
