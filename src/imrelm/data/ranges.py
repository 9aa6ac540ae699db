"""The range of each column, and how far outside it a value lies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array


@dataclass(frozen=True)
class Ranges:
    """The least and greatest value of each column, NaN if it has none, and whether it has gaps."""

    low: NDArray
    high: NDArray
    gaps: NDArray

    @classmethod
    def of(cls, x: NDArray) -> "Ranges":
        return cls(np.fmin.reduce(x), np.fmax.reduce(x), np.isnan(x).any(axis=0))

    @property
    def moves(self) -> NDArray:
        """Marks the columns that vary. A difference in the last bits is only rounding."""
        return self.high - self.low > 1e-15 * np.maximum(np.abs(self.low), np.abs(self.high))

    def __add__(self, other: "Ranges") -> "Ranges":
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Ranges(low, high, self.gaps | other.gaps)


@np.errstate(over="ignore")
def widened(low: Array, high: Array, below: Array, above: Array = None) -> tuple[Array, Array]:
    """Return the fences that lie so many widths of a range below it and above it."""
    width = high - low
    return low - width * below, high + width * (below if above is None else above)


def outside(values: NDArray, low: Array, high: Array) -> NDArray:
    """Mark the values beyond two fences. A gap is not beyond them."""
    return (values < low) | (values > high)
