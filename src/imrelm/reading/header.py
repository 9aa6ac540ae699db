"""Finds a table's data among what people add: titles and units above it, and totals below.

A last row is skipped only if its words say that it is not data. One that only might be a summary
is read, with a warning that names its line.
"""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from statistics import median_high
from string import digits
from typing import Any, NamedTuple

from imrelm.data.spelling import name_key
from imrelm.errors import InputError
from imrelm.reading.notation import is_value, kind_of, readings
from imrelm.reading.table import NoRowsError, as_cell, check_width, checked_names, spell
from imrelm.reading.typed import TypedTable

HEAD_ROWS = 100  # The header must be among this many first rows that are not empty.
INDEX_NAME = "unnamed index"
_SAMPLE_ROWS = 8  # Rows that show what a column holds.
_MOST_CAPTIONS = 3  # Rows of units under a header. More could hide damaged rows of data.
# What a plant historian writes in place of a reading. Like "<LOD", these are data and not units.
_STATUSES = {"bad", "bad input", "calc failed", "comm fail", "error", "i/o timeout", "no data"}
_STATUSES |= {"not connect", "offline", "pt created", "scan off", "shutdown", "timeout"}
TAIL_ROWS = 30  # Totals and footnotes must be among this many last rows that are not empty.
_SUMMARY = re.compile(
    r"((?P<total>(grand |sub-?)?totals?|sum|summe|gesamt|totale|std\W* ?dev|standard deviation)"
    r"|mean|average|avg|median|count|std?\W* ?(dev)?|(?P<extreme>(min|max)(imum)?))\W*"
)
_NOTE = re.compile(r"[#*`]|\(?[\d,]+ (rows?|records?)\b")
_MOST_SUMMED = 20  # Columns that are added up. A spectrum has hundreds, and every pass asks again.


class Row(NamedTuple):
    line: int
    cells: Sequence[Any]
    span: int = 1  # Its lines, since a quoted cell may have several.

    def texts(self) -> list[str]:
        return [spell(as_cell(cell)).strip() for cell in self.cells]


class Header(NamedTuple):
    positions: dict[str, int]  # Where each column is in a row.
    width: int
    first_line: int  # Where the data starts.


def find_header(table: TypedTable, head: Sequence[Row], expected: Sequence[str]) -> Header:
    """Find the header and the first row of data in a table's first rows."""
    if not head:
        raise NoRowsError(f"There is nothing in {table.name}: it is empty.")
    check_width(table.name, max(len(row.cells) for row in head))
    rows = [row.texts() for row in head]
    if not table.options.header:
        width = len(rows[0])
        return Header({str(i + 1): i for i in range(width)}, width, head[0].line)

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
    for _ in range(_count_captions(table, body)):
        at += 1
        table.note(f"Skipped line {head[at].line} of {table.name}, which holds units or captions.")
    used = [i for i, label in enumerate(header) if label or any(_cells_at(body, i))]
    labels = [header[i] or (f"unnamed {i + 1}" if i else INDEX_NAME) for i in used]
    positions = dict(zip(checked_names(table.name, labels), used, strict=True))
    return Header(positions, len(header), head[at + 1].line)


def _cells_at(rows: Sequence[Sequence[str]], i: int) -> list[str]:
    return [row[i] for row in rows if i < len(row)]


def _holds_values(table: TypedTable, rows: Sequence[Sequence[str]], i: int) -> bool:
    filled = [text for text in _cells_at(rows, i) if not table.is_gap(text)]
    return bool(filled) and all(map(is_value, filled))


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
        if found == 1 and i > first_full and any(map(is_value, row)):
            continue
        if found and filled[i] >= min(usual, 2):
            scores[i] = found, filled[i]
        if found == len(keys) and filled[i] >= usual:
            break
    if scores:
        return max(scores, key=scores.__getitem__)
    wide = next(i for i, count in enumerate(filled) if count > usual / 2)
    # A full row of words below a partly filled one: the first names groups, the second columns.
    return wide if any(map(is_value, rows[first_full])) else first_full


def _is_data(table: TypedTable, header: list[str], body: list[list[str]], keys: set[str]) -> bool:
    """Tell a row of data from names, which may be numbers too: wavelengths, years, 0 1 2."""
    values = [text for text in header if is_value(text)]
    if not values or len(keys.intersection(map(name_key, header))) > max(1, len(keys) / 2):
        return False
    for i, text in enumerate(header):
        is_word = not (is_value(text) or table.is_gap(text) or text in _cells_at(body, i))
        if is_word and (name_key(text) in keys or _holds_values(table, body[:_SAMPLE_ROWS], i)):
            return False
    numbers = [min(readings(text, kind_of(text)).values()) for text in values]
    steps = [b - a for a, b in pairwise(numbers)]
    ordered = len(steps) >= _SAMPLE_ROWS and (min(steps) > 0 or max(steps) < 0)
    return not (ordered or values == [str(i) for i in range(max(2, len(values)))])


def _count_captions(table: TypedTable, body: list[list[str]]) -> int:
    """Count the rows of units or descriptions between the header and the data."""
    for count in range(_MOST_CAPTIONS, 0, -1):
        rows, below = body[:count], body[count : count + _SAMPLE_ROWS]
        units = [_units(table, row, below) for row in rows]
        # One bare word above numbers may as well be a damaged cell, and is refused as one later.
        sure = any(len(row) > 1 or any(unit[0] in "[(" for unit in row) for row in units)
        if sure and all(units) and len(set(map(tuple, rows))) == count:
            return count
    return 0


def _units(table: TypedTable, row: list[str], below: list[list[str]]) -> list[str]:
    """Return the words that a row has above numbers or dates, unless the row may be data."""
    if any(name_key(text) in _STATUSES or text.startswith(("<", ">")) for text in row):
        return []
    # A ratio has the unit 1.
    filled = {i: text for i, text in enumerate(row) if not (table.is_gap(text) or text == "1")}
    if any(is_value(text) or text in _cells_at(below, i) for i, text in filled.items()):
        return []
    units = [text for i, text in filled.items() if _holds_values(table, below, i)]
    # A model's categories show data, whether or not the rows below happen to repeat them.
    labels, keys = table.options.labels or frozenset[str](), set(map(name_key, units))
    others = set(map(name_key, filled.values())) - keys
    return [] if keys <= labels or others & labels else units


def without_footer(table: TypedTable, rows: list[Row]) -> list[Row]:
    """Drop the totals and the footnotes from the end of a table's last rows."""
    tail, labels = rows[-TAIL_ROWS:], table.options.labels
    end, texts, suspects = len(tail), [row.texts() for row in tail], list[int]()
    blanks = [below.line - row.line - row.span for row, below in pairwise(tail)]
    spacing = min(blanks) if len(blanks) > 2 else 0  # Some files leave a line after each row.
    for i in range(len(tail) - 1, 0, -1):
        row, above = texts[i], texts[:i]
        words = [j for j, text in enumerate(row) if not (table.is_gap(text) or is_value(text))]
        if not words and _may_be_sums(table, row, above):
            suspects.append(i)
        if len(words) != 1 or (word := name_key(row[words[0]])) in (labels or ()):
            break
        column = set(map(name_key, _cells_at(above, words[0])))
        if sum(map(bool, row)) == 1 < len(table.names):
            if blanks[i - 1] > spacing or _NOTE.match(word):  # Set apart from the data.
                end = i
        elif not (summary := _SUMMARY.fullmatch(word)):
            # A label in any language may mark sums, but not one that is only numbered on.
            is_new = word.strip(digits) not in {text.strip(digits) for text in column}
            if is_new and _may_be_sums(table, row, above):
                suspects.append(i)
            break
        elif labels is None and word in column:
            continue  # A category, such as the rating "Average".
        elif summary["total"] or _holds_values(table, above, words[0]):
            end = i
        elif labels is None:
            # A column that is empty, or names each row, holds no categories. But Max is a name.
            if i >= _SAMPLE_ROWS and len(column - {""}) in (0, i) and not summary["extreme"]:
                end = i
            suspects.append(i)
    if suspects and (first := suspects[-1]) < end:
        table.warn_once(
            f"Read line {tail[first].line} of {table.name} as data, but it may sum up the rows "
            "above it. If so, remove it and any such lines below it.",
            "total row",
        )
    if end < len(tail):
        shown = next(filter(None, texts[end]), "")[:40]
        table.note(
            f"Skipped the totals or notes from line {tail[end].line} of {table.name} ({shown!r})."
        )
    return rows[: len(rows) - len(tail) + end]


def _may_be_sums(table: TypedTable, row: list[str], above: list[list[str]]) -> bool:
    """Tell whether most numbers in a row are at least the sums of those above them."""

    def sizes(texts: list[str]) -> list[float]:
        options = (readings(text, "number") for text in texts if not table.is_gap(text))
        return [abs(max(option.values())) for option in options if option]

    filled = islice((i for i, text in enumerate(row) if sizes([text])), _MOST_SUMMED)
    pairs = ((sizes([row[i]])[0], sizes(_cells_at(above, i))) for i in filled)
    # The 0.999 allows for cells that were rounded after they were added up.
    sums = [total >= 0.999 * sum(parts) > 2 * max(parts) for total, parts in pairs if parts]
    return sum(sums) > len(sums) / 2 and (sum(sums) > 1 or len(above) >= _SAMPLE_ROWS)
