"""Grid nodes, and the views of the inputs that they cut.

A grid node is k steps on single inputs, which cut the rows into 2ᵏ boxes with a value each.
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

_GROUP_VALUES = 2**16  # Nodes times rows times outputs, to stay in a core's cache.
_STRIP_ROWS, _FEW_ROWS, _GRAPH_ROWS = 1280, 32, 8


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
class ObliviousTrees(Node):
    """The sum of many grid nodes."""

    columns: NDArray  # Of each distinct step, in rising order.
    threshold: NDArray
    picks: NDArray  # For each bit of a box's number, the step that each node takes.
    firsts: NDArray  # Each node's first row in `values`.
    values: NDArray

    in_strips = False

    def __call__(self, z: Array) -> Array:
        xp, outputs = namespace(z), self.values.shape[1]
        if xp is np and len(z) > _STRIP_ROWS:
            return np.concatenate([self(z[rows]) for rows in split(len(z), _STRIP_ROWS)])
        rows, sums = max(len(z), 1) if xp is np else _GRAPH_ROWS, list[Array]()
        with short_buffers():
            past = self._steps(z.T)
            for nodes in split(len(self.firsts), max(_GROUP_VALUES // (rows * outputs), 8)):
                # With a row of bytes for each step, NumPy moves whole rows and adds many at once.
                box, *lower = (past(pick[nodes]) for pick in self.picks)
                for bit in lower:
                    box += box
                    box += bit
                places = xp.astype(box, np.int64)
                places += self.firsts[nodes, None]
                # No place is out of range, but a check for that would triple the time.
                found = xp.take(self.values, places, axis=0, mode="clip")
                sums = [sum(sums, xp.sum(found, axis=0, keepdims=False))]
        return sums[0]

    def _steps(self, columns: Array) -> Callable[[NDArray], Array]:
        """Return a function that tells, for some steps, which rows are past them."""
        xp = namespace(columns)
        if xp is not np or (rows := columns.shape[1]) < _FEW_ROWS:
            past = xp.take(columns, self.columns, axis=0) > self.threshold[:, None]
            return partial(xp.take, xp.astype(past, np.uint8), axis=0, mode="clip")
        # For many rows, only bits fit in the cache.
        ends = np.searchsorted(self.columns, np.arange(len(columns) + 1))
        pairs = zip(columns.copy(), np.split(self.threshold[:, None], ends[1:-1]), strict=True)
        bits = np.concatenate([np.packbits(column > own, axis=1) for column, own in pairs])
        return lambda steps: np.unpackbits(bits.take(steps, axis=0), axis=1, count=rows)


@contextmanager
def short_buffers() -> Iterator[None]:
    """To broadcast along rows shorter than its buffers, NumPy copies them: thrice the time."""
    with np.errstate():
        np.setbufsize(512)
        yield
