"""Columns that hold a list of numbers, or a record, in each row: a column for each part."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from numbers import Number
from typing import Any

import numpy as np

from imrelm.errors import InputError
from imrelm.reading.columns import Chunk, as_column
from imrelm.reading.table import checked_names
from imrelm.reading.typed import DerivedTable, TypedTable

FIRST_CELLS = 100  # Enough to get past the empty lists that stand for gaps.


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
