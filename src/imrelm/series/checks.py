"""Checks for exports that can be read, but whose time stamps or results would mislead a model."""

import re
from collections.abc import Callable, Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY
from imrelm.errors import InputError, Remedy, warn
from imrelm.series.clock import spacing
from imrelm.series.layouts import warned_of_groups
from imrelm.series.results import Sheet
from imrelm.series.timeline import Timeline
from imrelm.series.timing import JOIN_TIME, Series

FEW_ROWS = 20  # Enough to show a column's kind or the usual spacing, and cheap to read.
_HELD_RUN = 4  # A shorter typical run of equal results could come from rounding.
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?", re.IGNORECASE)


def check_stamps(timeline: Timeline, series: Series, sheet: Sheet) -> None:
    """Refuse, or warn of, stamps that do not tell the rows apart or that place no result well."""
    name, times, taken = timeline.name, timeline.times, sheet.results.time
    timing, ties = series.timing, np.flatnonzero(times[1:] == times[:-1])
    repeats = int((timeline.group_numbers(ties) == timeline.group_numbers(ties + 1)).sum())
    time, mixes = str(timing.time), bool(timing.lags or timing.hold or sheet.stamped)
    if series.dated and repeats and not (times % DAY).any():
        names = (series.schema.names[place] for place in series.schema.textual)
        texts = timeline.own_cells(timeline.places[:FEW_ROWS]).texts.T
        clocks = dict.fromkeys(series.schema.dialect.clocks, ("0:00",))
        refuse_split_time(name, time, dict(zip(names, texts, strict=True)) | clocks)
    if repeats and times.min() == times.max():
        raise InputError(f"All rows of {name} have the same time in {time!r}.")
    explained = (mixes or timing.lab_delay is not None) and warned_of_groups(timeline, series)
    if 2 * repeats >= len(times) > 0 and mixes and not explained:
        text = (
            f"Most rows of {name} share their time with others, and only the last at each time "
            "feeds the lags or gets a lab's result. If there is a row for each tag, export a "
            "column for each instead."
        )
        how = "If they are of several lines or batches, name their column with"
        remedy = Remedy(f"{how} group=.", f"{how} --group.")
        warn(text, "repeated times", [time], repeats, remedy)
    if series.dated and series.step < DAY and sheet.stamped and taken.size and not any(taken % DAY):
        text = f"No result in {sheet.name} has a time of day, so each is joined to midnight."
        warn(text, "no time of day", [time], len(taken))


def refuse_split_time(name: str, days: str, columns: Mapping[str, Collection]) -> None:
    """Refuse whole days beside a column with the time of day. All would be taken for midnight."""
    for column, cells in columns.items():
        if mostly(_TIME_OF_DAY.fullmatch, cells):
            raise InputError(
                f"In {name}, {days!r} has only the day, and {column!r} the time of day.", JOIN_TIME
            )


def mostly(holds: Callable[[str], object], cells: Collection[str | None]) -> bool:
    return 2 * sum(bool(cell and holds(cell)) for cell in cells) > len(cells)


def check_sampling_rate(timeline: Timeline, series: Series) -> None:
    """Warn of rows sparser than in training. Their windows lack readings, yet none is flagged."""
    times = timeline.times[np.sort(timeline.places)] if timeline.kept else timeline.times
    if series.max_lag and len(times) > FEW_ROWS and (steps := spacing(times)[0] / series.step) >= 2:
        text = (
            f"The rows of {timeline.name} are {series.duration(steps)} apart, but those of "
            f"training were {series.duration(1)} apart. The lags need the rows between too."
        )
        warn(text, "coarse sampling", rows=len(times))


def check_held_results(name: str, y: NDArray) -> None:
    """Warn of a zero-order hold, by which a historian repeats each result until the next.

    A target with few distinct values is exempt, as it may well stay constant for long.
    """
    if y.ndim == 2 and len(y) > FEW_ROWS:
        changes = np.flatnonzero((y[1:] != y[:-1]).any(axis=1))
        if len(np.unique(y[changes, 0])) > FEW_ROWS and np.median(np.diff(changes)) >= _HELD_RUN:
            text = (
                f"Most results in {name} repeat the one before. If they are held until the next "
                "sample, each copy counts as a new result, and the errors mislead. Give only the "
                "lab's own results, at their times of sampling."
            )
            warn(text, "held results", rows=len(y) - len(changes) - 1)
