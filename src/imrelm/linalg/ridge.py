"""Ridge regression from a Gram matrix: at one penalty, or along a path of them."""

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.cholesky import EPSILON, factor_gram
from imrelm.linalg.factor import CholeskyFactor


def ridge_factor(
    gram: NDArray, alpha: float | NDArray = 0.0, weight: float = 0.0
) -> CholeskyFactor:
    """Factor gram + diag(α), whose `solve` gives the coefficients. `weight` is the rows' total."""
    # Features that are constant leave a Gram matrix of pure rounding, which must not be scaled up.
    return CholeskyFactor(*factor_gram(gram, alpha, least_scale=EPSILON * weight))


class RidgePath:
    """The solutions of (G + αI)β = C at many penalties, from one eigendecomposition G = VΛVᵀ.

    Its methods take rows that have been rotated, as `rows @ path.vectors`.
    """

    def __init__(self, gram: NDArray, cross: NDArray, alphas: NDArray) -> None:
        eigenvalues, self.vectors = np.linalg.eigh(gram)
        self.inverses = 1 / (np.maximum(eigenvalues, 0.0)[:, None] + alphas)  # Of Λ + αI.
        self._solutions = self.inverses[:, :, None] * (self.vectors.T @ cross)[:, None, :]

    def predictions(self, rotated: NDArray) -> NDArray:
        """Return xᵀβ by row, penalty and target."""
        return np.tensordot(rotated, self._solutions, axes=1)

    def products(self, left: NDArray, right: NDArray) -> NDArray:
        """Return uᵀ(G + αI)⁻¹v by row and penalty. For u = v that is the row's leverage."""
        return (left * right) @ self.inverses
