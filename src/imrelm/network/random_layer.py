"""The random weights of an extreme learning machine's hidden layer."""

import numpy as np
from numpy.typing import NDArray

from imrelm.network.layers import Linear

_SCALING_ROWS = 250  # They give a node's deviation to about 5%. More would only take longer.
_BIAS_DEVIATION = 1.5  # With none, every node would be an odd function about the mean row.


def draw_weights(rng: np.random.Generator, inputs: int, nodes: int) -> Linear:
    """Draw two fifths of the nodes dense with small weights, and the rest sparse with large ones.

    Dense nodes fit smooth effects of many inputs, and sparse ones abrupt effects of a few. This mix
    is not in the paper.
    """

    def log_uniform(low: float, high: float) -> NDArray:
        return low * (high / low) ** rng.random(nodes)

    dense = np.arange(nodes) % 5 < 2
    counts = np.where(dense, inputs, np.floor(log_uniform(1, inputs + 1)))
    ranks = rng.permuted(np.broadcast_to(np.arange(inputs)[:, None], (inputs, nodes)), axis=0)
    weights = rng.normal(size=(inputs, nodes)) * (ranks < counts)
    gain = np.where(dense, log_uniform(0.5, 3), log_uniform(2, 12) / np.sqrt(counts.clip(1)))
    weights *= gain / np.linalg.norm(weights, axis=0).clip(1e-9)
    return Linear(weights, rng.normal(size=nodes) * np.maximum(1, 0.7 * gain))


def uniform_weights(rng: np.random.Generator, inputs: int, nodes: int) -> Linear:
    """Draw weights and biases uniformly from −1 to 1, as is usual in the literature."""
    return Linear(rng.uniform(-1, 1, (inputs, nodes)), rng.uniform(-1, 1, nodes))


def difference_weights(rng: np.random.Generator, x: NDArray, nodes: int) -> Linear:
    """Give each node the difference of two random rows of x, scaled to a unit deviation on x.

    This is the constrained ELM of Zhu, Miao and Qing (2015), but blind to the targets. Such weights
    lie along the directions in which the rows vary, which in an image are few of all there are.
    """
    first, second = x[rng.integers(len(x), size=(2, nodes))].astype(float)
    # The inputs are compared on a common range. Standardised, a pixel that is seldom lit would
    # count for more than one that often is.
    spans = np.ptp(x, axis=0).astype(float)
    spans[spans == 0] = 1.0
    weights = ((first - second) / spans / spans).T
    z = x[rng.permutation(len(x))[:_SCALING_ROWS]] @ weights
    # The two rows themselves set a floor, where the sampled rows happen to be nearly all alike.
    gap = np.einsum("ij,ji->i", first - second, weights)
    deviation = np.maximum(z.std(axis=0), gap / np.sqrt(_SCALING_ROWS))
    deviation[gap == 0] = 1.0
    bias = _BIAS_DEVIATION * rng.normal(size=nodes) - z.mean(axis=0) / deviation
    return Linear(np.ascontiguousarray(weights / deviation), bias)
