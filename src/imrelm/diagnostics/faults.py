"""Judges new readings of a column by what has been learnt of it: jumps, long runs and other units.

Values of a skewed quantity in another unit, such as grams for kilograms, spread so far that no
empty interval parts them from the right ones. But their logs are just shifted. So a likelihood
ratio test asks whether new values are a mixture of the known distribution and a shifted copy, whose
share is fitted by expectation-maximisation.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from imrelm.data.ranges import outside
from imrelm.data.runs import LONG_RUN, run_lengths
from imrelm.diagnostics.outliers import Inliers, is_usual_code

LEAST_JUMP = 1.0  # In widths of the range. Less would stop more faults, and quick drifts too.
_TAIL_SHARE = 0.4  # So normal readings get the least margin, and °C turned to °F is a jump.
_LEAST_STEP = 4.0  # The same for a set point, whose next level may be anywhere.
_LEAST_DISTINCT = 20  # With fewer values, a column is discrete.
_COMMON = 0.05  # A value with this share of the rows is a state of the plant, such as rest.
_MOST_REPEATS = 0.5  # A column that repeats more often than this is held, as a set point is.
LONGEST_LIMIT = round(LONG_RUN / (1 - _MOST_REPEATS) ** 2)

_SHIFTS = np.log([1e-6, 1e-3, 1e3, 1e6])
_NEAR_SHIFTS = np.log([0.01, 100])  # Real tails look like these, so they need strong evidence.
_MOST_DRIFT = np.log(10)  # A smaller factor may well be the plant's own doing.
_BEYOND = np.log(2)  # Nearer to the known range, values are of a size that has been accepted.
_FEWEST_VALUES = 10  # Fewer values say little of their tails.
# Log likelihood ratios. Lower ones catch fewer rows in another unit, and more real extremes too.
_STRONG, _WEAK = 30.0, 4.0
_RARE = 8.0  # As −log of a tail probability: about one value in 3,000.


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

    @cached_property
    def _repeats(self) -> float:
        """The chance that a reading equals the one before, from the sample's nearest pairs."""
        apart = np.diff(self.index)
        nearest = apart <= np.quantile(apart, 0.05)
        return float((np.diff(self.sample) == 0)[nearest].mean())

    @cached_property
    def _longest_run(self) -> int:
        """Cached, as an update may ask about thousands of runs."""
        return int(run_lengths(self._values[:, None]).max())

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
        longest = self._longest_run  # A slow reading that is coarsely rounded has runs of its own.
        return max(int(LONG_RUN / (1 - self._repeats) ** 2), 2 * longest * (longest >= LONG_RUN))


def in_another_unit(values: NDArray, sample: NDArray, alone: bool = True) -> NDArray:
    """Mark the values that are far likelier to be like the earlier sample times a power of ten.

    Weak evidence counts only beside a value far beyond the sample, and only if one may be `alone`.
    """
    marks, sized = np.zeros(len(values), dtype=bool), abs(values) > 0
    logs, earlier = np.log(abs(values[sized])), np.log(abs(sample[abs(sample) > 0]))
    if not len(earlier):
        return marks
    centre = np.partition(earlier, len(earlier) // 2)[len(earlier) // 2]
    logs, earlier = logs - centre, earlier - centre
    beyond = outside(logs, earlier.min() - _BEYOND, earlier.max() + _BEYOND)
    if not beyond.any() or len(np.unique(known := np.sort(earlier))) < _FEWEST_VALUES:
        return marks
    rarity = _rarity(logs, known)
    mixtures = [_mixture(rarity, _rarity(logs - shift, known)) for shift in _SHIFTS]
    near = (_mixture(rarity, _rarity(logs - shift, known)) for shift in _NEAR_SHIFTS)
    mixtures += [mixture for mixture in near if mixture[0] > _STRONG]
    evidence, odds = max(mixtures, key=lambda mixture: mixture[0])
    shifted = odds > (-2 if evidence > _STRONG else 0)  # A wrong row costs more than a lost one.
    # A quantity that crosses zero, or comes near it, has tiny values of its own now and then.
    near_zero = sample.min() <= 0 <= sample.max() or known[0] < -2 * _MOST_DRIFT
    far = outside(logs, -np.inf if near_zero else 1.4 * known[0], 1.4 * known[-1])
    far &= rarity > _RARE
    if not (evidence > _STRONG or (alone and evidence > _WEAK and far[shifted].any())):
        return marks
    if not shifted.any() or abs(np.median(logs[shifted])) < 1.5 * _MOST_DRIFT:
        return marks  # They are only a heavier tail.
    # A drift may explain them better, or have led there by small steps.
    drift, first = np.clip(np.median(logs), -_MOST_DRIFT, _MOST_DRIFT), shifted.argmax()
    step = logs[first] - np.median(np.append(earlier, logs[:first])[-5:])
    if abs(step) > _MOST_DRIFT and evidence > (rarity - _rarity(logs - drift, known)).sum():
        marks[sized] = shifted & beyond[shifted].any()
    return marks


def _rarity(logs: NDArray, known: NDArray) -> NDArray:
    """Return −log of the nearer tail's probability, which stands for −log of the density.

    Beyond the sorted sample, each tail is a power law, by Hill's (1975) estimator.
    """
    count, few = len(known), max(len(known) // 10, 3)
    ranks = np.arange(1, count + 1)
    inside = np.interp(logs, known, np.log(count / np.minimum(ranks, ranks[::-1])))
    tails = np.array([known[few] - known[:few].mean(), known[-few:].mean() - known[-few - 1]])
    below, above = np.maximum(tails * (1 + few**-0.5), 0.1)  # With a standard error to spare.
    return inside + np.maximum((known[0] - logs) / below, (logs - known[-1]) / above).clip(0)


def _mixture(rarity: NDArray, if_shifted: NDArray) -> tuple[float, NDArray]:
    """Return the mixture's log likelihood ratio, and each value's log odds of being shifted."""
    ratio, share = np.where(if_shifted < 2 * _RARE, rarity - if_shifted, -np.inf), 0.5
    for _ in range(10 if ratio.max() > 0 else 1):
        share = np.clip(expit(ratio + logit(share)).mean(), 1e-9, 1 - 1e-9)
    return np.logaddexp(np.log1p(-share), np.log(share) + ratio).sum(), ratio + logit(share)
