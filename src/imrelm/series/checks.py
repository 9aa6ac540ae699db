"""Checks for exports whose stamps, layout or results would mislead. None changes any reading."""

import re
from collections.abc import Callable, Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, Cells, Schema
from imrelm.data.spelling import name_key
from imrelm.errors import InputError, Remedy, listing, warn
from imrelm.series.features import written
from imrelm.series.timeline import Timeline, spacing
from imrelm.series.timing import Series, Sheet, Timing

FEW_ROWS = 20  # Enough to show a column's kind or the usual spacing, and cheap to read.
_SAMPLE_ROWS = 10_000  # Enough to see a set point change a few times.
_SPARSE = 5  # Rows to each value. A fuller column is likelier one with lost readings.
_LEAST_VALUES = 3
_EVEN = 0.75  # The share of pauses that are of the usual length, if a clock is regular.
_HELD_RUN = 4  # A shorter typical run of equal results could come from rounding.
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_JOIN_TIME = Remedy(
    "Put both in one column, such as 2025-03-01 14:30.",
    "Give --time twice: for the date, and for the time of day. A lab's file needs the same two "
    "names, or one column such as 2025-03-01 14:30.",
)


def check_time(schema: Schema, timing: Timing) -> None:
    """Refuse a time column that cannot order the rows, and warn of dates that are not used."""
    time, kinds = timing.time, dict(zip(schema.names, schema.kinds, strict=True))
    if time is not None and (kinds[time] == "category" or time in schema.dialect.clocks):
        text = f"The time {time!r} must hold dates or numbers. A time of day needs its date."
        raise InputError(text, _JOIN_TIME)
    if time is None and (dates := [name for name in kinds if kinds[name] == "date"]):
        says = f"{listing(dates)} {'says' if len(dates) == 1 else 'say'}"
        text = f"Rows are taken as evenly spaced and oldest first, whatever {says}."
        how = "To go by it instead,"
        remedy = Remedy(f"{how} pass it as time=.", f"{how} name it with --time.")
        warn(text, "unused dates", dates, remedy=remedy)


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
    if (mixes or timing.lab_delay is not None) and not timing.group and (by := _group(timeline)):
        text = (
            f"The rows of {name} look like several series, one for each value of {by!r}. Lags and "
            "results will mix them."
        )
        how = "To keep them apart, pass"
        remedy = Remedy(f"{how} group={by!r}.", f"{how} --group with that column.")
        warn(text, "several series", [by], remedy=remedy)
    elif mixes and 2 * repeats >= len(times) > 0:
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
            text = f"In {name}, {days!r} has only the day, and {column!r} the time of day."
            raise InputError(text, _JOIN_TIME)


def mostly(holds: Callable[[str], object], cells: Collection[str | None]) -> bool:
    return 2 * sum(bool(cell and holds(cell)) for cell in cells) > len(cells)


def check_sampling_rate(timeline: Timeline, series: Series) -> None:
    """Warn of rows sparser than in training. Their windows lack readings, yet none is flagged."""
    times = timeline.times
    if len(timeline.places) < len(times):  # The model's own rows do not count.
        times = times[np.sort(timeline.places)]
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


def check_paired_times(name: str, series: Series, cells: Cells) -> None:
    """Warn of tags that have clocks of their own, given the first rows as they were read."""
    if (time := series.timing.time) is None:
        return
    schema, others = series.schema, []
    columns, kinds = _columns(schema, cells), dict(zip(schema.names, schema.kinds, strict=True))
    for other, kind in kinds.items():
        if kind == kinds[time] and (series.dated or _stem(other) == _stem(time)):
            both = ~np.isnan(columns[other] + columns[time])
            steps, usual = np.diff(columns[other][both]), np.diff(columns[time][both])
            same_way = len(steps) >= _LEAST_VALUES and (steps * usual > 0).all()
            if same_way and abs(steps.sum() / usual.sum() - 1) > 0.05:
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
    for name, values in _columns(series.schema, timeline.own_cells(places)).items():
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


def _group(timeline: Timeline) -> str | None:
    """Return a column that parts the rows into series that take turns, if there is one."""
    places = np.arange(min(len(timeline), _SAMPLE_ROWS))
    cells, times = timeline.own_cells(places), timeline.times[places]
    readings = cells.numbers[:, written(cells.numbers).any(axis=0)]
    for name, values in _columns(timeline.schema, cells).items():
        numeric = values.dtype != object
        labels = written(values).all() and not (numeric and (values % 1).any())
        # With one column of readings, the table may as well have a row for each tag.
        if labels and readings.shape[1] >= 2 + numeric and _take_turns(values, times, readings):
            return name
    return None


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


def _columns(schema: Schema, cells: Cells) -> dict[str, NDArray]:
    """Return the columns by name, with the texts first."""
    names = (schema.names[place] for place in schema.textual + schema.numeric)
    return dict(zip(names, [*cells.texts.T, *cells.dense_numbers().T], strict=True))
