"""A fitted model in plain words and numbers, for the command line and the report."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import Cycles, Encoder, Gaps
from imrelm.errors import counted, listing
from imrelm.model.model import Model
from imrelm.model.prediction import METRIC_NAMES, Tally
from imrelm.series.description import describe_series, for_users
from imrelm.series.timing import Series
from imrelm.spectra.treatments import spectrum_of

_CHANNEL = "in the spectrum"


def describe_columns(encoder: Encoder, series: Series | None = None) -> list[dict[str, Any]]:
    """Return each input column's name, its kind, and how it is used."""
    schema, kinds = encoder.schema, list[str](encoder.schema.kinds)
    details: list[list[str]] = [[] for _ in kinds]
    for part in encoder.numeric:
        for column in part.columns if isinstance(part, Gaps | Cycles) else ():
            detail = "has gaps" if isinstance(part, Gaps) else "with calendar cycles"
            details[schema.numeric[column]].append(detail)
    for column in spectrum.columns if (spectrum := spectrum_of(encoder)) else ():
        details[schema.numeric[column]] = [_CHANNEL]
    for levels in encoder.categories:
        gaps = ("",) in levels.spellings
        count = len(levels.spellings) - gaps
        values = f"the {count} commonest values" if levels.capped else counted(count, "value")
        details[schema.textual[levels.column]] = [values, *["has gaps"] * gaps]
    for text in encoder.texts:
        place, gaps = schema.textual[text.column], any(isinstance(p, Gaps) for p in text.parts)
        kinds[place], details[place] = "free text", [str(text), *["has gaps"] * gaps]
    for place, sign in enumerate(() if encoder.directions is None else encoder.directions):
        if sign:
            details[place].append("increasing" if sign > 0 else "decreasing")
    entries = []
    for name, kind, own in zip(schema.names, kinds, details, strict=True):
        own = [f"left out: {encoder.unused[name]}"] if name in encoder.unused else own
        entries.append({"name": name, "kind": kind, "detail": ", ".join(dict.fromkeys(own))})
    return for_users(series, entries) if series else entries


def channels_as_one(columns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Make one entry of a spectrum's hundreds of channels, to show among the other columns."""
    channels = [column for column in columns if column["detail"].startswith(_CHANNEL)]
    if not channels:
        return columns
    ends = f"{channels[0]['name']} to {channels[-1]['name']}"
    whole: dict[str, Any] = {"name": "The spectrum", "kind": "numbers", "detail": ends}
    if "importance" in channels[0]:
        whole["importance"] = sum(channel["importance"] for channel in channels)
    return [whole, *(column for column in columns if not column["detail"].startswith(_CHANNEL))]


def describe(model: Model) -> dict[str, Any]:
    settings, task, series = model.settings, model.task, model.series
    columns, spectrum = describe_columns(model.encoder, series), spectrum_of(model.encoder)
    target, prediction = model.remembered()
    if model.importances is not None:
        for column, importance in zip(columns, model.importances.tolist(), strict=True):
            column["importance"] = importance
    return {
        "method": settings.method,
        "task": task.name,
        "targets": list(task.names),
        "classes": None if task.labels is None else task.labels.tolist(),
        "rows": model.rows,
        "features": sum(column["name"] not in model.encoder.unused for column in columns),
        **(model.network.described() or {"n_hidden": settings.width, "nodes": None}),
        "n_layers": model.n_layers,
        "error": model.history[model.n_layers - 1]["error"],
        "accuracy": None,
        **(task.scorer.left_out(target, prediction) if len(target) else {}),
        "loss": task.loss.name,
        "rated_by": model.rated_by,
        "stopped": model.stopped,
        "forgetting": settings.forgetting,
        "window": settings.window,
        "updatable": model.state is not None,
        "history": list(model.history),
        "columns": columns,
        **({"spectrum": str(spectrum)} if spectrum else {}),
        **({"series": describe_series(series)} if series else {}),
    }


def nodes_in_words(nodes: str) -> str:
    if nodes == "linear":
        return "linear nodes, which amount to ridge regression"
    return "nodes from differences of rows" if nodes == "differences" else f"{nodes} nodes"


def headlines(facts: dict[str, Any]) -> dict[str, str]:
    """Word the main facts of a description."""
    memory = [f"window {facts['window']:,}"] if facts["window"] else []
    memory += [f"forgetting {facts['forgetting']}"] if facts["forgetting"] < 1 else []
    lines = {
        "Task": f"{facts['task']} of {listing(facts['targets'])}",
        "Classes": listing([str(label) for label in facts["classes"] or ()], most=30),
        "Network": "{method}, depth {n_layers}, {n_hidden:,} nodes a layer".format(**facts),
        "First layer": facts["nodes"] and nodes_in_words(facts["nodes"]),
        "Spectrum": facts.get("spectrum"),
        "History needed": facts.get("series", {}).get("history"),
        "Growth ended because": facts["stopped"],
        "Rows learnt": f"{facts['rows']:,}",
        "Updatable": ", ".join(["yes", *memory]) if facts["updatable"] else "no",
    }
    return {name: text for name, text in lines.items() if text}


def unfamiliar(
    model: Model, rows: int, blamed: NDArray, sums: Tally | None = None
) -> dict[str, Any]:
    """Describe the unfamiliar rows, from each column's count of them and from their sums."""
    count, names, metric = int(blamed.sum()), model.names, model.task.scorer.metric
    order = np.argsort(-blamed, kind="stable")[: np.count_nonzero(blamed)]
    columns = {names[place]: int(blamed[place]) for place in order}
    score = {metric: model.task.scorer.metrics(sums)[metric]} if sums and sums["weight"] else {}
    return {"rows": count, "share": count / rows, "columns": columns} | score


def unfamiliar_line(found: dict[str, Any]) -> str:
    line = f"Unfamiliar rows: {found['rows']:,} ({found['share']:.1%})."
    if columns := [f"{name!r} ({count:,})" for name, count in found["columns"].items()]:
        line += f" Most to blame: {', '.join(columns[:5])}."
    for key in METRIC_NAMES.keys() & found.keys():
        line += f" {METRIC_NAMES[key]} on them: {found[key]:.4g}."
    return line
