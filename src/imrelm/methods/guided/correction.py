"""Readies a stack for updates: it is frozen, and a random layer will learn its errors online.

That correction is a ridge regression of the stack's residuals. It starts from a prior of
pseudo-observations: inputs from the fit, each with a residual of zero, which together weigh as much
as all the rows of the fit. So it stays near zero until new rows outnumber those, or those fade.
"""

import functools
from dataclasses import replace

import numpy as np

from imrelm.data.cells import Batch
from imrelm.linalg.moments import Moments, MomentsList
from imrelm.linalg.threads import map_blocks, split
from imrelm.methods.guided.random_features import dense_layer
from imrelm.network.layers import draw_weights
from imrelm.network.stacked import Adapted, Stacked
from imrelm.sources.source import add
from imrelm.training.method import Stage, Trained
from imrelm.training.problem import Problem, window_moments
from imrelm.training.survey import fading

_ROWS = 2500  # Pseudo-observations. More would cover the inputs better, at a prediction each.
_ALPHA_PER_NODE = 0.002  # The errors to come are unknown, so the penalty cannot be validated.


def with_correction(problem: Problem, stage: Stage, window: Batch | None, seed: int) -> Trained:
    """Return the stage as updates need it. A window's rows become its pseudo-observations."""
    settings, encoder = problem.settings, problem.coder.encoder
    loss, inputs = problem.coder.task.loss, encoder.free
    assert isinstance(stage.network, Stacked)
    frozen = stage.network.compacted()
    drawn = draw_weights(np.random.default_rng(seed), len(inputs), settings.width)
    layer = dense_layer(drawn, "sigmoid", problem.subsample.x[:, inputs])
    network = Adapted(frozen, loss, problem.cast(replace(layer, inputs=inputs)))
    if len(bound := np.setdiff1d(encoder.standard, inputs)):
        network = replace(network, bound=bound, signs=encoder.signs[bound])

    if window is None:
        moments = _prior(problem, network)
    else:
        scores = map_blocks(frozen, [window.x[part] for part in split(len(window), 1024)])
        window = replace(window, target=loss.mean(np.concatenate(list(scores), dtype=float)))
        moments = window_moments(network, window, settings.forgetting, problem.seen)
    weight, alpha = problem.subsample.weight, settings.alpha
    if isinstance(alpha, str):
        alpha = _ALPHA_PER_NODE * settings.width * float(weight / weight.sum() @ weight)
        unfaded = weight / fading(settings, problem.seen, problem.subsample.index)
        network = replace(network, row_weight=float(weight / weight.sum() @ unfaded))
    return Trained(network, moments, (alpha,), window)


def _prior(problem: Problem, network: Adapted) -> MomentsList:
    """Return the moments of pseudo-observations, at evenly spaced rows of the subsample."""
    step = -(-len(problem.subsample) // _ROWS)
    x, weight = problem.subsample.x[::step], problem.importance[::step]
    weight = weight * (problem.importance.sum() / weight.sum())

    def measure(rows: slice) -> Moments:
        scores = network.frozen(x[rows]).astype(float)  # As updates sum in float64.
        features, target = network.features_at(x[rows], scores), network.loss.mean(scores)
        few = len(scores) < features.values.shape[1]
        return features.moments(target, weight[rows], "rows" if few else "square")

    return MomentsList([functools.reduce(add, map_blocks(measure, split(len(x), 2048)))])
