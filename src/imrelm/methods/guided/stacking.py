"""Learns how much each layer counts, from scores for rows that it has not learnt."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, nnls

from imrelm.data.cells import Batch
from imrelm.network.layers import Linear
from imrelm.network.losses import Loss
from imrelm.network.stacked import Guided


@dataclass(frozen=True)
class Member:
    """A layer, with what the blend needs to know of it."""

    layer: Guided
    readouts: tuple[Linear, ...]
    scores: NDArray  # For the rated rows, which it has not learnt.
    alpha: float
    correction: float
    # The loss that each input saves. A layer without it is smooth, and was fitted by least squares.
    saved: NDArray | None = None
    straight: bool = False  # Whether it is a plain ridge.
    size: int | None = None  # The number of grid nodes, in each fold.
    guidance: NDArray | tuple[()] = ()  # The weights of the smooth layers that aimed it.


def blend(
    loss: Loss, members: list[Member], rated: Batch, scales: list[float]
) -> tuple[NDArray, NDArray]:
    """Return the weights, none below 0, and the bias that give the least loss on the rated rows.

    `scales` remembers, from one call to the next, each member's scale under the link.
    """
    if not loss.linked:
        errors = [member.scores - rated.target for member in members]
        return mean_weights(errors, rated.weight), np.zeros(rated.target.shape[1])
    weight = rated.weight / rated.weight.max()
    weight *= weight.sum() / (weight @ weight)  # They now sum to the number of rows that count.
    # As in Platt's scaling, softened targets keep a faultless record from meaning certainty.
    doubt = 1 / (weight.sum() + 2)
    target = rated.target * (1 - doubt) + doubt * loss.mean(0 * rated.target)
    loss, target, widening = loss.narrowed(target)
    scores = np.array([member.scores for member in members]) @ np.linalg.pinv(widening)
    # A smooth layer was fitted by least squares, so first find its scale under the link.
    smooth = np.array([member.saved is None for member in members])
    for i in range(len(scales), len(members)):
        alone = scores[[i]], target, weight, np.ones(1), 1e-2
        scales.append(_fitted(loss, *alone)[0][0] if smooth[i] else 1.0)
    prior = 0.5 * (smooth & ~np.array([member.straight for member in members]))
    prior /= max(np.count_nonzero(prior), 1)
    prior[np.flatnonzero(~smooth)[-1]] = 1 - prior.sum()
    scores *= np.reshape(scales, (-1, 1, 1))
    weights, bias = _fitted(loss, scores, target, weight, prior, 20.0)
    return weights * scales, bias @ widening


def _fitted(
    loss: Loss, scores: NDArray, target: NDArray, weight: NDArray, prior: NDArray, pull: float
) -> tuple[NDArray, NDArray]:
    """Minimise the loss, plus pull/2 times the squared distance of the weights from the prior."""
    count, centres = len(scores), np.average(scores, axis=1, weights=weight)
    # With each output together in memory, sums across outputs run at full speed.
    flat = (scores - centres[:, None]).transpose(0, 2, 1).reshape(count, -1)
    target, total = np.asfortranarray(target), weight.sum()

    def cost(point: NDArray) -> tuple[float, NDArray]:
        weights, bias = point[:count], point[count:]
        blended = ((weights @ flat).reshape(len(bias), -1) + bias[:, None]).T
        residual, gap = loss.newton(target, blended)[0].T * weight, weights - prior
        slope = np.concatenate([pull * gap - flat @ residual.ravel(), -residual.sum(axis=1)])
        return (weight @ loss(target, blended) + pull * gap @ gap / 2) / total, slope / total

    start = np.concatenate([prior, loss.link(np.average(target, axis=0, weights=weight))])
    bounds = [(0.0, None)] * count + [(None, None)] * target.shape[1]
    tight = {"ftol": 1e-13, "gtol": 1e-9, "maxiter": 100, "maxcor": 30}
    point = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=tight).x
    weights = _pruned(point[:count])
    return weights, point[count:] - weights @ centres


def mean_weights(errors: list[NDArray], weight: NDArray) -> NDArray:
    """Return the weights, at least 0 and summing to 1, whose mean of the errors is least."""
    share = weight / weight.sum()
    system = np.column_stack([(error * np.sqrt(share)[:, None]).ravel() for error in errors])
    system /= max(np.linalg.norm(system, axis=0).min(), 1e-12)
    # A penalty worth ten rows spreads the weight where the rows cannot tell layers apart.
    spread = np.sqrt(10 * share @ share) * np.eye(len(errors))
    # The last row asks for a sum of 1. It is met only roughly, but that changes just the scale.
    system = np.vstack([system, spread, np.ones(len(errors))])
    weights = nnls(system, np.arange(len(system)) == len(system) - 1, maxiter=100 * len(errors))[0]
    weights = _pruned(weights)
    return weights / weights.sum()


def _pruned(weights: NDArray) -> NDArray:
    return np.where(weights < 0.02 * weights.max(), 0.0, weights)  # Not worth the time to predict.
