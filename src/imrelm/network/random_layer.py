"""The random weights of an extreme learning machine's hidden layer."""

import numpy as np
from numpy.typing import NDArray

from imrelm.network.layers import Linear

_PARTNERS = 8  # The nearest of so many is taken. More would follow finer detail, and more noise.
_INPUT_DEVIATION = 1.3  # More would saturate the nodes, and less would leave them nearly linear.
_SCALING_ROWS = 250  # They give a node's deviation to about 5%. More would only take longer.
_BIAS_DEVIATION = 2.0  # With none, every node would be an odd function about the mean row.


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
