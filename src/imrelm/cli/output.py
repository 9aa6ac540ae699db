"""Results go to standard output and notes to standard error. Users' text stays text in both."""

import sys
from typing import Any

from imrelm.errors import writing
from imrelm.report.text import as_json, printable


def show(text: str = "") -> None:
    _print(printable(text))


def note(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def show_json(result: dict[str, Any]) -> None:
    _print(as_json(result))


def _print(text: str) -> None:
    with writing("the standard output"):
        print(text, flush=True)
