"""The rows that a sensor keeps as its history: how live rows, fits and updates add to them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, Cells
from imrelm.series.features import held, history_start, with_lags
from imrelm.series.plant import Plant
from imrelm.series.timeline import Timeline, in_units
from imrelm.series.timing import Results, Series, Sheet, Tail, by_group

_MOST_TIMES = 10_000  # Times of learnt results to keep. More admit later ones, in a larger file.
_TAIL_ROWS, _LEAST_TAIL_ROWS = 5000, 64  # Rows to keep for late results, at a cost in file size.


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


def with_stamps(series: Series, cells: Cells, stamps: NDArray) -> Cells:
    """Undo `timed`, to give rows as the plant sent them."""
    numbers = cells.dense_numbers().copy()
    if series.time_column is not None:
        numbers[:, series.time_column] = stamps / (DAY if series.dated else 1.0)
    return Cells(numbers, cells.texts)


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
    recent = slice(None if series.warm_up else -(_TAIL_ROWS + 2 * series.max_lag), None)
    tail = replace(tail, times=every[recent], cells=kept[recent])
    return series.with_state(tail=tail), *features


def having_learnt(series: Series, stamps: NDArray) -> Series:
    times = np.union1d(series.learnt, stamps)
    if len(times) > _MOST_TIMES:
        times = times[-_MOST_TIMES:].copy()
        series = replace(series, learnt_before=max(series.learnt_before, float(times[0])))
    return replace(series, learnt=times)


def gone_on(series: Series, timeline: Timeline, results: Results) -> Series:
    """Make one group's rows its history, unless that holds later ones. Results are kept anyway."""
    now, jump, tail = timeline.times, series.jump, series.tail
    if not len(now):
        return series
    end = timeline.clock.stamps(now[-1:])
    if jump and jump[0] < now[-1] < jump[1]:  # The clock has been put right.
        jump = None
    elif tail and end[0] < tail.times[-1] and not series.in_last_pause(end)[0]:
        kept = _kept_results(series, timeline, results, tail.times[0])
        return replace(series, tail=Tail(tail.times, tail.cells, *kept))
    if len(after := far_jumps(series, now, len(now))):
        jump = float(now[after[-1] - 1]), float(now[after[-1]])
    return replace(series, tail=_tail(series, timeline, results), jump=jump)


def _tail(series: Series, timeline: Timeline, results: Results) -> Tail:
    """Keep enough rows for a result that is still to come, and for that row's windows."""
    # After a far jump, keep the history before it too, in case the clock is put right.
    end = far_jumps(series, timeline.times, _TAIL_ROWS).min(initial=len(timeline))
    times = timeline.times[:end]
    count = len(times) - np.searchsorted(times, times[-1] - series.result_hole - series.delay)
    oldest = max(len(times) - np.clip(count, _LEAST_TAIL_ROWS, _TAIL_ROWS), 0)
    places = np.arange(0 if series.warm_up else history_start(series, times, oldest), len(timeline))
    kept = _kept_results(series, timeline, results, times[places[0]])
    # The next file's stamps go on from the last of these, whatever the clock did before.
    shift = timeline.times[-1] - timeline.clock.stamps(timeline.times[-1:])[0]
    return Tail(timeline.times[places] - shift, timeline.own_cells(places), *kept)


def _kept_results(
    series: Series, timeline: Timeline, results: Results, since: float
) -> tuple[NDArray, NDArray]:
    """Return those that rows `since` may read, with the stamps by which they are known again."""
    if not series.warm_up:
        if not series.targets:
            return np.empty(0), np.empty(0)
        last = np.searchsorted(results.time, since - series.delay) - 1
        results = results[max(last - max(series.result_windows, default=0), 0) :]
    return timeline.clock.stamps(results.time), results.y.copy()


def far_jumps(series: Series, times: NDArray, count: int) -> NDArray:
    """Return the rows that follow a far jump in time, within the last `count`."""
    start = max(len(times) - count, 0)
    return start + np.flatnonzero(np.diff(times[start:]) > series.far) + 1


def whole_plant(series: Series, latest: Plant) -> Plant:
    """Return all of a warm-up as a fit reads it. The `latest` update holds all of its results."""
    tails = [tail_of(series.of(key)) for key in (series.groups if series.timing.group else [None])]
    rows = ((with_stamps(series, own.cells, own.times), np.arange(len(own.times))) for own in tails)
    results = latest.results
    results = replace(results, time=latest.stamps(results), line=np.arange(len(results)))
    sheet = Sheet("the stream", results, stamped=True)
    return Plant.first("the stream", Series.blank(series.timing, series.schema), rows, sheet)
