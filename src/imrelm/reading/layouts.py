"""Tables that must be rearranged to have a row for each sample and a column for each variable.

Cells that hold lists or records are always spread out. Any other layout is named by the user, and
one that was not is only pointed out.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.spelling import Kind, name_key
from imrelm.errors import InputError, Remedy, shell_word
from imrelm.reading.notation import TIME_OF_DAY, is_value, kind_of
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Chunk, as_column, checked_names, map_distinct, spell
from imrelm.reading.typed import DerivedTable, HeldTable, TypedTable

FIRST_CELLS = 100  # Enough to get past the empty lists that stand for gaps.
TRANSPOSE = Remedy(command="If it has a column for each sample, pass --transposed.")
# Databases and spreadsheets pad a date with midnight, and a time of day with their first day.
_MIDNIGHT = re.compile(r"(?i)[t ](0?0:00(:00(\.0+)?)?|12:00(:00)? ?am)$")
_FIRST_DAY = re.compile(r"^(1899-12-3[01]|(1900|1904|1970)-01-01)([T ]|$)")
_WIDEST_LONG = 8  # A long table has a time, a tag and a value, and perhaps a unit or a quality.
_FEW_CODES = 5  # A column with no more numbers than this may be a reading's quality.
_SAMPLED = 200  # Enough cells to show what a column holds, and quick to parse.


def _parts(cell: Any) -> dict[Any, Any]:
    if isinstance(cell, np.ndarray):  # `tolist` would turn nanoseconds into bare integers.
        cell = list(cell) if cell.dtype.kind == "m" else cell.tolist()
    if isinstance(cell, list | tuple):
        return dict(enumerate(cell))
    return cell if isinstance(cell, dict) else {}


def keys_of(cells: Iterable[Any]) -> tuple[int | str, ...]:
    """Return the keys of the first record, the places in the first list of numbers, or nothing."""
    cell = next(filter(_parts, cells), None)
    parts = _parts(cell)
    numbers = all(part is None or isinstance(part, Number | timedelta) for part in parts.values())
    return tuple(parts) if numbers or isinstance(cell, dict) else ()


def flattened(table: TypedTable, whole: Collection[str] = ()) -> TypedTable:
    """Return `table` with a column for each part of its `nested` columns.

    A model's own columns stay `whole`, since one of format 1 took lists for categories.
    """
    table.nested = {name: keys for name, keys in table.nested.items() if name not in whole}
    return _FlatTable(table) if table.nested.keys() & set(table.names) else table


class _FlatTable(DerivedTable):
    def __init__(self, table: TypedTable) -> None:
        super().__init__(table)
        places = [
            (name if key is None else f"{name}[{key}]", (name, key))
            for name in table.names
            for key in self.nested.get(name, [None])
        ]
        self.names = checked_names(self.name, [name for name, _ in places])
        self._places, self.stated = dict(places), table.stated

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        wholes = list(dict.fromkeys(self._places[name][0] for name in names))
        for chunk in self.source.chunks(wholes, exact):
            rows = {name: self._rows(chunk, name) for name in wholes if name in self.nested}
            for name in names:
                whole, key = self._places[name]
                if key is not None:
                    chunk.columns[name] = as_column([parts.get(key) for parts in rows[whole]])
            yield replace(chunk, columns={name: chunk.columns[name] for name in names})

    def _rows(self, chunk: Chunk, name: str) -> list[dict[Any, Any]]:
        cells, keys = chunk.columns[name], set(self.nested[name])
        if self.options.dialect.as_stored:
            cells = np.fromiter(
                (c.tolist() if isinstance(c, np.ndarray) else c for c in cells), "O"
            )
        rows = list(map(_parts, cells))
        for i, parts in enumerate(rows):
            if parts.keys() != keys and (parts or isinstance(cells[i], str)):
                raise InputError(
                    f"In {chunk.place(i, name)}: expected the same {len(keys)} parts in every "
                    f"row, but found {len(parts)}. Make them alike, or leave the column out."
                )
        return rows


class _TransposedTable(DerivedTable, HeldTable):
    """The first column of `cells` gives the names, and each other column a row."""

    def __init__(self, source: TypedTable, cells: NDArray, options: ReadOptions) -> None:
        super().__init__(source)
        self.name, self.options = f"{source.name} (transposed)", options
        labels = [spell(cell).strip() for cell in cells[:, 0]]
        labels = [text or (f"unnamed {i + 1}" if i else "sample") for i, text in enumerate(labels)]
        used = np.flatnonzero([any(map(spell, column)) for column in cells.T[1:]]) + 1
        if not len(used):
            raise InputError(f"{source.name} has no samples beside its first column.")
        self.hold(labels, cells[:, used], used + 1)
        first = [text for cell in cells[0, used] if (text := spell(cell).strip())]
        if options.header and not first:  # The names below it would be taken for a variable.
            raise InputError(f"Remove the title {labels[0][:60]!r} from the top of {source.name}.")
        measured = all(map(is_value, first)) and not all(map(str.isdigit, first))
        if options.header and not (measured or is_value(labels[0])):
            self.samples = self.names[0]
            self.note(f"Took the first row of {source.name}, {labels[0]!r}, as the samples' names.")


def transposed(
    source: TypedTable, options: ReadOptions, expected: Sequence[str]
) -> TypedTable | None:
    """Turn a table that was opened without a header, unless its names are on top already."""
    names = source.names
    rows = [] if names[0] == "1" else [np.array([names], object)]  # Parquet always has names.
    for chunk in source.chunks(names, set(names)):
        rows.append(np.column_stack([chunk.columns[name].astype(object) for name in names]))
    cells = np.concatenate(rows)
    upright = _count(expected, cells[0]) > _count(expected, cells[:, 0])
    return None if upright else _TransposedTable(source, cells, options)


def check_not_transposed(table: TypedTable, expected: Sequence[str]) -> None:
    """Name the flag if the names that a table lacks stand in its first column."""
    lacking = [name for name in expected if not table.has([name])]
    headed = table.options.header and not (table.targets or table.options.layout.long)
    if not (headed and lacking) or 2 * len(lacking) < len(expected):
        return
    first = table.names[0]
    chunk = next(table.chunks([first], [first]), None)
    cells = chunk.columns[first].tolist() if chunk else []
    if len(set(cells)) == len(cells) and 2 * _count(lacking, cells) > len(lacking):
        name = next(name for name in lacking if _count([name], cells))
        raise InputError(f"There is no column {name!r} in {table.name}, but a row.", TRANSPOSE)


def _count(names: Iterable[str], cells: Iterable[object]) -> int:
    return len({*map(name_key, names)} & {name_key(spell(cell)) for cell in cells})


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


def arranged(table: TypedTable, results: Collection[str], strict: bool = False) -> TypedTable:
    """Return `table` with one column for the time, and one for each tag.

    Unless `strict`, it may have them already. `results` name the targets.
    """
    layout = table.options.layout
    if layout.stamp and len(layout.time) == 2 and not table.has([layout.stamp]):
        if any(table.has([part]) for part in layout.time):
            table = SplitTimeTable(table, layout.time, layout.stamp)
        elif strict:
            table.find(layout.time[0])
    if layout.long and (strict or table.has(layout.long)):
        from imrelm.reading.long import LongTable  # A wide table should not wait for DuckDB.

        return LongTable(table, results)
    return table


def check_layout(table: TypedTable, targets: Sequence[str]) -> None:
    """Name the flag for a table whose first rows look long, or have the date and clock apart."""
    layout, narrow = table.options.layout, len(table.names) <= _WIDEST_LONG
    if layout.long or not (layout.stamp or narrow):
        return
    if block := next(table.blocks({}, table.names), None):
        time = layout.stamp and table.find(layout.stamp)
        if time and len(layout.time) == 1:
            _refuse_split_time(table.name, block.verbatim, time)
        if narrow:
            _check_long(table, block.verbatim, time, targets)


def _refuse_split_time(name: str, first: dict[str, NDArray], time: str) -> None:
    clocks = [column for column, cells in first.items() if _mostly(TIME_OF_DAY.match, cells)]
    dates = (column for column in first if clocks and _holds("date", first[column]))
    days = [column for column in dates if not any(":" in cell for cell in first[column])]
    if time in clocks and days:
        day, clock = days[0], time
    elif time in days and len(set(first[time])) < len(first[time]):
        day, clock = time, clocks[0]
    else:
        return
    flags = f"--time {shell_word(day)} --time {shell_word(clock)}"
    raise InputError(
        f"In {name}, {day!r} has only the day, and {clock!r} the time of day.",
        Remedy(command=f"A time needs its date, so pass: {flags}"),
    )


def _check_long(
    table: TypedTable, first: dict[str, NDArray], time: str | None, targets: Sequence[str]
) -> None:
    parts = {*map(name_key, table.options.layout.time)}
    others = [name for name in first if name != time and name_key(name) not in parts]
    numbers = [name for name in others if _holds("number", first[name])]
    values = [name for name in numbers if len(set(first[name])) > _FEW_CODES]
    time = time or next((name for name in first if _holds("date", first[name])), None)
    if len(values) != 1 or time is None:
        return
    tags = [name for name in others if name not in (time, *values)]

    def remedy(tag: str) -> Remedy:
        flags = f"--long {shell_word(tag)} {shell_word(values[0])}"
        flags += "" if parts else f" --time {shell_word(time)}"
        return Remedy(command=f"If it has a row for each tag, pass: {flags}")

    for target in (target for target in targets if not table.has([target])):
        for tag in (tag for tag in tags if name_key(target) in map(name_key, set(first[tag]))):
            text = f"There is no column {target!r} in {table.name}, but {tag!r} holds that name."
            raise InputError(text, remedy(tag))
    if table.options.layout.group:
        return
    with suppress(InputError):  # Reading the column in earnest will say what is wrong.
        kind: Kind = "date" if _holds("date", first[time]) else "number"
        times = next(table.blocks({time: kind})).columns[time]
        if tag := next((tag for tag in tags if _come_in_scans(times, first[tag])), ""):
            table.warn_once(
                f"The rows of {table.name} come in bursts, with one for each {tag!r}, so "
                f"{values[0]!r} may mix different quantities.",
                "long table",
                tag,
                remedy=remedy(tag),
            )


def _come_in_scans(times: NDArray, tags: NDArray) -> bool:
    """Tell whether rows follow each other far sooner than if the tags merely took turns."""
    codes = np.unique(tags[: len(times)], return_inverse=True)[1]
    times = times[: len(codes)]
    order, count = np.lexsort((times, codes)), codes.max() + 1
    own = np.diff(times[order])[np.diff(codes[order]) == 0]
    if not 2 <= count <= len(codes) / 3:
        return False
    return bool(2 * count * np.median(np.diff(np.sort(times))) < np.median(own))


def _holds(kind: Kind, cells: NDArray) -> bool:
    return _mostly(lambda text: kind_of(text) == kind, cells)


def _mostly(holds: Callable[[str], object], cells: NDArray) -> bool:
    texts = [text for cell in cells[:: len(cells) // _SAMPLED + 1] if (text := cell.strip())]
    return 2 * sum(map(bool, map(holds, texts))) > len(texts)
