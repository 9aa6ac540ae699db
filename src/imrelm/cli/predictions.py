"""Predictions as CSV that a spreadsheet can safely open."""

import csv
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.cli.output import printable
from imrelm.features.cells import Cells
from imrelm.features.spelling import name_key
from imrelm.model.model import Model
from imrelm.model.prediction import Asked
from imrelm.model.table import table_columns
from imrelm.reading.matching import Match
from imrelm.reading.table import Block
from imrelm.storage.atomic import replacing

_FORMULA = re.compile(r"[\t\r]|\s*(=|@|[+-](?![\d.,' ]*([eE][+-]?\d+)?%?\Z))")


@dataclass(frozen=True)
class Predictor:
    model: Model
    match: Match
    keep: list[str]
    asked: Asked

    def _columns(self, cells: Cells) -> list[tuple[str, NDArray]]:
        return table_columns(self.model, cells, self.asked)

    def header(self) -> str:
        names = [name for name, _ in self._columns(Cells.of_gaps(self.match.schema, 0))]
        taken = set(map(name_key, names))
        kept = [f"{name}_input" if name_key(name) in taken else name for name in self.keep]
        return _as_csv([map(_as_text, kept + names)])

    def __call__(self, block: Block) -> tuple[int, str, NDArray]:
        """Return a block's length, its lines, and its strange and unfamiliar rows by column."""
        cells = self.match.cells(block)
        columns = [block.verbatim[name] for name in self.keep]
        columns += [column for _, column in self._columns(cells)]
        cells_out = (c.tolist() if c.dtype.kind in "biuf" else map(_as_text, c) for c in columns)
        text = _as_csv(zip(*cells_out, strict=True))
        counts = self.model.count_strange(cells), self.model.count_unfamiliar(cells)[1]
        return len(cells), text, np.array(counts)


def _as_text(cell: Any) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    text = "" if cell is None else str(cell)
    return f"'{text}" if _FORMULA.match(text) else text


def _as_csv(rows: Iterable[Iterable[Any]]) -> str:
    # Before Python 3.13, a line break is quoted only if it is part of the line's ending.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    return "".join(line[:-2] + "\n" for line in lines)


@contextmanager
def csv_output(out: Path | None) -> Iterator[Callable[[str], object]]:
    """Give a function that writes text, which appears only if the block ends well."""
    if out:
        with replacing(out) as file:
            yield lambda text: file.write(text.encode())
        return
    shown = printable if sys.stdout.isatty() else str
    with SpooledTemporaryFile(2**24) as spool:
        yield lambda text: spool.write(shown(text).encode())
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.buffer.flush()
