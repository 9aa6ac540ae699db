"""A plant's rows in time order, beside its results. Only times and results are held in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Schema
from imrelm.linalg.arrays import Aligned
from imrelm.linalg.threads import block_rows, split
from imrelm.series.clock import Clock, in_units, runs_backwards, unfolded
from imrelm.series.spool import Spool, by_page
from imrelm.series.timing import Series, Tail, is_dated
from imrelm.series.windows import run_starts, window_means


@dataclass(frozen=True)
class Results(Aligned):
    """Values of the targets, in time order."""

    time: NDArray
    y: NDArray
    weight: NDArray | None
    line: NDArray  # For messages.
    row: NDArray  # The place in the timeline of the row that each belongs to, or −1.


class Timeline:
    """`places` gives the place in time of each row that came. A `tail` goes before them."""

    def __init__(
        self, schema: Schema, time: str | None, blocks: Iterable[Cells], tail: Tail | None = None
    ) -> None:
        self.schema, self._codes = schema, dict[str | None, int]()
        self._column = None if time is None else schema.numeric.index(schema.names.index(time))
        self._spool, self.clock = Spool(len(schema.names)), Clock(np.empty(0))
        stamps = np.concatenate([np.empty(0), *map(self._add, blocks)])
        count = self._spool.rows
        order: NDArray = np.arange(count, dtype=np.int32 if count < 2**30 else np.int64)
        if time is None:
            times = order + (float(tail.times[-1] + 1 - self._overlap(tail)) if tail else 0.0)
        else:
            times = stamps = in_units(stamps, dated := is_dated(schema, time))
            if runs_backwards(times):
                times, order = times[::-1], order[::-1]
            if dated:
                times, self.clock = unfolded(times, lambda i, j: self.same(*order[[[i], [j]]])[0])
            if (times[1:] < times[:-1]).any():
                ranked = np.argsort(times, kind="stable")
                times, order = times[ranked], order[ranked]
        del stamps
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

    @property
    def _page(self) -> int:
        return block_rows(8 * len(self.schema.names))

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
        ours = tail.cells.dense_numbers()

        def agree(old: NDArray, new: NDArray) -> NDArray:
            new = new[..., : ours.shape[1]]
            return (np.isclose(old, new, rtol=1e-12, atol=0) | np.isnan(old - new)).all(axis=-1)

        def alike(old: NDArray, new: NDArray) -> NDArray:
            return agree(old, new) & ~np.isnan(old - new[..., : ours.shape[1]]).all(axis=-1)

        # Go by the last row that is like no other. Frozen readings would match by chance.
        _, places, counts = np.unique(np.nan_to_num(ours), True, False, True, axis=0)
        single = (i for i in np.sort(places[counts == 1])[::-1] if alike(ours[i], ours).sum() == 1)
        if (mark := next(single, None)) is None:
            return 0
        for part in split(self._spool.rows, self._page):
            found = alike(ours[mark], self._spool.between(part.start, part.stop))
            for start in (np.flatnonzero(found) + part.start - mark).tolist():
                rows = self._spool.between(max(start, 0), min(start + len(ours), self._spool.rows))
                if agree(ours[max(-start, 0) :][: len(rows)], rows).all():
                    return start + len(ours)
        return 0

    def __len__(self) -> int:
        return len(self.times)

    def own_cells(self, places: NDArray) -> Cells:
        """Return rows as they came."""
        return self._cells(*np.hsplit(self._spool.take(places), [len(self.schema.numeric)]))

    def _cells(self, numbers: NDArray, codes: NDArray) -> Cells:
        return Cells(numbers, self._texts[codes.astype(np.intp)])

    def cells(self, series: Series, places: NDArray, results: Results) -> tuple[Cells, NDArray]:
        """Return rows with their derived columns, and which of those rows lack history."""
        width, span = len(self.schema.numeric), (series.reach + 0.5) * series.step
        numbers = np.empty((len(places), width + len(series.derived)), order="F")
        codes = np.empty((len(places), len(self.schema.textual)))
        short, sensed = np.zeros(len(places), dtype=bool), width + sum(map(len, series.windows))
        for own in by_page(places, self._page):
            at = places[own]
            # The rows before the windows show whether the history goes on beyond them.
            since = self.times[at[0]] - span - series.hole
            start = max(int(np.searchsorted(self.times, since)) - 1, 0)
            rows, times = self._spool.between(start, at[-1] + 1), self.times[start : at[-1] + 1]
            at = at - start
            first = run_starts(times, series.hole)[at]
            numbers[own, :sensed] = window_means(
                rows[:, :width], times, series.step, at, first, series.windows
            )
            codes[own], blank = rows[at, width:], np.isnan(rows[:, :width]).all(axis=1)
            resumed = times[run_starts(times, series.hole, blank)[at]]
            short[own] = times[at] - resumed < span - series.step
            if series.targets:
                numbers[own, sensed:], lacking = known_results(series, results, times[at])
                short[own] |= lacking
        return self._cells(numbers, codes), short

    def joined(self, results: Results, step: float, hole: float) -> Results:
        """Give each result the last row at or before its time, unless that row is stale."""
        row = np.searchsorted(self.times, results.time, "right") - 1
        if not len(self):
            return replace(results, row=row)
        before, after = self.times[row], self.times[np.minimum(row + 1, len(self) - 1)]
        running = (after > before) & (after - before <= hole)
        return replace(results, row=np.where(running | (results.time - before < step), row, -1))


def known_results(series: Series, results: Results, now: NDArray) -> tuple[NDArray, NDArray]:
    """Return the last results that had arrived at these rising times, and where some are lacking.

    A result never serves the row of its own time, even without a delay.
    """
    ends, width = series.result_windows, results.y.shape[1]
    reach, slack = max(ends, default=0), 1e-6 * series.step
    last = np.searchsorted(results.time, now - max(series.delay - slack, slack), "right") - 1
    known = last >= 0
    known[known] = now[known] - series.delay - results.time[last[known]] <= series.result_hole
    numbers, lacking = np.full((len(now), width * (1 + len(ends))), np.nan), ~known
    if len(last := last[known]):
        start = max(last[0] - reach, 0)
        near, at = results[start : last[-1] + 1], last - start
        first = run_starts(near.time, series.result_hole)[at]
        counts = np.arange(len(near), dtype=float)
        numbers[known] = window_means(near.y, counts, 1.0, at, first, [ends] * width)
        lacking[known] = at - first < reach
    return numbers, lacking
