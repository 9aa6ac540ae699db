"""Notes on how a table was read, and on what it holds."""

from numpy.typing import NDArray

from imrelm.cli.output import note
from imrelm.errors import counted
from imrelm.features.review import warn_strange
from imrelm.model.delays import history_line
from imrelm.model.model import Model
from imrelm.sources.files import FileSource
from imrelm.sources.series import SeriesSource


def note_reading(source: FileSource | SeriesSource) -> None:
    for text in source.notes:
        note(text)


def note_short(model: Model, count: int, more: str = "") -> None:
    if count and model.series:
        needs = history_line(model.series)
        note(f"Too little history for {counted(count, 'row')}: the model reads {needs}.{more}")


def note_strange(model: Model, counts: NDArray) -> None:
    warn_strange(model.encoder, counts)
