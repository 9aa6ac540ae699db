"""Finding the data among the titles, units, totals and footnotes that people put around it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high
from typing import Any, NamedTuple

from imrelm.errors import InputError
from imrelm.tables.columns import NoRowsError, as_cell, spell
from imrelm.tables.notation import kind_of, readings
from imrelm.tables.table import check_width, checked_names, name_key
from imrelm.tables.typed import TypedTable

HEAD_ROWS = 100  # The header must be among this many first rows that are not empty.
TAIL_ROWS = 30  # Totals and footnotes must be among this many last ones.
INDEX_NAME = "unnamed index"
_SAMPLE = 8  # Rows that show what a column holds.
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|totale|mean|average|avg)\W*")


class Row(NamedTuple):
    line: int
    cells: Sequence[Any]

    def texts(self) -> list[str]:
        return [spell(as_cell(cell)).strip() for cell in self.cells]


@dataclass(frozen=True)
class Layout:
    positions: dict[str, int]  # Where each column is in a row.
    width: int
    first_line: int  # Where the data starts.


def find_layout(table: TypedTable, head: Sequence[Row], expected: Sequence[str]) -> Layout:
    """Find the header and the first row of data in a table's first rows."""
    if not head:
        raise NoRowsError(f"There is nothing in {table.name}: it is empty.")
    check_width(table.name, max(len(row.cells) for row in head))
    rows = [row.texts() for row in head]
    if not table.options.header:
        width = len(rows[0])
        return Layout({str(i + 1): i for i in range(width)}, width, head[0].line)

    keys = set(map(name_key, expected))
    at = _header_index(rows, keys)
    header, body = rows[at], rows[at + 1 :]
    if _is_data(table, header, body, keys):
        raise InputError(
            f"In {table.name}, line {head[at].line} holds data where the column names should be. "
            "Pass --no-header, and give columns by their number, from 1."
        )
    if not body:
        raise NoRowsError(f"There is a header but no rows in {table.name}.")
    if at:
        table.note(f"Skipped what is above the header on line {head[at].line} of {table.name}.")
    if _is_units(table, body[0], body[1 : 1 + _SAMPLE]):
        at += 1
        table.note(f"Skipped line {head[at].line} of {table.name}, which holds units.")
    used = [i for i, label in enumerate(header) if label or any(_column(body, i))]
    labels = [header[i] or (f"unnamed {i + 1}" if i else INDEX_NAME) for i in used]
    positions = dict(zip(checked_names(table.name, labels), used, strict=True))
    return Layout(positions, len(header), head[at + 1].line)


def _column(rows: Sequence[Sequence[str]], i: int) -> list[str]:
    return [row[i] for row in rows if i < len(row)]


def _is_value(text: str) -> bool:
    return kind_of(text) != "category"


def _holds_values(table: TypedTable, rows: Sequence[Sequence[str]], i: int) -> bool:
    filled = [text for text in _column(rows, i) if not table.is_gap(text)]
    return bool(filled) and all(map(_is_value, filled))


def _header_index(rows: list[list[str]], keys: set[str]) -> int:
    """Pick the row with the most expected names, or else the first that is about full."""
    # An index column has no name, and must not count against its header.
    filled = [sum(map(bool, row)) + (not row[0] and all(row[1:])) for row in rows]
    usual = median_high(filled[len(rows) // 2 :])
    first_full = next(i for i, count in enumerate(filled) if count >= usual)
    scores = {}
    for i, row in enumerate(rows):
        found = len(keys.intersection(map(name_key, row))) if keys else 0
        # A class given as the target by mistake must not make a header of a row of data.
        if found == 1 and i > first_full and any(map(_is_value, row)):
            continue
        if found and filled[i] >= min(usual, 2):
            scores[i] = found, filled[i]
        if found == len(keys) and filled[i] >= usual:
            break
    if scores:
        return max(scores, key=scores.__getitem__)
    wide = next(i for i, count in enumerate(filled) if count > usual / 2)
    # A full row of words below a partly filled one: the first names groups, the second columns.
    return wide if any(map(_is_value, rows[first_full])) else first_full


def _is_data(table: TypedTable, header: list[str], body: list[list[str]], keys: set[str]) -> bool:
    """Tell a row of data from names, which may be numbers too: wavelengths, years, 0 1 2."""
    values = [text for text in header if _is_value(text)]
    if not values or (len(keys) > 1 and keys <= set(map(name_key, header))):
        return False
    for i, text in enumerate(header):
        is_word = not (_is_value(text) or table.is_gap(text) or text in _column(body, i))
        if is_word and (name_key(text) in keys or _holds_values(table, body[:_SAMPLE], i)):
            return False
    numbers = [min(readings(text, kind_of(text)).values()) for text in values]
    steps = [b - a for a, b in pairwise(numbers)]
    ordered = len(steps) >= _SAMPLE and (min(steps) > 0 or max(steps) < 0)
    return not (ordered or values == [str(i) for i in range(max(2, len(values)))])


def _is_units(table: TypedTable, row: list[str], below: list[list[str]]) -> bool:
    filled = {i: text for i, text in enumerate(row) if not table.is_gap(text)}
    if any(_is_value(text) or text in _column(below, i) for i, text in filled.items()):
        return False
    units = [text for i, text in filled.items() if _holds_values(table, below, i)]
    # One bare word above numbers may as well be a stray text, and is refused as one later.
    return len(units) > 1 or any(unit[0] in "[(" for unit in units)


def without_footer(table: TypedTable, rows: list[Row]) -> list[Row]:
    """Drop the totals and the footnotes from the end of a table's last rows."""
    tail = rows[-TAIL_ROWS:]
    end = len(tail)
    for i in range(len(tail) - 1, 0, -1):
        texts = tail[i].texts()
        words = [j for j, text in enumerate(texts) if not (table.is_gap(text) or _is_value(text))]
        if len(words) != 1:
            break
        word = texts[words[0]]
        if sum(map(bool, texts)) == 1 < len(table.names):
            if tail[i].line > tail[i - 1].line + 1 or word[0] in "#*`":  # Set apart from the data.
                end = i
        elif not _SUMMARY.fullmatch(name_key(word)):
            break
        elif _is_summary(texts, words[0], [row.texts() for row in tail[:i]]):
            end = i
    if end == len(tail):
        return rows
    table.note(
        f"Skipped the totals or notes from line {tail[end].line} of {table.name} "
        f"({next(filter(None, tail[end].texts()), '')[:40]!r})."
    )
    return rows[: end - len(tail)]


def _is_summary(row: list[str], label: int, above: list[list[str]]) -> bool:
    """Tell a totals row from a row whose category happens to be "Total" or "Average"."""
    labels = set(map(name_key, _column(above, label)))
    if name_key(row[label]) in labels:
        return False
    if len(above) >= _SAMPLE and len(labels - {""}) in (0, len(above)):
        return True  # The column is empty or names each row, so it holds no categories.
    for i, text in enumerate(row):
        cells = _column(above, i)
        if not text and cells and all(cell and kind_of(cell) != "number" for cell in cells):
            return True  # What cannot be added up was left empty.
        *parts, total = (max(readings(c, "number").values(), default=0) for c in (*cells, text))
        if total >= 0.999 * sum(map(abs, parts)) > 2 * max(map(abs, parts), default=0):
            return True
    return False
