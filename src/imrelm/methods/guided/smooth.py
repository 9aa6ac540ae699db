"""Smooth layers: fresh nodes aimed by the slopes of those before, each with its own read-out.

Guidance has seen the targets, which would flatter a left-out score. A *fold* is a network whose
guidance was blind to some rows, though its read-outs use all rows. With few rows, several folds
score all the rows between them, and the network that is kept is guided by every row. With many,
there is one fold, and its blind rows show how much flattery to take out of the others' scores.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.threads import map_blocks
from imrelm.methods.guided.guide import Guide, by_weight
from imrelm.methods.guided.regions import fit_regions
from imrelm.methods.guided.stacking import Member
from imrelm.network.stacked import Guided
from imrelm.training.problem import Problem

Kind = Callable[[Guide], Guided]
Weights = NDArray | tuple[()]

_FEW_ROWS = 1200
_FOLDS = 3
_BLIND_SHARE = 0.25


class Smooth:
    """The smooth layers so far, in every fold."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        x = problem.subsample.x[:, problem.coder.encoder.standard]
        sample = _slope_sample(problem, x, rng)
        self.folds = [_Fold(problem, x, rows, sample) for rows in _blind_spots(problem, rng)]
        self.unguided: NDArray | None = None  # The scores of the last layer that had no guide.

    def add(self, kind: Kind, seed: int, weights: Weights, alpha: float | str) -> Member:
        """Fit a layer under the guidance of a blend of the earlier ones, with these weights."""
        # The folds share the seed, so that they differ only in guidance, or without it not at all.
        kept, *others = self.folds
        alike, others = ([], others) if np.any(weights) else (others, [])
        member = kept.add(kind, seed, weights, alpha, alike)
        add = operator.methodcaller("add", kind, seed, weights, member.alpha)
        for fold, blind in zip(others, map_blocks(add, others), strict=True):
            member.scores[fold.blind_to] = blind.scores[fold.blind_to]
        if not np.any(weights):
            self.unguided = member.scores
        elif kept.blind_to.any() and self.unguided is not None:
            errors = kept.problem.validation.target - self.unguided
            weight, blind = kept.problem.validation.weight, kept.blind_to
            share = _flattery(member.scores - self.unguided, errors, weight / weight.max(), blind)
            member.scores[~blind] -= share * errors[~blind]
        return replace(member, guidance=weights)

    def squared_slopes(self, weights: Weights) -> NDArray:
        """Return the diagonal of M, for every encoded number."""
        kept = self.folds[0]
        encoder = kept.problem.coder.encoder
        squares = np.square(kept.metric(weights)).sum(axis=0)
        return np.bincount(encoder.standard, squares, len(encoder.owners))


@dataclass
class _Fold:
    problem: Problem
    x: NDArray  # The subsample's standardised numbers.
    blind_to: NDArray  # Marks subsample rows.
    sample: tuple[NDArray, NDArray]  # Where slopes are taken, and of which mix of the outputs.
    slopes: list[NDArray] = field(default_factory=list)  # Of each layer.

    def metric(self, weights: Weights) -> NDArray:
        """Return rows whose Gram matrix is M, for a blend of the layers so far."""
        inputs = self.x.shape[1]
        slopes = sum(map(np.multiply, weights, self.slopes), np.zeros(self.sample[0].shape))
        size = np.linalg.norm(slopes)
        return slopes * (np.sqrt(inputs) / size) if size > 1e-9 else slopes[:0]

    def add(
        self,
        kind: Kind,
        seed: int,
        weights: Weights,
        alpha: float | str,
        alike: Sequence[Self] = (),
    ) -> Member:
        """Fit a layer, which the folds that are `alike` take too."""
        problem, rng, metric = self.problem, np.random.default_rng(seed), self.metric(weights)
        encoder, weight = problem.coder.encoder, problem.importance / problem.importance.max()
        scaling = encoder.scaling[:, encoder.standard]
        guide = Guide(rng, self.x, weight, metric, problem.settings.width, *scaling)
        layer = replace(kind(guide), inputs=encoder.standard)
        folds, (x, mixes) = (self, *alike), self.sample
        blind_spots = [fold.blind_to for fold in folds]
        member, blind = fit_regions(problem, problem.cast(layer), alpha, blind_spots)
        for fold, readouts in zip(folds, blind, strict=True):
            fold.slopes.append(member.layer.slopes(x, readouts, mixes))
        return member


def _blind_spots(problem: Problem, rng: np.random.Generator) -> list[NDArray]:
    """Return the subsample rows that each fold's guidance must not see. The first fold is kept."""
    rows = len(problem.subsample)
    order, none = rng.permutation(rows), np.zeros(rows, dtype=bool)
    if problem.held_out is not None or rows < 2 * _FOLDS:
        return [none]
    if rows > _FEW_ROWS:
        return [order < _BLIND_SHARE * rows]
    return [none, *(order % _FOLDS == fold for fold in range(_FOLDS))]


def _slope_sample(
    problem: Problem, x: NDArray, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Pick rows, and for each a random mix of the outputs: on average that gives JᵀJ."""
    (rows, inputs), outputs = x.shape, problem.subsample.target.shape[1]
    count = int(np.clip(2**21 // max(inputs, 1), 200, 1000)) * (1 if outputs < 3 else 2)
    count = min(count, rows * outputs)
    places = by_weight(problem.importance, (rng.permutation(count) + rng.random()) / count)
    mixes = rng.normal(size=(count, outputs))
    return x[places], mixes / np.linalg.norm(mixes, axis=1, keepdims=True)


def _flattery(change: NDArray, errors: NDArray, weight: NDArray, blind: NDArray) -> float:
    """Return the share of its own error that a row's score mends only because guidance saw it.

    It is the slope of `change` on `errors` among those rows, less that among the blind ones,
    shrunk by its own uncertainty.
    """
    cross, square = (weight * (errors * other).sum(axis=1) for other in (change, errors))
    slopes, variance = [], 0.0
    for rows in ~blind, blind:
        total = square[rows].sum() + 1e-100
        slopes.append(cross[rows].sum() / total)
        variance += np.square((cross[rows] - slopes[-1] * square[rows]) / total).sum()
    excess = slopes[0] - slopes[1]
    return float(excess - variance / excess) if excess > np.sqrt(variance) else 0.0
