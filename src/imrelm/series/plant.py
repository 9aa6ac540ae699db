"""A plant's readings and its lab results, joined by time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows, Schema
from imrelm.data.ranges import outside, widened
from imrelm.errors import InputError, counted, warn
from imrelm.linalg.threads import block_rows, split
from imrelm.series.checks import check_held_results, check_sampling_rate, check_stamps
from imrelm.series.clock import runs_backwards, spacing
from imrelm.series.results import Results, Sheet
from imrelm.series.timeline import Lines, Timeline
from imrelm.series.timing import Series, Timing

_FAR_RANGES = 3.0  # Nearer results may be a real change of level, and the encoder bounds them.


@dataclass
class Plant:
    """Readings and results on one clock, with the `series` that says which lags to derive."""

    timeline: Timeline
    results: Results
    series: Series
    lab: str  # Where the results came from.
    notes: list[str] = field(default_factory=list)
    trusted: Results | None = None  # Those that may serve as inputs, if not all.

    @classmethod
    def first(cls, name: str, schema: Schema, timing: Timing, rows: Lines, sheet: Sheet) -> "Plant":
        """Read the rows of a fit, and measure their sampling interval. There are no lags yet."""
        time = timing.time
        if schema.names == (time,) and timing.lab_delay is None:
            raise InputError(f"{name} has no column to predict from, but for the time {time!r}.")
        timeline = Timeline(name, schema, time, rows)
        step, outage = spacing(timeline.times)
        series = Series(timing, schema, step, outage, outage, ((),) * len(schema.numeric))
        check_stamps(timeline, series, sheet)
        timing.delay(step, series.dated)  # It refuses a duration if the times are no dates.
        results, notes = _joined(timeline, series, sheet)
        series = replace(series, result_hole=max(spacing(results.time)[1], outage))
        return cls(timeline, results, series, sheet.name, notes)

    @classmethod
    def later(
        cls, name: str, series: Series, rows: Lines, sheet: Sheet, continues: bool = False
    ) -> "Plant":
        """Read rows for a fitted model. If the series `continues`, its tail is their history."""
        tail = series.tail if continues else None
        timeline = Timeline(name, series.schema, series.timing.time, rows, tail)
        results, notes = _joined(timeline, series, sheet)
        check_sampling_rate(timeline, series)
        if tail is not None and len(tail.result_times):
            absent = ~np.isin(tail.result_times, timeline.clock.stamps(results.time))
            times = timeline.clock.times(tail.result_times[absent])
            none = np.full(absent.sum(), -1)
            weight = None if results.weight is None else np.ones(len(none))
            results = Results.join(
                [Results(times, tail.results[absent], weight, none, none), results]
            )
            results = results[np.argsort(results.time, kind="stable")]
        return cls(timeline, results, series, sheet.name, notes)

    def screened(self, extent: NDArray) -> "Plant":
        """Let no result serve as an input that lies far outside the targets' learnt `extent`."""
        if not (self.series.targets and len(self.results)):
            return self
        far = np.any(outside(self.results.y, *widened(extent[0], extent[1], _FAR_RANGES)), axis=1)
        if count := int(far.sum()):
            text = (
                f"Used {counted(count, 'result')} of {self.lab} as no row's input, for lying far "
                f"outside the training range: first {self.results.y[far].flat[0]:.6g}, in row "
                f"{self.results.line[far][0]}."
            )
            warn(text, "outlying target", self.series.targets, count)
        return replace(self, trusted=self.results[~far])

    @property
    def known(self) -> Results:
        """The results that serve as inputs."""
        return self.results if self.trusted is None else self.trusted

    def cells(self, rows: slice) -> tuple[Cells, NDArray]:
        """Return some rows in the order given, with their lags, and which of them lack history."""
        return self.timeline.cells(self.series, self.timeline.places[rows], self.known)

    @property
    def block_rows(self) -> int:
        return block_rows(4 * len(self.series.owners))

    def blocks(self) -> Iterator[tuple[Cells, NDArray]]:
        return map(self.cells, split(len(self.timeline.places), self.block_rows))

    def rows(self, results: Results, index: NDArray) -> Rows:
        """Return the training rows of some results."""
        cells = self.timeline.cells(self.series, results.row, self.known)[0]
        weight = np.ones(len(index)) if results.weight is None else results.weight
        return Rows(cells, results.y, weight, index)


def _joined(timeline: Timeline, series: Series, sheet: Sheet) -> tuple[Results, list[str]]:
    """Sort the results, drop duplicates, and give each its row. Return them, and notes on that."""
    results, notes = sheet.results, []
    if len(timeline.clock.changes):
        times = counted(len(timeline.clock.changes), "time")
        notes.append(f"The clock went back an hour ({times}). Kept those rows in their order.")
    if sheet.stamped:
        keys = timeline.clock.times(results.time)
        results = replace(results, time=keys, row=timeline.rows_as_of(keys, series))
    else:
        keys = timeline.places[results.row]
        results = replace(results, time=timeline.times[keys], row=keys)
    if runs_backwards(keys):
        results, keys = results[::-1], keys[::-1]
    if (keys[1:] < keys[:-1]).any():
        results = results[np.argsort(keys, kind="stable")]
    if (ties := np.flatnonzero(results.time[1:] == results.time[:-1])).size:
        twice = ties[(results.y[ties] == results.y[ties + 1]).reshape(len(ties), -1).all(axis=1)]
        if not sheet.stamped:  # Different rows may share a day, and a class too.
            twice = twice[timeline.same(results.row[twice], results.row[twice + 1])]
        if twice.size:
            results = results[np.delete(np.arange(len(results)), twice)]
            notes.append(f"Left out {counted(len(twice), 'result')} that came twice at one time.")
    check_held_results(sheet.name, results.y)
    return results, notes
