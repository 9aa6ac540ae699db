"""A model's scores on a table, worked out and shown."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.cli.output import note, show, show_table
from imrelm.data.cells import Rows
from imrelm.data.encoding import warn_out_of_range
from imrelm.errors import InputError, counted, warn
from imrelm.linalg.threads import block_rows
from imrelm.model.model import Model
from imrelm.model.prediction import METRIC_NAMES, Tally
from imrelm.report.description import unfamiliar, unfamiliar_line
from imrelm.report.text import table
from imrelm.report.verdict import MOST_OUTLYING, outlying, verdict
from imrelm.series.description import history_line
from imrelm.series.source import SeriesSource
from imrelm.sources.files import FileSource
from imrelm.tasks.scoring import effective_rows, weight_sums
from imrelm.training.progress import ConsoleProgress

_MOST_COLUMNS = 30  # A wider confusion matrix is unreadable, so its commonest errors are listed.
_NO_ROWS = Tally(weight_sums(np.empty(0)))
_Source = FileSource | SeriesSource


def scored(model: Model, source: _Source, learning: bool = False) -> tuple[dict[str, Any], Tally]:
    """Return the scores, and the sums that they come from."""
    size = block_rows(max(len(model.encoder.schema.names), model.task.width))
    with ConsoleProgress().task("Scoring") as watch:
        total = source.reduce(model.tally, size, watch)
    note(*source.notes)
    if total is None:  # An update of a series may have no new row.
        return {"rows": 0}, _NO_ROWS
    if not total["weight"]:
        raise InputError(f"Every row of {source.name} has a weight of 0, so none counts.")
    if not learning or model.warming_up:  # After the warm-up, an update warns of them itself.
        warn_out_of_range(model.encoder, total["strange"])
    for name, count in zip(model.task.names, total.get("out_of_range", ()), strict=False):
        if count and not learning:
            text = f"targets far outside the training range in {name!r} ({count:,} of the rows)."
            warn(text, "outlying target", [name], count)
    result = {"rows": total["rows"]} | model.task.scorer.metrics(total)
    if isinstance(source, SeriesSource) and source.plant.series.looks_back:
        result["short_history"] = int(source.short_history().sum())
        note_short(model, result["short_history"])
    if model.familiar:
        counts = total["rows"], total["blamed"], total["unfamiliar"]
        result["unfamiliar"] = unfamiliar(model, *counts)
    if unknown := result.get("rows_of_unknown_class"):
        text = f"the model lacks the class of {unknown:,} of the rows. They count as wrong."
        warn(text, "unknown class", model.task.names, unknown)
    return result, total


def judged(model: Model, source: _Source, learning: bool = False) -> dict[str, Any]:
    """Return the scores, with a verdict on the rows that the model is not known to have learnt."""
    result, sums = scored(model, source, learning)
    if isinstance(source, SeriesSource) and not (fair := _fair_results(source)).all():
        source = replace(source, results=source.results[fair])
        sums = _sums(model, source)
    found = _verdict(model, sums)
    if found["state"] != "good" and model.task.has_intervals:  # Only then is a pass worth its time.
        tame = _sums(model, source, without_outliers=True)
        if 0 < (count := found["rows"] - tame["rows"]) <= MOST_OUTLYING * found["rows"]:
            found = _verdict(model, tame)
            found["text"] += f" It leaves out {counted(count, 'outlying result')}."
    if 0 < sums["rows"] < result["rows"]:
        found["text"] += " Results that were learnt, or that lack history, do not count."
    return result | {"verdict": found}


def _fair_results(source: SeriesSource) -> NDArray:
    """Mark the new results, less the few whose rows lack history, as at the start of a file."""
    new, short = ~learnt_results(source), source.short_history()
    return new & ~short if 2 * (new & short).sum() < new.sum() else new


def _sums(model: Model, source: _Source, without_outliers: bool = False) -> Tally:
    def tally(rows: Rows) -> Tally:
        rows = rows[~outlying(model, rows.y)] if without_outliers else rows
        return model.predict(rows.cells).tally(rows.y, rows.weight)

    return source.reduce(tally, block_rows(len(model.encoder.schema.names))) or _NO_ROWS


def _verdict(model: Model, sums: Tally) -> dict[str, Any]:
    metrics = model.task.scorer.metrics(sums) if sums["weight"] else {}
    error = 1 - metrics.get("accuracy", 0.0)
    if "rmse" in metrics:
        each = [own["rmse"] for own in metrics["targets"].values()]
        error = math.hypot(*each) / math.sqrt(len(each))
    return verdict(model, error, sums["rows"], effective=effective_rows(sums))


def learnt_results(source: SeriesSource) -> NDArray:
    """Mark the results that were learnt. Without a time column, none can be told."""
    plant = source.plant
    return plant.already_learnt(source.results) & (plant.series.timing.time is not None)


def note_short(model: Model, count: int, more: str = "") -> None:
    if count and model.series:
        needs = history_line(model.series)
        note(f"Too little history for {counted(count, 'row')}: the model reads {needs}.{more}")


def show_scores(result: dict[str, Any], confusion: bool = True) -> None:
    show(f"Rows: {result['rows']:,}")
    if "unfamiliar" in result:
        show(unfamiliar_line(result["unfamiliar"]))
    if "rmse" not in result:
        for key, name in METRIC_NAMES.items():
            if key in result:
                show(f"{name}: {result[key]:.4f}")
    if "positive_class" in result:
        show(f"Positive class: {result['positive_class']}")
    if "targets" in result:
        each = result["targets"]
        header = ["Target", *(METRIC_NAMES[key] for key in next(iter(each.values())))]
        show(table(header, ([name, *scores.values()] for name, scores in each.items())))
    elif confusion:
        _show_confusion([str(label) for label in result["classes"]], result["confusion"])
    if "verdict" in result:
        show("\n" + result["verdict"]["text"])


def _show_confusion(labels: list[str], counts: list[list[int]]) -> None:
    rows = list(zip(labels, counts, strict=True))
    if len(labels) <= _MOST_COLUMNS:
        show_table(["Actual \\ predicted", *labels], ([label, *row] for label, row in rows))
        return
    errors = [
        (actual, predicted, count)
        for actual, row in rows
        for predicted, count in zip(labels, row, strict=True)
        if count and predicted != actual
    ]
    errors.sort(key=lambda error: -error[2])
    show_table(["Actual", "Most often mistaken for", "Rows"], errors[:_MOST_COLUMNS])
