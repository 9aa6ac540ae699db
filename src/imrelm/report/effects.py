"""A table's Shapley values for the report: dependence plots, and the largest errors' causes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.model.model import Model

_ROWS = 200  # Enough to show a curve. Each costs up to thousands of predictions.
_MOST_COLUMNS = 200  # More would take minutes, and none of them would stand out.
_SHOWN, _REASONS = 6, 3  # Plots or rows, and columns for each row: what is read at a glance.


class Effect(NamedTuple):
    column: str
    output: str | None  # Of several, the one that the column moves most.
    values: NDArray
    contributions: NDArray


class Miss(NamedTuple):
    row: int  # Its index.
    output: str | None
    actual: Any
    predicted: Any
    blamed: str | None  # If the row is unfamiliar.
    reasons: list[tuple[str, Any, float]]  # Columns, with their values and contributions.


def main_effects(model: Model, cells: Cells) -> list[Effect]:
    names = model.names
    if len(names) > _MOST_COLUMNS:
        return []
    most = min(_ROWS, 40 * _ROWS // len(names))
    cells = cells[np.random.default_rng(0).permutation(len(cells))[:most]]
    contributions = model.explain(cells)[1]
    sizes = np.abs(contributions).mean(axis=0)
    effects = []
    for place in np.argsort(-sizes.max(axis=1), kind="stable")[:_SHOWN]:
        if sizes[place, output := sizes[place].argmax()]:
            name, values = _output(model, output, sizes.shape[1]), _values(model, cells, place)
            effects.append(Effect(names[place], name, values, contributions[:, place, output]))
    return effects


def worst_rows(model: Model, rows: Rows) -> list[Miss]:
    names, task = model.names, model.task
    errors = np.abs(task.encode(rows.y) - task.loss.mean(model.scores(rows.cells)))
    worst = np.argsort(-errors.max(axis=1), kind="stable")[:_SHOWN]
    rows, outputs = rows[worst], errors[worst].argmax(axis=1)
    contributions, (novelty, blamed) = model.explain(rows.cells)[1], model.check(rows.cells)
    actual = rows.y.reshape(len(rows), -1)
    predicted = model.predict(rows.cells).values().reshape(actual.shape)
    misses = []
    for i, output in enumerate(outputs):
        own, target = contributions[i, :, output % contributions.shape[2]], output % actual.shape[1]
        reasons = [
            (names[place], _values(model, rows.cells, place).tolist()[i], own[place])
            for place in np.argsort(-np.abs(own), kind="stable")[:_REASONS]
        ]
        name = _output(model, output, contributions.shape[2])
        pair = actual.item(i, target), predicted.item(i, target)
        column = names[blamed[i]] if novelty[i] > 1 else None
        misses.append(Miss(int(rows.index[i]), name, *pair, blamed=column, reasons=reasons))
    return misses


def _output(model: Model, place: int, count: int) -> str | None:
    return model.task.outputs[place] if count > 1 else None


def _values(model: Model, cells: Cells, place: int) -> NDArray:
    """Of a column with windows, return the values of the one that matters most."""
    schema, own = model.encoder.schema, np.flatnonzero(model.owners == place)
    shares = model.series.shares if model.series else None
    place = int(own[0 if shares is None else shares[own].argmax()])
    if schema.kinds[place] == "category":
        return np.array([text or "(empty)" for text in cells.texts[:, schema.textual.index(place)]])
    values = cells.dense_numbers(np.array([schema.numeric.index(place)]))[:, 0]
    return (values * 86400).astype("datetime64[s]") if schema.kinds[place] == "date" else values
