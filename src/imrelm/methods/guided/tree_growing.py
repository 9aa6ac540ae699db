"""The steps that grow one oblivious tree, each with its compiled loops.

G and H are the sums over a leaf of the rows' weighted negative gradients and curvatures, g and h.
Ranks are by column and row, and scores and their derivatives by output and row. The rows to learn
come first.

The loops work on single numbers, and fill the zeroed arrays that end their arguments: each use of a
NumPy function inside one would add a few tenths of a second to compiling. They take their arrays
one by one, as passing them in tuples made small trees up to a tenth slower.
"""

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.compiler import compiled

_BINS = _RANKS_PER_BIN = 16  # As in boosting.py. Numba's cache misses changes in other files.
_FLOOR = 0.3  # Of the mean gradient. It gives rows that are fitted well a chance in the sample.

Terms = tuple[NDArray, NDArray, NDArray]  # Residual, curvature and row weight, in float32.


def sample_rows(
    terms: Terms, projection: NDArray, wanted: float, offset: float
) -> tuple[NDArray, NDArray, NDArray]:
    """Return up to about `wanted` rows, with their g and h for a projection of the outputs.

    Large gradients say most, so they are favoured and weighted back. The sample is systematic: the
    chances are laid end to end from `offset`, and a row is taken if it covers a whole number.
    """
    rows = np.zeros(len(terms[2]), np.uint32)
    g, h = np.zeros(len(rows), np.float32), np.zeros(len(rows), np.float32)
    taken = _sample(*terms, projection, wanted, offset, rows, g, h)
    return rows[:taken], g[:taken], h[:taken]


@compiled
def _sample(
    residual: NDArray,
    curvature: NDArray,
    weight: NDArray,
    projection: NDArray,
    wanted: float,
    offset: float,
    rows: NDArray,
    g: NDArray,
    h: NDArray,
) -> int:
    for output in range(len(projection)):
        share = projection[output]
        for row in range(len(weight)):
            g[row] += residual[output, row] * weight[row] * share
            h[row] += curvature[output, row] * weight[row] * share * share
    sizes, curvatures = 0.0, 0.0
    for row in range(len(weight)):
        sizes += abs(g[row])
        curvatures += h[row]
    floor = _FLOOR * sizes / curvatures + 1e-20
    scale, taken = wanted / (sizes + floor * curvatures), 0
    for row in range(len(weight)):
        chance = scale * (abs(g[row]) + floor * h[row])
        chance = chance if 0.0 <= chance < 1.0 else 1.0  # Also for NaN, to keep `taken` in range.
        # The next row overwrites this one, unless it is taken.
        rows[taken], g[taken], h[taken] = row, g[row] / chance, h[row] / chance
        offset += chance
        taken = int(offset)
    return taken


def choose_splits(
    ranks: NDArray, sample: tuple, choices: tuple, factors: NDArray, penalty: float
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the column, cut and gain of each level's best split of the sample, found greedily.

    The `choices` are a pool of columns, their bins' shifts, and each level's candidates among them.
    """
    (rows, g, h), (pool, shifts, candidates) = sample, choices
    depth, width = candidates.shape
    bins, leaf = np.empty((len(pool), len(rows)), np.uint8), np.zeros(len(rows), np.uint8)
    # G and H side by side for each bin, by node and candidate. The root is node 1.
    sums = np.zeros((2**depth, width, 2 * _BINS), np.float32)
    fits = np.zeros((depth, width, _BINS), np.float32)
    splits = np.zeros(depth, int), np.zeros(depth, np.uint8), np.zeros(depth)
    rules = pool, shifts, candidates, factors, np.float32(penalty)
    _search(ranks, rows, g, h, *rules, bins, leaf, sums, fits, *splits)
    return splits


@compiled
def _search(
    ranks: NDArray,
    rows: NDArray,
    g: NDArray,
    h: NDArray,
    pool: NDArray,
    shifts: NDArray,
    candidates: NDArray,
    factors: NDArray,
    penalty: np.float32,
    bins: NDArray,
    leaf: NDArray,
    sums: NDArray,
    fits: NDArray,
    columns: NDArray,
    cuts: NDArray,
    gains: NDArray,
) -> None:
    for place in range(len(pool)):
        own, shift = ranks[pool[place]], shifts[place]
        for i in range(len(rows)):
            bins[place, i] = (own[rows[i]] + shift) // _RANKS_PER_BIN
    for level in range(len(candidates)):
        drawn, by_leaf, fit = candidates[level], sums[1 << level : 2 << level], fits[level]
        _fill_histograms(bins, drawn, leaf, g, h, by_leaf)
        _rate_cuts(by_leaf, penalty, fit)
        best, last = drawn[0], _BINS - 1  # The last cut parts nothing.
        for k in range(len(drawn)):
            for bin in range(_BINS):
                gain = (fit[k, bin] - fit[k, _BINS - 1]) * factors[pool[drawn[k]]]
                if gain > gains[level]:
                    gains[level], best, last = gain, drawn[k], bin
        columns[level], cuts[level] = pool[best], (last + 1) * _RANKS_PER_BIN - 1 - shifts[best]
        for i in range(len(rows)):
            leaf[i] = 2 * leaf[i] + (bins[best, i] > np.uint8(last))


@compiled
def _fill_histograms(
    bins: NDArray, drawn: NDArray, leaf: NDArray, g: NDArray, h: NDArray, sums: NDArray
) -> None:
    for i in range(len(leaf)):
        own, row_g, row_h = leaf[i], g[i], h[i]
        for k in range(len(drawn)):
            bin = bins[drawn[k], i]
            sums[own, k, 2 * bin] += row_g
            sums[own, k, 2 * bin + 1] += row_h


@compiled
def _rate_cuts(sums: NDArray, penalty: np.float32, fit: NDArray) -> None:
    """Find ΣG²/(H + λ) for a cut after each bin of each candidate."""
    for leaf in range(len(sums)):
        for k in range(len(fit)):
            G = H = left_G = left_H = np.float32(0)
            for bin in range(_BINS):
                G += sums[leaf, k, 2 * bin]
                H += sums[leaf, k, 2 * bin + 1]
            if H == 0:
                break
            for bin in range(_BINS):
                left_G += sums[leaf, k, 2 * bin]
                left_H += sums[leaf, k, 2 * bin + 1]
                left = left_G * left_G / (left_H + penalty)
                right = (G - left_G) * (G - left_G) / (H - left_H + penalty)
                fit[k, bin] += left + right


def sum_leaves(
    ranks: NDArray, columns: NDArray, cuts: NDArray, terms: Terms
) -> tuple[NDArray, NDArray, NDArray]:
    """Return every row's leaf, and G and H by output and leaf."""
    leaf, shape = np.zeros(ranks.shape[1], np.uint8), (len(terms[0]), 2 ** len(columns))
    G, H = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    _sum_leaves(ranks, columns, cuts, *terms, leaf, G, H)
    return leaf, G, H


@compiled
def _sum_leaves(
    ranks: NDArray,
    columns: NDArray,
    cuts: NDArray,
    residual: NDArray,
    curvature: NDArray,
    weight: NDArray,
    leaf: NDArray,
    G: NDArray,
    H: NDArray,
) -> None:
    for level in range(len(columns)):
        own, cut = ranks[columns[level]], cuts[level]
        for row in range(len(leaf)):
            leaf[row] = 2 * leaf[row] + (own[row] > cut)
    for output in range(len(residual)):
        for row in range(len(weight)):
            place, share = leaf[row], weight[row]
            G[output, place] += residual[output, row] * share
            H[output, place] += curvature[output, row] * share


@compiled
def add_values(leaf: NDArray, values: NDArray, scores: NDArray) -> None:
    """Add to each row's scores the values of its leaf."""
    for output in range(len(scores)):
        for row in range(len(leaf)):
            scores[output, row] += values[output, leaf[row]]
