"""Reads the X and y that Python users give a soft sensor, as a plant's rows and its results."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Schema
from imrelm.errors import InputError
from imrelm.reading.frames import FrameTable, is_frame
from imrelm.reading.notation import gap_numbers
from imrelm.reading.options import ReadOptions
from imrelm.series.clock import in_units
from imrelm.series.lab import lab_time, sheet_of
from imrelm.series.results import Results, Sheet
from imrelm.series.timeline import Lines, require
from imrelm.series.timing import is_dated
from imrelm.sources.arrays import CheckedInputs
from imrelm.sources.python import check_index, check_length, checked_weights, target_names
from imrelm.tasks.task import Task


def dated_index(table: Any) -> str | None:
    """Return the name of a pandas index that holds dates."""
    index = getattr(table, "index", None)
    dated = getattr(getattr(index, "dtype", None), "kind", "") == "M"
    return str(getattr(index, "name", None) or "index") if dated else None


def with_time(table: Any, time: str | None) -> Any:
    """Make a column of a pandas index, if that is where the time is."""
    is_series = nw.dependencies.is_pandas_series(table)
    if time is None or not (is_series or nw.dependencies.is_pandas_dataframe(table)):
        return table
    in_index = dated_index(table) or table.index.name == time
    if time in getattr(table, "columns", ()) or not in_index:
        return table
    table = table.to_frame(target_names(table)[0][0]) if is_series else table
    return table.assign(**{time: table.index})


def numbered(inputs: CheckedInputs) -> Lines:
    """Number the rows from 0, for messages."""
    start = 0
    for cells in inputs.read():
        yield cells, np.arange(start, start := start + len(cells))


def targets_and_times(
    X: Any, y: Any, schema: Schema, time: str | None
) -> tuple[Any, NDArray | None]:
    """Return the targets, and their own times if y is a lab's table."""
    aligned = dated_index(y) and y.index.equals(getattr(X, "index", None))
    if time is None or aligned or not is_frame(lab := with_time(y, time)):
        return y, None
    table = FrameTable(lab, ReadOptions())
    table.name = "y"
    if time not in table.names and "date" not in table.kinds(table.names).values():
        return y, None
    stamp, frame = lab_time(table, schema, time), nw.from_native(lab)
    targets = frame.drop(frame.columns[table.names.index(stamp)])
    values = targets[targets.columns[0]] if len(targets.columns) == 1 else targets
    blocks = table.blocks({stamp: "date" if (dated := is_dated(schema, time)) else "number"})
    times = np.concatenate([np.empty(0), *(block.columns[stamp] for block in blocks)])
    return nw.to_native(values), in_units(times, dated)


def counted_rows(X: Any, y: Any, first: float) -> NDArray | None:
    """Return the row of each result, if y's pandas index counts rows, and X starts at `first`."""
    if not (nw.dependencies.is_pandas_series(y) or nw.dependencies.is_pandas_dataframe(y)):
        return None
    if y.index.equals(getattr(X, "index", None)):
        return None
    counts = nw.dependencies.is_pandas_dataframe(X) and len(X) and X.index.dtype.kind in "iu"
    if not (counts and y.index.dtype.kind in "iu"):
        raise InputError(
            "This sensor has no time column, so it cannot tell which rows these results belong to. "
            "Pass X and y with pandas indexes that count the rows, or fit with a time column."
        )
    return np.asarray(y.index, float) - X.index[0] + first


def as_sheet(
    X: Any, y: Any, times: NDArray | None, weight: Any, task: Task, gap_marks: tuple[str, ...] = ()
) -> Sheet:
    """Keep the rows of y that have a value for every target."""
    values = np.asarray(y)
    if is_frame(y) and set(task.names) <= set(given := target_names(y)[0]):
        values = values[:, list(map(given.index, task.names))]
    if times is None:
        check_index("y", y, X)
        check_length("y", values, X.shape[0] if hasattr(X, "shape") else len(X))
    values = values.reshape(len(values), -1) if len(values) else np.empty((0, len(task.names)))
    if values.shape[1] != len(task.names):
        raise InputError(
            f"y has {values.shape[1]} columns, but the model has {len(task.names)} targets."
        )
    missing = _missing(values, gap_numbers(gap_marks))
    rows = np.flatnonzero(~missing.any(axis=1))
    incomplete = int((~missing.all(axis=1)).sum()) - len(rows)
    weight = None if weight is None else checked_weights(weight, len(values), 0)[rows]
    stamps = np.zeros(len(rows)) if times is None else times[rows]
    require(~np.isnan(stamps), "y", rows, "a time")
    parts = []
    if len(rows):
        parts.append(Results(stamps, task.from_array(values[rows], 0, ()), weight, rows, rows))
    return sheet_of("y", task, parts, times is not None, incomplete)


def _missing(values: NDArray, codes: list[float]) -> NDArray:
    if values.dtype.kind in "fiu":
        return np.isnan(values) | np.isin(values, codes)
    # Beside None and NaN, pandas has a gap of its own, which refuses to be compared.
    gaps = (cell is None or str(cell == cell) != "True" for cell in values.ravel().tolist())
    return np.fromiter(gaps, bool, values.size).reshape(values.shape)
