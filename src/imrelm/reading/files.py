"""Opening a file, a folder or standard input as a table."""

import shutil
import sys
import weakref
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

from imrelm.errors import InputError
from imrelm.reading.columns import NoRowsError
from imrelm.reading.delimited import DelimitedTable
from imrelm.reading.demo import DemoTable
from imrelm.reading.folder import FolderTable
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Table
from imrelm.reading.typed import TypedTable

_FOLDER_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")


def open_table(path: str, options: ReadOptions, expected: Sequence[str] = ()) -> Table:
    """Open `path`, or standard input for "-". The `expected` names show where the header is."""
    location, name = Path(path), str(path)
    if name.startswith("demo:"):
        return DemoTable(name)
    try:
        if name == "-":
            return _open_stream(sys.stdin.buffer, "standard input", options, expected)
        if location.is_dir():
            return _open_folder(location, options, expected)
        if location.is_file():
            return _open_file(location, name, options, expected)
        with location.open("rb") as pipe:
            return _open_stream(pipe, name, options, expected)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None


def _open_file(path: Path, name: str, options: ReadOptions, expected: Sequence[str]) -> TypedTable:
    with path.open("rb") as file:
        signature = file.read(5)  # A stream has no suffix to go by.
    # These two readers import their libraries, which a CSV file should not wait for.
    if signature.startswith(b"PAR1") and not signature[4:].decode("latin-1").isprintable():
        from imrelm.reading.parquet import ParquetTable

        return ParquetTable(path, name, options)
    if signature.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from imrelm.reading.workbook import WorkbookTable

        return WorkbookTable(path, name, options, expected)
    return DelimitedTable(path, name, options, expected, zipped=signature.startswith(b"\x1f\x8b"))


def _open_folder(folder: Path, options: ReadOptions, expected: Sequence[str]) -> TypedTable:
    parts, notes = [], []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")):  # Markers and checksums of the tool that wrote it.
            continue
        if not (path.is_file() and path.name.lower().endswith(_FOLDER_SUFFIXES)):
            notes.append(f"Skipped {path}, which is not a CSV or Parquet file.")
            continue
        try:
            parts.append(_open_file(path, str(path), options, expected))
        except NoRowsError:
            notes.append(f"Skipped {path}, which has no rows.")
    if not parts:
        raise InputError(f"The folder {folder} holds no CSV or Parquet file with rows.")
    table = FolderTable(parts, str(folder), options)
    table.notes += notes
    return table


def _open_stream(
    stream: BinaryIO, name: str, options: ReadOptions, expected: Sequence[str]
) -> TypedTable:
    """Copy what can be read only once to a file, which lasts as long as the table."""
    path = Path(mkdtemp(prefix="imrelm-"), "input")
    try:
        with path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        table = _open_file(path, name, options, expected)
    except BaseException:
        shutil.rmtree(path.parent)
        raise
    weakref.finalize(table, shutil.rmtree, path.parent, ignore_errors=True)
    return table
