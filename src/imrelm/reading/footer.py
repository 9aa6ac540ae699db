"""Telling the totals and notes at the end of a table from its last rows of data."""

import re
from collections.abc import Iterator
from itertools import islice

from imrelm.data.spelling import name_key
from imrelm.reading.header import SAMPLE_ROWS, Row, cells_at, holds_values, is_value
from imrelm.reading.notation import kind_of, readings
from imrelm.reading.typed import TypedTable

TAIL_ROWS = 30  # Totals and footnotes must be among this many last rows that are not empty.
_SUMMARY = re.compile(
    r"((?P<total>(grand |sub-?)?totals?|sum|summe|gesamt|totale|std\W* ?dev|standard deviation)"
    r"|mean|average|avg|median|count|std?\W* ?(dev)?|(?P<extreme>(min|max)(imum)?))\W*"
)
_NOTE = re.compile(r"[#*`]|\(?[\d,]+ (rows?|records?)\b")
_MOST_WITNESSES = 20  # Columns. A spectrum has hundreds, and every pass asks again.


def without_footer(table: TypedTable, rows: list[Row]) -> list[Row]:
    """Drop the totals and the footnotes from the end of a table's last rows.

    For a model, a row goes only if its words say so: its numbers are never a reason.
    """
    tail, labels = rows[-TAIL_ROWS:], table.options.labels
    end, grid = len(tail), [row.texts() for row in tail]
    for i in range(len(tail) - 1, 0, -1):
        texts, above = grid[i], grid[:i]
        words = [j for j, text in enumerate(texts) if not (table.is_gap(text) or is_value(text))]
        if not words:
            # Only the tail is at hand, so the sums of a longer table are known just roughly.
            longer = tail[i].line / (tail[i].line - tail[0].line)
            if _is_bare_total(table, texts, above, 1.001 if len(tail) < TAIL_ROWS else 3 * longer):
                if labels is None:
                    end = i
                else:
                    table.note(f"Read line {tail[i].line} as data. Remove it if it is a total.")
        if len(words) != 1:
            break
        word = texts[words[0]]
        if name_key(word) in (labels or ()):
            break
        if sum(map(bool, texts)) == 1 < len(table.names):
            if tail[i].line > tail[i - 1].line + 1 or _NOTE.match(word):  # Set apart from the data.
                end = i
        elif not (summary := _SUMMARY.fullmatch(name_key(word))):
            break
        elif labels is not None:
            if summary["total"] or holds_values(table, above, words[0]):
                end = i
        elif _is_summary(table, texts, words[0], above, bool(summary["extreme"])):
            end = i
    if end == len(tail):
        return rows
    table.note(
        f"Skipped the totals or notes from line {tail[end].line} of {table.name} "
        f"({next(filter(None, grid[end]), '')[:40]!r})."
    )
    return rows[: end - len(tail)]


def _is_summary(
    table: TypedTable, row: list[str], label: int, above: list[list[str]], extreme: bool
) -> bool:
    """Tell a totals row from a row whose category or name happens to be "Average" or "Max"."""
    labels = set(map(name_key, cells_at(above, label)))
    if name_key(row[label]) in labels:
        return False
    pairs = list(_under(table, row, above))
    if len(above) >= SAMPLE_ROWS:
        if not extreme and len(labels - {""}) in (0, len(above)):
            return True  # The column is empty or names each row, so it holds no categories.
        bounds = (all(end(own, *parts) == own for own, parts in pairs) for end in (min, max))
        if extreme and len(pairs) > 1 and any(bounds):
            return True
    for i, text in enumerate(row):
        cells = cells_at(above, i)
        if not text and cells and all(cell and kind_of(cell) != "number" for cell in cells):
            return True  # What cannot be added up was left empty.
    return any(_adds_up(own, parts) for own, parts in pairs)


def _is_bare_total(table: TypedTable, row: list[str], above: list[list[str]], most: float) -> bool:
    """Tell whether most numbers in a row are sums: from 1 to `most` times that of those above."""
    if any(kind_of(text) == "date" for text in row):
        return False
    sums = [_adds_up(own, parts, most) for own, parts in _under(table, row, above)]
    return sum(sums) > len(sums) / 2 and (sum(sums) > 1 or len(above) >= SAMPLE_ROWS)


def _adds_up(total: float, parts: list[float], most: float = float("inf")) -> bool:
    size = sum(map(abs, parts))
    return most * size >= abs(total) >= 0.999 * size > 2 * max(map(abs, parts))


def _under(
    table: TypedTable, row: list[str], above: list[list[str]]
) -> Iterator[tuple[float, list[float]]]:
    """Pair each number in a row with the numbers above it, if there are any."""

    def numbers(texts: list[str]) -> list[float]:
        options = (readings(text, "number") for text in texts if not table.is_gap(text))
        return [max(option.values()) for option in options if option]

    pairs = ((numbers([text]), numbers(cells_at(above, i))) for i, text in enumerate(row))
    return islice(((own[0], parts) for own, parts in pairs if own and parts), _MOST_WITNESSES)
