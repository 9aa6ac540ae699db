"""Chooses each column's windows, by the errors of a ridge on later rows.

First all columns share one reach and one fineness. Then each in turn may take its own, or none.
"""

import secrets
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import Levels
from imrelm.errors import InputError
from imrelm.linalg.threads import one_blas_thread
from imrelm.methods.paper.method import RELM
from imrelm.series.lag_ridge import Judge, LagChoice, Option, forward_folds
from imrelm.series.source import SeriesSource
from imrelm.series.timing import Series
from imrelm.series.windows import Ends, window_ends
from imrelm.settings import Settings
from imrelm.training.progress import Progress
from imrelm.training.survey import survey

_FINENESS = 1, 2, 4
_REACHES = 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023
_RESULT_REACHES, _FIRST_RESULTS = (0, 1, 3, 7, 15), 2
_ROWS_PER_STEP = 16  # The series must be this many times as long as the reach.
_ROWS, _LEAST_ROWS, _NUMBERS = 4000, 20, 20_000_000


def with_windows(source: SeriesSource, seed: int) -> SeriesSource:
    series = source.plant.series
    lags, sensors = series.timing.lags, len(series.windows)
    if not (lags or series.targets):
        return source
    found = survey(RELM(), Settings(), source, seed, Progress())
    encoder, schema = found.coder.encoder, source.layout.schema
    moving = [
        column
        for column, place in enumerate(schema.numeric)
        if schema.kinds[place] == "number" and schema.names[place] not in encoder.unused
    ]
    longest = len(source.plant.timeline) // _ROWS_PER_STEP
    reaches = [0, *(r for r in _REACHES if r <= longest)] if isinstance(lags, str) else [lags]
    most = int(np.clip(_NUMBERS // (64 * max(len(moving), 1)), 500, _ROWS))
    rows = found.subsample[:: -(-len(found.subsample) // most)]
    if len(rows) < _LEAST_ROWS:  # Too few to choose by.
        ends = window_ends(0 if isinstance(lags, str) else lags, 1)
        return source.reading(_taking(series, {c: ends for c in moving if c < sensors}))

    candidates, options = _candidates(source, rows.index, moving, reaches)
    fixed = encoder(rows.cells)[:, encoder.places_of(Levels)]
    target = found.coder.task.encode(rows.y)
    gap = -(-source.reading(_taking(series, {})).gap * len(rows) // source.count())
    with one_blas_thread():
        judge = Judge(fixed, candidates, target, forward_folds(len(target), gap))
        # A result says most beside the inputs of its own time, so windows should reach that far.
        chosen, alpha = judge.shared(_trials(options, sensors), series.delay / series.step)
        chosen = judge.refined(chosen, {c: options[c] for c in moving if c >= sensors}, alpha)
        if isinstance(lags, str):
            chosen = judge.refined_if_sound(chosen, options, alpha)
    return source.reading(_taking(series, {column: own.ends for column, own in chosen.items()}))


def _trials(options: dict[int, list[Option]], sensors: int) -> list[LagChoice]:
    """Give all sensors each of their options in turn, beside the last few results."""
    results = {c: own[_FIRST_RESULTS] for c, own in options.items() if c >= sensors}
    inputs = {c: own for c, own in options.items() if c < sensors}
    alike = zip(*inputs.values(), strict=True)
    return [dict(zip(inputs, own, strict=True)) | results for own in alike] or [results]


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
) -> tuple[dict[int, NDArray], dict[int, list[Option]]]:
    """Return each column with all the windows that it might have, and its options among them."""
    series, sensors = source.plant.series, len(source.plant.series.windows)
    columns: dict[int, dict[tuple[int, int], NDArray]] = {column: {} for column in moving}
    options: dict[int, dict[Ends, Option]] = {column: {} for column in moving}
    for fineness in _FINENESS:
        own = {c: reaches if c < sensors else _RESULT_REACHES for c in moving}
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
                options[column][ends] = Option(ends, [spans.index(age) for age in ages])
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


def lagged(source: SeriesSource, seed: int | None) -> SeriesSource:
    """Give a plant's rows the past that was asked for."""
    series, task = source.plant.series, source.layout.task
    if series.timing.lab_delay is not None:
        if not task.has_intervals:
            raise InputError(
                "The lab's delay is for quantities. Leave it out to predict classes, or pass "
                "--task regression if the target is a quantity with few values."
            )
        source = source.reading(replace(series, targets=task.names))
    return with_windows(source, secrets.randbits(63) if seed is None else seed)
