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
from imrelm.network.layers import Node
from imrelm.network.trees import Pairs, Picked, SideBySide
from imrelm.network.univariate import Lookup
from imrelm.validation.splitter import FOLDS, k_folds

_INNER_FOLDS = 10  # A row's encoding then uses 90% of the rows, so it is near the served one.
_FEW_LEVELS = 4  # One-hots alone can tell these apart.
_MOST_MEANS = 8  # The outputs that are encoded. Each adds a column for every category.
_MOST_PAIRS = 12  # Each competes with the inputs for a place among a split's candidates.
# These bound the time of the search. All candidates are screened on a few rows and coarse bins.
_CANDIDATE_PAIRS, _SCREEN_ROWS, _SCREEN_BINS = 300, 2000, 16
_SHORTLIST, _PAIR_ROWS, _BINS = 60, 10_000, 32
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
    columns = sample.raw[sample.signs[sample.raw] == 0]  # A pair need not rise with either input.
    columns = columns[:: 1 + len(columns) // 1000]
    x, few = sample.x[np.ix_(rows, columns)], slice(_SCREEN_ROWS)
    first, second = _correlated(x[few])
    if not len(first):
        return []
    newton = sample.loss.newton(sample.target[rows], scores[rows])
    residual, curvature = (term * sample.weight[rows, None] for term in newton)

    def nodes(places: NDArray, inputs: NDArray) -> list[Pairs]:
        """Make a node for each operation, which is quicker than one for each pair."""
        operations, pairs = np.divmod(places, len(first))
        return [
            Pairs(operation, inputs[first[own]], inputs[second[own]])
            for k, operation in enumerate(_OPERATIONS)
            if len(own := pairs[operations == k])
        ]

    def histograms(places: NDArray, rows: slice, most: int) -> _Histograms:
        values = np.vstack([node(x[rows]).T for node in nodes(places, np.arange(len(columns)))])
        return _Histograms(values, int(np.clip(values.shape[1] // 50, 2, most)), curvature[rows])

    every = np.arange(len(_OPERATIONS) * len(first))
    gains = histograms(every, few, _SCREEN_BINS).fit(residual[few])[0]
    shortlist = np.sort(np.argsort(-gains, kind="stable")[:_SHORTLIST])
    binned, chosen = histograms(shortlist, slice(None), _BINS), list[int]()
    while len(chosen) < min(_MOST_PAIRS, len(shortlist)):
        gains, steps = binned.fit(residual)
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        # Half of what it explains is taken out, so that its near copies do not fill the list.
        residual -= 0.5 * curvature * steps[best, binned.bins[best]]
    return nodes(shortlist[chosen], columns)


def _correlated(x: NDArray) -> tuple[NDArray, NDArray]:
    """Return the pairs of many-valued columns whose ranks are the most correlated."""
    ranks = _binned(x.T, _BINS)
    columns = np.flatnonzero([np.count_nonzero(np.bincount(own)) > 4 for own in ranks])
    if len(columns) < 2:
        return columns[:0], columns[:0]
    closeness, (a, b) = np.abs(np.corrcoef(ranks[columns])), np.triu_indices(len(columns), 1)
    closest = np.argsort(-closeness[a, b].round(9), kind="stable")[:_CANDIDATE_PAIRS]
    return columns[a[closest]], columns[b[closest]]


class _Histograms:
    """Fits a step function of each candidate, whose values are by candidate and row."""

    def __init__(self, values: NDArray, bins: int, curvature: NDArray) -> None:
        self.bins, (count, rows) = _binned(values, bins), values.shape
        places = (self.bins.T + bins * np.arange(count, dtype=np.int32)).ravel()
        entries = np.ones(len(places)), places, count * np.arange(rows + 1, dtype=np.int32)
        # One sparse product then sums every bin of every candidate.
        self.members = scipy.sparse.csc_array(entries, (count * bins, rows))
        self.H = (self.members @ curvature).reshape(count, bins, -1)

    def fit(self, residual: NDArray) -> tuple[NDArray, NDArray]:
        """Return each candidate's gain, and its Newton step for each bin and output."""
        G = (self.members @ residual).reshape(self.H.shape)
        steps = G / (self.H + PENALTY)
        return (G * steps).sum(axis=(1, 2)), steps


def _binned(values: NDArray, bins: int) -> NDArray:
    """Cut each row of `values` at its quantiles."""
    found, places = np.empty(values.shape, np.uint8), values.shape[1] * np.arange(1, bins) // bins
    for into, own in zip(found, values, strict=True):
        own = np.ascontiguousarray(own)
        (own >= np.sort(own)[places, None]).view(np.uint8).sum(axis=0, out=into, dtype=np.uint8)
    return found
