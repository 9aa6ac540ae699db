"""Chooses a first layer's width from one factor. This is not in the paper.

The leading blocks of an unpivoted Cholesky factor are the factors of every narrower layer. So in
whitened features, a narrower layer's predictions and leverages are partial sums.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.linalg.threads import map_blocks, split
from imrelm.training.ridge import Ridge

NARROWEST = 50
_STEPS = 27
_NEAR = 1.02  # In squared error.
_LEAST_ALPHA = 1e-8  # Over the mean eigenvalue. With no forcing, the factor needs some.


def best_width(ridge: Ridge, alpha: float) -> int:
    """Return the narrowest layer whose error on the rated rows is near the best."""
    widths = np.geomspace(NARROWEST, ridge.own.shape[1], _STEPS).round().astype(int)
    losses = width_losses(ridge, max(alpha, _LEAST_ALPHA * ridge.scale), widths)
    return int(widths[np.argmax(losses <= _NEAR * losses.min())])


def width_losses(ridge: Ridge, alpha: float, widths: NDArray) -> NDArray:
    """Return the rated rows' squared error with the first so many nodes, for rising widths."""
    problem, moments, rated = ridge.problem, ridge.moments, ridge.problem.validation
    identity = np.eye(len(moments.x_mean))
    root = np.linalg.cholesky(moments.gram + alpha * identity)
    whiten = scipy.linalg.solve_triangular(root, identity, lower=True).T
    solution = whiten.T @ moments.cross

    def rate(rows: slice) -> NDArray:
        white, losses = (ridge.rated[rows] - moments.x_mean) @ whiten, []
        errors = rated.target[rows] - moments.y_mean
        own = problem.subsample.weight[rows] if problem.held_out is None else 0.0
        slack = 1 - own / moments.weight
        for nodes in map(slice, [0, *widths], widths):
            errors -= white[:, nodes] @ solution[nodes]
            slack -= own * np.square(white[:, nodes]).sum(axis=1)
            losses.append(rated.weight[rows] @ (np.square(errors).sum(axis=1) / slack**2))
        return np.array(losses)

    return np.sum(list(map_blocks(rate, split(len(rated), 512))), axis=0)
