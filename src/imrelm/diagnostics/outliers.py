"""Finds values far from all others: outlying targets, and gap codes such as −9999.

One outlier can ruin a least-squares fit. The inliers start as the trimmed range of the values, and
grow by single linkage: a value joins if it lies within a margin of their range. What never joins is
an outlier. The margin is wider for heavy tails and for few rows. A z-score would not do, as real
prices and claims lie many deviations out.

A gap code is what an instrument wrote where it had no reading. A value is suspected if it is a
customary sentinel or is repeated often, and lies far outside the range of its column's others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, Rows
from imrelm.data.encoder import Encoder
from imrelm.data.ranges import outside, widened
from imrelm.errors import Remedy, counted, listing, shell_word, some, warn
from imrelm.linalg.threads import split
from imrelm.sources.source import Source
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

_NINES = 10.0 ** np.arange(3, 11) - 1
_POSITIVE = np.concatenate([_NINES, _NINES + 0.9, _NINES + 0.99, [32767, 65535, 2**31 - 1]])
_USUAL = np.concatenate([_POSITIVE, -_POSITIVE, [-99, -99.9, -99.99, -999.25, -32768, -(2**31)]])
_USUAL = np.concatenate([_USUAL, _USUAL.astype(np.float32)])
# Fill values, a meter's overload and the largest floats, which each tool rounds in its own way.
_HUGE = np.array([1e20, 1e30, 9.969e36, 9.9e37, 1e38, 3.4e38, 1.797e308])
_LEAST_DAYS = 3650  # A New Year's Day that is nearer than this to the other dates may be real.
_LEAST_DISTINCT = 10  # With fewer, a column is a set of levels, which may be spaced in any way.
_MOST_CODES = 4  # More warnings would bury the others.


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
    return source.without(index) if len(index) else source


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
                f"{each.high:.6g}: {some(named, count=own.sum())}"
            )
    if count := int(outliers.sum()):
        where = "; and ".join(list(found.values())[:_MOST_NAMED])
        text = f"Left out {counted(count, 'row')} with a target far outside the training range"
        warn(f"{text} {where}.", "outlying target", found, count, ACCEPT_WILD)
    return index[outliers]


def is_usual_code(values: NDArray) -> NDArray:
    return np.isin(values, _USUAL) | (abs(abs(values)[..., None] / _HUGE - 1) < 0.002).any(axis=-1)


def warn_of_gap_codes(encoder: Encoder, task: Task, subsample: Rows) -> set[float]:
    """Warn of the likely codes among the inputs and the targets, and return the targets'."""
    schema, columns, in_targets = encoder.schema, dict[str, list[str]](), set()
    for column, code in _codes(task.quantities(subsample.y), least_rows=2):
        columns.setdefault(_number(code), []).append(task.names[column])
        in_targets.add(code)
    for strip in split(len(schema.numeric), 256):
        names = [schema.names[place] for place in schema.numeric[strip]]
        dates = np.array([schema.kinds[place] == "date" for place in schema.numeric[strip]])
        # The subsample of a large table may lack a rare code, but the ranges are those of all rows.
        ends = np.array([encoder.low[strip], encoder.high[strip]])
        ends = np.where(is_usual_code(ends) | dates, ends, np.nan)
        x = np.concatenate([subsample.cells.dense_numbers(strip), ends])
        found = [(i, _number(code)) for i, code in _codes(x, least_rows=1) if not dates[i]]
        found += [(i, text) for i in np.flatnonzero(dates).tolist() for text in _dates(x[:, i])]
        for i, text in found:
            if names[i] not in encoder.unused:
                columns.setdefault(text, []).append(names[i])
    for text, names in list(columns.items())[:_MOST_CODES]:
        ways = "make it NaN in X, and drop its rows in y", f"pass --na={shell_word(text)}"
        found_in = f"{text} in {listing(names)} lies far from the other values"
        remedy = Remedy(*(f"If it marks a gap, {way}." for way in ways))
        text = f"{found_in}, like a code for a gap, but is learnt as it is."
        warn(text, "gap code", names, remedy=remedy)
    return in_targets


def _number(code: float) -> str:
    return repr(code).removesuffix(".0")


def _dates(days: NDArray) -> list[str]:
    """Return the codes among dates. Calendars and clocks start and end at the turn of a year."""
    days = np.unique(days[~np.isnan(days)])
    times = np.round(days * DAY).astype("M8[ms]")
    before, after = ((times + np.timedelta64(n, "D")).astype("M8[Y]") for n in (-1, 2))
    turn = before < after
    if turn.all():
        return []
    low, high = days[~turn][[0, -1]]
    margin = max(high - low, _LEAST_DAYS)
    far = outside(days, low - margin, high + margin)
    return np.datetime_as_string(times[turn & far], "auto").tolist()


def _codes(x: NDArray, least_rows: int) -> Iterator[tuple[int, float]]:
    """Yield columns with their codes. Even a usual code must fill `least_rows`."""
    often = max(3, len(x) // 200)
    suspect = np.zeros(x.shape[1], dtype=bool)
    for end in np.fmin.reduce(x), np.fmax.reduce(x):
        suspect |= is_usual_code(end) | ((end != 0) & ((x == end).sum(axis=0) >= often))
    for column in np.flatnonzero(suspect).tolist():
        values, counts = np.unique(x[~np.isnan(x[:, column]), column], return_counts=True)
        usual = is_usual_code(values)
        if len(plain := np.flatnonzero(~usual)) < 2:
            continue
        for place in np.flatnonzero(usual & (counts >= least_rows)):
            if _stands_apart(values[place], values[plain], usual=True):
                yield column, float(values[place])
        for place, rest in (plain[0], plain[1:]), (plain[-1], plain[:-1]):
            repeated = counts[place] >= often and len(rest) >= _LEAST_DISTINCT
            if repeated and _stands_apart(values[place], values[rest], usual=False):
                yield column, float(values[place])


@np.errstate(over="ignore")
def _stands_apart(value: float, rest: NDArray, usual: bool) -> bool:
    low, high = rest[0], rest[-1]
    beyond, width = max(low - value, value - high), high - low
    if value < -1 and low >= 0 and (usual or (value % 1 == 0 and beyond > 0.05 * width)):
        return True  # The one negative value of a quantity that has no others.
    if 0 <= value < low or high < value <= 0:
        return False  # Nearer to zero than the rest: a plant at rest.
    return beyond > (0.25 if usual and value < 0 else 3) * width
