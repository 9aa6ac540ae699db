"""Warns of a historian's layouts that the user has not named. Nothing here changes any reading."""

import re

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Schema
from imrelm.data.spelling import name_key
from imrelm.errors import Remedy, listing, warn
from imrelm.series.holding import written
from imrelm.series.timeline import Timeline
from imrelm.series.timing import Series

_SAMPLE_ROWS = 10_000  # Enough to see a set point change a few times.
_SPARSE = 5  # Rows to each value. A fuller column is likelier one with lost readings.
_LEAST_VALUES = 3
_EVEN = 0.75  # The share of pauses that are of the usual length, if a clock is regular.


def check_paired_times(name: str, schema: Schema, time: str | None, cells: Cells) -> None:
    """Warn of tags that have clocks of their own, given the first rows as they were read."""
    if time is None:
        return
    names, values = [schema.names[place] for place in schema.numeric], cells.dense_numbers()
    clock, others = values[:, names.index(time)], []
    for place, other, own in zip(schema.numeric, names, values.T, strict=True):
        both = ~np.isnan(own + clock)
        alike = schema.kinds[place] == schema.kinds[schema.names.index(time)] and (
            schema.kinds[place] == "date" or _stem(other) == _stem(time)
        )
        if alike and both.sum() > _LEAST_VALUES:
            steps, usual = np.diff(own[both]), np.diff(clock[both])
            if (steps * usual > 0).all() and abs(steps.sum() / usual.sum() - 1) > 0.05:
                others.append(other)
    if others:
        text = (
            f"In {name}, the times in {listing(others)} run at another rate than {time!r}, so the "
            "readings in one row were not taken together. Export all tags on one clock."
        )
        remedy = Remedy(
            "Or join them by time, as pandas.merge_asof does.",
            "Or export a row for each reading, and pass --long TAG VALUE.",
        )
        warn(text, "several clocks", [time, *others], remedy=remedy)


def _stem(name: str) -> str:
    return re.sub(r"[\W\d_]+$", "", name_key(name))


def check_unheld(timeline: Timeline, series: Series, result_rows: NDArray) -> None:
    """Warn of columns that are mostly empty, and in which each value differs from the last."""
    places, found = np.arange(min(len(timeline), _SAMPLE_ROWS)), []
    groups = timeline.group_numbers(places)
    for name, values in _columns(series, timeline.own_cells(places)).items():
        rows = np.flatnonzero(written(values))
        if not _LEAST_VALUES <= len(rows) <= len(places) / _SPARSE or name in series.timing.hold:
            continue
        changes = (values[rows[1:]] != values[rows[:-1]]) | (np.diff(groups[rows]) > 0)
        # Among sparse results, a column that is filled only beside them is the lab's too.
        of_lab = 2 * len(result_rows) < len(timeline) and np.isin(rows, result_rows).mean() > _EVEN
        if changes.all() and np.median(np.diff(rows)) > 2 and not of_lab:
            found.append(name)
    if found:
        text = (
            f"In {timeline.name}, most cells of {listing(found)} are empty, and each value differs "
            "from the one before. The empty cells are read as missing."
        )
        how = "If a value stands until the next is written, pass"
        remedy = Remedy(f"{how} hold={found!r}.", f"{how} --hold with the column's name.")
        warn(text, "logged on change", found, remedy=remedy)


def warned_of_groups(timeline: Timeline, series: Series) -> bool:
    """Warn if some column parts the rows into series that take turns, and tell whether one does."""
    places = np.arange(min(len(timeline), _SAMPLE_ROWS))
    cells, times = timeline.own_cells(places), timeline.times[places]
    readings = cells.numbers[:, written(cells.numbers).any(axis=0)]
    if series.timing.group or not readings.size:
        return False
    for name, values in _columns(series, cells).items():
        numeric = values.dtype != object
        # With one column of readings, the table may as well have a row for each tag.
        if readings.shape[1] < 2 + numeric or not written(values).all():
            continue
        if not (numeric and (values % 1).any()) and _take_turns(values, times, readings):
            text = (
                f"The rows of {timeline.name} look like several series, one for each value of "
                f"{name!r}. Lags and results will mix them."
            )
            how = "To keep them apart, pass"
            remedy = Remedy(f"{how} group={name!r}.", f"{how} --group with that column.")
            warn(text, "several series", [name], remedy=remedy)
            return True
    return False


def _take_turns(labels: NDArray, times: NDArray, readings: NDArray) -> bool:
    """Tell whether each label's rows make a better series than all the rows together."""
    codes = np.unique(labels, return_inverse=True)[1]
    if np.count_nonzero(np.diff(codes)) <= len(codes) / 2 or codes.max() > len(codes) / _SPARSE:
        return False
    order = np.argsort(codes, kind="stable")
    within = np.diff(codes[order]) == 0
    if not _regular(np.diff(times[order])[within]):
        return False
    if not _regular(np.diff(times)):
        return True
    # The hour of the day takes turns too, but readings are then nearer to their neighbours.
    own, mixed = (
        np.abs(np.nan_to_num(steps)).mean(axis=0)
        for steps in (np.diff(readings[order], axis=0)[within], np.diff(readings, axis=0))
    )
    return bool(2 * ((own > 0) & (2 * own < mixed)).sum() > (own > 0).sum())


def _regular(pauses: NDArray) -> bool:
    usual = np.quantile(pauses, 0.5, method="lower")
    return bool((np.abs(pauses - usual) < 0.15 * usual).mean() > _EVEN)


def _columns(series: Series, cells: Cells) -> dict[str, NDArray]:
    """Return the columns by name, with the texts first."""
    names = (series.schema.names[i] for i in series.schema.textual + series.schema.numeric)
    return dict(zip(names, [*cells.texts.T, *cells.numbers.T], strict=True))
