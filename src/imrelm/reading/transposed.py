"""Tables that have a column for each sample."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from imrelm.data.spelling import name_key
from imrelm.errors import InputError, Remedy
from imrelm.reading.columns import spell
from imrelm.reading.header import is_value
from imrelm.reading.options import ReadOptions
from imrelm.reading.typed import DerivedTable, HeldTable, TypedTable

TRANSPOSE = Remedy(command="If it has a column for each sample, pass --transposed.")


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
