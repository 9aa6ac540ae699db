"""Least squares with given signs for some coefficients, from the solution without them.

With A the penalised Gram matrix, the solution is β + A⁻¹Sλ, where S holds the signs, and the
Lagrange multipliers λ ≥ 0 solve the dual problem. That is non-negative least squares with only a
row for each constraint (Lawson and Hanson, 1974).
"""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import NDArray

_JITTER = 1e-10  # Lets the dual be factored when constrained features repeat each other.


def with_signs(
    weights: NDArray, signs: NDArray | int, solve: Callable[[NDArray], NDArray]
) -> NDArray:
    """Return the best weights with `weights * signs >= 0`. `solve` multiplies by A⁻¹.

    `signs` has a row for each feature, of −1, 1, or 0 for any, and broadcasts over the outputs.
    """
    signs = np.broadcast_to(signs, weights.shape)
    if not (wrong := weights * signs < 0).any():
        return weights
    bound, weights = np.flatnonzero(signs.any(axis=1)), weights.copy()
    pushes = solve((np.arange(len(signs))[:, None] == bound).astype(float))
    dual = pushes[bound] + _JITTER * np.diag(pushes[bound].diagonal())
    root = np.linalg.cholesky(dual)
    for k in np.flatnonzero(wrong.any(axis=0)):
        aim = scipy.linalg.solve_triangular(root, -weights[bound, k], lower=True)
        own = signs[bound, k]
        multipliers = scipy.optimize.nnls(root.T * own, aim, maxiter=100 * len(own))[0]
        weights[:, k] += pushes @ (own * multipliers)
    return np.where(weights * signs < 0, 0.0, weights)  # Rounding must not break a guarantee.
