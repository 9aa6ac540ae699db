"""Learns the spread: a few small grids for a high quantile of the errors on each side."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.methods.guided.trees import Pace, Ranking, boost_trees
from imrelm.network.losses import Gamma
from imrelm.network.spread import Spread

LEAST_ROWS = 200
MOST_ROWS = 5000
_MOST_TARGETS = 10
_MOST_INPUTS = 300
_TAIL = 0.07
_FOLDS = 5
_BLUR = 0.25  # Of the typical error.
_MOST_STRIDES = 80  # Nodes times their haste.
_PACE = Pace(patience=8, steps=2, search_rows=1500)
_ROW_WEIGHT = 0.05  # Few rows are in a tail, so a box needs many to move.
_INPUT_TRUST = 0.33  # The score is the likeliest guide to the error, so an input must win clearly.


class _Pinball(Gamma):
    """The score is the log of the quantile that a share `_TAIL` of the targets exceeds."""

    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        quantile = self.mean(scores)
        return (_TAIL * quantile + np.maximum(target - quantile, 0)).sum(axis=1)

    def newton(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        return ((target > self.mean(scores)) / np.float32(_TAIL) - 1) / 2, np.ones_like(scores)


def fit_spread(
    rows: Batch, scores: NDArray, residual: NDArray, inputs: NDArray, seed: int
) -> tuple[Spread, NDArray] | tuple[None, None]:
    """Return the spread, and each row's sides from a fold that left it out."""
    size = np.abs(residual).mean(axis=0) if len(rows) >= LEAST_ROWS else np.zeros(1)
    if len(size) > _MOST_TARGETS or not size.all():
        return None, None
    reach = np.maximum(np.hstack([-residual, residual]), 0.0)
    level = np.maximum(np.quantile(reach, 1 - _TAIL, axis=0), np.tile(size, 2) / 2)
    spread = Spread(inputs[:: 1 + len(inputs) // _MOST_INPUTS], level)
    # Leaving a row out moves its score against its error. Where rows share a prediction, that
    # small move is all that parts their scores, and the grids would read the error off it.
    blur = _BLUR * np.median(np.abs(residual), axis=0)
    seen = spread.seen(rows.x, np.random.default_rng([seed, 1]).normal(scores, blur)).T
    ranking = Ranking.of(list(seen))
    trust = np.where(np.arange(len(seen)) < len(size), 1.0, _INPUT_TRUST)
    # Neighbours in a series share their errors, so each fold is a stretch of rows.
    folds = np.arange(len(rows)) * _FOLDS // len(rows)
    left_out, weight = folds == np.arange(_FOLDS)[:, None], rows.weight / rows.weight.mean()
    haste = 2 if len(size) <= 2 else 4  # Each target adds to a node's cost, so take fewer nodes.
    nodes, logs = boost_trees(
        _Pinball(),
        ranking(seen, _FOLDS),
        trust,
        reach / level,
        np.zeros((_FOLDS, *reach.shape)),
        _ROW_WEIGHT * weight * ~left_out,
        weight * left_out,
        _MOST_STRIDES // haste,
        np.random.default_rng(seed),
        _PACE._replace(haste=haste),
    )
    spread = replace(spread, grids=ranking.grids(nodes) if nodes else None)
    return spread, spread.sides(logs[folds, np.arange(len(rows))])
