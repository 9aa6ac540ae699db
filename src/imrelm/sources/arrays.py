"""Rows in memory: an array, a memory-mapped array, a sparse matrix or a frame. None is copied."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.threads import split
from imrelm.model.model import block_rows
from imrelm.sources.source import Layout, LocalSource
from imrelm.tables.cells import Cells, Match, Rows
from imrelm.tables.table import Table


@dataclass(frozen=True)
class Inputs:
    """X, checked: a numeric matrix, or a table with the columns that are wanted of it."""

    data: Any
    rows: int
    match: Match | None = None

    def read(self) -> Iterator[Cells]:
        if isinstance(self.data, Table) and self.match:
            yield from self.match.read(self.data)
        else:
            yield Cells.of_numbers(self.data)


@dataclass
class ArraySource(LocalSource):
    layout: Layout
    inputs: Inputs
    y: NDArray
    weight: NDArray | None = None
    group: NDArray | None = None
    first: int = 0  # The index of the first row, when these are part of more.

    def count(self) -> int:
        return self.inputs.rows

    def read(self) -> Iterator[Rows]:
        start = 0
        for cells in self.inputs.read():
            for part in split(len(cells), 2**18):  # Indices and weights take memory too.
                rows = slice(start + part.start, start + part.stop)
                index = np.arange(rows.start, rows.stop) + self.first
                weight = np.ones(len(index)) if self.weight is None else self.weight[rows]
                group = None if self.group is None else self.group[rows]
                yield Rows(cells[part], self.y[rows], weight, index, group)
            start += len(cells)


def check_finite(matrix: Any, name: str, first: int = 0, gaps: bool = True) -> None:
    """Refuse an infinite value, and NaN too unless `gaps`, naming its place."""
    sparse = not isinstance(matrix, np.ndarray)
    if matrix.dtype.kind != "f":
        return
    for rows in split(matrix.shape[0], block_rows(1 if sparse else 64 * matrix.shape[1])):
        part = matrix[rows].tocoo() if sparse else matrix[rows]
        values = part.data if sparse else part
        wrong = np.isinf(values) if gaps else ~np.isfinite(values)
        if wrong.any():
            place = np.argwhere(wrong)[0]
            row, column = (part.row[place[0]], part.col[place[0]]) if sparse else place
            found = "NaN" if np.isnan(values[tuple(place)]) else "infinity"
            mend = "Mend it, or make it NaN if it is missing." if gaps else "Mend or drop that row."
            raise InputError(
                f"{name} contains {found} in row {first + rows.start + row}, column {column} "
                f"(counting from 0). {mend}"
            )
