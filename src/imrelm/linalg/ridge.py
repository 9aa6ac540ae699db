"""Ridge regression from a Gram matrix: at one penalty, along a path, or with given signs."""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.linalg.cholesky import EPSILON, CholeskyFactor, factor_gram

_PENALTIES = 10.0 ** np.arange(-9, 1, 0.25)  # Relative to the kernel's trace.
_JITTER = 1e-10  # Lets the dual be factored when constrained features repeat each other.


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


class BayesianRidge:
    """A weighted fit from the rows' inner products, at the penalty of greatest marginal likelihood.

    That is the likelihood of the targets y under a Gaussian process (Rasmussen and Williams, 2006,
    section 5.4). With G = α(K + αI)⁻¹ and the best noise, twice its negative log is
    (n − 1)·log(yᵀGy) − log|G|. On few rows it is far steadier than the leave-one-out error.
    """

    def __init__(self, gram: NDArray, target: NDArray, weight: NDArray) -> None:
        self._share = share = weight / weight.sum()
        self._root, self._means, self._mean = np.sqrt(share), share @ gram, share @ target
        kernel, y = self._centred(gram) * self._root[:, None], target - self._mean
        alphas, y = _PENALTIES * (np.trace(kernel) + 1e-30), y * self._root[:, None]
        path = RidgePath(kernel, y, alphas)
        solutions = path.predictions(path.vectors)
        fit = np.maximum(alphas * np.einsum("iat,it->a", solutions, y), 1e-30)
        deviances = (len(y) - 1) * np.log(fit) - np.log(alphas * path.inverses).sum(axis=0)
        best = np.argmin(deviances)
        self.deviance, self.alpha = deviances[best], alphas[best]
        self._solution = solutions[:, best]

    def _centred(self, gram: NDArray) -> NDArray:
        gram = gram - self._means
        return (gram - (gram @ self._share)[:, None]) * self._root

    def __call__(self, gram: NDArray) -> NDArray:
        """Predict for some rows, from their inner products with those of training."""
        return self._centred(gram) @ self._solution + self._mean


def with_signs(
    weights: NDArray, signs: NDArray | int, solve: Callable[[NDArray], NDArray]
) -> NDArray:
    """Return the best weights with `weights * signs >= 0`. `solve` multiplies by A⁻¹.

    `signs` has a row for each feature, of −1, 1, or 0 for any, and broadcasts over the outputs.
    With A the penalised Gram matrix and S the signs, the solution is β + A⁻¹Sλ. The multipliers λ
    solve the dual, non-negative least squares with a row for each sign (Lawson and Hanson, 1974).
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
