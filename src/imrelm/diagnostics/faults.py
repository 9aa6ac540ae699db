"""Judges new readings of one column by what has been learnt of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from imrelm.data.ranges import outside
from imrelm.data.runs import LONG_RUN, run_lengths
from imrelm.diagnostics.gap_codes import is_usual_code
from imrelm.diagnostics.outliers import Inliers

LEAST_JUMP = 1.0  # In widths of the range. Less would stop more faults, and quick drifts too.
_TAIL_SHARE = 0.4  # So normal readings get the least margin, and °C turned to °F is a jump.
_LEAST_STEP = 4.0  # The same for a set point, whose next level may be anywhere.
_LEAST_DISTINCT = 20  # With fewer values, a column is discrete.
_COMMON = 0.05  # A value with this share of the rows is a state of the plant, such as rest.
_MOST_REPEATS = 0.5  # A column that repeats more often than this is held, as a set point is.
LONGEST_LIMIT = round(LONG_RUN / (1 - _MOST_REPEATS) ** 2)


def is_sentinel(values: NDArray) -> NDArray:
    """Mark what a dead instrument writes."""
    return (values == 0) | is_usual_code(values)


@dataclass(frozen=True)
class Column:
    """A sample of a column's learnt readings, in their order, and the place of each in all rows."""

    sample: NDArray
    index: NDArray

    @cached_property
    def _values(self) -> NDArray:
        return self.sample[~np.isnan(self.sample)]

    @cached_property
    def _distinct(self) -> NDArray:
        return np.unique(self._values)

    @property
    def _varied(self) -> bool:
        return len(self._distinct) >= _LEAST_DISTINCT

    def jumps(
        self, values: NDArray, low: float, high: float, rows: int, together: bool = True
    ) -> NDArray:
        """Mark those of some values outside the range of `rows` rows that are too far from it.

        Judged `together`, the nearer ones lead to the further, as the values of a drift do.
        """
        steps, sentinel = np.diff(self._values), is_sentinel(values)
        margin = LEAST_JUMP if self._varied and self._repeats < _MOST_REPEATS else _LEAST_STEP
        # A counter may be any way ahead.
        ahead = (self._varied and (steps < 0).mean() < 0.02) & (values > high) & ~sentinel
        inliers = Inliers(self._values, low, high, rows, margin, _TAIL_SHARE)
        if together:
            inliers = replace(inliers, high=values[ahead].max(initial=high))
            inliers = inliers.grown(values[~sentinel])
        far = ~inliers.near(values) & ~ahead
        if sentinel.any():
            far |= sentinel & self.out_of_reach(values, inliers.low, inliers.high)
        return far & inliers.exclude(values)

    def out_of_reach(self, values: NDArray, low: float, high: float) -> NDArray:
        """Mark the values that are more than a few of the column's least steps from a range.

        A whole number may reach 0 or 999 in its own steps, and is then no dead instrument's.
        """
        reach = 5 * np.diff(self._distinct).min() if self._varied else np.inf
        return outside(values, low - reach, high + reach)

    def run_limit(self, value: float) -> float:
        """Return the length at which a run of this value, or of gaps, is a fault."""
        gap = np.isnan(value)
        same = np.isnan(self.sample) if gap else self.sample == value
        if not len(same) or (same.mean() >= _COMMON and same.sum() > 2):
            return np.inf
        if gap:
            return LONG_RUN
        if not self._varied or self._repeats >= _MOST_REPEATS:
            return np.inf
        # A slow reading that is coarsely rounded has runs of its own.
        longest = self._longest_run
        return max(int(LONG_RUN / (1 - self._repeats) ** 2), 2 * longest * (longest >= LONG_RUN))

    @cached_property
    def _longest_run(self) -> int:
        return int(run_lengths(self._values[:, None]).max())

    @cached_property
    def _repeats(self) -> float:
        """The chance that a reading equals the one before, from the sample's nearest pairs."""
        apart = np.diff(self.index)
        nearest = apart <= np.quantile(apart, 0.05)
        return float((np.diff(self.sample) == 0)[nearest].mean())
