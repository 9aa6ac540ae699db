"""Joins a lab's reference values to a table's rows, by the samples' names."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.spelling import Kind, name_key
from imrelm.errors import InputError, Remedy, counted, listing, warn
from imrelm.reading.layouts import TRANSPOSE
from imrelm.reading.scans import ScanTable
from imrelm.reading.table import Block
from imrelm.reading.typed import TypedTable

_EXTENSION = re.compile(r"\.[a-z]\w{0,4}$")
_REPLICATE = re.compile(r"\.\d+$")  # OPUS numbers the scans of a sample in place of an extension.


def sample_column(table: TypedTable, on: str | None) -> str | None:
    """Return the column that names the samples: the one asked for, or else the layout's own."""
    return table.find(on) if on and table.has([on]) else table.samples


class References:
    """The row of `lab` for each row of `table`. The `columns` are read from there."""

    def __init__(self, table: TypedTable, lab: TypedTable, on: str, columns: Collection[str]):
        self.table, self.lab, self.columns = table, lab, list(columns)
        names, *values, lines = _texts(lab, [lab.find(on), *self.columns])
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(names):
            rows.setdefault(_key(name), []).append(row)
        rows.pop("", None)
        if not (own := sample_column(table, on)) and rows.keys() & map(_key, table.names):
            raise InputError(f"The samples of {lab.name} are columns of {table.name}.", TRANSPOSE)
        scans, _ = _texts(table, [own or table.find(on)])
        files = isinstance(table, ScanTable)
        keys = _matches([*map(_key, scans)], rows.keys(), files)
        for key in filter(None, dict.fromkeys(keys)):
            if any(len({column[row] for row in rows[key]}) > 1 for column in values):
                places = ", ".join(str(lines[row]) for row in rows[key][:8])
                raise InputError(
                    f"In {lab.name}, {names[rows[key][0]][:60]!r} has different references in "
                    f"rows {places}. Keep one row for each sample, such as their mean."
                )
        unused = rows.keys() - keys
        lone_scans = [scan for scan, key in zip(scans, keys, strict=True) if not key]
        lone_rows = [names[rows[key][0]] for key in rows if key in unused]
        if not any(keys):
            raise InputError(
                f"No name in {table.name}, such as {listing(lone_scans, 3)}, is in {lab.name}, "
                f"which has {listing(lone_rows, 3) or 'none'}.",
                Remedy(command="Give --on the column that names the samples."),
            )
        for lone, one, other in (lone_scans, table, lab), (lone_rows, lab, table):
            if lone:
                text = f"{other.name} has no match for {counted(len(lone), 'name')} in {one.name}"
                warn(f"{text}: {listing(lone, 20)}.", "unmatched", rows=len(lone))
        self._rows = np.array([rows[key][0] if key else -1 for key in keys])
        # A lab's table may list each file, and those are still scans of one sample.
        pairs = zip(keys, map(_key, scans), strict=True)
        samples = [_REPLICATE.sub("", key) if files and key == scan else key for key, scan in pairs]
        matched = [*filter(None, samples)]
        self.replicates = np.array(samples, object) if len(set(matched)) < len(matched) else None
        if self.replicates is not None:
            table.note(f"The {len(matched):,} matched scans are of {len(set(matched)):,} samples.")

    def blocks(self, kinds: Mapping[str, Kind], verbatim: Sequence[str] = ()) -> Iterator[Block]:
        """Yield the table's blocks with the lab's columns. Each is typed as its own file has it."""
        theirs = {name: kind for name, kind in kinds.items() if name in self.columns}
        blocks, values, start = list(self.lab.blocks(theirs)), {}, 0
        for name, kind in theirs.items():
            gap = np.array([None if kind == "category" else np.nan])  # For row -1.
            values[name] = np.concatenate([*(block.columns[name] for block in blocks), gap])
        own = {name: kind for name, kind in kinds.items() if name not in theirs}
        for block in self.table.blocks(own, verbatim or self.table.names[:1]):
            rows = self._rows[start : (start := start + len(block.lines))]
            yield replace(block, columns=block.columns | {n: v[rows] for n, v in values.items()})


def _texts(table: TypedTable, names: Sequence[str]) -> list[NDArray]:
    """Return these columns as written, and then the rows' numbers."""
    parts = [[*map(b.verbatim.__getitem__, names), b.lines] for b in table.blocks({}, names)]
    return [*map(np.concatenate, zip(*parts, strict=True))]


def _key(name: str) -> str:
    return name_key(name).replace(" ", "")


def _matches(scans: list[str], known: Collection[str], files: bool) -> list[str]:
    """Return the known name of each scan, or an empty one."""
    # Where samples are called 2 and 2.5, a scan of 1.5 is not a replicate of 1.
    decimals = any(map(_REPLICATE.search, known))

    def match(scan: str) -> str:
        stem = _EXTENSION.sub("", scan)
        sample = _REPLICATE.sub("", stem) if not decimals or (files and stem == scan) else stem
        return next((name for name in (scan, stem, sample) if name in known), "")

    return [*map(match, scans)]
