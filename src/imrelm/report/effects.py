"""What a model's columns do to its predictions: Shapley values, gains and step responses."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.model.gains import MOST_FEEDBACK, gains, measured, secant
from imrelm.model.model import Model

_ROWS = 200  # Enough for a curve or a median. Each costs up to thousands of predictions.
_MOST_COLUMNS = 200  # For gains, times the outputs. More would take minutes, and none stand out.
_SHOWN, _REASONS = 6, 3  # Plots or rows, and columns for each row: what is read at a glance.


def main_effects(model: Model, cells: Cells) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield each main column's title, values, and contributions to the output it moves most."""
    if len(names := model.names) > _MOST_COLUMNS:
        return
    cells = _few(cells)[: 40 * _ROWS // len(names)]
    contributions = model.explain(cells)[1]
    sizes = np.abs(contributions).mean(axis=0)
    for place in np.argsort(-sizes.max(axis=1), kind="stable")[:_SHOWN]:
        if sizes[place, output := sizes[place].argmax()]:
            on = f" on {model.task.outputs[output]}" if sizes.shape[1] > 1 else ""
            yield names[place] + on, _values(model, cells, place), contributions[:, place, output]


def worst_rows(
    model: Model, rows: Rows, places: Callable[[NDArray], list[str]]
) -> Iterator[dict[str, Any]]:
    """Describe the rows with the largest errors, and the columns that contribute most to each."""
    names, task = model.names, model.task
    errors = np.abs(task.encode(rows.y) - task.loss.mean(model.scores(rows.cells)))
    worst = np.argsort(-errors.max(axis=1), kind="stable")[:_SHOWN]
    rows, outputs = rows[worst], errors[worst].argmax(axis=1)
    contributions, (novelty, blamed) = model.explain(rows.cells)[1], model.check(rows.cells)
    actual = rows.y.reshape(len(rows), -1)
    predicted = model.predict(rows.cells).values().reshape(actual.shape)
    where = dict(zip(np.sort(rows.index), places(np.sort(rows.index)), strict=True))
    for i, output in enumerate(outputs):
        own, target = contributions[i, :, output % contributions.shape[2]], output % actual.shape[1]
        yield {
            "row": where[rows.index[i]].removeprefix("row "),
            "output": task.outputs[output] if contributions.shape[2] > 1 else None,
            "actual": actual.item(i, target),
            "predicted": predicted.item(i, target),
            "blamed": names[blamed[i]] if novelty[i] > 1 else "",
            "reasons": [
                (names[place], _values(model, rows.cells, place).tolist()[i], own[place])
                for place in np.argsort(-np.abs(own), kind="stable")[:_REASONS]
            ],
        }


def _values(model: Model, cells: Cells, place: int) -> NDArray:
    """Of a column with windows, return the values of the one that matters most."""
    schema, own = model.encoder.schema, np.flatnonzero(model.owners == place)
    shares = model.series.shares if model.series else None
    place = int(own[0 if shares is None else shares[own].argmax()])
    if schema.kinds[place] == "category":
        return np.array([text or "(empty)" for text in cells.texts[:, schema.textual.index(place)]])
    values = cells.dense_numbers(np.array([schema.numeric.index(place)]))[:, 0]
    return (values * 86400).astype("datetime64[s]") if schema.kinds[place] == "date" else values


def describe_gains(model: Model, cells: Cells) -> list[dict[str, Any]]:
    """Give the median gains and the shares of rows with the other sign, by falling importance."""
    places = measured(model)
    places = places[[model.names[place] not in model.encoder.schema.channels for place in places]]
    if len(places) * model.task.width > _MOST_COLUMNS:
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
