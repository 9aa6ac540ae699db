"""Finds sentinel values, such as −9999, that an instrument wrote where it had no reading.

A value is suspected if it is a customary sentinel or is repeated often, and lies far outside the
range of its column's other values.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, Rows
from imrelm.data.encoder import Encoder
from imrelm.data.ranges import outside, widened
from imrelm.errors import Remedy, listing, shell_word, warn
from imrelm.linalg.threads import split
from imrelm.tasks.task import Task

_NINES = 10.0 ** np.arange(3, 11) - 1
_POSITIVE = np.concatenate([_NINES, _NINES + 0.9, _NINES + 0.99, [32767, 65535, 2**31 - 1]])
_USUAL = np.concatenate([_POSITIVE, -_POSITIVE, [-99, -99.9, -99.99, -999.25, -32768, -(2**31)]])
_USUAL = np.concatenate([_USUAL, _USUAL.astype(np.float32)])
# Fill values, a meter's overload and the largest floats, which each tool rounds in its own way.
_HUGE = np.array([1e20, 1e30, 9.969e36, 9.9e37, 1e38, 3.4e38, 1.797e308])
_LEAST_DAYS = 3650  # A New Year's Day that is nearer than this to the other dates may be real.
_LEAST_DISTINCT = 10  # With fewer, a column is a set of levels, which may be spaced in any way.
_MOST_CODES = 4  # More warnings would bury the others.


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


def _stands_apart(value: float, rest: NDArray, usual: bool) -> bool:
    low, high = rest[0], rest[-1]

    def is_beyond(widths: float) -> bool:
        return bool(outside(np.array(value), *widened(low, high, widths)))

    if value < -1 and low >= 0 and (usual or (value % 1 == 0 and is_beyond(0.05))):
        return True  # The one negative value of a quantity that has no others.
    if 0 <= value < low or high < value <= 0:
        return False  # Nearer to zero than the rest: a plant at rest.
    return is_beyond(0.25 if usual and value < 0 else 3)
