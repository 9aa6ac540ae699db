"""Notes on how a table was read, and on what it holds."""

from numpy.typing import NDArray

from imrelm.cli.output import note
from imrelm.errors import counted
from imrelm.features.review import warn_strange
from imrelm.model.model import Model
from imrelm.sources.files import FileSource


def note_reading(source: FileSource) -> None:
    for text in source.table.notes:
        note(text)
    if source.unlabelled:
        rows = counted(source.unlabelled, "row")
        note(f"Left out {rows} of {source.table.name} for lack of a target.")


def note_strange(model: Model, counts: NDArray) -> None:
    warn_strange(model.encoder, counts)
