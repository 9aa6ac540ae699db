"""Gains: the change in a prediction for one unit of an input, by central differences.

A soft sensor's is its steady-state gain, so the input's whole past moves. Earlier lab results that
serve as inputs would in the end move with the prediction. With g the gain while they are held, and
A the gains of those results themselves, the steady state solves G = g + GA.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.errors import too_old
from imrelm.model.model import Model

_HALF_STEP = 0.5  # In deviations. Less would show the steps of single trees, and more blur curves.
MOST_FEEDBACK = 0.95  # A sensor that only repeats its last result has no steady state.


def measured(model: Model) -> NDArray:
    """Return the places of the user's columns that have a gain: the numbers that are in use."""
    places = np.array(model.encoder.schema.numeric, np.intp)[model.encoder.measured]
    return places[places < len(model.schema.names)]


def gains(model: Model, cells: Cells, places: NDArray | None = None) -> NDArray:
    """Return the gains by row, column and output. Other columns than `places` get NaN."""
    count, outputs = len(model.schema.names), _answers(model, cells[:0]).shape[1]
    found = np.zeros((len(cells), len(model.names), outputs))
    places = measured(model) if places is None else places
    for place in *places, *range(count, len(model.names)):
        found[:, place] = secant(model, cells, place)
    found, feedback = found[:, :count], np.nan_to_num(found[:, count:])
    if feedback.size:
        radius = np.abs(np.linalg.eigvals(feedback)).max(axis=1)[:, None, None]
        feedback /= np.maximum(radius / MOST_FEEDBACK, 1.0)
        found = found @ np.linalg.inv(np.eye(outputs) - feedback)
    return np.where(np.isin(np.arange(count), places)[:, None], found, np.nan)


def secant(model: Model, cells: Cells, place: int, age: float = np.inf) -> NDArray:
    """Return the slopes, by row and output, for a step in a column that came `age` rows ago."""
    if model.background is None:
        raise too_old("give gains")
    encoder, series = model.encoder, model.series
    ages = [0] * len(model.schema.names) + [far for *_, far in (series.derived if series else ())]
    moved = (model.owners == place) & (np.array(ages) <= age)
    columns, numbers = np.flatnonzero(moved[encoder.schema.numeric]), cells.dense_numbers()
    x, low, high = numbers[:, columns[:1]], encoder.low[columns[0]], encoder.high[columns[0]]
    usual = model.background.numbers[:, columns[0]]
    distinct = np.unique(usual := usual[~np.isnan(usual)])
    half = high - low
    if len(distinct) > 1:  # A flag or a count must reach its next value.
        half = max(_HALF_STEP * usual.std(), np.diff(distinct).min())
    # Trees are flat beyond the training range, so the step stops at its ends.
    steps, ends = (np.clip(low - x, -half, 0.0), np.clip(high - x, 0.0, half)), []
    for step in steps:
        shifted = numbers.copy()
        shifted[:, columns] += step
        ends.append(_answers(model, replace(cells, numbers=shifted)))
    return (ends[1] - ends[0]) / np.where(steps[1] > steps[0], steps[1] - steps[0], np.nan)


def _answers(model: Model, cells: Cells) -> NDArray:
    """Return the quantities or the probabilities. Of two classes, only the second's."""
    prediction, task = model.predict(cells), model.task
    if task.has_intervals:
        return prediction.values().reshape(len(cells), task.width)
    return prediction.probabilities()[:, int(task.positive_class is not None) :]
