"""Reads lab results from a table: the targets, their weights and the times of sampling."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from imrelm.data.cells import Schema
from imrelm.errors import InputError, counted, listing, warn
from imrelm.reading.notation import WORDS, kind_of
from imrelm.reading.typed import TypedTable
from imrelm.series.checks import FEW_ROWS, mostly, refuse_split_time
from imrelm.series.timeline import in_units, require
from imrelm.series.timing import Results, Series, Sheet, keys_of
from imrelm.tasks.task import Task


def read_sheet(
    table: TypedTable,
    task: Task,
    targets: Iterable[str],
    weight: str | None = None,
    series: Series | None = None,
) -> Sheet:
    """Read the rows that have a value for every target. Give the `series` for a lab's own table."""
    targets, dated = list(targets), bool(series and series.dated)
    stamp, group = sample_columns(table, series) if series else (None, None)
    kinds = dict.fromkeys(targets, task.kind)
    kinds |= {weight: "number"} if weight else {}
    kinds |= {stamp: "date" if dated else "number"} if stamp else {}
    kinds |= {group: "category"} if group else {}
    parts, start, incomplete = [], 0, 0
    for block in table.blocks(kinds):
        y, present = task.from_columns(columns := [block.columns[name] for name in targets])
        if len(columns) > 1:
            incomplete += int((~present & ~np.isnan(columns).all(axis=0)).sum())
        rows, lines = np.flatnonzero(present), block.lines[present]
        times = in_units(block.columns[stamp][rows], dated) if stamp else np.zeros(len(rows))
        weights = block.columns[weight][rows] if weight else None
        require(~np.isnan(times), table.name, lines, f"a time in {stamp!r}")
        if weights is not None:
            require(weights >= 0, table.name, lines, f"a weight of at least 0 in {weight!r}")
        keys = keys_of(block.columns[group][rows]) if group else None
        if keys is not None:
            require(keys != "", table.name, lines, f"a group in {group!r}")
        parts.append(Results(times, y[rows], weights, lines, rows + start, keys))
        start += len(present)
    return sheet_of(table.name, task, parts, bool(stamp), incomplete)


def sheet_of(name: str, task: Task, parts: list[Results], stamped: bool, incomplete: int) -> Sheet:
    """Join the results that were read, and warn of the `incomplete` ones that were not."""
    if incomplete:
        text = (
            f"Left out {counted(incomplete, 'result')} of {name} with only some of the targets. "
            "If they are sampled at different times, fit a model for each."
        )
        warn(text, "incomplete results", task.names, incomplete)
    return Sheet(name, Results.join(parts), stamped) if parts else Sheet.empty(task, name)


def sample_columns(lab: TypedTable, series: Series) -> tuple[str, str | None]:
    """Return the lab's columns with the time at which each sample was taken, and with its group."""
    stamp, group = _time_column(lab, series), series.timing.group
    if group:
        if not lab.has([group]):
            raise _lacking(lab, group, "the group from which")
        lab.literal |= {group := lab.find(group)}  # It is read as the historian's is.
    return stamp, group


def _lacking(lab: TypedTable, column: str, what: str) -> InputError:
    return InputError(
        f"{lab.name} needs a column {column!r}, with {what} each sample was taken. It has "
        f"{listing(lab.names)}."
    )


def _time_column(lab: TypedTable, series: Series) -> str:
    """Return the column that has the name of the historian's, or else the only one of dates."""
    schema, time, dated = series.schema, str(series.timing.time), series.dated
    if order := schema.dialect.conventions.get("date"):
        lab.trained.setdefault("date", order)
    # Raw text, as typing the columns would refuse a sheet for what stands in those that are unused.
    block = next(lab.blocks({}, lab.names), None)
    first = {
        name: list(islice((cell.strip() for cell in cells if not lab.is_gap(cell)), FEW_ROWS))
        for name, cells in (block.verbatim.items() if block else ())
    }
    dates = [name for name in first if mostly(lambda cell: kind_of(cell) == "date", first[name])]
    try:
        found = lab.find(time)
    except InputError:
        if len(dates) != 1 or not dated:
            raise _lacking(lab, time, "the time at which") from None
        lab.note(f"Took {(found := dates[0])!r} in {lab.name} for the time of sampling.")
    if not dated and found in dates:
        raise InputError(
            f"{found!r} in {lab.name} holds dates, but the historian's {time!r} holds numbers. "
            "Write the times of both alike."
        )
    if first and dated:
        if not any(":" in cell for cell in first[found]):
            refuse_split_time(lab.name, found, first)
        if lab.kinds([found])[found] == "date":  # If not, reading the column will say why.
            _compare_notations(lab, found, schema, time)
    return found


def _compare_notations(lab: TypedTable, stamp: str, schema: Schema, time: str) -> None:
    """Warn if the lab and the historian differ in the order of day and month, or in time zones."""
    dialect, marked = lab.dialect, schema.dialect.marked
    own, usual = dialect.conventions.get("date"), schema.dialect.conventions.get("date")
    if own:  # The sheet shows its order, so it needs no other.
        lab.trained.pop("date", None)
    if own and usual and own != usual:
        lab.warn_once(
            f"The dates of {lab.name} have {WORDS[own]}, unlike the historian's. A sheet with no "
            f"day above 12 would be read with {WORDS[usual]}, so write them like 2025-03-01."
        )
    if marked is not None and (time in marked) != (zoned := stamp in (dialect.marked or ())):
        lab.warn_once(
            f"The times of {lab.name} have {'a' if zoned else 'no'} time zone, unlike the "
            "historian's. A time without one is read as UTC. If it is local, results are joined "
            "to the wrong rows: give both a zone, or neither."
        )
