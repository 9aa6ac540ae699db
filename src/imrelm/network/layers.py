"""Dense layers, their activations and random weights, and the forward pass. Rows are samples."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace
from imrelm.linalg.threads import map_blocks, split
from imrelm.records import stored

Step = Callable[[Array], Array]

_STRIP_VALUES = 128_000  # So many stay in a core's cache from one operation to the next.
# Shorter strips would be mostly call overhead, and longer ones would gain nothing.
_STRIP_ROWS, _MOST_STRIP_ROWS = 128, 2048

# For `difference_weights`.
_PARTNERS = 8  # The nearest of so many is taken. More would follow finer detail, and more noise.
_INPUT_DEVIATION = 1.3  # More would saturate the nodes, and less would leave them nearly linear.
_SCALING_ROWS = 250  # They give a node's deviation to about 5%. More would only take longer.
_BIAS_DEVIATION = 2.0  # With none, every node would be an odd function about the mean row.


class Node:
    """A frozen map from rows to rows. Its fields, under `@stored`, are what a model file keeps."""

    least_alpha: ClassVar[float] = 0.0  # Its read-out's least penalty, over the mean eigenvalue.
    in_strips: ClassVar[bool] = True  # False if it does better with many rows at once.

    def __call__(self, x: Array) -> Array:
        """Return the outputs. Use only `namespace(x)`, so that PyTorch and ONNX can follow."""
        raise NotImplementedError

    def slopes(self, x: NDArray, pull: NDArray) -> NDArray:
        """Turn `pull`, a gradient with respect to the outputs, into one with respect to x."""
        raise NotImplementedError

    def built(self, view: Callable[[Array], Array], xp: Any) -> "Node":
        """Return the nodes to compute with in the namespace `xp`, if less than those is stored."""
        return self

    def folded(self, readout: "Linear") -> tuple["Node", "Linear"]:
        """Return nodes and a read-out that give the same scores more cheaply."""
        return self, readout


def _sigmoid(z: Array) -> Array:
    return _logistic(z, 1.0) if isinstance(z, np.ndarray) else namespace(z).sigmoid(z)


def tanh(z: Array) -> Array:
    if not isinstance(z, np.ndarray):
        return namespace(z).tanh(z)
    return np.subtract(_logistic(z, 2.0), 1.0, out=z)


def _logistic(z: NDArray, scale: float) -> NDArray:
    """Return s / (1 + exp(−s·z)). Without AVX-512, NumPy's tanh takes twice as long as this."""
    z *= -scale
    with np.errstate(over="ignore"):
        np.exp(z, out=z)
    z += 1.0
    return np.divide(scale, z, out=z)


def _relu(z: Array) -> Array:
    return namespace(z).clip(z, 0.0, None, out=z)


ACTIVATIONS: dict[str, Step] = {"sigmoid": _sigmoid, "tanh": tanh, "relu": _relu}  # In place.
# With its range mapped onto −1 to 1, an S-shaped activation's inverse is this factor times artanh.
INVERSES = {"sigmoid": 2.0, "tanh": 1.0}


@stored("linear")
class Linear(Node):
    """The affine map xW + b."""

    weights: NDArray
    bias: NDArray

    def __call__(self, x: Array) -> Array:
        z = x @ self.weights
        z += self.bias
        return z

    def slopes(self, x: NDArray, pull: NDArray) -> NDArray:
        return pull @ self.weights.T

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

    def slopes(self, x: NDArray, pull: NDArray) -> NDArray:
        assert self.linear and self.activation == "tanh"  # As in every guided layer.
        return self.linear.slopes(x, pull * (1 - self(x) ** 2))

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
    list(map_blocks(lambda rows: forward(steps, x[rows], out[rows]), blocks))
    return out


def log_uniform(rng: np.random.Generator, low: float, high: float, count: int) -> NDArray:
    return low * (high / low) ** rng.random(count)


def draw_weights(rng: np.random.Generator, inputs: int, nodes: int) -> Linear:
    """Draw two fifths of the nodes dense with small weights, and the rest sparse with large ones.

    Dense nodes fit smooth effects of many inputs, and sparse ones abrupt effects of a few. This mix
    is not in the paper.
    """
    dense = np.arange(nodes) % 5 < 2
    counts = np.where(dense, inputs, np.floor(log_uniform(rng, 1, inputs + 1, nodes)))
    ranks = rng.permuted(np.broadcast_to(np.arange(inputs)[:, None], (inputs, nodes)), axis=0)
    weights = rng.normal(size=(inputs, nodes)) * (ranks < counts)
    small, large = log_uniform(rng, 0.5, 3, nodes), log_uniform(rng, 2, 12, nodes)
    gain = np.where(dense, small, large / np.sqrt(counts.clip(1)))
    weights *= gain / np.linalg.norm(weights, axis=0).clip(1e-9)
    return Linear(weights, rng.normal(size=nodes) * np.maximum(1, 0.7 * gain))


def uniform_weights(rng: np.random.Generator, inputs: int, nodes: int) -> Linear:
    """Draw weights and biases uniformly from −1 to 1, as is usual in the literature."""
    return Linear(rng.uniform(-1, 1, (inputs, nodes)), rng.uniform(-1, 1, nodes))


def difference_weights(rng: np.random.Generator, x: NDArray, nodes: int) -> Linear:
    """Give each node the difference between a random row of x and a near one.

    This is the constrained ELM of Zhu, Miao and Qing (2015), but blind to the targets. Such weights
    lie along the directions in which the rows vary, which in an image are few of all there are.
    """
    # Rows are compared on a common range. Standardised, a pixel that is seldom lit would count for
    # more than one that often is.
    spans = np.ptp(x, axis=0).astype(float)
    spans[spans == 0] = 1.0
    first, *partners = rng.integers(len(x), size=(1 + _PARTNERS, nodes))
    start = x[first]
    steps, least = np.zeros(start.shape), np.full(nodes, np.inf)
    for partner in partners:
        step = (x[partner] - start) / spans
        squares = np.einsum("ij,ij->i", step, step)
        nearer = (squares > 0) & (squares < least)
        steps[nearer], least[nearer] = step[nearer], squares[nearer]
    weights = np.ascontiguousarray((steps / spans).T)
    z = x[rng.permutation(len(x))[:_SCALING_ROWS]] @ weights
    # The pair's own gap is a floor, in case the sampled rows are all alike. With no pair, it is ∞.
    gain = _INPUT_DEVIATION / np.maximum(z.std(axis=0), least / np.sqrt(_SCALING_ROWS))
    return Linear(weights * gain, _BIAS_DEVIATION * rng.normal(size=nodes) - gain * z.mean(axis=0))
