"""One self-contained HTML page on how good a model is, and why."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.errors import Finding, InputError, require
from imrelm.model.model import Model
from imrelm.model.prediction import METRIC_NAMES, Prediction
from imrelm.report import plots
from imrelm.report.description import channels_as_one, describe, headlines, unfamiliar_line
from imrelm.report.effects import describe_gains, main_effects, step_response, worst_rows
from imrelm.report.plots import picture
from imrelm.report.replay import mistakes, period_table
from imrelm.report.verdict import claimed_error
from imrelm.series.pool import COVERAGE
from imrelm.spectra.treatments import spectrum_of
from imrelm.tasks.classification import Classification
from imrelm.tasks.regression import Regression
from imrelm.tasks.scoring import Curves
from imrelm.version import __version__
from imrelm.workflow.replaying import Scored
from imrelm.workflow.stepping import Answer, answer_rows

_MOST_TARGETS = 12  # Each adds pictures, which are most of the page's time and size.
_MOST_CURVES = 8  # More on one plot cannot be told apart.
_MOST_RESPONSES = 6  # Two rows of pictures are read at a glance.
_SMALL, _WIDE = (3.1, 2.6), (9, 3.6)  # Inches: three pictures in a row, and one.


@dataclass(frozen=True)
class Trial:
    """The model's scores on a table, and a sample of that table's rows."""

    name: str
    metrics: dict[str, Any]
    sample: Rows
    places: Callable[[NDArray], list[str]]  # Says where the table has the rows of a rising index.
    times: NDArray | None = None  # Of a series: the stamps of the sample's results,
    learnt: NDArray | None = None  # and which of them the model has learnt.


def render_report(
    model: Model, title: str, trial: Trial | None, findings: Sequence[Finding] = ()
) -> str:
    """Return the page. `findings` are those that were raised while the trial's table was scored."""
    description, rows, charts = describe(model), None, {}
    target, prediction = model.remembered()
    if trial:
        rows = trial.sample[model.task.places(trial.sample.y) >= 0]
        target, prediction = model.task.encode(rows.y), model.predict(rows.cells)
    if trial and trial.times is not None and trial.learnt is not None:
        answer = answer_rows(model, trial.sample.cells, COVERAGE)
        charts = _charts(model, trial.times, trial.sample.y, answer, trial.learnt)
    page = {
        "title": title,
        "verdict": trial and trial.metrics.get("verdict"),
        "charts": charts,
        "headlines": headlines(description),
        "model": description,
        "trial": trial,
        "metric_names": METRIC_NAMES,
        "growth": picture(plots.draw_growth, model, size=(6, 3.6)),
        "rows_drawn": len(target),
        "panels": _panels(target, prediction, trial) if len(target) else [],
        "unfamiliar_line": unfamiliar_line,
        "columns": channels_as_one(description["columns"]),
    } | _importances(model, description, trial)
    if model.background is not None:
        page |= _effects(model, rows.cells if rows else model.background)
        page["misses"] = list(worst_rows(model, rows, trial.places)) if trial and rows else []
    if model.screening:
        page["screening"] = picture(plots.draw_screening, model.screening, size=_WIDE)
        page["outlying"] = model.screening.names
    return _render("report.html", page, findings)


def render_replay(
    model: Model, title: str, scored: Scored, figures: dict[str, Any], findings: Sequence[Finding]
) -> str:
    """Return the page of a replay, whose `figures` come from `describe_replay`."""
    header, periods = period_table(figures)
    charts = _charts(model, scored.time, scored.y, scored.answer, scored.learnt)
    page = {"title": title, "charts": charts, "header": header, "periods": periods}
    return _render("replay.html", figures | page, findings)


def _render(name: str, page: dict[str, Any], findings: Sequence[Finding]) -> str:
    jinja2 = require("jinja2", extra="plot")
    loader = jinja2.PackageLoader(__package__, "")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    findings = list(dict.fromkeys(findings))
    return pages.get_template(name).render(page, version=__version__, findings=findings)


def _charts(
    model: Model, times: NDArray, y: NDArray, answer: Answer, learnt: NDArray
) -> dict[str, str]:
    """Return a series' trend and control chart for each target, or its mistakes for classes."""
    assert model.series
    task, claimed, charts = model.task, claimed_error(model), {}
    axis = plots.TimeAxis(model.series, times, learnt)
    if not isinstance(task, Regression):
        wrong = mistakes(task, answer.prediction, y)
        return {"Mistakes": picture(plots.draw_mistakes, axis, wrong, claimed, size=_WIDE)}
    # The claim is one figure, which several targets share as their remembered errors do.
    each = np.sqrt(np.square(model.calibration.outcomes.residual).mean(axis=0)) * task.scale
    sigmas = claimed * each / (np.sqrt(np.square(each).mean()) or 1.0)
    lines = np.reshape([answer.prediction, answer.low, answer.high], (3, *y.shape))
    for i, name in enumerate(task.names[:_MOST_TARGETS]):
        trend = axis, y[:, i], lines[..., i], answer.status == "bad"
        charts[f"Trend of {name}"] = picture(plots.draw_trend, *trend, size=_WIDE)
        control = axis, y[:, i] - lines[0, :, i], sigmas[i]
        charts[f"Control chart of {name}"] = picture(plots.draw_control, *control, size=_WIDE)
    return charts


def _panels(target: NDArray, prediction: Prediction, trial: Trial | None) -> list[dict]:
    """Return the pictures and tables of each target."""
    task = prediction.task
    drawn = range(min(len(task.names), _MOST_TARGETS))
    if isinstance(task, Regression):
        actual = target * task.scale + task.mean
        predicted, ends = prediction.values().reshape(target.shape), {}
        with suppress(InputError):  # Too few rows for this coverage, and so for any more.
            for coverage in 0.5, 0.8, 0.9, 0.95:
                ends[coverage] = np.reshape(prediction.interval(coverage), (2, *target.shape))
        return [
            _quantity_panel(actual[:, i], predicted[:, i], {c: ends[c][..., i] for c in ends})
            for i in drawn
        ]
    chances = prediction.probabilities()
    if isinstance(task, Classification):
        counts = trial.metrics["confusion"] if trial else None
        positive = task.positive if task.width == 2 else None
        return [_class_panel(task.outputs, target.argmax(axis=1), chances, positive, counts)]
    pairs = np.stack([1 - chances, chances], axis=2)
    return [_class_panel(["0", "1"], target[:, i].astype(int), pairs[:, i], 1) for i in drawn]


def _quantity_panel(actual: NDArray, predicted: NDArray, ends: dict[float, NDArray]) -> dict:
    """`ends` has the rows' lower and upper ends for each coverage."""
    band = ends[0.9] - predicted if 0.9 in ends else None
    pictures = {
        "Predicted against actual": picture(plots.draw_agreement, actual, predicted),
        "Residuals": picture(plots.draw_residuals, predicted, actual - predicted, band),
    }

    def summary(coverage: float, rows: NDArray | slice) -> tuple[float, float]:
        low, high = ends[coverage][:, rows]
        return np.mean(high - low), np.mean((low <= actual[rows]) & (actual[rows] <= high))

    intervals = [(coverage, *summary(coverage, slice(None))) for coverage in ends]
    parts = np.array_split(np.argsort(predicted), 5) if 0.9 in ends and len(actual) >= 50 else []
    fifths = [(*predicted[rows[[0, -1]]], *summary(0.9, rows)) for rows in parts]
    return {"pictures": pictures, "intervals": intervals, "fifths": fifths}


def _class_panel(
    labels: list[str], actual: NDArray, chances: NDArray, positive: int | None, counts: Any = None
) -> dict:
    predicted, width = chances.argmax(axis=1), len(labels)
    counts = counts or np.bincount(actual * width + predicted, minlength=width**2)
    curves = Curves.of(actual[:, None] == range(width), chances, np.ones(len(actual)))
    present, sizes = np.unique(actual, return_counts=True)
    rarest = present[np.argsort(sizes)][:_MOST_CURVES] if positive is None else [positive]
    side = float(np.clip(0.3 * width + 0.06 * min(max(map(len, labels)), 24), 4, 9.5))
    counts = np.reshape(counts, (width, width))
    reliability = picture(plots.draw_reliability, chances.max(axis=1), predicted == actual)
    pictures = {
        "Confusion matrix": picture(plots.draw_confusion, labels, counts, size=(side, side)),
        "Reliability: points on the line mean honest probabilities": reliability,
        "Precision against recall": picture(plots.draw_precision, labels, curves, rarest),
    }
    return {"pictures": pictures}


def _effects(model: Model, cells: Cells) -> dict[str, Any]:
    effects = {
        title: picture(plots.draw_effect, *points, size=_SMALL)
        for title, *points in main_effects(model, cells)
    }
    gains, responses = describe_gains(model, cells), {}
    if (series := model.series) and series.max_lag:
        for column, output, gain, _ in map(dict.values, gains[:_MOST_RESPONSES]):
            drawn = step_response(model, cells, column, output), gain, series.duration(1)
            responses[f"{column} on {output}"] = picture(plots.draw_response, *drawn, size=_SMALL)
    return {"effects": effects, "gains": gains, "responses": responses}


def _importances(model: Model, description: dict[str, Any], trial: Trial | None) -> dict[str, str]:
    """Return the pictures of importance that the model has: by delay, column and wavelength."""
    pictures, shares = {}, model.importances
    if delays := description.get("series", {}).get("delays"):
        names = [f"{delay['column']}, {delay['delay']}" for delay in delays]
        pictures["delays"] = _bars(names, delays)
    if shares is None and trial:
        shares = model.shuffling_importance(trial.sample.cells)
    if shares is not None:
        pairs = zip(description["columns"], shares, strict=True)
        columns = channels_as_one([column | {"importance": share} for column, share in pairs])
        pictures["importance"] = _bars([column["name"] for column in columns], columns)
        if spectrum_of(model.encoder):
            drawn = model.encoder, shares[model.owners]
            pictures["spectrum"] = picture(plots.draw_spectrum, *drawn, size=_WIDE)
    return pictures


def _bars(names: list[str], entries: list[dict[str, Any]]) -> str:
    shares = np.array([entry["importance"] for entry in entries])
    size = _WIDE[0], 1 + 0.26 * min(len(names), plots.MOST_BARS)
    return picture(plots.draw_importance, names, shares, size=size)
