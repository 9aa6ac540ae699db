"""The slope of a guided layer's output with respect to its inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.network.blend import Guided, Nodes
from imrelm.network.layers import Dense, Linear
from imrelm.network.nodes import Gates, Radial, Stairs

# A steep stair is flat at nearly every row, so its rise is spread out before it is measured.
_STEEPEST = 3.0


def layer_slopes(layer: Guided, readouts: Sequence[Linear], x: NDArray, mixes: NDArray) -> NDArray:
    """Return, for each row, the gradient of its own mix of the outputs. Cell edges are ignored."""
    z = layer.seen(x)
    slopes = np.zeros(z.shape)
    for nodes, readout, (rows, share) in zip(layer.nodes, readouts, layer.shares(z), strict=True):
        pull = (mixes[rows] * share[:, None]) @ readout.weights.T
        slopes[rows] += _pulled_back(nodes, z[rows], pull)
    return slopes if layer.view is None else _pulled_back(layer.view, x, slopes)


def _pulled_back(step: Nodes | Stairs, x: NDArray, pull: NDArray) -> NDArray:
    """Turn a gradient with respect to a step's output into one with respect to its input."""
    match step:
        case Linear():
            return pull @ step.weights.T
        case Dense(linear=Linear() as linear):
            return (pull * (1 - step(x) ** 2)) @ linear.weights.T
        case Stairs():
            soft = replace(step, steepness=np.minimum(step.steepness, _STEEPEST))
            return _summed_by(step.columns, pull * soft.steepness * (1 - soft(x) ** 2), x.shape[1])
        case Gates():
            factors, slopes = step.factors(x), np.zeros(x.shape)
            for k, (pick, tilt) in enumerate(zip(step.picks, step.tilts, strict=True)):
                part = pull * tilt
                for other in factors[:k] + factors[k + 1 :]:
                    part *= other
                slopes += _summed_by(pick, part, x.shape[1])
            return slopes
        case Radial():
            squares = step.square_distances(x)
            rate = 1.0 if step.squared else 0.5 / np.sqrt(squares)
            pull = pull * step(x) * -rate
            outward = pull.sum(axis=1, keepdims=True) * x * (2 / step.width**2)
            return pull @ step.offset.weights.T + outward
    raise TypeError(step)


def _summed_by(columns: NDArray, values: NDArray, width: int) -> NDArray:
    """Add each column of `values` into the column that `columns` names."""
    import scipy.sparse

    entries = np.ones(len(columns)), (columns, np.arange(len(columns)))
    return (scipy.sparse.csr_array(entries, (width, len(columns))) @ values.T).T
