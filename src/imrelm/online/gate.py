"""The gate before all learning: it stops faults of the plant, but not its drift.

A fault is a jump, a change of unit, a dead instrument's 0 or gap code, or a long run of one value.
Only rows that are learnt change what the gate knows, so a fault never becomes familiar by lasting.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows, uniform
from imrelm.data.encoder import Encoder
from imrelm.data.ranges import Ranges, outside, widened
from imrelm.data.runs import LONG_RUN, Runs, long_runs, run_lengths
from imrelm.diagnostics.faults import (
    LEAST_JUMP,
    LONGEST_LIMIT,
    Column,
    in_another_unit,
    is_sentinel,
)
from imrelm.diagnostics.outliers import ACCEPT_WILD, new_outliers, without_rows
from imrelm.errors import Remedy, counted, listing, warn
from imrelm.linalg.threads import block_rows
from imrelm.model.model import Model, UpdateState
from imrelm.model.prediction import Tally
from imrelm.series.faults import ALL_STUCK, NOT_STUCK
from imrelm.sources.source import Source

_MOST_NAMED = 5  # In one message, which should stay readable.
_JUMP, _UNIT = "far from the range learnt so far", "probably in another unit"
_ZERO = "0, which is outside the range learnt so far and may mark a failed analysis"
_AGAIN = "If the readings are real, give those rows again with"
ACCEPT = Remedy(f"{_AGAIN} accept_unfamiliar=True.", f"{_AGAIN} --accept-unfamiliar.")


@dataclass(frozen=True)
class _Fault:
    name: str  # Of its column, or "" for all inputs together.
    what: str
    index: NDArray


def row_faults(model: Model, cells: Cells) -> NDArray:
    """Say what is wrong with each row of a series, judged alone, if it must teach nothing."""
    reasons, x = np.full(len(cells), "", dtype=object), cells.dense_numbers()
    rows, columns = np.nonzero(outside(x, *_ranges(model)) & model.encoder.measured)
    # Backwards, so that the first column has the last word.
    for at, far in reversed(_jumps(model, columns, x[rows, columns], together=False).items()):
        owner = model.owners[model.encoder.schema.numeric[at]]
        if owner < len(model.schema.names):  # An earlier result has met the gate for targets.
            reasons[rows[far]] = f"{model.names[owner]!r} is far outside its range"
    for row, place in enumerate(() if cells.stuck is None else cells.stuck):
        if place == ALL_STUCK:
            reasons[row] = "all tags are frozen"
        elif place != NOT_STUCK:
            reasons[row] = f"{model.names[place]!r} is stuck"
    return reasons


def without_faulty_inputs(model: Model, source: Source) -> Source:
    """Leave out, and name, the rows whose inputs are at fault. Their order counts."""
    (low, high), encoder = _ranges(model), model.encoder
    names = [encoder.schema.names[place] for place in encoder.schema.numeric]

    def gather(rows: Rows) -> Tally:
        x, rescaled = rows.cells.dense_numbers(), []
        beyond = outside(x, low, high) & encoder.measured
        for at in np.flatnonzero(beyond.any(axis=0)).tolist() if len(rows) > 1 else ():
            marks = in_another_unit(x[:, at], _input(model, at).sample, alone=False)
            if (marks & beyond[:, at]).any():
                beyond[marks, at] = False
                rescaled.append(_Fault(names[at], _UNIT, rows.index[marks]))
        row, column = np.nonzero(beyond)
        runs = Runs.of(_readings(encoder, rows.cells), rows.index)
        return Tally(faults=rescaled, runs=[runs], strays=[(rows.index[row], column, x[beyond])])

    if not (found := _gathered(source, gather)):
        return source
    faults = found["faults"]
    index, columns, values = map(np.concatenate, zip(*found["strays"], strict=True))
    for at, far in _jumps(model, columns, values, together=True).items():
        what = f"{values[far[0]]:.6g}, {_JUMP} ({low[at]:.6g} to {high[at]:.6g})"
        faults.append(_Fault(names[at], what, index[far]))
    faults += _stuck_inputs(model, found["runs"])
    return without_rows(source, _told(source, faults, "faulty input", ACCEPT))


def without_faulty_targets(model: Model, source: Source) -> Source:
    """Leave out, and name, the rows whose targets are 0, in another unit, stuck, or outliers."""
    if not (task := model.task).extent.size:
        return source
    centre, unit = task.scaling
    recent = model.calibration.outcomes.pairs()[0] * unit + centre
    recent[abs(recent) < 1e-6 * abs(centre)] = 0.0  # Standardised, a 0 does not come back exactly.
    known, index = np.concatenate([task.extent, recent]), np.arange(-len(recent), 0)
    takes_zero = task.loss.refusal(0.0) is None  # If not, a 0 gets the loss's own error.

    def gather(rows: Rows) -> Tally:
        y, faults = task.quantities(rows.y), []
        for name, values, sample, own in zip(task.names, y.T, known.T, recent.T, strict=True):
            if (marks := in_another_unit(values, sample)).any():
                faults.append(_Fault(name, _UNIT, rows.index[marks]))
            if takes_zero and (zero := values == 0).any():
                far = Column(own, index).out_of_reach(values, sample.min(), sample.max())
                faults += [_Fault(name, _ZERO, rows.index[zero])] if far[zero].any() else []
        return Tally(faults=faults, runs=[Runs.of(y, rows.index)])

    if not (found := _gathered(source, gather)):
        return source
    runs = _continued(_latest(model)[:, -len(task.names) :], found["runs"])
    for at, value, *_ in runs:  # Like 0, a run's value does not come back exactly.
        recent[abs(recent[:, at] - value) < 1e-6 * unit[at], at] = value
    faults = [*found["faults"], *_stuck(runs, recent, index, task.names)]
    gone = _told(source, faults, "outlying target", ACCEPT_WILD)
    outliers = new_outliers(task, recent, model.rows, source, gone)
    return without_rows(source, np.union1d(gone, outliers))


@dataclass(frozen=True)
class Learnt:
    """What the gate notes of rows that are learnt. It adds up across blocks, in their order."""

    ranges: Ranges
    latest: NDArray

    @classmethod
    def of(cls, model: Model, rows: Rows) -> "Learnt":
        last = rows[-LONGEST_LIMIT:]
        latest = np.hstack([_readings(model.encoder, last.cells), model.task.quantities(last.y)])
        return cls(Ranges.of(rows.cells.dense_numbers()), latest)

    def __add__(self, other: "Learnt") -> "Learnt":
        latest = np.concatenate([self.latest, other.latest])[-LONGEST_LIMIT:]
        return Learnt(self.ranges + other.ranges, latest)

    def added_to(self, model: Model, state: UpdateState) -> UpdateState:
        low, high = _ranges(model)
        both = Learnt(Ranges(low, high, self.ranges.gaps), _latest(model)) + self
        ranges = np.array([both.ranges.low, both.ranges.high])
        return replace(state, ranges=ranges, latest=both.latest)


def _gathered(source: Source, gather: Callable[[Rows], Tally]) -> Tally | None:
    counted_rows = source.weighted(lambda rows: np.ones(len(rows)))  # Drops those of weight 0.
    return counted_rows.reduce(gather, block_rows(4 * len(source.layout.schema.names)))


def _ranges(model: Model) -> NDArray:
    """Return the least and the greatest value ever learnt in each column of `Cells.numbers`."""
    if model.state and model.state.ranges is not None:
        return model.state.ranges
    ranges = np.array([model.encoder.low, model.encoder.high])
    if (familiar := model.familiar) and len(familiar.low):  # It may have followed updates.
        at = familiar.observer.numeric[0].columns
        ranges[:, at] = np.fmin(ranges[0, at], familiar.low), np.fmax(ranges[1, at], familiar.high)
    return ranges


def _jumps(model: Model, columns: NDArray, values: NDArray, together: bool) -> dict[int, NDArray]:
    """Of some values outside their columns' ranges, return the places of the faults, by column."""
    if not len(values):
        return {}
    (low, high), found = _ranges(model), {}
    suspect = outside(values, *widened(low[columns], high[columns], LEAST_JUMP))
    for at in np.unique(columns[suspect | is_sentinel(values)]):  # Others need no closer look.
        own, column = np.flatnonzero(columns == at), _input(model, at)
        found[at] = own[column.jumps(values[own], low[at], high[at], model.rows, together)]
    return {at: far for at, far in found.items() if len(far)}


def _sample(model: Model) -> tuple[Cells, NDArray]:
    """Return some of the rows learnt, and their places. That of the last row learnt is −1."""
    if model.state and (memory := model.state.memory) is not None:
        return memory.cells, memory.index - model.state.seen
    cells = model.background or Cells.of_gaps(model.encoder.schema, 0)
    return cells, np.arange(-len(cells), 0)


def _input(model: Model, at: int) -> Column:
    cells, index = _sample(model)
    return Column(cells.dense_numbers(slice(at, at + 1))[:, 0], index)


def _readings(encoder: Encoder, cells: Cells) -> NDArray:
    """Return what may stand still: the numbers, the categories' places, and a hash of them all."""
    columns = [cells.dense_numbers(np.flatnonzero(encoder.measured))]
    for part in encoder.categories:
        texts = cells.texts[:, part.column]
        columns.append(np.where(texts.astype(bool), part.places(texts), np.nan)[:, None])
    x = np.hstack(columns)
    bits = np.where(np.isnan(x), np.nan, x).view(np.uint64)  # Every gap gets the same ones.
    hashes = (bits ^ (bits >> 32)) @ (2 * np.arange(x.shape[1], dtype=np.uint64) + 1)
    return np.column_stack([x, uniform(hashes, 0)])


def _latest(model: Model) -> NDArray:
    """Return the readings and then the targets of the last rows that updates have learnt."""
    if model.state and model.state.latest is not None:
        return model.state.latest
    readings = model.encoder.measured.sum() + len(model.encoder.categories) + 1
    return np.empty((0, readings + model.task.extent.shape[1]))


def _stuck_inputs(model: Model, runs: Sequence[Runs]) -> Iterator[_Fault]:
    encoder, latest = model.encoder, _latest(model)
    latest = latest[:, : latest.shape[1] - model.task.extent.shape[1]]
    if found := _continued(latest, runs):
        schema, (cells, index) = encoder.schema, _sample(model)
        places = [*np.compress(encoder.measured, schema.numeric)]
        places += [schema.textual[part.column] for part in encoder.categories]
        names = [*(schema.names[place] for place in places), ""]
        # Rows are often sorted by a category, so only its gaps count.
        labels = range(encoder.measured.sum(), len(places))
        found = [run for run in found if run[0] not in labels or np.isnan(run[1])]
        yield from _stuck(found, _readings(encoder, cells), index, names)


def _continued(latest: NDArray, runs: Sequence[Runs]) -> list[tuple]:
    """Return the long runs of new rows, which may have begun among the latest ones learnt."""
    # Most often no run goes on, or is long, and a stream of single rows is spared the rest.
    opening, before = runs[0], []
    if len(latest):
        last = np.stack([latest[-1, opening.column], opening.value])
        if (run_lengths(last)[1] > 1)[opening.opens].any():
            before = [Runs.of(latest, np.arange(-len(latest), 0))]
    if not before and sum(own.length.max() for own in runs) < LONG_RUN:
        return []
    return [run for run in long_runs([*before, *runs]) if run[3] >= 0]


def _stuck(
    runs: list[tuple], sample: NDArray, index: NDArray, names: Sequence[str]
) -> Iterator[_Fault]:
    @functools.cache
    def before(at: int, start: int) -> Column:
        """A run must not vouch for itself."""
        return Column(sample[index < start, at], index[index < start])

    for at, value, first, last, length in runs:
        limit = before(at, min(first, 0)).run_limit(value)
        if -first < min(limit, LONGEST_LIMIT) and length >= limit:  # Or it has been accepted.
            what = "empty" if np.isnan(value) else "stuck at one value"
            what = what if names[at] else "All inputs stand still"
            yield _Fault(names[at], what, np.arange(max(first, 0), last + 1))


def _told(source: Source, faults: list[_Fault], kind: str, remedy: Remedy) -> NDArray:
    """Warn of the faults, if there are any, and return the indices of their rows."""
    if not faults:
        return np.empty(0, np.intp)
    index = np.unique(np.concatenate([fault.index for fault in faults]))
    found = []
    for what in [*dict.fromkeys(fault.what for fault in faults)][:_MOST_NAMED]:
        own = [fault for fault in faults if fault.what == what]
        names = [*dict.fromkeys(fault.name for fault in own if fault.name)]
        rows = np.unique(np.concatenate([fault.index for fault in own]))
        first, last = source.places(rows[[0, -1]])
        where = f"{len(rows):,} rows from {first} to {last}" if len(rows) > 1 else first
        subject = f"{listing(names, _MOST_NAMED)} {'are' if names[1:] else 'is'} " * bool(names)
        found.append(f"{subject}{what}, in {where}.")
    text = f"Left out {counted(len(index), 'row')} with a fault. {' '.join(found)}"
    warn(text, kind, dict.fromkeys(f.name for f in faults if f.name), len(index), remedy)
    return index
