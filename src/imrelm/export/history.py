"""A soft sensor's lag features in an ONNX graph, which takes each row with its history."""

from functools import cache

import numpy as np

from imrelm.errors import InputError, listing
from imrelm.export.graph import Graph, Value
from imrelm.model.model import Model
from imrelm.series.windows import filled, spans


def check_unheld(model: Model) -> None:
    """Refuse held columns, whose gaps a graph would take for missing readings."""
    if model.series and (names := model.series.timing.hold):
        raise InputError(
            f"ONNX cannot take this model, since a graph cannot keep the last value of "
            f"{listing(names)} between calls. Fit with those gaps filled, or predict with imrelm."
        )


def sensor_columns(model: Model) -> list[int]:
    """Return the places of the columns that the graph takes: all but the time."""
    assert model.series
    schema, time = model.schema, model.series.timing.time
    if model.series.targets:
        raise InputError(
            "ONNX cannot take this model, since it uses earlier lab results, and a graph cannot "
            "tell which had arrived. Fit without the lab's delay, or predict with imrelm."
        )
    numbers = [i for i, kind in enumerate(schema.kinds) if kind == "number"]
    ignored = {time, *model.spare, *(schema.names[place] for place in numbers)}
    ignored |= {model.series.timing.group} if model.series.batches else set()
    if others := [name for name in schema.names if name not in ignored]:
        raise InputError(
            f"With lags, ONNX takes only numbers, unlike {listing(others)}. Fit without such "
            "columns, or predict with imrelm."
        )
    return [place for place in numbers if schema.names[place] != time]


def with_windows(graph: Graph, model: Model, history: Value) -> dict[int, Value]:
    """From (rows, steps, columns), oldest step first, give each of the encoder's numbers."""
    assert model.series
    series, taken = model.series, sensor_columns(model)

    @cache
    def means(near: int, far: int) -> Value:
        x = graph.take(history, series.max_lag - np.arange(near, far + 1), axis=1)
        gaps = graph.isnan(x)
        parts = graph.where(gaps, 0.0, x), graph.where(gaps, 0.0, 1.0)
        total, count = (graph.sum(part, axis=1, keepdims=False) for part in parts)
        return total / count

    columns, derived = dict[int, Value](), len(series.schema.names)
    for place, ends in zip(series.schema.numeric, series.windows, strict=True):
        if place in taken:
            own = filled([means(*span)[:, [taken.index(place)]] for span in [(0, 0), *spans(ends)]])
            columns |= zip([place, *range(derived, derived + len(ends))], own, strict=True)
        derived += len(ends)
    return columns
