"""Tables and values as text. Users' text stays text in a terminal, a spreadsheet or LaTeX."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

# A terminal would obey these.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}
_FORMULA = re.compile(r"[\t\r]|\s*(=|@|[+-](?![\d.,' ]*([eE][+-]?\d+)?%?\Z))")
_LATEX = str.maketrans(
    {mark: rf"\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*"}  # After a line's end, they would be its options.
    | {mark: f"${mark}$" for mark in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)


def printable(text: str) -> str:
    return text.translate(_CONTROLS)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: int | None = None) -> str:
    """Lay out rows under a header. Texts go to the left, or else the first `left` columns."""
    body = [list(row) for row in rows]
    cells = [[_cell(value) for value in row] for row in (header, *body)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [
        "<" if (isinstance(value, str) if left is None else at < left) else ">"
        for at, value in enumerate(body[0] if body else header)
    ]
    return "\n".join(
        "  ".join(f"{c:{s}{w}}" for c, s, w in zip(row, aligns, widths, strict=True)).rstrip()
        for row in cells
    )


def _cell(value: Any) -> str:
    text = f"{value:.5g}" if isinstance(value, float) else str(value)
    return printable(text.replace("\n", " "))


def as_json(result: dict[str, Any]) -> str:
    # JSON has no NaN or infinity, so they are read back as null.
    return json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None), indent=2)


def as_text(cell: Any) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    text = "" if cell is None else str(cell)
    return f"'{text}" if _FORMULA.match(text) else text


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    # Before Python 3.13, a line break is quoted only if it is part of the line's ending.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    return "".join(line[:-2] + "\n" for line in lines)


def as_latex(text: str) -> str:
    return _cell(text).translate(_LATEX)
