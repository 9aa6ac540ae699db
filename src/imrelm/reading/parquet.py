"""Parquet files, a range of rows at a time, through DuckDB.

Parquet has no type for durations. pandas, polars and Arrow write integers, and name the unit only
in an Arrow schema among the metadata, which DuckDB ignores. That is a FlatBuffer, laid out by
`Message.fbs` and `Schema.fbs` of the Arrow format. Reading it here spares a need for pyarrow.
"""

import base64
import glob
import json
import re
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
from duckdb import DuckDBPyConnection as Connection
from numpy.typing import NDArray

from imrelm.errors import InputError, listing
from imrelm.reading.header import INDEX_NAME
from imrelm.reading.layouts import FIRST_CELLS, keys_of
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Chunk, NoRowsError, as_column, checked_names, chunk_rows
from imrelm.reading.typed import TypedTable

_COLUMNS_PER_QUERY = 100  # DuckDB holds a page and a dictionary for each column that it reads.
_FLOATS, _INTEGERS = ("FLOAT", "DOUBLE"), ("INT", "INTEGER")
_ZONED = "TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS"
# How a column of each type is read as floats, times or text. Any other is cast to text.
_SQL = {
    **dict.fromkeys([*_FLOATS, "TIMESTAMP_NS", "TIMESTAMPTZ_NS"], "{}"),
    **dict.fromkeys(["DATE", "TIMESTAMP", _ZONED[0]], "make_timestamp(epoch_us({}))"),
    "TIME WITH TIME ZONE": "{}::TIME::VARCHAR",  # Older Arrow marks every time of day as UTC.
    "INTERVAL": "epoch({})",
    "BOOLEAN": "CASE {} WHEN true THEN 'True' WHEN false THEN 'False' END",
}
_CONFIG: dict = {
    "autoinstall_known_extensions": False,
    "enable_external_file_cache": False,
    "temp_directory": "",
    "threads": 1,  # The other cores are training.
}
# Stored units in a second: of a duration or a list of them, or of a record's parts. 0 for others.
Ticks = int | dict[str, int]

_HEADER, _FIELDS, _UNIT = 2, 1, 0  # Slots of a Message, a Schema and a Duration.
_NAME, _TYPE_ID, _TYPE, _CHILDREN = 0, 2, 3, 5  # Slots of a Field.
_DURATION, _STRUCT, _LISTS = 18, 13, (12, 16, 21, 25, 26)


class ParquetTable(TypedTable):
    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        # Neither a pattern nor a URL. Binding it as a parameter would make DuckDB import pandas.
        file = _quoted(glob.escape(str(path.absolute())), "'")
        self._from = f"FROM read_parquet({file}, hive_partitioning = false)"
        with self._connect() as connection:
            relation = connection.sql(self._from)
            # DuckDB renames columns that differ only in case. A flat schema has the real names.
            _, *leaves = connection.sql(f"SELECT name FROM parquet_schema({file})").fetchall()
            flat = len(leaves) == len(relation.columns)
            labels = [label for (label,) in leaves] if flat else relation.columns
            labels = [INDEX_NAME if label == "__index_level_0__" else label for label in labels]
            self.names = checked_names(name, labels)
            self._types = dict(zip(self.names, enumerate(map(str, relation.types), 1), strict=True))
            [(self._rows,)] = relation.count("*").fetchall()
            if not self._rows:
                raise NoRowsError(f"There are no rows in {name}.")
            for column, (i, sql_type) in self._types.items():
                if sql_type in _FLOATS or sql_type.endswith(_INTEGERS):
                    self.stated[column] = "number"
                elif sql_type.endswith("]") or sql_type.startswith("STRUCT"):
                    query = f"SELECT #{i} {self._from} WHERE #{i} IS NOT NULL LIMIT {FIRST_CELLS}"
                    self.nest(column, keys_of(*_fetch(connection, query)))
            query = f"SELECT key, value FROM parquet_kv_metadata({file})"
            metadata = dict(connection.sql(query).fetchall())
        for fact in json.loads(metadata.get(b"pandas", "{}")).get("columns", ()):
            if fact.get("pandas_type") == "categorical":
                self.stated[str(fact["name"]).strip()] = "category"
        self._ticks = self._durations(schema) if (schema := metadata.get(b"ARROW:schema")) else {}

    def _durations(self, schema: bytes) -> dict[str, Ticks]:
        try:
            message = base64.b64decode(schema).removeprefix(b"\xff" * 4)[4:]  # After its length.
            fields = _Place(message, 0).target().slot(_HEADER).target().tables(_FIELDS)
            ticks = list(map(_ticks, fields))
        except (ValueError, IndexError, struct.error):
            raise InputError(f"The Arrow schema in {self.name} is damaged.") from None
        # A tool that chose some columns may have copied the schema of them all.
        pairs = zip(self.names, ticks, strict=True) if len(ticks) == len(self.names) else ()
        found = {name: unit for name, unit in pairs if unit}
        if found and self.options.dialect.as_stored:
            self.note(
                f"Read {listing([*found])} in the file's own unit, as this model's format did. If "
                "it was fitted on a frame, it learnt durations in seconds: fit it again."
            )
            return {}
        return found

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with duckdb.connect(config=_CONFIG) as connection:
                connection.execute("SET enable_progress_bar = false")
                # Prefetching would hold whole row groups in memory.
                connection.execute("SET disable_parquet_prefetching = true")
                connection.execute("SET parquet_metadata_cache = true")
                yield connection
        except (duckdb.Error, UnicodeError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"Cannot read {self.name} as Parquet: {reason}") from None

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        size = chunk_rows(sum(len(self.nested.get(name, "1")) for name in names))
        zoned = {name for name in names if self._types[name][1] in _ZONED}
        # Each query has to find its place in a row group again, at a cost for each column.
        step = size * (5 if len(names) <= _COLUMNS_PER_QUERY else 25)
        with self._connect() as connection:
            for start in range(0, self._rows, step):
                stop, columns = min(start + step, self._rows), list[NDArray]()
                rows = f"WHERE file_row_number >= {start} AND file_row_number < {stop}"
                if "file_row_number" in map(str.lower, self.names):  # It hides DuckDB's own.
                    rows = f"LIMIT {stop - start} OFFSET {start}"
                for i in range(0, len(names), _COLUMNS_PER_QUERY):
                    columns += self._read(connection, names[i:][:_COLUMNS_PER_QUERY], exact, rows)
                named = list(zip(names, columns, strict=True))
                for at in range(0, stop - start, size):
                    # Copies, so that a block which is kept does not keep the whole range.
                    parts = {name: column[at : at + size].copy() for name, column in named}
                    lines = np.arange(start + at, min(start + at + size, stop)) + 1
                    yield Chunk(parts, lines, f"{self.name}, row", zoned)

    def _read(
        self, db: Connection, names: Sequence[str], exact: Collection[str], rows: str
    ) -> list[NDArray]:
        selected = ", ".join(self._select(name, name in exact) for name in names)
        try:
            columns = _fetch(db, f"SELECT {selected} {self._from} {rows}")
        except duckdb.Error as error:
            if len(names) > 1:  # Find the column at fault.
                return [column for name in names for column in self._read(db, [name], exact, rows)]
            raise InputError(
                f"Cannot read the column {names[0]!r} of {self.name}: {str(error).splitlines()[0]}"
                ". Write it again as plain doubles or text, or leave it out with --drop."
            ) from None
        for i, name in enumerate(names):
            if self._decodes(name):
                columns[i] = as_column([None if b is None else bytes(b) for b in columns[i]])
        return columns

    def _decodes(self, name: str) -> bool:
        return self._types[name][1] == "BLOB" and not self.options.dialect.as_stored

    def _select(self, name: str, exact: bool) -> str:
        position, sql_type = self._types[name]
        column = f"#{position}"
        if name in self._ticks and "BIGINT" in sql_type:
            column = _in_seconds(column, self._ticks[name], sql_type.endswith("]"))
            sql_type = sql_type.replace("BIGINT", "DOUBLE")
        if name in self.nested or self._decodes(name):
            return column
        if re.fullmatch(r"DECIMAL\(.*\)", sql_type) or (sql_type.endswith(_INTEGERS) and not exact):
            return f"{column}::DOUBLE"
        return _SQL.get(sql_type, "{}::VARCHAR").format(column)


def _quoted(text: str, quote: str = '"') -> str:
    return quote + text.replace(quote, 2 * quote) + quote


def _in_seconds(column: str, ticks: Ticks, is_list: bool) -> str:
    if isinstance(ticks, dict):
        parts = (f"{_quoted(key)} := ({column}).{_quoted(key)} / {n}" for key, n in ticks.items())
        return f"struct_update({column}, {', '.join(parts)})"
    return f"[x / {ticks} FOR x IN {column}]" if is_list else f"{column} / {ticks}"


def _fetch(connection: Connection, query: str) -> list[NDArray]:
    """Return a query's columns, with NaN, NaT or None for NULL."""
    columns = []
    for column in connection.execute(query).fetchnumpy().values():
        values = np.asarray(column)
        if np.ma.is_masked(column):
            values[np.ma.getmaskarray(column)] = None
        columns.append(values)
    return columns


def _ticks(field: "_Place") -> Ticks:
    if field.number(_TYPE_ID, "B") == _STRUCT:
        parts = {part.text(_NAME): _unit(part) for part in field.tables(_CHILDREN)}
        return {name: ticks for name, ticks in parts.items() if ticks}
    return _unit(field.tables(_CHILDREN)[0] if field.number(_TYPE_ID, "B") in _LISTS else field)


def _unit(field: "_Place") -> int:
    if field.number(_TYPE_ID, "B") != _DURATION:
        return 0
    return 1000 ** field.slot(_TYPE).target().number(_UNIT, "h", default=1)


class _Place(NamedTuple):
    """A position in a FlatBuffer."""

    data: bytes
    at: int

    def read(self, code: str, offset: int = 0) -> int:
        return struct.unpack_from(f"<{code}", self.data, self.at + offset)[0]

    def moved(self, offset: int) -> "_Place":
        return _Place(self.data, self.at + offset)

    def target(self) -> "_Place":
        return self.moved(self.read("I"))

    def slot(self, index: int) -> "_Place":
        """Return where a table's field is, or the table itself if the field was left out."""
        offsets, entry = self.moved(-self.read("i")), 4 + 2 * index
        return self.moved(offsets.read("H", entry) if entry < offsets.read("H") else 0)

    def number(self, index: int, code: str, default: int = 0) -> int:
        return default if (slot := self.slot(index)) == self else slot.read(code)

    def text(self, index: int) -> str:
        start = self.slot(index).target()
        return self.data[start.at + 4 : start.at + 4 + start.read("I")].decode()

    def tables(self, index: int) -> list["_Place"]:
        if (slot := self.slot(index)) == self:
            return []
        vector = slot.target()
        return [vector.moved(4 + 4 * i).target() for i in range(vector.read("I"))]
