"""What the trees split on: the inputs, target and count encodings, and pairs of numbers.

A target encoding is a level's mean target, shrunk to the overall mean (Micci-Barreca, 2001). It is
cross-fitted, so that it does not leak. A pair is the difference, ratio or product of two numbers,
which splits on single inputs could only approximate.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.methods.guided.boosting import PENALTY
from imrelm.methods.guided.sample import Sample
from imrelm.network.additive import Lookup
from imrelm.network.node import Node
from imrelm.network.trees import Pairs, Picked, SideBySide
from imrelm.validation.splitter import FOLDS, k_folds

_INNER_FOLDS = 10  # A row's encoding then uses 90% of the rows, so it is near the served one.
_FEW_LEVELS = 4  # One-hots alone can tell these apart.
_MOST_MEANS = 8  # The outputs that are encoded. Each adds a column for every category.
_MOST_PAIRS = 12  # Each competes with the inputs for a place among a split's candidates.
_CANDIDATE_PAIRS, _PAIR_ROWS, _BINS = (
    300,
    10_000,
    32,
)  # They bound the time of the search for pairs.
_OPERATIONS = "difference", "ratio", "product"


def fit_tree_inputs(
    sample: Sample, scores: NDArray, rng: np.random.Generator
) -> tuple[SideBySide, list[NDArray], NDArray]:
    """Return the node that serves the columns, their training values and each one's two inputs.

    Values are by row and fold. Pairs are chosen for what the out-of-fold `scores` miss.
    """
    common = (sample.x[:, sample.others] > 0).mean(axis=0) > 0.005
    plain = np.concatenate([sample.raw, sample.others[common]])
    chosen = _best_pairs(sample, scores, rng)
    parts: list[Node] = [Picked(plain), *chosen]
    owners = [np.column_stack([plain, plain])]
    owners += [np.column_stack([pairs.first, pairs.second]) for pairs in chosen]
    seen = [part(sample.x)[None] for part in parts]
    inner = k_folds(rng.permutation(len(scores)), _INNER_FOLDS, sample.group)
    for column, size in sample.levels.items():
        if size > _FEW_LEVELS + 1:
            lookup, left_out = _target_encoding(sample, column, inner)
            parts.append(lookup)
            seen.append(left_out.astype(sample.x.dtype))
            owners.append(np.full((left_out.shape[2], 2), column))
    return SideBySide(tuple(parts)), [own for part in seen for own in part.T], np.vstack(owners)


def _target_encoding(sample: Sample, column: int, inner: NDArray) -> tuple[Lookup, NDArray]:
    """Return each level's count and shrunk mean target, and what each fold's rows see instead.

    No row sees its own target, nor that of a row which the fold leaves out.
    """
    codes, size = sample.x[:, column].astype(np.intp), sample.levels[column]
    target = sample.target - np.average(sample.target, axis=0, weights=sample.weight)
    target = target[:, np.argsort(-target.var(axis=0).round(9), kind="stable")[:_MOST_MEANS]]
    sums = np.zeros((FOLDS, _INNER_FOLDS, size, 1 + target.shape[1]))
    terms = np.column_stack([np.ones(len(codes)), target]) * sample.weight[:, None]
    np.add.at(sums, (sample.folds, inner, codes), terms)
    total, counts = sums.sum(axis=(0, 1)), np.bincount(codes, minlength=size)

    # The prior counts as so many rows: the variance within levels over that between them.
    variance, mass = (terms[:, 1:] * target).sum() / len(codes), total[counts > 0, :1]
    explained = (np.square(total[counts > 0, 1:]) / mass).sum()
    between = (explained - (len(mass) - 1) * variance) / len(codes)
    prior = np.clip((variance - between) / max(between, 1e-12), 5.0, 100.0)

    def means(sums: NDArray) -> NDArray:
        return sums[..., 1:] / (sums[..., :1] + prior)

    learnt = sums.sum(axis=0) - sums
    others = means((learnt.sum(axis=1, keepdims=True) - learnt)[:, inner, codes])
    left_out = np.dstack([np.broadcast_to(counts[codes] - 1.0, others.shape[:2]), others])
    return Lookup(column, np.column_stack([counts, means(total)])), left_out


def _best_pairs(sample: Sample, scores: NDArray, rng: np.random.Generator) -> list[Pairs]:
    """Among correlated numbers, pick greedily the pairs with the most gain on the residual."""
    rows = rng.permutation(len(scores))[:_PAIR_ROWS]
    x, bins = sample.x[rows], int(np.clip(len(rows) // 50, 2, _BINS))
    ranks = {
        column: _binned(x[:, column], _BINS)
        for column in sample.raw[:: 1 + len(sample.raw) // 1000]
    }
    columns = np.array([column for column in ranks if len(np.unique(ranks[column])) > 4])
    if len(columns) < 2:
        return []
    closeness = np.abs(np.corrcoef([ranks[column] for column in columns]))
    a, b = np.triu_indices(len(columns), 1)
    closest = np.argsort(-closeness[a, b].round(9), kind="stable")[:_CANDIDATE_PAIRS]
    candidates = [
        Pairs(operation, columns[a[[i]]], columns[b[[i]]])
        for i in closest
        for operation in _OPERATIONS
    ]
    binned = [_binned(pairs(x)[:, 0], bins) for pairs in candidates]
    newton = sample.loss.newton(sample.target[rows], scores[rows])
    terms = np.ascontiguousarray(np.hstack(newton) * sample.weight[rows, None])
    residual, curvature = np.hsplit(terms, 2)
    ones, starts = np.ones(len(rows)), np.arange(len(rows) + 1)

    def sums(place: int) -> list[NDArray]:
        """Return G and H for each bin. A sparse product sums all outputs in one pass."""
        members = scipy.sparse.csc_array((ones, binned[place], starts), (bins, len(rows)))
        return np.hsplit(members @ terms, 2)

    def gain(place: int) -> float:
        G, H = sums(place)
        return float((G * G / (H + PENALTY)).sum())

    chosen, places = list[int](), list(range(len(candidates)))
    while places and len(chosen) < _MOST_PAIRS:
        best, *places = sorted(places, key=gain, reverse=True)[: 5 * _MOST_PAIRS]
        chosen.append(best)
        # Half of what it explains is taken out, so that its near copies do not fill the list.
        G, H = sums(best)
        residual -= 0.5 * curvature * (G / (H + PENALTY))[binned[best]]
    # One node for each operation is quicker to serve than one for each pair.
    pairs, operations = np.divmod(np.array(chosen, int), len(_OPERATIONS))
    return [
        Pairs(operation, columns[a[own]], columns[b[own]])
        for k, operation in enumerate(_OPERATIONS)
        if len(own := closest[pairs[operations == k]])
    ]


def _binned(values: NDArray, bins: int) -> NDArray:
    edges = np.sort(values)[len(values) * np.arange(1, bins) // bins]
    return (values >= edges[:, None]).sum(axis=0, dtype=np.uint8)
