"""Affine maps and dense layers, and a forward pass in cache-sized strips. Rows are samples."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace
from imrelm.linalg.threads import map_blocks, split
from imrelm.network.activations import ACTIVATIONS
from imrelm.network.node import Node
from imrelm.records import stored

Step = Callable[[Array], Array]

_STRIP_VALUES = 128_000  # So many stay in a core's cache from one operation to the next.
# Shorter strips would be mostly call overhead, and longer ones would gain nothing.
_STRIP_ROWS, _MOST_STRIP_ROWS = 128, 2048


@stored("linear")
class Linear(Node):
    """The affine map xW + b."""

    weights: NDArray
    bias: NDArray

    def __call__(self, x: Array) -> Array:
        z = x @ self.weights
        z += self.bias
        return z

    def slopes(self, x: NDArray, upstream: NDArray) -> NDArray:
        return upstream @ self.weights.T

    def then(self, other: "Linear") -> "Linear":
        """Compose two maps into one."""
        return Linear(self.weights @ other.weights, other(self.bias))

    def only(self, outputs: NDArray | slice) -> "Linear":
        return Linear(np.ascontiguousarray(self.weights[:, outputs]), self.bias[outputs])


@stored("dense")
class Dense(Node):
    """A fully connected layer. `limit`, if set, bounds the activation's input."""

    linear: Linear | None
    activation: str
    limit: float | None = None

    def __call__(self, x: Array) -> Array:
        z = x + 0.0 if self.linear is None else self.linear(x)
        if self.limit is not None:
            z = namespace(z).clip(z, -self.limit, self.limit, out=z)
        return ACTIVATIONS[self.activation](z)

    def slopes(self, x: NDArray, upstream: NDArray) -> NDArray:
        assert self.linear and self.activation == "tanh"  # As in every guided layer.
        return self.linear.slopes(x, upstream * (1 - self(x) ** 2))

    def only(self, nodes: NDArray | slice) -> "Dense":
        assert self.linear
        return Dense(self.linear.only(nodes), self.activation, self.limit)


def forward(steps: Sequence[Step], x: Array, out: NDArray | None = None) -> Array:
    """Apply the steps in turn: to a NumPy array, a strip of rows at a time."""
    if not isinstance(x, np.ndarray) or (len(x) <= _STRIP_ROWS and out is None):
        for step in steps:
            x = step(x)
        return x
    rows = slice(0, _STRIP_ROWS)
    while rows.start < len(x):
        strip, widest = x[rows], max(x.shape[1], _STRIP_VALUES // _MOST_STRIP_ROWS)
        for step in steps:
            strip = step(strip)
            widest = max(widest, strip.shape[1])
        if out is None:
            out = np.empty((len(x), strip.shape[1]), strip.dtype)
        out[rows] = strip
        # Narrow steps take longer strips, or the calls would cost more than the sums.
        rows = slice(rows.stop, rows.stop + max(_STRIP_VALUES // widest, _STRIP_ROWS))
    return out


def outputs(steps: Sequence[Step], x: Array) -> Array:
    """Apply the steps in turn, on all cores."""
    if not isinstance(x, np.ndarray) or len(x) <= 2 * _STRIP_ROWS:
        return forward(steps, x)
    shape = forward(steps, x[:1])
    out = np.empty((len(x), shape.shape[1]), shape.dtype)
    blocks = split(len(x), min(1024, len(x) - 1))
    for _ in map_blocks(lambda rows: forward(steps, x[rows], out[rows]), blocks):
        pass
    return out
