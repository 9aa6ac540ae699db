"""The typing rules that files and frames share."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.features.spelling import Kind, category_key
from imrelm.reading.census import Census, Percentages
from imrelm.reading.columns import Chunk, map_distinct, spell
from imrelm.reading.notation import READERS, gap_numbers, gap_texts, read_number, readings
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Block, Table

_TOTALS = {"total", "grand total", "subtotal", "sub-total"}
_TRUTH = {"true": 1.0, "false": 0.0}
_DESCRIPTIONS = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
}


class TypedTable(Table):
    """A table whose source supplies raw cells, and leaves their meaning to this class."""

    mends: Mapping[str, str] = {
        "stray": "Correct it, pass --na with that text if it marks a gap, or pass --categorical "
        "or --drop with the column's name.",
        "unfit": "Correct it, or pass --na with that text if it marks a gap.",
        "number": "Name the decimal mark with --decimal '.' or --decimal ','.",
        "date": "Name the order with --dates dmy, mdy or ymd.",
    }
    usual_mark: str | None = "."  # How 1.234 is read when no other cell shows the decimal mark.

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self.options, self.notes = name, options, []
        self.gaps, self._gap_numbers = gap_texts(options.na), gap_numbers(options.na)
        given: dict[Kind, str | None] = {"number": options.decimal, "date": options.dates}
        self.conventions = {kind: choice for kind, choice in given.items() if choice}
        self._searched: set[Kind] = set()
        self._percentages = Percentages()

    @abstractmethod
    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        """Yield the named columns, never empty. Those in `exact` must keep their spelling."""

    @property
    def mark(self) -> str | None:
        """The decimal mark, once it is certain."""
        return self.conventions.get(
            "number", self.usual_mark if "number" in self._searched else None
        )

    def note(self, text: str) -> None:
        if text not in self.notes:  # Every pass meets the same rows again.
            self.notes.append(text)

    def is_gap(self, cell: Any) -> bool:
        if not isinstance(cell, str):
            return cell is None or cell != cell or cell in self._gap_numbers
        if cell.strip().casefold() in self.gaps:
            return True
        return bool(self._gap_numbers) and read_number(category_key(cell), ".") in self._gap_numbers

    def stated_kind(self, name: str) -> Kind | None:
        """Return a column's kind if its stored type settles it, which saves reading the cells."""
        return None

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        stated = {own: self.stated_kind(own) for own in map(self.find, names)}
        censuses = {own: Census(own, self.is_gap) for own in stated if not stated[own]}
        for chunk in self.chunks(list(censuses), ()) if censuses else ():
            for census in censuses.values():
                census.add(chunk)
        kinds: dict[str, Kind] = {}
        for name in names:
            own = self.find(name)
            kinds[name], stray = (kind, None) if (kind := stated[own]) else censuses[own].verdict()
            if stray and kinds[name] == "category":
                self.note(
                    f"Read {name!r} as categories because of {stray[1][:60]!r} in {stray[0]}. "
                    "If that marks a gap, pass it with --na."
                )
            elif stray:
                raise InputError(
                    f"In {stray[0]}: {stray[1][:60]!r} is not a {kinds[name]}, though the column "
                    f"seems to hold {kinds[name]}s. {self.mends['stray']}"
                )
        return kinds

    def blocks(self, kinds: Mapping[str, Kind], verbatim: Sequence[str] = ()) -> Iterator[Block]:
        own = {name: self.find(name) for name in (*kinds, *verbatim)}
        exact = {own[name] for name in own if name in verbatim or kinds[name] == "category"}
        numbers = (name for name, kind in kinds.items() if kind == "number")
        written = [name for name in numbers if self.stated_kind(own[name]) != "number"]
        for chunk in self.chunks(list(dict.fromkeys(own.values())), exact):
            typed = {name: self._typed(chunk, own[name], kind) for name, kind in kinds.items()}
            for name in written:
                self._percentages.check(chunk, own[name], typed[name])
            yield Block(
                typed,
                {name: map_distinct(spell, chunk.columns[own[name]], object) for name in verbatim},
                chunk.lines,
            )

    def _typed(self, chunk: Chunk, name: str, kind: Kind) -> NDArray:
        column = chunk.columns[name]
        if kind == "category":
            return map_distinct(lambda cell: self._category(cell, name), column, object)
        if kind == "number" and column.dtype.kind in "fiu":
            values = column.astype(float, copy=False)
            if self._gap_numbers:
                values = np.where(np.isin(values, self._gap_numbers), np.nan, values)
        elif kind == "date" and column.dtype.kind == "M":
            values = (column - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        else:
            values = map_distinct(lambda cell: self._value(cell, kind), column, float)
        if (refused := np.isinf(values)).any():
            row = int(refused.argmax())
            problem = self._problem(spell(column[row]).strip(), kind)
            raise InputError(f"In {chunk.place(row, name)}: {problem}")
        return values

    def _category(self, cell: Any, name: str) -> str | None:
        if self.is_gap(cell):
            return None
        text = spell(cell).strip()
        if text.lower() in _TOTALS:
            self.note(f"Read rows with {text!r} in {name!r} as data. Remove them if they are sums.")
        return text

    def _value(self, cell: Any, kind: Kind) -> float:
        """Return a cell's value: NaN for a gap, and infinity for whatever is to be refused."""
        if self.is_gap(cell):
            return np.nan
        if not isinstance(cell, str):
            return float(cell) if kind == "number" and isinstance(cell, int | float) else np.inf
        text = cell.strip()
        if kind not in self.conventions:
            options = readings(text, kind)
            if len(options) > 1 and len(set(options.values())) == 1:
                return options.popitem()[1]
            if options:
                self._search(kind)
        choice = self.mark if kind == "number" and "," not in text else self.conventions.get(kind)
        value = READERS[kind](text, choice) if choice else None
        if value is None:
            return _TRUTH.get(text.lower(), np.inf) if kind == "number" else np.inf
        return value

    def _search(self, kind: Kind) -> None:
        """Look through the table, once, for cells that show its convention."""
        if kind not in self._searched:
            for chunk in self.chunks(self.names, ()):
                if self.vote(kind, (c for c in chunk.columns.values() if c.dtype == object)):
                    break
            self._searched.add(kind)

    def vote(self, kind: Kind, columns: Iterable[Iterable[Any]]) -> bool:
        """Adopt the convention that most cells show, and tell whether any showed one."""
        votes: Counter[str] = Counter()
        for column in columns:
            texts = (cell.strip() for cell in dict.fromkeys(column) if isinstance(cell, str))
            options = (readings(text, kind) for text in texts)
            votes.update(islice((next(iter(one)) for one in options if len(one) == 1), 20))
            if votes.total() > 500:
                break
        if votes and kind not in self.conventions:
            self.conventions[kind] = choice = votes.most_common(1)[0][0]
            if choice != ".":
                self.note(f"Read {kind}s with {_DESCRIPTIONS[choice]}.")
        return bool(votes)

    def _problem(self, text: str, kind: Kind) -> str:
        shown, options = repr(text[:60]), readings(text, kind)
        if np.isinf(list(options.values())).any():
            return f"{shown} is infinite. {self.mends['unfit']}"
        if options and kind in self.conventions:
            used = _DESCRIPTIONS[self.conventions[kind]]
            return f"{shown} is not a {kind} with {used}, as the table is read. Correct it."
        if options:
            return f"{shown} is ambiguous, and no other cell settles it. {self.mends[kind]}"
        return f"{shown} is not a {kind}. {self.mends['unfit']}"
