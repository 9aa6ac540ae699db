"""One self-contained HTML page on how good a model is, and why."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm import __version__
from imrelm.errors import InputError, require
from imrelm.export import plots
from imrelm.model.description import describe, headlines
from imrelm.model.evaluation import METRIC_NAMES
from imrelm.model.importance import shuffling_importance
from imrelm.model.model import Model
from imrelm.model.targets import Classes, Values
from imrelm.tables.cells import Rows

_MOST_TARGETS = 12
_COVERAGES = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class Trial:
    """The model's scores on a table, and a sample of that table's rows."""

    name: str
    metrics: dict[str, Any]
    sample: Rows


def render_report(model: Model, title: str, trial: Trial | None) -> str:
    jinja2 = require("jinja2", extra="plot")
    description = describe(model)
    target, scores = _outcomes(model, trial)
    page = {
        "title": title,
        "version": __version__,
        "headlines": headlines(description),
        "model": description,
        "trial": trial,
        "metric_names": METRIC_NAMES,
        "growth": _picture(plots.draw_growth, model, size=(6, 3.6)),
        "rows_drawn": len(target),
        "panels": list(_panels(model, trial, target, scores)) if len(target) else [],
        "importance": _importance(model, trial),
    }
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(template).render(page)


def _outcomes(model: Model, trial: Trial | None) -> tuple[NDArray, NDArray]:
    """Return encoded targets and their scores: the trial's, or those that the model remembers."""
    targets, outcomes = model.targets, model.calibration.outcomes
    if trial:
        rows = trial.sample
        rows = rows[targets.places(rows.y) >= 0] if isinstance(targets, Classes) else rows
        return targets.encode(rows.y), model.scores(rows.cells)
    if outcomes.target is None:
        return outcomes.residual[:0], outcomes.residual[:0]
    return outcomes.target, outcomes.target - outcomes.residual


def _panels(model: Model, trial: Trial | None, target: NDArray, scores: NDArray) -> Iterator[dict]:
    targets = model.targets
    if isinstance(targets, Values):
        yield from _value_panels(model, targets, target, scores, rated=trial is not None)
        return
    chances = model.probabilities(scores)
    if isinstance(targets, Classes):
        labels = [str(label) for label in targets.classes.tolist()]
        counts = np.array(trial.metrics["confusion"]) if trial else None
        yield {"pictures": _class_pictures(labels, target.argmax(axis=1), chances, counts)}
        return
    for i, name in enumerate(targets.names[:_MOST_TARGETS]):
        both = np.column_stack([1 - chances[:, i], chances[:, i]])
        pictures = _class_pictures(["0", "1"], target[:, i].astype(int), both, None)
        yield {"name": name, "pictures": pictures}


def _class_pictures(
    labels: list[str], actual: NDArray, chances: NDArray, counts: NDArray | None
) -> dict[str, str]:
    predicted = chances.argmax(axis=1)
    if counts is None:
        counts = np.zeros((len(labels), len(labels)), dtype=int)
        np.add.at(counts, (actual, predicted), 1)
    side = float(np.clip(0.3 * len(labels) + 0.06 * min(max(map(len, labels)), 24), 4, 9.5))
    return {
        "Confusion matrix": _picture(plots.draw_confusion, labels, counts, size=(side, side)),
        "Reliability: points on the line mean honest probabilities": _picture(
            plots.draw_reliability, chances.max(axis=1), predicted == actual
        ),
    }


def _value_panels(
    model: Model, targets: Values, target: NDArray, scores: NDArray, rated: bool
) -> Iterator[dict]:
    actual, predicted = target * targets.scale + targets.mean, targets.decode(scores)
    residual, widths = actual - predicted, {}
    for coverage in _COVERAGES:
        try:
            widths[coverage] = model.half_width(coverage)
        except InputError:  # Too few rows for this coverage, and so for any greater one.
            break
    for i, name in enumerate(targets.names[:_MOST_TARGETS]):
        half = widths[0.9][i] if 0.9 in widths else None
        pictures = {
            "Predicted against actual": _picture(
                plots.draw_agreement, actual[:, i], predicted[:, i]
            ),
            "Residuals": _picture(plots.draw_residuals, predicted[:, i], residual[:, i], half),
        }
        # The remembered errors set the intervals, so they cannot also test them.
        intervals = [
            (coverage, width[i], np.mean(np.abs(residual[:, i]) <= width[i]) if rated else None)
            for coverage, width in widths.items()
        ]
        yield {"name": name, "pictures": pictures, "intervals": intervals}


def _importance(model: Model, trial: Trial | None) -> str | None:
    shares = model.importances
    if shares is None and trial:
        shares = shuffling_importance(model, trial.sample.cells)
    if shares is None:
        return None
    height = 1 + 0.26 * min(len(shares), plots.MOST_BARS)
    return _picture(plots.draw_importance, model.encoder.schema.names, shares, size=(9, height))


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
