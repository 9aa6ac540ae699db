"""Oblivious decision trees, and the nodes that make their inputs.

An oblivious tree makes the same split throughout each level. So k comparisons give the k bits of a
row's leaf, with no branching.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.linalg.threads import split
from imrelm.network.node import Node
from imrelm.records import stored

_GROUP_VALUES = 2**16  # Trees times rows times outputs, to stay in a core's cache.
_STRIP_ROWS = 1280  # More at once would leave the cache.
_FEW_ROWS = 32  # With fewer, packing bits costs more than it saves.
_GRAPH_ROWS = 8  # A graph's batch size is unknown, so it groups its trees as for so many rows.


@stored("picked")
class Picked(Node):
    """Some of the inputs."""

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
            with np.errstate(
                over="ignore"
            ):  # An infinity lies beyond every threshold, as it should.
                return a / xp.where(xp.equal(b, 0.0), 1e-18, b)
        return a - b if self.operation == "difference" else a * b


@stored("side by side")
class SideBySide(Node):
    """The outputs of several nodes, concatenated."""

    parts: tuple[Node, ...]

    def __call__(self, x: Array) -> Array:
        return namespace(x).concatenate([part(x) for part in self.parts], axis=1)


@stored("grids")
class ObliviousTrees(Node):
    """The sum of many trees of one depth."""

    columns: NDArray  # Of each distinct split, in rising order.
    threshold: NDArray
    picks: NDArray  # For each bit of a leaf's number, the split that each tree takes.
    firsts: NDArray  # Each tree's first row in `values`.
    values: NDArray

    in_strips = False

    def __call__(self, z: Array) -> Array:
        xp, outputs = namespace(z), self.values.shape[1]
        if xp is np and len(z) > _STRIP_ROWS:
            return np.concatenate([self(z[rows]) for rows in split(len(z), _STRIP_ROWS)])
        rows, sums = max(len(z), 1) if xp is np else _GRAPH_ROWS, list[Array]()
        with short_buffers():
            right = self._splits(z.T)
            for trees in split(len(self.firsts), max(_GROUP_VALUES // (rows * outputs), 8)):
                # With a row of bytes for each split, NumPy moves whole rows and adds many at once.
                leaf, *lower = (right(pick[trees]) for pick in self.picks)
                for bit in lower:
                    leaf += leaf
                    leaf += bit
                places = xp.astype(leaf, np.int64)
                places += self.firsts[trees, None]
                # No place is out of range, but a check for that would triple the time.
                found = xp.take(self.values, places, axis=0, mode="clip")
                sums = [sum(sums, xp.sum(found, axis=0, keepdims=False))]
        return sums[0]

    def _splits(self, columns: Array) -> Callable[[NDArray], Array]:
        """Return a function that tells, for some splits, which rows go right."""
        xp = namespace(columns)
        if xp is not np or (rows := columns.shape[1]) < _FEW_ROWS:
            right = xp.take(columns, self.columns, axis=0) > self.threshold[:, None]
            return partial(xp.take, xp.astype(right, np.uint8), axis=0, mode="clip")
        # For many rows, only bits fit in the cache.
        ends = np.searchsorted(self.columns, np.arange(len(columns) + 1))
        pairs = zip(columns.copy(), np.split(self.threshold[:, None], ends[1:-1]), strict=True)
        bits = np.concatenate([np.packbits(column > own, axis=1) for column, own in pairs])
        return lambda splits: np.unpackbits(bits.take(splits, axis=0), axis=1, count=rows)


@contextmanager
def short_buffers() -> Iterator[None]:
    """To broadcast along rows shorter than its buffers, NumPy copies them: thrice the time."""
    with np.errstate():
        np.setbufsize(512)
        yield
