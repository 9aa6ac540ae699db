"""Grows grid nodes one at a time, as an incremental ELM does.

Each step of a node is the best of a few random candidates by the Newton gain ΣG²/(H + λ), where G
and H sum r and h over a box. A box's value is a small share of its Newton step G/(H + λ).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import RAW_LIMIT
from imrelm.linalg.threads import split
from imrelm.network.losses import Loss
from imrelm.network.trees import ObliviousTrees, short_buffers

PENALTY = 3.0
_RATE = 0.08
_TOLERANCE = 3e-4  # The share by which the held rows' loss must fall to be a gain.
_STRIP_VALUES = 2**16  # Rows times outputs, to stay in a core's cache.
_BINS, _RANKS_PER_BIN = 16, 16
_RANKS = (_BINS - 1) * _RANKS_PER_BIN  # Shifted by less than a bin, they still fit a byte.


class Pace(NamedTuple):
    patience: int = 40  # Growth stops after so many nodes without a gain.
    steps: int = 6
    search_rows: int = 2500
    haste: float = 1.0  # A factor on the share of each Newton step that is taken.


class GridNode(NamedTuple):
    """One node for each fold, along the first axis."""

    columns: NDArray
    cuts: NDArray  # A row is past a step if its rank is above this.
    values: NDArray
    gains: NDArray


@dataclass(frozen=True)
class Ranking:
    """Turns each column into ranks of one byte, which few values spread out over."""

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
                # Off the middle, where a later row with a value in between would lie on the step.
                between = np.minimum(low * 0.501 + high * 0.499, np.nextafter(high, low))
                column[: _RANKS - 1] = between[np.arange(_RANKS - 1) * len(last) // (_RANKS - 1)]
        return cls(edges)

    def __call__(self, columns: Iterable[NDArray], folds: int) -> NDArray:
        """Rank columns that are given by row and fold, or by row alone for all folds."""
        ranks = [
            np.broadcast_to(np.searchsorted(edges, column.T).astype(np.uint8), (folds, len(column)))
            for edges, column in zip(self.edges, columns, strict=True)
        ]
        return np.array(ranks, order="C")

    def grids(self, nodes: list[GridNode]) -> ObliviousTrees:
        """Return the mean of the folds' sums, with steps in the columns' own units."""
        columns, cuts, tables, _ = map(np.concatenate, zip(*nodes, strict=True))
        steps = np.array([columns, self.edges[columns, cuts]], float).reshape(2, -1)
        (columns, threshold), picks = np.unique(steps, axis=1, return_inverse=True)
        picks = np.ascontiguousarray(picks.reshape(cuts.shape).T)
        firsts = np.arange(len(tables)) * tables.shape[1]
        values = np.ascontiguousarray(np.concatenate(tables)) / np.float32(len(nodes[0].cuts))
        return ObliviousTrees(columns.astype(np.intp), threshold, picks, firsts, values)


@short_buffers()
def boost_trees(
    loss: Loss,
    ranks: NDArray,
    trust: NDArray,
    target: NDArray,
    start: NDArray,
    weight: NDArray,
    held_weight: NDArray,
    most: int,
    rng: np.random.Generator,
    pace: Pace,
) -> tuple[list[GridNode], NDArray]:
    """Return the nodes up to the least loss on held rows, and the scores there.

    The folds grow in step, which shares NumPy's cost for each call. `ranks` is by column, fold and
    row, and `start` and both weights by fold and row. Each column's gains count by its `trust`.
    Without held rows, it grows `most` nodes.
    """
    (folds, rows), outputs = weight.shape, target.shape[1]
    # Each output lies together in memory, so that sums across outputs run at full speed.
    scores = np.asfortranarray(start.reshape(-1, outputs), np.float32)
    target = np.asfortranarray(np.tile(target, (folds, 1)), np.float32)
    weight, held = weight.reshape(-1, 1).astype(np.float32), np.flatnonzero(held_weight)

    def held_loss() -> float:
        pair = (part.T.take(held, axis=1).T.astype(float) for part in (target, scores))
        return held_weight.flat[held] @ loss(*pair)

    rate, penalty = (2 * _RATE, PENALTY / 3) if outputs > 1 and loss.linked else (_RATE, PENALTY)
    nodes, earned, each = list[GridNode](), np.zeros(len(ranks)), np.arange(folds)
    # As one number, r and h are summed in one pass.
    both, search = np.empty(scores.T.shape, np.complex64), np.empty((2, len(scores)), np.float32)
    strips = split(len(scores), max(_STRIP_VALUES // outputs, 512))
    best, least, best_scores = 0, held_loss(), scores.copy("F")
    while len(nodes) < most and len(nodes) - best < pace.patience:
        # With several outputs, the steps are chosen for one random mix of them.
        mix = rng.normal(size=(outputs,)).astype(np.float32)
        mix /= np.sqrt(mix @ mix)
        for strip in strips:
            terms = loss.newton(target[strip], scores[strip])
            for term, own, mixed, share in zip(
                terms, (both.real, both.imag), search, (mix, mix**2), strict=True
            ):
                term *= weight[strip]
                own[:, strip], mixed[strip] = term.T, np.dot(term, share)
        columns, cuts, gains = _steps(ranks, trust, search, penalty, earned, rng, pace)
        earned = 0.99 * earned + np.bincount(columns.ravel(), gains.ravel(), len(earned))

        box = np.zeros((folds, rows), np.uint8)
        for column, cut in zip(columns.T, cuts.T.astype(np.uint8), strict=True):
            box += box
            box += (ranks[column, each] > cut[:, None]).view(np.uint8)
        count = 2 ** cuts.shape[1]
        places = (box + count * each[:, None]).ravel()
        sums = np.zeros((outputs, folds * count), np.complex64)
        for own, terms_of_output in zip(sums, both, strict=True):
            np.add.at(own, places, terms_of_output)
        G, H = sums.real, sums.imag
        # A problem that still gains after many nodes has little noise: take longer strides.
        stride = min(rate * pace.haste * (1 + len(nodes) / 75), 0.5)
        values = (stride * np.clip(G / (H + penalty), -8.0, 8.0)).astype(np.float32)
        for own, table in zip(scores.T, values, strict=True):
            own += table.take(places, mode="clip")
        nodes.append(GridNode(columns, cuts, values.T.reshape(folds, count, -1), stride * gains))
        if len(nodes) % 4 == 0 or len(nodes) == most:
            cost = held_loss()
            if cost < least * (1 - _TOLERANCE) or not len(held):
                best, least, best_scores = len(nodes), cost, scores.copy("F")
    return nodes[:best], best_scores.reshape(start.shape).astype(float)


def _steps(
    ranks: NDArray,
    trust: NDArray,
    search: NDArray,
    penalty: float,
    earned: NDArray,
    rng: np.random.Generator,
    pace: Pace,
) -> tuple[NDArray, NDArray, NDArray]:
    """Choose a node's steps in turn. Return each fold's columns, cuts and gains."""
    (inputs, folds, length), (residual, curvature) = ranks.shape, search
    # Rows with a large residual say most, so search a sample that favours them, weighted back.
    size = np.abs(residual)
    size += curvature * (0.3 * size.sum() / curvature.sum() + 1e-20)
    size *= min(pace.search_rows, 0.6 * length) * folds / size.sum()
    rows = np.flatnonzero(rng.random(len(size), np.float32) < size)
    both = np.empty(len(rows), np.complex64)
    chance = np.minimum(size.take(rows), 1.0)
    both.real, both.imag = residual.take(rows) / chance, curvature.take(rows) / chance

    # The steps draw their candidates from a pool, which favours columns that have paid lately.
    steps, width = pace.steps, min(max(round(0.35 * inputs), 3), 10, inputs)
    favour = 1 + 3 * np.sqrt(earned / (earned.mean() + 1e-300))
    pool = np.argsort(rng.exponential(size=inputs) / favour)[: 2 * width]
    shifts = rng.integers(_RANKS_PER_BIN, size=len(pool))
    bins = np.empty((len(pool), len(rows)), np.uint8)
    for taken, column in zip(bins, pool, strict=True):
        ranks[column].take(rows, out=taken, mode="clip")
    bins += shifts[:, None].astype(np.uint8)
    bins //= _RANKS_PER_BIN
    drawn = np.argsort(rng.random((steps, len(pool))))[:, :width]
    trusted = trust[pool[drawn]].repeat(_BINS, axis=1).astype(np.float32)

    both, each = np.tile(both, width), np.arange(folds)
    ends = np.searchsorted(rows, length * np.arange(folds + 1)).tolist()
    # The places of boxes, folds, candidates and bins are quicker to add up in a narrow type.
    narrow = np.min_scalar_type(2 ** (steps - 1) * folds * width * _BINS).type
    firsts = _BINS * np.arange(width, dtype=narrow)[:, None]
    box = np.repeat(each.astype(narrow) * (width * _BINS), np.diff(ends))
    past, found = np.empty(len(rows), bool), []
    for step, candidates in enumerate(drawn):
        sums = np.zeros((2**step, folds, width, _BINS), np.complex64)
        places = firsts + box
        places += bins[candidates]
        np.add.at(sums.ravel(), places.ravel().astype(np.intp), both)
        sides = np.empty((2, *sums.shape), np.complex64)
        below = np.cumsum(sums, axis=3, out=sides[0])
        np.subtract(below[..., -1:], below, out=sides[1])
        gain = np.square(sides.real.ravel())
        gain /= sides.imag.ravel() + penalty
        gain = gain.reshape(2 ** (step + 1), folds, -1).sum(axis=0)
        gain = (gain - gain[:, -1:]) * trusted[step]
        best = gain.argmax(axis=1)
        column, last = candidates[best // _BINS], best % _BINS
        found.append((column, last, gain[each, best]))
        if step + 1 < steps:
            for own, place, bin in zip(
                map(slice, ends, ends[1:]), column, last.tolist(), strict=True
            ):
                np.greater(bins[place, own], bin, out=past[own])
            box += past * narrow(sums.size)
    column, last, gains = (np.array(part).T for part in zip(*found, strict=True))
    return (
        pool[column],
        (last + 1) * _RANKS_PER_BIN - 1 - shifts[column],
        np.maximum(gains, 0.0, dtype=float),
    )
