"""Rows as they come from the user, before anything is learnt from them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.features.dialect import Dialect
from imrelm.features.spelling import Kind
from imrelm.linalg.arrays import Aligned
from imrelm.records import stored


@stored("cells")
class Cells(Aligned):
    """The input columns of some rows, in the schema's order."""

    numbers: Any  # Numbers and dates: an array of any real type, or a sparse matrix in rows.
    texts: NDArray  # Categories: `str` objects, and None for a gap.

    @classmethod
    def of_numbers(cls, numbers: Any) -> "Cells":
        return cls(numbers, np.empty((numbers.shape[0], 0), dtype=object))

    @classmethod
    def of_gaps(cls, schema: "Schema", rows: int) -> "Cells":
        numbers = np.full((rows, len(schema.numeric)), np.nan, order="F")
        return cls(numbers, np.empty((rows, len(schema.textual)), dtype=object))

    def dense_numbers(self, columns: slice | NDArray = slice(None)) -> NDArray:
        """Return a float64 array that must not be written to."""
        whole = not isinstance(columns, slice) and np.array_equal(
            columns, np.arange(self.numbers.shape[1])
        )
        chosen = self.numbers if whole else self.numbers[:, columns]
        return np.asarray(
            chosen if isinstance(chosen, np.ndarray) else chosen.toarray(), np.float64
        )


@stored("rows")
class Rows(Aligned):
    """Cells with what training needs beside them."""

    cells: Cells
    y: NDArray  # A label for each row, or a column for each target.
    weight: NDArray
    index: NDArray  # Each row's place in all the data, however that is cut into blocks.
    group: NDArray | None = None  # A hash of each row's group.


@dataclass(frozen=True)
class Ranges:
    """The least and greatest value of each column, NaN if it has none, and whether it has gaps."""

    low: NDArray
    high: NDArray
    gaps: NDArray

    @classmethod
    def of(cls, x: NDArray) -> "Ranges":
        return cls(np.fmin.reduce(x), np.fmax.reduce(x), np.isnan(x).any(axis=0))

    @property
    def moves(self) -> NDArray:
        """Marks the columns that vary. A difference in the last bits is only rounding."""
        return self.high - self.low > 1e-15 * np.maximum(np.abs(self.low), np.abs(self.high))

    def __add__(self, other: "Ranges") -> "Ranges":
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Ranges(low, high, self.gaps | other.gaps)


@stored("schema")
class Schema:
    """The input columns."""

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    named: bool  # False if the columns came from an array, so that only their places count.
    declared: tuple[str, ...] = ()  # Categories by a dtype or a flag, whose levels stand as given.
    dialect: Dialect = field(default_factory=Dialect)
    labels: tuple[str, ...] = ()  # A frame's own names, untrimmed, with a list as one column.
    channels: tuple[str, ...] = ()  # The columns that make up a spectrum.

    @classmethod
    def of_array(cls, width: int) -> "Schema":
        kind: Kind = "number"
        return cls(tuple(str(i + 1) for i in range(width)), (kind,) * width, named=False)

    @property
    def _widths(self) -> list[int]:
        """How many columns each of the labels gave."""
        return [len(self.dialect.nested.get(label.strip(), "1")) for label in self.labels]

    @property
    def labelled(self) -> NDArray:
        """The label behind each column."""
        return np.repeat(np.array(self.labels, object), self._widths)

    def by_label(self, values: NDArray, axis: int = 0) -> NDArray:
        """Add up the values of the parts of each list or record."""
        starts = np.cumsum([0, *self._widths[:-1]])
        return np.add.reduceat(values, starts, axis) if self.labels else values

    @cached_property
    def numeric(self) -> list[int]:
        """The places of the columns in `Cells.numbers`."""
        return [i for i, kind in enumerate(self.kinds) if kind != "category"]

    @cached_property
    def textual(self) -> list[int]:
        """The places of the columns in `Cells.texts`."""
        return [i for i, kind in enumerate(self.kinds) if kind == "category"]
