"""Sorts a plant's rows by time on disk, and reads them back with their lag features.

Memory holds only each row's time and position, so an export may be larger than memory.
"""

import copy
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, HOUR, Cells
from imrelm.errors import InputError, writing_temporary
from imrelm.linalg.threads import block_rows, split
from imrelm.series.features import held, history_start, with_lags, written
from imrelm.series.timing import Key, Results, Series, Tail

_OUTAGE_STEPS = 10  # Fewer would cut the history at a few lost readings. More would span shutdowns.
_MOST_JUMPS = 0.01  # If a greater share of the stamps go backwards, the rows are simply unsorted.
_MEMORY_BYTES = 2**24  # More would spare mid-sized tables the disk, but add to large ones' peak.
_PAGE_BYTES = 2**16  # Larger pages take fewer reads, but carry more rows that are not wanted.

Lines = Iterable[tuple[Cells, NDArray]]  # Blocks of rows, with each row's line for messages.


def require(holds: NDArray, name: str, lines: NDArray, wanted: str) -> None:
    """Refuse the first row for which a condition fails."""
    if not holds.all():
        raise InputError(f"In {name}, row {lines[np.argmin(holds)]} needs {wanted}.")


@dataclass(frozen=True)
class Clock:
    """Converts between local `stamps`, in which an hour may repeat, and monotonic `times`."""

    changes: tuple[float, ...] = ()  # The last stamp before each change.

    def times(self, stamps: NDArray) -> NDArray:
        """A stamp within a repeated hour is taken for the earlier of its two times."""
        return stamps + HOUR * np.searchsorted(self.changes, stamps)

    def stamps(self, times: NDArray) -> NDArray:
        return times - HOUR * np.searchsorted(self.times(np.array(self.changes)), times)


def in_units(values: NDArray, dated: bool) -> NDArray:
    """Turn dates from days into whole milliseconds, which compare exactly. Copy plain numbers."""
    return np.round(values * DAY) if dated else np.array(values)


def runs_backwards(stamps: NDArray) -> bool:
    return bool((stamps[1:] < stamps[:-1]).sum() > (stamps[1:] > stamps[:-1]).sum())


def monotonic_times(stamps: NDArray, same: Callable[[int, int], bool]) -> tuple[NDArray, Clock]:
    """Find where stamps that otherwise rise go back an hour. Return the times, and the clock.

    Exports that overlap by an hour look alike, but their rows are the `same` both times.
    """
    jumps = np.flatnonzero(stamps[1:] < stamps[:-1]) + 1
    if not 0 < len(jumps) <= 2 + _MOST_JUMPS * len(stamps):
        return stamps, Clock()
    # A row that is merely out of place cannot be within half an hour of both its neighbours.
    longest, repeats = min(spacing(stamps)[1], HOUR / 2), {}
    for jump in jumps.tolist():
        gaps = np.diff(stamps[max(jump - 2, 0) : jump + 2])  # A stray row jumps twice.
        gaps[own := min(jump - 1, 1)] += HOUR
        if (gaps >= 0).all() and (gaps <= longest).all() and gaps[own] > 0:
            twins = np.flatnonzero(stamps[:jump] == stamps[jump])
            if not (len(twins) and same(int(twins[-1]), jump)):
                repeats[float(stamps[jump - 1])] = jump
    clock = Clock(tuple(sorted(repeats)))
    times = clock.times(stamps)
    for last, jump in repeats.items():
        again = (stamps[jump:] <= last) & (stamps[jump:] >= stamps[jump])
        times[jump:][np.logical_and.accumulate(again)] += HOUR
    return times, clock


def spacing(times: NDArray) -> tuple[float, float]:
    """Return the median time between rows, and the longest pause that is not yet an outage.

    A long series is measured on 20 stretches, which saves a copy of all its times.
    """
    gaps = np.concatenate([np.diff(part[:5000]) for part in np.array_split(times, 20)])
    gaps = np.diff(times) if len(times) < 100_000 else gaps
    if not len(gaps := gaps[gaps > 0]):
        return 1.0, float(_OUTAGE_STEPS)
    step, long = np.quantile(gaps, [0.5, 0.9], method="lower").tolist()
    return step, max(_OUTAGE_STEPS * step, 3 * long)


class Spool:
    """A temporary matrix with random access to its rows: in memory while small, and then on disk.

    It reads pages itself, as those of a mapped file would count towards the process's memory.
    """

    def __init__(self, width: int) -> None:
        self.width, self.rows = width, 0
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, rows: NDArray) -> None:
        self._file.seek(8 * self.width * self.rows)
        with writing_temporary():
            self._file.write(np.asarray(rows, np.float64).tobytes())
            self._file.flush()
        self.rows += len(rows)

    def between(self, start: int, stop: int) -> NDArray:
        """Return a range of rows. Like a slice, it may stop beyond the end."""
        self._file.seek(8 * self.width * int(start))
        content = self._file.read(8 * self.width * int(stop - start))
        return np.frombuffer(content).reshape(-1, self.width)

    def take(self, rows: NDArray) -> NDArray:
        result = np.empty((len(rows), self.width))
        for own in by_page(rows, _PAGE_BYTES // (8 * self.width) + 1):
            first, last = rows[own[[0, -1]]]
            result[own] = self.between(first, last + 1)[rows[own] - first]
        return result


def by_page(rows: NDArray, size: int) -> list[NDArray]:
    """Return, for each page that is wanted, the places of its rows in rising order."""
    order = np.argsort(rows, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(rows[order] // size)) + 1) if len(rows) else []


class Span(NamedTuple):
    """Where a group's rows lie in a timeline."""

    start: int
    stop: int
    clock: Clock
    kept: int  # How many of the first are history, from the model's tail.


class Timeline:
    """Rows sorted by group, and then by `times`. `places` gives the position of each that was read.

    Without a time column, the times are row numbers. If the table `continues` the series, each
    group's tail goes before its rows as history, as do the tails of the `other` groups.
    """

    def __init__(
        self,
        name: str,
        series: Series,
        blocks: Lines,
        continues: bool = False,
        other: Iterable[Key] = (),
    ) -> None:
        self.name, self.schema, self._column = name, series.schema, series.time_column
        self.first, self.clock = 0, Clock()  # A view of one group has its own.
        self._spool, self._page = Spool(width := len(self.schema.names)), block_rows(8 * width)
        self._codes = dict[str | None, int]()  # The spool holds a number for each text.
        stamps, members = self._read(series, blocks)
        count, parts = self._spool.rows, {}
        members = {key: np.empty(0, np.int32) for key in other if key not in members} | members
        for key in list(members):
            tail = series.of(key).tail if continues else None
            own = stamps if key is None or self._column is None else stamps[members[key]]
            parts[key] = self._sorted(own, members.pop(key), tail, series.dated)
        del stamps  # Each copy of the times adds to the peak of memory.
        if series.dated:  # Other clocks may restart, so only the table's order tells the groups'.
            parts = dict(sorted(parts.items(), key=lambda item: item[1][0][:1].tolist()))
        self.spans, start = dict[Key, Span](), 0
        for key, (own, _, clock, kept) in parts.items():
            self.spans[key] = Span(start, start := start + len(own), clock, kept)
        self.times = _chained([part[0] for part in parts.values()])
        order = _chained([part[1] for part in parts.values()])
        self._keys = np.array(list(self.spans), dtype=object)
        self._stops = np.array([span.stop for span in self.spans.values()])
        places = np.empty_like(order)
        places[order] = np.arange(len(order), dtype=order.dtype)
        self.places, self._texts = places[:count], np.array(list(self._codes), dtype=object)
        if (order[1:] < order[:-1]).any():
            unsorted, self._spool = self._spool, Spool(width)
            for part in split(len(order), self._page):
                self._spool.append(unsorted.take(order[part]))
        if series.timing.hold:
            self._hold(series, continues)

    def _read(self, series: Series, blocks: Lines) -> tuple[NDArray, dict[Key, NDArray]]:
        """Spool the rows as they come. Return their stamps, and the rows of each group."""
        timing, stamps, numbers = series.timing, [np.empty(0)], [np.empty(0, np.int32)]
        known = dict[Key, int]()
        for cells, lines in blocks:
            stamps.append(in_units(self._add(cells), series.dated))
            require(~np.isnan(stamps[-1]), self.name, lines, f"a time in {timing.time!r}")
            if (keys := series.keys(cells)) is not None:
                require(keys != "", self.name, lines, f"a group in {timing.group!r}")
                numbers.append(np.array([known.setdefault(k, len(known)) for k in keys], np.int32))
        times, groups, count = np.concatenate(stamps), np.concatenate(numbers), self._spool.rows
        del stamps
        if timing.group is None:
            return times, {None: np.arange(count, dtype=np.int32 if count < 2**30 else np.int64)}
        rows = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups)))
        return times, dict(zip(known, rows, strict=False))

    def _sorted(
        self, times: NDArray, order: NDArray, tail: Tail | None, dated: bool
    ) -> tuple[NDArray, NDArray, Clock, int]:
        """Sort one group. Return its times, its rows, its clock, and how many are the tail's."""
        clock = Clock()
        if self._column is None:
            first = float(tail.times[-1] + 1 - self._overlap(tail, order)) if tail else 0.0
            times = first + np.arange(len(order))
        else:
            if runs_backwards(times):
                times, order = times[::-1], order[::-1]
            if dated:
                times, clock = monotonic_times(times, lambda i, j: self.same(*order[[[i], [j]]])[0])
            if (times[1:] < times[:-1]).any():
                ranked = np.argsort(times, kind="stable")
                times, order = times[ranked], order[ranked]
        kept = int(np.searchsorted(tail.times, times[0] if len(times) else np.inf)) if tail else 0
        if tail and kept:
            order = np.append(self._spool.rows + np.arange(kept, dtype=order.dtype), order)
            times = np.append(tail.times[:kept], times)
            self._add(tail.cells[:kept])
        return times, order, clock, kept

    def _hold(self, series: Series, continues: bool) -> None:
        """Fill the held columns. Each group starts from what the model has kept of it."""
        source, self._spool = copy.copy(self), Spool(len(self.schema.names))
        for key in self.spans:
            own, last = source.of(key), Cells.of_gaps(self.schema, 0)
            if (tail := series.of(key).tail) and len(own):
                placed = continues or self._column is not None  # If not, the rows are taken as new.
                last = own._standing(tail) if placed else tail.cells
            for cells in own._pages(len(own)):
                self._add(last := held(series, cells, last))
        self._texts = np.array(list(self._codes), dtype=object)

    def _standing(self, tail: Tail) -> Cells:
        """Return a row, or none, with the values that the tail shows to have stood at the start."""
        if tail.times[0] <= self.times[0] or tail.times[0] > self.times[-1]:
            return tail.cells[: np.searchsorted(tail.times, self.times[0], "right")][-1:]
        # The rows reach back beyond the tail. What they do not write before it has not changed.
        first = tail.cells[np.arange(1)]
        for cells in self._pages(int(np.searchsorted(self.times, tail.times[0], "right"))):
            first.numbers[:, written(cells.numbers).any(axis=0)] = np.nan
            first.texts[:, written(cells.texts).any(axis=0)] = None
        return first

    def _pages(self, count: int) -> Iterator[Cells]:
        return (self.own_cells(np.arange(own.start, own.stop)) for own in split(count, self._page))

    def of(self, group: Key) -> "Timeline":
        """Return a view of one group's rows, which counts from the first of them."""
        part = copy.copy(self)
        part.first, stop, part.clock, _ = self.spans.get(group, Span(0, 0, Clock(), 0))
        part.times = self.times[part.first : stop]
        return part

    def group_numbers(self, places: NDArray) -> NDArray:
        """Return the place in `spans` of each row's group."""
        return np.searchsorted(self._stops, places, "right")

    def keys(self, places: NDArray) -> NDArray | None:
        """Return each row's group, if there are groups."""
        return None if None in self.spans else self._keys[self.group_numbers(places)]

    def _add(self, cells: Cells) -> NDArray:
        """Spool some rows without their stamps, which are no input, and return those."""
        codes = [self._codes.setdefault(text, len(self._codes)) for text in cells.texts.flat]
        rows = np.hstack([cells.dense_numbers(), np.reshape(codes, cells.texts.shape)])
        stamps = np.empty(0)
        if self._column is not None:
            stamps, rows[:, self._column] = rows[:, self._column].copy(), np.nan
        self._spool.append(rows)
        return stamps

    def same(self, places: NDArray, others: NDArray) -> NDArray:
        """Mark the pairs of rows that hold the same readings. Places count from the very first."""
        found = np.empty(len(places), dtype=bool)
        for part in split(len(places), self._page):
            one, other = (self._spool.take(own[part]) for own in (places, others))
            found[part] = np.isclose(one, other, rtol=0, atol=0, equal_nan=True).all(axis=1)
        return found

    def _overlap(self, tail: Tail, order: NDArray) -> int:
        """Without times, find the tail's end among the rows. Return how many lead up to it."""
        old = tail.cells.dense_numbers()

        def new(start: int, stop: int) -> NDArray:
            return self._spool.take(order[max(start, 0) : stop])[:, : old.shape[1]]

        def agree(one: NDArray, other: NDArray) -> NDArray:
            return (np.isclose(one, other, rtol=1e-12, atol=0) | np.isnan(one - other)).all(axis=1)

        def matches(row: NDArray, rows: NDArray) -> NDArray:
            return np.flatnonzero(agree(row, rows) & ~np.isnan(row - rows).all(axis=1))

        # Search for the last row that is unique, as frozen readings would match by chance.
        _, places, counts = np.unique(np.nan_to_num(old), True, False, True, axis=0)
        unique = (i for i in np.sort(places[counts == 1])[::-1] if len(matches(old[i], old)) == 1)
        if (anchor := next(unique, None)) is None:
            return 0
        for part in split(len(order), self._page):
            for start in matches(old[anchor], new(part.start, part.stop)) + part.start - anchor:
                rows = new(start, start + len(old))
                if agree(old[max(-start, 0) :][: len(rows)], rows).all():
                    return int(start) + len(old)
        return 0

    def __len__(self) -> int:
        return len(self.times)

    def own_cells(self, places: NDArray) -> Cells:
        """Return rows as they were read, without lag features."""
        rows, width = self._spool.take(self.first + places), len(self.schema.numeric)
        return Cells(rows[:, :width], self._texts[rows[:, width:].astype(np.intp)])

    def cells(
        self, series: Series, places: NDArray, results: Mapping[Key, Results]
    ) -> tuple[Cells, NDArray]:
        """Return rows with their lag features, and which of those rows lack history."""
        width, parts, pages = len(self.schema.numeric), [], by_page(places, self._page)
        cuts = (np.flatnonzero(np.diff(self.group_numbers(places[own]))) + 1 for own in pages)
        pages = [own for page in map(np.split, pages, cuts) for own in page]
        for own in pages:
            at = places[own]
            first, stop, *_ = self.spans[key := self._keys[self.group_numbers(at[0])]]
            start = first + history_start(series, self.times[first:stop], at[0] - first)
            rows, times = self._spool.between(start, at[-1] + 1), self.times[start : at[-1] + 1]
            texts = self._texts[rows[at - start, width:].astype(np.intp)]
            parts.append(with_lags(series, rows[:, :width], times, at - start, texts, results[key]))
        if not parts:
            return Cells.of_gaps(series.widened, 0), np.zeros(0, dtype=bool)
        (cells, short), order = zip(*parts, strict=True), np.argsort(np.concatenate(pages))
        return Cells.join(cells)[order], np.concatenate(short)[order]

    def rows_as_of(self, times: NDArray, series: Series) -> NDArray:
        """An as-of join: return the last row at or before each time, or −1 if that row is stale."""
        row = np.searchsorted(self.times, times, "right") - 1
        if not len(self):
            return row
        before, after = self.times[row], self.times[np.minimum(row + 1, len(self) - 1)]
        running = (after > before) & (after - before <= series.hole)
        return np.where(running | (times - before < series.step), row, -1)


def _chained(parts: list[NDArray]) -> NDArray:
    """Join arrays, without a copy of a single one."""
    if len(parts) == 1:
        return np.ascontiguousarray(parts[0])
    return np.concatenate([np.empty(0, np.int32), *parts])
