"""The arguments and flags that several commands share."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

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


@dataclass(frozen=True)
class Training:
    """The flags that say what to learn from a table, and how its rows depend on each other."""

    target: Annotated[list[str] | None, columns_option("The column to predict.")] = None
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(help="Overrides what the target suggests."),
    ] = None
    drop: Annotated[list[str] | None, columns_option("Leave this column out.")] = None
    categorical: Annotated[list[str] | None, columns_option("Read this as categories.")] = None
    weight: Weight = None
    spectra: Annotated[
        str | None, Option(metavar="auto|FIRST:LAST", help="Treat these columns as a spectrum.")
    ] = None
    group: Annotated[
        str | None, Option(metavar="COL", help="Keep folds and lags to whole groups.")
    ] = None
    ordered: Annotated[bool, Option("--ordered", help="The rows are in time order.")] = False
    time: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Sort and validate by this. Give it twice for date and clock."),
    ] = None
    long: Annotated[
        tuple[str, str] | None,
        Option(metavar="TAG VALUE", help="There is a row for each tag, in these columns."),
    ] = None
    hold: Annotated[list[str] | None, columns_option("Fill gaps with its last value.")] = None
    lags: Annotated[
        str | None, Option(metavar="auto|N", help="Add each input's past, back to N steps.")
    ] = None
    lab: Lab = None
    lab_delay: Annotated[
        str | None, Option(metavar="2h|N", help="Use earlier results, which arrive this late.")
    ] = None
    seed: Annotated[int, Option(help="Controls the random weights and the subsample.")] = 0

    @property
    def is_series(self) -> bool:
        return bool(self.time or self.hold) or (self.lags, self.lab_delay) != (None, None)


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


def _expands(name: str, bundle: Callable[..., Any]) -> Callable[[Command], Command]:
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


reads_tables, trains = _expands("reading", _read_options), _expands("training", Training)


def number(text: Any, kind: type) -> Any:
    """Convert the text if it is a number. Whoever takes it says what is wrong with any other."""
    try:
        return kind(text) if isinstance(text, str) else text
    except ValueError:
        return text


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
