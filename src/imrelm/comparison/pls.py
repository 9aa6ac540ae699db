"""Partial least squares, the usual calibration in plants and labs, as a peer for `compare`."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.cross_decomposition import PLSRegression

from imrelm.validation.splitter import FOLDS, standard_folds

_MOST_COMPONENTS = 30  # Calibrations rarely use half as many.


def pls_scores(
    views: list[NDArray], target: NDArray, ordered: bool, group: NDArray | None
) -> NDArray:
    """Return scores for all rows, of which the first are learnt.

    Cross-validation picks one of the `views` of the inputs, and the number of components.
    """
    errors = np.zeros((len(views), _MOST_COMPONENTS + 1))
    if (folds := min(FOLDS, len(target) - 1)) > 1:
        for kept, held in standard_folds(np.zeros(len(target)), folds, 0, ordered, group):
            for own, x in zip(errors, views, strict=True):
                weights = _path(x[kept], target[kept])
                scores = (x[held] - x[kept].mean(axis=0)) @ weights + target[kept].mean(axis=0)
                own += np.square(scores - target[held]).sum(axis=(1, 2))
    view, components = np.unravel_index(np.nanargmin(errors), errors.shape)
    x, known = views[view], views[view][: len(target)]
    return (x - known.mean(axis=0)) @ _path(known, target)[components] + target.mean(axis=0)


def _path(x: NDArray, target: NDArray) -> NDArray:
    """Return the weights for each number of components from none, all from one fit."""
    steps = np.zeros((_MOST_COMPONENTS + 1, x.shape[1], target.shape[1]))
    count = min(_MOST_COMPONENTS, int(np.linalg.matrix_rank(x - x.mean(axis=0))))
    if count and np.ptp(target, axis=0).any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The last components may have nothing left to explain.
            pls = PLSRegression(count, scale=False).fit(x, target)
        steps[1 : count + 1] = np.einsum("ik,jk->kij", pls.x_rotations_, pls.y_loadings_)
    return steps.cumsum(axis=0)
