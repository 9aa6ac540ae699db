"""What every table gives, whether it is a file, a folder or a frame: named columns of cells.

Before it is typed, a column is an array of numbers (NaN for a gap), of `datetime64` (NaT), or of
objects. An object is a `str`, an `int`, a `float` or None.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from imrelm.data.dialect import Dialect
from imrelm.data.spelling import Kind, name_key
from imrelm.errors import InputError, Remedy, listing, warn

Cell = str | int | float | None
MAX_COLUMNS = 10_000  # Beyond this, a file is more likely transposed or wrongly separated.
_NO_REMEDY = Remedy()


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
    return min(max(2**19 // max(width, 1), 128), 2**13)  # Even a narrow row may hold a long text.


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


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table.

    A number column is float64 with NaN for a gap, and never infinite. A date column is the same,
    in days since 1970. A category column holds trimmed `str` objects, and None for a gap.
    """

    columns: dict[str, NDArray]
    verbatim: dict[str, NDArray]  # The cells as written, as `str` objects, for carrying through.
    lines: NDArray  # Each row's number as the user sees it, for messages.


class Table:
    """A table's columns by name, what is known of them, and what to tell the user."""

    targets: Sequence[str] = ()  # If the format says which they are.
    samples: str | None = None  # The column of samples' names, if the layout has one.

    def __init__(self, name: str) -> None:
        self.name = name  # How messages refer to the table.
        self.notes: list[str] = []  # What was skipped or assumed. Only the commands print these.
        self.stated: dict[str, Kind] = {}  # The kinds that stored types settle.
        self.literal: set[str] = set()  # Columns that training took as declared categories.
        self.was_marked: dict[str, bool] = {}  # Whether training had a percent sign or a zone.
        self.case_sensitive: set[str] = set()  # Keys of names that differ only in case.
        self._warned: set[str] = set()

    @property
    def names(self) -> tuple[str, ...]:
        """Trimmed, and distinct."""
        return self._names

    @names.setter
    def names(self, names: tuple[str, ...]) -> None:
        self._names, self._names_by_key, self._name_set = names, _by_key(names), set(names)

    def note(self, text: str) -> None:
        if text not in self.notes:  # Every pass meets the same rows again.
            self.notes.append(text)

    def warn_once(
        self, text: str, kind: str = "reading", *columns: str, remedy: Remedy = _NO_REMEDY
    ) -> None:
        """Warn, once for all passes, of something that may have been misread."""
        if text not in self._warned:
            self._warned.add(text)
            warn(text, kind, columns, remedy=remedy)

    def stated_kind(self, name: str) -> Kind | None:
        return self.stated.get(name)

    def complete(self, names: Sequence[str], named: bool) -> None:
        """Add those of a model's columns that the format may leave out."""

    def expect(self, names: Iterable[str]) -> None:
        """Say which columns there should be, so that a missing `t` is not taken to be `T`."""
        spellings = _by_key(tuple(dict.fromkeys(names)))
        self.case_sensitive |= {key for key, own in spellings.items() if len(own) > 1}

    def compare_marks(self, own: Mapping[str, str], dialect: Dialect) -> None:
        """Have these columns, keyed by their names in training, checked against its dialect."""
        if dialect.marked is not None:
            self.was_marked |= {column: name in dialect.marked for name, column in own.items()}

    def has(self, names: Iterable[str]) -> bool:
        return all(name_key(name) in self._names_by_key for name in names)

    def find(self, name: str) -> str:
        """Return the column that `name` means, whatever its case and spaces."""
        if name in self._name_set:
            return name
        matches = self._names_by_key.get(key := name_key(name), [])
        if matches and key in self.case_sensitive:
            raise InputError(
                f"There is no column {name!r} in {self.name}. It has {listing(matches)}, but some "
                "names differ only in case, so the spelling must be exact."
            )
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"In {self.name}, {name!r} could mean any of {listing(matches)}.")
        close = get_close_matches(key, self._names_by_key, n=1)
        hint = (
            f"Did you mean {self._names_by_key[close[0]][0]!r}?"
            if close
            else f"Its columns are {listing(self.names)}."
        )
        raise InputError(f"There is no column {name!r} in {self.name}. {hint}")


@lru_cache(8)  # Every prediction asks again.
def _by_key(names: tuple[str, ...]) -> Mapping[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(name_key(name), []).append(name)
    return spellings


def checked_names(table: str, labels: Sequence[str]) -> tuple[str, ...]:
    """Return the labels as column names, or refuse them."""
    check_width(table, len(labels))
    names = tuple(label.strip() for label in labels)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"In {table}, several columns are named {listing(repeated)}. Rename them.")
    return names


def check_width(table: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"There are {width:,} columns in {table}; the limit is {MAX_COLUMNS:,}.")
