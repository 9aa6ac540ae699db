"""Frames from pandas, polars and Arrow, and arrays of objects or text."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from imrelm.data.checks import as_array
from imrelm.errors import InputError
from imrelm.reading.layouts import FIRST_CELLS, keys_of
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Chunk, as_column, checked_names, chunk_rows
from imrelm.reading.typed import TypedTable

_FEW_ROWS = 200  # Up to here, the calls for each column cost more than its cells.
_FLOAT = np.dtype(float)
_TRUTHS = as_column([False, True])


def is_frame(x: Any) -> bool:
    """Tell whether `x` has named columns in memory."""
    checks, arrow = nw.dependencies, sys.modules.get("pyarrow")
    if isinstance(x, np.ndarray):
        return bool(x.dtype.names) and x.ndim == 1
    is_arrow = arrow is not None and isinstance(x, arrow.Table | arrow.RecordBatch)
    return is_arrow or checks.is_pandas_like_dataframe(x) or checks.is_polars_dataframe(x)


class FrameTable(TypedTable):
    """A frame, or a 2-D array whose columns are named "1", "2" and so on. Rows count from 0."""

    def __init__(self, frame: Any, options: ReadOptions | None = None) -> None:
        is_array = isinstance(frame, np.ndarray)
        columns: Iterable[Any] | None
        super().__init__("the array" if is_array else "the frame", options or ReadOptions())
        if is_array and is_frame(frame):
            labels, columns = frame.dtype.names, [frame[name] for name in frame.dtype.names]
        elif is_array:
            if frame.ndim != 2:
                raise InputError(
                    f"Expected a 2-D array, but got one of shape {frame.shape}. Reshape your data: "
                    "one row of a pandas frame is X.iloc[[i]], and one column is X[[name]]."
                )
            labels, columns = range(1, frame.shape[1] + 1), frame.T
        elif nw.dependencies.is_pandas_dataframe(frame):
            labels, columns = frame.columns.tolist(), _pandas_columns(frame)
        elif not hasattr(type(frame), "column_names"):
            labels, columns = frame.columns, None
        else:
            frame = sys.modules["pyarrow"].table(frame)  # Narwhals takes no RecordBatch.
            labels, columns = frame.column_names, None
        self.labels, self._rows = tuple(map(str, labels)), len(frame)
        self.names = checked_names(self.name, self.labels)
        columns = nw.from_native(frame).iter_columns() if columns is None else columns
        self._series = dict(zip(self.names, columns, strict=True))
        self._zoned: set[str] = set()
        self.durations: list[str] = []
        for name, series in self._series.items():
            dtype = series.dtype
            if isinstance(series, np.ndarray):
                if series.ndim > 1:
                    self.nest(name, keys_of(series[:1]))
                elif dtype.kind in "fiu":
                    self.stated[name] = "number"
                elif dtype.kind == "m" and not self.options.dialect.as_stored:
                    self._series[name] = as_array(series) / np.timedelta64(1, "s")
            elif not isinstance(series, nw.Series):
                if dtype.name == "category":
                    self.stated[name] = "category"
            elif dtype.is_numeric():
                self.stated[name] = "number"
            elif dtype == nw.Duration:
                self.durations.append(name)
            elif dtype in (nw.Categorical, nw.Enum):
                self.stated[name] = "category"
            elif isinstance(dtype, nw.Datetime) and dtype.time_zone:
                self._zoned.add(name)
            elif dtype.is_nested() or dtype == nw.Object:
                self.nest(name, keys_of(series.drop_nulls().head(FIRST_CELLS).to_list()))

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        size = chunk_rows(sum(len(self.nested.get(name, "1")) for name in names))
        for at in range(0, self._rows, size):
            rows, columns, coded = slice(at, min(at + size, self._rows)), {}, {}
            for name in names:
                part = self._series[name][rows] if self._rows > size else self._series[name]
                if name in self.nested:
                    columns[name] = _cells(part)
                elif isinstance(part, np.ndarray | nw.Series):
                    columns[name] = _column(part, name in exact)
                elif len(part) <= _FEW_ROWS and name not in self.stated:
                    columns[name] = as_column(part.to_numpy(object, na_value=None).tolist())
                else:
                    distinct, codes = coded[name] = _coded(part)
                    columns[name] = distinct.take(codes)
            lines = np.arange(at, rows.stop)
            yield Chunk(columns, lines, f"{self.name}, row", self._zoned, coded)


def _pandas_columns(frame: Any) -> Iterable[Any]:
    """Give each column. A few rows' floats are copied together, which spares a Series for each."""
    floats = [dtype is _FLOAT for dtype in frame.dtypes.tolist()] if len(frame) <= _FEW_ROWS else []
    if sum(floats) <= 3 * floats.count(False):  # Picking out the others would cost more.
        return (_stored(series) for _, series in frame.items())
    together = frame if all(floats) else frame.take(np.flatnonzero(floats), axis=1)
    numbers = iter(together.to_numpy().T)
    return [next(numbers) if own else _stored(frame.iloc[:, i]) for i, own in enumerate(floats)]


def _stored(series: Any) -> Any:
    """Return the array behind a pandas column of a common dtype: NumPy's, texts or categories.

    Narwhals takes the rest. On a single row, it would cost more than the whole prediction.
    """
    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, pandas.CategoricalDtype | pandas.StringDtype):
        return series.array
    if isinstance(dtype, np.dtype):
        values = np.asarray(series.values)
        if dtype.kind in "fiubM" or pandas.api.types.infer_dtype(values[:FIRST_CELLS]) == "string":
            return values
    return nw.from_native(series, series_only=True)


def _coded(array: Any) -> tuple[NDArray, NDArray]:
    """Return the distinct cells in pandas' categories or texts, and each row's place among them."""
    is_coded = array.dtype.name == "category"
    codes, levels = (array.codes, array.categories.array) if is_coded else array.factorize()
    count = len(levels)
    used = sorted(set(codes.tolist()))
    places = np.empty(count + 1, np.intp)  # The last is for a gap, whose code is −1.
    places[used] = range(len(used))
    if count < 10 * (len(used) - 1):  # Converting them all is then quicker than picking.
        levels = levels.tolist()
    return _objects([None if code < 0 else levels[code] for code in used]), places.take(codes)


def _cells(series: Any) -> NDArray:
    return np.fromiter(series.to_list() if isinstance(series, nw.Series) else series, object)


def _column(series: nw.Series[Any] | NDArray, exact: bool) -> NDArray:
    if isinstance(series, np.ndarray):
        if series.dtype.kind == "M":
            return as_array(series)
        if np.ma.is_masked(series) or series.dtype.kind not in "fiub":
            return _objects(series)
        return _TRUTHS[np.asarray(series, np.intp)] if series.dtype.kind == "b" else series
    dtype = series.dtype
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has none so wide.
        return _objects(series.to_list())
    # Whole numbers with gaps come as floats, which would lose the last digits of long codes.
    if dtype.is_float() or (dtype.is_integer() and not (exact and series.null_count())):
        values = series.to_numpy()
        if values.dtype.kind in "fiu":
            return values
    elif isinstance(dtype, nw.Datetime):
        if dtype.time_zone:  # Converting would need a database of zones, which Windows lacks.
            return series.dt.timestamp("us").cast(nw.Float64).to_numpy().astype("M8[us]")
        if (values := series.to_numpy()).dtype.kind == "M":
            return values
    return _objects(series.to_list())


def _objects(values: Any) -> NDArray:
    pandas = sys.modules.get("pandas")
    na, nat = (pandas.NA, pandas.NaT) if pandas else (None, None)
    cells = values.tolist() if isinstance(values, np.ndarray) else values
    return as_column([None if cell is na or cell is nat else cell for cell in cells])
