"""The validation error of every width of the first layer, from one factor. Not in the paper.

The leading blocks of an unpivoted Cholesky factor are the factors of every narrower layer. So in
whitened features, a narrower layer's predictions and leverages are partial sums.
"""

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.ridge import nested_whitening
from imrelm.training.ridge import Ridge

NARROWEST = 50  # Fewer nodes would save little time.
_STEPS = 27  # Widths about 12% apart. Finer steps would mostly follow noise.
_NEAR = 1.02  # The squared error that may be given up for a narrower, quicker layer.
_LEAST_ALPHA = 1e-8  # Over the mean eigenvalue. With no forcing, the factor needs some.


def best_width(ridge: Ridge, alpha: float) -> int:
    """Return the narrowest layer whose validation error is near the best."""
    widths = np.geomspace(NARROWEST, ridge.own.shape[1], _STEPS).round().astype(int)
    losses = width_losses(ridge, max(alpha, _LEAST_ALPHA * ridge.scale), widths)
    return int(widths[np.argmax(losses <= _NEAR * losses.min())])


def width_losses(ridge: Ridge, alpha: float, widths: NDArray) -> NDArray:
    """Return the validation rows' squared error with the first so many nodes, for rising widths."""
    problem, moments, validation = ridge.problem, ridge.moments, ridge.problem.validation
    whiten = nested_whitening(moments.gram, alpha)
    solution = whiten.T @ moments.cross
    # A held-out row has no weight in the fit, and so no leverage.
    fitted_weight = problem.on_validation(lambda x: np.zeros(len(x)), problem.subsample.weight)

    def block(rows: slice) -> NDArray:
        white, losses = (ridge.validation_outputs[rows] - moments.x_mean) @ whiten, []
        errors = validation.target[rows] - moments.y_mean
        leverage = fitted_weight[rows] / moments.weight
        for nodes in map(slice, [0, *widths], widths):
            errors -= white[:, nodes] @ solution[nodes]
            leverage += fitted_weight[rows] * np.square(white[:, nodes]).sum(axis=1)
            squares = np.square(errors).sum(axis=1) / (1 - leverage) ** 2
            losses.append(validation.weight[rows] @ squares)
        return np.array(losses)

    return np.sum(ridge.by_blocks(block), axis=0)
