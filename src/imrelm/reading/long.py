"""Long tables, which have a row for each reading of each tag, read as wide ones.

A historian polls its tags one after another, so the readings of one *scan* are stamped a little
apart. A scan ends at a pause, or before a tag comes again. It becomes one row, under its last
stamp, with each tag's latest value as of then. So no row holds a value from after its time.

DuckDB sorts the readings on disk, and users' text reaches it only as the cells of a file. The wide
chunks are then kept in the same private folder.
"""

import csv
import glob
import pickle
import shutil
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, groupby, islice
from operator import itemgetter
from pathlib import Path
from tempfile import mkdtemp

import duckdb
import numpy as np

from imrelm.data.cells import DAY
from imrelm.data.spelling import name_key
from imrelm.errors import InputError, Remedy, counted, listing
from imrelm.reading.table import MAX_COLUMNS, Chunk, checked_names, chunk_rows, map_distinct
from imrelm.reading.typed import DerivedTable, TypedTable

# Beyond the limit DuckDB spills to disk. Much less would leave it no room to merge.
_CONFIG: dict = {"autoinstall_known_extensions": False, "memory_limit": "400MB", "threads": 1}
_TELL_APART = Remedy(
    command="If they are of different units or batches, pass --group. If the time of day has a "
    "column of its own, give --time twice."
)
# An empty value is a gap that the historian recorded, so it must not become NULL.
_READINGS = """
CREATE TABLE readings AS SELECT *, lead(time) OVER own AS next, lead(value) OVER own AS next_value
FROM read_csv('{file}', auto_detect = false, header = false, quote = '"', escape = '"',
    nullstr = chr(1), columns = {{place: 'BIGINT', unit: 'INT', time: 'DOUBLE', line: 'BIGINT',
    tag: 'INT', value: 'TEXT'}})
WINDOW own AS (PARTITION BY unit, tag ORDER BY time, place)
"""
_CLASHES = "SELECT count(*), min(line) FROM readings WHERE next = time AND next_value <> value"
# A third of the sampling interval. Tags that are logged on change have longer intervals too, so
# it is taken from a low quantile.
_PAUSE = "SELECT quantile_disc(next - time, 0.1) / 3 FROM readings WHERE next > time"
_SORTED = """
CREATE TABLE sorted AS SELECT unit, time, line, tag, value FROM readings ORDER BY unit, time, place
"""


class LongTable(DerivedTable):
    """A column for each tag. The `results` are tags whose values are not carried forward."""

    def __init__(self, source: TypedTable, results: Collection[str]) -> None:
        super().__init__(source)
        layout = source.options.layout
        assert layout.long and layout.stamp
        self._tag_column, self._value_column = map(source.find, layout.long)
        self._time = source.find(layout.stamp)
        # A batch's name may be a column, or else a tag like any other.
        self._group = [source.find(g) for g in filter(None, [layout.group]) if source.has([g])]
        used = [self._time, *self._group, self._tag_column, self._value_column]
        if len(set(used)) < len(used):
            raise InputError("The tag, value, time and group must be different columns.")
        self._kind = source.kinds([self._time])[self._time]
        if self._kind == "category" or self._time in source.dialect.clocks:
            raise InputError(
                f"The time {self._time!r} must hold dates or numbers.",
                Remedy(command="For a time of day, give --time twice, with its date first."),
            )
        self._tags, self._units = dict[str, int](), dict[str, int]()
        self._spellings: dict[str, str] = {}
        self._files: list[Path] = []
        folder = Path(mkdtemp(prefix="imrelm-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            with duckdb.connect(folder / "tags.db", config=_CONFIG) as db:
                pause = self._load(db, folder / "readings.csv", layout.pause)
            # Connecting anew frees the sort's memory.
            with duckdb.connect(folder / "tags.db", config=_CONFIG) as db:
                db.execute("SET enable_progress_bar = false; FROM sorted")
                readings = chain.from_iterable(iter(lambda: db.fetchmany(chunk_rows(5)), []))
                keys = set(map(name_key, results))
                unheld = {tag for name, tag in self._tags.items() if name_key(name) in keys}
                rows = self._keep(_scans(readings, pause, unheld), folder)
        except (duckdb.Error, OSError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"Cannot sort {self.name} in {folder}: {reason}") from None
        self.options = replace(self.options, layout=replace(layout, pause=pause))
        self.names = checked_names(self.name, [self._time, *self._group, *self._tags])
        self.stated = {name: kind for name in self._group if (kind := source.stated_kind(name))}
        if source.stated_kind(self._value_column) == "number":  # Then Python has spelt them.
            self.stated |= dict.fromkeys(self._tags, "number")
            self.conventions = self.conventions | {"number": "."}
            self.trained = self.trained | {"number": "."}
        tags = counted(len(self._tags), "tag")
        self.note(f"Read {self.name} as {counted(rows, 'row')} of {tags}.")
        used += [source.find(part) for part in layout.time if source.has([part])]
        if others := [name for name in source.names if name not in used]:
            self.note(f"Did not read {listing(others)} in {self.name}.")

    def _load(self, db: duckdb.DuckDBPyConnection, path: Path, pause: float | None) -> float:
        """Make the table `sorted`, and return the longest pause within a scan."""
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(self._readings())
        db.execute("SET enable_progress_bar = false")
        db.execute(_READINGS.format(file=glob.escape(str(path)).replace("'", "''")))
        path.unlink()
        db.execute(_SORTED)
        [(clashes, line)] = db.execute(_CLASHES).fetchall()
        if clashes:
            text = (
                f"Left out {counted(clashes, 'reading')} of {self.name}, first in row {line}, "
                "since a later row gives the same tag another value at the same time."
            )
            self.warn_once(text, "repeated times", self._time, remedy=_TELL_APART)
        return (db.execute(_PAUSE).fetchall()[0][0] or 0.0) if pause is None else pause

    def _readings(self) -> Iterator[tuple]:
        """Yield each reading's place, unit, time, line, tag and value."""
        start, texts = 0, [self._tag_column, self._value_column, *self._group]
        for block in self.source.blocks({self._time: self._kind}, texts):
            times, lines = block.columns[self._time], block.lines
            tags, values, *group = (block.verbatim[name] for name in texts)
            blank = map_distinct(str.strip, tags, object) == ""
            for name, absent in (self._time, np.isnan(times)), (self._tag_column, blank):
                if absent.any():
                    line = lines[absent.argmax()]
                    raise InputError(f"In {self.name}, row {line} needs a value in {name!r}.")
            times = np.round(times * DAY) if self._kind == "date" else times
            units = map_distinct(self._unit, group[0], int) if group else np.zeros(len(lines), int)
            columns = units, times, lines, map_distinct(self._tag, tags, int), values
            yield from zip(count(start), *(column.tolist() for column in columns))
            start += len(lines)

    def _unit(self, text: str) -> int:
        return self._units.setdefault(text.strip(), len(self._units))

    def _tag(self, text: str) -> int:
        """Return a tag's number. Like a column, it is the same whatever its case and spaces."""
        if (first := self._spellings.setdefault(name_key(text), text.strip())) != text.strip():
            merged = f"Read {text.strip()!r} in {self.name} as the tag {first!r}."
            self.warn_once(f"{merged} If they differ, rename one.", "spellings", first)
        if len(self._spellings) > MAX_COLUMNS:
            raise InputError(
                f"{self._tag_column!r} in {self.name} names more than {MAX_COLUMNS:,} tags. "
                "The tags' column is named first, and the values' second."
            )
        return self._tags.setdefault(first, len(self._tags))

    def _keep(self, scans: Iterator[tuple], folder: Path) -> int:
        """Write the scans to a file for each chunk, and count them."""
        groups, rows = np.array([*self._units], object), 0
        time_type = "M8[ms]" if self._kind == "date" else "float64"
        while batch := list(islice(scans, chunk_rows(len(self._tags)))):
            units, times, lines, values = zip(*batch, strict=True)
            wide = np.array([[*map(own.get, self._tags.values())] for own in values], object)
            columns = dict(zip(self._tags, wide.T, strict=True))
            columns |= {name: groups[list(units)] for name in self._group}
            columns[self._time] = np.array(times).astype(time_type)
            self._files.append(folder / f"{rows}.pickle")
            self._files[-1].write_bytes(pickle.dumps((columns, np.array(lines))))
            rows += len(batch)
        return rows

    def complete(self, names: Sequence[str], named: bool) -> None:
        """A tag that is logged on change may have no reading in a short export."""
        absent = [name for name in names if not self.has([name])]
        if absent and {*map(name_key, names)} & self._spellings.keys():
            self.names = (*self.names, *absent)
            text = f"There is no reading of {listing(absent)} in {self.name}. Took that for gaps."
            self.warn_once(text, "absent tags", *absent)

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        zoned = self.source.dialect.marked or ()
        for file in self._files:
            columns, lines = pickle.loads(file.read_bytes())
            columns = {name: columns.get(name, np.full(len(lines), None)) for name in names}
            yield Chunk(columns, lines, f"{self.name}, the scan up to row", zoned)


def _scans(readings: Iterable[tuple], pause: float, results: set[int]) -> Iterator[tuple]:
    """Gather sorted readings into scans. Yield each one's unit, time, line and values by tag."""
    for unit, own in groupby(readings, itemgetter(0)):
        held, scan, stop, line = dict[int, str](), dict[int, str](), 0.0, 0
        for time, stamp in groupby(own, itemgetter(1)):
            _, _, lines, tags, values = zip(*stamp, strict=True)
            if scan and (time - stop > pause or not scan.keys().isdisjoint(tags)):
                yield unit, stop, line, held | scan
                held |= {tag: value for tag, value in scan.items() if tag not in results}
                scan = {}
            scan.update(zip(tags, values, strict=True))  # Of one tag's at one time, the last stays.
            stop, line = time, lines[-1]
        yield unit, stop, line, held | scan
