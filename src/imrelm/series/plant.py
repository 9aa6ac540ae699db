"""Reads a plant's rows and its results, from one table or from two."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, Cells, Rows, Schema
from imrelm.errors import InputError, counted, listing, warn
from imrelm.linalg.threads import block_rows, split
from imrelm.reading.notation import WORDS, kind_of
from imrelm.reading.typed import TypedTable
from imrelm.series.clock import in_units, runs_backwards, spacing
from imrelm.series.timeline import Results, Timeline
from imrelm.series.timing import Series, Timing, is_dated
from imrelm.tasks.task import Task

_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_FEW = 20  # Rows that are enough to show a column's kind, or the usual spacing.
_HELD = 4  # So many equal results in a row, as a rule, are no chance.

# Some rows, with each one's line for messages.
Lines = Iterable[tuple[Cells, NDArray]]


@dataclass(frozen=True)
class Sheet:
    """Results as they came: each with its stamp, or else with the number of its row."""

    name: str
    results: Results
    stamped: bool

    @classmethod
    def empty(cls, task: Task, name: str = "") -> "Sheet":
        nothing, rows = np.empty(0), np.empty(0, np.intp)
        y = task.from_columns([nothing] * len(task.names))[0]
        return cls(name, Results(nothing, y, None, rows, rows), stamped=False)


def read_sheet(
    table: TypedTable,
    task: Task,
    targets: Iterable[str],
    weight: str | None = None,
    time: tuple[Schema, str] | None = None,  # The rows' schema and time, if this is a lab's table.
) -> Sheet:
    kinds = dict.fromkeys(targets := list(targets), task.kind)
    kinds |= {weight: "number"} if weight else {}
    stamp, dated = time and lab_time(table, *time), bool(time and is_dated(*time))
    kinds |= {stamp: "date" if dated else "number"} if stamp else {}
    parts, start, partial = [], 0, 0
    for block in table.blocks(kinds):
        y, present = task.from_columns(columns := [block.columns[name] for name in targets])
        if len(columns) > 1:
            partial += int((~present & ~np.isnan(columns).all(axis=0)).sum())
        rows, lines = np.flatnonzero(present), block.lines[present]
        times = in_units(block.columns[stamp][rows], dated) if stamp else np.zeros(len(rows))
        weights = block.columns[weight][rows] if weight else None
        _require(~np.isnan(times), table.name, lines, f"a time in {stamp!r}")
        if weights is not None:
            _require(weights >= 0, table.name, lines, f"a weight of at least 0 in {weight!r}")
        parts.append(Results(times, y[rows], weights, lines, rows + start))
        start += len(present)
    warn_partial(table.name, partial)
    if not parts:
        return Sheet.empty(task, table.name)
    return Sheet(table.name, Results.join(parts), bool(stamp))


def warn_partial(name: str, count: int) -> None:
    if count:
        warn(
            f"Left out {counted(count, 'result')} of {name} with only some of the targets. If they "
            "are sampled at different times, fit a model for each."
        )


def lab_time(lab: TypedTable, schema: Schema, time: str) -> str:
    """Return the lab's column of that name, or else its only column of dates."""
    if order := schema.dialect.conventions.get("date"):
        lab.trained.setdefault("date", order)
    first = _first_cells(lab)
    try:
        found = lab.find(time)
    except InputError:
        dates = [name for name, cells in first.items() if _mostly(_is_date, cells)]
        if len(dates) != 1 or not is_dated(schema, time):
            raise InputError(
                f"{lab.name} needs a column {time!r}, with the time at which each sample was "
                f"taken. It has {listing(lab.names)}."
            ) from None
        lab.note(f"Took {(found := dates[0])!r} in {lab.name} for the time of sampling.")
    if not is_dated(schema, time) and _mostly(_is_date, first.get(found, ())):
        raise InputError(
            f"{found!r} in {lab.name} holds dates, but the historian's {time!r} holds numbers. "
            "Write the times of both alike."
        )
    if first and is_dated(schema, time):
        if not any(":" in cell for cell in first[found]):
            _refuse_split_time(lab.name, found, first)
        _compare_stamps(lab, found, schema, time)
    return found


def _compare_stamps(lab: TypedTable, stamp: str, schema: Schema, time: str) -> None:
    """Warn if the lab spells its times so that they may not be on the historian's clock."""
    if lab.kinds([stamp])[stamp] != "date":
        return  # Reading them will say why.
    dialect, marked = lab.dialect, schema.dialect.marked
    own, usual = dialect.conventions.get("date"), schema.dialect.conventions.get("date")
    if own:  # The sheet shows its order, so it needs no other.
        lab.trained.pop("date", None)
    if own and usual and own != usual:
        lab.doubt(
            f"The dates of {lab.name} have {WORDS[own]}, unlike the historian's. A sheet with no "
            f"day above 12 would be read with {WORDS[usual]}, so write them like 2025-03-01."
        )
    if marked is not None and (time in marked) != (zoned := stamp in (dialect.marked or ())):
        lab.doubt(
            f"The times of {lab.name} have {'a' if zoned else 'no'} time zone, unlike the "
            "historian's. A time without one is read as UTC. If it is local, results are joined "
            "to the wrong rows: give both a zone, or neither."
        )


def _first_cells(lab: TypedTable) -> dict[str, list[str]]:
    """Typing the columns would refuse a sheet for what the lab writes in those that are unused."""
    block = next(lab.blocks({}, lab.names), None)
    return {
        name: list(islice((cell.strip() for cell in cells if not lab.is_gap(cell)), _FEW))
        for name, cells in (block.verbatim.items() if block else ())
    }


def _refuse_split_time(name: str, days: str, columns: Mapping[str, Collection]) -> None:
    """Refuse whole days beside a column with the time of day. All would be taken for midnight."""
    for column, cells in columns.items():
        if _mostly(_TIME_OF_DAY.fullmatch, cells):
            raise InputError(
                f"In {name}, {days!r} has only the day, and {column!r} the time of day. Put both "
                "in one column, such as 2025-03-01 14:30."
            )


def _mostly(holds: Callable[[str], object], cells: Collection[str | None]) -> bool:
    return 2 * sum(bool(cell and holds(cell)) for cell in cells) > len(cells)


def _is_date(text: str) -> bool:
    return kind_of(text) == "date"


def read_times(table: TypedTable, column: str, schema: Schema, time: str) -> NDArray:
    dated = is_dated(schema, time)
    blocks = table.blocks({column: "date" if dated else "number"})
    return in_units(np.concatenate([np.empty(0), *(b.columns[column] for b in blocks)]), dated)


def _require(holds: NDArray, name: str, lines: NDArray, wanted: str) -> None:
    if not holds.all():
        raise InputError(f"In {name}, row {lines[np.argmin(holds)]} needs {wanted}.")


@dataclass
class Plant:
    """Rows and results on one clock."""

    name: str
    timeline: Timeline
    results: Results
    series: Series
    lab: str  # Where the results came from.
    notes: list[str] = field(default_factory=list)

    @classmethod
    def first(cls, name: str, schema: Schema, timing: Timing, rows: Lines, sheet: Sheet) -> "Plant":
        """Read the rows of a fit, and measure their spacing. There are no windows yet."""
        time = timing.time
        if schema.names == (time,) and timing.lab_delay is None:
            raise InputError(f"{name} has no column to predict from, but for the time {time!r}.")
        timeline = Timeline(schema, time, _timed(name, schema, time, rows))
        _check_stamps(name, timeline, timing, sheet)
        results, notes = _ordered(timeline, sheet)
        step, hole = spacing(timeline.times)
        windows = ((),) * len(schema.numeric)
        series = Series(timing, schema, step, hole, max(spacing(results.time)[1], hole), windows)
        timing.delay(step, series.dated)
        return cls(name, timeline, results, series, sheet.name, notes)._joined(sheet)

    @classmethod
    def later(
        cls, name: str, series: Series, rows: Lines, sheet: Sheet, goes_on: bool = False
    ) -> "Plant":
        """Read rows for a fitted model. If it `goes_on`, its tail is their history."""
        schema, time, tail = series.schema, series.timing.time, series.tail if goes_on else None
        timeline = Timeline(schema, time, _timed(name, schema, time, rows), tail)
        results, notes = _ordered(timeline, sheet)
        _warn_coarse(name, series, timeline.times[len(timeline) - len(timeline.places) :])
        plant = cls(name, timeline, results, series, sheet.name, notes)._joined(sheet)
        if tail is not None and series.targets:
            absent = ~np.isin(tail.result_times, timeline.clock.stamps(results.time))
            times = timeline.clock.times(tail.result_times[absent])
            none = np.full(absent.sum(), -1)
            weight = None if results.weight is None else np.ones(len(none))
            old = Results(times, tail.results[absent], weight, none, none)
            results = Results.join([old, plant.results])
            plant.results = results[np.argsort(results.time, kind="stable")]
        return plant

    def _joined(self, sheet: Sheet) -> "Plant":
        if sheet.stamped:
            self.results = self.timeline.joined(self.results, self.series.step, self.series.hole)
        return self

    def cells(self, rows: slice) -> tuple[Cells, NDArray]:
        """Return some of the rows that came, in their order, and which of them lack history."""
        return self.timeline.cells(self.series, self.timeline.places[rows], self.results)

    @property
    def block_rows(self) -> int:
        return block_rows(4 * len(self.series.owners))

    def blocks(self) -> Iterator[tuple[Cells, NDArray]]:
        return map(self.cells, split(len(self.timeline.places), self.block_rows))

    def rows(self, results: Results, index: NDArray) -> Rows:
        cells = self.timeline.cells(self.series, results.row, self.results)[0]
        weight = np.ones(len(index)) if results.weight is None else results.weight
        return Rows(cells, results.y, weight, index)


def _timed(name: str, schema: Schema, time: str | None, rows: Lines) -> Iterator[Cells]:
    for cells, lines in rows:
        if time is not None:
            stamps = cells.dense_numbers(np.array([schema.numeric.index(schema.names.index(time))]))
            _require(~np.isnan(stamps[:, 0]), name, lines, f"a time in {time!r}")
        yield cells


def _check_stamps(name: str, timeline: Timeline, timing: Timing, sheet: Sheet) -> None:
    """Refuse, or warn of, stamps that do not tell the rows apart or that place no result well."""
    schema, times, taken = timeline.schema, timeline.times, sheet.results.time
    dated, repeats = is_dated(schema, timing.time), np.count_nonzero(times[1:] == times[:-1])
    if dated and repeats and not (times % DAY).any():
        names = (schema.names[place] for place in schema.textual)
        texts = timeline.own_cells(timeline.places[:_FEW]).texts.T
        _refuse_split_time(name, str(timing.time), dict(zip(names, texts, strict=True)))
    if repeats and times[0] == times[-1]:
        raise InputError(f"All rows of {name} have the same time in {timing.time!r}.")
    if 2 * repeats >= len(times) > 0 and (sheet.stamped or timing.lags):
        warn(
            f"Most rows of {name} share their time with others, and only the last at each time "
            "feeds the lags or gets a lab's result. If there is a row for each tag, export a "
            "column for each instead."
        )
    midnights = dated and sheet.stamped and len(taken) and not (taken % DAY).any()
    if midnights and spacing(times)[0] < DAY:
        warn(f"No result in {sheet.name} has a time of day, so each is joined to midnight.")


def _warn_coarse(name: str, series: Series, times: NDArray) -> None:
    """Each pause would pass for a short one, and no row would be flagged."""
    if series.reach and len(times) > _FEW and (steps := spacing(times)[0] / series.step) >= 2:
        warn(
            f"The rows of {name} are {series.duration(steps)} apart, but those of training were "
            f"{series.duration(1)} apart. The model reads the rows between, so export those too."
        )


def _warn_held(name: str, y: NDArray) -> None:
    """A historian repeats a lab's result until the next. Few values may well stay for long."""
    if y.ndim == 2 and len(y) > _FEW:
        changes = np.flatnonzero((y[1:] != y[:-1]).any(axis=1))
        if len(np.unique(y[changes, 0])) > _FEW and np.median(np.diff(changes)) >= _HELD:
            warn(
                f"Most results in {name} repeat the one before. If they are held until the next "
                "sample, each copy counts as a new result, and the errors mislead. Give only the "
                "lab's own results, at their times of sampling."
            )


def _ordered(timeline: Timeline, sheet: Sheet) -> tuple[Results, list[str]]:
    """Put results on the timeline's clock and in order, each only once."""
    results, notes = sheet.results, []
    if len(timeline.clock.changes):
        times = counted(len(timeline.clock.changes), "time")
        notes.append(f"The clock went back an hour ({times}). Kept those rows in their order.")
    if sheet.stamped:
        results = results[::-1] if runs_backwards(results.time) else results
        results = replace(results, time=timeline.clock.times(results.time))
        keys = results.time
    else:
        keys = timeline.places[results.row]
        results = replace(results, time=timeline.times[keys], row=keys)
    if (keys[1:] < keys[:-1]).any():
        falls = (keys[1:] < keys[:-1]).all()
        results = results[slice(None, None, -1) if falls else np.argsort(keys, kind="stable")]
    if (ties := np.flatnonzero(results.time[1:] == results.time[:-1])).size:
        twice = ties[(results.y[ties] == results.y[ties + 1]).reshape(len(ties), -1).all(axis=1)]
        if not sheet.stamped:  # Different rows may share a day, and a class too.
            twice = twice[timeline.same(results.row[twice], results.row[twice + 1])]
        if twice.size:
            results = results[np.delete(np.arange(len(results)), twice)]
            notes.append(f"Left out {counted(len(twice), 'result')} that came twice at one time.")
    _warn_held(sheet.name, results.y)
    return results, notes
