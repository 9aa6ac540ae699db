"""Readies a stack for updates: it is frozen, and a random layer will learn its errors online."""

from dataclasses import replace

import numpy as np

from imrelm.data.cells import Batch
from imrelm.linalg.threads import map_blocks, split
from imrelm.methods.guided.random_features import dense_layer
from imrelm.network.adapted import Adapted
from imrelm.network.random_layer import draw_weights
from imrelm.network.stacked import Stacked
from imrelm.training.method import Stage, Trained
from imrelm.training.problem import Problem
from imrelm.training.readouts import window_moments
from imrelm.training.survey import fading

_ROWS = 2500  # So many stand for the rows of the fit. Each costs a prediction.
_ALPHA_PER_NODE = 0.002  # The errors to come are unknown, so the penalty cannot be validated.


def with_correction(problem: Problem, stage: Stage, window: Batch | None, seed: int) -> Trained:
    """Return the stage as updates need it, and the window's rows as they must remember them.

    The rows of the fit count as rows that the network gets right. They hold the correction at zero,
    as firmly as they would hold a read-out in place, until they fade or are outnumbered.
    """
    settings, inputs = problem.settings, problem.coder.encoder.standard
    loss = problem.coder.task.loss
    assert isinstance(stage.network, Stacked)
    frozen = stage.network.compacted()
    drawn = draw_weights(np.random.default_rng(seed), len(inputs), settings.width)
    layer = dense_layer(drawn, "sigmoid", problem.subsample.x[:, inputs])
    network = Adapted(frozen, loss, problem.cast(replace(layer, inputs=inputs)))

    def as_predicted(rows: Batch) -> Batch:
        scores = map_blocks(lambda part: frozen(rows.x[part]), split(len(rows), 1024))
        return replace(rows, target=loss.mean(np.concatenate(list(scores), dtype=float)))

    if window is None:
        step = -(-len(problem.subsample) // _ROWS)
        rows = replace(problem.subsample, weight=problem.importance)[::step]
        rows = replace(rows, weight=rows.weight * (problem.importance.sum() / rows.weight.sum()))
        moments = window_moments(network, as_predicted(rows), 1.0, problem.seen)
    else:
        window = as_predicted(window)
        moments = window_moments(network, window, settings.forgetting, problem.seen)
    weight, alpha = problem.subsample.weight, settings.alpha
    if isinstance(alpha, str):
        alpha = _ALPHA_PER_NODE * settings.width * float(weight / weight.sum() @ weight)
        unfaded = weight / fading(settings, problem.seen, problem.subsample.index)
        network = replace(network, row_weight=float(weight / weight.sum() @ unfaded))
    return Trained(network, moments, (alpha,), window)
