"""One self-contained HTML page on how good a model is, and why."""

import base64
import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.errors import InputError, require
from imrelm.model.model import Model
from imrelm.model.prediction import METRIC_NAMES, Prediction
from imrelm.report import plots
from imrelm.report.description import channels_as_one, describe, headlines, unfamiliar_line
from imrelm.report.effects import main_effects, worst_rows
from imrelm.spectra.treatments import spectrum_of
from imrelm.tasks.ranking import Curves
from imrelm.tasks.task import Choice, Quantity
from imrelm.version import __version__

_MOST_TARGETS = 12
_MOST_CURVES = 8


@dataclass(frozen=True)
class Trial:
    """The model's scores on a table, and a sample of that table's rows."""

    name: str
    metrics: dict[str, Any]
    sample: Rows
    places: Callable[[NDArray], list[str]]  # Says where the table has the rows of a rising index.


def render_report(model: Model, title: str, trial: Trial | None) -> str:
    jinja2 = require("jinja2", extra="plot")
    description = describe(model)
    rows = trial.sample[model.task.places(trial.sample.y) >= 0] if trial else None
    target, prediction = (
        model.remembered()
        if rows is None
        else (model.task.encode(rows.y), model.predict(rows.cells))
    )
    ends = _intervals(model, prediction) if len(target) else {}
    drawn = prediction.review(target)[:_MOST_TARGETS] if len(target) else []
    page = {
        "title": title,
        "version": __version__,
        "headlines": headlines(description),
        "model": description,
        "trial": trial,
        "metric_names": METRIC_NAMES,
        "growth": _picture(plots.draw_growth, model, size=(6, 3.6)),
        "rows_drawn": len(target),
        "panels": [
            _panel(each, {coverage: own[i] for coverage, own in ends.items()}, trial)
            for i, each in enumerate(drawn)
        ],
        "unfamiliar_line": unfamiliar_line,
        **_explained(model, rows, trial),
        "columns": channels_as_one(description["columns"]),
        **_importance(model, description["columns"], trial),
        "delays": _delays(description),
    }
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(template).render(page)


def _intervals(model: Model, prediction: Prediction) -> dict[float, NDArray]:
    """Return, for each coverage, the ends by target, side and row."""
    ends = {}
    with suppress(InputError):  # There are classes, or too few rows for this coverage or more.
        for coverage in 0.5, 0.8, 0.9, 0.95:
            both = np.reshape(prediction.interval(coverage), (2, -1, model.task.width))
            ends[coverage] = both.transpose(2, 0, 1)
    return ends


def _panel(target: Quantity | Choice, ends: dict[float, NDArray], trial: Trial | None) -> dict:
    if isinstance(target, Choice):
        counts = trial.metrics.get("confusion") if trial else None
        return {"name": target.name, "pictures": _class_pictures(*target[1:], counts)}
    name, actual, predicted = target
    reach = ends[0.9] - predicted if 0.9 in ends else None
    pictures = {
        "Predicted against actual": _picture(plots.draw_agreement, actual, predicted),
        "Residuals": _picture(plots.draw_residuals, predicted, actual - predicted, reach),
    }

    def summary(coverage: float, rows: NDArray | slice) -> tuple[float, float]:
        low, high = ends[coverage][:, rows]
        return np.mean(high - low), np.mean((low <= actual[rows]) & (actual[rows] <= high))

    intervals = [(coverage, *summary(coverage, slice(None))) for coverage in ends]
    parts = np.array_split(np.argsort(predicted), 5) if 0.9 in ends and len(actual) >= 50 else []
    fifths = [(*predicted[rows[[0, -1]]], *summary(0.9, rows)) for rows in parts]
    return {"name": name, "pictures": pictures, "intervals": intervals, "fifths": fifths}


def _explained(model: Model, rows: Rows | None, trial: Trial | None) -> dict[str, Any]:
    if model.background is None:
        return {}
    effects = main_effects(model, rows.cells if rows else model.background)
    misses = worst_rows(model, rows) if rows else []
    index = sorted(miss.row for miss in misses)
    places = trial.places(np.array(index)) if trial and misses else []
    return {
        "effects": [
            (each, _picture(plots.draw_effect, *each[2:], size=(3.1, 2.6))) for each in effects
        ],
        "misses": misses,
        "places": dict(zip(index, places, strict=True)),
    }


def _class_pictures(
    labels: list[str], actual: NDArray, chances: NDArray, positive: int | None, counts: Any
) -> dict[str, str]:
    predicted = chances.argmax(axis=1)
    if counts is None:
        counts = np.zeros((len(labels), len(labels)), dtype=int)
        np.add.at(counts, (actual, predicted), 1)
    curves = Curves.of(actual[:, None] == range(len(labels)), chances, np.ones(len(actual)))
    present, sizes = np.unique(actual, return_counts=True)
    rarest = present[np.argsort(sizes)][:_MOST_CURVES] if positive is None else [positive]
    side = float(np.clip(0.3 * len(labels) + 0.06 * min(max(map(len, labels)), 24), 4, 9.5))
    return {
        "Confusion matrix": _picture(
            plots.draw_confusion, labels, np.array(counts), size=(side, side)
        ),
        "Reliability: points on the line mean honest probabilities": _picture(
            plots.draw_reliability, chances.max(axis=1), predicted == actual
        ),
        "Precision against recall": _picture(
            plots.draw_precision, {labels[k]: curves[k] for k in rarest}
        ),
    }


def _importance(model: Model, columns: list[dict[str, Any]], trial: Trial | None) -> dict[str, str]:
    shares = model.importances
    if shares is None and trial:
        shares = model.shuffling_importance(trial.sample.cells)
    if shares is None:
        return {}
    pairs = zip(columns, shares, strict=True)
    bars = channels_as_one([column | {"importance": share} for column, share in pairs])
    pictures = {"importance": _bars({bar["name"]: bar["importance"] for bar in bars})}
    if spectrum_of(model.encoder):
        drawn = model.encoder, shares[model.owners]
        pictures["spectrum"] = _picture(plots.draw_spectrum, *drawn, size=(9, 3.6))
    return pictures


def _bars(shares: dict[str, float]) -> str:
    size = 9, 1 + 0.26 * min(len(shares), plots.MOST_BARS)
    return _picture(plots.draw_importance, tuple(shares), np.array([*shares.values()]), size=size)


def _delays(description: dict[str, Any]) -> str | None:
    delays = description.get("series", {}).get("delays", [])[: plots.MOST_BARS]
    shares = {f"{delay['column']}, {delay['delay']}": delay["importance"] for delay in delays}
    return _bars(shares) if shares else None


def _picture(draw: Callable[..., None], *what: Any, size: tuple[float, float] = (4.6, 4)) -> str:
    """Return a drawing as the address of an image, in which nothing can run."""
    matplotlib = require("matplotlib", extra="plot")
    figure = require("matplotlib.figure", extra="plot").Figure(size, layout="constrained")
    draw(figure.subplots(), *what)
    svg = io.BytesIO()
    # The browser sets the text, since it has fonts for every script.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
