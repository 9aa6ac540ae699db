"""Notes on how a table was read, and on what it holds."""

from numpy.typing import NDArray

from imrelm.cli.output import note
from imrelm.errors import counted
from imrelm.model.model import Model
from imrelm.sources.files import FileSource


def note_reading(source: FileSource) -> None:
    for text in source.table.notes:
        note(text)
    if source.unlabelled:
        rows = counted(source.unlabelled, "row")
        note(f"Left out {rows} of {source.table.name} for lack of a target.")


def note_strange(model: Model, counts: NDArray) -> None:
    """Warn of the inputs that `Encoder.count_strange` counted."""
    schema, unused = model.encoder.schema, model.encoder.unused
    for numeric, what in (True, "far outside the training range"), (False, "not seen in training"):
        found = [
            f"{name!r} ({count:,} of the rows)"
            for name, kind, count in zip(schema.names, schema.kinds, counts.tolist(), strict=True)
            if count and name not in unused and (kind != "category") == numeric
        ]
        if found:
            more = f" and {len(found) - 8} more columns" if len(found) > 8 else ""
            note(f"Warning: values {what} in {', '.join(found[:8])}{more}.")
