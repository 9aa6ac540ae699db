"""Tells the user how a table was understood, before the long part of a fit."""

from typing import Any

from imrelm.cli.output import note
from imrelm.data.encoder import Encoder
from imrelm.errors import listing
from imrelm.report.description import describe_columns
from imrelm.series.source import SeriesSource
from imrelm.sources.files import FileSource
from imrelm.spectra.treatments import spectrum_of
from imrelm.tasks.task import Task
from imrelm.training.progress import ConsoleProgress


class Narrator(ConsoleProgress):
    def __init__(self, source: FileSource | SeriesSource, why: str, series: Any = None) -> None:
        self.source, self.why, self.series = source, why, series

    def lagged(self, series: Any) -> None:
        self.series = series

    def left_out(self, reasons: dict[str, str]) -> None:
        """They were listed with the other columns."""

    def understood(self, rows: int, encoder: Encoder, task: Task) -> None:
        note(f"Learning from {rows:,} rows of {self.source.name}.")
        note(*self.source.notes)
        alike: dict[str, list[str]] = {}
        for column in describe_columns(encoder, self.series):
            use = ", ".join(filter(None, (column["kind"], column["detail"])))
            alike.setdefault(use, []).append(column["name"])
        for use, names in alike.items():
            note(f"  {use}: {listing(names, most=8 if len(names) > 40 else 40)}")
        if spectrum_of(encoder):
            note(f"Spectrum: {spectrum_of(encoder)}.")
        note(f"Task: {task.name} of {listing(task.names)}, since {self.why}.")
        if task.labels is not None:
            note(f"  {task.width} classes: {listing([str(label) for label in task.labels])}")
