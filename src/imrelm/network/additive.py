"""An additive model: a curve for each number, and an effect for each level of each category."""

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.network.layers import Linear
from imrelm.network.node import Node
from imrelm.records import stored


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
    """A row of a table for each level of one category."""

    column: int
    table: NDArray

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
