"""Rows from a file or a folder of files, read again for each pass so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.data.checks import MAX_WEIGHT
from imrelm.data.spelling import Kind, category_key
from imrelm.errors import InputError, counted
from imrelm.reading.matching import Match
from imrelm.reading.table import Block
from imrelm.reading.typed import TypedTable
from imrelm.sources.references import References, sample_column
from imrelm.sources.source import Layout, LocalSource, hash_groups


@dataclass
class FileSource(LocalSource):
    layout: Layout
    table: TypedTable
    match: Match
    targets: tuple[str, ...]
    weight: str | None = None
    group: str | None = None
    references: References | None = None  # If the targets are in a lab's table.
    unlabelled: int = 0  # Rows left out for lack of a target, known after a pass.

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def notes(self) -> list[str]:
        rows = counted(self.unlabelled, "row")
        lacking = [f"Left out {rows} of {self.name} for lack of a target."] * bool(self.unlabelled)
        lab = self.references.lab.notes if self.references else []
        return self.table.notes + lab + lacking

    def read(self) -> Iterator[Rows]:
        task = self.layout.task
        kinds = self.match.kinds | dict.fromkeys(self.targets, task.kind)
        extras: dict[str | None, Kind] = {self.weight: "number", self.group: "category"}
        kinds |= {name: kind for name, kind in extras.items() if name is not None}
        start = skipped = 0
        for block in (self.references or self.table).blocks(kinds):
            y, present = task.from_columns([block.columns[name] for name in self.targets])
            rows = Rows(
                self.match.cells(block),
                y,
                self._weights(block, present),
                start + np.cumsum(present) - 1,
                self._groups(block, present, start + skipped),
            )
            count = int(present.sum())
            start, skipped = start + count, skipped + len(rows) - count
            if count:
                yield rows if count == len(rows) else rows[present]
        self.unlabelled = skipped
        if not start:
            raise InputError(f"No row of {self.table.name} has a value for every target.")

    def places(self, index: NDArray) -> list[str]:
        task, places, start = self.layout.task, [], 0
        samples = [*filter(None, [sample_column(self.table, self.table.options.layout.on)])]
        kinds = dict.fromkeys(self.targets, task.kind)
        for block in (self.references or self.table).blocks(kinds, samples):
            own = np.flatnonzero(task.from_columns([block.columns[n] for n in self.targets])[1])
            for row in own[index[(start <= index) & (index < start + len(own))] - start]:
                name = f" ({block.verbatim[samples[0]][row][:60]!r})" if samples else ""
                places.append(f"row {block.lines[row]}{name}")
            start += len(own)
        return places

    def _weights(self, block: Block, present: NDArray) -> NDArray:
        if self.weight is None:
            return np.ones(len(present))
        weight = block.columns[self.weight]
        self._require(block, ~present | (weight >= 0), self.weight, "a weight of at least 0")
        wanted = f"a weight of at most {MAX_WEIGHT:g}"
        self._require(block, ~present | (weight <= MAX_WEIGHT), self.weight, wanted)
        return weight

    def _groups(self, block: Block, present: NDArray, first: int) -> NDArray | None:
        if self.group is None:
            samples = self.references.replicates if self.references else None
            return None if samples is None else hash_groups(samples[first : first + len(present)])
        labels = block.columns[self.group]
        self._require(block, ~present | labels.astype(bool), self.group, "a group")
        return hash_groups(labels, key=lambda text: category_key(text or ""))

    def _require(self, block: Block, holds: NDArray, column: str, wanted: str) -> None:
        if not holds.all():
            line = block.lines[np.argmin(holds)]
            raise InputError(f"In {self.table.name}, row {line} needs {wanted} in {column!r}.")
