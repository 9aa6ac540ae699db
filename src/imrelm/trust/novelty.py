"""Novelty detection: how unlike the training rows a row is.

A row's novelty is the greatest of these, each over its limit: how far a number lies outside its
range, a number's residual given the others, and the Mahalanobis distance. The last two come from
probabilistic PCA (Tipping and Bishop, 1999). A rare gap, an unseen category or a change in a
constant column scores `NEW`.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.data.encoder import RAW_LIMIT, Constants, Encoder, Usual
from imrelm.linalg.arrays import Aligned, Array, namespace, pick_columns
from imrelm.linalg.threads import block_rows, map_blocks, split
from imrelm.records import stored

NEW = 2.0  # Any value above 1 would flag the row.
_MOST_DEVIATIONS = 10.0  # Unclipped, one spike would give every other column a large residual.
_FILLING_STEPS = 4  # Exact for so many gaps in a row. Each step lengthens an ONNX graph.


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
