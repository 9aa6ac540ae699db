"""Long tables, which have a row for each reading of each tag, read as wide ones.

A historian polls its tags one after another, so the readings of one *scan* are stamped a little
apart. A scan ends at a pause, or before a tag comes again. It becomes one row, under its last
stamp, with each tag's latest value as of then. So no row holds a value from after its time.

DuckDB sorts and joins on disk. Users' text reaches it only as the cells of a file.
"""

import csv
import glob
import shutil
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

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

# Of readings with one tag and one time, the file's last is kept.
_READINGS = """
CREATE TABLE readings AS
SELECT unit, tag, time, line, value, lead(time) OVER own AS next,
    next = time AND lead(value) OVER own <> value AS contradicted
FROM written WINDOW own AS (PARTITION BY unit, tag ORDER BY time, place)
"""
_KEPT = "(FROM readings WHERE next IS DISTINCT FROM time)"
# A third of the sampling interval. Tags that are logged on change have longer intervals too, so
# it is taken from a low quantile.
_PAUSE = "SELECT quantile_disc(next - time, 0.1) / 3 FROM readings WHERE next > time"
_STAMPS = f"""
SELECT unit, time, coalesce(min(next), 'inf'), max(line) FROM {_KEPT}
GROUP BY unit, time ORDER BY unit, time
"""
_CELLS = f"""
CREATE TABLE cells AS
SELECT scan, grid.tag, value, time >= start AS fresh
FROM (FROM scans, range({{tags}}) AS tags(tag)) AS grid ASOF JOIN {_KEPT} AS kept
    ON grid.unit = kept.unit AND grid.tag = kept.tag AND stop >= time
ORDER BY scan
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
        self._zoned = source.dialect.marked or ()
        self._tags, self._units = dict[str, int](), dict[str, int]()
        self._spellings: dict[str, str] = {}
        self._results = set(map(name_key, results))
        self._folder = Path(mkdtemp(prefix="imrelm-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        with self._connect() as db:
            pause = self._build(db, layout.pause)
        self.options = replace(self.options, layout=replace(layout, pause=pause))
        self.names = checked_names(self.name, [self._time, *self._group, *self._tags])
        self.stated = {name: kind for name in self._group if (kind := source.stated_kind(name))}
        if source.stated_kind(self._value_column) == "number":  # Then Python has spelt them.
            self.stated |= dict.fromkeys(self._tags, "number")
            self.conventions = self.conventions | {"number": "."}
            self.trained = self.trained | {"number": "."}
        tags = counted(len(self._tags), "tag")
        self.note(f"Read {self.name} as {counted(self._rows, 'row')} of {tags}.")
        used += [source.find(part) for part in layout.time if source.has([part])]
        if others := [name for name in source.names if name not in used]:
            self.note(f"Did not read {listing(others)} in {self.name}.")

    @contextmanager
    def _connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with duckdb.connect(self._folder / "tags.db", config=_CONFIG) as db:
                db.execute("SET enable_progress_bar = false")
                yield db
        except (duckdb.Error, OSError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"Cannot sort {self.name} in {self._folder}: {reason}") from None

    def _build(self, db: duckdb.DuckDBPyConnection, pause: float | None) -> float:
        """Make the tables `scans` and `cells`, and return the longest pause within a scan."""
        columns = "unit: 'INT', tag: 'INT', time: 'DOUBLE', place: 'BIGINT', line: 'BIGINT'"
        written = self._csv("written", self._readings(), f"{columns}, value: 'TEXT'")
        db.execute(f"CREATE VIEW written AS FROM {written}")
        db.execute(_READINGS)
        query = "SELECT count(*), min(line) FROM readings WHERE contradicted"
        [(count, line)] = db.execute(query).fetchall()
        if count:
            self.warn_once(
                f"Left out {counted(count, 'reading')} of {self.name}, first in row {line}, since "
                "a later row gives the same tag another value at the same time.",
                "repeated times",
                self._time,
                remedy=_TELL_APART,
            )
        if pause is None:
            pause = db.execute(_PAUSE).fetchall()[0][0] or 0.0
        db.execute(_STAMPS)
        stamps = chain.from_iterable(iter(lambda: db.fetchmany(chunk_rows(4)), []))
        columns = "scan: 'BIGINT', unit: 'INT', start: 'DOUBLE', stop: 'DOUBLE', line: 'BIGINT'"
        rows = ((number, *scan) for number, scan in enumerate(_scans(stamps, pause)))
        db.execute(f"CREATE TABLE scans AS FROM {self._csv('scans', rows, columns)}")
        db.execute(_CELLS.format(tags=len(self._tags)))
        [(self._rows,)] = db.execute("SELECT count(*) FROM scans").fetchall()
        for file in self._folder.glob("*.csv"):
            file.unlink()
        return pause

    def _csv(self, name: str, rows: Iterable[Iterable], columns: str) -> str:
        """Write rows to a file, and return the SQL that reads them."""
        path = self._folder / f"{name}.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        quoted = glob.escape(str(path)).replace("'", "''")
        # An empty value is a gap that the historian recorded, so it must not become NULL.
        style = """header = false, quote = '"', escape = '"', nullstr = chr(1)"""
        return f"read_csv('{quoted}', auto_detect = false, {style}, columns = {{{columns}}})"

    def _readings(self) -> Iterator[tuple]:
        """Yield each reading's unit, tag, time, place, line and value."""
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
            tags, places = map_distinct(self._tag, tags, int), start + np.arange(len(lines))
            columns = units, tags, times, places, lines, values
            yield from zip(*(column.tolist() for column in columns), strict=True)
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

    def complete(self, names: Sequence[str], named: bool) -> None:
        """A tag that is logged on change may have no reading in a short export."""
        absent = [name for name in names if not self.has([name])]
        if absent and {*map(name_key, names)} & {*map(name_key, self._tags)}:
            self.names = (*self.names, *absent)
            text = f"There is no reading of {listing(absent)} in {self.name}. Took that for gaps."
            self.warn_once(text, "absent tags", *absent)

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        tags = {name: self._tags[name] for name in names if name in self._tags}
        results = [tag for name, tag in tags.items() if name_key(name) in self._results]
        wanted = f"tag IN {[-1, *tags.values()]} AND (fresh OR tag NOT IN {[-1, *results]})"
        units, size = np.array([*self._units], dtype=object), chunk_rows(len(names))
        for start in range(0, self._rows, size):
            rows = f"scan >= {start} AND scan < {start + size}"
            with self._connect() as db:
                scans: Any = db.execute(f"FROM scans WHERE {rows} ORDER BY scan").fetchnumpy()
                cells: Any = db.execute(f"FROM cells WHERE {rows} AND {wanted}").fetchnumpy()
            wide = np.full((len(tags) + 1, len(scans["scan"])), None)
            places = np.zeros(len(self._tags), int)
            places[list(tags.values())] = np.arange(len(tags))
            wide[places[cells["tag"]], cells["scan"] - start] = cells["value"]
            columns = dict(zip(tags, wide, strict=False))
            columns[self._time] = scans["stop"].astype("M8[ms]" if self._kind == "date" else float)
            if self._group:
                columns[self._group[0]] = units[scans["unit"]]
            columns = {name: columns.get(name, wide[-1]) for name in names}
            yield Chunk(columns, scans["line"], f"{self.name}, the scan up to row", self._zoned)


def _scans(stamps: Iterable[tuple], pause: float) -> Iterator[tuple[int, float, float, int]]:
    """Gather sorted stamps into scans. Yield the unit, first and last time, and last line of each.

    A stamp comes with the first time at which one of its tags is read again.
    """
    scan, limit = None, np.inf
    for unit, time, again, line in stamps:
        if scan and unit == scan[0] and time - scan[2] <= pause and time < limit:
            scan, limit = (unit, scan[1], time, line), min(limit, again)
            continue
        if scan:
            yield scan
        scan, limit = (unit, time, time, line), again
    if scan:
        yield scan
