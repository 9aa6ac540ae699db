"""Nodes that look along single inputs."""

import math

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.network.activations import tanh
from imrelm.network.node import Node
from imrelm.records import stored

_LEAST_RUN = 0.5  # In deviations. Over a shorter run, one steep stair would outweigh the rest.


@stored("unbounded")
class Unbounded(Node):
    """Undoes the encoder's soft bound, z / √(1 + softness·z²), out to about 8 deviations."""

    softness: NDArray

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        return x / xp.sqrt(xp.clip(x * x * -self.softness + 1.0, 0.2, None))

    def slopes(self, x: NDArray, pull: NDArray) -> NDArray:
        return pull  # Per unbounded input, so that far rows do not outweigh the rest.


@stored("stairs")
class Stairs(Node):
    """Smooth steps from −1 to 1, each along a single input."""

    columns: NDArray
    threshold: NDArray
    steepness: NDArray

    def __call__(self, x: Array) -> Array:
        z = pick_columns(x, self.columns)
        z -= self.threshold
        z *= self.steepness
        return tanh(z)

    def slopes(self, x: NDArray, pull: NDArray) -> NDArray:
        # Stairs are flat at nearly every row, so take the rise to another row's value.
        run, height = np.roll(x, 1, axis=0) - x, self(x)
        rise = _summed_by(self.columns, pull * (np.roll(height, 1, axis=0) - height), x.shape[1])
        return rise / np.copysign(np.maximum(np.abs(run), _LEAST_RUN), run)


@stored("gates")
class Gates(Node):
    """Products of stairs, each turned to run between 0 and 1: soft boxes, like a tree's leaves.

    Only models of format 1 have them.
    """

    picks: tuple[NDArray, ...]  # For each factor, the stair that each node takes.
    tilts: tuple[NDArray, ...]  # ½ to face up it, −½ to face down it, and 0 to do without.

    def __call__(self, stairs: Array) -> Array:
        pairs = zip(self.picks, self.tilts, strict=True)
        first, *others = (
            pick_columns(stairs, pick) * tilt + (1 - abs(tilt)) for pick, tilt in pairs
        )
        return math.prod(others, start=first)


def _summed_by(columns: NDArray, values: NDArray, width: int) -> NDArray:
    """Add each column of `values` into the column that `columns` names."""
    entries = np.ones(len(columns)), (columns, np.arange(len(columns)))
    return (scipy.sparse.csr_array(entries, (width, len(columns))) @ values.T).T
