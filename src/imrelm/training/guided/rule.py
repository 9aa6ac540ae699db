"""The guided layer rule: fresh nodes aimed by the network so far, each layer with its own read-out.

Guidance has seen the targets, which would flatter a left-out score. So a row is scored only by a
*fold*: a network whose guidance was blind to that row, though its read-outs use all rows. With
many rows there is one fold, blind to a part of them. With few, several folds cover all the
rows between them, and the network that is kept is guided by every row.
"""

import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.threads import map_blocks
from imrelm.network.blend import Blend, Guided
from imrelm.training.growth import Stage
from imrelm.training.guided.guide import Guide, by_weight
from imrelm.training.guided.regions import Fitted, fit_regions
from imrelm.training.paper.rule import paper_rule
from imrelm.training.problem import Problem

Kind = Callable[[Guide], Guided]

_LINEAR_KINDS = (Guide.linear, Guide.linear_in_units)
KINDS = (
    Guide.smooth_radial,
    Guide.gates,
    Guide.sharp_radial,
    Guide.dense,
    Guide.smooth_radial,
    Guide.pointed_radial,
)
_FEW_ROWS = 1200
_FOLDS = 3
_BLIND_SHARE = 0.25


@dataclass
class _Fold:
    problem: Problem
    blind_to: NDArray  # Marks probe rows.
    sample: tuple[NDArray, NDArray]  # Where slopes are taken, and of which mix of the outputs.
    slopes: list[NDArray] = field(default_factory=list)  # Of each layer.

    def metric(self, weights: tuple[float, ...]) -> NDArray:
        """Return rows whose Gram matrix is M, for a blend of the layers so far."""
        inputs = self.problem.probe.x.shape[1]
        slopes = sum(map(np.multiply, weights, self.slopes), np.zeros(self.sample[0].shape))
        size = np.linalg.norm(slopes)
        return slopes * (np.sqrt(inputs) / size) if size > 1e-9 else slopes[:0]

    def add(self, kind: Kind, seed: int, weights: tuple[float, ...], alpha: float | str) -> Fitted:
        """Draw a layer under the guidance of the blend with these weights, and fit it."""
        problem, rng, metric = self.problem, np.random.default_rng(seed), self.metric(weights)
        n_hidden, scaling = problem.settings.n_hidden, problem.coder.encoder.scaling
        weight = problem.importance / problem.importance.max()
        layer = kind(Guide(rng, problem.probe.x, weight, metric, n_hidden, *scaling))
        fitted = fit_regions(problem, problem.cast(layer), alpha, self.blind_to)
        self.slopes.append(
            fitted.layer.slopes(self.sample[0], fitted.blind_readouts, self.sample[1])
        )
        return fitted


def guided_rule(
    problem: Problem, rng: np.random.Generator, chosen: Stage | None
) -> Iterator[Stage]:
    settings, rated = problem.settings, problem.rated
    if not problem.probe.x.shape[1]:  # With no input to aim at, any layer gives the mean.
        yield replace(next(paper_rule(problem, rng, chosen)), relevance=np.empty(0))
        return
    sample = _slope_sample(problem, rng)
    folds = [_Fold(problem, blind_to, sample) for blind_to in _blind_spots(problem, rng)]
    scored = np.any([fold.blind_to for fold in folds], axis=0)
    scored = scored if scored.any() else np.ones(len(rated), dtype=bool)
    layers: list[Fitted] = []
    scores: list[NDArray] = []
    blends: list[tuple[float, ...]] = []
    weights: tuple[float, ...] = ()

    for kind in itertools.chain(_LINEAR_KINDS, itertools.cycle(KINDS)):
        seed = int(rng.integers(2**63))  # Folds share it, so that they differ only in guidance.
        alpha = chosen.alphas[len(layers)] if chosen else settings.alpha
        layers.append(folds[0].add(kind, seed, weights, alpha))
        scores.append(layers[-1].scores.copy())
        add = operator.methodcaller("add", kind, seed, weights, layers[-1].alpha)
        others = map_blocks(add, folds[1:])
        for fold, fitted in zip(folds[1:], others, strict=True):
            scores[-1][fold.blind_to] = fitted.scores[fold.blind_to]
        if len(layers) <= len(_LINEAR_KINDS):
            continue  # A straight line is too poor a guide.
        if chosen and isinstance(chosen.network, Blend):
            weights = chosen.network.weights[len(blends)]
        else:
            errors = [(score - rated.target)[scored] for score in scores]
            weights = _blend_weights(errors, rated.weight[scored])
        blends.append(weights)
        readouts = tuple(fitted.readouts for fitted in layers)
        network = Blend(tuple(fitted.layer for fitted in layers), readouts, tuple(blends))
        used = [layers[i] for i in network.used]
        yield Stage(
            network,
            tuple(moments for fitted in used for moments in fitted.moments),
            tuple(fitted.alpha for fitted in used for _ in fitted.moments),
            tuple(fitted.alpha for fitted in layers),
            np.tensordot(weights, scores, axes=1)[scored],
            layers[-1].correction,
            scored,
            np.square(folds[0].metric(weights)).sum(axis=0),
        )


def _blind_spots(problem: Problem, rng: np.random.Generator) -> list[NDArray]:
    """Return the probe rows that each fold's guidance must not see. The first fold is kept."""
    rows = len(problem.probe)
    order, none = rng.permutation(rows), np.zeros(rows, dtype=bool)
    if problem.validation is not None or rows < 2 * _FOLDS:
        return [none]
    if rows > _FEW_ROWS:
        return [order < _BLIND_SHARE * rows]
    return [none, *(order % _FOLDS == fold for fold in range(_FOLDS))]


def _slope_sample(problem: Problem, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Pick rows, and for each a random mix of the outputs: on average that gives JᵀJ."""
    (rows, inputs), outputs = problem.probe.x.shape, problem.probe.target.shape[1]
    count = int(np.clip(2**21 // inputs, 200, 1000)) * (1 if outputs < 3 else 2)
    count = min(count, rows * outputs)
    places = by_weight(problem.importance, (rng.permutation(count) + rng.random()) / count)
    mixes = rng.normal(size=(count, outputs))
    return problem.probe.x[places], mixes / np.linalg.norm(mixes, axis=1, keepdims=True)


def _blend_weights(errors: list[NDArray], weight: NDArray) -> tuple[float, ...]:
    """Return the weights, at least 0 and summing to 1, whose mean of the errors is least."""
    from scipy.optimize import nnls

    root = np.sqrt(weight / weight.sum())[:, None]
    system = np.column_stack([(error * root).ravel() for error in errors])
    system /= max(np.linalg.norm(system, axis=0).min(), 1e-12)
    # The last row asks for a sum of 1. It is met only roughly, but that changes just the scale.
    system = np.vstack([system, np.ones(len(errors))])
    weights = nnls(system, np.arange(len(system)) == len(system) - 1, maxiter=100 * len(errors))[0]
    weights[weights < 0.01 * weights.max()] = 0.0  # Not worth the time to predict.
    return tuple((weights / weights.sum()).tolist())
