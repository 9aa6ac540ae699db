"""Tables that have the date in one column, and the time of day in another."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from imrelm.errors import InputError
from imrelm.reading.columns import Chunk, map_distinct, spell
from imrelm.reading.notation import TIME_OF_DAY, kind_of
from imrelm.reading.typed import DerivedTable, TypedTable

# Databases and spreadsheets pad a date with midnight, and a time of day with their first day.
_MIDNIGHT = re.compile(r"(?i)[t ](0?0:00(:00(\.0+)?)?|12:00(:00)? ?am)$")
_FIRST_DAY = re.compile(r"^(1899-12-3[01]|(1900|1904|1970)-01-01)([T ]|$)")


class SplitTimeTable(DerivedTable):
    """Adds a column of whole stamps. With only one of the `parts`, that must hold them already."""

    def __init__(self, source: TypedTable, parts: Sequence[str], name: str) -> None:
        super().__init__(source)
        self._name, self._parts = name, [source.find(p) for p in parts if source.has([p])]
        self.names, self.stated = (*source.names, name), source.stated
        if len(self._parts) == 1 and not _holds_stamps(source, self._parts[0]):
            for part in parts:
                source.find(part)  # It names the one that is missing.

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        if self._name not in names:
            yield from self.source.chunks(names, exact)
            return
        own = [name for name in dict.fromkeys([*names, *self._parts]) if name != self._name]
        for chunk in self.source.chunks(own, {*exact, *self._parts} - {self._name}):
            first, zoned = self._parts[0], [*chunk.zoned]
            stamps = self._joined(chunk) if len(self._parts) == 2 else chunk.columns[first]
            if len(self._parts) == 1 and first in zoned:
                zoned.append(self._name)
            columns = chunk.columns | {self._name: stamps}
            yield replace(chunk, columns={name: columns[name] for name in names}, zoned=zoned)

    def _joined(self, chunk: Chunk) -> Any:
        days, clocks = (chunk.map(self._text, part) for part in self._parts)
        days, clocks = map_distinct(day_of, days, object), map_distinct(clock_of, clocks, object)
        for part, texts, fits, wanted in (
            (self._parts[1], clocks, TIME_OF_DAY.match, "a time of day, such as 14:30"),
            (self._parts[0], days, lambda day: kind_of(day) == "date", "a date"),
        ):
            if (wrong := ~map_distinct(fits, texts, bool) & (texts != "")).any():
                row = int(wrong.argmax())
                raise InputError(
                    f"In {chunk.place(row, part)}: {texts[row][:60]!r} is not {wanted}. The date's "
                    "column is named first, and the clock's second."
                )
        return np.where((days == "") | (clocks == ""), None, days + " " + clocks)

    def _text(self, cell: Any) -> str:
        return "" if self.is_gap(cell) else spell(cell).strip()


def day_of(text: str) -> str:
    return _MIDNIGHT.sub("", text)


def clock_of(text: str) -> str:
    return text and (_FIRST_DAY.sub("", text) or "00:00:00")


def _holds_stamps(table: TypedTable, name: str) -> bool:
    """Tell whether a column's first cells have both a date and a time of day."""
    column = next(table.chunks([name], [name])).columns[name]
    if column.dtype.kind == "M":  # A stored midnight looks like a date, but only one comes a day.
        return len(column) == 1 or bool((column != column.astype("M8[D]")).any())
    texts = (spell(cell).strip() for cell in column)
    return any(":" in text and kind_of(text) == "date" for text in texts)
