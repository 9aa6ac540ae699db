"""A row's features: its readings, their lag windows, and the lab results known by its time."""

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.series.results import Results
from imrelm.series.timing import Series
from imrelm.series.windows import run_starts, window_means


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
        earlier, lacking = known_results(series, results, times[at])
        numbers, short = np.hstack([numbers, earlier]), short | lacking
    stuck = series.limits.stuck(values, at, series.schema.numeric) if series.limits else None
    if series.batches:  # A batch's name says nothing of the next batch.
        texts = texts.copy()
        texts[:, series.group_column] = None
    return Cells(numbers, texts, stuck), short


def known_results(series: Series, results: Results, now: NDArray) -> tuple[NDArray, NDArray]:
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
