"""Sorts a plant's rows by time on disk, and reads them back with their lag features.

Memory holds only each row's time and position, so an export may be larger than memory.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Schema
from imrelm.errors import InputError
from imrelm.linalg.threads import block_rows, split
from imrelm.series.clock import Clock, in_units, monotonic_times, runs_backwards
from imrelm.series.features import history_start, with_lags
from imrelm.series.results import Results
from imrelm.series.spool import Spool, by_page
from imrelm.series.timing import Series, Tail, is_dated

Lines = Iterable[tuple[Cells, NDArray]]  # Blocks of rows, with each row's line for messages.


def require(holds: NDArray, name: str, lines: NDArray, wanted: str) -> None:
    """Refuse the first row for which a condition fails."""
    if not holds.all():
        raise InputError(f"In {name}, row {lines[np.argmin(holds)]} needs {wanted}.")


class Timeline:
    """Rows sorted by `times`. `places` gives the sorted position of each row that was read.

    The `tail` of an earlier table goes before them, as history. Without a time column, the times
    are row numbers.
    """

    def __init__(
        self, name: str, schema: Schema, time: str | None, blocks: Lines, tail: Tail | None = None
    ) -> None:
        self.name, self.schema, self._codes = name, schema, dict[str | None, int]()
        self._column = None if time is None else schema.numeric.index(schema.names.index(time))
        self._spool, self.clock = Spool(len(schema.names)), Clock(np.empty(0))
        self._page, stamps = block_rows(8 * len(schema.names)), [np.empty(0)]
        for cells, lines in blocks:
            stamps.append(self._add(cells))
            require(~np.isnan(stamps[-1]), name, lines, f"a time in {time!r}")
        count = self._spool.rows
        order: NDArray = np.arange(count, dtype=np.int32 if count < 2**30 else np.int64)
        if time is None:
            times = order + (float(tail.times[-1] + 1 - self._overlap(tail)) if tail else 0.0)
        else:
            times = np.concatenate(stamps)
            del stamps  # Each copy of the times adds to the peak of memory.
            times = in_units(times, dated := is_dated(schema, time))
            if runs_backwards(times):
                times, order = times[::-1], order[::-1]
            if dated:
                times, self.clock = monotonic_times(
                    times, lambda i, j: self.same(*order[[[i], [j]]])[0]
                )
            if (times[1:] < times[:-1]).any():
                ranked = np.argsort(times, kind="stable")
                times, order = times[ranked], order[ranked]
        if tail and (early := int(np.searchsorted(tail.times, times[0] if count else np.inf))):
            self._add(tail.cells[:early])
            times = np.append(tail.times[:early], times)
            order = np.append(np.arange(count, count + early, dtype=order.dtype), order)
        self.times, places = np.ascontiguousarray(times), np.empty_like(order)
        places[order] = np.arange(len(order), dtype=order.dtype)
        self.places, self._texts = places[:count], np.array(list(self._codes), dtype=object)
        if (order[1:] < order[:-1]).any():
            unsorted, self._spool = self._spool, Spool(len(schema.names))
            for part in split(len(order), self._page):
                self._spool.append(unsorted.take(order[part]))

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
        """Mark the pairs of rows that hold the same readings."""
        found = np.empty(len(places), dtype=bool)
        for part in split(len(places), self._page):
            one, other = self._spool.take(places[part]), self._spool.take(others[part])
            found[part] = np.isclose(one, other, rtol=0, atol=0, equal_nan=True).all(axis=1)
        return found

    def _overlap(self, tail: Tail) -> int:
        """Without times, find the tail's end among the rows. Return how many lead up to it."""
        old = tail.cells.dense_numbers()

        def new(start: int, stop: int) -> NDArray:
            return self._spool.between(max(start, 0), stop)[:, : old.shape[1]]

        def agree(one: NDArray, other: NDArray) -> NDArray:
            return (np.isclose(one, other, rtol=1e-12, atol=0) | np.isnan(one - other)).all(axis=1)

        def matches(row: NDArray, rows: NDArray) -> NDArray:
            return np.flatnonzero(agree(row, rows) & ~np.isnan(row - rows).all(axis=1))

        # Search for the last row that is unique, as frozen readings would match by chance.
        _, places, counts = np.unique(np.nan_to_num(old), True, False, True, axis=0)
        unique = (i for i in np.sort(places[counts == 1])[::-1] if len(matches(old[i], old)) == 1)
        if (anchor := next(unique, None)) is None:
            return 0
        for part in split(self._spool.rows, self._page):
            for start in matches(old[anchor], new(part.start, part.stop)) + part.start - anchor:
                rows = new(start, start + len(old))
                if agree(old[max(-start, 0) :][: len(rows)], rows).all():
                    return int(start) + len(old)
        return 0

    def __len__(self) -> int:
        return len(self.times)

    def own_cells(self, places: NDArray) -> Cells:
        """Return rows as they were read, without lag features."""
        numbers, codes = np.hsplit(self._spool.take(places), [len(self.schema.numeric)])
        return Cells(numbers, self._texts[codes.astype(np.intp)])

    def cells(self, series: Series, places: NDArray, results: Results) -> tuple[Cells, NDArray]:
        """Return rows with their lag features, and which of those rows lack history."""
        width, parts, pages = len(self.schema.numeric), [], by_page(places, self._page)
        for own in pages:
            at = places[own]
            start = history_start(series, self.times, at[0])
            rows, times = self._spool.between(start, at[-1] + 1), self.times[start : at[-1] + 1]
            texts = self._texts[rows[at - start, width:].astype(np.intp)]
            parts.append(with_lags(series, rows[:, :width], times, at - start, texts, results))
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
