"""Selects a soft sensor's lags: it builds the candidate windows, and `lag_search` compares them.

`lag_screen` picks the inputs worth a search, and the lags that act through products. Then those
inputs share one maximum lag and one resolution, and at last each may take its own, or none.
Inputs are numbered as the plant's numeric columns, followed by each target's earlier results.
"""

import secrets
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import Levels
from imrelm.data.ranges import widened
from imrelm.errors import InputError, Remedy
from imrelm.linalg.threads import one_blas_thread
from imrelm.methods.paper.method import RELM
from imrelm.series.lag_screen import screened
from imrelm.series.lag_search import LagChoice, LagSearch, Option
from imrelm.series.source import SeriesSource
from imrelm.series.timing import Series
from imrelm.series.windows import Ends, spans, window_ends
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

Window = tuple[int, int, int]  # An input, and the least and greatest age.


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
