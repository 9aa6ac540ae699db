"""Stuck tags and frozen links: readings that repeat for longer than they ever did in training."""

from collections import Counter
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from imrelm.data.runs import run_lengths
from imrelm.records import stored

NOT_STUCK, ALL_STUCK = -1, -2  # In `Cells.stuck`, beside the places of single columns.

_LEAST_RUN = 12  # Shorter limits would trip on rounded readings, and longer ones raise alarms late.
_MARGIN = 3  # Times the longest usual run.
# A tag that rests for longer is a set point or a slow analyser. All tags together rest only if the
# historian polls faster than they change.
_MOST_RUNS = 60, 600
_LEAST_VALUES = 20  # With fewer, a tag is a state or a mode, which may rest for any time.
# Long runs at one value are a rest, such as a pump's 0, if they are so many and fill such a share.
_LEAST_RESTS, _LEAST_REST_SHARE = 3, 0.05
_RARE_GAPS = 0.01  # A tag that was empty more often is expected to be empty now and then.


@stored("tag limits")
class TagLimits:
    """How each numeric column of a series behaves when it is healthy."""

    runs: NDArray  # The most equal readings in a row: for each column, and then for all at once.
    required: NDArray  # Marks those in which a gap is news.
    rests: NDArray  # The value at which each may stay for any time, or NaN.

    @classmethod
    def of(cls, values: NDArray, used: NDArray) -> "TagLimits":
        """Learn from consecutive rows. Only the columns that are `used` are watched."""
        readings = _with_whole_rows(np.where(used, values, np.nan))
        limits, rests = np.full((2, readings.shape[1]), [[np.inf], [np.nan]])
        for i, (column, lengths) in enumerate(
            zip(readings.T, run_lengths(readings).T, strict=True)
        ):
            if len(np.unique(column)) >= _LEAST_VALUES:
                # The quantile overlooks the few faults that the training rows hold themselves.
                usual = np.quantile(lengths[np.append(lengths[1:] == 1, True)], 0.995)
                limit = max(_MARGIN * usual, _LEAST_RUN)
                limits[i] = limit if limit <= _MOST_RUNS[i == len(used)] else np.inf
                for value, count in Counter(column[lengths == int(limit) + 1]).most_common(1):
                    if count >= _LEAST_RESTS and (column == value).mean() >= _LEAST_REST_SHARE:
                        rests[i] = value
        return cls(limits, used & (np.isnan(values).mean(axis=0) < _RARE_GAPS), rests)

    @classmethod
    def widest(cls, each: list["TagLimits"]) -> "TagLimits":
        """Return the limits that suit all of several lines."""
        runs, required, rests = zip(*((o.runs, o.required, o.rests) for o in each), strict=True)
        return cls(np.max(runs, axis=0), np.all(required, axis=0), np.fmax.reduce(rests))

    @cached_property
    def history(self) -> int:
        """How many rows before its own can decide whether a row is stuck."""
        return int(self.runs[np.isfinite(self.runs)].max(initial=0))

    def stuck(self, values: NDArray, at: NDArray, places: list[int]) -> NDArray:
        """Return the place of a stuck column for the rising rows `at`, or one of the two codes."""
        start = max(at[0] - self.history, 0)
        readings = _with_whole_rows(values[start:])
        over = ((run_lengths(readings) > self.runs) & (readings != self.rests))[at - start]
        column = np.array([*places, ALL_STUCK])[over.argmax(axis=1)]
        return np.where(over[:, -1], ALL_STUCK, np.where(over.any(axis=1), column, NOT_STUCK))


def _with_whole_rows(values: NDArray) -> NDArray:
    """Add a column that changes whenever any other does."""
    return np.column_stack([values, np.cumsum((run_lengths(values) == 1).any(axis=1))])
