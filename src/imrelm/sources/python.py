"""Checks the X, y, weights and groups that Python users pass, and makes a source of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils import check_array

from imrelm.data.cells import Cells, Schema
from imrelm.data.checks import MAX_WEIGHT, as_array, as_labels, as_numbers, check_finite
from imrelm.errors import InputError, listing, warn
from imrelm.reading.frames import FrameTable, is_frame
from imrelm.reading.layouts import flattened
from imrelm.reading.matching import Match
from imrelm.reading.notation import gap_numbers
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Table
from imrelm.sources.dask import computed, is_pandas, warn_of_order
from imrelm.sources.source import ArraySource, CheckedInputs, Layout, hash_groups
from imrelm.tasks.task import Task, target_places

_OLD_DURATIONS = (
    "Read {} in seconds. If this model of an older format was fitted on a Parquet file, it learnt "
    "durations in that file's own unit: fit it again."
)


@dataclass(frozen=True)
class Columns:
    """The input columns that an estimator takes."""

    schema: Schema
    owner: str
    spare: Collection[str] = ()  # Those that X need not have.
    gap_marks: tuple[str, ...] = ()
    unread: Collection[str] = ()  # The spare ones whose values do not matter.

    @classmethod
    def of(cls, X: Any, owner: str) -> "Columns":
        data = _table_or_matrix(X, owner, 1, ReadOptions())
        if not isinstance(data, FrameTable):
            return cls(Schema.of_array(data.shape[1]), owner)
        if not (data.names and len(X)):
            raise InputError(f"X has {len(X)} rows and {len(data.names)} columns; it needs both.")
        table = flattened(data)
        kinds = tuple(table.kinds(table.names).values())
        declared = tuple(name for name in table.names if table.stated_kind(name) == "category")
        schema = Schema(table.names, kinds, is_frame(X), declared, table.dialect, data.labels)
        return cls(schema, owner)

    @cached_property
    def _options(self) -> ReadOptions:
        return ReadOptions(na=self.gap_marks, dialect=self.schema.dialect)

    def read(self, X: Any, first: int = 0, least_rows: int = 1) -> CheckedInputs:
        """Match X's columns: by name if both sides have names, otherwise by position."""
        if isinstance(X, CheckedInputs):  # A soft sensor has read it.
            return X
        data, schema = _table_or_matrix(X, self.owner, least_rows, self._options), self.schema
        if isinstance(data, FrameTable):
            old = schema.dialect.as_stored and not schema.labels
            if old and (durations := [name for name in data.durations if name in schema.names]):
                warn(_OLD_DURATIONS.format(listing(durations)), "changed notation", durations)
            data = flattened(data, schema.names)
        by_place = not (schema.named and is_frame(X))
        width = len(data.names) if isinstance(data, Table) else data.shape[1]
        if by_place and width != len(schema.names):
            raise InputError(
                f"X has {width} features, but {self.owner} is expecting {len(schema.names)} "
                "features as input."
            )
        if not isinstance(data, Table):
            check_finite(data, "X", first)
            if not (schema.textual or self.gap_marks):
                return CheckedInputs(lambda: [Cells.of_numbers(data)], data.shape[0])
            X = data if isinstance(data, np.ndarray) else data.toarray()
            data = FrameTable(X, self._options)
        match = Match.of(schema, data, self.spare, by_place, self.unread)
        return CheckedInputs(partial(match.read, data), len(X), match.seen)


def _table_or_matrix(X: Any, owner: str, least_rows: int, options: ReadOptions) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size:
        return X  # A stream's single rows would spend most of their time in check_array.
    if is_frame(X):
        return FrameTable(X, options)
    # As an array, anything else with named columns would be matched by position.
    if type(X) is dict or any(hasattr(type(X), name) for name in ("collect", "columns", "schema")):
        raise InputError(f"X is a {type(X).__name__}. Make a frame in memory, or an array, of it.")
    if not scipy.sparse.issparse(X):
        X = as_array(X)
        if X.shape[1:] == () and X.size and isinstance(X.flat[0], dict):
            raise InputError("X is a list of records. Make a frame of it.")
        texts = X.dtype == object and not all(isinstance(x, Real | dict) for x in X.flat)
        if texts or X.dtype.kind in ("SUTM" if options.dialect.as_stored else "SUTMm"):
            return FrameTable(X, options)
    return check_array(
        X, "csr", ensure_all_finite=False, ensure_min_samples=least_rows, estimator=owner
    )


def target_names(y: Any) -> tuple[tuple[str, ...], bool]:
    """Return the names of the targets in y, and whether it is a vector."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise InputError(f"y should be a 1d array, or 2d with a column for each target: {shape}.")
    width = shape[1] if len(shape) == 2 else 1
    given = getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)]))
    names = tuple(given) if not hasattr(y, "dask") or hasattr(y, "index") else ()
    if len(names) != width or not all(isinstance(name, str) and name for name in names):
        names = ("target",) if width == 1 else tuple(f"target_{i + 1}" for i in range(width))
    return names, len(shape) == 1


def array_source(
    layout: Layout, columns: Columns, X: Any, y: Any, weight: Any, groups: Any, first: int = 0
) -> ArraySource:
    inputs = columns.read(X, first)
    y, weight, groups = map(computed, (y, weight, groups))
    for name, values in ("y", y), ("sample_weight", weight), ("groups", groups):
        check_index(name, values, X)
    y = checked_targets(y, layout.task, inputs.rows, first, columns.gap_marks)
    if weight is not None:
        weight = checked_weights(weight, inputs.rows, first)
    if groups is not None:
        groups = as_array(groups)
        check_length("groups", groups, inputs.rows, flat=True)
        groups = hash_groups(as_labels(groups, "groups", first))
    return ArraySource(replace(layout, seen=inputs.seen), inputs, y, weight, groups, first)


def checked_targets(
    y: Any, task: Task, rows: int, first: int = 0, gap_marks: Sequence[str] = ()
) -> NDArray:
    values = as_array(y)
    check_length("y", values, rows)
    values, width = values.reshape(rows, -1), len(task.names)
    if values.shape[1] != width:
        raise InputError(f"y has {values.shape[1]} columns, but the model has {width} targets.")
    labels = getattr(y, "column_names", getattr(y, "columns", ()))
    if len(labels) == width > 1:  # A frame's targets are matched by name.
        values = values[:, target_places(task.names, list(map(str, labels)))]
    return task.from_array(values, first, gap_numbers(gap_marks))


def check_index(name: str, values: Any, X: Any) -> None:
    """Rows are paired by position, which a shuffled index suggests was not meant."""
    if is_pandas(values) and is_pandas(X) and len(X) == len(values):
        ours, theirs = X.index, values.index
        if not ours.equals(theirs) and ours.isin(theirs).all() and theirs.isin(ours).all():
            warn_of_order(name)


def check_length(name: str, values: NDArray, rows: int, flat: bool = False) -> None:
    if values.shape[:1] != (rows,) or (flat and values.ndim != 1):
        raise InputError(
            f"Found inconsistent numbers of samples: X has {rows} rows, but the shape of {name} "
            f"is {values.shape}."
        )


def checked_weights(weight: Any, rows: int, first: int) -> NDArray:
    weight = np.full(rows, weight) if isinstance(weight, Real) else as_array(weight)
    check_length("sample_weight", weight, rows, flat=True)
    weight = as_numbers(weight, "sample_weight", first)
    if weight.min() < 0:
        row = int(np.argmin(weight))
        raise InputError(
            f"Negative values in sample_weight are not allowed: row {first + row} is {weight[row]}"
        )
    if weight.max() > MAX_WEIGHT:
        row = int(np.argmax(weight))
        raise InputError(
            f"sample_weight is {weight[row]:g} in row {first + row}, and sums would overflow above "
            f"{MAX_WEIGHT:g}. Correct it, or divide all the weights by the largest."
        )
    return weight


def read_standards(pair: Any, owner: str, schema: Schema, spare: frozenset[str]) -> list[Cells]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError("standards must be a pair of tables: (first, second).")
    found = []
    for which, table in zip(("first", "second"), pair, strict=True):
        try:
            found.append(Cells.join(list(Columns(schema, owner, spare).read(table).read())))
        except ValueError as error:
            raise InputError(f"In the {which} instrument's standards: {error}") from None
    return found
