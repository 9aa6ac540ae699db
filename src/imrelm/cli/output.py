"""Results go to standard output and notes to standard error. Users' text stays text in both."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

# A terminal would obey these.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}


def printable(text: str) -> str:
    return text.translate(_CONTROLS)


def show(text: str = "") -> None:
    print(printable(text))


def note(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def show_json(result: dict[str, Any]) -> None:
    # JSON has no NaN or infinity, so they are read back as null.
    finite = json.loads(json.dumps(result), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Lay out rows under a header, with numbers to the right."""
    body = [list(row) for row in rows]
    cells = [[_cell(value) for value in row] for row in (header, *body)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = ["<" if isinstance(value, str) else ">" for value in (body[0] if body else header)]
    return "\n".join(
        "  ".join(f"{c:{s}{w}}" for c, s, w in zip(row, aligns, widths, strict=True)).rstrip()
        for row in cells
    )


def _cell(value: Any) -> str:
    text = f"{value:.5g}" if isinstance(value, float) else str(value)
    return printable(text.replace("\n", " "))
