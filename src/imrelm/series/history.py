"""The history of a live sensor: it takes rows as they come, and gives them their lag features."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, Cells
from imrelm.series.clock import in_units
from imrelm.series.features import held, history_start, with_lags
from imrelm.series.plant import Plant
from imrelm.series.results import Results, Sheet
from imrelm.series.source import TAIL_ROWS
from imrelm.series.timing import Series, Tail, by_group


def tail_of(series: Series) -> Tail:
    """Return the kept rows. A model that was saved only to predict starts without any."""
    nothing = np.empty(0)
    return series.tail or Tail(nothing, Cells.of_gaps(series.schema, 0), nothing, nothing)


def last_time(series: Series) -> float:
    return float(series.tail.times[-1]) if series.tail else -np.inf


def next_row(series: Series) -> float:
    """Return the time of the next row of a series without a time column."""
    return max(last_time(series), -1.0) + 1


def timed(series: Series, cells: Cells) -> tuple[Cells, NDArray]:
    """Part new rows from their times. Without a time column, they follow the last kept row."""
    numbers, keys = np.array(cells.dense_numbers()), series.keys(cells)
    if (column := series.time_column) is None:
        times = np.empty(len(cells))
        for key, own in by_group(keys, len(cells)).items():
            times[own] = next_row(series.of(key)) + np.arange(len(own))
    else:
        times, numbers[:, column] = in_units(numbers[:, column], series.dated), np.nan
    if keys is not None:  # A row without a group has no place in any history.
        times[keys == ""] = np.nan
    return Cells(numbers, cells.texts), times


def stretches(series: Series, times: NDArray, keys: NDArray | None) -> Iterator[slice]:
    """Cut rows wherever their times do not simply go on, so that each stretch is judged once."""
    steps = np.diff(times) if keys is None else np.diff(times) * (keys[1:] == keys[:-1])
    cuts = (np.flatnonzero(~((steps > 0) & (steps <= series.far))) + 1).tolist()
    return map(slice, [0, *cuts], [*cuts, len(times)])


def resumed_at(series: Series, time: float) -> Series | None:
    """Return the series, ready for a row at this time, or None if the row is out of order.

    A time within the clock's last far jump, or within an outage that has only just ended, shows
    that the clock was wrong. So the rows after that time are dropped.
    """
    if time < last_time(series) and series.rights_clock(np.array([time]))[0]:
        tail, jump = tail_of(series), series.jump if series.jump and series.jump[1] < time else None
        kept = slice(np.searchsorted(tail.times, time))
        tail = replace(tail, times=tail.times[kept], cells=tail.cells[kept])
        series = replace(series, tail=tail if len(tail.times) else None, jump=jump)
    if not time > (last := last_time(series)):
        return None
    if series.tail and time - last > series.far and not in_doubt(series):
        series = replace(series, jump=(last, float(time)))
    return series


def in_doubt(series: Series) -> bool:
    """Tell whether the clock has jumped, and no lab result has yet borne out the new times."""
    return series.jump is not None and not (series.learnt[-1:] >= series.jump[1]).any()


def appended(series: Series, cells: Cells, times: NDArray) -> tuple[Series, Cells, NDArray]:
    """Take in rows that follow the kept ones. Return their features, and which lack history."""
    tail = tail_of(series)
    cells = held(series, cells, tail.cells)
    kept, every = Cells.join([tail.cells, cells]), np.append(tail.times, times)
    start = history_start(series, every, len(tail.times))
    at = np.arange(len(tail.times), len(every)) - start
    y = tail.results if len(tail.results) else np.empty((0, len(series.targets)))
    results = Results.kept(tail.result_times, y)
    features = with_lags(series, kept.numbers[start:], every[start:], at, cells.texts, results)
    recent = slice(None if series.warm_up else -(TAIL_ROWS + 2 * series.max_lag), None)
    tail = replace(tail, times=every[recent], cells=kept[recent])
    return series.with_state(tail=tail), *features


def whole_plant(series: Series) -> Plant:
    """Return a stream's rows and results as a fit reads them, from the tail of its warm-up."""
    rows, parts = [], list[Results]()
    for key in series.groups if series.timing.group else [None]:
        tail = tail_of(series.of(key))
        numbers = tail.cells.dense_numbers().copy()
        if series.time_column is not None:
            numbers[:, series.time_column] = tail.times / (DAY if series.dated else 1.0)
        rows.append((Cells(numbers, tail.cells.texts), np.arange(len(numbers))))
        if len(tail.results):
            parts.append(Results.kept(tail.result_times, tail.results, key))
    results = Results.join(parts)
    sheet = Sheet("the stream", replace(results, line=np.arange(len(results))), stamped=True)
    return Plant.first("the stream", Series.blank(series.timing, series.schema), rows, sheet)
