"""Fits a ridge regression to each column of text, so that no row's score has seen its own target.

The layers learn from out-of-fold scores, as in stacking (Wolpert, 1992). Where a fit holds rows out
for validation, the read-outs are fitted again without them, folds and all.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Cells, Rows
from imrelm.data.encoder import Encoder, Gaps, Numeric, Raw, Scaled
from imrelm.settings import Settings
from imrelm.text.readout import TextReadout, Vocabulary
from imrelm.training.problem import Coder, Problem
from imrelm.training.survey import Survey
from imrelm.validation.splitter import Split, blocked_folds, k_folds

NO_TERMS = "free text in which nothing recurs"
NO_FOLD = -1  # Marks the rows that no fold may learn.

_FOLDS = 10  # A row's score then comes from 90% of the rows, so it is near the served one.
_MOST_COPIES = 10  # Rows with equal inputs share a fold. More are a stock phrase, which all need.
_MOST_SCORES = 50  # For one column. Each takes a solve, and is an input of every layer.
_MOST_TERMS, _MOST_WEIGHTS = 100_000, 2_000_000  # They bound a column's share of the model file.
_FLAGGED, _UNKNOWN_ROWS = 0.004, 1000  # As for the other measures of novelty.
_LEAST_UNKNOWN = 0.5  # A text with fewer unknown pieces can still be read.
_ALPHAS = 10.0, 3.0, 1.0, 0.3, 0.1  # For rows of unit length. A lower one takes more steps.
_TOLERANCE = 1e-3  # The scores' own noise is far greater.
_MOST_STEPS = 100  # Bounds the time where the weights are very uneven.


class CrossFit(NamedTuple):
    weights: NDArray  # The mean of the folds', by term and output.
    scores: NDArray  # For each row, from folds that have not learnt it.


@dataclass(frozen=True)
class CrossFittedCoder(Coder):
    """Gives the rows that the read-outs have learnt their out-of-fold scores."""

    index: NDArray
    scores: tuple[NDArray, ...]  # Of those rows, for each column of text.

    def inputs(self, rows: Rows) -> NDArray:
        places = np.searchsorted(self.index, rows.index).clip(max=len(self.index) - 1)
        others = self.index[places] != rows.index
        scores = [own[places] for own in self.scores]
        for own, text in zip(scores, self.encoder.texts, strict=True):
            own[others] = text.scores(rows.cells.texts[others, text.column])
        return self.encoder(rows.cells, self.dtype, scores)


class TextFit:
    """The free text of one fit's sample. `coder` encodes rows with it."""

    def __init__(self, settings: Settings, survey: Survey, columns: Sequence[int], seed: int):
        self._rows, self._weight = survey.subsample, survey.importance
        self._ordered, self._seed = settings.ordered, seed
        task, texts = survey.coder.task, self._rows.cells.texts
        target = task.loss.narrowed(task.encode(self._rows.y))[1]
        order = np.argsort(-target.var(axis=0).round(9), kind="stable")
        self._target = target[:, order[:_MOST_SCORES]]

        most = min(_MOST_TERMS, _MOST_WEIGHTS // self._target.shape[1])
        found = {column: Vocabulary.of(texts[:, column], most) for column in columns}
        self._features = {i: own.features(texts[:, i]) for i, own in found.items() if len(own)}
        encoder = _without(survey.coder.encoder, found)
        self._keys = _keys(encoder(self._rows.cells), texts[:, list(columns)])
        fits = self._fits(np.ones(len(texts), bool))
        self._readouts = tuple(
            TextReadout(i, _parts(fit.scores), found[i], fit.weights, _most_unknown(texts[:, i]))
            for i, fit in zip(self._features, fits, strict=True)
        )
        encoder, scores = replace(encoder, texts=self._readouts), tuple(fit.scores for fit in fits)
        self.coder = CrossFittedCoder(encoder, task, settings.dtype, self._rows.index, scores)

    def fold(self, whole: Problem, split: Split) -> Problem:
        """Like `Problem.fold`, with read-outs that know nothing of the held-out rows."""
        if split.trains is None:
            return whole.fold(split)
        fits, encoder = self._fits(split.trains(self._rows)), self.coder.encoder
        pairs = zip(self._readouts, fits, strict=True)
        texts = tuple(replace(text, weights=fit.weights) for text, fit in pairs)
        scores = tuple(fit.scores for fit in fits)
        coder = replace(self.coder, encoder=replace(encoder, texts=texts), scores=scores)

        def recoded(batch: Batch) -> Batch:
            rows = self._rows[np.searchsorted(self._rows.index, batch.index)]
            return replace(batch, x=coder.inputs(rows))

        fold = whole.fold(replace(split, held_out=recoded(split.held_out)))
        sample, subsample = recoded(fold.sample), recoded(fold.subsample)
        return replace(fold, coder=coder, sample=sample, subsample=subsample)

    def stratified(self, draw: Callable[[Cells], Cells], rows: Rows) -> Cells:
        """Call `draw`, which stratifies texts by spelling, so that it does so by their scores."""
        places, keys = np.searchsorted(self._rows.index, rows.index), rows.cells.texts.copy()
        orders = {}
        for text, scores in zip(self.coder.encoder.texts, self.coder.scores, strict=True):
            order = orders[text.column] = np.argsort(scores[places, 0], kind="stable")
            keys[order, text.column] = [f"{rank:09}" for rank in range(len(order))]
        drawn = draw(replace(rows.cells, texts=keys))
        for column, order in orders.items():
            ranks = drawn.texts[:, column].astype(int)
            drawn.texts[:, column] = rows.cells.texts[order[ranks], column]
        return drawn

    def _fits(self, trains: NDArray) -> list[CrossFit]:
        folds, fits = np.full(len(trains), NO_FOLD), []
        folds[trains] = self._folds(trains)
        for column, features in self._features.items():
            filled = self._rows.cells.texts[:, column].astype(bool)
            # Gaps would pull the mean that the scores deviate from.
            own = np.where(filled, folds, NO_FOLD) if filled[trains].any() else folds
            weights, scores = cross_fit(features, self._target, self._weight, own)
            fits.append(CrossFit(weights, np.where(filled[:, None], scores.astype(float), np.nan)))
        return fits

    def _folds(self, trains: NDArray) -> NDArray:
        count, group = int(trains.sum()), self._rows.group
        if self._ordered:
            return blocked_folds(np.arange(count), _FOLDS)
        group = (self._keys if group is None else group)[trains]
        folds = min(_FOLDS, max(len(np.unique(group)), 2))
        return k_folds(np.random.default_rng(self._seed).permutation(count), folds, group)


def cross_fit(features: Any, target: NDArray, weight: NDArray, folds: NDArray) -> CrossFit:
    """Predict each output's deviation from its mean. The first output chooses the penalty."""
    learnt = folds != NO_FOLD
    weight = weight * learnt / weight[learnt].mean()
    distinct = np.unique(folds[learnt])
    each = weight[:, None] * (folds[:, None] != distinct)
    own_fold = np.searchsorted(distinct, folds)

    def fitted(y: NDArray, alpha: float) -> CrossFit:
        weights = _solved(features, y, each, alpha)
        by_fold = features @ weights
        scores = np.where(learnt, by_fold[np.arange(len(y)), own_fold], by_fold.mean(axis=1))
        return CrossFit(weights.mean(axis=1), scores)

    def correlation(scores: NDArray) -> float:
        """The layers rescale the scores, so their squared error would be the wrong measure."""
        covariance = np.cov(scores, target[:, 0], aweights=weight, ddof=0)
        return covariance[0, 1] / np.sqrt(covariance[0, 0] + 1e-30)

    best, chosen = fitted(target[:, 0], _ALPHAS[0]), _ALPHAS[0]
    for alpha in _ALPHAS[1:]:
        if correlation((fit := fitted(target[:, 0], alpha)).scores) <= correlation(best.scores):
            break
        best, chosen = fit, alpha
    fits = [best, *(fitted(y, chosen) for y in target.T[1:])]
    return CrossFit(*(np.column_stack(parts) for parts in zip(*fits, strict=True)))


def _solved(features: Any, y: NDArray, weight: NDArray, alpha: float) -> NDArray:
    """Return the ridge weights for each fold's row weights, by conjugate gradients on the dual.

    With their roots on the diagonal of S, they are Xᵀ·S·a, where (S·X·Xᵀ·S + αI)·a = S·y. All folds
    are solved as one system.
    """
    mean = y @ weight / np.maximum(weight.sum(axis=0), 1e-30)
    root, transposed = np.sqrt(weight, dtype=np.float32), features.H

    def primal(dual: NDArray) -> NDArray:
        return transposed @ (root * dual.reshape(root.shape))

    def product(dual: NDArray) -> NDArray:
        return (root * (features @ primal(dual))).ravel() + alpha * dual

    system = scipy.sparse.linalg.LinearOperator((root.size,) * 2, product, dtype=np.float32)
    right = (root * (y[:, None] - mean)).astype(np.float32).ravel()
    return primal(scipy.sparse.linalg.cg(system, right, rtol=_TOLERANCE, maxiter=_MOST_STEPS)[0])


def _without(encoder: Encoder, vocabularies: dict[int, Vocabulary]) -> Encoder:
    """Take the columns of text out of the categories, and out of the unused if they have terms."""
    schema, unused = encoder.schema, dict(encoder.unused)
    for column, vocabulary in vocabularies.items():
        unused[name := schema.names[schema.textual[column]]] = NO_TERMS
        if len(vocabulary):
            del unused[name]
    levels = tuple(part for part in encoder.levels if part.column not in vocabularies)
    return replace(encoder, levels=levels, unused=unused)


def _keys(x: NDArray, texts: NDArray) -> NDArray:
    """Number the rows. Copies, which would give away each other's targets, share a number."""
    numbers: dict[tuple, int] = {}
    rows = enumerate(zip(x, texts.tolist(), strict=True))
    keys = np.array([numbers.setdefault((row.tobytes(), *own), i) for i, (row, own) in rows])
    return np.where(np.bincount(keys)[keys] > _MOST_COPIES, np.arange(len(keys)), keys)


def _parts(scores: NDArray) -> tuple[Numeric, ...]:
    """Give the layers the scores as they get any numbers. Rows of unit length bound them."""
    columns = np.arange(scores.shape[1])
    centre, scale = np.nanmean(scores, axis=0), np.nanstd(scores, axis=0)
    scale, far = np.where(scale > 1e-6, scale, 1.0), np.full(len(columns), np.inf)
    gaps = [Gaps(columns[:1])] if np.isnan(scores).any() else []
    return Scaled(columns, centre, centre, scale, -far, far, 0 * scale), *gaps, Raw(columns)


def _most_unknown(texts: NDArray) -> float:
    """Return a high quantile of some texts' unknown share, given the terms of as many more."""
    texts = texts[texts.astype(bool)]
    texts = texts[:: 1 + len(texts) // (2 * _UNKNOWN_ROWS)]
    known = Vocabulary.of(texts[1::2], _MOST_TERMS)
    shares = list(map(known.unknown_share, texts[::2]))
    return max(float(np.quantile(shares, 1 - _FLAGGED)), _LEAST_UNKNOWN)
