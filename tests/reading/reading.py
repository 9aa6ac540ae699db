"""Writing small files, and reading a table whole."""

import numpy as np
import openpyxl

from imrelm.reading.files import open_table
from imrelm.reading.options import ReadOptions


def read(table, kinds=None):
    """Return each column as a list, with None for a gap."""
    kinds = kinds or table.kinds(table.names)
    blocks = list(table.blocks(kinds))
    assert all(len(block.lines) for block in blocks)
    columns = {name: np.concatenate([block.columns[name] for block in blocks]) for name in kinds}
    return {name: [x if x == x else None for x in c.tolist()] for name, c in columns.items()}


def lines(table):
    return [line for block in table.blocks({}, table.names[:1]) for line in block.lines.tolist()]


def open_text(folder, content, expected=(), **options):
    path = folder / "data.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_table(str(path), ReadOptions(**options), expected)


def write_book(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return str(path)
