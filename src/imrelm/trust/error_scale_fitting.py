"""Fits the lower and upper scale of each row's error, by which conformal intervals are normalised.

It is quantile regression (Koenker and Bassett, 1978) of the errors on each side, by a few shallow
boosted trees on the prediction and the inputs.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.methods.guided.boosting import Boosting, BoostingFolds, Ranking, boost_trees
from imrelm.network.error_scales import ErrorScales
from imrelm.network.losses import Gamma
from imrelm.validation.splitter import FOLDS, blocked_folds

LEAST_ROWS = 200  # With fewer, a tail holds only a handful of rows.
MOST_ROWS, _MOST_TARGETS, _MOST_INPUTS = 5000, 10, 300  # They bound its share of a fit's time.
_TAIL = 0.07  # Near the tail of a usual interval. A smaller one leaves fewer rows to learn from.
_JITTER = 0.25  # Of the median error. More hides more of how the error varies with the score.
_ROW_WEIGHT = 0.05  # Few rows are in a tail, so a leaf needs many to move.
_INPUT_GAIN = 0.33  # The score is the likeliest guide to the error, so an input must win clearly.


class _Pinball(Gamma):
    """The pinball loss of the quantile 1 − `_TAIL`, with a log link."""

    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        quantile = self.mean(scores)
        return (_TAIL * quantile + np.maximum(target - quantile, 0)).sum(axis=1)

    def newton(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        return ((target > self.mean(scores)) / np.float32(_TAIL) - 1) / 2, np.ones_like(scores)


def fit_error_scales(
    rows: Batch, scores: NDArray, residual: NDArray, inputs: NDArray, seed: int
) -> tuple[ErrorScales, NDArray] | tuple[None, None]:
    """Return the model of the scales, and each row's out-of-fold scales."""
    size = np.abs(residual).mean(axis=0) if len(rows) >= LEAST_ROWS else np.zeros(1)
    if len(size) > _MOST_TARGETS or not size.all():
        return None, None
    errors = np.maximum(np.hstack([-residual, residual]), 0.0)
    level = np.maximum(np.quantile(errors, 1 - _TAIL, axis=0), np.tile(size, 2) / 2)
    spread = ErrorScales(inputs[:: 1 + len(inputs) // _MOST_INPUTS], level)
    # Leaving a row out moves its score against its error. Where rows share a prediction, that
    # small move is all that parts their scores, and the trees would read the error off it.
    jitter = _JITTER * np.median(np.abs(residual), axis=0)
    seen = spread.tree_inputs(rows.x, np.random.default_rng([seed, 1]).normal(scores, jitter)).T
    ranking = Ranking.of(list(seen))
    factors = np.where(np.arange(len(seen)) < len(size), 1.0, _INPUT_GAIN)
    # Each target adds to a tree's cost, so with several take fewer trees at a higher rate.
    most, rate = (40, 0.16) if len(size) <= 2 else (20, 0.32)
    options = Boosting(
        most, factors, patience=8, stride=4, depth=2, search_rows=1500, learning_rate=rate
    )
    # Neighbours in a series share their errors, so each fold is a stretch of rows.
    fold = blocked_folds(np.arange(len(rows)), group=rows.group)
    start, weight = np.zeros((FOLDS, *errors.shape)), rows.weight / rows.weight.mean()
    folds = BoostingFolds.of(fold, ranking(seen), errors / level, start, weight)
    folds = folds._replace(weight=_ROW_WEIGHT * folds.weight)
    trees, logs = boost_trees(_Pinball(), folds, options, np.random.default_rng(seed))
    spread = replace(spread, grids=ranking.ensemble(trees, len(level)) if trees else None)
    return spread, spread.scales(logs[fold, np.arange(len(rows))])
