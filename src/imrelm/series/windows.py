"""Lag features: the means of a column over windows of its past, a compressed distributed lag.

Windows are given by their ends, as ages in steps: (1, 3, 7) stands for the step before, the two
before that and the four before those. They widen with age, so that few cover a long dead time.
"""

from collections.abc import Sequence
from functools import lru_cache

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
    known = ~np.isnan(values)
    known[:-1] &= (times[1:] > times[:-1])[:, None]  # A repeated stamp counts once.
    x, counts = np.zeros((2, len(values) + 1, values.shape[1]))
    np.copyto(x[:-1], values, where=known)
    np.cumsum(known, axis=0, out=counts[1:])
    result = np.empty((len(at), len(ends) + sum(map(len, ends))), order="F")
    result[:, : len(ends)] = values[at]
    for ages, columns, places in _alike(tuple(ends)):
        edges = np.maximum(np.searchsorted(times, times[at] - ages * step, "right"), first)
        pairs = np.stack([edges[1:], edges[:-1]], axis=-1).ravel()
        sums = np.add.reduceat(x[:, columns], pairs)[::2].reshape(len(ages) - 1, len(at), -1)
        sizes = -np.diff(counts[:, columns][edges], axis=0)
        means = np.concatenate([result[None, :, columns], sums / np.where(sizes, sizes, np.nan)])
        result[:, places] = np.swapaxes(
            filled(list(means)) if np.isnan(means).any() else means, 0, 1
        )
    return result


@lru_cache(16)  # A live sensor asks again at every row.
def _alike(ends: tuple[Ends, ...]) -> list[tuple[NDArray, NDArray, NDArray]]:
    """Group the columns that share their windows, which are then summed in one call.

    Return each group's window edges as ages, its columns, and their places in the result.
    """
    firsts, groups = np.cumsum([len(ends), *map(len, ends)]), []
    for own in dict.fromkeys(filter(None, ends)):
        columns = np.flatnonzero([other == own for other in ends])
        places = np.vstack([columns, firsts[columns] + np.arange(len(own))[:, None]])
        groups.append((np.array([0, *own])[:, None] + 0.5, columns, places))
    return groups


def filled(means: list[Array]) -> list[Array]:
    """Fill gaps among a value and its windows: carry older means forward, and then newer back."""
    xp, means, count = namespace(means[0]), list(means), len(means)
    pairs = [(i - 1, i) for i in range(count - 1, 0, -1)] + [(i, i - 1) for i in range(1, count)]
    for i, other in pairs:
        means[i] = xp.where(xp.isnan(means[i]), means[other], means[i])
    return means
