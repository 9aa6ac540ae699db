"""Type inference for one column: its kind, and the cells that do not fit that kind."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from imrelm.data.spelling import Kind
from imrelm.reading.columns import Chunk, map_distinct, spell
from imrelm.reading.notation import kind_of

_KINDS: tuple[Kind, ...] = ("number", "date", "category")
_MOST_LEVELS = 20  # Distinct values that a scale such as 1, 2, 3, "many" may have.
_EXAMPLES = 60  # Kept of each kind: enough to exceed _MOST_LEVELS, in bounded memory.
_MEASURE = re.compile(r"[-+]?\d[\d.,]*(?: |(?<=[.,]\d)|(?<=[.,]\d\d))(\D{1,8})")
_STAMP = re.compile(r"(?=.*\b(19|20)\d\d\b)(?=.*\d:\d\d).{,45}")  # A year and a clock time.
_BOUND = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?\+")


class ColumnProfile:
    """How many cells of each kind one column has, with the first of each and some examples."""

    def __init__(self, name: str, is_gap: Callable[[Any], bool]) -> None:
        self.name, self.is_gap, self.written, self.zoned = name, is_gap, False, False
        self.counts: Counter[Kind] = Counter()
        self.first: dict[Kind, tuple[str, str]] = {}  # The place and the text.
        self.examples: dict[Kind, set[str]] = {kind: set() for kind in _KINDS}

    def add(self, chunk: Chunk) -> None:
        column = chunk.columns[self.name]
        self.zoned |= self.name in chunk.zoned
        if column.dtype == object:
            self.written = True
            codes = map_distinct(self._code, column, np.int8)
            masks = {kind: codes == code for code, kind in enumerate(_KINDS)}
        else:
            masks = {"date" if column.dtype.kind == "M" else "number": column == column}
        for kind, mask in masks.items():
            if len(rows := mask.nonzero()[0]):
                self.counts[kind] += len(rows)
                first = chunk.place(rows[0], self.name), spell(column[rows[0]]).strip()
                self.first.setdefault(kind, first)
                if len(self.examples[kind]) < _EXAMPLES:
                    distinct = islice(dict.fromkeys(column[rows].tolist()), _EXAMPLES)
                    self.examples[kind].update(spell(cell).strip() for cell in distinct)

    def _code(self, cell: Any) -> int:
        if self.is_gap(cell):
            return -1
        return _KINDS.index(kind_of(cell.strip())) if isinstance(cell, str) else 0

    @cached_property
    def kind(self) -> Kind:
        """Texts make categories of a column whose numbers are few enough to be levels."""
        kind = max(_KINDS[:2], key=self.counts.__getitem__)
        misfits = self.counts.total() - self.counts[kind]
        texts, values = self.examples["category"], self.examples[kind]
        scale = len(values) < _EXAMPLES and all(map(str.isdigit, values))
        if texts and scale and all(map(_BOUND.fullmatch, texts)):  # Such as <1, 1, 2, 3, 4+.
            return "category"
        few = misfits <= max(self.counts[kind] / 4, self.counts[kind] > 2)
        if few or len(texts) <= _MOST_LEVELS < len(values):  # Such as "<LOD" or "Shutdown".
            return kind
        if len(texts) > _MOST_LEVELS and all(map(_STAMP.fullmatch, texts)):
            return "date"
        units = {match and match[1] for match in map(_MEASURE.fullmatch, texts)}
        measures = len(texts) > _MOST_LEVELS and len(units) == 1 and None not in units  # "12.5 kg"
        return "number" if measures else "category"

    @property
    def words(self) -> set[str]:
        """The column's texts, if they are few enough to be marks of gaps."""
        texts = self.examples["category"]
        return texts if len(texts) <= _MOST_LEVELS else set()

    @property
    def first_misfit(self) -> tuple[str, str] | None:
        """The place and text of the first cell that is unlike the column's numbers or dates."""
        most = self.counts.most_common(1)[0][0] if self.counts else self.kind
        usual = most if self.kind == "category" else self.kind
        misfits = (cell for kind, cell in self.first.items() if kind != usual)
        return None if usual == "category" else next(misfits, None)
