"""Nodes that each read a single input, and sums and products of those."""

import math

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.network.layers import Linear, Node, tanh
from imrelm.records import stored

_LEAST_RUN = 0.5  # In deviations. Over a shorter run, one steep step would outweigh the rest.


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
class SoftSteps(Node):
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
        # Steps are flat at nearly every row, so take the secant to another row's value.
        run, height = np.roll(x, 1, axis=0) - x, self(x)
        rise = np.zeros(x.shape)
        np.add.at(rise.T, self.columns, (pull * (np.roll(height, 1, axis=0) - height)).T)
        return rise / np.copysign(np.maximum(np.abs(run), _LEAST_RUN), run)


@stored("gates")
class Gates(Node):
    """Products of soft steps, each turned to run between 0 and 1: soft boxes, like a tree's leaves.

    Only models of format 1 have them.
    """

    picks: tuple[NDArray, ...]  # For each factor, the step that each node takes.
    tilts: tuple[NDArray, ...]  # ½ to face up it, −½ to face down it, and 0 to do without.

    def __call__(self, steps: Array) -> Array:
        pairs = zip(self.picks, self.tilts, strict=True)
        first, *others = (
            pick_columns(steps, pick) * tilt + (1 - abs(tilt)) for pick, tilt in pairs
        )
        return math.prod(others, start=first)


@stored("ramps")
class Ramps(Node):
    """A basis of linear splines: each rises from 0 to 1 along one input, between two knots."""

    columns: NDArray
    start: NDArray
    run: NDArray

    def __call__(self, x: Array) -> Array:
        z = pick_columns(x, self.columns)
        z -= self.start
        z /= self.run
        return namespace(z).clip(z, 0.0, 1.0, out=z)


@stored("lookup")
class Lookup(Node):
    column: int  # Of a category's codes.
    table: NDArray  # With a row for each.

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        return xp.take(self.table, xp.astype(x[:, self.column], np.int64), axis=0)


@stored("additive")
class Additive(Node):
    """The weighted sum of the ramps, plus the effect of each category."""

    ramps: Ramps
    heights: Linear
    effects: tuple[Lookup, ...]

    def __call__(self, x: Array) -> Array:
        return sum((effect(x) for effect in self.effects), self.heights(self.ramps(x)))
