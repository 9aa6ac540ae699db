"""Novelty detection: how unlike the training rows a row is.

A row's novelty is the greatest of these, each over its limit: how far a number lies outside its
range, a number's residual given the others, and the Mahalanobis distance. The last two come from
probabilistic PCA (Tipping and Bishop, 1999). A rare gap, an unseen category or a change in a
constant column scores `NEW`.

The detector is fitted on a reservoir sample, which follows updates and forgetting. Its limits come
from cross-validation, since rows that a Gaussian was fitted on lie too near to it.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows, uniform
from imrelm.data.encoder import RAW_LIMIT, Codes, Constants, Encoder, Levels, Raw, Usual
from imrelm.data.encoding import CONSTANT, describe_numbers
from imrelm.data.ranges import Ranges
from imrelm.data.runs import LONG_RUN, run_lengths
from imrelm.linalg.arrays import Aligned, Array, namespace, pick_columns
from imrelm.linalg.threads import block_rows, map_blocks, one_blas_thread, split
from imrelm.records import stored
from imrelm.settings import Settings
from imrelm.validation.splitter import k_folds

NEW = 2.0  # Any value above 1 would flag the row.
_MOST_DEVIATIONS = 10.0  # Unclipped, one spike would give every other column a large residual.
_FILLING_STEPS = 4  # Exact for so many gaps in a row. Each step lengthens an ONNX graph.

_NUMBERS = 500_000  # Bounds the sample's share of the model file, within these counts of rows:
_FEWEST_ROWS, _ROWS = 200, 2000  # A rare quantile needs hundreds, and more would slow each refit.
_REFIT_AFTER = 100  # Rows. Fewer would follow a change sooner, but slow small updates.
_FOLDS = 4  # Each costs an eigendecomposition.
_MOST_AXES = 64  # More would see finer relations in a wide table, but slow every check.
_LEAST_NOISE = 1e-4  # Keeps the precision finite where columns are exactly collinear.
_FLAGGED = 0.004  # The share of left-out rows that each measure would flag.
_UNSEEN = 0.005  # The share of rows that new categories may be expected to flag.
_RARE_GAPS = 0.01  # The same for gaps, in the columns that have fewest.


@stored("relations")
class Relations:
    """Probabilistic PCA: a Gaussian whose precision is P = (I − V·diag(shrink)·Vᵀ) / noise."""

    mean: NDArray
    axes: NDArray  # V, the principal axes.
    shrink: NDArray
    noise: float  # The variance in every other direction.

    def _times_precision(self, z: Array) -> Array:
        return (z - ((z @ self.axes) * self.shrink) @ self.axes.T) / self.noise

    @cached_property
    def _diagonal(self) -> NDArray:
        return (1 - np.square(self.axes) @ self.shrink) / self.noise

    def filled(self, z: Array, gaps: Array) -> Array:
        """Impute gaps with their conditional means, by preconditioned conjugate gradients."""
        xp = namespace(z)
        z, step, before = xp.where(gaps, 0.0, z - self.mean), z * 0.0, 1.0
        for _ in range(_FILLING_STEPS if xp is not np or gaps.any() else 0):
            slope = xp.where(gaps, self._times_precision(z), 0.0)
            now = _dot(slope, slope / self._diagonal) + 1e-20
            step = slope / self._diagonal + step * (now / before)
            length = _dot(slope, step) / (_dot(step, self._times_precision(step)) + 1e-20)
            z, before = z - step * length, now
        return z + self.mean

    def __call__(self, z: Array, gaps: Array) -> tuple[Array, Array]:
        """Return each number's residual given the others, and the Mahalanobis distance."""
        xp, z = namespace(z), self.filled(z, gaps) - self.mean
        gradient = self._times_precision(z)
        size = xp.maximum(gradient, gradient * -1.0)
        residual = xp.where(gaps, 0.0, size / np.sqrt(self._diagonal))
        return residual, xp.sqrt(xp.maximum(_dot(z, gradient), 0.0))


def _dot(a: Array, b: Array) -> Array:
    return namespace(a).sum(a * b, axis=1, keepdims=True)


@stored("familiar")
class NoveltyDetector:
    """Each limit is a high quantile of its measure on left-out rows, so above 1 is unfamiliar."""

    observer: Encoder  # Gives numbers in the user's units, and then each category's code.
    low: NDArray  # From here on, for each number.
    high: NDArray
    margin: NDArray
    gaps: NDArray  # Whether they are usual.
    centre: NDArray
    scale: NDArray
    relations: Relations
    most_residual: NDArray
    most_distance: float
    unseen: NDArray  # For each category column, the novelty of a new level.
    seen: int  # Rows so far, when this was fitted.
    constants: Constants | None = None
    shifts: NDArray | None = None  # From standards on the instrument to the same on a second one.

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Return the novelty of observed rows, and the place of the column most to blame."""
        xp, count = namespace(x), len(self.low)
        alone, blame, overall = [], [], []
        if count:
            numbers = pick_columns(x, np.arange(count))
            z, gaps = standardised(numbers, self.centre, self.scale)
            excess = xp.maximum(numbers - self.high, (numbers - self.low) * -1.0) / self.margin
            alone.append(xp.where(gaps, NEW * ~self.gaps, xp.clip(excess, 0.0, 1e6)))
            residual, distance = self.relations(z, gaps)
            overall += [residual / self.most_residual, distance / self.most_distance]
            blame.append(residual / (residual + 1.0))
        if len(self.unseen):
            codes = pick_columns(x, count + np.arange(len(self.unseen)))
            alone.append(xp.where(xp.equal(codes, 0.0), self.unseen, 0.0))
            blame.append(codes * 0.0)
        novelty = xp.max(xp.concatenate([*alone, *overall], axis=1), axis=1, keepdims=False)
        # A column that is unfamiliar alone is to blame. Otherwise the greatest residual marks the
        # one fault that best explains the row.
        own = xp.concatenate(alone, axis=1)
        worst = xp.argmax(xp.where(own > 1.0, own, xp.concatenate(blame, axis=1)), axis=1)
        return novelty, xp.take(self.observer.owners, worst, axis=0)

    def check(self, cells: Cells) -> tuple[NDArray, NDArray]:
        novelty, column = np.zeros(len(cells)), np.zeros(len(cells), np.intp)
        if len(cells) and len(self.observer.owners):
            blocks = split(len(cells), block_rows(8 * len(self.observer.owners), most=2048))
            found = map_blocks(lambda rows: self(self.observer(cells[rows])), blocks)
            novelty, column = map(np.concatenate, zip(*found, strict=True))
        if self.constants:
            moved = self.constants.moved(cells)
            own = moved.any(axis=1) & (novelty < NEW)
            novelty[own], column[own] = NEW, self.constants.places[moved[own].argmax(axis=1)]
        return novelty, column

    @cached_property
    def usual(self) -> Usual:
        low, high = np.full((2, len(self.observer.low)), [[-np.inf], [np.inf]])
        for at in (part.columns for part in self.observer.numeric):
            # The frozen layers still know the range that they were fitted on.
            low[at] = np.fmin(self.low, self.observer.low[at]) - self.margin
            high[at] = np.fmax(self.high, self.observer.high[at]) + self.margin
        return Usual(low, high, self.constants)


def standardised(numbers: Array, centre: NDArray, scale: NDArray) -> tuple[Array, Array]:
    """Return the clipped z-scores, and the gaps."""
    xp = namespace(numbers)
    z = xp.clip((numbers - centre) / scale, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return z, xp.equal(numbers, -RAW_LIMIT)


@stored("recalled")
class Reservoir(Aligned):
    """A uniform sample of a stream's rows (bottom-k sampling), on which the detector is fitted."""

    cells: Cells
    index: NDArray
    draw: NDArray  # A random number. Those with the least are kept.

    def thinned(self, oldest: float = -math.inf) -> "Reservoir":
        """Drop the rows before the `oldest`, and then those for which there is no room."""
        most = np.clip(_NUMBERS // (self.cells.numbers.shape[1] + 1), _FEWEST_ROWS, _ROWS)
        recent = np.flatnonzero(self.index >= min(oldest, self.index.max()))
        return self[np.sort(recent[np.argsort(self.draw[recent])[:most]])]


def fit_detector(
    settings: Settings,
    encoder: Encoder,
    subsample: Rows,
    seen: int,
    seed: int,
    shifts: NDArray | None = None,
) -> tuple[NoveltyDetector, Reservoir]:
    """Return a fit's detector, and the sample that it was fitted on.

    It also accepts rows that have moved by the likes of `shifts`, as on a second instrument.
    """
    columns = np.flatnonzero(encoder.measured)  # Time always moves on, so dates are not watched.
    numeric = (Raw(columns),) if len(columns) else ()
    observer = replace(encoder, numeric=numeric, levels=tuple(encoder.categories))
    observer = observer if settings.fades else _with_levels(observer, subsample.cells, keep=True)
    memory, ends = reservoir_of(settings, subsample, seen, seed), [encoder.low, encoder.high]
    shifts = None if shifts is None else shifts[:, columns]
    detector = _fitted(settings, observer, np.array(ends)[:, columns], memory, seen, shifts)
    return replace(detector, constants=_constants(encoder, subsample.cells, memory.cells)), memory


def _constants(encoder: Encoder, subsample: Cells, sample: Cells) -> Constants | None:
    """Return the constant columns to watch.

    Where others differ in just one row, as in a sparse table, some constant number will often move
    (the Good–Turing estimate), and then those are not watched.
    """
    schema, places = encoder.schema, []
    constant = np.array([encoder.unused.get(name) == CONSTANT for name in schema.names])
    columns = np.flatnonzero((constant & (np.array(schema.kinds) == "number"))[schema.numeric])
    if len(columns):
        x = sample.dense_numbers()
        differs = abs(x - np.median(x, axis=0)) > 0
        lone = differs[:, differs.sum(axis=0) == 1].any(axis=1).sum()
        columns = columns if lone <= max(_UNSEEN * len(x), 2) else columns[:0]
        places = [schema.numeric[column] for column in columns]
    levels = []
    for column in np.flatnonzero(constant[schema.textual]).tolist():
        levels.append(Levels(column, (tuple(sorted(set(subsample.texts[:, column]))),)))
        places.append(schema.textual[column])
    if not places:
        return None
    return Constants(columns, encoder.low[columns], tuple(levels), np.array(places))


def followed(
    settings: Settings, detector: NoveltyDetector, memory: Reservoir, new: Reservoir, seen: int
) -> tuple[NoveltyDetector, Reservoir]:
    """Take new rows into the sample, and now and then learn from it again."""
    memory = Reservoir.join([memory, new]).thinned(seen - _horizon(settings))
    if seen - detector.seen < min(_REFIT_AFTER, len(memory) / 10):
        return detector, memory
    ends = np.array([detector.low, detector.high])
    fitted = _fitted(settings, detector.observer, ends, memory, seen, detector.shifts)
    return replace(fitted, constants=detector.constants), memory


def reservoir_of(settings: Settings, rows: Rows, seen: int, seed: int) -> Reservoir:
    every = Reservoir(rows.cells, rows.index, uniform(rows.index, seed))
    kept = every.thinned(seen - _horizon(settings))
    return replace(kept, cells=Cells(kept.cells.dense_numbers(), kept.cells.texts))


def _horizon(settings: Settings) -> float:
    """Return the age at which a row leaves the window, or has faded to a twentieth."""
    faded = 3 / (1 - settings.forgetting) if settings.forgetting < 1 else math.inf
    return min(faded, settings.window or math.inf)


def _with_levels(observer: Encoder, cells: Cells, keep: bool) -> Encoder:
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
    settings: Settings,
    observer: Encoder,
    ends: NDArray,  # The earlier range of each number, which is kept unless old rows fade.
    memory: Reservoir,
    seen: int,
    shifts: NDArray | None,
) -> NoveltyDetector:
    observer = _with_levels(observer, memory.cells, keep=not settings.fades)
    x = observer(memory.cells)
    numbers, codes = np.hsplit(x, [x.shape[1] - len(observer.levels)])
    # Later rows of a series are not like their neighbours, so there a fold is a stretch of time.
    # Otherwise the order is random, and so are the folds.
    rank = np.argsort(np.argsort(memory.index if settings.ordered else memory.draw))
    fold = np.sort(k_folds(rank, _FOLDS))[rank]
    if shifts is not None:  # Each fold has its own standards, so the limits allow for new ones.
        turns = (len(shifts) - fold - 1) // _FOLDS + 1
        moved = numbers + shifts[fold + _FOLDS * (rank % turns)] * (numbers != -RAW_LIMIT)
        numbers, fold = np.vstack([numbers, moved]), np.tile(fold, 2)
    values = np.where(numbers == -RAW_LIMIT, np.nan, numbers)
    ranges = Ranges.of(values if settings.fades else np.vstack([values, ends]))
    low, high = np.clip(np.nan_to_num([ranges.low, ranges.high]), -RAW_LIMIT, RAW_LIMIT)
    least = 1e-9 * np.maximum(np.abs(low), np.abs(high)) + 1e-30
    centre, scale, _ = map(np.nan_to_num, describe_numbers(values, np.ones(len(values))))
    scale = np.maximum(np.where(scale > 0, scale, (high - low) / 8), least)
    z, gaps = standardised(numbers, centre, scale)

    folds = fold == np.arange(_FOLDS)[:, None]
    folds = folds if len(x) >= 3 * _FOLDS and len(low) else folds[:0]
    residual, distance, excess = np.zeros(z.shape), np.zeros(len(z)), np.zeros(len(z))
    with one_blas_thread():
        relations = _pca(np.where(gaps, 0.0, z))
        if gaps.any():
            z = relations.filled(z, gaps)
            relations = _pca(z)
        for rows in folds:
            residual[rows], distance[rows, None] = _pca(z[~rows])(z[rows], gaps[rows])
            rest = Ranges.of(values[~rows])
            beyond = np.fmax(values[rows] - rest.high, rest.low - values[rows])
            margin = _margin(rest.low, rest.high, centre, scale)
            in_margins = beyond / np.where(margin > 0, margin, np.nan)
            excess[rows] = np.fmax.reduce(in_margins, axis=1, initial=0)

    def limit(measure: NDArray) -> float:
        """Few rows or standards say little of a rare quantile, so leave them more room."""
        room = 1 + 3 / math.sqrt(len(z if shifts is None else shifts))
        return max(float(np.quantile(measure, 1 - _FLAGGED) * room), 1.0) if len(folds) else 1e30

    usual = _high_residual(residual)
    relative, widening = residual / usual, max(np.quantile(excess, 1 - _FLAGGED), 1.0)
    if len(z) < _FEWEST_ROWS:  # Each column's greatest would be its own limit, and never exceed it.
        widening = 1 + 10 / len(z)
        for rows in folds:
            relative[rows] = residual[rows] / _high_residual(residual[~rows])
    return NoveltyDetector(
        observer=observer,
        low=low,
        high=high,
        margin=np.maximum(_margin(low, high, centre, scale) * widening, least),
        gaps=_usual_gaps(gaps),
        centre=centre,
        scale=scale,
        relations=relations,
        most_residual=usual * limit(relative.max(axis=1, initial=0)),
        most_distance=limit(distance),
        unseen=_unseen(codes),
        seen=seen,
        shifts=shifts,
    )


def _high_residual(residual: NDArray) -> NDArray:
    return np.maximum(np.quantile(residual, 0.99, axis=0), 2.0)


def _margin(low: NDArray, high: NDArray, centre: NDArray, scale: NDArray) -> NDArray:
    """Return how far beyond its range a number may lie. A long tail calls for more."""
    span, tail = high - low, np.maximum(high - centre, centre - low) - 1.28 * scale  # Beyond 90%.
    return np.clip(3 * tail, 0.25 * span, 0.5 * span)


def _pca(z: NDArray) -> Relations:
    mean, (rows, width) = z.mean(axis=0), z.shape
    z, basis = z - mean, np.eye(min(width, _MOST_AXES))
    if width > _MOST_AXES:  # The randomised range finder of Halko et al. (2011).
        sketch = np.random.default_rng(0).normal(size=(rows, min(_MOST_AXES, rows // 2 + 1)))
        basis = np.linalg.qr(z.T @ (z @ np.linalg.qr(z.T @ sketch)[0]))[0]
    inside = z @ basis
    variance, axes = np.linalg.eigh(inside.T @ inside / rows)
    rest = (np.square(z).sum() / rows - variance.sum()) / max(width - len(variance), 1)
    noise = max(rest, 0.0) + _LEAST_NOISE
    variance = np.maximum(variance, 0.0)
    return Relations(mean, basis @ axes, variance / (variance + noise), float(noise))


def _usual_gaps(gaps: NDArray) -> NDArray:
    """Mark the columns in which a gap is no news."""
    # Updates may learn the start of an outage before it shows as one, so that counts only once.
    runs = run_lengths(gaps.astype(float))
    return ~_rarest((gaps & ((runs == 1) | (runs >= LONG_RUN))).mean(axis=0), _RARE_GAPS)


def _unseen(codes: NDArray) -> NDArray:
    """Return the novelty of a new level in each category column: `NEW` where such levels are rare.

    Their rate is the Good–Turing estimate, the share of rows whose level was seen once.
    """
    rates = np.array([(np.bincount(own.astype(int)) == 1).sum() for own in codes.T]) / len(codes)
    return NEW * _rarest(rates, _UNSEEN)


def _rarest(rates: NDArray, most: float) -> NDArray:
    """Mark the lowest rates, as many as add up to `most`."""
    order, marks = np.argsort(rates, kind="stable"), np.zeros(len(rates), dtype=bool)
    marks[order] = np.cumsum(rates[order]) <= most
    return marks
