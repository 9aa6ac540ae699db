"""Rows as the user gave them (`Cells`, `Rows`) and encoded (`Batch`), and their `Schema`."""

from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.dialect import Dialect
from imrelm.data.spelling import Kind
from imrelm.linalg.arrays import Aligned
from imrelm.records import stored


@stored("cells")
class Cells(Aligned):
    """The input columns of some rows, in the schema's order."""

    numbers: Any  # Numbers and dates: an array of any real type, or a sparse matrix in rows.
    texts: NDArray  # Categories: `str` objects, and None for a gap.
    # For the rows of a time series, the place of a column that is stuck. See `series.faults`.
    stuck: NDArray | None = field(default=None, metadata={"saved": False})

    @classmethod
    def of_numbers(cls, numbers: Any) -> "Cells":
        return cls(numbers, np.empty((numbers.shape[0], 0), dtype=object))

    @classmethod
    def of_gaps(cls, schema: "Schema", rows: int) -> "Cells":
        numbers = np.full((rows, len(schema.numeric)), np.nan, order="F")
        return cls(numbers, np.empty((rows, len(schema.textual)), dtype=object, order="F"))

    def dense_numbers(self, columns: slice | NDArray = slice(None)) -> NDArray:
        """Return a float64 array that must not be written to."""
        every = np.arange(self.numbers.shape[1])
        whole = not isinstance(columns, slice) and np.array_equal(columns, every)
        chosen = self.numbers if whole else self.numbers[:, columns]
        return np.asarray(chosen if isinstance(chosen, np.ndarray) else chosen.toarray(), float)


@stored("rows")
class Rows(Aligned):
    """Cells with what training needs beside them."""

    cells: Cells
    y: NDArray  # A label for each row, or a column for each target.
    weight: NDArray
    index: NDArray  # Each row's place in all the data, however that is cut into blocks.
    group: NDArray | None = None  # A hash of each row's group.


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
    # The columns that hold the past of others. A soft sensor derives them again when it is loaded.
    lagged: tuple[str, ...] = field(default=(), metadata={"saved": False})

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


@stored("batch")
class Batch(Aligned):
    """Encoded rows."""

    x: NDArray
    target: NDArray
    weight: NDArray
    index: NDArray
    group: NDArray | None = field(default=None, metadata={"saved": False})


def uniform(keys: NDArray, seed: int) -> NDArray:
    """Hash whole numbers to [0, 1), with the SplitMix64 mixer."""
    z = (keys.astype(np.uint64) + np.uint64(seed % 2**63)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


HOUR = 3_600_000.0  # Dates are counted in whole milliseconds, which add up exactly.
DAY = 24 * HOUR
