"""A source's cells before they are typed.

A column is an array of numbers (NaN for a gap), of `datetime64` (NaT), or of objects. An object is
a `str`, an `int`, a `float` or None.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from imrelm.errors import InputError

Cell = str | int | float | None


class NoRowsError(InputError):
    """A file without data, which a folder can do without."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows, by column."""

    columns: dict[str, NDArray]
    lines: NDArray
    origin: str  # Such as "data.csv, line".
    zoned: Collection[str] = ()  # The columns of stored times that had a zone, and are now in UTC.
    # For a column that is stored so: its distinct cells, and each row's place among them.
    coded: Mapping[str, tuple[NDArray, NDArray]] = field(default_factory=dict)

    def map(self, function: Callable[[Any], Any], name: str) -> NDArray:
        """Make a column of objects from a named one, with one call for each distinct cell."""
        if name not in self.coded:
            return map_distinct(function, self.columns[name], object)
        distinct, codes = self.coded[name]
        return np.fromiter(map(function, distinct.tolist()), object, len(distinct)).take(codes)

    def place(self, row: int, name: str) -> str:
        return f"{self.origin} {self.lines[row]}, column {name!r}"


def chunk_rows(width: int) -> int:
    """Return how many rows to take at a time, so that memory does not depend on the width."""
    return min(max(2**19 // max(width, 1), 128), 2**15)


def as_column(values: Sequence[Any]) -> NDArray:
    """Make a column of any Python objects."""
    types = set(map(type, values)) - {type(None)}
    if types <= {float}:
        return np.array(values, dtype=float)
    plain = types <= {str, int, float}
    return np.fromiter(values if plain else map(as_cell, values), object, len(values))


def as_cell(value: Any) -> Cell:
    if value is None or isinstance(value, str | bool | np.bool_):
        return None if value is None else str(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return as_cell(value.astype(f"{value.dtype.char}8[us]").item())
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date):
        return str(value).removesuffix(" 00:00:00")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def spell(cell: Any) -> str:
    """Return a cell's text, with nothing for a gap and no ".0" after a whole number."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.datetime64):
        return spell(as_cell(cell))
    return "" if cell is None or cell != cell else str(cell).removesuffix(".0")


def map_distinct(function: Callable[[Any], Any], column: NDArray, dtype: DTypeLike) -> NDArray:
    """Apply `function` to a column, calling it once for each distinct cell."""
    if column.dtype != object:
        distinct, inverse = np.unique(column, return_inverse=True)
        return np.fromiter(map(function, distinct), dtype, len(distinct))[inverse]
    cells = column.tolist()
    results = {cell: function(cell) for cell in dict.fromkeys(cells)}
    return np.fromiter(map(results.__getitem__, cells), dtype, len(cells))
