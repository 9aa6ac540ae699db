"""Gradient boosting (Friedman, 2001) of oblivious trees, as in CatBoost.

With G and H the sums of the loss's negative gradient and curvature over a leaf, a split is the best
of a few random candidates by the gain ΣG²/(H + λ), and a leaf's value is the learning rate times
the Newton step G/(H + λ), as in XGBoost (Chen and Guestrin, 2016). Splits are searched on
histograms of a sample that favours large gradients, much like LightGBM's GOSS (Ke et al., 2017).
"""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import RAW_LIMIT
from imrelm.linalg.threads import split
from imrelm.network.losses import Loss
from imrelm.network.trees import ObliviousTrees, short_buffers
from imrelm.validation.splitter import FOLDS

PENALTY = 3.0  # λ, in rows of unit curvature. It shrinks the values of small leaves.
_TOLERANCE = 3e-4  # The share by which the validation loss must fall, so that tiny gains stop.
_STRIP_VALUES = 2**16  # Rows times outputs, to stay in a core's cache.
# A search sees few bins, to be quick. Their edges shift at random, so trees still cut at any rank.
_BINS, _RANKS_PER_BIN = 16, 16
_RANKS = (_BINS - 1) * _RANKS_PER_BIN  # Shifted by less than a bin, they still fit a byte.


class Boosting(NamedTuple):
    """The hyperparameters."""

    trees: int  # The most in each fold.
    gain_factors: NDArray  # For each column. One below 1 must win by that margin to be split on.
    patience: int = 40  # Boosting stops after so many trees without a gain.
    depth: int = 6
    search_rows: int = 2500  # About so many rows in each fold choose a tree's splits.
    learning_rate: float = 0.08  # At the first tree.
    penalty: float = PENALTY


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
    """One tree for each fold, along the first axis."""

    columns: NDArray
    cuts: NDArray  # A row goes right if its rank is above this.
    values: NDArray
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
        first = np.zeros((1, 1), int)
        trees = trees or [Tree(first, first, np.zeros((1, 2, outputs)), first)]  # Always 0.
        columns, cuts, tables, _ = map(np.concatenate, zip(*trees, strict=True))
        splits = np.array([columns, self.edges[columns, cuts]], float).reshape(2, -1)
        (columns, threshold), picks = np.unique(splits, axis=1, return_inverse=True)
        picks = np.ascontiguousarray(picks.reshape(cuts.shape).T)
        firsts = np.arange(len(tables)) * tables.shape[1]
        values = np.ascontiguousarray(np.concatenate(tables)) / np.float32(len(trees[0].cuts))
        return ObliviousTrees(columns.astype(np.intp), threshold, picks, firsts, values)


@short_buffers()
def boost_trees(
    loss: Loss,
    data: BoostingFolds,
    options: Boosting,
    rng: np.random.Generator,
    cancelled: Callable[[], bool] = lambda: False,
) -> tuple[list[Tree], NDArray]:
    """Return the trees up to the least validation loss, and each fold's scores there.

    The folds grow in step, which shares NumPy's cost for each call.
    """
    ranks, target, start, weight, held_weight = data
    (folds, rows), outputs = weight.shape, target.shape[1]
    # Each output lies together in memory, so that sums across outputs run at full speed.
    scores = np.asfortranarray(start.reshape(-1, outputs), np.float32)
    target = np.asfortranarray(np.tile(target, (folds, 1)), np.float32)
    weight, held = weight.reshape(-1, 1).astype(np.float32), np.flatnonzero(held_weight)

    def held_loss() -> float:
        pair = (part.T.take(held, axis=1).T.astype(float) for part in (target, scores))
        return held_weight.flat[held] @ loss(*pair)

    if outputs > 1 and loss.linked:  # Each output then has less of the curvature.
        options = options._replace(
            learning_rate=2 * options.learning_rate, penalty=options.penalty / 3
        )
    trees, earned, each = list[Tree](), np.zeros(len(ranks)), np.arange(folds)
    # As one complex number, the gradient and the curvature are summed in one pass.
    both, search = np.empty(scores.T.shape, np.complex64), np.empty((2, len(scores)), np.float32)
    strips = split(len(scores), max(_STRIP_VALUES // outputs, 512))
    best, least, best_scores = 0, held_loss(), scores.copy("F")
    while len(trees) < options.trees and len(trees) - best < options.patience:
        if cancelled():
            raise CancelledError
        # With several outputs, the splits are chosen for one random projection of them.
        projection = rng.normal(size=(outputs,)).astype(np.float32)
        projection /= np.sqrt(projection @ projection)
        for strip in strips:
            terms = loss.newton(target[strip], scores[strip])
            for term, own, mixed, share in zip(
                terms, (both.real, both.imag), search, (projection, projection**2), strict=True
            ):
                term *= weight[strip]
                own[:, strip], mixed[strip] = term.T, np.dot(term, share)
        columns, cuts, gains = _splits(ranks, search, earned, options, rng)
        earned = 0.99 * earned + np.bincount(columns.ravel(), gains.ravel(), len(earned))

        leaf = np.zeros((folds, rows), np.uint8)
        for column, cut in zip(columns.T, cuts.T.astype(np.uint8), strict=True):
            leaf += leaf
            leaf += (ranks[column, each] > cut[:, None]).view(np.uint8)
        count = 2 ** cuts.shape[1]
        places = (leaf + count * each[:, None]).ravel()
        sums = np.zeros((outputs, folds * count), np.complex64)
        for own, terms_of_output in zip(sums, both, strict=True):
            np.add.at(own, places, terms_of_output)
        G, H = sums.real, sums.imag
        # A problem that still gains after many trees has little noise, so the rate rises.
        rate = min(options.learning_rate * (1 + len(trees) / 75), 0.5)
        values = (rate * np.clip(G / (H + options.penalty), -8.0, 8.0)).astype(np.float32)
        for own, table in zip(scores.T, values, strict=True):
            own += table.take(places, mode="clip")
        trees.append(Tree(columns, cuts, values.T.reshape(folds, count, -1), rate * gains))
        if len(trees) % 4 == 0 or len(trees) == options.trees:
            cost = held_loss()
            if cost < least * (1 - _TOLERANCE) or not len(held):
                best, least, best_scores = len(trees), cost, scores.copy("F")
    return trees[:best], best_scores.reshape(start.shape).astype(float)


def _splits(
    ranks: NDArray, search: NDArray, earned: NDArray, options: Boosting, rng: np.random.Generator
) -> tuple[NDArray, NDArray, NDArray]:
    """Choose a tree's splits greedily. Return each fold's columns, cuts and gains.

    `search` has each row's negative gradient and curvature, `earned` each column's recent gains.
    """
    (inputs, folds, length), (residual, curvature) = ranks.shape, search
    # Rows with a large residual say most, so search a sample that favours them, weighted back.
    size = np.abs(residual)
    size += curvature * (0.3 * size.sum() / curvature.sum() + 1e-20)
    size *= min(options.search_rows, 0.6 * length) * folds / size.sum()
    rows = np.flatnonzero(rng.random(len(size), np.float32) < size)
    both = np.empty(len(rows), np.complex64)
    chance = np.minimum(size.take(rows), 1.0)
    both.real, both.imag = residual.take(rows) / chance, curvature.take(rows) / chance

    # The splits draw their candidates from a pool, which favours columns that have paid lately.
    depth, width = options.depth, min(max(round(0.35 * inputs), 3), 10, inputs)
    favour = 1 + 3 * np.sqrt(earned / (earned.mean() + 1e-300))
    pool = np.argsort(rng.exponential(size=inputs) / favour)[: 2 * width]
    shifts = rng.integers(_RANKS_PER_BIN, size=len(pool))
    bins = np.empty((len(pool), len(rows)), np.uint8)
    for taken, column in zip(bins, pool, strict=True):
        ranks[column].take(rows, out=taken, mode="clip")
    bins += shifts[:, None].astype(np.uint8)
    bins //= _RANKS_PER_BIN
    drawn = np.argsort(rng.random((depth, len(pool))))[:, :width]
    factors = options.gain_factors[pool[drawn]].repeat(_BINS, axis=1).astype(np.float32)

    both, each = np.tile(both, width), np.arange(folds)
    ends = np.searchsorted(rows, length * np.arange(folds + 1)).tolist()
    # The places of leaves, folds, candidates and bins are quicker to add up in a narrow type.
    narrow = np.min_scalar_type(2 ** (depth - 1) * folds * width * _BINS).type
    firsts = _BINS * np.arange(width, dtype=narrow)[:, None]
    leaf = np.repeat(each.astype(narrow) * (width * _BINS), np.diff(ends))
    right, found, by_fold = np.empty(len(rows), bool), [], list(map(slice, ends, ends[1:]))
    for level, candidates in enumerate(drawn):
        sums = np.zeros((2**level, folds, width, _BINS), np.complex64)
        places = firsts + leaf
        places += bins[candidates]
        np.add.at(sums.ravel(), places.ravel().astype(np.intp), both)
        sides = np.empty((2, *sums.shape), np.complex64)
        below = np.cumsum(sums, axis=3, out=sides[0])
        np.subtract(below[..., -1:], below, out=sides[1])
        gain = np.square(sides.real.ravel())
        gain /= sides.imag.ravel() + options.penalty
        gain = gain.reshape(2 ** (level + 1), folds, -1).sum(axis=0)
        gain = (gain - gain[:, -1:]) * factors[level]
        best = gain.argmax(axis=1)
        column, last = candidates[best // _BINS], best % _BINS
        found.append((column, last, gain[each, best]))
        if level + 1 < depth:
            for own, place, bin in zip(by_fold, column, last.tolist(), strict=True):
                np.greater(bins[place, own], bin, out=right[own])
            leaf += right * narrow(sums.size)
    column, last, gains = (np.array(part).T for part in zip(*found, strict=True))
    cuts = (last + 1) * _RANKS_PER_BIN - 1 - shifts[column]
    return pool[column], cuts, np.maximum(gains, 0.0, dtype=float)
