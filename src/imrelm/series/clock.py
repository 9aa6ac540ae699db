"""Time stamps: their order, their sampling interval, and the hour that daylight saving repeats."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, HOUR

_OUTAGE_STEPS = 10  # Fewer would cut the history at a few lost readings. More would span shutdowns.
_MOST_JUMPS = 0.01  # If a greater share of the stamps go backwards, the rows are simply unsorted.


@dataclass(frozen=True)
class Clock:
    """Converts between local `stamps`, in which an hour may repeat, and monotonic `times`."""

    changes: tuple[float, ...] = ()  # The last stamp before each change.

    def times(self, stamps: NDArray) -> NDArray:
        """A stamp within a repeated hour is taken for the earlier of its two times."""
        return stamps + HOUR * np.searchsorted(self.changes, stamps)

    def stamps(self, times: NDArray) -> NDArray:
        return times - HOUR * np.searchsorted(self.times(np.array(self.changes)), times)


def in_units(values: NDArray, dated: bool) -> NDArray:
    """Turn dates from days into whole milliseconds, which compare exactly. Copy plain numbers."""
    return np.round(values * DAY) if dated else np.array(values)


def runs_backwards(stamps: NDArray) -> bool:
    return bool((stamps[1:] < stamps[:-1]).sum() > (stamps[1:] > stamps[:-1]).sum())


def monotonic_times(stamps: NDArray, same: Callable[[int, int], bool]) -> tuple[NDArray, Clock]:
    """Find where stamps that otherwise rise go back an hour. Return the times, and the clock.

    Exports that overlap by an hour look alike, but their rows are the `same` both times.
    """
    jumps = np.flatnonzero(stamps[1:] < stamps[:-1]) + 1
    if not 0 < len(jumps) <= 2 + _MOST_JUMPS * len(stamps):
        return stamps, Clock()
    # A row that is merely out of place cannot be within half an hour of both its neighbours.
    longest, repeats = min(spacing(stamps)[1], HOUR / 2), {}
    for jump in jumps.tolist():
        gaps = np.diff(stamps[max(jump - 2, 0) : jump + 2])  # A stray row jumps twice.
        gaps[own := min(jump - 1, 1)] += HOUR
        if (gaps >= 0).all() and (gaps <= longest).all() and gaps[own] > 0:
            twins = np.flatnonzero(stamps[:jump] == stamps[jump])
            if not (len(twins) and same(int(twins[-1]), jump)):
                repeats[float(stamps[jump - 1])] = jump
    clock = Clock(tuple(sorted(repeats)))
    times = clock.times(stamps)
    for last, jump in repeats.items():
        again = (stamps[jump:] <= last) & (stamps[jump:] >= stamps[jump])
        times[jump:][np.logical_and.accumulate(again)] += HOUR
    return times, clock


def spacing(times: NDArray) -> tuple[float, float]:
    """Return the median time between rows, and the longest pause that is not yet an outage.

    A long series is measured on 20 stretches, which saves a copy of all its times.
    """
    gaps = np.concatenate([np.diff(part[:5000]) for part in np.array_split(times, 20)])
    gaps = np.diff(times) if len(times) < 100_000 else gaps
    if not len(gaps := gaps[gaps > 0]):
        return 1.0, float(_OUTAGE_STEPS)
    step, long = np.quantile(gaps, [0.5, 0.9], method="lower").tolist()
    return step, max(_OUTAGE_STEPS * step, 3 * long)
