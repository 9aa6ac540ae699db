"""The input of `imrelm run`. Each line is a table of one row, whose unreadable cells are gaps."""

import json
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, Queue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.cli.tables import has_gap_like_class
from imrelm.data.cells import Cells
from imrelm.data.spelling import Kind, name_key
from imrelm.errors import InputError, collecting, listing
from imrelm.model.model import Model
from imrelm.reading.layouts import clock_of, day_of
from imrelm.reading.matching import Match
from imrelm.reading.options import ReadOptions, TableLayout
from imrelm.reading.table import Block, Chunk, as_column, spell
from imrelm.reading.typed import TypedTable
from imrelm.series.history import tail_of
from imrelm.series.timeline import in_units
from imrelm.series.timing import Series
from imrelm.spectra.channels import check_wavelengths

_MOST_BYTES = 2**20  # Room for the widest table that can be fitted.
_TICK = 0.2  # Seconds between looks at the clock while no line comes. Windows sees Ctrl-C then.
_READ_AHEAD = 16  # Lines. It bounds the memory that a quick sender can fill.
_TWICE = object()  # The value of a key that a line has more than once.
_ONE_ROW = np.zeros(1, np.intp)


def input_lines() -> Iterator[bytes]:
    """Yield the lines of standard input, cut if too long, and empty ones while it is idle.

    A thread reads them, as Windows cannot wait on a pipe with a timeout.
    """
    lines, descriptor = Queue[bytes | OSError | None](_READ_AHEAD), sys.stdin.fileno()

    def read() -> None:
        try:
            # Python aborts on exit if a thread is still waiting inside `sys.stdin` itself.
            with open(descriptor, "rb", closefd=False) as stream:
                while line := stream.readline(_MOST_BYTES + 1):
                    lines.put(line)
                    while line and not line.endswith(b"\n"):
                        line = stream.readline(_MOST_BYTES)
            lines.put(None)
        except OSError as error:
            lines.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            line = lines.get(timeout=_TICK)
        except Empty:
            line = b""
        if isinstance(line, OSError):
            raise line
        if line is None:
            return
        yield line


@dataclass(frozen=True)
class Line:
    """What a line holds, by the model's own names for its columns."""

    given: dict[str, Any]  # As it was written.
    values: dict[str, NDArray]  # One value each. Gaps are left out.
    unreadable: dict[str, str]  # Why.
    doubts: dict[str, str]  # Of values that were read, but are written unlike those of training.
    unknown: list[str]
    tag: str | None = None  # If it is a row of a long table: the one column that it gives.

    def cells(self, model: Model) -> Cells:
        names = model.schema.names
        match = Match(model.schema, {i: n for i, n in enumerate(names) if n in self.values})
        return match.cells(Block(self.values, {}, _ONE_ROW))

    def lack(self, name: str) -> str:
        """Say why a column has no value."""
        return self.unreadable.get(name, f"{name!r} is missing")

    def time(self, series: Series) -> float:
        return float(in_units(self.values[str(series.timing.time)], series.dated)[0])

    def ignored(self) -> list[str]:
        """Word a remark on the keys that the model does not know, if there are any."""
        return [f"ignored {listing(self.unknown, 5)}, unknown to the model"] * bool(self.unknown)


@dataclass(frozen=True)
class Scan:
    """Lines with one tag each that make a row, by the rule of `reading.long`. More may follow."""

    line: Line  # With each tag's latest value, and the time of the latest.
    times: dict[str, float]  # When each tag was read in this scan.

    @classmethod
    def after(cls, series: Series) -> "Scan":
        """Start from the values of the last row."""
        schema, cells, values = series.schema, tail_of(series).cells[-1:], {}
        for part, places in (cells.numbers, schema.numeric), (cells.texts, schema.textual):
            for place, value in zip(places, part.T, strict=True):
                if len(value) and value[0] is not None and value[0] == value[0]:
                    values[schema.names[place]] = value
        return cls(Line({}, values, {}, {}, []), {})

    @property
    def stop(self) -> float:
        return max(self.times.values(), default=-np.inf)

    def with_reading(self, line: Line, series: Series) -> "Scan":
        assert line.tag and series.timing.time
        old, time = self.line, line.time(series)

        def held(earlier: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
            return {tag: own for tag, own in earlier.items() if tag != line.tag} | new

        values = held(old.values, line.values)
        if time < self.stop:
            values[series.timing.time] = old.values[series.timing.time]
        unreadable, doubts = held(old.unreadable, line.unreadable), held(old.doubts, line.doubts)
        merged = replace(line, values=values, unreadable=unreadable, doubts=doubts)
        return Scan(merged, self.times | {line.tag: time})


class LineReader:
    """Reads a model's columns and some `others`. Those of no kind are only passed on."""

    def __init__(self, model: Model, others: dict[str, Kind | None]) -> None:
        self._schema = schema = model.schema
        spare, task, origin = model.spare_in_updates, model.task, model.origin
        self._kinds: dict[str, Kind | None] = dict.fromkeys(origin.columns if origin else ())
        self._kinds |= {
            name: None if name in spare else kind
            for name, kind in zip(schema.names, schema.kinds, strict=True)
        }
        self._kinds |= dict.fromkeys(task.names, task.kind) | others
        self._layout = origin.layout if origin else TableLayout()
        self._literal = {*schema.declared, *(task.names if has_gap_like_class(task) else ())}
        # One row must not overrule training, or 13/02 would be read one way and 01/02 another.
        trained = schema.dialect.conventions
        self._options = ReadOptions(
            decimal=trained.get("number"),
            dates=trained.get("date") or (origin.dates if origin else None),
            na=model.gap_marks,
            dialect=schema.dialect,
            labels=model.labels,
        )

    def __call__(self, text: bytes) -> Line:
        fields = _with_stamp(dict(self._flattened(_parsed(text))), self._layout)
        fields, tag = _with_tag(fields, self._layout)
        table = _Row(self._options)
        table.names = tuple(fields)
        table.expect(self._kinds)
        spelt, keys = {}, {}
        with suppress(InputError):  # The channels that it lacks are named as missing.
            spelt = check_wavelengths(self._schema, table.names, table.name, ())
        for name in self._kinds:
            if table.has([key := spelt.get(name, name)]):
                with suppress(InputError):  # It could mean several keys, which stay unknown.
                    keys[name] = table.find(key)
        given, found = {name: fields[key] for name, key in keys.items()}, set(keys.values())
        tag = next((name for name, key in keys.items() if key == tag), None)
        line = Line(given, {}, {}, {}, [key for key in fields if key not in found], tag)

        kinds = {}
        for name, value in given.items():
            if (kind := self._kinds[name]) and (flaw := _flaw(value)):
                line.unreadable[name] = f"{name!r} {flaw}"
            elif kind:
                kinds[name], table.columns[name] = kind, as_column([value])
        table.names, table.literal = tuple(kinds), self._literal
        table.compare_marks({n: n for n in kinds if n in self._schema.names}, self._schema.dialect)
        with collecting(passed_on=False) as findings:
            _read(table, kinds, line)
        line.doubts.update({name: each.text for each in findings for name in each.columns})
        return line

    def _flattened(self, fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Part the lists and records that training had too."""
        for name, value in fields.items():
            keys = self._schema.dialect.nested.get(name)
            parts = dict(enumerate(value)) if isinstance(value, list) else value
            if keys and isinstance(parts, dict) and parts.keys() == set(keys):
                yield from ((f"{name}[{key}]", part) for key, part in parts.items())
            else:
                yield name, value


def _taken(fields: dict[str, Any], names: Sequence[str]) -> tuple[dict[str, Any], list[Any]]:
    """Return the other fields, and the values of those of `names` that are there."""
    keys = {name_key(key): key for key in fields}
    found = [keys[key] for key in map(name_key, names) if key in keys]
    return {k: v for k, v in fields.items() if k not in found}, [fields[key] for key in found]


def _with_stamp(fields: dict[str, Any], layout: TableLayout) -> dict[str, Any]:
    """Join the date and the clock. One of them alone must hold both."""
    if len(layout.time) < 2 or not layout.stamp or _taken(fields, [layout.stamp])[1]:
        return fields
    others, parts = _taken(fields, layout.time)
    texts = [part.strip() for part in parts if isinstance(part, str) and part.strip()]
    stamp = f"{day_of(texts[0])} {clock_of(texts[1])}" if len(texts) == 2 else "".join(texts)
    return others | {layout.stamp: stamp} if ":" in stamp else others


def _with_tag(fields: dict[str, Any], layout: TableLayout) -> tuple[dict[str, Any], str | None]:
    """Put a long table's value under its tag's name, and return that too."""
    others, parts = _taken(fields, layout.long or ())
    if len(parts) < 2:
        return fields, None
    tag = spell(parts[0]).strip()
    return _object([*others.items(), (tag, parts[1])]), tag


class _Cell(Chunk):
    def place(self, row: int, name: str) -> str:
        return repr(name)


class _Row(TypedTable):
    def __init__(self, options: ReadOptions) -> None:
        super().__init__("the line", options)
        self.columns: dict[str, NDArray] = {}

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        yield _Cell({name: self.columns[name] for name in names}, _ONE_ROW, self.name)


def _read(table: _Row, kinds: dict[str, Kind], line: Line) -> None:
    """Read all the cells at once or, if one is refused, each by itself."""
    try:
        columns = next(table.blocks(kinds)).columns
    except InputError as error:
        if len(kinds) == 1:  # The remedy is left out, as it is for a file.
            line.unreadable.update(dict.fromkeys(kinds, error._finding.text.rstrip(".")))
            return
        for name, kind in kinds.items():
            _read(table, {name: kind}, line)
    else:
        line.values.update({n: c for n, c in columns.items() if c[0] is not None and c[0] == c[0]})


def _parsed(text: bytes) -> dict[str, Any]:
    if len(text) > _MOST_BYTES:
        raise InputError(f"the line is longer than {_MOST_BYTES:,} bytes")
    try:
        # Bad bytes within a text spoil only that text.
        decoded = text.decode("utf-8-sig", "replace")
        fields = json.loads(decoded, object_pairs_hook=_object, parse_int=_integer)
    except (ValueError, RecursionError) as error:
        form = "UTF-8" if "\ufffd" in decoded else "JSON"
        raise InputError(f"the line is not valid {form}: {error}") from None
    if not isinstance(fields, dict):
        raise InputError("the line is not a JSON object of column names and values")
    return fields


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        fields[key] = value if fields.get(key, value) is value else _TWICE
    return fields


def _integer(digits: str) -> int | float:
    """Long codes keep their digits. What no float can hold becomes infinite, and so is refused."""
    return int(digits) if np.isfinite(number := float(digits)) else number


def _flaw(value: Any) -> str:
    if value is _TWICE:
        return "is given twice"
    if isinstance(value, list | dict):
        return "holds a list or an object, not one value"
    return "has bytes that are not UTF-8" * (isinstance(value, str) and "\ufffd" in value)
