"""What a column's cells show together: its kind, and whether they share one scale."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.features.spelling import Kind
from imrelm.reading.columns import Chunk, map_distinct, spell
from imrelm.reading.notation import is_percentage, kind_of

_KINDS: tuple[Kind, ...] = ("number", "date", "category")
_MANY = 20  # More distinct values than a set of levels such as 1, 2, 3, "4+" would have.
_MEASURE = re.compile(r"[-+]?\d[\d.,]*(?: |(?<=[.,]\d)|(?<=[.,]\d\d))(\D{1,8})")


class Census:
    """How many cells of each kind one column has, with the first of each and some examples."""

    def __init__(self, name: str, is_gap: Callable[[Any], bool]) -> None:
        self.name, self.is_gap = name, is_gap
        self.counts: Counter[Kind] = Counter()
        self.first: dict[Kind, tuple[str, str]] = {}  # The place and the text.
        self.examples: dict[Kind, set[Any]] = {kind: set() for kind in _KINDS}

    def add(self, chunk: Chunk) -> None:
        column = chunk.columns[self.name]
        if column.dtype == object:
            codes = map_distinct(self._code, column, np.int8)
            masks = {kind: codes == code for code, kind in enumerate(_KINDS)}
        else:
            masks = {"date" if column.dtype.kind == "M" else "number": column == column}
        for kind, mask in masks.items():
            if len(rows := mask.nonzero()[0]):
                self.counts[kind] += len(rows)
                if kind not in self.first:
                    self.first[kind] = chunk.place(rows[0], self.name), spell(column[rows[0]])
                if len(self.examples[kind]) <= _MANY:
                    self.examples[kind].update(column[rows[:: len(rows) // 100 + 1]].tolist())

    def _code(self, cell: Any) -> int:
        if self.is_gap(cell):
            return -1
        return _KINDS.index(kind_of(cell.strip())) if isinstance(cell, str) else 0

    def verdict(self) -> tuple[Kind, tuple[str, str] | None]:
        """Return the column's kind, and the place and text of a cell that spoils it, if any.

        Such a cell makes categories of a column whose numbers are few enough to be levels.
        """
        kind = max(_KINDS[:2], key=self.counts.__getitem__)
        strays = self.counts.total() - self.counts[kind]
        if not strays:
            return kind, None
        texts = self.examples["category"]
        few = strays <= max(self.counts[kind] / 4, self.counts[kind] > 2)
        markers = len(texts) <= _MANY < len(self.examples[kind])  # Such as "<LOD" or "Shutdown".
        stray = next(cell for other, cell in self.first.items() if other != kind)
        if few or markers:
            return kind, stray
        units = {match and match[1] for match in map(_MEASURE.fullmatch, map(str.strip, texts))}
        if len(texts) > _MANY and len(units) == 1 and None not in units:  # Such as "12.5 kg".
            return "number", self.first["category"]
        return "category", stray if strays < self.counts[kind] else None


class Percentages:
    """Refuses a column with both 57% and 57, where the bare number may mean 57% or 5700%."""

    def __init__(self) -> None:
        # For each column, the place and text of its first cell with the sign, and without.
        self._first: defaultdict[str, dict[bool, tuple[str, str]]] = defaultdict(dict)

    def check(self, chunk: Chunk, name: str, values: NDArray) -> None:
        column, first = chunk.columns[name], self._first[name]
        if column.dtype != object and False in first:
            return
        marked = map_distinct(is_percentage, column, bool) if column.dtype == object else False
        for sign in {True, False} - first.keys():
            if len(rows := ((marked == sign) & (np.abs(values) > 0)).nonzero()[0]):
                first[sign] = chunk.place(rows[0], name), spell(column[rows[0]]).strip()[:60]
        if len(first) == 2:
            (place, bare), (_, percentage) = first[False], first[True]
            raise InputError(
                f"In {place}: {bare!r} has no percent sign, unlike {percentage!r} in the same "
                "column, so its scale is in doubt. Give all the cells the sign, or none."
            )
