"""Ridge regression from the rows' inner products, by which treatments of a spectrum are rated."""

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.ridge import RidgePath

_PENALTIES = 10.0 ** np.arange(-9, 1, 0.25)  # Relative to the kernel's trace.


class KernelRidge:
    """A weighted fit at the penalty with the greatest marginal likelihood.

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
