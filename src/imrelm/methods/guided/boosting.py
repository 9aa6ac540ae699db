"""Gradient boosting (Friedman, 2001) of oblivious trees, as in CatBoost.

With G and H the sums of the loss's negative gradient and curvature over a leaf, a split is the best
of a few random candidates by the gain ΣG²/(H + λ), and a leaf's value is the learning rate times
the Newton step G/(H + λ), as in XGBoost (Chen and Guestrin, 2016). Splits are searched on
histograms of a sample that favours large gradients, much like LightGBM's GOSS (Ke et al., 2017).
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import RAW_LIMIT
from imrelm.linalg.threads import one_blas_thread
from imrelm.network.losses import Loss
from imrelm.network.trees import ObliviousTrees
from imrelm.validation.splitter import FOLDS

PENALTY = 3.0  # λ, in rows of unit curvature. It shrinks the values of small leaves.
_TOLERANCE = 3e-4  # The share by which the validation loss must fall, so that tiny gains stop.
_MOST_SEARCHED = 0.6  # Of the rows. Trees that see different rows overfit less.
_MEMORY = 0.99  # The share of a column's past gains that is left after each tree.
_MOST_STEP = 8.0  # Where the curvature is nearly 0, a Newton step would overshoot.
_EMPTY_LEAF = 1e-3  # Its weight in rows, so that it gives way to any leaf that it is pooled with.
_VALUES_FOR_THREADS = 2000  # With fewer rows times outputs, threads mostly wait for the GIL.
# A search sees few bins, to be quick. Their edges shift at random, so trees still cut at any rank.
_BINS, _RANKS_PER_BIN = 16, 16
_RANKS = (_BINS - 1) * _RANKS_PER_BIN  # Shifted by less than a bin, they still fit a byte.


class Boosting(NamedTuple):
    """The hyperparameters."""

    trees: int  # The most in each fold.
    gain_factors: NDArray  # For each column. One below 1 must win by that margin to be split on.
    patience: int = 16  # Boosting stops after at least so many trees without a gain.
    stride: int = 8  # The trees between two looks at the validation loss.
    depth: int = 6
    search_rows: int = 2500  # About so many rows in each fold choose a tree's splits.
    learning_rate: float = 0.08  # At the first tree.
    penalty: float = PENALTY
    signs: NDArray | None = None  # Each column's monotonic constraint, if any has one.


class BoostingFolds(NamedTuple):
    """The rows, as each fold sees them."""

    ranks: NDArray  # By column, fold and row.
    target: NDArray  # By row and output.
    start: NDArray  # The scores to boost from, by fold, row and output.
    weight: NDArray  # In training, by fold and row.
    held_weight: NDArray  # In early stopping.

    @classmethod
    def of(
        cls, fold: NDArray, ranks: NDArray, target: NDArray, start: NDArray, weight: NDArray
    ) -> "BoostingFolds":
        """Stop early on the rows that each fold leaves out."""
        left_out = fold == np.arange(FOLDS)[:, None]
        return cls(ranks, target, start, weight * ~left_out, weight * left_out)

    def validated_on(
        self, ranks: NDArray, target: NDArray, start: NDArray, weight: NDArray
    ) -> "BoostingFolds":
        """Append rows that no fold learns, and stop early on those instead."""
        weight = np.tile(weight, (FOLDS, 1))
        return BoostingFolds(
            np.dstack([self.ranks, ranks]),
            np.vstack([self.target, target]),
            np.hstack([self.start, np.tile(start, (FOLDS, 1, 1))]),
            np.hstack([self.weight, 0 * weight]),
            np.hstack([0 * self.held_weight, weight]),
        )


class Tree(NamedTuple):
    columns: NDArray  # For each level.
    cuts: NDArray  # A row goes right if its rank is above this.
    values: NDArray  # By leaf and output.
    gains: NDArray


@dataclass(frozen=True)
class Ranking:
    """Quantile binning into one byte. A column's few distinct values span the whole range."""

    edges: NDArray  # For each column, the value between each rank and the next.

    @classmethod
    def of(cls, columns: list[NDArray]) -> "Ranking":
        edges = np.full((len(columns), _RANKS + _RANKS_PER_BIN), np.inf, columns[0].dtype)
        for column, values in zip(edges, map(np.sort, columns), strict=True):
            # Values that differ only by rounding, as a weekday's sine does, must not be parted.
            values = np.clip(values, -2 * RAW_LIMIT**2, 2 * RAW_LIMIT**2)
            sizes = np.abs(values[np.abs(values) < 1e-3 * RAW_LIMIT])
            last = np.flatnonzero(np.diff(values) > (1e-9 * np.median(sizes) if len(sizes) else 0))
            if len(last) >= _RANKS:
                even = np.arange(1, _RANKS) * len(values) // _RANKS
                last = np.unique(last[np.searchsorted(last[:-1], even)])
            if len(last):
                low, high = values[last], values[last + 1]
                # Off the middle, where a later row with a value in between would lie on the split.
                between = np.minimum(low * 0.501 + high * 0.499, np.nextafter(high, low))
                column[: _RANKS - 1] = between[np.arange(_RANKS - 1) * len(last) // (_RANKS - 1)]
        return cls(edges)

    def __call__(self, columns: Iterable[NDArray]) -> NDArray:
        """Rank columns that are given by row and fold, or by row alone for all folds."""
        ranks = [
            np.broadcast_to(np.searchsorted(edges, column.T).astype(np.uint8), (FOLDS, len(column)))
            for edges, column in zip(self.edges, columns, strict=True)
        ]
        return np.array(ranks, order="C")

    def ensemble(self, trees: list[Tree], outputs: int) -> ObliviousTrees:
        """Return the mean of the folds' sums, with thresholds in the columns' own units."""
        first = np.zeros(1, int)
        trees = trees or [Tree(first, first, np.zeros((2, outputs)), first)]  # Always 0.
        columns, cuts, tables, _ = map(np.array, zip(*trees, strict=True))
        # A column with few values repeats its edges, and such cuts are one split.
        lowest = np.array([np.searchsorted(edges, edges) for edges in self.edges])
        places = np.ravel_multi_index((columns, lowest[columns, cuts]), self.edges.shape)
        splits, picks = np.unique(places, return_inverse=True)
        columns, threshold = splits // self.edges.shape[1], self.edges.flat[splits].astype(float)
        picks = np.ascontiguousarray(picks.reshape(cuts.shape).T)
        firsts = np.arange(len(tables)) * tables.shape[1]
        values = np.ascontiguousarray(tables.reshape(-1, outputs)) / FOLDS
        return ObliviousTrees(columns, threshold, picks, firsts, values)


def boost_trees(
    loss: Loss,
    data: BoostingFolds,
    options: Boosting,
    rng: np.random.Generator,
    cancelled: Callable[[], bool] = lambda: False,
) -> tuple[list[Tree], NDArray]:
    """Return all folds' trees up to the least validation loss, and each fold's scores there."""
    if data.target.shape[1] > 1 and loss.linked:  # Each output then has less of the curvature.
        rate, penalty = 2 * options.learning_rate, options.penalty / 3
        options = options._replace(learning_rate=rate, penalty=penalty)
    # With its own random numbers, a fold grows the same trees on any thread.
    folds = [_strides(loss, data, k, options, own) for k, own in enumerate(rng.spawn(FOLDS))]
    trees, best, least = list[Tree](), 0, np.inf
    with one_blas_thread() as cores, ThreadPoolExecutor(min(cores, FOLDS)) as pool:
        if cores > 1 and data.target.size >= _VALUES_FOR_THREADS:
            folds = [_one_ahead(pool, fold) for fold in folds]
        for strides in zip(*folds, strict=True):
            if cancelled():
                raise CancelledError
            grown, losses, latest = zip(*strides, strict=True)
            trees += itertools.chain(*zip(*grown, strict=True))
            if not trees or sum(losses) < least * (1 - _TOLERANCE):
                best, least, scores = len(trees) // FOLDS, sum(losses), latest
            # Trees that never gain much stop soon, but a long run may pause and go on.
            if len(trees) // FOLDS - best >= options.patience + best // 16:
                break
        pool.shutdown(cancel_futures=True)
    return trees[: best * FOLDS], np.array(scores, float)


def _one_ahead(pool: Executor, strides: Iterator[tuple]) -> Iterator[tuple]:
    """Start each stride as soon as the last is taken, so that no fold waits for the others."""
    coming = pool.submit(next, strides, ())
    while stride := coming.result():
        coming = pool.submit(next, strides, ())
        yield stride


def _strides(
    loss: Loss, data: BoostingFolds, k: int, options: Boosting, rng: np.random.Generator
) -> Iterator[tuple]:
    """Boost fold k. At first and after each stride, yield its new trees, held loss and scores."""
    from imrelm.methods.guided import tree_growing as steps  # Numba is slow to import.

    order = np.argsort(data.weight[k] == 0, kind="stable")  # Learnt rows first.
    learnt, places = order[: np.count_nonzero(data.weight[k])], np.argsort(order)
    ranks, weight = data.ranks[:, k].take(order, axis=1), data.weight[k, learnt].astype(np.float32)
    # Each output lies together in memory, so that sums across outputs run at full speed.
    target = np.asfortranarray(data.target[learnt], np.float32)
    scores = np.ascontiguousarray(data.start[k, order].T, np.float32)
    held = np.flatnonzero(data.held_weight[k])
    held_target = np.asfortranarray(data.target[held], float)
    earned = np.zeros(len(ranks))  # Each column's recent gains.
    wanted = min(float(options.search_rows), _MOST_SEARCHED * len(order))

    def add_tree(number: int, projection: NDArray, offset: float, *choices: NDArray) -> Tree:
        newton = loss.newton(target, scores.T[: len(learnt)])
        residual, curvature = (np.ascontiguousarray(term.T, np.float32) for term in newton)
        terms = residual, curvature, weight
        sample = steps.sample_rows(terms, projection, wanted, offset)
        columns, cuts, gains = steps.choose_splits(
            ranks, sample, choices, options.gain_factors, options.penalty
        )
        leaf, G, H = steps.sum_leaves(ranks, columns, cuts, terms)
        # A problem that still gains after many trees has little noise, so the rate rises.
        rate = min(options.learning_rate * (1 + number / 75), 0.5)
        values = rate * np.minimum(np.maximum(G / (H + options.penalty), -_MOST_STEP), _MOST_STEP)
        if options.signs is not None:
            _make_monotone(values, H, options.signs[columns], gains)
        steps.add_values(leaf, values, scores)
        np.add.at(earned, columns, gains)
        return Tree(columns, cuts, values.T, rate * gains)

    def report(trees: list[Tree]) -> tuple:
        held_loss = loss(held_target, scores.take(places[held], axis=1).T.astype(float))
        return trees, data.held_weight[k, held] @ held_loss, scores.take(places, axis=1).T

    yield report([])
    for first in range(0, options.trees, options.stride):
        numbers = range(options.trees)[first : first + options.stride]
        draws = _draws(rng, len(numbers), options.depth, len(scores), earned)
        earned *= _MEMORY ** len(numbers)
        yield report(list(map(add_tree, numbers, *draws)))


def _draws(
    rng: np.random.Generator, trees: int, depth: int, outputs: int, earned: NDArray
) -> tuple[NDArray, ...]:
    """Make the random choices that `sample_rows` and `choose_splits` take, for so many trees."""
    # With several outputs, the splits are chosen for one random projection of them.
    projections, inputs = rng.standard_normal((trees, outputs)), len(earned)
    projections /= np.linalg.norm(projections, axis=1, keepdims=True)
    # The splits draw their candidates from a pool, which favours columns that have paid lately.
    width = min(max(round(0.35 * inputs), 3), 10, inputs)
    favour = 1 + 3 * np.sqrt(earned / (earned.mean() + 1e-300))
    pools = np.argsort(rng.exponential(size=(trees, inputs)) / favour)[:, : 2 * width]
    shifts = rng.integers(_RANKS_PER_BIN, size=pools.shape, dtype=np.uint8)
    candidates = np.argsort(rng.random((trees, depth, pools.shape[1])))[..., :width]
    offsets = rng.uniform(0, 0.999, trees)  # Rounding must not carry one past a whole number.
    return projections.astype(np.float32), offsets, pools, shifts, candidates.astype(np.uint8)


def _make_monotone(values: NDArray, H: NDArray, signs: NDArray, gains: NDArray) -> None:
    """Pool the pairs of leaves that a constrained split puts in the wrong order, in place.

    Pooling by curvature fits best, but may undo another split's order. Plain means never do, so a
    second pass with those ends it. Each split keeps the share of its gain that is left.
    """
    for last, weight in enumerate([H + _EMPTY_LEAF, np.ones_like(H)]):
        for level in np.flatnonzero(signs):
            shape = len(values), 2**level, 2, -1
            (low, high), (u, v) = (
                own.reshape(shape).transpose(2, 0, 1, 3)[:: signs[level]]
                for own in (values, weight)
            )
            mean, gain = (u * low + v * high) / (u + v), u * v / (u + v) * (high - low) ** 2
            if not last:
                gains[level] *= gain[low < high].sum() / (gain.sum() or 1.0)
            wrong = low > high
            low[wrong] = high[wrong] = mean[wrong]
