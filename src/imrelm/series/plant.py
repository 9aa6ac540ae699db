"""A plant's readings and its lab results, joined by time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.data.ranges import outside, widened
from imrelm.errors import InputError, Remedy, counted, listing, warn
from imrelm.linalg.threads import block_rows, split
from imrelm.series import checks
from imrelm.series.timeline import Clock, Lines, Timeline, runs_backwards, spacing
from imrelm.series.timing import Key, Results, Series, Sheet, Tail, by_group

_FAR_RANGES = 3.0  # Nearer results may be a real change of level, and the encoder bounds them.
_MANY_GROUPS = 8  # With so many, a fold can hold out whole ones.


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
    def first(cls, name: str, series: Series, rows: Lines, sheet: Sheet) -> "Plant":
        """Read the rows of a fit, and measure the intervals of its blank series."""
        timing, rows = series.timing, iter(rows)
        if set(series.schema.names) <= {timing.time, timing.group} and timing.lab_delay is None:
            text = f"{name} has no column to predict from, but for the time {timing.time!r}."
            raise InputError(text)
        for cells, _ in (head := list(islice(rows, 1))):
            checks.check_paired_times(name, series, cells)
        timeline = Timeline(name, series, chain(head, rows))
        step, outage = spacing(timeline.times)
        batches = _are_batches(timeline, series.dated)
        series = replace(series, step=step, hole=outage, batches=batches)
        checks.check_stamps(timeline, series, sheet)
        timing.delay(step, series.dated)  # It refuses a duration if the times are no dates.
        results, notes = _joined(timeline, series, sheet)
        series = replace(series, result_hole=max(spacing(results.time)[1], outage))
        checks.check_unheld(timeline, series, results.row)
        return cls(timeline, _in_order(results, series), series, sheet.name, notes)

    @classmethod
    def later(
        cls, name: str, series: Series, rows: Lines, sheet: Sheet, continues: bool = False
    ) -> "Plant":
        """Read rows for a fitted model. If the series `continues`, its tail is their history."""
        if series.targets and not sheet.name:
            text = f"This model uses earlier results of {listing(series.targets)}."
            remedy = Remedy("Pass them as y.", "Give them with --lab.")
            warn(text, "no results", series.targets, remedy=remedy)
        keys = sheet.results.group
        # A warm-up is fitted again on all groups. Otherwise a result needs only its own.
        other = [*(series.groups if series.warm_up else ()), *(() if keys is None else keys)]
        timeline = Timeline(name, series, rows, continues, other if continues else ())
        results, notes = _joined(timeline, series, sheet, continues)
        checks.check_sampling_rate(timeline, series)
        return cls(timeline, _in_order(results, series), series, sheet.name, notes)

    def screened(self, extent: NDArray) -> "Plant":
        """Let no result serve as an input that lies far outside the targets' learnt `extent`."""
        if not (self.series.targets and len(self.results)):
            return self
        beyond = outside(self.results.y, *widened(extent[0], extent[1], _FAR_RANGES))
        far = np.any(beyond, axis=1)
        if count := int(far.sum()):
            text = (
                f"Used {counted(count, 'result')} of {self.lab} as no row's input, for lying far "
                f"outside the training range: first {self.results.y[beyond][0]:.6g}, in row "
                f"{self.results.line[far][0]}."
            )
            warn(text, "outlying target", self.series.targets, count)
        return replace(self, trusted=self.results[~far])

    @cached_property
    def grouped(self) -> Mapping[Key, Results]:
        """Each group's results, in the order of time."""
        return _grouped(self.results)

    @cached_property
    def _known(self) -> Mapping[Key, Results]:
        return self.grouped if self.trusted is None else _grouped(self.trusted)

    def stamps(self, results: Results) -> NDArray:
        """Return the times of some results as the lab wrote them."""
        stamps = np.empty(len(results))
        for key, own in by_group(results.group, len(results)).items():
            stamps[own] = self.timeline.of(key).clock.stamps(results.time[own])
        return stamps

    def already_learnt(self, results: Results) -> NDArray:
        stamps, old = self.stamps(results), np.zeros(len(results), dtype=bool)
        for key, own in by_group(results.group, len(results)).items():
            old[own] = self.series.of(key).has_learnt(stamps[own])
        return old

    def features(self, places: NDArray) -> tuple[Cells, NDArray]:
        """Return some rows of the timeline with their lags, and which of them lack history."""
        return self.timeline.cells(self.series, places, self._known)

    def cells(self, rows: slice) -> tuple[Cells, NDArray]:
        """The same for rows in the order in which they were read."""
        return self.features(self.timeline.places[rows])

    @property
    def block_rows(self) -> int:
        return block_rows(4 * len(self.series.owners))

    def blocks(self) -> Iterator[tuple[Cells, NDArray]]:
        return map(self.cells, split(len(self.timeline.places), self.block_rows))

    def rows(self, results: Results, index: NDArray) -> Rows:
        return Rows(self.features(results.row)[0], results.y, results.weights, index)


def _grouped(results: Results) -> Mapping[Key, Results]:
    """Return each group's results, which are none for a group that is not among them."""
    if results.group is None:
        return defaultdict(lambda: results)
    places = by_group(results.group, len(results))
    return defaultdict(lambda: results[:0], {key: results[own] for key, own in places.items()})


def _are_batches(timeline: Timeline, dated: bool) -> bool:
    """Tell whether the groups are many, or follow each other, so that later rows are of others."""
    if not 1 < (count := len(timeline.spans)) < _MANY_GROUPS:
        return count > 1
    ends = np.array([timeline.times[[own.start, own.stop - 1]] for own in timeline.spans.values()])
    in_runs = np.count_nonzero(np.diff(timeline.group_numbers(timeline.places))) < count
    restarting = not dated and in_runs and count > 2
    return restarting or bool((ends[1:, 0] >= ends[:-1, 1]).all())


def _in_order(results: Results, series: Series) -> Results:
    """Batches are learnt one after the other, and the results of lines by their times."""
    if results.group is None or series.batches:
        return results
    return results[np.lexsort([results.group.astype(str), results.time])]


def _joined(
    timeline: Timeline, series: Series, sheet: Sheet, continues: bool = False
) -> tuple[Results, list[str]]:
    """Give each result its row. Return them by group and time, and notes on that."""
    results, notes, parts, twice = sheet.results, [], [], 0
    if not sheet.stamped:
        rows = timeline.places[results.row]
        results = replace(results, time=timeline.times[rows], row=rows, group=timeline.keys(rows))
    grouped = _grouped(results)
    for key in dict.fromkeys([*timeline.spans, *grouped]):
        rows, tail = timeline.of(key), series.of(key).tail
        own = _matched(rows, series, grouped[key], sheet.stamped)
        twice += len(grouped[key]) - len(own)
        if continues and tail and len(tail.result_times):
            own = _with_earlier(own, tail, rows.clock, key)
        parts.append(own)
    results = Results.join(parts or [results])
    if changes := max((len(span.clock.changes) for span in timeline.spans.values()), default=0):
        times = counted(changes, "time")
        notes.append(f"The clock went back an hour ({times}). Kept those rows in their order.")
    if twice:
        notes.append(f"Left out {counted(twice, 'result')} that came twice at one time.")
    checks.check_held_results(sheet.name, results.y[results.line >= 0])
    return results, notes


def _matched(timeline: Timeline, series: Series, results: Results, stamped: bool) -> Results:
    """Sort one group's results and drop duplicates. Give those that are `stamped` their rows."""
    keys = results.row
    if stamped:
        rows = timeline.rows_as_of(keys := timeline.clock.times(results.time), series)
        results = replace(results, time=keys, row=np.where(rows < 0, -1, rows + timeline.first))
    if runs_backwards(keys):
        results, keys = results[::-1], keys[::-1]
    if (keys[1:] < keys[:-1]).any():
        results = results[np.argsort(keys, kind="stable")]
    if (ties := np.flatnonzero(results.time[1:] == results.time[:-1])).size:
        twice = ties[(results.y[ties] == results.y[ties + 1]).reshape(len(ties), -1).all(axis=1)]
        if not stamped:  # Different rows may share a day, and a class too.
            twice = twice[timeline.same(results.row[twice], results.row[twice + 1])]
        results = results[np.delete(np.arange(len(results)), twice)]
    return results


def _with_earlier(results: Results, tail: Tail, clock: Clock, group: Key) -> Results:
    """Add the kept results that have not come again."""
    old = Results.kept(clock.times(tail.result_times), tail.results, group)
    results = Results.join([old[~np.isin(tail.result_times, clock.stamps(results.time))], results])
    return results[np.argsort(results.time, kind="stable")]
