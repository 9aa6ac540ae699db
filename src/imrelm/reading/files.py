"""Opening a file, a folder or standard input as a table."""

import shutil
import sys
import weakref
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np

from imrelm.errors import InputError, listing, writing_temporary
from imrelm.reading.datasets import ArffTable, DemoTable, LibsvmTable, is_arff, is_libsvm
from imrelm.reading.delimited import DelimitedTable
from imrelm.reading.layouts import check_not_transposed, flattened, transposed
from imrelm.reading.options import ReadOptions
from imrelm.reading.scans import ScanTable, refuse_other_scans, scan_format
from imrelm.reading.table import Chunk, NoRowsError
from imrelm.reading.text import TextFile, zip_members
from imrelm.reading.typed import TypedTable

_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_KINDS = (".csv", ".tsv", ".parquet", ".pq", ".arff", ".libsvm", ".svm")
_SUFFIXES = tuple(kind + packing for kind in _KINDS for packing in ("", ".gz", ".bz2", ".xz"))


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


def entries(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Yield what a folder and its `key=value` subfolders hold, and whether each is read."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")):  # Markers and checksums of the tool that wrote it.
            continue
        if path.is_dir() and "=" in path.name:
            yield from entries(path)
        else:
            yield path, path.is_file() and path.name.lower().endswith(_SUFFIXES)


class FolderTable(TypedTable):
    def __init__(self, files: Mapping[Path, TypedTable], folder: Path, options: ReadOptions):
        super().__init__(str(folder), options)
        self._parts = [(part, _partition(path, folder, part)) for path, part in files.items()]
        first, keys = self._parts[0]
        self.sep, self.nested, self.targets = first.sep, first.nested, first.targets
        self.names, self.samples = (*first.names, *keys), first.samples
        if self.targets:  # In LIBSVM, each file may leave out other features.
            features = {name for part in files.values() for name in part.names[:-1]}
            self.complete(sorted(features, key=int), named=True)
        for part, own in self._parts:
            if own.keys() != keys.keys():
                raise InputError(
                    f"{part.name} and {first.name} are not in subfolders with the same keys. "
                    "Move one of them, or give a single subfolder."
                )
            for one, other in (part, first), (first, part):
                one.expect(other.names)
                for name in other.names:
                    one.find(name)
            self.notes += [note for note in part.notes if note not in self.notes]
            self.usual_mark = self.usual_mark and part.usual_mark
            self.trained = {k: v for k, v in self.trained.items() if k in part.trained}
            part.notes, part.conventions = self.notes, self.conventions
        for name in first.names:
            kinds = {part.stated_kind(part.find(name)) for part in files.values()}
            if len(kinds) == 1 and (kind := kinds.pop()):
                self.stated[name] = kind

    def complete(self, names: Sequence[str], named: bool) -> None:
        for part, _ in self._parts:
            part.complete(names, named)
        self.names = (*self._parts[0][0].names, *self._parts[0][1])

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        for part, keys in self._parts:
            own = {name: part.find(name) for name in names if name not in keys}
            wanted = list(own.values()) or part.names[:1]
            for chunk in part.chunks(wanted, {own[name] for name in exact if name in own}):
                columns = {name: chunk.columns[own[name]] for name in own}
                for name in keys.keys() & set(names):
                    columns[name] = np.full(len(chunk.lines), keys[name], dtype=object)
                yield Chunk(columns, chunk.lines, chunk.origin, [*map(self.find, chunk.zoned)])
        # A decimal comma in one file would turn another's 1.250 into thousands.
        mixed = {",", ";"} <= {part.sep for part, _ in self._parts}
        if mixed and self.conventions.get("number") == "," and not self.options.decimal:
            raise InputError(
                f"Some files in {self.name} have commas between cells, and others semicolons and "
                "decimal commas. Write them all one way, or if all have decimal commas, pass "
                '--decimal ",".'
            )


def _partition(path: Path, folder: Path, table: TypedTable) -> dict[str, str]:
    """Return the columns that are only in the names of a file's subfolders."""
    steps = (step.partition("=") for step in path.relative_to(folder).parts[:-1])
    keys = {unquote(key): unquote(value) for key, _, value in steps if key not in table.names}
    return {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in keys.items()}
