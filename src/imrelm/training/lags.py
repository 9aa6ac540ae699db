"""Chooses each column's windows, by the errors of a ridge on later rows.

First all columns share one reach and one fineness. Then each in turn may take its own, or none.
The ridge may also use squares, so that an input with a best value in mid-range is not missed.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from imrelm.features.encoder import Levels
from imrelm.features.series import Series
from imrelm.features.windows import Ends, window_ends
from imrelm.linalg.threads import one_blas_thread
from imrelm.model.settings import Settings
from imrelm.sources.series import SeriesSource
from imrelm.training.progress import Progress
from imrelm.training.survey import survey

_FINENESS = 1, 2, 4
_REACHES = 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023
_RESULT_REACH = 15
_ROWS_PER_STEP = 16  # The series must be this many times as long as the reach.
_ROWS, _LEAST_ROWS, _NUMBERS, _MOST_COLUMNS = 4000, 20, 20_000_000, 1500
_CUTS = 0.4, 0.55, 0.7, 0.85, 1.0
_ALPHAS = 10.0 ** np.arange(-6, 2)
_NEAR_ENOUGH = 1.02
_PRICE = 0.002  # The share of the error that a column must save.


class _Option(NamedTuple):
    ends: Ends
    places: list[int]  # Among the column's candidates, where the value itself is first.


def with_windows(source: SeriesSource, seed: int) -> SeriesSource:
    series = source.plant.series
    lags, sensors = series.timing.lags, len(series.windows)
    if not (lags or series.targets):
        return source
    found = survey(Settings(), source, seed, Progress())
    encoder, schema = found.coder.encoder, source.layout.schema
    moving = [
        column
        for column, place in enumerate(schema.numeric)
        if schema.kinds[place] == "number" and schema.names[place] not in encoder.unused
    ]
    longest = len(source.plant.timeline) // _ROWS_PER_STEP
    reaches = [0, *(r for r in _REACHES if r <= longest)] if isinstance(lags, str) else [lags]
    most = int(np.clip(_NUMBERS // (64 * max(len(moving), 1)), 500, _ROWS))
    rows = found.probe[:: -(-len(found.probe) // most)]
    if len(rows) < _LEAST_ROWS:  # Too few to choose by.
        ends = window_ends(0 if isinstance(lags, str) else lags, 1)
        return source.reading(_taking(series, {c: ends for c in moving if c < sensors}))

    candidates, options = _candidates(source, rows.index, moving, reaches)
    fixed = encoder(rows.cells)[:, encoder.places_of(Levels)]
    target = found.coder.task.encode(rows.y)
    gap = -(-source.reading(_taking(series, {})).gap * len(rows) // source.count())
    with one_blas_thread():
        judge = _Judge(fixed, candidates, target, gap)
        chosen, alpha = judge.shared(options, sensors)
        for column in moving:
            if column >= sensors or isinstance(lags, str):
                chosen[column] = judge.own(chosen, column, options[column], alpha)
    return source.reading(_taking(series, {column: own.ends for column, own in chosen.items()}))


def _taking(series: Series, ends: dict[int, Ends]) -> Series:
    """Give the series these windows. Columns beyond the sensors are results, which share theirs."""
    sensors = len(series.windows)
    results = max((own for column, own in ends.items() if column >= sensors), key=len, default=())
    windows = tuple(ends.get(column, ()) for column in range(sensors))
    series = replace(series, windows=windows, result_windows=results)
    # A pause that is short beside the windows leaves most of their rows.
    return replace(series, hole=max(series.hole, series.reach * series.step / 4))


def _candidates(
    source: SeriesSource, index: NDArray, moving: list[int], reaches: list[int]
) -> tuple[dict[int, NDArray], dict[int, list[_Option]]]:
    """Return each column with all the windows that it might have, and its options among them."""
    series, sensors = source.plant.series, len(source.plant.series.windows)
    columns: dict[int, dict[tuple[int, int], NDArray]] = {column: {} for column in moving}
    options: dict[int, dict[Ends, _Option]] = {column: {} for column in moving}
    for fineness in _FINENESS:
        own = {
            c: reaches if c < sensors else [0, *_REACHES[: _REACHES.index(_RESULT_REACH) + 1]]
            for c in moving
        }
        trial = _taking(series, {c: window_ends(own[c][-1], fineness) for c in moving})
        trial = replace(trial, hole=series.hole)
        numbers = source.reading(trial).plant.rows(source.results[index], index).cells.numbers
        places = [*series.schema.numeric, *range(len(series.schema.names), len(series.names))]
        windows = [(place, 0, 0) for place in series.schema.numeric] + trial.derived
        for values, (place, near, far) in zip(numbers.T, windows, strict=True):
            if (known := columns.get(places.index(place))) is not None:
                known.setdefault((near, far), _standard(values))
        for column in moving:
            spans = list(columns[column])
            for ends in (window_ends(reach, fineness) for reach in own[column]):
                ages = [(0, 0), *zip((1, *(end + 1 for end in ends)), ends, strict=False)]
                options[column][ends] = _Option(ends, [spans.index(age) for age in ages])
    return (
        {column: np.column_stack(list(known.values())) for column, known in columns.items()},
        {column: list(known.values()) for column, known in options.items()},
    )


def _standard(x: NDArray) -> NDArray:
    """Tame outliers, scale to unit variance, and put gaps at the mean."""
    known = x[~np.isnan(x)]
    if not len(known):
        return np.zeros(len(x))
    low, high = np.quantile(known, [0.01, 0.99])
    if high > low:
        x = np.clip((x - low) / (high - low), -1.0, 2.0)
    x = np.nan_to_num(x - np.nanmean(x))
    return x / (x.std() or 1.0)


class _Judge:
    """Rates sets of columns by forward folds, each of which learns only from rows before it."""

    def __init__(
        self, fixed: NDArray, candidates: dict[int, NDArray], target: NDArray, gap: int
    ) -> None:
        cuts = (np.array(_CUTS) * len(target)).astype(int).tolist()
        self.folds = [
            (slice(max(cut - gap, cut // 2)), slice(cut, end))
            for cut, end in pairwise(cuts)
        ]
        self.fixed, self.candidates, self.target = fixed, candidates, target

    def _with_squares(self, column: int) -> NDArray:
        x = self.candidates[column]
        return np.hstack([x, (np.minimum(x**2, 16.0) - 1) / 2])

    def _squared(self, column: int, option: _Option) -> _Option:
        width = self.candidates[column].shape[1]
        return _Option(option.ends, option.places + [place + width for place in option.places])

    def _columns(self, chosen: dict[int, _Option]) -> NDArray:
        parts = (self._with_squares(column)[:, own.places] for column, own in chosen.items())
        return np.hstack([self.fixed, *parts])

    def _split(self, x: NDArray) -> list[tuple[NDArray, NDArray]]:
        """Return each fold's Gram matrix, and its later rows, both centred on its earlier rows."""
        parts = []
        for past, future in self.folds:
            known = x[past] - (mean := x[past].mean(axis=0))
            parts.append((known.T @ known / len(known), x[future] - mean))
        return parts

    def shared(
        self, options: dict[int, list[_Option]], sensors: int
    ) -> tuple[dict[int, _Option], float]:
        """Return the simplest choice for all sensors that is nearly the best, and its penalty."""
        first = next((own for column, own in options.items() if column < sensors), [None])
        trials: list[tuple[int, NDArray, dict[int, _Option]]] = []
        for i in range(len(first)):
            plain = {c: own[i if c < sensors else 0] for c, own in options.items()}
            for chosen in plain, {c: self._squared(c, own) for c, own in plain.items()}:
                width = sum(len(own.places) for own in chosen.values())
                if width <= _MOST_COLUMNS or not trials:
                    trials.append((width, self._errors(self._columns(chosen)), chosen))
        least = min(errors.min() for _, errors, _ in trials)
        good = (trial for trial in trials if trial[1].min() <= _NEAR_ENOUGH * least)
        _, errors, chosen = min(good, key=lambda trial: trial[0])
        return chosen, float(_ALPHAS[errors.argmin()])

    def _errors(self, x: NDArray) -> NDArray:
        """Return the error at each penalty."""
        width, squares = x.shape[1], np.zeros(len(_ALPHAS))
        for gram, later in self._split(np.hstack([x, self.target])):
            values, vectors = np.linalg.eigh(gram[:width, :width])
            cross, turned = vectors.T @ gram[:width, width:], later[:, :width] @ vectors
            for i, alpha in enumerate(_ALPHAS):
                scores = turned @ (cross / (values + alpha)[:, None])
                squares[i] += np.square(scores - later[:, width:]).sum()
        return np.sqrt(squares)

    def own(
        self, chosen: dict[int, _Option], column: int, options: list[_Option], alpha: float
    ) -> _Option:
        """Return a column's best option beside the others, which are eliminated just once."""
        rest = self._columns({c: own for c, own in chosen.items() if c != column})
        options = [*options, *(self._squared(column, option) for option in options)]
        width, outputs, squares = rest.shape[1], self.target.shape[1], np.zeros(len(options))
        for gram, later in self._split(np.hstack([rest, self._with_squares(column), self.target])):
            gram = gram + alpha * np.eye(len(gram))
            if width:
                through = cho_solve(cho_factor(gram[:width, :width]), gram[:width, width:])
                gram = gram[width:, width:] - gram[width:, :width] @ through
                later = later[:, width:] - later[:, :width] @ through
            for i, (_, own) in enumerate(options):
                weights = np.linalg.solve(gram[np.ix_(own, own)], gram[own, -outputs:])
                squares[i] += np.square(later[:, own] @ weights - later[:, -outputs:]).sum()
        prices = (1 + _PRICE) ** np.array([len(option.places) for option in options])
        return options[int(np.argmin(np.sqrt(squares) * prices))]
