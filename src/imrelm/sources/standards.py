"""Reads the standards of two instruments, as the training rows were read."""

from collections.abc import Sequence
from typing import Any

from imrelm.data.cells import Cells, Schema
from imrelm.errors import InputError
from imrelm.reading.matching import open_like
from imrelm.reading.options import Origin, ReadOptions


def read_standards(pair: Any, owner: str, schema: Schema, spare: frozenset[str]) -> list[Cells]:
    from imrelm.sources.python import Columns  # It loads scikit-learn, which commands do without.

    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError("standards must be a pair of tables: (first, second).")
    found = []
    for which, table in zip(("first", "second"), pair, strict=True):
        try:
            found.append(Cells.join(list(Columns(schema, owner, spare).read(table).read())))
        except ValueError as error:
            raise InputError(f"In the {which} instrument's standards: {error}") from None
    return found


def open_standards(
    paths: Sequence[str],
    reading: ReadOptions,
    origin: Origin,
    schema: Schema,
    spare: frozenset[str],
) -> list[Cells]:
    opened = (open_like(path, reading, schema, (), origin, spare) for path in paths)
    return [Cells.join(list(match.read(table))) for table, match, _ in opened]
