"""Finds the totals and notes at the end of a table.

A row is skipped only if its words say that it is not data. One that only might be a summary is
read, with a warning that names its line.
"""

import re
from itertools import islice

from imrelm.data.spelling import name_key
from imrelm.reading.header import SAMPLE_ROWS, Row, cells_at, holds_values, is_value
from imrelm.reading.notation import readings
from imrelm.reading.typed import TypedTable

TAIL_ROWS = 30  # Totals and footnotes must be among this many last rows that are not empty.
_SUMMARY = re.compile(
    r"((?P<total>(grand |sub-?)?totals?|sum|summe|gesamt|totale|std\W* ?dev|standard deviation)"
    r"|mean|average|avg|median|count|std?\W* ?(dev)?|(?P<extreme>(min|max)(imum)?))\W*"
)
_NOTE = re.compile(r"[#*`]|\(?[\d,]+ (rows?|records?)\b")
_MOST_SUMMED = 20  # Columns that are added up. A spectrum has hundreds, and every pass asks again.


def without_footer(table: TypedTable, rows: list[Row]) -> list[Row]:
    """Drop the totals and the footnotes from the end of a table's last rows."""
    tail, labels = rows[-TAIL_ROWS:], table.options.labels
    end, texts, suspects = len(tail), [row.texts() for row in tail], list[int]()
    for i in range(len(tail) - 1, 0, -1):
        row, above = texts[i], texts[:i]
        words = [j for j, text in enumerate(row) if not (table.is_gap(text) or is_value(text))]
        if not words and _may_be_sums(table, row, above):
            suspects.append(i)
        if len(words) != 1 or (word := name_key(row[words[0]])) in (labels or ()):
            break
        column = set(map(name_key, cells_at(above, words[0])))
        if sum(map(bool, row)) == 1 < len(table.names):
            if tail[i].line > tail[i - 1].line + 1 or _NOTE.match(word):  # Set apart from the data.
                end = i
        elif not (summary := _SUMMARY.fullmatch(word)):
            break
        elif labels is None and word in column:
            continue  # A category, such as the rating "Average".
        elif summary["total"] or holds_values(table, above, words[0]):
            end = i
        elif labels is None:
            # A column that is empty, or names each row, holds no categories. But Max is a name.
            if i >= SAMPLE_ROWS and len(column - {""}) in (0, i) and not summary["extreme"]:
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
    pairs = ((sizes([row[i]])[0], sizes(cells_at(above, i))) for i in filled)
    # The 0.999 allows for cells that were rounded after they were added up.
    sums = [total >= 0.999 * sum(parts) > 2 * max(parts) for total, parts in pairs if parts]
    return sum(sums) > len(sums) / 2 and (sum(sums) > 1 or len(above) >= SAMPLE_ROWS)
