"""Selects a soft sensor's lags, by the error of ridge regression on forward folds.

`lag_screen` picks the inputs worth a search, and the lags that act through products. Then those
inputs share one maximum lag and one resolution, and at last each may take its own, or none.
Inputs are numbered as the plant's numeric columns, followed by each target's earlier results.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import Levels
from imrelm.data.ranges import widened
from imrelm.errors import InputError, Remedy
from imrelm.linalg.ridge import RidgePath, ridge_factor
from imrelm.linalg.threads import one_blas_thread
from imrelm.methods.paper.method import RELM
from imrelm.series.features import window_ends
from imrelm.series.lag_screen import screened
from imrelm.series.source import SeriesSource
from imrelm.series.timing import Ends, Series, spans
from imrelm.settings import Settings
from imrelm.training.progress import Progress
from imrelm.training.survey import survey
from imrelm.validation.splitter import forward_folds

_PER_OCTAVE = 1, 2, 4  # Windows to each doubling of the lag. More place a dead time better.
_MAX_LAGS = 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023  # Each ends a whole octave.
_SINGLE_LAGS = 63  # Products are screened step by step so far back, and by windows beyond.
_RESULT_LAGS = 0, 1, 3, 7, 15  # The same for earlier results, counted in results.
_FIRST_RESULTS = _RESULT_LAGS.index(3)  # Their option while the other inputs are being tried.
_ROWS_PER_LAG = 16  # A longer lag than this allows would leave too many rows without history.
_FOLD_STARTS = 0.4, 0.55, 0.7, 0.85  # Four folds, so that nested validation has two on each side.
_LEAST_ROWS = 20  # With fewer, a fold would hold a row or two.
_SEARCH_ROWS = 500, 4000  # The bounds of the subsample. More rows choose better but more slowly.
_SEARCH_CELLS = 312_500  # Rows times inputs. At about 90 windows each and their squares, 225 MB.
_ALPHAS = 10.0 ** np.arange(-6, 2)  # Relative to a column's variance.
_MOST_COLUMNS = 1500  # Wider trials are skipped, as their cost is cubic in the width.
_TOLERANCE = 1.02  # Errors within this ratio count as equal, and the simpler choice wins.
_COLUMN_PENALTY = 0.002  # The share of the error that a column must save, much as in AIC.
_FREE_LAG = 15  # A history so short is soon refilled after a stop, so it carries no penalty.

Window = tuple[int, int, int]  # An input, and the least and greatest age.


class Option(NamedTuple):
    """One set of windows that an input might have."""

    ends: Ends
    places: list[int]  # Their positions among the input's candidates. The value itself is at 0.

    @property
    def lag(self) -> int:
        return max(self.ends, default=0)


LagChoice = dict[int, Option]  # An option for each input.


def lagged(source: SeriesSource, seed: int | None) -> SeriesSource:
    """Give a plant's rows the lags that were asked for, or that validate best."""
    series, task = source.plant.series, source.layout.task
    if series.timing.lab_delay is not None:
        if not task.has_intervals:
            quantity = "If the target is a quantity with few values,"
            remedy = Remedy(f"{quantity} use a regressor.", f"{quantity} pass --task regression.")
            raise InputError("The lab's delay is for quantities. Leave it out for classes.", remedy)
        source = source.with_series(series := replace(series, targets=task.names))
    if not (series.timing.lags or series.targets):
        return source
    ends = _selected(source, secrets.randbits(63) if seed is None else seed)
    return source.with_series(_with_windows(series, ends))


def _selected(source: SeriesSource, seed: int) -> dict[int, Ends]:
    """Return the windows of each input that is a number and not constant."""
    series, schema = source.plant.series, source.layout.schema
    lags, sensors = series.timing.lags, len(series.windows)
    found = survey(RELM(), Settings(), source, seed, Progress())
    encoder, longest = found.coder.encoder, len(source.plant.timeline) // _ROWS_PER_LAG
    tried = [0, *(lag for lag in _MAX_LAGS if lag <= longest)] if isinstance(lags, str) else [lags]
    max_lags = {
        column: tried if column < sensors else list(_RESULT_LAGS)
        for column, place in enumerate(schema.numeric)
        if schema.kinds[place] == "number" and schema.names[place] not in encoder.unused
    }
    most = int(np.clip(_SEARCH_CELLS // max(len(max_lags), 1), *_SEARCH_ROWS))
    rows = found.subsample[:: -(-len(found.subsample) // most)]
    if len(rows) < _LEAST_ROWS:
        return {column: window_ends(tried[0], 1) for column in max_lags if column < sensors}

    fixed = encoder(rows.cells)[:, encoder.places_of(Levels)]
    target = found.coder.task.encode(rows.y)
    factors: list[Window] = []
    if lags == "auto" and max_lags:
        inputs, factors, terms = _screened(source, rows.index, max_lags, target)
        max_lags = {c: own for c, own in max_lags.items() if c in inputs or c >= sensors}
        fixed = np.column_stack([fixed, *terms])
    candidates, options = _candidates(source, rows.index, max_lags)
    gap = -(-source.gap * len(rows) // source.count())
    folds = forward_folds([int(share * len(rows)) for share in _FOLD_STARTS], len(rows), gap)
    search = LagSearch(fixed, candidates, target, folds)
    results = {column: own for column, own in options.items() if column >= sensors}
    with one_blas_thread():
        # A result says most beside the inputs of its own time, so lags should go back that far.
        chosen, alpha = search.best_trial(_trials(options, results), series.delay / series.step)
        if free := options if lags == "auto" else results:
            chosen = search.refined_if_better(chosen, free, alpha)
    ends = {column: own.ends for column, own in chosen.items()}
    for column, near, far in factors:  # Each gets a window to itself, as a wider one would blur it.
        ends[column] = tuple(sorted({*ends[column], near - 1, far} - {-1, 0}))
    return ends


def _screened(
    source: SeriesSource, index: NDArray, max_lags: dict[int, list[int]], target: NDArray
) -> tuple[set[int], list[Window], list[NDArray]]:
    """Return the inputs worth a search, the windows that act through products, and those terms."""
    fine, coarse = {}, {}
    for column, (*_, lag) in max_lags.items():
        singles = range(1, min(_SINGLE_LAGS, lag))
        fine[column] = tuple(sorted({*singles, *window_ends(lag, _PER_OCTAVE[-1])}))
        coarse[column] = window_ends(lag, 1)
    columns = _windows(source, index, [fine, coarse], np.float32)
    windows, x = list(columns), np.array(list(columns.values())).T
    del columns
    with one_blas_thread():
        inputs, pairs = screened(x, np.array(windows)[:, 0], target)
    factors = sorted({place for pair in pairs for place in pair})
    terms = [*x[:, factors].T, *(_standardised(x[:, i] * x[:, j]) for i, j in pairs)]
    return inputs, [windows[place] for place in factors], terms


def _trials(options: dict[int, list[Option]], results: dict[int, list[Option]]) -> list[LagChoice]:
    """Give all sensors each of their options in turn, beside the last few results."""
    last = {column: own[_FIRST_RESULTS] for column, own in results.items()}
    sensors = {column: own for column, own in options.items() if column not in results}
    alike = zip(*sensors.values(), strict=True)
    return [dict(zip(sensors, own, strict=True)) | last for own in alike] or [last]


def _with_windows(series: Series, ends: dict[int, Ends]) -> Series:
    """Give the series these windows. All targets' earlier results share the longest set."""
    sensors = len(series.windows)
    results = max((own for column, own in ends.items() if column >= sensors), key=len, default=())
    windows = tuple(ends.get(column, ()) for column in range(sensors))
    series = replace(series, windows=windows, result_windows=results)
    # A pause that is short beside the windows leaves most of their rows, so it is no outage.
    return replace(series, hole=max(series.hole, series.max_lag * series.step / 4))


def _candidates(
    source: SeriesSource, index: NDArray, max_lags: dict[int, list[int]]
) -> tuple[dict[int, NDArray], dict[int, list[Option]]]:
    """Return each input with all the windows that it might have, and its options among them."""
    widest = [{c: window_ends(own[-1], n) for c, own in max_lags.items()} for n in _PER_OCTAVE]
    windows, candidates, options = _windows(source, index, widest, np.float64), {}, {}
    for column, lags in max_lags.items():
        ages = [(near, far) for owner, near, far in windows if owner == column]
        candidates[column] = np.column_stack([windows[column, *age] for age in ages])
        tried = dict.fromkeys(window_ends(lag, n) for n in _PER_OCTAVE for lag in lags)
        options[column] = [Option(ends, [0, *map(ages.index, spans(ends))]) for ends in tried]
    return candidates, options


def _windows(
    source: SeriesSource, index: NDArray, sets: list[dict[int, Ends]], dtype: type
) -> dict[Window, NDArray]:
    """Return these inputs' values and their windows of each set, standardised, at some results."""
    series, found = source.plant.series, dict[Window, NDArray]()
    places = [*series.schema.numeric, *range(len(series.schema.names), len(series.names))]
    inputs = {place: column for column, place in enumerate(places) if column in sets[0]}
    for ends in sets:
        trial = replace(_with_windows(series, ends), hole=series.hole)
        cells = source.with_series(trial).plant.rows(source.results[index], index).cells
        windows = [(place, 0, 0) for place in series.schema.numeric] + trial.derived
        for values, (place, near, far) in zip(cells.numbers.T, windows, strict=True):
            if place in inputs and (window := (inputs[place], near, far)) not in found:
                found[window] = _standardised(values).astype(dtype)
        del cells, values  # Or they would stay in memory beside those of the next set.
    return found


def _standardised(x: NDArray) -> NDArray:
    """Clip outliers, scale to unit variance, and put gaps at the mean."""
    if not len(known := np.sort(x[~np.isnan(x)])):
        return np.zeros(len(x))
    low, high = np.interp([0.01, 0.99], np.linspace(0, 1, len(known)), known)  # Quick quantiles.
    if high > low:  # Dividing by the range keeps the squares of huge values finite.
        x = (np.clip(x, *widened(low, high, 1.0)) - low) / (high - low)
    x = np.nan_to_num(x - np.nanmean(x))
    return x / (x.std() or 1.0)


@dataclass(frozen=True)
class LagSearch:
    """Compares sets of windows by validation.

    The ridge may also use their squares, so that an input whose best value lies in mid-range is
    not missed. The network gets only the windows themselves.
    """

    fixed: NDArray  # Columns that are always used.
    candidates: dict[int, NDArray]  # Each input's value and windows, standardised.
    target: NDArray
    folds: list[tuple[slice, slice]]

    def best_trial(self, trials: list[LagChoice], least_lag: float) -> tuple[LagChoice, float]:
        """Return the narrowest trial whose error is nearly the least, and its ridge penalty.

        Among those, one whose windows go back `least_lag` steps is preferred.
        """
        scored: list[tuple[tuple[bool, int], NDArray, LagChoice]] = []
        for plain in trials:
            lag = next((own.lag for own in plain.values()), 0)
            penalty = self._history_penalty(lag, least_lag)
            for chosen in plain, {c: self._squared(c, own) for c, own in plain.items()}:
                width = sum(len(own.places) for own in chosen.values())
                if width <= _MOST_COLUMNS or not scored:
                    errors = penalty * np.sqrt(self._squared_errors(chosen))
                    scored.append(((lag < least_lag, width), errors, chosen))
        least = min(errors.min() for _, errors, _ in scored)
        good = (trial for trial in scored if trial[1].min() <= _TOLERANCE * least)
        _, errors, chosen = min(good, key=lambda trial: trial[0])
        return chosen, float(_ALPHAS[errors.argmin()])

    def refined(
        self, start: LagChoice, options: dict[int, list[Option]], alpha: float
    ) -> LagChoice:
        """Run one sweep of coordinate descent: each input in turn takes its best option."""
        chosen = dict(start)
        for column, own in options.items():
            chosen[column] = self._best_option(chosen, column, own, alpha)
        return chosen

    def refined_if_better(
        self, start: LagChoice, options: dict[int, list[Option]], alpha: float
    ) -> LagChoice:
        """Refine only if nested validation improves, since so many choices can fit noise.

        The odd folds choose and the even ones score, and then the reverse.
        """
        one, other = (replace(self, folds=self.folds[first::2]) for first in (0, 1))
        squares = sum(
            outer._squared_errors(inner.refined(start, options, alpha))
            for inner, outer in ((one, other), (other, one))
        )
        better = np.min(squares) * _TOLERANCE**2 < self._squared_errors(start).min()
        return self.refined(start, options, alpha) if better else start

    def _best_option(
        self, chosen: LagChoice, column: int, options: list[Option], alpha: float
    ) -> Option:
        """Return an input's best option beside the other inputs' present ones.

        Those are eliminated once, by the Schur complement, so each option costs only a small solve.
        """
        rest = self._design({c: own for c, own in chosen.items() if c != column})
        options = [*options, *(self._squared(column, option) for option in options)]
        width, outputs, squares = rest.shape[1], self.target.shape[1], np.zeros(len(options))
        for gram, later in self._split(rest, self._with_squares[column]):
            if width:
                through = ridge_factor(gram[:width, :width], alpha).solve(gram[:width, width:])
                gram = gram[width:, width:] - gram[width:, :width] @ through
                later = later[:, width:] - later[:, :width] @ through
            for i, (_, own) in enumerate(options):
                weights = ridge_factor(gram[np.ix_(own, own)], alpha).solve(gram[own, -outputs:])
                squares[i] += np.square(later[:, own] @ weights - later[:, -outputs:]).sum()
        history = max(own.lag for own in chosen.values())
        penalties = [
            (1 + _COLUMN_PENALTY) ** len(own.places) * self._history_penalty(own.lag, history)
            for own in options
        ]
        return options[int(np.argmin(np.sqrt(squares) * penalties))]

    def _history_penalty(self, lag: int, free: float) -> float:
        """Each doubling beyond `free` steps must save a standard error, as in the one-SE rule.

        A live sensor has to refill its whole history after each stop. The relative standard error
        of an RMSE over n rows is about 1 / √(2n).
        """
        rows = sum(len(self.target[future]) for _, future in self.folds)
        doublings = max(lag.bit_length() - int(max(free, _FREE_LAG)).bit_length(), 0)
        return float(1 + (2 * rows) ** -0.5) ** doublings

    def _squared_errors(self, chosen: LagChoice) -> NDArray:
        """Return the sum of squared validation errors at each ridge penalty."""
        width, squares = (x := self._design(chosen)).shape[1], np.zeros(len(_ALPHAS))
        for gram, later in self._split(x):
            path = RidgePath(gram[:width, :width], gram[:width, width:], _ALPHAS)
            errors = path.predictions(later[:, :width] @ path.vectors) - later[:, None, width:]
            squares += np.square(errors).sum(axis=(0, 2))
        return squares

    def _split(self, *parts: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield each fold's covariance matrix and centred validation rows, with the target last."""
        x = np.hstack([*parts, self.target])
        for past, future in self.folds:
            known = x[past] - (mean := x[past].mean(axis=0))
            yield known.T @ known / len(known), x[future] - mean

    def _design(self, chosen: LagChoice) -> NDArray:
        parts = (self._with_squares[column][:, own.places] for column, own in chosen.items())
        return np.hstack([self.fixed, *parts])

    @cached_property
    def _with_squares(self) -> dict[int, NDArray]:
        """Squares are cut off at four deviations, and put on about the scale of the values."""
        return {
            c: np.hstack([x, (np.minimum(x**2, 16.0) - 1) / 2]) for c, x in self.candidates.items()
        }

    def _squared(self, column: int, option: Option) -> Option:
        width = self.candidates[column].shape[1]
        return Option(option.ends, option.places + [place + width for place in option.places])
