"""DuckDB, kept small, offline and quiet."""

import glob
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect() -> "DuckDBPyConnection":
    import duckdb  # Slow to import, and small files do without it.

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            "threads": 1,  # The other cores are training.
        }
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal(text: str) -> str:
    """Quote text for SQL. Binding it as a parameter would make DuckDB import pandas."""
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """Quote a path so that it is taken for neither a pattern nor a URL."""
    return literal(glob.escape(str(path.absolute())))


def fetch(connection: "DuckDBPyConnection", query: str) -> list[NDArray]:
    """Return a query's columns, with NaN, NaT or None for NULL."""
    columns = []
    for column in connection.execute(query).fetchnumpy().values():
        values = np.asarray(column)
        if np.ma.is_masked(column):
            values[np.ma.getmaskarray(column)] = None
        columns.append(values)
    return columns


def parse_lines(
    connection: "DuckDBPyConnection",
    text: str,
    *,
    sep: str,
    mark: str,
    nulls: Collection[str],
    width: int,
    wanted: Mapping[int, bool],
) -> list[NDArray] | None:
    """Parse CSV text into the wanted columns, as numbers where True. None if DuckDB objects."""
    import duckdb

    types = ", ".join(f"c{i}: '{'DOUBLE' if wanted.get(i) else 'VARCHAR'}'" for i in range(width))
    texts = ", ".join(f"'c{i}'" for i, numeric in wanted.items() if not numeric)
    usable_nulls = ", ".join(literal(null) for null in nulls if sep not in null)
    with TemporaryDirectory(prefix="imrelm-") as folder:
        path = Path(folder, "batch.csv")
        path.write_bytes(text.encode())
        query = f"""
            SELECT {", ".join(f"c{i}" for i in wanted)} FROM read_csv(
                {path_literal(path)}, columns = {{{types}}}, auto_detect = false, header = false,
                delim = {literal(sep)}, quote = '"', escape = '"', hive_partitioning = false,
                decimal_separator = {literal(mark)}, nullstr = [{usable_nulls}]
                {f", force_not_null = [{texts}]" if texts else ""}
            )"""
        try:
            return fetch(connection, query)
        except duckdb.Error:
            return None
