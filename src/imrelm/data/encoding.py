"""Chooses how to encode each column, and warns of what the encoding merges or does not know.

The choices rest on a column's range in all rows, and on its values in the subsample.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Schema
from imrelm.data.encoder import BOUND, CYCLE_DAYS, MAX_LEVELS, Cycles, Encoder, Gaps, Levels, Scaled
from imrelm.data.ranges import Ranges
from imrelm.data.spelling import category_key, group_spellings
from imrelm.errors import InputError, Remedy, listing, some, warn
from imrelm.linalg.threads import split

MAX_ALL_LEVELS = 10_000  # One-hot columns in all. Each is a column of every encoded block.
_ENOUGH_REPEATS = 500  # With so many, texts are codes to learn from, however many are rare.

CONSTANT, EMPTY, IDENTIFIER = "constant", "empty", "like an identifier"
FREE_TEXT = "free text, which only guided models read"

# These words count only alone, since a viscosity index or a sample size is a measurement.
_ROW = "row|record|sample|specimen|obs|observation|case|run|scan|trial|entry"
_NUMBER = "no|nr|num|number"
_ID_NAME = re.compile(
    rf"(?i:(^|[\W_])(id|serial)[\W_]*({_NUMBER})?\W*$|^id_[a-z]+$|^unnamed(: 0| index)"
    rf"|^(({_ROW})[\W_]*)?(index|idx|key)$|^({_ROW})[\W_]*({_NUMBER}|names?|code)?\W*$"
    r"|^(#|(s[lr]?\W*)?(no|nr)\.|nr)$)|^No$|[a-z]I[dD]$"
)


def fit_encoder(
    schema: Schema, ranges: Ranges, subsample: Cells, weights: NDArray, standardize: bool
) -> Encoder:
    """Encode all but the schema's channels, which are prepared apart."""
    numeric, unused = _fit_numeric(schema, ranges, subsample, weights, standardize)
    levels = []
    for column, place in enumerate(schema.textual):
        name = schema.names[place]
        found = _fit_levels(subsample.texts[:, column], weights, name in schema.declared)
        if isinstance(found, str):
            unused[name] = found
        else:
            levels.append(Levels(column, found))
    if (count := sum(len(part.spellings) for part in levels)) > MAX_ALL_LEVELS:
        raise InputError(
            f"The text columns hold {count:,} categories in all; the limit is {MAX_ALL_LEVELS:,}. "
            "Leave some of them out."
        )
    return Encoder(schema, numeric, tuple(levels), unused, ranges.low, ranges.high)


def _fit_numeric(
    schema: Schema, ranges: Ranges, subsample: Cells, weights: NDArray, standardize: bool
) -> tuple[tuple[Scaled | Gaps | Cycles, ...], dict[str, str]]:
    """Return the parts that read numbers and dates, and why the other such columns are left out."""

    def values(column: int) -> NDArray:
        return subsample.dense_numbers(np.array([column]))

    dates = np.array([schema.kinds[place] == "date" for place in schema.numeric], dtype=bool)
    moves, filled, channels = ranges.moves, ~np.isnan(ranges.low), set(schema.channels)
    kept, flagged = moves | (filled & ~dates & (not standardize)), ranges.gaps & filled
    unused = {}
    for column, place in enumerate(schema.numeric):
        name = schema.names[place]
        if name in channels and moves[column]:
            kept[column] = flagged[column] = False
        elif not (kept[column] or flagged[column]):
            unused[name] = CONSTANT if filled[column] else EMPTY
        elif not dates[column] and _ID_NAME.search(name) and _counts_rows(values(column)):
            unused[name] = IDENTIFIER
            kept[column] = flagged[column] = False

    parts: list[Scaled | Gaps | Cycles] = []
    if len(columns := np.flatnonzero(kept)):
        parts.append(_fit_scaled(columns, dates[kept], ranges, subsample, weights, standardize))
    if flagged.any():
        parts.append(Gaps(np.flatnonzero(flagged)))
    cycles = [
        (column, period, phase)
        for column in np.flatnonzero(dates & kept).tolist()
        for period in CYCLE_DAYS
        if _shows_cycle(values(column), period)
        for phase in (0.0, 0.25)
    ]
    if cycles:
        parts.append(Cycles(*map(np.array, zip(*cycles, strict=True))))
    return tuple(parts), unused


def _fit_scaled(
    columns: NDArray, dates: NDArray, ranges: Ranges, cells: Cells, weights: NDArray, scales: bool
) -> Scaled:
    """Standardise the dates among the columns, and the numbers too if it `scales` them."""
    low, high = ranges.low[columns], ranges.high[columns]
    strips = (cells.dense_numbers(columns[part]) for part in split(len(columns), 256))
    described = [describe_numbers(strip, weights) for strip in strips]
    median, scale, distinct = map(np.concatenate, zip(*described, strict=True))
    middle, half = low / 2 + high / 2, high / 2 - low / 2
    fill = np.where(np.isnan(median), middle, median)
    # The two values of a flag, or of a column that hardly ever moves, go to −1 and 1.
    paired = distinct <= 2
    centre, scale = np.where(paired, middle, fill), np.where(paired, half, scale)
    softness = np.where(paired, 0.0, BOUND**-2)
    limit = np.where(paired, BOUND, 1e6) * scale
    # A trend in time is not carried beyond the dates that were seen.
    floor, ceiling = np.where(dates, low, centre - limit), np.where(dates, high, centre + limit)
    if not scales:
        centre[~dates], scale[~dates], softness[~dates] = 0.0, 1.0, 0.0
        floor[~dates], ceiling[~dates] = -np.inf, np.inf
    return Scaled(columns, fill, centre, scale, floor, ceiling, softness)


def _counts_rows(x: NDArray) -> bool:
    return len(np.unique(x)) == len(x) >= 5 and bool((x == np.round(x)).all())


def _shows_cycle(days: NDArray, period: float) -> bool:
    """Tell whether the dates go round at least twice, and fall on more than one spot."""
    turns = days[~np.isnan(days)] / period
    if len(turns) == 0 or np.ptp(turns) < 2:
        return False
    return bool(abs(np.exp(2j * np.pi * turns).mean()) < 0.95)


def describe_numbers(x: NDArray, weights: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return each column's median, a deviation that resists outliers, and its distinct values."""
    x = np.ascontiguousarray(x.T)
    if np.ptp(weights) == 0:
        x, mass = np.sort(x), np.ones(x.shape)
    else:
        order = np.argsort(x)
        x, mass = np.take_along_axis(x, order, axis=1), weights[order]
    mass[np.isnan(x)] = 0.0
    below = np.cumsum(mass, axis=1)

    def quantile(share: float) -> NDArray:
        place = (below < (share - 1e-9) * below[:, -1:]).sum(axis=1)
        return x[np.arange(len(x)), place]

    # Each span is scaled to give a normal column's deviation. The wider ones serve columns that
    # mostly rest at one value, and the whole range serves those that nearly always do.
    scale = np.maximum(
        (quantile(0.75) - quantile(0.25)) / 1.349, (quantile(0.95) - quantile(0.05)) / 3.29
    )
    scale = np.where(scale > 0, scale, (quantile(0.99) - quantile(0.01)) / 4.653)
    scale = np.where(scale > 0, scale, (np.fmax.reduce(x, axis=1) - x[:, 0]) / 8)
    return quantile(0.5), scale, 1 + (np.diff(x, axis=1) > 0).sum(axis=1)


def _fit_levels(
    texts: NDArray, weights: NDArray, declared: bool
) -> tuple[tuple[str, ...], ...] | str:
    """Return the spellings of the commonest categories, or the reason to leave the column out."""
    mass: Counter[str] = Counter()
    for text, weight in zip(texts.tolist(), weights.tolist(), strict=True):
        mass[text or ""] += weight
    spellings = sorted(group_spellings(mass, declared), key=_order)
    distinct, filled = len(spellings) - ("" in mass), int(texts.astype(bool).sum())
    if len(spellings) == 1:
        return CONSTANT if distinct else EMPTY
    rare = distinct > max(20, filled / 2, filled - _ENOUGH_REPEATS)
    if not declared and (rare or distinct == filled >= 5):
        return IDENTIFIER
    common = sorted(spellings, key=lambda texts: -sum(mass[text] for text in texts))
    return tuple(map(tuple, sorted(common[:MAX_LEVELS], key=_order)))


def _order(spellings: list[str]) -> tuple[str, str]:
    return category_key(spellings[0]), spellings[0]


def review(encoder: Encoder) -> None:
    """Refuse a fit that has lost all its inputs but the time, and warn of merged spellings."""
    schema, unused = encoder.schema, encoder.unused
    left = {n: kind for n, kind in zip(schema.names, schema.kinds, strict=True) if n not in unused}
    varied = {IDENTIFIER, FREE_TEXT}.intersection(unused.values())
    if unused and set(left.values()) <= {"date"} and (left or varied):
        reasons = some([f"{name!r} ({why})" for name, why in unused.items()])
        but = f" but the time stamp {listing([*left])}" if left else ""
        raise InputError(
            f"Nothing is left to predict from{but}. Left out: {reasons}. Correct those columns, "
            "declare codes as categorical, or remove them to learn from the time alone."
        )
    for part in encoder.categories:
        warn_merged(schema.names[schema.textual[part.column]], part.spellings)


def warn_merged(name: str, spellings: Iterable[Sequence[str]]) -> None:
    if merged := [" = ".join(map(repr, texts[:4])) for texts in spellings if len(texts) > 1]:
        ways = "give the column a categorical dtype", "name the column in --categorical"
        remedy = Remedy(*(f"To keep them apart, {way}." for way in ways))
        warn(f"Merged spellings in {name!r}: {some(merged)}.", "spellings", [name], remedy=remedy)


def warn_out_of_range(encoder: Encoder, counts: NDArray | int) -> None:
    """Warn of the inputs that `Encoder.count_out_of_range` counted."""
    counts, schema = np.array(counts, ndmin=1), encoder.schema
    if not counts.any():
        return
    unused = {i for i, name in enumerate(schema.names) if name in encoder.unused}
    numeric, textual = set(schema.numeric) - unused, set(schema.textual) - unused
    ignored = " The model ignores what was constant in training: fit it again to learn the effect."
    for kind, what, places, more in (
        ("out of range", "values far outside the training range", numeric, ""),
        ("unseen category", "values not seen in training", textual, ""),
        ("moved constant", "new values", unused, ignored),
    ):
        if found := {schema.names[i]: counts[i] for i in np.flatnonzero(counts) if i in places}:
            where = some([f"{name!r} ({count:,} of the rows)" for name, count in found.items()])
            warn(f"There are {what} in {where}.{more}", kind, found, max(found.values()))
