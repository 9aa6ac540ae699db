"""The best weighted mean of several predictions, by non-negative least squares (Breiman, 1996)."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls


def convex_weights(errors: list[NDArray], weight: NDArray) -> NDArray:
    """Return the weights, at least 0 and summing to 1, whose mean of the errors is least."""
    share = weight / weight.sum()
    system = np.column_stack([(error * np.sqrt(share)[:, None]).ravel() for error in errors])
    system /= max(np.linalg.norm(system, axis=0).min(), 1e-12)
    # A penalty worth ten rows evens out the weights where the rows cannot tell members apart.
    ridge = np.sqrt(10 * share @ share) * np.eye(len(errors))
    # The last row asks for a sum of 1. It is met only roughly, but that changes just the scale.
    system = np.vstack([system, ridge, np.ones(len(errors))])
    weights = nnls(system, np.arange(len(system)) == len(system) - 1, maxiter=100 * len(errors))[0]
    weights = pruned(weights)
    return weights / weights.sum()


def pruned(weights: NDArray) -> NDArray:
    """Drop the weights that are too small to be worth their members' time in prediction."""
    return np.where(weights < 0.02 * weights.max(), 0.0, weights)
