"""CSV and its relatives, a batch of lines at a time.

DuckDB parses each batch in which every line is one regular row. The `csv` module takes what is
small or very wide, where it is quicker, and what is irregular, since it can name the line at fault.
"""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError, counted
from imrelm.features.spelling import name_key
from imrelm.reading.columns import Chunk, chunk_rows
from imrelm.reading.duck import connect, parse_lines
from imrelm.reading.footer import TAIL_ROWS, without_footer
from imrelm.reading.layout import HEAD_ROWS, Row, find_layout
from imrelm.reading.notation import ISO_DATE, PLAIN, kind_of
from imrelm.reading.options import ReadOptions
from imrelm.reading.typed import TypedTable

_SEPARATORS = "\t;|,"  # The comma loses a tie, since it may be a decimal mark.
_WORD = re.compile(r'"[^"]*"(?!\S)|\S+')
_MAYBE_THOUSANDS = re.compile(r"\.\d{3}(?!\d)")
_WIDE = 500  # With more columns than this, DuckDB spends longer preparing than parsing.
_SMALL = 50_000  # Fewer cells than this are parsed before DuckDB has started.


class DelimitedTable(TypedTable):
    def __init__(
        self, path: Path, name: str, options: ReadOptions, expected: Sequence[str], *, zipped: bool
    ) -> None:
        super().__init__(name, options)
        self._path, self._zipped = path, zipped
        expected = expected if options.header else ()
        self._spaced = options.sep in ("whitespace", " ")
        with self._open() as file:
            lines = list(islice(file, HEAD_ROWS))
        if "\0" in lines[0]:  # UTF-16 without a byte-order mark decodes, as nonsense.
            raise self._encoding_error()
        tabs = self._spaced or options.sep in ("tab", "\\t")
        self._sep = "\t" if tabs else options.sep or _guess_separator(lines, expected)
        if self._sep == ";":
            self.usual_mark = None
        with self._open() as file:
            head = list(islice((row for row, _ in self._records(file, 1) if row), HEAD_ROWS))
        if not options.sep and _is_spaced(head, expected):
            raise InputError(f"{name} seems to be separated by spaces. Pass --sep whitespace.")
        self._layout = find_layout(self, head, expected)
        self.names = tuple(self._layout.positions)
        # The spellings of a gap that DuckDB is told of. Any other takes the slow way.
        self._nulls = {"NaN", *options.na, *self.gaps, *map(str.upper, self.gaps)}
        body = [row for row in head if row.line >= self._layout.first_line]
        body = [row for row in body if len(row.cells) >= self._layout.width][:TAIL_ROWS]
        self.vote("number", zip(*(row.cells for row in body), strict=False))
        self._plain = self._plain_positions(body)

    @contextmanager
    def _open(self) -> Iterator[Iterator[str]]:
        opener = gzip.open if self._zipped else open
        try:
            with opener(self._path, "rt", encoding=self.options.encoding) as file:
                lines: Iterator[str] = chain([file.readline().removeprefix("\ufeff")], file)
                if self._spaced:
                    lines = ("\t".join(_WORD.findall(line)) + "\n" for line in lines)
                yield lines
        except UnicodeError:
            raise self._encoding_error() from None
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"Cannot read {self.name}: {error}.") from None

    def _encoding_error(self) -> InputError:
        return InputError(
            f"{self.name} is not {self.options.encoding} text. Name its encoding with --encoding, "
            "such as cp1252 or utf-16."
        )

    def _records(self, lines: Iterable[str], start: int) -> Iterator[tuple[Row | None, int]]:
        """Yield each row, or None if it is empty, and the number of the line after it."""
        reader = csv.reader(lines, delimiter=self._sep, skipinitialspace=True, strict=True)
        line = start
        try:
            for cells in reader:
                row = Row(line, cells) if any(map(str.strip, cells)) else None
                line = start + reader.line_num
                yield row, line
        except csv.Error as error:
            raise InputError(
                f"In {self.name}, line {line}: a quote does not close with its cell ({error})."
            ) from None

    def _plain_positions(self, rows: Sequence[Row]) -> set[int]:
        """Find the columns that DuckDB can be expected to read as numbers."""
        plain = PLAIN[self.conventions.get("number", ".")].fullmatch
        return {
            i
            for i, cells in enumerate(zip(*(row.cells for row in rows), strict=False))
            if all(cell in self._nulls or plain(cell.strip()) for cell in set(cells))
        }

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        size, start = chunk_rows(self._layout.width), self._layout.first_line
        blank = self._sep + " \t\n\xa0"
        database = cache(connect)  # Started on first use, and closed with this pass.
        with self._open() as file:
            source = islice(file, start - 1, None)
            lines: list[str] = []
            while True:
                lines += (more := list(islice(source, size)))
                filled = [i for i, line in enumerate(lines) if line.strip(blank)]
                del filled[-TAIL_ROWS:]  # Held back, since they may turn out to be the footer.
                if len(more) < size and len(filled) * self._layout.width < _SMALL:
                    break
                if not filled:
                    continue
                stop = start + filled[-1] + 1
                if self._layout.width <= _WIDE and (
                    columns := self._parse_regular(
                        database(), [lines[i] for i in filled], names, exact
                    )
                ):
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
                    yield self._chunk(rows, names, exact)
                    if self._layout.width <= _WIDE:  # Spare DuckDB the columns that it failed on.
                        self._plain &= self._plain_positions(rows)
            if rows := without_footer(self, [row for row, _ in self._records(lines, start) if row]):
                yield self._chunk(rows, names, exact)

    def _parse_regular(
        self, database: Any, lines: list[str], names: Sequence[str], exact: Collection[str]
    ) -> dict[str, NDArray] | None:
        """Return the columns, or None unless each line is one well-formed row."""
        text, mark = "".join(lines), self.mark
        empty = self._sep + ' \t\n\xa0"'
        # DuckDB would keep the quotes after two spaces, and a row of empty quoted cells.
        if '"' in text and ('  "' in text or not all(line.strip(empty) for line in lines)):
            return None
        plain = self._plain if mark or not _MAYBE_THOUSANDS.search(text) else set()
        positions = {name: self._layout.positions[name] for name in names}
        numeric = {i for name, i in positions.items() if i in plain and name not in exact}
        columns = parse_lines(
            database,
            text,
            sep=self._sep,
            mark=mark or ".",
            nulls=self._nulls,
            width=self._layout.width,
            wanted={i: i in numeric for i in positions.values()},
        )
        if not columns or len(columns[0]) != len(lines):
            return None
        return {
            name: column if name in exact else self._iso_dates(column)
            for name, column in zip(names, columns, strict=True)
        }

    def _iso_dates(self, column: NDArray) -> NDArray:
        """Parse a column of ISO dates in one step, since a log has a new one in every row."""
        if column.dtype == object and not any(map(ISO_DATE.fullmatch, self.gaps)):
            with suppress(ValueError):
                if all(map(ISO_DATE.fullmatch, filter(None, column))):
                    return column.astype("M8[us]")
        return column

    def _chunk(self, rows: list[Row], names: Sequence[str], exact: Collection[str]) -> Chunk:
        width, needed = self._layout.width, max(self._layout.positions.values()) + 1
        for line, cells in rows:
            if len(cells) < needed or any(map(str.strip, cells[width:])):
                raise InputError(
                    f"In {self.name}, line {line} has {counted(len(cells), 'cell')} where "
                    f"{needed} are expected. Correct the line, or name the separator with --sep."
                )
        by_position = list(zip(*(row.cells for row in rows), strict=False))
        columns = {}
        for name in names:
            cells = by_position[self._layout.positions[name]]
            numbers = None if name in exact else _plain_numbers(cells, self.mark)
            columns[name] = np.array(cells, dtype=object) if numbers is None else numbers
        return Chunk(columns, np.array([row.line for row in rows]), f"{self.name}, line")


def _plain_numbers(cells: Sequence[str], mark: str | None) -> NDArray | None:
    """Convert a column in one step, if it holds nothing but plain numbers."""
    text = ";".join(cells)
    if "_" in text or (mark != "." and "." in text):  # Python would read 1_0 as 10.
        return None
    with suppress(ValueError):
        numbers = np.array(text.replace(",", ".").split(";") if mark == "," else cells, float)
        return numbers if len(numbers) == len(cells) else None
    return None


def _guess_separator(lines: list[str], expected: Sequence[str]) -> str:
    """Pick the separator that splits the most rows into the same number of cells."""
    keys = set(map(name_key, expected))
    scores = {}
    for sep in _SEPARATORS:
        with suppress(csv.Error):
            rows = list(filter(None, csv.reader(lines, delimiter=sep, skipinitialspace=True)))
            widths = Counter(len(row) for row in rows if len(row) > 1)
            named = bool(keys) and any(name_key(cell) in keys for row in rows for cell in row)
            if (agreeing := max(widths.values(), default=0)) >= len(rows) / 4:
                scores[sep] = named, agreeing
    return max(scores, key=scores.__getitem__, default=",")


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
