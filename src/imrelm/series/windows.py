"""Lag features: the means of a column over windows of its past, a compressed distributed lag.

Windows are given by their ends, as ages in steps: (1, 3, 7) stands for the step before, the two
before that and the four before those. They widen with age, so that few cover a long dead time.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace

Ends = tuple[int, ...]


def window_ends(max_lag: int, per_octave: int) -> Ends:
    """Return windows back to `max_lag`, with `per_octave` of them to each doubling of the age."""
    ends = [0]
    while ends[-1] < max_lag:
        doubling = 2 ** ((ends[-1] + 1).bit_length() - 1)
        ends.append(min(ends[-1] + max(doubling // per_octave, 1), max_lag))
    return tuple(ends[1:])


def spans(ends: Ends) -> list[tuple[int, int]]:
    """Return each window's least and greatest age."""
    return [(before + 1, end) for before, end in zip((0, *ends), ends, strict=False)]


def run_starts(times: NDArray, outage: float, blank: NDArray | bool = False) -> NDArray:
    """Return, for each row, the first one since the last outage. `blank` rows end no outage."""
    last_read = np.maximum.accumulate(np.where(blank, times[:1], times))
    resumes = times - np.append(times[:1], last_read[:-1]) > outage
    return np.maximum.accumulate(np.where(resumes, np.arange(len(times)), 0))


def window_means(
    values: NDArray, times: NDArray, step: float, at: NDArray, first: NDArray, ends: Sequence[Ends]
) -> NDArray:
    """Return the rows `at`, followed by each column's windows, which use no row before `first`.

    Each sum is taken afresh. With running sums, an outlier would spoil all the rows after it, and
    a row's last bits would depend on where the table starts.
    """
    now, latest = times[at], np.diff(times, append=np.inf) > 0  # A repeated stamp counts once.
    edges = {
        age: np.maximum(np.searchsorted(times, now - (age + 0.5) * step, "right"), first)
        for age in {0}.union(*ends)
    }
    result = np.empty((len(at), len(ends) + sum(map(len, ends))), order="F")
    result[:, : len(ends)], place = values[at], len(ends)
    for column, own in enumerate(ends):
        if not own:
            continue
        known = latest & ~np.isnan(values[:, column])
        x, counts = values[known, column], np.append(0, np.cumsum(known))
        x, means = np.append(x, 0.0), [result[:, column]]
        for near, far in spans(own):
            low, high = counts[edges[far]], counts[edges[near - 1]]
            sums = np.add.reduceat(x, np.column_stack([low, high]).ravel())[::2]
            means.append(sums / np.where(high > low, high - low, np.nan))
        result[:, [column, *range(place, place + len(own))]] = np.transpose(filled(means))
        place += len(own)
    return result


def filled(means: list[Array]) -> list[Array]:
    """Fill gaps among a value and its windows: carry older means forward, and then newer back."""
    xp, means, count = namespace(means[0]), list(means), len(means)
    pairs = [(i - 1, i) for i in range(count - 1, 0, -1)] + [(i, i - 1) for i in range(1, count)]
    for i, other in pairs:
        means[i] = xp.where(xp.isnan(means[i]), means[other], means[i])
    return means
