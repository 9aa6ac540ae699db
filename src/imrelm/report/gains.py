"""Each input's typical gain, for `inspect` and the report, and a soft sensor's step responses."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.model.gains import MOST_FEEDBACK, gains, measured, secant
from imrelm.model.model import Model

_ROWS = 200  # Enough for a median and a share. Each costs two predictions for every column.
_MOST_GAINS = 200  # Columns times outputs. More would be slow, and nobody would read them.


def describe_gains(model: Model, cells: Cells) -> list[dict[str, Any]]:
    """Give the median gains and the shares of rows with the other sign, by falling importance."""
    places = measured(model)
    places = places[[model.names[place] not in model.encoder.schema.channels for place in places]]
    if len(places) * model.task.width > _MOST_GAINS:
        return []
    if model.importances is not None:
        places = places[np.argsort(-model.importances[places], kind="stable")]
    found, entries = gains(model, _few(cells), places), []
    outputs = model.task.outputs[-found.shape[2] :]
    for place in places:
        for output, own in zip(outputs, found[:, place].T, strict=True):
            if len(own := own[~np.isnan(own)]):
                median = float(np.median(own))
                other = float(np.mean(own * (median or own.mean()) < 0))
                entry = {"column": model.names[place], "output": output}
                entries.append(entry | {"gain": median, "other_sign": other})
    return entries


def step_response(model: Model, cells: Cells, column: str, output: str) -> NDArray:
    """Return the median change at each step after a sensor's input rises by one unit.

    Earlier lab results are taken to follow the prediction, at their usual spacing and delay.
    """
    series, k, cells = model.series, model.task.outputs.index(output), _few(cells)
    assert series

    def filling(place: int, ends: tuple[int, ...], ages: NDArray) -> NDArray:
        """A window fills evenly, so lines join the slopes at the windows' ends."""
        slopes = [secant(model, cells, place, age)[:, k - model.task.width] for age in (0, *ends)]
        medians = np.ma.median(np.ma.masked_invalid(slopes), axis=1).filled(0.0)
        return np.interp(ages, [-1, 0, *ends], [0, *medians])

    steps = np.arange(int(1.2 * series.max_lag) + 1)
    place, feedback = model.names.index(column), np.zeros(1)
    if series.targets:
        gaps = np.diff(np.unique(series.of(next(iter(series.groups), None)).learnt))
        spacing = np.median(gaps) / series.step if len(gaps) else 1.0
        steps = np.arange(3 * len(steps))  # The results take a while to settle.
        ages = (steps - series.known_after / series.step) / spacing - 1
        total = filling(len(series.schema.names) + k, series.result_windows, ages)
        feedback = np.diff(total, prepend=0) / max(abs(total[-1]) / MOST_FEEDBACK, 1.0)
    held = filling(place, series.windows[series.schema.numeric.index(place)], steps)
    return scipy.signal.lfilter([1.0], np.append(1.0, -feedback[1:]), held)


def _few(cells: Cells) -> Cells:
    return cells[np.random.default_rng(0).permutation(len(cells))[:_ROWS]]
