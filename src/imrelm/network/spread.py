"""How far each row's errors reach, below and above its prediction."""

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.network.trees import ObliviousTrees
from imrelm.records import stored

_MOST_LOG = 4.0  # Errors divided by a side near 0 would blow up the widest intervals.


@stored("spread")
class Spread:
    """Gives each row its *sides*: the lower scale of each target's error, and then the upper."""

    inputs: NDArray  # The encoded numbers that the grids cut, beside the scores.
    level: NDArray
    grids: ObliviousTrees | None = None

    def __call__(self, x: Array, scores: Array) -> Array:
        xp = namespace(x)
        if self.grids is None:
            return self.sides(xp.concatenate([scores * 0.0] * 2, axis=1))
        return self.sides(xp.astype(self.grids(self.seen(x, scores)), scores.dtype))

    def seen(self, x: Array, scores: Array) -> Array:
        xp = namespace(x)
        inputs = xp.astype(pick_columns(x, self.inputs), scores.dtype)
        return xp.concatenate([scores, inputs], axis=1)

    def sides(self, logs: Array) -> Array:
        xp = namespace(logs)
        return xp.exp(xp.clip(logs, -_MOST_LOG, _MOST_LOG)) * self.level


def offset(errors: NDArray, sides: Array | None) -> Array:
    """Turn a normalised error for each target into each row's own."""
    if sides is None:
        return errors
    return sides @ np.vstack([np.diag(np.minimum(errors, 0)), np.diag(np.maximum(errors, 0))])
