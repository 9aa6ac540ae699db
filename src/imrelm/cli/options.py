"""The arguments and flags that several commands share."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from imrelm.errors import InputError
from imrelm.reading.options import WORKBOOK_SUFFIXES, ReadOptions, TableLayout

_DATA_HELP = (
    "A CSV, Parquet, xlsx, ARFF or LIBSVM file, a scan, a folder, - for stdin, or demo:digits."
)
_TABLE_SUFFIXES = {".csv", ".tsv", ".gz", ".parquet", ".pq", ".arff", ".libsvm", *WORKBOOK_SUFFIXES}

Command = Callable[..., None]
Data = Annotated[str, Argument(metavar="DATA", help=_DATA_HELP)]
OptionalData = Annotated[str | None, Argument(metavar="[DATA]", help=_DATA_HELP)]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Weight = Annotated[str | None, Option(metavar="COL", help="The column of row weights.")]
Lab = Annotated[str | None, Option(metavar="FILE", help="The targets, joined by time or name.")]


def columns_option(text: str) -> Any:
    return Option(metavar="COL", help=f"{text} Repeat it for more.")


OtherTargets = Annotated[list[str] | None, columns_option("The target, if its name differs here.")]


def _read_options(
    sep: Annotated[
        str | None, Option(help="The separator: a character, tab or whitespace.")
    ] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None,
    no_header: Annotated[
        bool, Option("--no-header", help="There is no header. Columns are 1, 2 and so on.")
    ] = False,
    sheet: Annotated[str | None, Option(help="The workbook's sheet, by name or number.")] = None,
    na: Annotated[list[str] | None, Option(help="Another text that marks a gap.")] = None,
    encoding: Annotated[str | None, Option(help="The text encoding. [default: utf-8]")] = None,
    dates: Annotated[str | None, Option(help="The order in dates: dmy, mdy or ymd.")] = None,
    transposed: Annotated[bool, Option("--transposed", help="Each sample is a column.")] = False,
    on: Annotated[
        str | None, Option(metavar="COL", help="The samples' names, by which --lab is joined.")
    ] = None,
) -> ReadOptions:
    gaps, layout = tuple(na or ()), TableLayout(on=on, transposed=transposed)
    return ReadOptions(sep, decimal, not no_header, sheet, gaps, encoding, dates, layout=layout)


def expands(name: str, bundle: Callable[..., Any]) -> Callable[[Command], Command]:
    """Replace a command's parameter `name` with the flags that `bundle` makes it from."""
    flags = inspect.signature(bundle).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**given: Any) -> None:
            value = bundle(**{flag: given.pop(flag) for flag in flags})
            command(**given, **{name: value})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != name]
        wrapper.__signature__ = inspect.Signature([*own, *flags.values()])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in (*own, *flags.values())}
        return wrapper

    return decorate


reads_tables = expands("reading", _read_options)


def check_output(out: Path, suffix: str, *inputs: str | Path | None) -> None:
    """Before any work, refuse an output that cannot be written, is misnamed or is an input."""
    from imrelm.storage.atomic import check_writable

    target = check_writable(out)
    files = (file for name in inputs if name is not None for file in _files_read(name))
    if target.exists() and any(os.path.samestat(file, target.stat()) for file in files):
        raise InputError(f"Writing {out} would replace an input. Give another name.")
    if out.suffix.lower() in {*_TABLE_SUFFIXES, ".imrelm"} - {suffix}:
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
