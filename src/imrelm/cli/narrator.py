"""Tells the user how a table was understood, before the long part of a fit."""

from imrelm.cli.notes import note_reading
from imrelm.cli.output import note
from imrelm.errors import listing
from imrelm.features.encoder import Encoder
from imrelm.model.description import describe_columns
from imrelm.model.task import Task
from imrelm.sources.files import FileSource
from imrelm.sources.series import SeriesSource
from imrelm.training.progress import ConsoleProgress


class Narrator(ConsoleProgress):
    def __init__(self, source: FileSource | SeriesSource, why: str) -> None:
        self.source, self.why = source, why

    def understood(self, rows: int, encoder: Encoder, task: Task) -> None:
        note(f"Learning from {rows:,} rows of {self.source.name}.")
        note_reading(self.source)
        alike: dict[str, list[str]] = {}
        series = self.source.plant.series if isinstance(self.source, SeriesSource) else None
        for column in describe_columns(encoder, series):
            use = ", ".join(filter(None, (column["kind"], column["detail"])))
            alike.setdefault(use, []).append(column["name"])
        for use, names in alike.items():
            note(f"  {use}: {listing(names, most=8 if len(names) > 40 else 40)}")
        if encoder.spectrum:
            note(f"Spectrum: {encoder.spectrum}.")
        note(f"Task: {task.name} of {listing(task.names)}, since {self.why}.")
        if task.labels is not None:
            note(f"  {task.width} classes: {listing([str(label) for label in task.labels])}")
