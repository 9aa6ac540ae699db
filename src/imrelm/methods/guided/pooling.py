"""Blends guided layers again, on the rated rows of several folds together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any as Stage

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.methods.guided.sharp import HEAD_START
from imrelm.methods.guided.stacking import mean_weights
from imrelm.network.stacked import Stacked


def reblended(stages: list[Stage], folds: Sequence[tuple[Stage, Batch]]) -> list[Stage]:
    """Give each depth the weights that suit all folds, each of which is its deepest stage and rows.

    Only the choices and the scores change, as the network is grown again on all rows.
    """
    scores = np.concatenate([_layer_scores(*fold) for fold in folds], axis=1)
    rated, choices, result = Batch.join([rows for _, rows in folds]), [], []
    for stage in stages:
        own = scores[: len(stage.alphas)]
        weights = mean_weights(list(own - rated.target), rated.weight)
        choices.append(stage.choices[-1]._replace(weights=weights))
        result.append(replace(stage, scores=np.tensordot(weights, own, 1), choices=tuple(choices)))
    return result


def _layer_scores(stage: Stage, rows: Batch) -> NDArray:
    network = stage.network
    assert isinstance(network, Stacked)
    pairs = zip(network.layers, network.readouts, strict=True)
    scores = np.array([layer(rows.x, readouts) for layer, readouts in pairs], dtype=float)
    for own, choice in zip(scores[::-1], stage.choices[::-1], strict=False):
        if choice.size is not None:  # Grids start from the additive layer's scores.
            own += HEAD_START * scores[0]
    return scores
