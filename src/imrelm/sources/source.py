"""The interface to training rows, wherever they are stored: a map-reduce over blocks.

Arrays, files and Dask collections each implement `reduce`. Counts, ranges and samples are built on
it, so they do not depend on where the rows are, or on how they are cut into blocks.
"""

import functools
import hashlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows, Schema, uniform
from imrelm.data.checks import MAX_WEIGHT
from imrelm.data.ranges import Ranges
from imrelm.errors import InputError, require
from imrelm.linalg.threads import block_rows, map_ahead, map_blocks, split
from imrelm.tasks.task import Task

T = TypeVar("T")
OfRows = Callable[[Rows], T | None]  # A statistic of a block, which adds up over blocks.
Watch = Callable[[int], None]  # Told the number of rows in each finished block.
_WAIT_SECONDS = 30  # Long enough for workers to start, short enough not to look like a hang.


@dataclass(frozen=True)
class Layout:
    """What the rows hold."""

    schema: Schema
    task: Task  # Fitted or not.
    from_text: bool = False  # Whether labels were typed by people, so that spellings vary.
    # The texts in each column of categories, which a table notes as its rows are read.
    seen: Mapping[int, set[str | None]] = field(default_factory=dict)


@dataclass(frozen=True)
class Summary:
    """What the first pass finds."""

    rows: int
    weightless: int
    weight: float
    inputs: Ranges
    targets: Any  # The task's statistics of the targets: class counts, or ranges.

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(*map(operator.add, vars(self).values(), vars(other).values()))


class Source(ABC):
    layout: Layout

    @abstractmethod
    def reduce(self, function: OfRows[T], size: int, watch: Watch | None = None) -> T | None:
        """Sum `function` over blocks of at most `size` rows, and tell `watch` of each block's rows.

        None counts as nothing, and is the sum of no rows.
        """

    def count(self) -> int:
        """Count the rows, whatever their weight."""
        return self.reduce(len, self._scan_size) or 0

    def summary(self, watch: Watch | None = None) -> Summary:
        statistics = self.layout.task.statistics

        def summarise(rows: Rows) -> Summary:
            weightless, weight = int((rows.weight == 0).sum()), float(rows.weight.sum())
            inputs = Ranges.of(rows.cells.dense_numbers())
            return Summary(len(rows), weightless, weight, inputs, statistics(rows))

        if (summary := self.reduce(summarise, self._scan_size, watch)) is None:
            raise InputError("There are no rows to learn from, or every weight is zero.")
        if summary.weight and not 1 / MAX_WEIGHT <= summary.weight <= MAX_WEIGHT * summary.rows:
            raise InputError(
                f"The weights add up to {summary.weight:g}, which is too far from 1 to compute "
                "with. Divide them all by the largest."
            )
        return summary

    def sample(self, chance: Callable[[Rows], NDArray | float], seed: int) -> Rows:
        """Take each row with its chance, by a draw that depends only on its index and the seed."""
        picked = self.reduce(
            lambda rows: [rows[uniform(rows.index, seed) < chance(rows)]], self._scan_size
        )
        return Rows.join(picked or [])

    def weighted(self, factor: Callable[[Rows], NDArray]) -> "Source":
        """Return these rows with their weights scaled, and without those of weight 0."""

        def weigh(rows: Rows) -> Rows:
            rows = replace(rows, weight=rows.weight * factor(rows))
            return rows if (counted := rows.weight > 0).all() else rows[counted]

        return _Mapped(self, weigh)

    def without(self, index: NDArray) -> "Source":
        """Leave out some rows. A series overrides this, as it must stay a series."""
        return _Without(self, index)

    def places(self, index: NDArray) -> list[str]:
        """Say where some rows are, for a message."""
        return [f"row {i}" for i in index.tolist()]

    @property
    def _scan_size(self) -> int:
        return block_rows(4 * len(self.layout.schema.names), most=32768)


class LocalSource(Source):
    """A source that this process reads, while threads work on the blocks already read."""

    @abstractmethod
    def read(self) -> Iterator[Rows]: ...

    def reduce(self, function: OfRows[T], size: int, watch: Watch | None = None) -> T | None:
        blocks = (rows[part] for rows in self.read() for part in split(len(rows), size))
        return _total(map_blocks(lambda rows: (len(rows), function(rows)), blocks), watch)


@dataclass
class HeldRows(LocalSource):
    layout: Layout
    rows: Rows

    def count(self) -> int:
        return len(self.rows)

    def read(self) -> Iterator[Rows]:
        yield self.rows


@dataclass(frozen=True)
class CheckedInputs:
    """X, checked and ready to be read in blocks."""

    read: Callable[[], Iterable[Cells]]
    rows: int
    seen: Mapping[int, set[str | None]] = field(default_factory=dict)  # As in `Layout`.


@dataclass
class ArraySource(LocalSource):
    """An array, memory-mapped or not, a sparse matrix or a frame. None is copied."""

    layout: Layout
    inputs: CheckedInputs
    y: NDArray
    weight: NDArray | None = None
    group: NDArray | None = None
    first: int = 0  # The index of the first row, when these are part of more.

    def count(self) -> int:
        return self.inputs.rows

    def read(self) -> Iterator[Rows]:
        start = 0
        for cells in self.inputs.read():
            for part in split(len(cells), 2**18):  # Indices and weights take memory too.
                rows = slice(start + part.start, start + part.stop)
                index = np.arange(rows.start, rows.stop) + self.first
                weight = np.ones(len(index)) if self.weight is None else self.weight[rows]
                group = None if self.group is None else self.group[rows]
                yield Rows(cells[part], self.y[rows], weight, index, group)
            start += len(cells)


class _Mapped(Source):
    """Another source's blocks, each changed by a function."""

    def __init__(self, source: Source, change: Callable[[Rows], Rows]) -> None:
        self.source, self.change, self.layout = source, change, source.layout

    def places(self, index: NDArray) -> list[str]:
        return self.source.places(index)

    def reduce(self, function: OfRows[T], size: int, watch: Watch | None = None) -> T | None:
        change = self.change  # Workers are sent the function, which must not hold the source.

        def of_changed(rows: Rows) -> T | None:
            return function(changed) if len(changed := change(rows)) else None

        return self.source.reduce(of_changed, size, watch)


class _Without(_Mapped):
    """A source's rows but those at `index`. The rest are numbered as if those had never come."""

    def __init__(self, source: Source, index: NDArray) -> None:
        self._gone = gone = np.sort(index)

        def skip(rows: Rows) -> Rows:
            rows = rows[~np.isin(rows.index, gone)]
            return replace(rows, index=rows.index - np.searchsorted(gone, rows.index))

        super().__init__(source, skip)

    def count(self) -> int:
        return self.source.count() - len(self._gone)

    def places(self, index: NDArray) -> list[str]:
        kept_before = self._gone - np.arange(len(self._gone))
        return self.source.places(index + np.searchsorted(kept_before, index, "right"))


class Appended(Source):
    """Some rows in memory, and then those of another source."""

    def __init__(self, held: Rows, source: Source) -> None:
        offset = len(held)
        shifted = _Mapped(source, lambda rows: replace(rows, index=rows.index + offset))
        self._parts = HeldRows(source.layout, held), shifted
        self.layout = replace(source.layout, seen={})

    def reduce(self, function: OfRows[T], size: int, watch: Watch | None = None) -> T | None:
        return add(*(part.reduce(function, size, watch) for part in self._parts))


@contextmanager
def on_cluster(source: Source, address: str | None) -> Iterator[Source]:
    """With an address, have a running Dask cluster work on the blocks that are read here."""
    if address is None:
        yield source
        return
    assert isinstance(source, LocalSource)
    distributed = require("distributed", extra="dask")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise InputError(f"The cluster at {address} has no workers. Start one.") from None
        yield _OnCluster(source, client)


class _OnCluster(Source):
    def __init__(self, source: LocalSource, client: Any) -> None:
        self.source, self.client, self.layout = source, client, source.layout

    def places(self, index: NDArray) -> list[str]:
        return self.source.places(index)

    def reduce(self, function: OfRows[T], size: int, watch: Watch | None = None) -> T | None:
        layout = self.layout

        def of_block(rows: Rows) -> tuple[int, T | None]:
            return len(rows), HeldRows(layout, rows).reduce(function, size)

        pool, threads = self.client.get_executor(pure=False), sum(self.client.nthreads().values())
        return _total(map_ahead(pool, of_block, self.source.read(), max(threads, 1)), watch)


def _total(results: Iterable[tuple[int, T | None]], watch: Watch | None) -> T | None:
    """Add up blocks' results, each given with its number of rows."""
    so_far = None
    for count, result in results:
        so_far = add(so_far, result)
        if watch:
            watch(count)
    return so_far


def add(*parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return functools.reduce(operator.add, present) if present else None


def hash_groups(labels: NDArray, key: Callable[[Any], str] = str) -> NDArray:
    """Return a number for each label that is the same in every block and process."""
    items = labels.tolist()
    known = {label: hashlib.blake2b(key(label).encode(), digest_size=8) for label in set(items)}
    numbers = {label: int.from_bytes(digest.digest()) for label, digest in known.items()}
    return np.fromiter(map(numbers.__getitem__, items), np.uint64, len(items))
