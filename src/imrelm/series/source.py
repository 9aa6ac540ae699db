"""The training rows of a soft sensor: each lab result, with the lag features of its row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.errors import InputError, counted
from imrelm.linalg.threads import split
from imrelm.series.history import far_jumps, gone_on, having_learnt
from imrelm.series.plant import Plant
from imrelm.series.timing import STRAY_ROWS, Results, Series, by_group
from imrelm.sources.source import Layout, LocalSource


@dataclass
class SeriesSource(LocalSource):
    layout: Layout
    plant: Plant
    results: Results

    @classmethod
    def of(cls, layout: Layout, plant: Plant, only_new: bool = False) -> "SeriesSource":
        """Take the results that have a row. With `only_new`, there may be none."""
        results, series, name = plant.results, plant.series, plant.timeline.name
        wanted, joined, group = results.line >= 0, results.row >= 0, series.timing.group
        if not (wanted.any() or (only_new and plant.lab)):
            raise InputError(f"No row of {plant.lab or name} has a value for every target.")
        old = wanted & plant.already_learnt(results)
        if only_new and old.any():
            wanted &= ~old
            rows = counted(int(old.sum()), "row")
            plant.notes.append(
                f"Skipped {rows} that the model has already learnt. To correct a result, go back "
                "to a copy of the model from before it."
            )
        elif series.timing.time and (seen := int((old & joined).sum())):
            known = f"The model has already learnt {seen:,} of these rows"
            plant.notes.append(f"{known}, so its scores are optimistic.")
        if unmatched := int((wanted & ~joined).sum()):
            if not (joined.any() or only_new):
                names = f" Check their names in {group!r} too." if group else ""
                raise InputError(
                    f"No result in {plant.lab} falls within the times of {name}. Check the "
                    f"dates of both, and the order of day and month.{names}"
                )
            plant.notes.append(
                f"Left out {counted(unmatched, 'result')} of {plant.lab}, as {name} has no row "
                "at or shortly before that time."
            )
        for span in plant.timeline.spans.values():
            times = plant.timeline.times[span.start : span.stop]
            if len(jumps := far_jumps(series, times, STRAY_ROWS)):
                plant.notes.append(
                    f"The time {series.stamp(times[jumps[0]])} in {name} lies far beyond the rows "
                    "before it. Until more rows follow it, it is taken for a wrong clock."
                )
                beyond = (results.row >= span.start + jumps[0]) & (results.row < span.stop)
                wanted &= ~(beyond & only_new)
        wanted &= joined
        layout = replace(layout, schema=series.widened)
        return cls(layout, plant, results if wanted.all() else results[wanted])

    def with_series(self, series: Series) -> "SeriesSource":
        layout = replace(self.layout, schema=series.widened)
        return SeriesSource(layout, replace(self.plant, series=series), self.results)

    def without(self, index: NDArray) -> "SeriesSource":
        """Drop some results as if they never came, so that they are no later row's input either."""
        results, gone = self.plant.results, self.results[index]
        kept = ~(np.isin(results.time, gone.time) & np.isin(results.line, gone.line))
        plant, own = replace(self.plant, results=results[kept]), np.arange(self.count())
        return SeriesSource(self.layout, plant, self.results[np.delete(own, index)])

    @property
    def name(self) -> str:
        return self.plant.timeline.name

    @property
    def notes(self) -> list[str]:
        return self.plant.notes

    def count(self) -> int:
        return len(self.results)

    def read(self) -> Iterator[Rows]:
        for part in split(self.count(), self.plant.block_rows):
            yield self.plant.rows(self.results[part], np.arange(part.start, part.stop))

    def short_history(self) -> NDArray:
        """Mark the rows that lack history."""
        short = np.zeros(self.count(), bool)
        for part in split(self.count(), self.plant.block_rows):
            short[part] = self.plant.features(self.results.row[part])[1]
        return short

    def places(self, index: NDArray) -> list[str]:
        return [f"row {line}" for line in self.results.line[index].tolist()]

    @property
    def gap(self) -> int:
        """The results to leave out before a validation fold (purging), as a median count.

        They share the windows of its first rows, or had not yet come back from the lab. Among
        batches it is enough that no batch lies on both sides of a fold's start.
        """
        series, times = self.plant.series, self.results.time
        if series.batches:
            return max(map(len, by_group(self.results.group, len(times)).values())) - 1
        now = times[:: len(times) // 1000 + 1]
        since = now - max(series.max_lag * series.step, series.delay)
        return int(np.median(np.searchsorted(times, now) - np.searchsorted(times, since)))

    def last_results(self) -> NDArray:
        """Return the last result that was known at each row, however old, or NaN."""
        plant, y = self.plant, self.results.y
        latest = plant.timeline.times[self.results.row] - plant.series.known_after
        last = np.full(y.shape, np.nan, object if y.ndim == 1 else float)  # Classes may be text.
        for key, own in by_group(self.results.group, self.count()).items():
            place = np.searchsorted(plant.grouped[key].time, latest[own], "right") - 1
            last[own[place >= 0]] = plant.grouped[key].y[place[place >= 0]]
        return last

    def after_learning(self) -> Series:
        """Return the series as it is once these rows have been learnt."""
        plant, series, stamps = self.plant, self.plant.series, self.plant.stamps(self.results)
        learnt = by_group(self.results.group, self.count())
        for key in plant.timeline.spans:
            own = having_learnt(plant.series.of(key), stamps[learnt.get(key, slice(0))])
            own = gone_on(own, plant.timeline.of(key), plant.grouped[key])
            series = series.with_group(key, own)
        return series
