"""Predictions as CSV that a spreadsheet can safely open."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.typing import NDArray

from imrelm.cli.output import distinct, note
from imrelm.cli.scores import note_short
from imrelm.cli.tables import joined_on
from imrelm.data.cells import Cells
from imrelm.data.spelling import name_key
from imrelm.errors import writing, writing_temporary
from imrelm.linalg.threads import split
from imrelm.model.model import Model
from imrelm.reading.matching import Match, open_like
from imrelm.reading.options import ReadOptions
from imrelm.reading.typed import TypedTable
from imrelm.report.description import unfamiliar, unfamiliar_line
from imrelm.report.text import as_csv, as_text, printable
from imrelm.series.files import later_plant
from imrelm.series.plant import Plant
from imrelm.sources.files import sample_column
from imrelm.storage.atomic import replacing
from imrelm.training.progress import ConsoleProgress
from imrelm.workflow import predicting
from imrelm.workflow.predicting import Asked, table_columns


def write_predictions(
    model: Model,
    data: str,
    reading: ReadOptions,
    lab: str | None,
    asked: Asked,
    keep: list[str],
    out: Path | None,
) -> None:
    on, series, plant = joined_on(model, reading, lab), model.series, None
    table, match, targets = open_like(
        data, reading, model.schema, model.task.names, model.origin, model.spare, keep, model.labels
    )
    keep = list(dict.fromkeys(map(table.find, keep or filter(None, [sample_column(table, on)]))))
    if not (series and series.targets):
        if lab and series:
            note(f"Did not read {lab}: the model was fitted without --lab-delay.")
        elif lab:
            note(f"Did not read {lab}: predictions need no references.")
        lab, targets = None, []
    if series:
        plant = later_plant(series, model.task, table, match, lab, targets)

    def columns(cells: Cells, short: NDArray) -> list[tuple[str, NDArray]]:
        marks = [("short_history", short.astype(int))] if series and series.looks_back else []
        return table_columns(model, cells, asked) + marks

    def answer(cells: Cells, kept: list[NDArray], short: NDArray) -> tuple[str, NDArray, NDArray]:
        found = kept + [column for _, column in columns(cells, short)]
        safe = (c.tolist() if c.dtype.kind in "biuf" else map(as_text, c) for c in found)
        return as_csv(zip(*safe, strict=True)), short, model.count_unfamiliar(cells)[1]

    names = [name for name, _ in columns(Cells.of_gaps(model.encoder.schema, 0), np.zeros(0))]
    rows, lacking, blamed = 0, 0, np.zeros(len(model.names), dtype=int)
    with _output(out) as write, ConsoleProgress().task("Predicting") as watch:
        write(_header(keep, names))
        blocks = _blocks(table, match, keep, plant)
        for text, short, counts in predicting.predict(model, blocks, answer):
            write(text)
            rows, lacking, blamed = rows + len(short), lacking + int(short.sum()), blamed + counts
            if watch:
                watch(len(short))
    if asked.threshold is not None and model.task.positive_class is not None:
        note(f"The threshold is on the chance of {model.task.positive_class!r}.")
    note(*(plant.notes if plant else table.notes))
    note_short(model, lacking, " Those have short_history 1.")
    if blamed.any():
        line = unfamiliar_line(unfamiliar(model, rows, blamed))
        note(f"{line}{'' if asked.check else ' Pass --check to see which.'}")


def _blocks(
    table: TypedTable, match: Match, keep: list[str], plant: Plant | None
) -> Iterator[tuple]:
    """Yield some rows' cells, their columns to copy through, and which of them lack history."""
    if plant and not keep:
        yield from ((cells, [], short) for cells, short in plant.blocks())
        return
    start = 0
    for block in table.blocks({} if plant else match.kinds, keep):
        kept, count = [block.verbatim[name] for name in keep], len(block.lines)
        if plant is None:
            yield match.cells(block), kept, np.zeros(count, dtype=bool)
            continue
        for rows in split(count, plant.block_rows):
            cells, short = plant.cells(slice(start + rows.start, start + rows.stop))
            yield cells, [column[rows] for column in kept], short
        start += count


def _header(keep: list[str], names: list[str]) -> str:
    """Name no two columns alike, though the target may be called "base" or "novelty"."""
    keys, taken = set(map(name_key, names)), set[str]()
    names = [distinct(name, taken) for name in names]
    kept = [distinct(f"{name}_input" if name_key(name) in keys else name, taken) for name in keep]
    return as_csv([map(as_text, kept + names)])


@contextmanager
def _output(out: Path | None) -> Iterator[Callable[[str], object]]:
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
