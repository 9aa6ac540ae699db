"""Checks the X, y, weights and groups that Python users pass, and makes a source of them."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from imrelm.errors import InputError
from imrelm.model.targets import Task
from imrelm.sources.arrays import ArraySource, Inputs, check_finite
from imrelm.sources.source import Layout, hash_groups
from imrelm.tables.cells import Schema
from imrelm.tables.frames import FrameTable, is_frame
from imrelm.tables.notation import gap_numbers


@dataclass(frozen=True)
class Columns:
    """The input columns that an estimator takes."""

    schema: Schema
    owner: str
    spare: Collection[str] = ()  # Those that X need not have.
    gap_marks: tuple[str, ...] = ()

    @classmethod
    def of(cls, X: Any, owner: str) -> "Columns":
        data = _table_or_matrix(X, owner, least_rows=1)
        if not isinstance(data, FrameTable):
            return cls(Schema.of_array(data.shape[1]), owner)
        if not (data.names and len(X)):
            raise InputError(f"X has {len(X)} rows and {len(data.names)} columns; it needs both.")
        return cls(Schema(data.names, tuple(data.kinds(data.names).values()), is_frame(X)), owner)

    def read(self, X: Any, first: int = 0, least_rows: int = 1) -> Inputs:
        """Match X's columns: by name if both sides have names, otherwise by position."""
        data, schema = _table_or_matrix(X, self.owner, least_rows, self.gap_marks), self.schema
        by_place = not (schema.named and is_frame(X))
        width = len(data.names) if isinstance(data, FrameTable) else data.shape[1]
        if by_place and width != len(schema.names):
            raise InputError(
                f"X has {width} features, but {self.owner} is expecting {len(schema.names)} "
                "features as input."
            )
        if not isinstance(data, FrameTable):
            check_finite(data, "X", first)
            if not (schema.textual or self.gap_marks):
                return Inputs(data, data.shape[0])
            X = data if isinstance(data, np.ndarray) else data.toarray()
            data = FrameTable(X, self.gap_marks)
        return Inputs(data, len(X), schema.locate(data, self.spare, by_place))


def _table_or_matrix(X: Any, owner: str, least_rows: int, gap_marks: tuple[str, ...] = ()) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size:
        return X  # A stream's single rows would spend most of their time in check_array.
    if is_frame(X):
        return FrameTable(X, gap_marks)
    if type(X) is dict or hasattr(X, "collect"):
        raise InputError(f"X is a {type(X).__name__}. Make a frame in memory, or an array, of it.")
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if not scipy.sparse.issparse(X):
        X = np.asarray(X)
        texts = X.dtype == object and not all(isinstance(x, Real | dict) for x in X.flat)
        if texts or X.dtype.kind in "UM":
            return FrameTable(X, gap_marks)
    return check_array(
        X, "csr", ensure_all_finite=False, ensure_min_samples=least_rows, estimator=owner
    )


def layout_of(schema: Schema, y: Any, classifier: bool) -> Layout:
    """Tell the task and the targets' names from the form of y."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise InputError(f"y should be a 1d array, or 2d with a column for each target: {shape}.")
    width = shape[1] if len(shape) == 2 else 1
    task: Task = "regression" if not classifier else "multilabel" if width > 1 else "classification"
    if task == "classification" and len(shape) == 2:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    given = getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)]))
    names = tuple(given) if not hasattr(y, "dask") or hasattr(y, "index") else ()
    if len(names) != width or not all(isinstance(name, str) and name for name in names):
        names = ("target",) if width == 1 else tuple(f"target_{i + 1}" for i in range(width))
    dtype = getattr(y, "dtype", None)
    label_dtype = dtype.name if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else "int64"
    return Layout(schema, task, names, flat=len(shape) == 1, label_dtype=label_dtype)


def array_source(
    layout: Layout, columns: Columns, X: Any, y: Any, weight: Any, groups: Any, first: int = 0
) -> ArraySource:
    inputs = columns.read(X, first)
    y = y.toarray() if scipy.sparse.issparse(y) else np.asarray(y)
    _check_length("y", y, inputs.rows)
    y, width = y.reshape(len(y), -1), len(layout.target_names)
    if y.shape[1] != width:
        raise InputError(f"y has {y.shape[1]} columns, but the model has {width} targets.")
    y = _labels(y[:, 0], "y", first) if layout.task == "classification" else _numbers(y, "y", first)
    if layout.task == "regression" and (marked := np.isin(y, gap_numbers(columns.gap_marks))).any():
        row = first + marked.any(axis=1).argmax()
        raise InputError(
            f"y holds {y[marked][0]:g} in row {row}, which marks a gap. Drop that row."
        )
    if y.ndim == 1 and y.dtype.kind == "f" and (y != np.round(y)).any():
        raise InputError(
            "Unknown label type: continuous. A classifier takes classes, but y holds "
            f"{y[y != np.round(y)][0]}. Use a regressor for quantities."
        )
    if weight is not None:
        weight = _weights(weight, inputs.rows, first)
    if groups is not None:
        groups = np.asarray(groups)
        _check_length("groups", groups, inputs.rows, flat=True)
        groups = hash_groups(_labels(groups, "groups", first))
    return ArraySource(layout, inputs, y, weight, groups, first)


def _check_length(name: str, values: NDArray, rows: int, flat: bool = False) -> None:
    if values.shape[:1] != (rows,) or (flat and values.ndim != 1):
        raise InputError(
            f"Found inconsistent numbers of samples: X has {rows} rows, but the shape of {name} "
            f"is {values.shape}."
        )


def _numbers(values: NDArray, name: str, first: int) -> NDArray:
    if values.dtype.kind in "cMm":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}.")
    try:
        values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        hint = " Classes need a classifier, and one column." if name == "y" else ""
        raise InputError(f"{name} must hold numbers, with no gaps: {error}.{hint}") from None
    check_finite(values.reshape(len(values), -1), name, first, gaps=False)
    return values


def _labels(values: NDArray, name: str, first: int) -> NDArray:
    if values.dtype == object:
        items = values.tolist()
        kinds = [issubclass(kind, str) for kind in set(map(type, items))]
        if not all(kinds):
            for row, item in enumerate(items):
                if not isinstance(item, str if any(kinds) else Real | np.bool_):
                    raise InputError(
                        f"{name} holds {item!r} in row {first + row}. Labels must be all text or "
                        "all numbers, with no gaps: mend or drop that row."
                    )
            values = np.array(items)
    if values.dtype.kind not in "biufUO":
        raise InputError(f"Unknown label type: {values.dtype}. Make {name} text or numbers.")
    check_finite(values[:, None], name, first, gaps=False)
    return values


def _weights(weight: Any, rows: int, first: int) -> NDArray:
    weight = np.full(rows, weight) if isinstance(weight, Real) else np.asarray(weight)
    _check_length("sample_weight", weight, rows, flat=True)
    weight = _numbers(weight, "sample_weight", first)
    if weight.min() < 0:
        row = int(np.argmin(weight))
        raise InputError(
            f"Negative values in sample_weight are not allowed: row {first + row} is {weight[row]}"
        )
    return weight
