"""Weighted means and centred cross-products: the sufficient statistics of ridge regression.

Those of two sets of rows merge exactly, by the pairwise update of Chan, Golub and LeVeque (1979).
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, like, to_numpy
from imrelm.records import stored

GramForm = Literal["square", "rows", "none"]

_MOST_KEPT_ROWS = 128  # More would put off the L² product longer, but be copied at each merge.


@stored("moments")
class Moments:
    """The moments of features x and targets y. They are float64, and never contain a penalty.

    The Gram matrix Σw(x − x̄)(x − x̄)ᵀ is held as `square` + `rows`ᵀ`rows`. A few rows are
    cheaper to keep than to multiply out, and with fewer rows than features there is no `square`.
    """

    weight: float
    x_mean: NDArray
    y_mean: NDArray
    cross: NDArray
    square: NDArray | None
    rows: NDArray

    @classmethod
    def of(cls, x: Array, y: NDArray, weights: NDArray, gram: GramForm = "square") -> "Moments":
        """Measure some rows, overwriting x. The products run in x's precision, on its device."""
        weight = float(weights.sum())
        if not weight:
            return cls.of_nothing(x.shape[1], y.shape[1])
        share = weights / weight
        x_mean, y_mean = like(share, x) @ x, share @ y
        x -= x_mean
        heaviest = float(weights.max())  # Relative weights cannot overflow float32.
        root = np.sqrt(weights / heaviest)[:, None]
        if root.min() < 1:
            x *= like(root, x)
        cross = to_numpy(like((y - y_mean) * root, x).T @ x).T * heaviest
        square, rows = None, np.empty((0, x.shape[1]))
        if gram == "rows":
            rows = to_numpy(x) * np.sqrt(heaviest) if len(x) > 1 else rows
        elif gram == "square":
            square = to_numpy(x.T @ x)
            if heaviest != 1:
                square *= heaviest
        return cls(weight, to_numpy(x_mean), y_mean, cross, square, rows)

    @classmethod
    def of_nothing(cls, features: int, targets: int) -> "Moments":
        cross, rows = np.zeros((features, targets)), np.empty((0, features))
        return cls(0.0, np.zeros(features), np.zeros(targets), cross, None, rows)

    @property
    def gram(self) -> NDArray:
        if self.square is None:
            return self.rows.T @ self.rows
        return self.square + self.rows.T @ self.rows if len(self.rows) else self.square

    def only(self, features: slice) -> "Moments":
        square = None if self.square is None else self.square[features, features].copy()
        kept = self.cross[features], square, self.rows[:, features].copy()
        return Moments(self.weight, self.x_mean[features], self.y_mean, *kept)

    def gap(self, other: "Moments") -> NDArray:
        """Return the row that the distance between two means adds to their joint Gram matrix."""
        return np.sqrt(self._merge_weight(other)) * (other.x_mean - self.x_mean)[None]

    def _merge_weight(self, other: "Moments") -> float:
        return self.weight * (other.weight / (self.weight + other.weight or 1.0))

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        x_step, y_step = other.x_mean - self.x_mean, other.y_mean - self.y_mean
        cross = self.cross + other.cross + self._merge_weight(other) * np.outer(x_step, y_step)
        squares = [part.square for part in (self, other) if part.square is not None]
        square = sum(squares[1:], squares[0]) if squares else None
        rows = np.concatenate([self.rows, other.rows, self.gap(other)])
        share = other.weight / weight
        means = self.x_mean + share * x_step, self.y_mean + share * y_step
        joint = Moments(weight, *means, cross, square, rows)
        if len(rows) < (_MOST_KEPT_ROWS if squares else len(x_step)):
            return joint
        return Moments(weight, *means, cross, joint.gram, rows[:0].copy())

    def __sub__(self, part: "Moments") -> "Moments":
        weight = self.weight - part.weight
        if not part.weight:
            return self
        if weight <= 1e-9 * self.weight:  # What is left is rounding.
            return self.of_nothing(*self.cross.shape)
        x_step, y_step = self.x_mean - part.x_mean, self.y_mean - part.y_mean
        share = part.weight / weight
        gone = np.concatenate([part.rows, np.sqrt(self.weight * share) * x_step[None]])
        square = self.gram - gone.T @ gone
        if part.square is not None:
            square -= part.square
        cross = self.cross - part.cross - self.weight * share * np.outer(x_step, y_step)
        means = self.x_mean + share * x_step, self.y_mean + share * y_step
        return Moments(weight, *means, cross, square, gone[:0].copy())

    def __mul__(self, factor: float) -> "Moments":
        """Scale every row's weight."""
        square = None if self.square is None else self.square * factor
        scaled = self.cross * factor, square, self.rows * np.sqrt(factor)
        return Moments(self.weight * factor, self.x_mean, self.y_mean, *scaled)


class MomentsList(tuple[Moments, ...]):
    """The moments of several read-outs, which add up side by side."""

    def __add__(self, other: tuple) -> "MomentsList":
        return MomentsList(map(Moments.__add__, self, other))
