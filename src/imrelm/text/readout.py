"""A linear model of a column of free text: cross-fitted ridge regression on its TF-IDF.

It is solved by conjugate gradients on the dual. With S the diagonal of the roots of a fold's row
weights, which are 0 for the rows that it leaves out, the weights are Xᵀ·S·a, where
(S·X·Xᵀ·S + αI)·a = S·y. All folds are solved as one system.
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.encoder import Numeric, Text
from imrelm.records import stored
from imrelm.text.vocabulary import Features, Vocabulary

NO_FOLD = -1  # Marks the rows that no fold may learn.
_ALPHAS = 10.0, 3.0, 1.0, 0.3, 0.1  # For rows of unit length. A lower one takes more steps.
_TOLERANCE = 1e-3  # The scores' own noise is far greater.
_MOST_STEPS = 100  # Bounds the time where the weights are very uneven.


@stored("text read-out")
class TextReadout(Text):
    """The part of the encoder that turns a text into a score for each output."""

    column: int
    parts: tuple[Numeric, ...]
    vocabulary: Vocabulary
    weights: NDArray  # By term and score.
    most_unknown: float  # The share of its pieces that a familiar text may have unknown.

    def scores(self, texts: NDArray) -> NDArray:
        scores = np.full((len(texts), self.weights.shape[1]), np.nan)
        if (filled := texts.astype(bool)).any():
            scores[filled] = self.vocabulary.features(texts[filled]).times(self.weights)
        return scores

    def novelty(self, texts: NDArray) -> NDArray:
        return np.fromiter(map(self.vocabulary.unknown_share, texts), float) / self.most_unknown

    def __str__(self) -> str:
        return f"{len(self.vocabulary):,} terms"


class CrossFit(NamedTuple):
    weights: NDArray  # The mean of the folds', by term and output.
    scores: NDArray  # For each row, from folds that have not learnt it.


def cross_fit(features: Features, target: NDArray, weight: NDArray, folds: NDArray) -> CrossFit:
    """Predict each output's deviation from its mean. The first output chooses the penalty."""
    learnt = folds != NO_FOLD
    weight = weight * learnt / weight[learnt].mean()
    distinct = np.unique(folds[learnt])
    each = weight[:, None] * (folds[:, None] != distinct)
    own_fold = np.searchsorted(distinct, folds)

    def fitted(y: NDArray, alpha: float) -> CrossFit:
        weights = _solved(features, y, each, alpha)
        by_fold = features.times(weights)
        scores = np.where(learnt, by_fold[np.arange(len(y)), own_fold], by_fold.mean(axis=1))
        return CrossFit(weights.mean(axis=1), scores)

    def correlation(scores: NDArray) -> float:
        """The layers rescale the scores, so their squared error would be the wrong measure."""
        covariance = np.cov(scores, target[:, 0], aweights=weight, ddof=0)
        return covariance[0, 1] / np.sqrt(covariance[0, 0] + 1e-30)

    best, chosen = fitted(target[:, 0], _ALPHAS[0]), _ALPHAS[0]
    for alpha in _ALPHAS[1:]:
        if correlation((fit := fitted(target[:, 0], alpha)).scores) <= correlation(best.scores):
            break
        best, chosen = fit, alpha
    fits = [best, *(fitted(y, chosen) for y in target.T[1:])]
    return CrossFit(*(np.column_stack(parts) for parts in zip(*fits, strict=True)))


def _solved(features: Features, y: NDArray, weight: NDArray, alpha: float) -> NDArray:
    """Return the ridge weights for each column of row weights."""
    mean = y @ weight / np.maximum(weight.sum(axis=0), 1e-30)
    root = np.sqrt(weight, dtype=np.float32)

    def primal(dual: NDArray) -> NDArray:
        return features.transposed_times(root * dual.reshape(root.shape))

    def product(dual: NDArray) -> NDArray:
        return (root * features.times(primal(dual))).ravel() + alpha * dual

    system = scipy.sparse.linalg.LinearOperator((root.size,) * 2, product, dtype=np.float32)
    right = (root * (y[:, None] - mean)).astype(np.float32).ravel()
    return primal(scipy.sparse.linalg.cg(system, right, rtol=_TOLERANCE, maxiter=_MOST_STEPS)[0])
