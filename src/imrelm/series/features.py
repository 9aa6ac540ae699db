"""A row's features: its readings, their lag windows, and the lab results known by its time.

A window is the mean of a column over part of its past. The ends (1, 3, 7) stand for the step
before, the two before that and the four before those. Windows widen with age, so that few cover a
long dead time: a compressed distributed lag.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.linalg.arrays import Array, namespace
from imrelm.series.timing import Ends, Results, Series


def held(series: Series, cells: Cells, before: Cells) -> Cells:
    """A zero-order hold: fill the held columns' gaps forward, from the last row `before`."""
    schema, names = series.schema, series.timing.hold
    if not names:
        return cells
    rows = Cells.join([before[-1:], cells])  # A copy, even if there is no row before.
    for part, places in (rows.numbers, schema.numeric), (rows.texts, schema.textual):
        columns = [i for i, place in enumerate(places) if schema.names[place] in names]
        own = part[:, columns]
        last = np.maximum.accumulate(written(own) * np.arange(len(own))[:, None])
        part[:, columns] = np.take_along_axis(own, last, axis=0)
    return rows[len(rows) - len(cells) :]


def written(values: NDArray) -> NDArray:
    """Mark the numbers or the texts that are no gaps."""
    return values.astype(bool) if values.dtype == object else ~np.isnan(values)


def history_start(series: Series, times: NDArray, row: int) -> int:
    """Return the first row that can bear on the features or the status of the given one."""
    # The rows before the windows show whether the history goes on beyond them.
    since = times[row] - (series.max_lag + 0.5) * series.step - series.hole
    for_runs = row - (series.limits.history if series.limits else 0)
    return max(min(int(np.searchsorted(times, since)) - 1, for_runs), 0)


def with_lags(
    series: Series, values: NDArray, times: NDArray, at: NDArray, texts: NDArray, results: Results
) -> tuple[Cells, NDArray]:
    """Return the rising rows `at` with their lag features, and which of them lack history.

    `values` and `times` hold their history too. `texts` are theirs alone.
    """
    first = run_starts(times, series.hole)[at]
    numbers = window_means(values, times, series.step, at, first, series.windows)
    resumed = times[run_starts(times, series.hole, np.isnan(values).all(axis=1))[at]]
    short = times[at] - resumed < (series.max_lag - 0.5) * series.step
    if series.targets:
        earlier, lacking = _known_results(series, results, times[at])
        numbers, short = np.hstack([numbers, earlier]), short | lacking
    stuck = series.limits.stuck(values, at, series.schema.numeric) if series.limits else None
    if series.batches:  # A batch's name says nothing of the next batch.
        texts = texts.copy()
        texts[:, series.group_column] = None
    return Cells(numbers, texts, stuck), short


def _known_results(series: Series, results: Results, now: NDArray) -> tuple[NDArray, NDArray]:
    """Return the autoregressive features at these rising times, and where results are lacking.

    They are the last result that had arrived, and window means of those before it. A result never
    serves the row of its own time, even without a delay.
    """
    ends, width = series.result_windows, results.y.shape[1]
    max_lag = max(ends, default=0)
    last = np.searchsorted(results.time, now - series.known_after, "right") - 1
    known = last >= 0
    known[known] = now[known] - series.delay - results.time[last[known]] <= series.result_hole
    numbers, lacking = np.full((len(now), width * (1 + len(ends))), np.nan), ~known
    if len(last := last[known]):
        start = max(last[0] - max_lag, 0)
        near, at = results[start : last[-1] + 1], last - start
        first = run_starts(near.time, series.result_hole)[at]
        counts = np.arange(len(near), dtype=float)
        numbers[known] = window_means(near.y, counts, 1.0, at, first, [ends] * width)
        lacking[known] = at - first < max_lag
    return numbers, lacking


def window_ends(max_lag: int, per_octave: int) -> Ends:
    """Return windows back to `max_lag`, with `per_octave` of them to each doubling of the age."""
    ends = [0]
    while ends[-1] < max_lag:
        doubling = 2 ** ((ends[-1] + 1).bit_length() - 1)
        ends.append(min(ends[-1] + max(doubling // per_octave, 1), max_lag))
    return tuple(ends[1:])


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
