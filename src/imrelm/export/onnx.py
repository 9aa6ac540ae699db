"""A fitted model as one ONNX graph, from the user's columns to the user's labels or units."""

import json
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import numpy as np

from imrelm.data.cells import Cells
from imrelm.data.encoder import Encoder, Levels, Scaled
from imrelm.data.spelling import Kind
from imrelm.errors import InputError, Remedy, listing
from imrelm.estimators.base import BaseELM
from imrelm.estimators.persistence import fitted_model
from imrelm.estimators.sensor import SoftSensor
from imrelm.export.graph import Graph, Value
from imrelm.model.model import Model
from imrelm.model.prediction import Prediction
from imrelm.reading.notation import gap_dates, gap_numbers, gap_texts
from imrelm.series.description import describe_series
from imrelm.series.features import filled
from imrelm.series.timing import Series, spans
from imrelm.storage.atomic import PathLike, replacing

_MAX_BYTES = 2**31 - 2**24  # Protocol buffers end at 2 GiB.


def to_onnx(
    model: BaseELM | SoftSensor,
    path: PathLike,
    *,
    interval: float | None = None,
    check: bool = False,
) -> None:
    """Write a fitted estimator as an ONNX graph, with its scaling, gaps, categories and labels.

    A model of numbers alone takes one matrix, `X`. Any other takes an input of shape (rows, 1) for
    each column that it uses. A soft sensor's `X` is (rows, steps, columns): each row's history,
    oldest first, and itself. The outputs are `prediction` and, for a classifier, `probabilities`.
    It needs the `onnx` extra. Unlike the file that `save` writes, a graph cannot be updated.

    Parameters
    ----------
    model : estimator or SoftSensor
        A fitted model of this package. A pipeline is refused.
    path : str or path-like
        The file to write. One that exists is replaced atomically.
    interval : float, optional
        A coverage between 0 and 1, for a regression. It adds the outputs `low` and `high`.
    check : bool, default=False
        Whether to add the outputs `novelty` and `novelty_column`, as the model's `check` gives.

    Raises
    ------
    ValueError
        If the model reads free text or no column, or its weights exceed ONNX's limit of 2 GiB.

    Examples
    --------
    >>> import onnxruntime
    >>> from sklearn.datasets import load_iris
    >>> from imrelm import RELMClassifier, to_onnx
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RELMClassifier(n_hidden=20, random_state=0).fit(X, y)
    >>> to_onnx(model, "iris.onnx")
    >>> labels, probabilities = onnxruntime.InferenceSession("iris.onnx").run(None, {"X": X})
    >>> bool((labels == model.predict(X)).all())
    True
    """
    write_onnx(fitted_model(model), path, interval, check)


def write_onnx(model: Model, path: PathLike, interval: float | None, check: bool) -> Graph:
    _check_exportable(model)
    graph = Graph(_input_type(model))
    encoded = _inputs(graph, model)
    x = graph.astype(encoded(model.encoder), model.settings.dtype)
    outputs = _predictions(graph, model, x, interval)
    if check:
        detector = model.novelty_detector()
        if not len(detector.observer.owners):
            raise InputError("This model uses only dates, so there is nothing to check.")
        novelty, place = detector(encoded(detector.observer))
        column = graph.take(np.array(model.names)[model.owners], place, axis=0)
        outputs |= {"novelty": (novelty, ()), "novelty_column": (column, ())}
    for name, (value, shape) in outputs.items():
        while name in model.encoder.schema.names:
            name += "_"
        graph.output(name, value, shape)
    if (size := sum(len(constant.raw_data) for constant in graph.constants)) > _MAX_BYTES:
        raise InputError(
            f"The weights take {size / 2**30:.1f} GiB, but an ONNX file holds 2 GiB.",
            Remedy("Fit with a lower n_hidden.", "Fit with a lower --n-hidden."),
        )
    facts: dict[str, Any] = {"columns": model.schema.names, "targets": model.task.names}
    if (series := model.series) and series.looks_back:
        facts["columns"] = [model.names[at] for at in _sensor_columns(series, model.spare)]
        facts["step"] = describe_series(series)["step"]
    if model.task.labels is not None:
        facts["classes"] = model.task.labels.tolist()
    proto = graph.model({name: json.dumps(value) for name, value in facts.items()})
    with replacing(path) as stream:
        stream.write(proto.SerializeToString())
    return graph


def _check_exportable(model: Model) -> None:
    series, why = model.series, None
    if model.encoder.texts:
        why = "it reads free text, and no operator cuts words as it does. Fit without those columns"
    elif series and series.timing.hold:  # It would take their gaps for missing readings.
        held = listing(series.timing.hold)
        why = f"a graph cannot keep the last value of {held} between calls. Fit with gaps filled"
    elif series and series.targets:
        why = "it uses earlier lab results, and a graph cannot tell which had arrived. "
        why += "Fit without the lab's delay"
    if why:
        raise InputError(f"ONNX cannot take this model, since {why}, or predict with imrelm.")
    if not len(model.encoder.owners):
        raise InputError("This model uses none of its columns, so there is nothing to export.")


def _input_type(model: Model) -> str:
    """Return the model's precision, unless that would blur a column in the user's units."""
    scaled = [(p.centre, p.scale) for p in model.encoder.numeric if isinstance(p, Scaled)]
    blurred = any(
        (np.abs(centre) > 1000 * scale).any() or np.abs(np.log10(scale)).max() > 25
        for centre, scale in (*scaled, model.task.scaling)
    )
    return "float64" if blurred or "date" in model.encoder.schema.kinds else model.settings.dtype


def _inputs(graph: Graph, model: Model) -> Callable[[Encoder], Value]:
    """Declare the inputs, and return a function that applies an encoder to them."""
    encoder, schema = model.encoder, model.encoder.schema

    def with_gaps(x: Value, kind: Kind = "number") -> Value:
        for code in (gap_dates if kind == "date" else gap_numbers)(model.gap_marks):
            x = graph.where(graph.equal(x, code), np.nan, x)
        return x

    if (series := model.series) and series.looks_back:
        taken = _sensor_columns(series, model.spare)
        history = graph.input("X", graph.real, [series.max_lag + 1, len(taken)])
        columns = _with_windows(graph, series, taken, with_gaps(history))
    elif set(schema.kinds) == {"number"}:
        matrix = with_gaps(graph.input("X", graph.real, [len(schema.names)]))
        return lambda encoder: graph.concatenate(
            [part(matrix[:, part.columns]) for part in encoder.numeric], axis=1
        )
    elif "" in schema.names and "" not in encoder.unused:
        raise InputError("ONNX cannot take a column without a name. Name it, and fit again.")
    else:
        columns = {
            place: graph.input(name, object if kind == "category" else graph.real, [1])
            for place, (name, kind) in enumerate(zip(schema.names, schema.kinds, strict=True))
            if name not in encoder.unused
        }
        for place in sorted(columns.keys() & schema.numeric):
            columns[place] = with_gaps(columns[place], schema.kinds[place])

    def encoded(encoder: Encoder) -> Value:
        parts = [
            part(graph.concatenate([columns[schema.numeric[i]] for i in part.columns], axis=1))
            for part in encoder.numeric
        ]
        for levels in encoder.levels:
            texts = columns[schema.textual[levels.column]]
            places = _places(graph, texts, levels, gap_texts(model.gap_marks))
            parts.append(graph.astype(levels(places), graph.real))
        return graph.concatenate(parts, axis=1)

    return encoded


def _sensor_columns(series: Series, spare: Collection[str]) -> list[int]:
    """Return the places of the columns that the graph takes: all but the time."""
    schema, time = series.schema, series.timing.time
    numbers = [i for i, kind in enumerate(schema.kinds) if kind == "number"]
    ignored = {time, *spare, *(schema.names[place] for place in numbers)}
    ignored |= {series.timing.group} if series.batches else set()
    if others := [name for name in schema.names if name not in ignored]:
        raise InputError(
            f"With lags, ONNX takes only numbers, unlike {listing(others)}. Fit without such "
            "columns, or predict with imrelm."
        )
    return [place for place in numbers if schema.names[place] != time]


def _with_windows(graph: Graph, series: Series, taken: list[int], rows: Value) -> dict[int, Value]:
    """From (rows, steps, columns), oldest step first, give each of the encoder's numbers."""

    @cache
    def means(near: int, far: int) -> Value:
        x = graph.take(rows, series.max_lag - np.arange(near, far + 1), axis=1)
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


def _places(graph: Graph, texts: Value, levels: Levels, gap_marks: frozenset[str]) -> Value:
    """Look categories up. A graph cannot fold case, so it lists the usual spellings."""
    own = {text for spellings in levels.spellings for text in spellings}  # "Na" may be a level.
    known = [*own, *gap_marks, "0", "1"]
    known += [f"{text}.0" for text in known if text.lstrip("-").isdigit()]
    cases = {case(text) for text in known for case in (str, str.lower, str.upper, str.title)}
    keys = np.array(sorted(cases), dtype=object)
    marks = (not gap_marks.isdisjoint((key.casefold(), key.removesuffix(".0"))) for key in keys)
    gaps = np.array([mark and key not in own for mark, key in zip(marks, keys, strict=True)])
    places = levels.places(np.where(gaps, "", keys)).tolist()
    table = {"keys_strings": keys.tolist(), "values_int64s": places, "default_int64": -1}
    return graph.node("LabelEncoder", texts, dtype=np.int64, domain="ai.onnx.ml", **table)


def _predictions(
    graph: Graph, model: Model, x: Value, interval: float | None
) -> dict[str, tuple[Value, tuple]]:
    """Trace the prediction for encoded rows. Return each output, with its shape for one row."""
    examples = model.predict(Cells.of_gaps(model.encoder.schema, 0)).outputs(interval)
    scores, scales = graph.astype(model.network(x), graph.real), model.calibration.spread
    traced = Prediction(model.task, model.calibration, scores, lambda: scales and scales(x, scores))
    outputs = {}
    for name, value in traced.outputs(interval).items():
        if name == "probabilities":
            value = graph.astype(value, x.dtype)
        elif value.dtype.kind == "f" and not model.task.has_intervals:  # Labels such as 3.0.
            value = graph.astype(value, np.float64)
        outputs[name] = value, examples[name].shape[1:]
    return outputs
