"""CSV and its relatives, a batch of lines at a time.

The `csv` module defines the rows. NumPy is three times as fast, and takes the batches that can be
split in only one way: those in which each line is a row, and quotes go round whole cells.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, filterfalse, islice
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from imrelm.data.spelling import PLAIN, name_key
from imrelm.errors import InputError, counted
from imrelm.reading.header import HEAD_ROWS, TAIL_ROWS, Row, find_header, without_footer
from imrelm.reading.notation import kind_of
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Chunk, chunk_rows
from imrelm.reading.text import TextFile
from imrelm.reading.typed import TypedTable

_SEPARATORS = "\t;|,"  # The comma loses a tie, since it may be a decimal mark.
_SPACES = " "  # Stands for any run of whitespace.
_WORD = re.compile(r'"[^"]*"(?!\S)|\S+')
_SMALL = 50_000  # So few cells make one block, which is predicted without starting threads.
_DECIMALS = re.compile(r"\.\d")
_HEADER_HINT = (
    " If all rows are like it, give the header one name for each cell. R leaves out a name for "
    "its row names, NumPy adds a '#', and LabVIEW and other loggers add names such as 'Comment'."
)


class DelimitedTable(TypedTable):
    sep: str

    def __init__(self, file: TextFile, options: ReadOptions, expected: Sequence[str]) -> None:
        super().__init__(file.name, options)
        self._file, expected = file, expected if options.header else ()
        given = {"tab": "\t", "\\t": "\t", "whitespace": _SPACES}.get(options.sep or "")
        self.sep = given or options.sep or self._guess_separator(expected)
        # A new separator that usually goes with the other decimal mark leaves that unsettled.
        usual = {",": ".", ";": ","}.get(self.sep)
        if self.sep != options.dialect.sep and usual and self.trained.get("number", usual) != usual:
            del self.trained["number"]
            self.usual_mark = None
        if self.sep == ";":  # There, 1.234 is as likely to have a thousands point.
            self.usual_mark = None
        with self._open() as lines:
            head = list(islice((row for row, _ in self._records(lines, 1) if row), HEAD_ROWS))
        if not options.sep and _is_spaced(head, expected):
            raise InputError(f"{self.name} seems to be separated by spaces. Pass --sep whitespace.")
        self._header = find_header(self, head, expected)
        self.names = tuple(self._header.positions)
        self._plain = set(self._header.positions.values())  # Columns with only numbers so far.
        self._nulls: dict[int, set[str]] = {}  # How those with gaps have spelt them.

    def _guess_separator(self, expected: Sequence[str]) -> str:
        """Pick the one that gives the most wanted names, then training's, then the most regular."""
        keys, trained, scores = set(map(name_key, expected)), self.options.dialect.sep, {}
        for sep in dict.fromkeys((trained or "") + _SEPARATORS):
            lines = _tabbed(self._file.head) if sep == _SPACES else self._file.head
            with suppress(csv.Error):
                rows = list(filter(None, csv.reader(lines, **_style(sep))))
                agreeing = max(Counter(len(r) for r in rows if len(r) > 1).values(), default=0)
                named = len(keys.intersection(map(name_key, chain(*rows)))) if keys else 0
                # A table of one column has no separator, but may have decimal commas.
                kept = sep == trained and bool(agreeing or named or "," in self.trained.values())
                if kept or agreeing >= len(rows) / 4:
                    scores[sep] = named, kept, agreeing
        return max(scores, key=scores.__getitem__, default=",")

    @contextmanager
    def _open(self) -> Iterator[Iterator[str]]:
        with self._file.lines() as lines:
            yield _tabbed(lines) if self.sep == _SPACES else lines

    def _records(self, lines: Iterable[str], start: int) -> Iterator[tuple[Row | None, int]]:
        """Yield each row, or None if it is empty, and the number of the line after it."""
        reader, line = csv.reader(lines, strict=True, **_style(self.sep)), start
        try:
            for cells in reader:
                first, line = line, start + reader.line_num
                yield Row(first, cells, line - first) if any(map(str.strip, cells)) else None, line
        except csv.Error as error:
            raise InputError(
                f"In {self.name}, line {line}: a quote does not close with its cell ({error})."
            ) from None

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        size, start = chunk_rows(self._header.width), self._header.first_line
        blank = self.sep + ' \t\n\xa0"'
        with self._open() as file:
            source = islice(file, start - 1, None)
            lines: list[str] = []
            while more := list(islice(source, size)):
                lines += more
                filled = [i for i, line in enumerate(lines) if line.strip(blank)]
                del filled[-TAIL_ROWS:]  # Held back, since they may turn out to be the footer.
                if len(more) < size and len(filled) * self._header.width < _SMALL:
                    break
                if not filled:
                    continue
                stop = start + filled[-1] + 1
                if columns := self._split(lines[: stop - start], filled, names, exact):
                    yield Chunk(columns, start + np.array(filled), f"{self.name}, line")
                    lines, start = lines[stop - start :], stop
                    continue
                rest, rows = iter(lines), []
                for row, after in self._records(chain(rest, source), start):
                    rows += [row] if row else []
                    if after >= stop:
                        break
                lines, start = list(rest), after
                if rows:
                    yield self._chunk(rows, names)
            if rows := without_footer(self, [row for row, _ in self._records(lines, start) if row]):
                yield self._chunk(rows, names)

    def _split(
        self, lines: list[str], filled: list[int], names: Sequence[str], exact: Collection[str]
    ) -> dict[str, NDArray] | None:
        """Return the columns of the filled lines, or None unless each is one regular row."""
        text, sep = "".join(lines), _style(self.sep)["delimiter"]
        edge = f"[^{re.escape(sep)}\n]"
        whole_cell = rf'"(?<!{edge}")[^"\n]*"(?!{edge})'
        if '"' in text and text.count('"') != 2 * len(re.findall(whole_cell, text)):
            return None
        places = {self._header.positions[name]: name for name in names}
        lines, mark, columns = [lines[i] for i in filled], self.mark, dict[str, NDArray]()

        def load(lines: list[str], wanted: Collection[int], floats: set[int], pad: int = 0) -> None:
            # The first call takes every cell, so that NumPy counts them.
            cells = sorted(wanted) if columns else range(-pad, self._header.width + pad)
            types = {i: float if i in floats else object for i in wanted}
            fields = [(str(i), types.get(i, "U1")) for i in cells]
            only = cells if columns else None
            parsed = np.loadtxt(lines, fields, None, sep, usecols=only, quotechar='"', ndmin=1)
            columns.update({places[i]: parsed[str(i)].copy() for i in wanted})

        numbers = {i for i in self._plain if i in places and places[i] not in exact}
        if numbers and mark != sep and (mark or not _DECIMALS.search(text)):
            with suppress(ValueError):
                if mark == "," or 4 * len(self._nulls) > len(numbers):
                    load(self._respelt(lines, sep), numbers, numbers, pad=1)
                else:  # A few columns with gaps are quicker as text.
                    load(lines, places, numbers - self._nulls.keys())
        with suppress(ValueError):
            if rest := {i for i in places if places[i] not in columns}:
                load(lines, rest, set())
            if exact and " " in text:  # As `csv` does.
                for name in exact:
                    columns[name][:] = [cell.lstrip(" ") for cell in columns[name]]
            plain = re.compile(" *(" + "|".join(PLAIN[m].pattern for m in mark or ".,") + ") *")
            for i in rest & numbers:
                others = set(filterfalse(plain.fullmatch, columns[places[i]]))
                if all(cell.strip().casefold() in self.gaps for cell in others):
                    if others:
                        self._nulls.setdefault(i, set()).update(others)
                else:
                    self._plain.remove(i)
            return columns
        return None

    def _respelt(self, lines: list[str], sep: str) -> list[str]:
        """Spell numbers and gaps as NumPy does, with a separator at both ends of each line."""
        text = sep + "".join(lines).replace("\n", f"{sep}\n{sep}")
        for null in 2 * [*set().union(*self._nulls.values())]:  # Neighbours share a separator.
            text = text.replace(sep + null + sep, f"{sep}nan{sep}")
        if self.mark == ",":
            text = text.replace(".", "_").replace(",", ".")
        return text.split("\n")[:-1]

    def _chunk(self, rows: list[Row], names: Sequence[str]) -> Chunk:
        width, needed = self._header.width, max(self._header.positions.values()) + 1
        for line, cells, _ in rows:
            if len(cells) < needed or any(map(str.strip, cells[width:])):
                first = self.options.header and line == self._header.first_line
                raise InputError(
                    f"In {self.name}, line {line} has {counted(len(cells), 'cell')} where "
                    f"{needed} are expected. Correct the line, or name the separator with --sep."
                    + (_HEADER_HINT if first else "")
                )
        # A spare empty cell is harmless after every row. After a few, it may have been pushed out.
        usual = max(median_low(len(row.cells) for row in rows), width)
        if long := [line for line, cells, _ in rows if len(cells) > usual and cells[needed - 1]]:
            self.warn_once(
                f"In {self.name}, line {long[0]} has more cells than most. If a value holds the "
                "separator, as 1,234 may, put it in quotes, or those after it change columns."
            )
        parsed = np.array([row.cells[:needed] for row in rows], dtype=object)
        columns = {name: parsed[:, self._header.positions[name]] for name in names}
        return Chunk(columns, np.array([row.line for row in rows]), f"{self.name}, line")


def _style(sep: str) -> dict:
    return {"delimiter": "\t" if sep == _SPACES else sep, "skipinitialspace": True}


def _tabbed(lines: Iterable[str]) -> Iterator[str]:
    return ("\t".join(_WORD.findall(line)) + "\n" for line in lines)


def _is_spaced(head: list[Row], expected: Sequence[str]) -> bool:
    """Tell whether the numbers of each row have ended up together in its first cell."""
    if not head or len(head[-1].cells) > 2:
        return False
    if set(map(name_key, expected)) & {name_key(cell) for row in head for cell in row.cells}:
        return False
    return all(
        kind_of(text) == "category" and sum(kind_of(word) == "number" for word in text.split()) > 1
        for text in (row.cells[0].strip() for row in head[len(head) // 2 :])
    )
