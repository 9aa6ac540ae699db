"""Finds outlying targets, one of which could ruin a least-squares fit.

The inliers start as the trimmed range of the values, and grow by single linkage: a value joins if
it lies within a margin of their range. What never joins is an outlier. The margin is wider for
heavy tails and for few rows. A z-score would not do, as real prices and claims lie many deviations
out.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.data.ranges import outside, widened
from imrelm.diagnostics.gap_codes import is_usual_code
from imrelm.errors import Remedy, counted, warn
from imrelm.sources.source import Source, Without
from imrelm.tasks.task import Task
from imrelm.training.survey import SUBSAMPLE_ROWS

# Margins, in widths of the inliers' range. Wider ones keep more real extremes, and more errors.
_LEAST_MARGIN, _MOST_TAIL_MARGIN, _MOST_MARGIN = 2.0, 300.0, 1e6
_ENOUGH_ROWS = 60  # With fewer, the tail has not shown itself, so the margin widens fast.
_BLOCK_ROWS = 32768  # Only the targets are looked at, so blocks can be large.
_MOST_NAMED = 5  # In one message, which should stay readable.
_NO_ROWS = np.empty(0, np.intp)
_AGAIN = "If such values are real, as after a change of level, give those rows again with"
ACCEPT_WILD = Remedy(f"{_AGAIN} accept_wild=True.", f"{_AGAIN} --accept-wild.")


@dataclass(frozen=True)
class Inliers:
    """One column's inliers: a sample of them, their range and their number."""

    sample: NDArray
    low: float
    high: float
    rows: int
    least_margin: float = _LEAST_MARGIN
    tail_share: float = 1.0  # Of the margin that a long tail earns.

    @classmethod
    def trimmed(cls, values: NDArray) -> "Inliers":
        """Trim the outermost few. More than a few are a mode of their own."""
        few = max(len(values) // 100, min(3, len(values) // 5))
        core = np.sort(values)[few : len(values) - few]
        return cls(core, core[0], core[-1], len(core))

    def grown(self, values: NDArray) -> "Inliers":
        """Take in the values that are near enough, and then those that are near enough to them."""
        inliers = self
        while len(values) and (near := inliers.near(values)).any():
            taken, values = values[near], values[~near]
            low, high = min(inliers.low, taken.min()), max(inliers.high, taken.max())
            inliers = replace(inliers, sample=np.append(inliers.sample, taken), low=low, high=high)
        return inliers

    def exclude(self, values: NDArray) -> NDArray:
        return outside(values, self.low, self.high)

    def near(self, values: NDArray) -> NDArray:
        low, high = self.low, self.high
        odd = outside(values, *widened(low, high, 1.0)) | ((values < 0) & (low >= 0))
        far = is_usual_code(values) & odd
        if low < high:  # A constant says nothing of the scale.
            far |= outside(values, *widened(low, high, *self._margins()))
        return ~far

    @np.errstate(over="ignore")
    def _margins(self) -> list[float]:
        """Return the margins below and above, in widths of the range."""
        offsets = self.sample - np.median(self.sample) if len(self.sample) else self.sample
        varied = self.rows * (np.mean(offsets != 0) if offsets.any() else 1.0)
        widening = 1 + (_ENOUGH_ROWS / varied) ** 3
        margins = []
        for side in -offsets[offsets <= 0], offsets[offsets >= 0]:
            # The furthest over the typical is 5 for normal data, and 20 or more for prices.
            tail = side.max() / min(np.median(side[side > 0]), side.mean()) if side.any() else 0.0
            margin = np.clip(tail**2 / 12 * self.tail_share, self.least_margin, _MOST_TAIL_MARGIN)
            margins.append(min(margin * widening, _MOST_MARGIN))
        return margins


def warn_of_outliers(task: Task, subsample: Rows, told: set[float]) -> None:
    """Warn of the outlying targets that a fit is about to learn, unless they were `told` of."""
    found, targets = dict[str, str](), task.quantities(subsample.y)
    for name, values, ends in zip(task.names, targets.T, task.extent.T, strict=False):
        inliers = Inliers.trimmed(values)
        inliers = inliers.grown(np.append(values[inliers.exclude(values)], ends))
        far = (v for v in ends[inliers.exclude(ends)] if v not in told)
        found |= {f"{name!r} reaches {v:.6g}": name for v in far}
    if found:
        warn(
            f"{' and '.join(list(found)[:_MOST_NAMED])}, far from its other values. It is learnt "
            "as it is, which can ruin the model. If it is a slip or a total, mend or drop its row.",
            "outlying target",
            dict.fromkeys(found.values()),
            remedy=Remedy(command="If it marks a gap, pass it with --na."),
        )


def shows_outliers(task: Task, rows: Rows) -> bool:
    """Tell whether enough of these targets differ for an outlier among them to have stood out."""
    y = task.quantities(rows.y)
    return bool(((y != np.median(y, axis=0)).sum(axis=0) >= _ENOUGH_ROWS).all())


def without_outliers(source: Source) -> Source:
    """Leave out, and name, the rows whose targets are outliers beside the others'."""
    count = source.count()
    rows = count and source.sample(lambda rows: SUBSAMPLE_ROWS / count * (rows.weight > 0), seed=0)
    if not rows:
        return source
    inliers = [Inliers.trimmed(values) for values in source.layout.task.quantities(rows.y).T]
    return without_rows(source, _outliers(source, inliers)) if inliers else source


def without_rows(source: Source, index: NDArray) -> Source:
    return Without(source, index) if len(index) else source


def new_outliers(task: Task, recent: NDArray, rows: int, source: Source, gone: NDArray) -> NDArray:
    """Name and return the rows, not yet `gone`, that are outliers beside the `rows` learnt."""
    ranges = zip(recent.T, *task.extent, strict=True)
    return _outliers(source, [Inliers(y, low, high, rows) for y, low, high in ranges], gone)


def _outliers(source: Source, inliers: list[Inliers], gone: NDArray = _NO_ROWS) -> NDArray:
    task = source.layout.task

    def gather(rows: Rows) -> list[tuple] | None:
        pairs = zip(inliers, task.quantities(rows.y).T, strict=True)
        marks = np.any([each.exclude(values) for each, values in pairs], axis=0) & (rows.weight > 0)
        marks[marks] = ~np.isin(rows.index[marks], gone)
        return [(rows.index[marks], task.quantities(rows.y[marks]))] if marks.any() else None

    if not (candidates := source.reduce(gather, _BLOCK_ROWS)):
        return _NO_ROWS
    index, y = map(np.concatenate, zip(*candidates, strict=True))
    grown = [each.grown(v[each.exclude(v)]) for each, v in zip(inliers, y.T, strict=True)]
    outliers, found = np.zeros(len(index), dtype=bool), {}
    for name, values, each in zip(task.names, y.T, grown, strict=True):
        if (own := each.exclude(values)).any():
            outliers |= own
            places = source.places(index[own][:_MOST_NAMED])
            named = [f"{v:.6g} in {place}" for v, place in zip(values[own], places, strict=False)]
            found[name] = (
                f"in {name!r} ({own.sum():,} of the rows), which is {each.low:.6g} to "
                f"{each.high:.6g}: {', '.join(named)}{' and more' * (len(named) < int(own.sum()))}"
            )
    if count := int(outliers.sum()):
        where = "; and ".join(list(found.values())[:_MOST_NAMED])
        text = f"Left out {counted(count, 'row')} with a target far outside the training range"
        warn(f"{text} {where}.", "outlying target", found, count, ACCEPT_WILD)
    return index[outliers]
