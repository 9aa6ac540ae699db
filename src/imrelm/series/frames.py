"""Reads the X and y that Python users give a soft sensor, as a plant's rows and its results."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from imrelm.data.checks import as_array
from imrelm.data.spelling import Kind
from imrelm.errors import InputError, Remedy, listing, warn
from imrelm.reading.frames import FrameTable, is_frame
from imrelm.reading.notation import gap_numbers, kind_of
from imrelm.reading.options import ReadOptions
from imrelm.series.checks import FEW_ROWS
from imrelm.series.lab import sample_columns, sheet_of
from imrelm.series.timeline import Lines, in_units, require
from imrelm.series.timing import Results, Series, Sheet, keys_of
from imrelm.sources.dask import is_dask, is_pandas
from imrelm.sources.python import check_index, check_length, checked_weights, target_names
from imrelm.sources.source import CheckedInputs
from imrelm.tasks.task import Task, target_places


class Sampled(NamedTuple):
    """When each of a lab's samples was taken, and from which group."""

    times: NDArray
    groups: NDArray | None = None


def _levels(table: Any) -> dict[str, Any]:
    """Return the levels of a pandas index by name. There are none if it only counts the rows."""
    if not is_pandas(table) or (table.index.name is None and table.index.dtype.kind in "iu"):
        return {}
    index = table.index
    unnamed = ["index"] if index.nlevels == 1 else [f"level_{i}" for i in range(index.nlevels)]
    names = (unnamed[i] if name is None else str(name) for i, name in enumerate(index.names))
    return {name: index.get_level_values(i) for i, name in enumerate(names)}


def _as_times(level: Any) -> Any:
    """Return a level of an index as dates, or as seconds if it holds durations. Or else None."""
    if hasattr(level, "categories"):
        level = level.astype(level.categories.dtype)
    if hasattr(level, "to_timestamp"):  # Periods.
        return level.to_timestamp()
    if level.dtype.kind == "m":
        return level.to_series().dt.total_seconds().to_numpy(float, na_value=np.nan)
    if level.dtype.kind in "OU" and len(first := level[:FEW_ROWS].dropna()):
        dated = (
            isinstance(c, date) or (isinstance(c, str) and kind_of(c) == "date") for c in first
        )
        return level if all(dated) else None
    return level if level.dtype.kind == "M" else None


def dated_index(table: Any) -> str | None:
    """Return the name of a pandas index that holds times, or of such a level of one."""
    return next((name for name, own in _levels(table).items() if _as_times(own) is not None), None)


def with_index(table: Any, time: Any, group: Any) -> Any:
    """Make columns of a pandas index, if that is where the time or the group is."""
    if is_dask(table):
        raise InputError("SoftSensor takes rows in memory. For a large file, use imrelm fit.")
    levels, columns, found = _levels(table), getattr(table, "columns", ()), {}
    if group in levels and group not in columns:
        found[group] = levels[group]
    wanted = levels and isinstance(time, str) and time not in columns
    if wanted and (name := time if time in levels else dated_index(table)):
        found[time] = levels[name] if (times := _as_times(levels[name])) is None else times
    if found and nw.dependencies.is_pandas_series(table):
        table = table.to_frame(target_names(table)[0][0])
    return table.assign(**found) if found else table


def check_levels(X: Any, time: Any, group: Any) -> None:
    """Warn of an index of time and something else, which is likely the group."""
    levels = _levels(X)
    others = [name for name in levels if name != time and levels[name].nunique() > 1]
    if group is None and time in levels and len(levels) == 2 and others and others[0] not in X:
        text = f"The index of X has {listing(others)} beside the time. Lags will mix its series."
        warn(text, "several series", others, remedy=Remedy(f"Pass group={others[0]!r}."))


def numbered(inputs: CheckedInputs) -> Lines:
    """Number the rows from 0, for messages."""
    start = 0
    for cells in inputs.read():
        yield cells, np.arange(start, start := start + len(cells))


def targets_and_times(X: Any, y: Any, series: Series) -> tuple[Any, Sampled | None]:
    """Return the targets, and their own times and groups if y is a lab's table."""
    time, group = series.timing.time, series.timing.group
    timed = time in _levels(y) or dated_index(y)
    if time is None or (timed and y.index.equals(getattr(X, "index", None))):
        return y, None
    if not is_frame(lab := with_index(y, time, group)):
        return y, None
    table = FrameTable(lab, ReadOptions())
    table.name = "y"
    if time not in table.names and "date" not in table.kinds(table.names).values():
        return y, None
    (stamp, group), frame = sample_columns(table, series), nw.from_native(lab)
    targets = frame.drop(frame.columns[table.names.index(n)] for n in (stamp, group) if n)
    values = targets[targets.columns[0]] if len(targets.columns) == 1 else targets

    def read(name: str, kind: Kind) -> NDArray:
        return np.concatenate([[], *(block.columns[name] for block in table.blocks({name: kind}))])

    times = in_units(read(stamp, "date" if series.dated else "number"), series.dated)
    return nw.to_native(values), Sampled(times, keys_of(read(group, "category")) if group else None)


def counted_rows(X: Any, y: Any, first: float, grouped: bool) -> Sampled | None:
    """Return the row of each result, if y's pandas index counts rows, and X starts at `first`."""
    if not is_pandas(y) or y.index.equals(getattr(X, "index", None)):
        return None
    if grouped:
        raise InputError(
            "This sensor has groups but no time column, so each result must come with its own row. "
            "Give y the index of X, or fit with a time column."
        )
    counts = nw.dependencies.is_pandas_dataframe(X) and len(X) and X.index.dtype.kind in "iu"
    if not (counts and y.index.dtype.kind in "iu"):
        raise InputError(
            "This sensor has no time column, so it cannot tell which rows these results belong to. "
            "Pass X and y with pandas indexes that count the rows, or fit with a time column."
        )
    return Sampled(np.asarray(y.index, float) - X.index[0] + first)


def as_sheet(
    X: Any, y: Any, sampled: Sampled | None, weight: Any, task: Task, gaps: Sequence[str] = ()
) -> Sheet:
    """Keep the rows of y that have a value for every target."""
    values, (times, keys), width = as_array(y), sampled or (None, None), len(task.names)
    if times is None:
        check_index("y", y, X)
        check_length("y", values, 0 if X is None else np.shape(X)[0])
    if not len(values):
        return Sheet.empty(task, "y")
    values = values.reshape(len(values), -1)
    given = target_names(y)[0] if is_frame(y) else ()
    if set(task.names) < set(given):
        values = values[:, list(map(given.index, task.names))]
    elif values.shape[1] != width:
        raise InputError(f"y has {values.shape[1]} columns, but the model has {width} targets.")
    elif given:
        values = values[:, target_places(task.names, given)]
    missing = _missing(values, gap_numbers(gaps))
    rows = np.flatnonzero(~missing.any(axis=1))
    incomplete = int((~missing.all(axis=1)).sum()) - len(rows)
    weight = None if weight is None else checked_weights(weight, len(values), 0)[rows]
    stamps = np.zeros(len(rows)) if times is None else times[rows]
    require(~np.isnan(stamps), "y", rows, "a time")
    if keys is not None:
        require((keys := keys[rows]) != "", "y", rows, "a group")
    parts = []
    if len(rows):
        targets = task.from_array(values[rows], 0, ())
        parts.append(Results(stamps, targets, weight, rows, rows, keys))
    return sheet_of("y", task, parts, times is not None, incomplete)


def _missing(values: NDArray, codes: list[float]) -> NDArray:
    if values.dtype.kind in "fiu":
        return np.isnan(values) | np.isin(values, codes)
    # Beside None and NaN, pandas has a gap of its own, which refuses to be compared.
    gaps = (cell is None or str(cell == cell) != "True" for cell in values.ravel().tolist())
    return np.fromiter(gaps, bool, values.size).reshape(values.shape)
