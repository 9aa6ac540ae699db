"""Learns what is familiar from a sample of the rows, which follows updates and forgetting."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows, uniform
from imrelm.data.encoder import RAW_LIMIT, Codes, Encoder, Raw
from imrelm.data.encoding import describe_numbers
from imrelm.data.ranges import Ranges
from imrelm.linalg.threads import one_blas_thread
from imrelm.settings import Settings
from imrelm.trust.novelty import NEW, NoveltyDetector, Relations, Reservoir, standardised

_ROWS, _FEWEST_ROWS, _NUMBERS = 2000, 200, 500_000
_REFIT_AFTER = 100  # Rows.
_FOLDS = 4
_MOST_AXES = 64
_LEAST_NOISE = 1e-4
_FLAGGED = 0.004  # The share of left-out rows that each measure would flag.
_UNSEEN = 0.005  # The share of rows that new categories may be expected to flag.


def first_familiar(
    settings: Settings, encoder: Encoder, subsample: Rows, seen: int, seed: int
) -> tuple[NoveltyDetector, Reservoir]:
    schema = encoder.schema
    # Time always moves on, so dates are not watched.
    used = (
        schema.kinds[i] == "number" and schema.names[i] not in encoder.unused
        for i in schema.numeric
    )
    columns = np.flatnonzero(list(used))
    observer = replace(
        encoder, numeric=(Raw(columns),) * bool(len(columns)), levels=tuple(encoder.categories)
    )
    memory, ranges = recollection(settings, subsample, seen, seed), None
    if not settings.fades:
        observer = _knowing(observer, subsample.cells, keep=True)
        gaps = np.isin(columns, encoder.gapped)
        ranges = Ranges(encoder.low[columns], encoder.high[columns], gaps)
    return _fitted(settings, observer, ranges, memory, seen), memory


def followed(
    settings: Settings, familiar: NoveltyDetector, memory: Reservoir, new: Reservoir, seen: int
) -> tuple[NoveltyDetector, Reservoir]:
    """Take new rows into the sample, and now and then learn from it again."""
    memory = merged(memory, new, seen - _horizon(settings))
    if seen - familiar.seen < min(_REFIT_AFTER, len(memory) / 10):
        return familiar, memory
    ranges = None if settings.fades else Ranges(familiar.low, familiar.high, familiar.gaps)
    return _fitted(settings, familiar.observer, ranges, memory, seen), memory


def recollection(settings: Settings, rows: Rows, seen: int, seed: int) -> Reservoir:
    draw = uniform(rows.index, seed)
    kept = _kept(rows.cells, rows.index, draw, seen - _horizon(settings))
    cells = rows.cells[kept]
    return Reservoir(Cells(cells.dense_numbers(), cells.texts), rows.index[kept], draw[kept])


def merged(first: Reservoir, second: Reservoir, oldest: float = -math.inf) -> Reservoir:
    both = Reservoir.join([first, second])
    return both[_kept(both.cells, both.index, both.draw, oldest)]


def _kept(cells: Cells, index: NDArray, draw: NDArray, oldest: float) -> NDArray:
    most = np.clip(_NUMBERS // (cells.numbers.shape[1] + 1), _FEWEST_ROWS, _ROWS)
    recent = np.flatnonzero(index >= min(oldest, index.max()))
    return (
        recent if len(recent) <= most else np.sort(recent[draw[recent].argpartition(most)[:most]])
    )


def _horizon(settings: Settings) -> float:
    """Return the age at which a row leaves the window, or has faded to a twentieth."""
    faded = 3 / (1 - settings.forgetting) if settings.forgetting < 1 else math.inf
    return min(faded, settings.window or math.inf)


def _knowing(observer: Encoder, cells: Cells, keep: bool) -> Encoder:
    """Give a code to each category of these rows, and to the earlier ones if they are kept."""
    levels = []
    for part in observer.levels:
        texts = sorted({text or "" for text in cells.texts[:, part.column].tolist()})
        places = [part.place(text) for text in texts]
        old = part.spellings if keep else [part.spellings[i] for i in sorted(set(places) - {-1})]
        new = [(text,) for text, place in zip(texts, places, strict=True) if place < 0]
        levels.append(Codes(part.column, (*old, *new)))
    return replace(observer, levels=tuple(levels))


def _fitted(
    settings: Settings, observer: Encoder, known: Ranges | None, memory: Reservoir, seen: int
) -> NoveltyDetector:
    observer = _knowing(observer, memory.cells, keep=known is not None)
    x = observer(memory.cells)
    numbers, codes = np.hsplit(x, [x.shape[1] - len(observer.levels)])
    values = np.where(numbers == -RAW_LIMIT, np.nan, numbers)
    ranges = Ranges.of(values) + known if known else Ranges.of(values)
    low, high = (
        np.clip(np.nan_to_num(end), -RAW_LIMIT, RAW_LIMIT) for end in (ranges.low, ranges.high)
    )
    least = 1e-9 * np.maximum(np.abs(low), np.abs(high)) + 1e-30
    centre, scale, _ = map(np.nan_to_num, describe_numbers(values, np.ones(len(x))))
    scale = np.maximum(np.where(scale > 0, scale, (high - low) / 8), least)
    z, gaps = standardised(numbers, centre, scale)

    # Later rows of a series are not like their neighbours, so there a fold is a stretch of time.
    order = np.argsort(memory.index if settings.ordered else memory.draw)
    folds = np.array_split(order, _FOLDS) if len(x) >= 3 * _FOLDS and len(low) else []
    residual, distance, excess = np.zeros(z.shape), np.zeros(len(z)), np.zeros(len(z))
    with one_blas_thread():
        relations = _relations(np.where(gaps, 0.0, z))
        if gaps.any():
            z = relations.filled(z, gaps)
            relations = _relations(z)
        for rows in folds:
            residual[rows], distance[rows, None] = _relations(np.delete(z, rows, 0))(
                z[rows], gaps[rows]
            )
            rest = Ranges.of(np.delete(values, rows, 0))
            beyond = np.fmax(values[rows] - rest.high, rest.low - values[rows])
            margin = _margin(rest.low, rest.high, centre, scale)
            excess[rows] = np.fmax.reduce(
                beyond / np.where(margin > 0, margin, np.nan), axis=1, initial=0
            )

    def edge(measure: NDArray) -> float:
        """Few rows say little of a rare quantile, so leave them more room."""
        if not folds:
            return 1e30
        return float(np.quantile(measure, 1 - _FLAGGED) * (1 + 3 / math.sqrt(len(z))))

    usual = _usual(residual)
    relative = residual / usual
    if len(z) < _FEWEST_ROWS:  # Each column's greatest would be its own limit, and never exceed it.
        for rows in folds:
            relative[rows] = residual[rows] / _usual(np.delete(residual, rows, 0))
    widening = (
        max(np.quantile(excess, 1 - _FLAGGED), 1.0) if len(z) >= _FEWEST_ROWS else 1 + 10 / len(z)
    )
    return NoveltyDetector(
        observer,
        low,
        high,
        np.maximum(_margin(low, high, centre, scale) * widening, least),
        ranges.gaps,
        centre,
        scale,
        relations,
        usual * max(edge(relative.max(axis=1, initial=0)), 1.0),
        max(edge(distance), 1.0),
        _unseen(codes),
        seen,
    )


def _usual(residual: NDArray) -> NDArray:
    return np.maximum(np.quantile(residual, 0.99, axis=0), 2.0)


def _margin(low: NDArray, high: NDArray, centre: NDArray, scale: NDArray) -> NDArray:
    """Return how far beyond its range a number may lie. A long tail calls for more."""
    span, tail = high - low, np.maximum(high - centre, centre - low) - 1.28 * scale  # Beyond 90%.
    return np.clip(3 * tail, 0.25 * span, 0.5 * span)


def _relations(z: NDArray) -> Relations:
    mean, (rows, width) = z.mean(axis=0), z.shape
    z, basis = z - mean, np.eye(min(width, _MOST_AXES))
    if width > _MOST_AXES:  # A randomised range finder, since only the main directions are kept.
        sketch = np.random.default_rng(0).normal(size=(rows, min(_MOST_AXES, rows // 2 + 1)))
        basis = np.linalg.qr(z.T @ (z @ np.linalg.qr(z.T @ sketch)[0]))[0]
    inside = z @ basis
    variance, axes = np.linalg.eigh(inside.T @ inside / rows)
    rest = (np.square(z).sum() / rows - variance.sum()) / max(width - len(variance), 1)
    noise = max(rest, 0.0) + _LEAST_NOISE
    variance = np.maximum(variance, 0.0)
    return Relations(mean, basis @ axes, variance / (variance + noise), float(noise))


def _unseen(codes: NDArray) -> NDArray:
    """Watch the columns where new levels are rare. By Good and Turing, they are as common as the
    levels that were seen once.
    """
    rates = np.array([(np.bincount(own.astype(int)) == 1).sum() for own in codes.T]) / len(codes)
    order, watched = np.argsort(rates, kind="stable"), np.zeros(len(rates))
    watched[order] = np.cumsum(rates[order]) <= _UNSEEN
    return NEW * watched
