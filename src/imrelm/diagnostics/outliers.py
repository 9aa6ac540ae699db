"""Targets so far from all others that one of them could ruin a least-squares fit.

A value is wild if a wide empty stretch parts it from the rest. Distance from the mean would not do,
as the real tails of prices and claims lie many deviations out.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.diagnostics.gap_codes import is_usual_code
from imrelm.errors import counted, warn
from imrelm.sources.source import Source
from imrelm.tasks.calibration import Outcomes
from imrelm.tasks.task import Task
from imrelm.training.survey import SUBSAMPLE_ROWS

_LEAST_SPANS = 2.0
_MOST_TAIL_SPANS = 300.0
_MOST_SPANS = 1e6
_ENOUGH_ROWS = 60
_BLOCK_ROWS = 32768
_MOST_NAMED = 5


@dataclass(frozen=True)
class _Trusted:
    """What is known of one target: a sample of its values, their range and their number."""

    sample: NDArray
    low: float
    high: float
    rows: int

    @classmethod
    def within(cls, values: NDArray) -> "_Trusted":
        """Trust all but the outermost few. More than a few are a mode of their own."""
        few = max(len(values) // 100, min(3, len(values) // 5))
        core = np.sort(values)[few : len(values) - few]
        return cls(core, core[0], core[-1], len(core))

    def reach(self, values: NDArray) -> "_Trusted":
        """Take in the values that are near enough, and then those that are near enough to them."""
        trusted = self
        while len(values) and (near := trusted._near(values)).any():
            taken, values = values[near], values[~near]
            low, high = min(trusted.low, taken.min()), max(trusted.high, taken.max())
            trusted = _Trusted(np.append(trusted.sample, taken), low, high, trusted.rows)
        return trusted

    def lacks(self, values: NDArray) -> NDArray:
        return (values < self.low) | (values > self.high)

    @np.errstate(over="ignore")
    def _near(self, values: NDArray) -> NDArray:
        span, beyond = self.high - self.low, np.maximum(self.low - values, values - self.high)
        coded = is_usual_code(values) & ((beyond > span) | ((values < 0) & (self.low >= 0)))
        if not span:  # A constant says nothing of the scale.
            return ~coded
        below, above = self._margins()
        return ~coded & (beyond <= span * np.where(values < self.low, below, above))

    def _margins(self) -> list[float]:
        """Return the empty stretch that is natural on each side, in widths of the range."""
        offsets = self.sample - np.median(self.sample) if len(self.sample) else self.sample
        varied = self.rows * (np.mean(offsets != 0) if offsets.any() else 1.0)
        doubt = 1 + (_ENOUGH_ROWS / varied) ** 3  # A few rows have not shown their tail yet.
        margins = []
        for side in -offsets[offsets <= 0], offsets[offsets >= 0]:
            # The furthest over the typical is 5 for normal data, and 20 or more for prices.
            tail = side.max() / min(np.median(side[side > 0]), side.mean()) if side.any() else 0.0
            spans = np.clip(tail**2 / 12, _LEAST_SPANS, _MOST_TAIL_SPANS)
            margins.append(min(spans * doubt, _MOST_SPANS))
        return margins


def warn_of_wild(task: Task, subsample: Rows, told: set[float]) -> None:
    """Warn of the wild targets that a fit is about to learn, unless they were `told` of."""
    found = []
    for name, values, ends in zip(
        task.names, task.quantities(subsample.y).T, task.extent.T, strict=False
    ):
        trusted = _Trusted.within(values)
        trusted = trusted.reach(np.append(values[trusted.lacks(values)], ends))
        found += [f"{name!r} reaches {v:.6g}" for v in ends[trusted.lacks(ends)] if v not in told]
    if found:
        warn(
            f"{' and '.join(found[:_MOST_NAMED])}, far from its other values. It is learnt as it "
            "is, which can ruin the model. If it is a slip or a total, mend or drop its row. If it "
            "marks a gap, pass it with --na, or in Python drop its rows."
        )


def can_judge(task: Task, rows: Rows) -> bool:
    """Tell whether enough of these targets differ for a wild one among them to have stood out."""
    y = task.quantities(rows.y)
    return bool(((y != np.median(y, axis=0)).sum(axis=0) >= _ENOUGH_ROWS).all())


def tame_among(source: Source) -> Source:
    """Leave out, and name, the rows whose targets are wild beside the others'."""
    count = source.count()
    rows = count and source.sample(lambda rows: SUBSAMPLE_ROWS / count * (rows.weight > 0), seed=0)
    if not rows:
        return source
    trusted = [_Trusted.within(values) for values in source.layout.task.quantities(rows.y).T]
    return _without_wild(source, trusted) if trusted else source


def tame_for(task: Task, outcomes: Outcomes, rows: int, source: Source) -> Source:
    """Leave out, and name, the rows whose targets are wild beside the `rows` already learnt."""
    if not task.extent.size:
        return source
    centre, unit = task.scaling
    recent = outcomes.pairs()[0] * unit + centre
    trusted = [
        _Trusted(values, low, high, rows)
        for values, (low, high) in zip(recent.T, task.extent.T, strict=True)
    ]
    return _without_wild(source, trusted)


def _without_wild(source: Source, trusted: list[_Trusted]) -> Source:
    task = source.layout.task
    outside = source.reduce(functools.partial(_gather_outside, task, trusted), _BLOCK_ROWS)
    if not outside:
        return source
    index, y = map(np.concatenate, zip(*outside, strict=True))
    trusted = [each.reach(v[each.lacks(v)]) for each, v in zip(trusted, y.T, strict=True)]
    wild, found = np.zeros(len(index), dtype=bool), []
    for name, values, each in zip(task.names, y.T, trusted, strict=True):
        if (own := each.lacks(values)).any():
            wild |= own
            places = source.places(index[own][:_MOST_NAMED])
            named = [f"{v:.6g} in {place}" for v, place in zip(values[own], places, strict=False)]
            found.append(
                f"in {name!r} ({own.sum():,} of the rows), which is {each.low:.6g} to "
                f"{each.high:.6g}: {', '.join(named)}{' and more' * (len(named) < int(own.sum()))}"
            )
    if not found:
        return source
    warn(
        f"Left out {counted(int(wild.sum()), 'row')} with a target far outside the training range "
        f"{'; and '.join(found[:_MOST_NAMED])}. If such values are real, as after a change of "
        "level, give those rows again with --accept-wild, or with accept_wild=True in partial_fit."
    )
    return source.without(functools.partial(_outside, task, trusted), index[wild])


def _outside(task: Task, trusted: list[_Trusted], rows: Rows) -> NDArray:
    y = task.quantities(rows.y)
    lacking = [each.lacks(values) for each, values in zip(trusted, y.T, strict=True)]
    return functools.reduce(np.logical_or, lacking) & (rows.weight > 0)


def _gather_outside(task: Task, trusted: list[_Trusted], rows: Rows) -> list[tuple] | None:
    outside = _outside(task, trusted, rows)
    return [(rows.index[outside], task.quantities(rows.y[outside]))] if outside.any() else None
