"""The slope of a guided layer's output with respect to its inputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from imrelm.network.blend import Guided, Nodes
from imrelm.network.layers import Dense, Linear
from imrelm.network.nodes import Bumps, Gates, Stairs, Unbent

_LEAST_RUN = 0.5  # In deviations. Over a shorter run, one steep stair would outweigh the rest.


def layer_slopes(layer: Guided, readouts: Sequence[Linear], x: NDArray, mixes: NDArray) -> NDArray:
    """Return, for each row, the gradient of its own mix of the outputs. Cell edges are ignored."""
    z = layer.seen(x)
    slopes = np.zeros(z.shape)
    cells = zip(layer.with_readouts(readouts), layer.shares(z), strict=True)
    for (nodes, readout), (rows, share) in cells:
        pull = (mixes[rows] * share[:, None]) @ readout.weights.T
        slopes[rows] += _pulled_back(nodes, z[rows], pull)
    return slopes if layer.view is None else _pulled_back(layer.view, x, slopes)


def _pulled_back(step: Nodes | Bumps | Stairs | Unbent, x: NDArray, pull: NDArray) -> NDArray:
    """Turn a gradient with respect to a step's output into one with respect to its input."""
    match step:
        case Linear():
            return pull @ step.weights.T
        case Dense(linear=Linear() as linear):
            return (pull * (1 - step(x) ** 2)) @ linear.weights.T
        case Unbent():
            return pull  # Per unbent input, so that far rows do not outweigh the rest.
        case Stairs():
            # Stairs are flat at nearly every row, so take the rise to another row's value.
            run, height = np.roll(x, 1, axis=0) - x, step(x)
            rise = _summed_by(
                step.columns, pull * (np.roll(height, 1, axis=0) - height), x.shape[1]
            )
            return rise / np.copysign(np.maximum(np.abs(run), _LEAST_RUN), run)
        case Gates():
            factors, slopes = step.factors(x), np.zeros(x.shape)
            for k, (pick, tilt) in enumerate(zip(step.picks, step.tilts, strict=True)):
                part = pull * tilt
                for other in factors[:k] + factors[k + 1 :]:
                    part *= other
                slopes += _summed_by(pick, part, x.shape[1])
            return slopes
        case Bumps():
            rate = 1.0 if step.squared else 0.5 / np.sqrt(step.square_distances(x))
            pull = pull * step(x) * -rate
            outward = pull.sum(axis=1, keepdims=True) * x * (2 / step.width**2)
            return pull @ step.offset.weights.T + outward
    raise TypeError(step)


def _summed_by(columns: NDArray, values: NDArray, width: int) -> NDArray:
    """Add each column of `values` into the column that `columns` names."""
    import scipy.sparse

    entries = np.ones(len(columns)), (columns, np.arange(len(columns)))
    return (scipy.sparse.csr_array(entries, (width, len(columns))) @ values.T).T
