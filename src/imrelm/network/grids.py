"""Grid nodes, and the views of the inputs that they cut.

A grid node is k steps on single inputs, which cut the rows into 2ᵏ boxes with a value each.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.linalg.threads import split
from imrelm.network.node import Node
from imrelm.records import stored

_GROUP_VALUES = 1024  # Nodes times outputs: what a strip of rows can keep in a core's cache.


@stored("picked")
class Picked(Node):
    columns: NDArray

    def __call__(self, x: Array) -> Array:
        return pick_columns(x, self.columns)


@stored("pairs")
class Pairs(Node):
    """The differences, ratios or products of pairs of inputs."""

    operation: str
    first: NDArray
    second: NDArray

    def __call__(self, x: Array) -> Array:
        xp, a, b = namespace(x), pick_columns(x, self.first), pick_columns(x, self.second)
        if self.operation == "ratio":
            with np.errstate(over="ignore"):  # An infinity lies beyond every step, as it should.
                return a / xp.where(xp.equal(b, 0.0), 1e-18, b)
        return a - b if self.operation == "difference" else a * b


@stored("side by side")
class SideBySide(Node):
    parts: tuple[Node, ...]

    def __call__(self, x: Array) -> Array:
        return namespace(x).concatenate([part(x) for part in self.parts], axis=1)


@stored("grids")
class Grids(Node):
    """The sum of many grid nodes."""

    columns: NDArray  # Of each distinct step.
    threshold: NDArray
    picks: NDArray  # For each bit of a box's number, the step that each node takes.
    firsts: NDArray  # Each node's first row in `values`.
    values: NDArray

    @cached_property
    def _groups(self) -> list[slice]:
        return split(len(self.firsts), max(_GROUP_VALUES // self.values.shape[1], 64))

    def __call__(self, z: Array) -> Array:
        # With a row of bytes for each step, NumPy moves whole rows and adds many at once.
        xp = namespace(z)
        bits = xp.astype(xp.take(z.T, self.columns, axis=0) > self.threshold[:, None], np.uint8)
        box, *lower = (xp.take(bits, pick, axis=0) for pick in self.picks)
        for bit in lower:
            box += box
            box += bit
        sums = []
        for nodes in self._groups:
            places = xp.astype(box[nodes], np.int64) + self.firsts[nodes, None]
            sums.append(xp.sum(xp.take(self.values, places, axis=0), axis=0, keepdims=False))
        return sum(sums[1:], sums[0])
