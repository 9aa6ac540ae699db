"""Results go to standard output and notes to standard error. Users' text stays text in both."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from imrelm.errors import writing
from imrelm.report.text import as_json, printable, table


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
