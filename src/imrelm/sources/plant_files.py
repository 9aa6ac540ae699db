"""A historian's export and a lab's sheet, as the commands get them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from numpy.typing import NDArray

from imrelm.errors import InputError, listing, warn
from imrelm.features.cells import Cells
from imrelm.features.dialect import Dialect
from imrelm.features.series import Series, Timing, check_time
from imrelm.model.model import Model
from imrelm.model.task import Task
from imrelm.reading.columns import NoRowsError
from imrelm.reading.files import open_table
from imrelm.reading.matching import Match, open_like
from imrelm.reading.options import WORKBOOK_SUFFIXES, ReadOptions
from imrelm.reading.typed import TypedTable
from imrelm.sources.files import FileSource
from imrelm.sources.plant import Plant, Sheet, read_sheet
from imrelm.sources.roles import Roles, in_model_order, labelled_source, training_source
from imrelm.sources.series import SeriesSource
from imrelm.sources.source import Layout


def first_series(
    data: str, reading: ReadOptions, roles: Roles, timing: Timing, lab: str | None
) -> tuple[FileSource, SeriesSource, str]:
    """Return the table as it was understood, its rows with a result, and the task's reason."""
    results = open_lab(lab, data, reading, roles.targets or (), timing.time) if lab else None
    files, why = training_source(data, reading, roles, results, timing.time)
    schema, table = files.layout.schema, files.table
    timing = replace(timing, time=timing.time and table.find(timing.time))
    if timing.time is not None and timing.time not in schema.names:
        raise InputError(f"{timing.time!r} is the time. Give it no other use, and do not drop it.")
    check_time(schema, timing)
    joined = (schema, timing.time) if results and timing.time else None
    sheet = read_sheet(results or table, files.layout.task, files.targets, files.weight, joined)
    plant = Plant.first(table.name, schema, timing, _lined(table, files.match), sheet)
    return files, SeriesSource.of(files.layout, _noted(plant, table, results)), why


def open_lab(
    lab: str, data: str, reading: ReadOptions, targets: Sequence[str], time: str | None
) -> TypedTable:
    """A lab's sheet comes from another program, so its layout and its dates are its own."""
    own = replace(reading, sep=None, header=True, dates=None, dialect=Dialect())
    expected = [*targets, *filter(None, [time])]
    if own.sheet is not None and Path(data).suffix.lower() in WORKBOOK_SUFFIXES:
        try:
            shared = open_table(lab, own, expected).has(targets)
        except InputError:
            shared = False
        own = own if shared else replace(own, sheet=None)
    table = open_table(lab, own, expected)
    if reading.dates:  # For a sheet in which no cell shows the order.
        table.trained["date"] = reading.dates
    return table


def later_plant(
    model: Model,
    table: TypedTable,
    match: Match,
    lab: str | None,
    targets: Sequence[str],
    weight: str | None = None,
    goes_on: bool = False,
) -> Plant:
    """Read a table for a soft sensor, with whatever results it or the lab's sheet holds."""
    assert model.series
    series, sheet, results = model.series, Sheet.empty(model.task), None
    if lab:
        results, sheet = _lab_sheet(series, model.task, lab, table, targets, weight)
    elif targets and table.has(targets):
        sheet = read_sheet(table, model.task, map(table.find, targets), weight)
    elif series.targets:
        warn(f"This model uses earlier results of {listing(series.targets)}. Give them with --lab.")
    plant = Plant.later(table.name, series, _lined(table, match), sheet, goes_on)
    return _noted(plant, table, results)


def _lab_sheet(
    series: Series,
    task: Task,
    lab: str,
    data: TypedTable,
    targets: Sequence[str],
    weight: str | None,
) -> tuple[TypedTable | None, Sheet]:
    time = series.timing.time
    assert time is not None
    try:
        table = open_lab(lab, data.name, data.options, targets, time)
    except NoRowsError:  # No result has come in since the last export.
        data.note(f"There is no result in {lab}.")
        return None, Sheet.empty(task, lab)
    weight = weight and table.find(weight)
    return table, read_sheet(table, task, map(table.find, targets), weight, (series.schema, time))


def check_lab(model: Model, lab: str | None) -> None:
    if lab and not (model.series and model.series.timing.time):
        raise InputError("--lab joins by time, but this model was fitted without --time.")


def labelled_rows(
    model: Model,
    data: str,
    reading: ReadOptions,
    targets: Sequence[str] | None,
    lab: str | None,
    weight: str | None = None,
    learning: bool = False,
) -> FileSource | SeriesSource:
    """Return rows with targets for any model. For `learning`, a series gives only its new ones."""
    check_lab(model, lab)
    if not lab:
        spare = model.spare_in_updates if learning else None
        files = labelled_source(model, data, reading, targets, weight, spare)
        if model.series is None:
            return files
        table, match, targets, weight = files.table, files.match, files.targets, files.weight
    else:
        targets = in_model_order(model, targets or model.task.names)
        known = model.origin, model.spare, (), model.labels
        table, match, _ = open_like(data, reading, model.schema, (), *known)
    plant = later_plant(model, table, match, lab, targets, weight, goes_on=learning)
    return SeriesSource.of(Layout(model.schema, model.task, from_text=True), plant, learning)


def validation_series(source: SeriesSource, files: FileSource, lab: str | None) -> SeriesSource:
    """Give validation rows the windows of the fit, and results from the same lab."""
    series, task, table, results = source.plant.series, source.layout.task, files.table, None
    if lab:
        results, sheet = _lab_sheet(series, task, lab, table, task.names, None)
    else:
        sheet = read_sheet(table, task, files.targets)
    plant = Plant.later(table.name, series, _lined(table, files.match), sheet)
    return SeriesSource.of(source.layout, _noted(plant, table, results))


def _lined(table: TypedTable, match: Match) -> Iterator[tuple[Cells, NDArray]]:
    return ((match.cells(block), block.lines) for block in table.blocks(match.kinds))


def _noted(plant: Plant, table: TypedTable, lab: TypedTable | None) -> Plant:
    plant.notes[:0] = dict.fromkeys([*table.notes, *(lab.notes if lab else ())])
    return plant
