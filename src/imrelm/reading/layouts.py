"""Reads a historian's layouts as the user has named them, and points out those that were not."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from imrelm.data.spelling import Kind, name_key
from imrelm.errors import InputError, Remedy, shell_word
from imrelm.reading.notation import TIME_OF_DAY, kind_of
from imrelm.reading.split_time import SplitTimeTable
from imrelm.reading.typed import TypedTable

_WIDEST_LONG = 8  # A long table has a time, a tag and a value, and perhaps a unit or a quality.
_FEW_CODES = 5  # A column with no more numbers than this may be a reading's quality.
_FIRST_CELLS = 200  # Enough to show what a column holds, and quick to parse.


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
    texts = [text for cell in cells[:: len(cells) // _FIRST_CELLS + 1] if (text := cell.strip())]
    return 2 * sum(map(bool, map(holds, texts))) > len(texts)
