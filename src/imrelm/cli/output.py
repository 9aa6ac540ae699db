"""Results go to standard output or a file, and notes to standard error. Users' text stays text."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from imrelm.errors import InputError, writing
from imrelm.report.text import as_json, printable, table

_TABLE_SUFFIXES = {".csv", ".tsv", ".gz", ".parquet", ".pq", ".arff", ".libsvm"}


def show(text: str) -> None:
    _print(printable(text))


def show_table(header: list[str], rows: Iterable[Sequence[Any]], left: int | None = None) -> None:
    """Show a table below a blank line."""
    show("\n" + table(header, rows, left))


def note(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def show_json(result: dict[str, Any]) -> None:
    _print(as_json(result))


def _print(text: str) -> None:
    with writing("the standard output"):
        print(text, flush=True)


def distinct(name: str, taken: set[str]) -> str:
    """Return a name for a column or a key that is not yet `taken`, and take it."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def check_output(out: Path, suffix: str, *inputs: str | Path | None) -> None:
    """Before any work, refuse an output that cannot be written, is misnamed or is an input."""
    from imrelm.reading.options import WORKBOOK_SUFFIXES
    from imrelm.storage.atomic import check_writable

    target = check_writable(out)
    files = (file for name in inputs if name is not None for file in _files_read(name))
    if target.exists() and any(os.path.samestat(file, target.stat()) for file in files):
        raise InputError(f"Writing {out} would replace an input. Give another name.")
    if out.suffix.lower() in {*_TABLE_SUFFIXES, *WORKBOOK_SUFFIXES, ".imrelm"} - {suffix}:
        raise InputError(f"{out} would not be a {out.suffix} file. End its name in {suffix}.")


def _files_read(name: str | Path) -> Iterator[os.stat_result]:
    """Yield the files behind an input, whatever names or links lead to them."""
    from imrelm.reading.files import entries
    from imrelm.reading.scans import scan_format

    with suppress(OSError):  # Reading will say what is wrong.
        if name == "-":
            yield os.fstat(sys.stdin.fileno())
        elif Path(name).is_dir():
            yield from (p.stat() for p, is_read in entries(Path(name)) if is_read or scan_format(p))
        else:
            yield Path(name).stat()
