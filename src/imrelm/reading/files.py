"""Opening a file, a folder or standard input as a table."""

import shutil
import sys
import weakref
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

from imrelm.errors import InputError, listing, writing_temporary
from imrelm.reading.columns import NoRowsError
from imrelm.reading.datasets import ArffTable, DemoTable, LibsvmTable, is_arff, is_libsvm
from imrelm.reading.delimited import DelimitedTable
from imrelm.reading.folder import FolderTable, entries
from imrelm.reading.nested import flattened
from imrelm.reading.options import ReadOptions
from imrelm.reading.scans import ScanTable, refuse_other_scans, scan_format
from imrelm.reading.text import TextFile, zip_members
from imrelm.reading.transposed import check_not_transposed, transposed
from imrelm.reading.typed import TypedTable

_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}


def open_table(path: str, options: ReadOptions, expected: Sequence[str] = ()) -> TypedTable:
    """Open `path`, or standard input for "-". The `expected` names show where the header is."""
    location, name, expected = Path(path), str(path), [*expected, *options.layout.names]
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
    except zipfile.BadZipFile as error:
        raise InputError(f"Cannot read {name}: {error}.") from None


def _open_file(path: Path, name: str, options: ReadOptions, expected: Sequence[str]) -> TypedTable:
    if scan_format(path):
        return ScanTable({name: path}, name, options)
    if options.layout.transposed:
        source = _open_by_format(path, name, replace(options, header=False), ())
        if table := transposed(source, options, expected):
            return table
    table = _open_by_format(path, name, options, expected)
    check_not_transposed(table, expected)
    return table


def _open_by_format(
    path: Path, name: str, options: ReadOptions, expected: Sequence[str]
) -> TypedTable:
    with path.open("rb") as file:
        start = file.read(16)  # A stream has no suffix to go by.
    members = zip_members(path) if start.startswith(b"PK\3\4") else None
    # These two readers import their libraries, which a CSV file should not wait for.
    if start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable():
        from imrelm.reading.parquet import ParquetTable

        whole = () if options.labels is None else expected  # A model's own columns.
        return flattened(ParquetTable(path, name, options), whole)
    if start.startswith(b"\xd0\xcf\x11\xe0") or _WORKBOOK_PARTS.intersection(members or ()):
        from imrelm.reading.workbook import WorkbookTable

        return WorkbookTable(path, name, options, expected)
    if members is not None and len(members) != 1 and not any(".npy" in m for m in members[:1]):
        raise InputError(f"{name} is a zip archive of {listing(members)}. Unpack it first.")
    text = TextFile(path, name, options.encoding, start)
    if is_arff(text):
        return ArffTable(text, options)
    if not options.sep and is_libsvm(text):
        return LibsvmTable(text, options)
    return DelimitedTable(text, options, expected)


def _open_folder(folder: Path, options: ReadOptions, expected: Sequence[str]) -> TypedTable:
    files = dict(entries(folder))
    scans = {path for path in files if scan_format(path)}
    if scans and len(scans) >= sum(files.values()):
        suffixes = {path.suffix for path in scans} - {""}  # A damaged scan must not be skipped.
        scans |= {path for path in files if path.suffix in suffixes and path.is_file()}
        table: TypedTable = ScanTable({str(p): p for p in sorted(scans)}, str(folder), options)
        if others := [path.name for path in files if path not in scans]:
            table.note(f"Skipped what is not a scan in {folder}: {listing(others)}.")
        return table
    try:
        table = _open_tables(folder, files, options, expected)
    except InputError:
        refuse_other_scans(folder, [*files])
        raise
    # The one table among scans may be the lab's.
    if options.layout.on or (options.header and not any(table.has([name]) for name in expected)):
        refuse_other_scans(folder, [*files])
    return table


def _open_tables(
    folder: Path, files: dict[Path, bool], options: ReadOptions, expected: Sequence[str]
) -> TypedTable:
    parts, notes = {}, []
    for path, is_read in files.items():
        try:
            if is_read:
                parts[path] = _open_file(path, str(path), options, expected)
            else:
                why = "a subfolder not named key=value" if path.is_dir() else "of another format"
                notes.append(f"Skipped {path}, which is {why}.")
        except NoRowsError:
            notes.append(f"Skipped {path}, which has no rows.")
    if not parts:
        skipped = "".join(f" {note}" for note in notes[:3])
        raise InputError(f"The folder {folder} holds no CSV or Parquet file with rows.{skipped}")
    table = FolderTable(parts, folder, options)
    table.notes += notes
    return table


def _open_stream(
    stream: BinaryIO, name: str, options: ReadOptions, expected: Sequence[str]
) -> TypedTable:
    """Copy what can be read only once to a file, which lasts as long as the table."""
    path = Path(mkdtemp(prefix="imrelm-"), "input")
    try:
        with writing_temporary(), path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        table = _open_file(path, name, options, expected)
    except BaseException:
        shutil.rmtree(path.parent)
        raise
    weakref.finalize(table, shutil.rmtree, path.parent, ignore_errors=True)
    return table
