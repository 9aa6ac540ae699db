"""The scale of each row's error, below and above its prediction, for normalised intervals."""

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.network.trees import ObliviousTrees
from imrelm.records import stored

_MOST_LOG = 4.0  # Errors divided by a scale near 0 would blow up the widest intervals.


@stored("spread")
class ErrorScales:
    """Gives each row the lower scale of each target's error, and then the upper."""

    inputs: NDArray  # The encoded numbers that the trees split on, beside the scores.
    level: NDArray  # The scales that the trees multiply.
    grids: ObliviousTrees | None = None  # They give the log of the factor.

    def __call__(self, x: Array, scores: Array) -> Array:
        xp = namespace(x)
        if self.grids is None:
            return self.scales(xp.concatenate([scores * 0.0] * 2, axis=1))
        return self.scales(xp.astype(self.grids(self.tree_inputs(x, scores)), scores.dtype))

    def tree_inputs(self, x: Array, scores: Array) -> Array:
        xp = namespace(x)
        inputs = xp.astype(pick_columns(x, self.inputs), scores.dtype)
        return xp.concatenate([scores, inputs], axis=1)

    def scales(self, logs: Array) -> Array:
        xp = namespace(logs)
        return xp.exp(xp.clip(logs, -_MOST_LOG, _MOST_LOG)) * self.level


def offset(errors: NDArray, scales: Array | None) -> Array:
    """Turn a normalised error for each target into each row's own."""
    if scales is None:
        return errors
    return scales @ np.vstack([np.diag(np.minimum(errors, 0)), np.diag(np.maximum(errors, 0))])
