"""Predictions as CSV that a spreadsheet can safely open."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.data.spelling import name_key
from imrelm.errors import writing, writing_temporary
from imrelm.linalg.threads import split
from imrelm.model.model import Model
from imrelm.model.prediction import Asked
from imrelm.model.table import table_columns
from imrelm.reading.matching import Match
from imrelm.reading.typed import TypedTable
from imrelm.report.text import as_csv, as_text, printable
from imrelm.series.plant import Plant
from imrelm.storage.atomic import replacing


class Part(NamedTuple):
    """Some rows to predict for."""

    cells: Cells
    kept: list[NDArray]  # Columns to copy through.
    short: NDArray  # Marks those that lack history.


def parts(table: TypedTable, match: Match, keep: list[str], plant: Plant | None) -> Iterator[Part]:
    if plant and not keep:
        yield from (Part(cells, [], short) for cells, short in plant.blocks())
        return
    start = 0
    for block in table.blocks({} if plant else match.kinds, keep):
        kept, count = [block.verbatim[name] for name in keep], len(block.lines)
        if plant is None:
            yield Part(match.cells(block), kept, np.zeros(count, dtype=bool))
            continue
        for rows in split(count, plant.block_rows):
            cells, short = plant.cells(slice(start + rows.start, start + rows.stop))
            yield Part(cells, [column[rows] for column in kept], short)
        start += count


@dataclass(frozen=True)
class Predictor:
    model: Model
    keep: list[str]
    asked: Asked

    def _columns(self, cells: Cells, short: NDArray) -> list[tuple[str, NDArray]]:
        series, columns = self.model.series, table_columns(self.model, cells, self.asked)
        return columns + [("short_history", short.astype(int))] * bool(series and series.looks_back)

    def header(self) -> str:
        nothing = Cells.of_gaps(self.model.encoder.schema, 0)
        names = [name for name, _ in self._columns(nothing, np.zeros(0))]
        taken = set(map(name_key, names))
        kept = [f"{name}_input" if name_key(name) in taken else name for name in self.keep]
        distinct: dict[str, None] = {}
        for name in names + kept:  # The target may be called "base" or "novelty".
            while name in distinct:
                name += "_"
            distinct[name] = None
        return as_csv([map(as_text, [*distinct][len(names) :] + [*distinct][: len(names)])])

    def __call__(
        self, cells: Cells, kept: list[NDArray], short: NDArray
    ) -> tuple[int, str, NDArray, int]:
        """Count the rows, write them, and count the unfamiliar ones and those short of history."""
        columns = kept + [column for _, column in self._columns(cells, short)]
        cells_out = (c.tolist() if c.dtype.kind in "biuf" else map(as_text, c) for c in columns)
        text = as_csv(zip(*cells_out, strict=True))
        return len(cells), text, self.model.count_unfamiliar(cells)[1], int(short.sum())


@contextmanager
def csv_output(out: Path | None) -> Iterator[Callable[[str], object]]:
    """Give a function that writes text, which appears only if the block ends well."""
    if out:
        with replacing(out) as file:
            yield lambda text: file.write(text.encode())
        return
    shown = printable if sys.stdout.isatty() else str
    with writing_temporary(), SpooledTemporaryFile(2**24) as spool:
        yield lambda text: spool.write(shown(text).encode())
        spool.seek(0)
        with writing("the standard output"):
            shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.buffer.flush()
