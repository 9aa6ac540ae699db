"""A generalised additive model (Hastie and Tibshirani, 1986) of linear splines and level effects.

Damped Newton steps fit the weights, and each term's ridge penalty maximises the evidence (MacKay,
1992). With A the penalised Gram matrix and λ a term's penalty, its weights β use γ = Σ(1 − λ·A⁻¹ᵢᵢ)
degrees of freedom, and their prior variance is updated to ‖β‖²/γ.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.encoder import RAW_LIMIT
from imrelm.linalg.ridge import ridge_factor, with_signs
from imrelm.linalg.threads import map_blocks
from imrelm.methods.guided.sample import Sample
from imrelm.network.layers import Linear, forward
from imrelm.network.univariate import Additive, Lookup, Ramps
from imrelm.validation.splitter import FOLDS

# A Newton step takes time cubic in the number of features, which these three bound.
_MOST_KNOTS = 24  # For one input.
_MOST_RAMPS = 500
_MOST_LEVELS = 1000  # The commonest, over all columns. The trees see the others' mean targets.
_MOST_NUMBERS = 12_000_000  # Rows times ramps, which bounds the memory.
_STEPS = 8  # A fixed number bounds the time, though the penalties may not have converged.
_ROWS_PER_KNOT = 20  # With fewer, a ramp's height would be mostly noise.
# The first penalties, in rows. Lines start nearly free, and the rest must earn their place.
_LINE_PENALTY, _OTHER_PENALTY = 0.3, 10.0
_CONSTANT_PENALTY = 1e-6  # It only keeps the system definite.
_LEAST_PENALTY_PER_ROW = 1e-7  # Above the Gram matrix's rounding.
_MOST_PENALTY = 1e6  # It switches a term off, but not for good.
_STEP_SIZES = 1.0, 0.5, 0.25, 0.06, 0.01, 0.0  # For the line search, as shares of a Newton step.
# A term's variance is shrunk to that of its kind, which counts as so many degrees of freedom: the
# first number, plus the second over the rows for each term, as few rows would follow the noise.
_LEAST_POOLING, _POOLING_ROWS = 0.2, 10
_LINE, _CURVE, _LEVELS = range(3)  # The kinds of term. Those of a kind pool their variances.


class AdditiveFit(NamedTuple):
    node: Additive
    by_fold: NDArray  # Each fold's scores for every row of the sample.
    gains: NDArray  # The loss that each input saves.


@dataclass(frozen=True)
class _Design:
    """The features φ: a constant and ramps, which are dense, and then one-hots, which are not."""

    dense: NDArray
    sparse: "scipy.sparse.csr_array"

    def __matmul__(self, weights: NDArray) -> NDArray:
        width = self.dense.shape[1]
        return self.dense @ weights[:width] + self.sparse @ weights[width:]

    def cross(self, values: NDArray) -> NDArray:
        return np.concatenate([self.dense.T @ values, self.sparse.T @ values])

    def gram(self, weight: NDArray) -> NDArray:
        root = np.sqrt(weight)[:, None]
        dense = self.dense * root
        if not self.sparse.shape[1]:
            return dense.T @ dense
        sparse = self.sparse.multiply(root).tocsr()
        mixed = sparse.T @ dense
        return np.block([[dense.T @ dense, mixed.T], [mixed, (sparse.T @ sparse).toarray()]])

    def __getitem__(self, rows: NDArray) -> "_Design":
        return _Design(self.dense[rows], self.sparse[rows])


def fit_additive(sample: Sample) -> AdditiveFit:
    """Fit a curve for each number and an effect for each level."""
    (rows, inputs), outputs = sample.x.shape, sample.target.shape[1]
    # Each output with a curvature of its own has its own Gram matrix.
    budget = min(1.0, 2 / outputs) if sample.loss.linked else 1.0
    ramps, kinds = _ramps(sample, int(min(_MOST_RAMPS * budget, _MOST_NUMBERS / rows)))
    levels, one_hots = _one_hots(sample, int(_MOST_LEVELS * budget))
    dense = ramps(sample.x)
    centre = np.average(dense, axis=0, weights=sample.weight)
    design = _Design(np.column_stack([np.ones(rows), dense - centre]), one_hots)
    owners = np.concatenate([ramps.columns, levels[:, 0]])
    kinds = np.concatenate([kinds, np.full(len(levels), _LEVELS)])
    weights, by_fold = _solve(sample, design, kinds * inputs + owners, inputs)

    heights, effects = weights[1 : len(centre) + 1], []
    gains = np.zeros(inputs)
    curvature = sample.loss.newton(sample.target, by_fold[0])[1] * sample.weight[:, None]
    for column in np.unique(ramps.columns):
        own = ramps.columns == column
        gains[column] = (np.square((dense[:, own] - centre[own]) @ heights[own]) * curvature).sum()
    for column in np.unique(levels[:, 0]):
        own, table = levels[:, 0] == column, np.zeros((sample.levels[column], outputs))
        table[levels[own, 1]] = weights[len(centre) + 1 :][own]
        effects.append(Lookup(int(column), table))
        effect = effects[-1](sample.x)
        gains[column] = (np.square(effect - effect.mean(axis=0)) * curvature).sum()
    layer = Additive(ramps, Linear(heights, weights[0] - centre @ heights), tuple(effects))
    return AdditiveFit(layer, by_fold, gains)


def contrary_effects(sample: Sample, signs: NDArray, owners: NDArray) -> dict[int, float]:
    """Fit a free model, and move each constrained input, with all its lags, by a deviation.

    Return the mean squared change in the wrong direction, over the noise, for each of `owners`.
    """
    node, by_fold, _ = fit_additive(sample)
    scores, x, sizes = sample.out_of_fold(by_fold), sample.x, {}
    curvature = sample.loss.newton(sample.target, scores)[1] / sample.dispersion(scores)
    deviation = np.bincount(sample.numbers, x[:, sample.numbers].std(axis=0), len(signs))
    for owner in np.unique(owners[signs != 0]).tolist():
        half = signs * (owners == owner) * deviation / 2
        wrong = np.minimum(forward([node], x + half) - forward([node], x - half), 0.0)
        sizes[owner] = float(np.mean(curvature * wrong**2))
    return sizes


def _ramps(sample: Sample, most: int) -> tuple[Ramps, NDArray]:
    """Give each number a line, and ramps between its quantiles while there is room."""
    columns = sample.numbers if len(sample.numbers) <= most else sample.numbers[:0]
    count = min(most // max(len(columns), 1) - 1, _MOST_KNOTS, len(sample.x) // _ROWS_PER_KNOT)
    found: list[tuple] = []
    for column in columns:
        values = sample.x[:, column]
        knots = np.unique(np.quantile(values, np.linspace(0, 1, max(count, 1) + 1), method="lower"))
        knots = knots[np.diff(knots, prepend=-np.inf) > 1e-5 * np.ptp(knots)]  # Not rounding.
        if len(knots) > 1:
            run = 2 * np.ptp(knots)  # The line goes on a little beyond the rows.
            found.append((column, knots[0] - run / 4, run, _LINE))
        if len(knots) > 2:
            found += [(column, a, b - a, _CURVE) for a, b in itertools.pairwise(knots)]
    if not found and sample.x.size:  # ONNX cannot multiply by nothing, so add one that is all 0.
        found.append((0, 10 * RAW_LIMIT, 1.0, _LINE))
    places, start, run, kinds = np.reshape(found, (-1, 4)).T
    return Ramps(places.astype(np.intp), start, run), kinds.astype(np.intp)


def _one_hots(sample: Sample, most: int) -> tuple[NDArray, "scipy.sparse.csr_array"]:
    """Return the column and the code of the commonest levels, and which rows have each."""
    columns, sizes = np.array(list(sample.levels), np.intp), list(sample.levels.values())
    firsts = np.cumsum([0, *sizes])
    places = sample.x[:, columns].astype(np.intp) + firsts[:-1]
    counts = np.bincount(places.ravel(), minlength=firsts[-1])
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])
    owner = np.searchsorted(firsts, kept, side="right") - 1
    entries = np.ones(places.size), places.ravel(), np.arange(len(places) + 1) * len(columns)
    every = scipy.sparse.csr_array(entries, (len(places), firsts[-1]))
    return np.column_stack([columns[owner], kept - firsts[owner]]), every[:, kept]


def _solve(sample: Sample, design: _Design, keys: NDArray, inputs: int) -> tuple[NDArray, NDArray]:
    """Return the weights, and each fold's scores. Features with one key share a penalty."""
    loss, target, weight = sample.loss, sample.target, sample.weight[:, None]
    distinct, groups = np.unique(keys, return_inverse=True)
    kinds, outputs = distinct // inputs, target.shape[1]
    weights = np.zeros((len(keys) + 1, outputs))
    signs = np.append(0, sample.signs[keys % inputs])[:, None]  # Every ramp rises with its input.
    weights[0] = sample.constant
    scores, penalty = design @ weights, np.where(kinds == _LINE, _LINE_PENALTY, _OTHER_PENALTY)
    shared = [slice(k, k + 1) for k in range(outputs)] if loss.linked else [slice(None)]
    grams: list[NDArray] = []
    pooling = _LEAST_POOLING + _POOLING_ROWS * len(distinct) / len(target)

    for step in range(_STEPS):
        diagonal = np.concatenate([[_CONSTANT_PENALTY], penalty[groups]])[:, None]
        residual, curvature = (part * weight for part in loss.newton(target, scores))
        if loss.linked or not grams:
            grams = list(map_blocks(design.gram, [curvature[:, own][:, 0] for own in shared]))
        systems = ((gram + np.diagflat(diagonal)).T for gram in grams)  # In LAPACK's order.
        roots = [scipy.linalg.cholesky(A, overwrite_a=True, check_finite=False) for A in systems]
        slope, move = design.cross(residual) - diagonal * weights, np.empty(weights.shape)
        for root, own in zip(roots, shared, strict=True):
            solve = partial(scipy.linalg.cho_solve, (root, False), check_finite=False)
            move[:, own] = _step(solve, slope[:, own], weights[:, own], signs)
        shift = design @ move
        costs = {  # A line search.
            size: sample.weight @ loss(target, scores + size * shift)
            + (diagonal * np.square(weights + size * move)).sum() / 2
            for size in (_STEP_SIZES if loss.linked else (1.0,))
        }
        size = min(costs, key=costs.__getitem__)
        weights, scores = weights + size * move, scores + size * shift
        if step >= _STEPS - 1 - loss.linked:  # The last steps settle at the final penalties.
            continue
        unused = np.mean([_inverse_diagonal(root) for root in roots], axis=0) * diagonal[:, 0]
        freedom = np.bincount(groups, np.maximum(1 - unused[1:], 1e-9))
        squares = np.bincount(groups, np.square(weights[1:]).mean(axis=1))
        usual = np.bincount(kinds, squares)[kinds] / np.bincount(kinds, freedom)[kinds]
        # The fit has used up some of the residuals' degrees of freedom: at most 90%, to be safe.
        noise = sample.dispersion(scores) / max(1 - freedom.sum() / len(target), 0.1)
        penalty = noise * (freedom + pooling) / (squares + pooling * usual + 1e-30)
        penalty = np.clip(penalty, _LEAST_PENALTY_PER_ROW * len(target), _MOST_PENALTY)

    residual = loss.newton(target, scores)[0] * weight
    pressure = (design.cross(residual) - diagonal * weights) * abs(signs)  # Against the bounds.

    def without(rows: NDArray) -> NDArray:
        """Approximate a refit without these rows by one Newton step."""
        gone, moves = design[rows], []
        for gram, own in zip(grams, shared, strict=True):
            rest = gram - gone.gram(curvature[rows, own][:, 0])
            slope = pressure[:, own] - gone.cross(residual[rows, own])
            solve = ridge_factor(rest, diagonal[:, 0]).solve
            moves.append(_step(solve, slope, weights[:, own], signs))
        return scores + design @ np.hstack(moves)

    left_out = [sample.folds == fold for fold in range(FOLDS)]
    return weights, np.array(list(map_blocks(without, left_out)))


def _step(solve: Callable, slope: NDArray, weights: NDArray, signs: NDArray) -> NDArray:
    """Return the Newton step, among those that leave the weights their signs."""
    return with_signs(weights + solve(slope), signs, solve) - weights


def _inverse_diagonal(root: NDArray) -> NDArray:
    """Return the diagonal of (UᵀU)⁻¹, overwriting U."""
    inverse = scipy.linalg.lapack.dtrtri(root, overwrite_c=1)[0]
    return np.einsum("ij,ij->i", inverse, inverse)
