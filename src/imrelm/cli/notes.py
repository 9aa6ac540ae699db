"""Notes on how a table was read, and on what it holds."""

from imrelm.cli.output import note
from imrelm.errors import counted
from imrelm.model.model import Model
from imrelm.series.description import history_line
from imrelm.series.source import SeriesSource
from imrelm.sources.files import FileSource


def note_reading(source: FileSource | SeriesSource) -> None:
    for text in source.notes:
        note(text)


def note_short(model: Model, count: int, more: str = "") -> None:
    if count and model.series:
        needs = history_line(model.series)
        note(f"Too little history for {counted(count, 'row')}: the model reads {needs}.{more}")
