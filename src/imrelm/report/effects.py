"""What a model's columns do to its predictions, by their Shapley values."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.model.model import Model

_EXPLAINED_ROWS = 200  # Enough to show a curve. Each costs up to thousands of predictions.
_MOST_COLUMNS = 200  # More would take minutes, and none of them would stand out.
_SHOWN, _REASONS = 6, 3  # Plots or rows, and columns for each row: what is read at a glance.


def main_effects(model: Model, cells: Cells) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield each main column's title, values, and contributions to the output it moves most."""
    if len(names := model.names) > _MOST_COLUMNS:
        return
    most = min(_EXPLAINED_ROWS, 40 * _EXPLAINED_ROWS // len(names))
    cells = cells[np.random.default_rng(0).permutation(len(cells))[:most]]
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
