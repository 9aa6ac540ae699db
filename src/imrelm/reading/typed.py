"""Turns a table's cells into numbers, dates and categories, for files and frames alike.

A table has one decimal mark and one order of day and month: its *conventions*. They come from the
user, from a cell that can be read in only one way, or from training, and are never guessed.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from imrelm.data.dialect import Dialect
from imrelm.data.spelling import GAP_WORDS, Kind, category_key, read_number
from imrelm.errors import InputError, Remedy, listing, shell_word
from imrelm.reading import notation
from imrelm.reading.notation import CLUES, READERS, WORDS, ColumnProfile, is_marked, readings
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Block, Chunk, Table, checked_names, chunk_rows, map_distinct, spell

_TOTALS = {"total", "grand total", "subtotal", "sub-total"}
_TRUTH = {"true": 1.0, "false": 0.0}
_SETTLING = {
    "number": Remedy(
        "Convert the column to a numeric dtype.",
        'Name the decimal mark with --decimal "." or --decimal ",".',
    ),
    "date": Remedy(
        "Convert the column to a date dtype.", "Name the order with --dates dmy, mdy or ymd."
    ),
}


class TypedTable(Table, ABC):
    """Rows that can be read many times. A source supplies cells, and this class their meaning."""

    sep: str | None = None
    usual_mark: str | None = "."  # How 1.234 is read when nothing shows the decimal mark.

    def __init__(self, name: str, options: ReadOptions) -> None:
        super().__init__(name)
        self.options, self.nested = options, options.dialect.nested
        self.gaps = notation.gap_texts(options.na)
        self._gap_numbers = notation.gap_numbers(options.na)
        self._gap_dates = notation.gap_dates(options.na)
        given: dict[Kind, str | None] = {"number": options.decimal, "date": options.dates}
        self.conventions = {kind: choice for kind, choice in given.items() if choice}
        self.trained = dict(options.dialect.conventions)  # These hold where no cell shows others.
        self._searched: set[Kind] = set()
        self._wanted: list[str] = []  # The columns of numbers and dates in the latest pass.
        self._marked: list[str] = []
        self._clocks: list[str] = []
        self._first: defaultdict[str, dict[bool, tuple[str, str]]] = defaultdict(dict)
        self._blanks: defaultdict[str, set[str]] = defaultdict(set)

    @abstractmethod
    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        """Yield the named columns, never empty. Those in `exact` must keep their spelling."""

    @property
    def mark(self) -> str | None:
        """The decimal mark, once it is certain, and no cell can mean other than in training."""
        assumed = self.trained.get("number", self.usual_mark)
        mark = self.conventions.get("number", assumed if "number" in self._searched else None)
        return mark if self.options.decimal or mark == self.trained.get("number", mark) else None

    @property
    def dialect(self) -> Dialect:
        marked, clocks = tuple(self._marked), tuple(self._clocks)
        return Dialect(self.sep, dict(self.conventions), marked, self.nested, clocks=clocks)

    def nest(self, name: str, keys: tuple[int | str, ...]) -> None:
        """Record the parts of a column, unless training has settled which columns have parts."""
        if keys and self.options.dialect.marked is None:
            self.nested = self.nested | {name: keys}

    def is_gap(self, cell: Any) -> bool:
        if not isinstance(cell, str):
            return cell is None or cell != cell or cell in self._gap_numbers
        if cell.strip().casefold() in self.gaps:
            return True
        return bool(self._gap_numbers) and read_number(category_key(cell), ".") in self._gap_numbers

    def _parsed(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        """Yield the chunks, with each column that holds nothing unusual parsed in one step."""
        for chunk in self.chunks(names, exact):
            texts = {n: c for n, c in chunk.columns.items() if c.dtype == object and n not in exact}
            self._vote("number", texts.values())
            for name, column in texts.items():
                chunk.columns[name] = notation.parse_plain(column, self.mark, self.gaps)
            yield chunk

    def _profiles(self, names: Sequence[str]) -> dict[str, ColumnProfile]:
        profiles = {
            name: ColumnProfile(name, self.is_gap) for name in names if not self.stated_kind(name)
        }
        for chunk in self._parsed(list(profiles), ()) if profiles else ():
            self._vote("date", chunk.columns.values())
            for profile in profiles.values():
                profile.add(chunk)
        return profiles

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        """Tell what the named columns hold, and settle the dialect."""
        profiles = self._profiles(names)
        damaged = [c for c in profiles.values() if c.kind != "category" and c.first_misfit]
        if damaged and (misfit := damaged[0].first_misfit):
            if misfit[1] == damaged[0].name:
                raise InputError(
                    f"In {misfit[0]}: the header comes again, as when files are joined. Remove "
                    "that row, or put the files in a folder and give its name."
                )
            raise _wrong_kind(*misfit, damaged[0].kind, damaged, training=True)
        for name, profile in profiles.items():
            kind, examples = profile.kind, profile.examples[profile.kind]
            if kind != "category":
                if profile.zoned or any(is_marked(text, kind) for text in examples):
                    self._marked.append(name)
                if kind == "number" and any(":" in text for text in examples):
                    self._clocks.append(name)
                if profile.written and any(map(CLUES[kind], examples)):
                    self._search(kind)
            elif profile.first_misfit:
                place, text = profile.first_misfit
                cause = f"Read {name!r} as categories because of {text[:60]!r} in {place}."
                remedy = _as_gaps([text, *sorted(profile.words - {text})])
                if any(map(str.isdigit, text)):  # Such as "4+", which is probably a level.
                    self.note(f"{cause} {remedy.command}")
                else:
                    self.warn_once(cause, "text among numbers", name, remedy=remedy)
        return {name: self.stated_kind(name) or profiles[name].kind for name in names}

    def blocks(self, kinds: Mapping[str, Kind], verbatim: Sequence[str] = ()) -> Iterator[Block]:
        self._wanted = [name for name, kind in kinds.items() if kind != "category"]
        exact = {*verbatim, *kinds.keys() - self._wanted}
        for chunk in self._parsed(list(dict.fromkeys([*kinds, *verbatim])), exact):
            yield Block(
                {name: self._typed(chunk, name, kind) for name, kind in kinds.items()},
                {name: chunk.map(spell, name) for name in verbatim},
                chunk.lines,
            )

    def _typed(self, chunk: Chunk, name: str, kind: Kind) -> NDArray:
        column = chunk.columns[name]
        if kind == "category":
            literal = name in self.literal or self.stated_kind(name) == "category"
            return chunk.map(lambda cell: self._category(cell, name, literal), name)
        if kind == "number" and column.dtype.kind in "fiu":
            values = column.astype(float, copy=False)
            if self._gap_numbers:
                values = np.where(np.isin(values, self._gap_numbers), np.nan, values)
        elif kind == "date" and column.dtype.kind == "M":
            values = (column - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        else:
            values = map_distinct(lambda cell: self._value(cell, kind), column, float)
        if kind == "date" and self._gap_dates:
            values = np.where(np.isin(values, self._gap_dates), np.nan, values)
        if np.count_nonzero(refused := np.isinf(values)):
            row = int(refused.argmax())
            raise self._refusal(chunk.place(row, name), spell(column[row]).strip(), kind)
        if self.stated_kind(name) != "number" or self.was_marked.get(name):
            self._check_marks(chunk, name, kind, values)
        return values

    def _check_marks(self, chunk: Chunk, name: str, kind: Kind, values: NDArray) -> None:
        """Beside 57%, a bare 57 may mean 57% or 5700%. A time without a zone is as unclear."""
        column, first = chunk.columns[name], self._first[name]
        marked: Any = name in chunk.zoned
        if column.dtype == object:
            marked = map_distinct(lambda cell: is_marked(cell, kind), column, bool)
        elif marked in first:
            return
        for sign in {True, False} - first.keys():
            if len(rows := ((marked == sign) & (np.abs(values) > 0)).nonzero()[0]):
                first[sign] = chunk.place(rows[0], name), spell(column[rows[0]]).strip()[:60]
        clock = name in self.options.dialect.clocks or ":" in first.get(True, ("", ""))[1]
        word = "colon" if kind == "number" and clock else WORDS[kind]
        if len(first) == 2:
            (place, bare), (_, other) = first[False], first[True]
            raise InputError(
                f"In {place}: {bare!r} has no {word}, unlike {other!r} in the same column. "
                "Give all the cells one, or none."
            )
        for sign, (place, text) in first.items():
            if self.was_marked.get(name, sign) != sign:
                rule = "5% is read as 0.05" if kind == "number" else "A time without one is UTC"
                rule = "0:01:00 is read as 60" if word == "colon" else rule
                self.warn_once(
                    f"In {place}: {text!r} has {'a' if sign else 'no'} {word}, unlike the "
                    f"column in training. {rule}, so write the column as it was then.",
                    "changed notation",
                    name,
                )

    def _category(self, cell: Any, name: str, literal: bool) -> str | None:
        text = spell(cell).strip()
        ours = text.casefold() in map(str.casefold, self.options.na)
        if text and not ours and (literal or text in GAP_WORDS) and text.casefold() in self.gaps:
            return text
        if self.is_gap(cell):
            self._blanks[name].add(text)
            if text.isalpha() and not ours and self.options.labels is None:  # It may be a name.
                self.note(f"Read {text!r} in {name!r} as a gap.")
            if self._blanks[name] >= {"", "NA"} and "NA" not in self.options.na:
                self.warn_once(
                    f"Read both 'NA' and empty cells in {name!r} as gaps.", "gap mark", name
                )
            return None
        if text.lower() in _TOTALS:
            self.note(f"Read rows with {text!r} in {name!r} as data. Remove them if they are sums.")
        return text

    def _value(self, cell: Any, kind: Kind) -> float:
        """Return a cell's value: NaN for a gap, and infinity for whatever is to be refused."""
        if self.is_gap(cell):
            return np.nan
        if not isinstance(cell, str):
            return float(cell) if kind == "number" and isinstance(cell, int | float) else np.inf
        text, trained = cell.strip(), self.trained.get(kind)
        if kind not in self.conventions:
            options = readings(text, kind)
            if len(options) > 1 and len(set(options.values())) == 1:
                return options.popitem()[1]
            if options:
                self._search(kind)
        usual = self.usual_mark if kind == "number" and "," not in text else None
        choice = self.conventions.get(kind) or trained or usual
        value = READERS[kind](text, choice) if choice else None
        if value is None:
            return _TRUTH.get(text.lower(), np.inf) if kind == "number" else np.inf
        if trained and choice != trained and READERS[kind](text, trained) not in (None, value):
            change = f"Read {kind}s with {WORDS[choice or '']}, unlike those in training."
            self.warn_once(change, "changed notation")
        return value

    def _search(self, kind: Kind) -> None:
        """Look through the table, once, for cells that show its convention."""
        if kind not in self._searched and kind not in self.conventions:
            # Only the model's own columns can overrule what training settled.
            names = self._wanted if kind in self.trained else self.names
            for chunk in self.chunks([n for n in names if self.stated_kind(n) != "number"], ()):
                self._vote(kind, chunk.columns.values())
                if kind in self.conventions:
                    break
        self._searched.add(kind)

    def _vote(self, kind: Kind, columns: Collection[NDArray]) -> None:
        """Adopt training's convention if a cell shows it, or else the one that most cells show."""
        if kind in self.conventions or kind in self._searched:
            return
        votes: Counter[str] = Counter()
        for column in (column for column in columns if column.dtype == object):
            texts = (cell.strip() for cell in dict.fromkeys(column) if isinstance(cell, str))
            options = (readings(t, kind) for t in filter(CLUES[kind], texts) if not self.is_gap(t))
            shown = list(islice((next(iter(one)) for one in options if len(one) == 1), 20))
            if shown and self._starts_with_values(column):  # A remark like "2,3" shows nothing.
                votes.update(shown)
            if votes.total() > 500:
                break
        if votes:
            trained = self.trained.get(kind)
            self.conventions[kind] = choice = max(votes, key=lambda c: (c == trained, votes[c]))
            if choice != (trained or "."):
                self.note(f"Read {kind}s with {WORDS[choice]}.")

    def _starts_with_values(self, column: NDArray) -> bool:
        """Tell whether at least half of its first filled cells are numbers or dates."""
        first = [spell(cell).strip() for cell in islice(filterfalse(self.is_gap, column), 20)]
        return 2 * sum(map(notation.is_value, first)) >= len(first)

    def _refusal(self, place: str, text: str, kind: Kind) -> InputError:
        """Say why a cell has no value of this kind."""
        cell, options = f"In {place}: {text[:60]!r}", readings(text, kind)
        if not options:
            return _wrong_kind(place, text, kind, self._profiles(self._wanted).values())
        if np.isinf(list(options.values())).any():
            if kind == "date":
                return InputError(f"{cell} has an unclear time zone. Write an offset, like +01:00.")
            return InputError(f"{cell} is infinite.", _as_gaps([text]))
        if used := WORDS.get(self.conventions.get(kind, "")):
            return InputError(f"{cell} is not a {kind} with {used}, as others are. Correct it.")
        return InputError(f"{cell} is ambiguous, and no other cell settles it.", _SETTLING[kind])


class HeldTable(TypedTable):
    """A table whose columns are all in memory."""

    def hold(self, labels: Sequence[str], columns: Iterable[NDArray], lines: ArrayLike) -> None:
        self.names, self.lines = checked_names(self.name, labels), np.asarray(lines)
        self.columns = dict(zip(self.names, columns, strict=True))

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        size = chunk_rows(len(names))
        for at in range(0, len(self.lines), size):
            columns = {name: self.columns[name][at : at + size].copy() for name in names}
            yield Chunk(columns, self.lines[at : at + size], f"{self.name}, row")


class DerivedTable(TypedTable):
    """A table made from another's columns. It is written alike, and shares the other's notes."""

    def __init__(self, source: TypedTable) -> None:
        super().__init__(source.name, source.options)
        self.source, self.notes, self.nested = source, source.notes, source.nested
        self.sep, self.usual_mark = source.sep, source.usual_mark
        self.conventions, self.trained = source.conventions, source.trained


def _wrong_kind(
    place: str, text: str, kind: Kind, columns: Iterable[ColumnProfile], training: bool = False
) -> InputError:
    """Name every text that stands among numbers or dates, so that one rerun is enough."""
    others = sorted({word for column in columns for word in column.words} - {text})
    more = f" Other texts among such values: {listing(others, 40)}." if others else ""
    python, command = _as_gaps([text, *others])
    if training:  # Later, a column's kind is fixed.
        python = f"If the column holds codes, give it a categorical dtype. {python}"
        command = (
            f"If the column holds something else, name it in --categorical or --drop. {command}"
        )
    return InputError(f"In {place}: {text[:60]!r} is not a {kind}.{more}", Remedy(python, command))


def _as_gaps(texts: Sequence[str]) -> Remedy:
    flags = " ".join(f"--na {shell_word(text[:200])}" for text in texts[:41])
    start = "Correct it, or if it marks a gap,"
    return Remedy(f"{start} make it a missing value.", f"{start} add: {flags}")
