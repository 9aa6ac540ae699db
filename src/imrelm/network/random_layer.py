"""The random weights of an extreme learning machine's hidden layer."""

import numpy as np
from numpy.typing import NDArray

from imrelm.network.layers import Linear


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
