"""Opens a lab's sheet beside a historian's export."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from imrelm.data.cells import Dialect
from imrelm.errors import InputError
from imrelm.reading.files import open_table
from imrelm.reading.layouts import arranged
from imrelm.reading.options import WORKBOOK_SUFFIXES, ReadOptions
from imrelm.reading.typed import TypedTable


def open_lab(
    lab: str, data: str, reading: ReadOptions, targets: Sequence[str], time: str | None
) -> TypedTable:
    """A lab's sheet comes from another program, so its layout and its dates are its own."""
    dialect = Dialect(as_stored=reading.dialect.as_stored)
    own = replace(reading, sep=None, header=True, dates=None, dialect=dialect)
    expected = [*targets, *filter(None, [time])]
    if own.sheet is not None and Path(data).suffix.lower() in WORKBOOK_SUFFIXES:
        try:  # The sheet's name was given for the historian's workbook, but may serve both.
            shared = open_table(lab, own, expected).has(targets)
        except InputError:
            shared = False
        own = own if shared else replace(own, sheet=None)
    table = open_table(lab, own, expected)
    if reading.dates:  # For a sheet in which no cell shows the order.
        table.trained["date"] = reading.dates
    layout = reading.layout
    # Each result keeps its own stamp, so there are no scans.
    long = None if table.has(targets) else layout.long
    table.options = replace(table.options, layout=replace(layout, long=long, pause=0.0))
    return arranged(table, targets) if table.has(layout.time) else table
