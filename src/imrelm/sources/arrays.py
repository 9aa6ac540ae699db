"""Rows in memory: an array, a memory-mapped array, a sparse matrix or a frame. None is copied."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.linalg.threads import split
from imrelm.reading.matching import Match
from imrelm.reading.typed import TypedTable
from imrelm.sources.source import Layout, LocalSource


@dataclass(frozen=True)
class CheckedInputs:
    """X, checked: a numeric matrix, a table and the columns wanted of it, or a maker of cells."""

    data: Any
    rows: int
    match: Match | None = None

    def read(self) -> Iterator[Cells]:
        if isinstance(self.data, TypedTable) and self.match:
            yield from self.match.read(self.data)
        elif callable(self.data):
            yield from self.data()
        else:
            yield Cells.of_numbers(self.data)


@dataclass
class ArraySource(LocalSource):
    layout: Layout
    inputs: CheckedInputs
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
