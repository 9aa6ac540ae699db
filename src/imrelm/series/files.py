"""Opens a historian's export and a lab's sheet for the commands."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from imrelm.data.dialect import Dialect
from imrelm.errors import InputError
from imrelm.reading.files import open_table
from imrelm.reading.layouts import arranged
from imrelm.reading.matching import Match
from imrelm.reading.options import WORKBOOK_SUFFIXES, Origin, ReadOptions
from imrelm.reading.table import NoRowsError
from imrelm.reading.typed import TypedTable
from imrelm.series.checks import check_time
from imrelm.series.lab import read_sheet
from imrelm.series.plant import Plant
from imrelm.series.source import SeriesSource
from imrelm.series.timeline import Lines
from imrelm.series.timing import Series, Sheet, Timing
from imrelm.sources.files import FileSource, Roles, training_source, weights_as_fitted
from imrelm.tasks.task import Task


def first_series(
    data: str, reading: ReadOptions, roles: Roles, timing: Timing, lab: str | None
) -> tuple[FileSource, SeriesSource, str]:
    """Return the table as it was understood, its rows with a result, and the task's reason."""
    results = open_lab(lab, data, reading, roles.targets or (), timing.time) if lab else None
    if timing.group:  # Lines and batches are often numbered.
        roles = replace(roles, categorical=[*(roles.categorical or ()), timing.group])
    files, why = training_source(data, reading, roles, results, timing.time)
    schema, table = files.layout.schema, files.table
    time, group = (name and table.find(name) for name in (timing.time, timing.group))
    hold = tuple(dict.fromkeys(map(table.find, timing.hold)))
    uses = {time: "the time", group: "the group"} | dict.fromkeys(hold, "held")
    for name, use in uses.items():
        if name is not None and name not in schema.names:
            raise InputError(f"{name!r} is {use}. Give it no other use, and do not drop it.")
    check_time(schema, timing := replace(timing, time=time, group=group, hold=hold))
    series, task = Series.blank(timing, schema), files.layout.task
    stamped = series if results and time else None
    sheet = read_sheet(results or table, task, files.targets, files.weight, stamped)
    plant = Plant.first(table.name, series, _lined(table, files.match), sheet)
    return files, SeriesSource.of(files.layout, _noted(plant, table, results)), why


def later_plant(
    series: Series,
    task: Task,
    table: TypedTable,
    match: Match,
    lab: str | None,
    targets: Sequence[str],
    weight: str | None = None,
    continues: bool = False,
    origin: Origin | None = None,  # If given, a lab's sheet is weighed as in that fit.
) -> Plant:
    """Read a table for a soft sensor, with whatever results it or the lab's sheet holds."""
    sheet, results = Sheet.empty(task, lab or ""), None
    if lab:
        try:
            results = open_lab(lab, table.name, table.options, targets, series.timing.time)
        except NoRowsError:  # No result has come in since the last export.
            table.note(f"There is no result in {lab}.")
        else:
            targets, weight = list(map(results.find, targets)), weight and results.find(weight)
            weight = weight or weights_as_fitted(results, origin)
            sheet = read_sheet(results, task, targets, weight, series)
    elif targets and table.has(targets):
        sheet = read_sheet(table, task, map(table.find, targets), weight)
    plant = Plant.later(table.name, series, _lined(table, match), sheet, continues)
    plant = plant if continues else plant.screened(task.extent)
    return _noted(plant, table, results)


def validation_series(
    series: Series, files: FileSource, lab: str | None, origin: Origin
) -> SeriesSource:
    """Give validation rows the windows of the fit, and results from the same lab."""
    task = files.layout.task
    targets = task.names if lab else files.targets
    plant = later_plant(
        series, task, files.table, files.match, lab, targets, files.weight, origin=origin
    )
    return SeriesSource.of(files.layout, plant)


def open_lab(
    lab: str, data: str, reading: ReadOptions, targets: Sequence[str], time: str | None
) -> TypedTable:
    """A lab's sheet comes from another program, so its layout and its dates are its own."""
    dialect = Dialect(as_stored=reading.dialect.as_stored)
    own = replace(reading, sep=None, header=True, dates=None, dialect=dialect)
    expected = [*targets, *filter(None, [time])]
    if own.sheet is not None and Path(data).suffix.lower() in WORKBOOK_SUFFIXES:
        try:  # The sheet's name was given for the historian's workbook, but may serve both.
            shared = open_table(lab, own, expected).has(targets)
        except InputError:
            shared = False
        own = own if shared else replace(own, sheet=None)
    table = open_table(lab, own, expected)
    if reading.dates:  # For a sheet in which no cell shows the order.
        table.trained["date"] = reading.dates
    layout = reading.layout
    # Each result keeps its own stamp, so there are no scans.
    long = None if table.has(targets) else layout.long
    table.options = replace(table.options, layout=replace(layout, long=long, pause=0.0))
    return arranged(table, targets) if table.has(layout.time) else table


def _lined(table: TypedTable, match: Match) -> Lines:
    return ((match.cells(block), block.lines) for block in table.blocks(match.kinds))


def _noted(plant: Plant, table: TypedTable, lab: TypedTable | None) -> Plant:
    plant.notes[:0] = dict.fromkeys([*table.notes, *(lab.notes if lab else ())])
    return plant
