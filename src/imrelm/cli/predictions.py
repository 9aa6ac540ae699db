"""Predictions as CSV that a spreadsheet can safely open."""

import csv
import io
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from numpy.typing import NDArray

from imrelm.cli.output import printable
from imrelm.errors import InputError
from imrelm.model.atomic import replacing
from imrelm.model.model import Model
from imrelm.model.targets import Classes, Values
from imrelm.tables.cells import Match
from imrelm.tables.table import Block, name_key

_FORMULA = re.compile(r"[\t\r]|\s*(=|@|[+-](?![\d.,' ]*([eE][+-]?\d+)?%?\Z))")


class Predictor:
    def __init__(
        self, model: Model, match: Match, keep: list[str], proba: bool, coverage: float | None
    ) -> None:
        if proba and isinstance(model.targets, Values):
            raise InputError("--proba is for classifiers. A regression model has --interval.")
        self.model, self.match, self.keep, self.proba = model, match, keep, proba
        self.half_width = None if coverage is None else model.half_width(coverage)

    def header(self) -> str:
        targets = self.model.targets
        names = list(targets.names)
        if self.half_width is not None:
            names += [f"{name}_{end}" for name in targets.names for end in ("low", "high")]
        if self.proba:
            labels = targets.classes.tolist() if isinstance(targets, Classes) else targets.names
            names += [f"p_{label}" for label in labels]
        taken = set(map(name_key, names))
        kept = [f"{name}_input" if name_key(name) in taken else name for name in self.keep]
        return _as_csv([map(_as_text, kept + names)])

    def __call__(self, block: Block) -> tuple[int, str, NDArray]:
        """Return a block's number of rows, its lines, and its counts of strange inputs."""
        cells = self.match.cells(block)
        scores = self.model.scores(cells)
        predicted = list(self.model.targets.predict(scores).reshape(len(cells), -1).T)
        columns = [block.verbatim[name] for name in self.keep] + predicted
        if self.half_width is not None:
            for centre, half in zip(predicted, self.half_width, strict=True):
                columns += [centre - half, centre + half]
        if self.proba:
            columns += list(self.model.probabilities(scores).T)
        cells_out = (c.tolist() if c.dtype.kind in "biuf" else map(_as_text, c) for c in columns)
        text = _as_csv(zip(*cells_out, strict=True))
        return len(cells), text, self.model.encoder.count_strange(cells)


def _as_text(cell: Any) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    text = "" if cell is None else str(cell)
    return f"'{text}" if _FORMULA.match(text) else text


def _as_csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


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
