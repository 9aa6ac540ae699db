"""Frames from pandas, polars and Arrow, and arrays of objects or text."""

import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.features.spelling import Kind
from imrelm.reading.columns import Chunk, as_column, chunk_rows
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import checked_names
from imrelm.reading.typed import TypedTable


def is_frame(x: object) -> bool:
    """Tell whether `x` is an eager pandas, polars or Arrow frame."""
    checks = nw.dependencies
    return (
        checks.is_pandas_dataframe(x) or checks.is_polars_dataframe(x) or checks.is_pyarrow_table(x)
    )


class FrameTable(TypedTable):
    """A frame, or a 2-D array whose columns are named "1", "2" and so on. Rows count from 0."""

    mends = {  # noqa: RUF012
        "stray": "Correct it, make it a missing value, or give the column a categorical dtype.",
        "unfit": "Correct it, or make it a missing value.",
        "number": "Convert the column to a numeric dtype.",
        "date": "Convert the column to a date dtype.",
    }

    def __init__(self, frame: Any, gap_marks: Sequence[str] = ()) -> None:
        is_array = isinstance(frame, np.ndarray)
        super().__init__("the array" if is_array else "the frame", ReadOptions(na=gap_marks))
        if is_array and frame.ndim != 2:
            raise InputError(
                f"Expected a 2-D array, but got one of shape {frame.shape}. Reshape your data: "
                "one row of a pandas frame is X.iloc[[i]], and one column is X[[name]]."
            )
        self._rows = len(frame)
        if is_array:
            self.names = checked_names(self.name, [str(i + 1) for i in range(frame.shape[1])])
            self._series = dict(zip(self.names, frame.T, strict=True))
        else:
            labels = (
                frame.column_names if nw.dependencies.is_pyarrow_table(frame) else frame.columns
            )
            self.names = checked_names(self.name, [str(label) for label in labels])
            self._series = dict(zip(self.names, nw.from_native(frame).iter_columns(), strict=True))

    def stated_kind(self, name: str) -> Kind | None:
        series = self._series[name]
        if isinstance(series, np.ndarray):
            return "number" if series.dtype.kind in "fiu" else None
        if (dtype := series.dtype).is_numeric():
            return "number"
        return "category" if dtype in (nw.Categorical, nw.Enum) else None

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        size = chunk_rows(len(names))
        for at in range(0, self._rows, size):
            columns = {}
            for name in names:
                series = self._series[name]
                part = series[at : at + size] if self._rows > size else series
                columns[name] = _column(part, name in exact)
            yield Chunk(columns, np.arange(at, min(at + size, self._rows)), f"{self.name}, row")


def _column(series: nw.Series[Any] | NDArray, exact: bool) -> NDArray:
    if isinstance(series, np.ndarray):
        return series if series.dtype.kind in "fiu" else _objects(series)
    dtype = series.dtype
    # Whole numbers with gaps come as floats, which would lose the last digits of long codes.
    if dtype.is_float() or (dtype.is_integer() and not (exact and series.null_count())):
        values = series.to_numpy()
        if values.dtype.kind in "fiu":
            return values
    elif isinstance(dtype, nw.Datetime):
        if dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if (values := series.to_numpy()).dtype.kind == "M":
            return values
    return _objects(series.to_list())


def _objects(values: Any) -> NDArray:
    pandas = sys.modules.get("pandas")
    na, nat = (pandas.NA, pandas.NaT) if pandas else (None, None)
    cells = values.tolist() if isinstance(values, np.ndarray) else values
    return as_column([None if cell is na or cell is nat else cell for cell in cells])
