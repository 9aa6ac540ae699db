"""A soft sensor's windows in a graph, which takes each row with the rows before it."""

import numpy as np

from imrelm.errors import InputError, listing
from imrelm.export.graph import Graph, Value
from imrelm.model.model import Model
from imrelm.series.windows import filled, spans


def sensor_columns(model: Model) -> list[int]:
    """Return the places of the columns that the graph takes: all but the time."""
    assert model.series
    schema, time = model.schema, model.series.timing.time
    if model.series.targets:
        raise InputError(
            "ONNX cannot take this model, since it uses earlier lab results, and a graph cannot "
            "tell which had arrived. Fit without the lab's delay, or predict with imrelm."
        )
    columns = zip(schema.names, schema.kinds, strict=True)
    if others := [
        name for name, kind in columns if kind != "number" and name not in (time, *model.spare)
    ]:
        raise InputError(
            f"With lags, ONNX takes only numbers, unlike {listing(others)}. Fit without such "
            "columns, or predict with imrelm."
        )
    return [
        place
        for place in schema.numeric
        if schema.kinds[place] == "number" and schema.names[place] != time
    ]


def with_windows(graph: Graph, model: Model, history: Value) -> dict[int, Value]:
    """From (rows, steps, columns), oldest step first, give each of the encoder's numbers."""
    assert model.series
    series, taken = model.series, sensor_columns(model)
    means: dict[tuple[int, int], Value] = {}

    def mean(near: int, far: int, column: int) -> Value:
        if (near, far) not in means:
            x = graph.take(history, series.reach - np.arange(near, far + 1), axis=1)
            gaps = graph.isnan(x)
            parts = graph.where(gaps, 0.0, x), graph.where(gaps, 0.0, 1.0)
            total, count = (graph.sum(part, axis=1, keepdims=False) for part in parts)
            means[near, far] = total / count
        return means[near, far][:, [column]]

    columns, derived = dict[int, Value](), len(series.schema.names)
    for place, ends in zip(series.schema.numeric, series.windows, strict=True):
        if place in taken:
            own = filled([mean(*span, taken.index(place)) for span in [(0, 0), *spans(ends)]])
            columns |= zip([place, *range(derived, derived + len(ends))], own, strict=True)
        derived += len(ends)
    return columns
