"""Parquet files, a range of rows at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.features.spelling import Kind
from imrelm.reading.columns import Chunk, NoRowsError, chunk_rows
from imrelm.reading.duck import connect, fetch, path_literal
from imrelm.reading.layout import INDEX_NAME
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import checked_names
from imrelm.reading.typed import TypedTable

_COLUMNS_PER_QUERY = 100  # DuckDB holds a page and a dictionary for each column that it reads.
_FLOATS, _INTEGERS = ("FLOAT", "DOUBLE"), ("INT", "INTEGER")


class ParquetTable(TypedTable):
    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self._file = path_literal(path)
        with self._connect() as connection:
            relation = connection.sql(f"FROM read_parquet({self._file}, hive_partitioning = false)")
            # DuckDB renames columns that differ only in case. A flat schema has the real names.
            schema = connection.sql(f"SELECT name FROM parquet_schema({self._file})").fetchall()
            flat = len(schema) - 1 == len(relation.columns)
            labels = [label for (label,) in schema[1:]] if flat else relation.columns
            labels = [INDEX_NAME if label == "__index_level_0__" else label for label in labels]
            self.names = checked_names(name, labels)
            self._types = dict(zip(self.names, enumerate(map(str, relation.types), 1), strict=True))
            [(self._rows,)] = relation.count("*").fetchall()
        if not self._rows:
            raise NoRowsError(f"There are no rows in {name}.")

    @contextmanager
    def _connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with connect() as connection:
                # Prefetching would hold whole row groups in memory.
                connection.execute("SET disable_parquet_prefetching = true")
                connection.execute("SET parquet_metadata_cache = true")
                yield connection
        except (duckdb.Error, UnicodeError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"Cannot read {self.name} as Parquet: {reason}") from None

    def stated_kind(self, name: str) -> Kind | None:
        sql_type = self._types[name][1]
        return "number" if sql_type in _FLOATS or sql_type.endswith(_INTEGERS) else None

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        size = chunk_rows(len(names))
        # Each query has to find its place in a row group again, at a cost for each column.
        step = size * (5 if len(names) <= _COLUMNS_PER_QUERY else 25)
        selected = [_select(*self._types[name], exact=name in exact) for name in names]
        with self._connect() as connection:
            for start in range(0, self._rows, step):
                stop, columns = min(start + step, self._rows), list[NDArray]()
                for i in range(0, len(names), _COLUMNS_PER_QUERY):
                    columns += fetch(
                        connection,
                        f"""SELECT {", ".join(selected[i : i + _COLUMNS_PER_QUERY])}
                        FROM read_parquet(
                            {self._file}, hive_partitioning = false, file_row_number = true
                        ) WHERE file_row_number >= {start} AND file_row_number < {stop}""",
                    )
                for at in range(start, stop, size):
                    rows = slice(at - start, at - start + size)
                    # Copies, so that a block which is kept does not keep the whole range.
                    parts = {name: columns[i][rows].copy() for i, name in enumerate(names)}
                    yield Chunk(parts, np.arange(at, min(at + size, stop)) + 1, f"{self.name}, row")


def _select(position: int, sql_type: str, *, exact: bool) -> str:
    """Return the SQL that reads a column as floats, times or text."""
    column = f"#{position}"
    if sql_type in _FLOATS:
        return column
    if sql_type.endswith("]"):  # A list of any of the types below.
        return f"{column}::VARCHAR"
    if sql_type == "DATE" or sql_type.startswith("TIMESTAMP"):
        return f"make_timestamp(epoch_us({column}))"
    if sql_type == "INTERVAL":
        return f"epoch({column})"
    if sql_type == "BOOLEAN":
        return f"CASE {column} WHEN true THEN 'True' WHEN false THEN 'False' END"
    if sql_type.startswith("DECIMAL") or sql_type.endswith(_INTEGERS):
        return f"{column}::{'VARCHAR' if exact and 'INT' in sql_type else 'DOUBLE'}"
    return f"{column}::VARCHAR"
