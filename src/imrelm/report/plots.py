"""The pictures of a model. Each draws on given axes, and needs no pyplot and no screen.

Marks for single rows are rasterised, so that a long table adds no weight.
"""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.encoder import Encoder
from imrelm.diagnostics.samples import Screening
from imrelm.errors import require
from imrelm.estimators.base import BaseELM
from imrelm.estimators.persistence import fitted_model
from imrelm.model.model import Model
from imrelm.series.timing import Series
from imrelm.spectra.treatments import bands, spectrum_of
from imrelm.tasks.scoring import Curves

Axes = Any

BLUE, ORANGE, GREY = "#2166ac", "#d95f02", "#777777"
# Beyond these counts, labels would overlap or be too small to read.
_MOST_NAMED_CLASSES, _MOST_LEVELS, MOST_BARS = 50, 8, 25
_MOST_POINTS = 1500  # About one to a pixel. More on a trend would only hide each other.
_SMOOTHING = 0.1  # Of the moving average. Less would show a smaller offset, but later.
_CLAIM = {"color": ORANGE, "linestyle": "--", "linewidth": 1}  # A line to compare with.
# The browser sets the text, since it has fonts for every script. A user's $ starts no formula.
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "date.converter": "concise"}


def plot_growth(model: BaseELM, ax: Axes = None) -> Axes:
    """Draw the validation error at each depth tried, and mark the depth that was kept.

    It needs the `plot` extra.

    Parameters
    ----------
    model : estimator
        A fitted model of this package. The errors are those of its `history_`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_diabetes
    >>> from imrelm import IMRELMRegressor, plot_growth
    >>> model = IMRELMRegressor(n_hidden=20, random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> plot_growth(model, Figure().subplots()).get_xlabel()
    'Hidden layers'
    """
    fitted = fitted_model(model)
    if ax is None:
        ax = require("matplotlib.pyplot", extra="plot").subplots()[1]
    draw_growth(ax, fitted)
    return ax


def picture(draw: Callable[..., None], *what: Any, size: tuple[float, float] = (4.6, 4)) -> str:
    """Return a drawing as the address of an image, in which nothing can run."""
    style, svg = require("matplotlib.style", extra="plot"), io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = require("matplotlib.figure", extra="plot").Figure(size, layout="constrained")
        draw(figure.subplots(), *what)
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def draw_growth(ax: Axes, model: Model) -> None:
    depths, errors = ([record[key] for record in model.history] for key in ("layer", "error"))
    ax.plot(depths, errors, "o-", color=BLUE, label="tried")
    kept = model.n_layers
    ring = {"markersize": 14, "markerfacecolor": "none", "markeredgewidth": 2}
    ax.plot([kept], [errors[kept - 1]], "o", color=ORANGE, label=f"kept: {kept}", **ring)
    error = f"{model.rated_by.capitalize()} {model.task.scorer.error_name}"
    ax.set(xlabel="Hidden layers", ylabel=error)
    ax.set_xticks(depths[:: 1 + len(depths) // 20])
    ax.margins(0.08)
    ax.legend(frameon=False, markerscale=0.7)


def draw_agreement(ax: Axes, actual: NDArray, predicted: NDArray) -> None:
    _scatter(ax, actual, predicted)
    ax.axline((actual[0], actual[0]), slope=1, color=GREY, linewidth=1)
    ax.set(xlabel="Actual", ylabel="Predicted")


def draw_residuals(ax: Axes, predicted: NDArray, residual: NDArray, band: NDArray | None) -> None:
    _scatter(ax, predicted, residual)
    ax.axhline(0, color=GREY, linewidth=1)
    if band is not None:  # Each row has its own ends, so draw their means among neighbours.
        bins = np.array_split(np.argsort(predicted), min(len(residual) // 5 + 2, 30, len(residual)))
        x, low, high = np.array([np.vstack([predicted, band])[:, rows].mean(1) for rows in bins]).T
        x[0], x[-1] = predicted.min(), predicted.max()
        ax.fill_between(x, low, high, color=ORANGE, alpha=0.2, linewidth=0, label="90% interval")
        ax.legend(frameon=False)
    ax.set(xlabel="Predicted", ylabel="Actual − predicted")


def draw_effect(ax: Axes, values: NDArray, contributions: NDArray) -> None:
    if values.dtype.kind == "U":
        levels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        means = np.bincount(places, contributions) / counts
        ax.bar(range(len(common)), means[common], color=BLUE)
        ax.set_xticks(range(len(common)), _short(levels[common], 12), rotation=45, ha="right")
    else:
        _scatter(ax, values, contributions)
        ax.tick_params("x", labelrotation=45 * (values.dtype.kind == "M"))
    ax.axhline(0, color=GREY, linewidth=1)
    ax.set(ylabel="Contribution")


def draw_response(ax: Axes, response: NDArray, gain: float, step: str) -> None:
    ax.plot(np.arange(-1, len(response)), [0, *response], color=BLUE)
    ax.axhline(gain, **_CLAIM)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.set(xlabel=f"Steps of {step}", ylabel="Change for one unit", xmargin=0)


def draw_confusion(ax: Axes, labels: list[str], counts: NDArray) -> None:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)  # The root shows rare slips too.
    ax.set(xlabel="Predicted", ylabel="Actual")
    if len(labels) > _MOST_NAMED_CLASSES:
        return
    names, size = _short(labels, 24), min(10, 220 / len(labels))
    slanted = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 3 else {}
    ax.set_xticks(range(len(names)), names, **slanted)
    ax.set_yticks(range(len(names)), names)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.35 else "black"
        ax.text(column, row, counts[row, column], ha="center", va="center", c=colour, size=size)


def draw_reliability(ax: Axes, confidence: NDArray, right: NDArray) -> None:
    """Draw a reliability diagram: observed against predicted probability, in equal bins."""
    bins = np.array_split(np.argsort(confidence), int(np.clip(len(right) // 25, 1, 10)))
    stated, observed = ([values[rows].mean() for rows in bins] for values in (confidence, right))
    ax.axline((1, 1), slope=1, color=GREY, linewidth=1)
    ax.plot(stated, observed, "o-", color=BLUE)
    limits = (max(min(*stated, *observed) - 0.1, 0), 1.02)
    ax.set(xlabel="Probability of the predicted class", ylabel="Share right")
    ax.set(xlim=limits, ylim=limits)


def draw_precision(ax: Axes, labels: list[str], curves: Curves, classes: Sequence[int]) -> None:
    """Draw some classes' curves, each above a dotted line at its base rate."""
    lines = []
    for curve in (curves[k] for k in classes):
        precision, recall = curve.precision_recall()
        lines += ax.step(np.append(0, recall), np.append(precision[0], precision))
        ax.axhline(curve.metrics()["base_rate"], color=lines[-1].get_color(), linestyle=":")
    ax.legend(lines, _short([labels[k] for k in classes], 24), frameon=False)
    ax.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))


def draw_importance(ax: Axes, names: Sequence[str], importances: NDArray) -> None:
    top = np.argsort(-importances, kind="stable")[:MOST_BARS][::-1]
    ax.barh(range(len(top)), 100 * importances[top], color=BLUE)
    ax.set_yticks(range(len(top)), np.array(_short(names, 44))[top])
    ax.set(xlabel="Share (%)", ylim=(-0.6, len(top) - 0.4))


def draw_spectrum(ax: Axes, encoder: Encoder, importances: NDArray) -> None:
    """Draw the channels' importance over wavelength, in front of the usual spectrum."""
    spectrum = spectrum_of(encoder)
    assert spectrum
    shares = spectrum.smoothed_importances(importances[encoder.schema.numeric])
    breaks = np.flatnonzero(np.diff(bands(spectrum.wavelengths))) + 1
    x, shares, usual = np.insert([spectrum.wavelengths, shares, spectrum.usual], breaks, np.nan, 1)
    ax.fill_between(x, 100 * shares, color=BLUE, alpha=0.8, linewidth=0)
    ax.set(xlabel="Wavelength, or channel", ylabel="Share (%)", ylim=(0, None), xmargin=0)
    behind = ax.twinx()
    behind.plot(x, usual, color=GREY, linewidth=1)
    behind.set(ylabel="Median spectrum", xmargin=0)


def draw_screening(ax: Axes, found: Screening) -> None:
    """Draw an influence plot, and name the samples beyond its limits. Unknown residuals are 0."""
    x, y = found.distance, np.nan_to_num(found.residual)
    _scatter(ax, x, y)
    ax.plot([0, 1, 1, 0], [1, 1, -1, -1], color=GREY, linewidth=1, linestyle="--")
    ax.scatter(x[found.named], y[found.named], s=20, color=ORANGE)
    for at, name in zip(found.named, _short(found.names, 24), strict=True):
        ax.annotate(name, (x[at], y[at]), (4, 4), textcoords="offset points")
    ax.set(xlabel="Spectrum's distance, over its limit", ylabel="Left-out residual, over its limit")
    ax.margins(0.15)


@dataclass(frozen=True)
class TimeAxis:
    """The times of a series' results, which its charts share."""

    series: Series
    times: NDArray
    learnt: NDArray  # Marks those that the model had learnt.

    @property
    def x(self) -> NDArray:
        return self.times.astype(np.int64).astype("M8[ms]") if self.series.dated else self.times

    def finish(self, ax: Axes, label: str) -> None:
        """Shade the learnt results, and add the axes' labels and the legend."""
        if self.learnt.any():
            ends = self.x[self.learnt][[0, -1]]
            ax.axvspan(*ends, color=GREY, alpha=0.15, linewidth=0, label="already learnt")
        if not self.series.dated:
            ax.set(xlabel="Time" if self.series.timing.time else "Row")
        ax.set(ylabel=label, xmargin=0.01)
        above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 5, "borderpad": 0}
        ax.legend(frameon=False, fontsize="small", columnspacing=1, **above)


def draw_trend(ax: Axes, axis: TimeAxis, y: NDArray, answers: NDArray, bad: NDArray) -> None:
    """Draw the results, with the prediction and the interval's two ends for the row of each."""
    every = -(-len(y) // _MOST_POINTS)
    drawn = np.arange(0, len(y), every)
    stops = np.flatnonzero(np.diff(axis.times[drawn]) > every * axis.series.result_hole) + 1
    x = np.insert(axis.x[drawn], stops, axis.x[drawn][stops])  # No line spans a stop.
    lines = np.insert(answers[:, drawn], stops, np.nan, axis=1)
    shared = {"color": BLUE, "rasterized": True}
    ax.fill_between(x, *lines[1:], alpha=0.2, linewidth=0, label="90% interval", **shared)
    ax.plot(x, lines[0], linewidth=0.8, label="prediction", **shared)
    label = "result" if every == 1 else f"one result in {every:,}"
    _scatter(ax, axis.x[drawn], y[drawn], "black", label)
    if len(drawn := drawn[bad[drawn]]):
        _scatter(ax, axis.x[drawn], answers[0, drawn], ORANGE, "bad row")
    axis.finish(ax, "Value")


def draw_control(ax: Axes, axis: TimeAxis, residual: NDArray, sigma: float) -> None:
    """Draw a Shewhart chart of single residuals, and their exponentially weighted mean."""
    beyond = np.abs(residual) > 3 * sigma
    _scatter(ax, axis.x[~beyond], residual[~beyond], GREY, "residual")
    if count := beyond.sum():
        _scatter(ax, axis.x[beyond], residual[beyond], ORANGE, f"{count:,} beyond the limits")
    mean = scipy.signal.lfilter([_SMOOTHING], [1, _SMOOTHING - 1], residual)
    ax.plot(axis.x, mean, color=BLUE, linewidth=1, label="moving mean", rasterized=True)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.axhline(3 * sigma, label="±3 × claimed RMSE", **_CLAIM)
    ax.axhline(-3 * sigma, **_CLAIM)
    axis.finish(ax, "Result − prediction")


def draw_mistakes(ax: Axes, axis: TimeAxis, wrong: NDArray, claimed: float | None) -> None:
    """Draw the error rate in stretches of about 25 results or more, as a p-chart does."""
    parts = np.array_split(np.arange(len(wrong)), np.clip(len(wrong) // 25, 1, 100))
    x, rates = axis.x[[part[len(part) // 2] for part in parts]], [wrong[p].mean() for p in parts]
    ax.plot(x, 100 * np.array(rates), "o-", color=BLUE, label="error rate")
    if claimed is not None:
        ax.axhline(100 * claimed, label="claimed", **_CLAIM)
    axis.finish(ax, "Wrong (%)")


def _scatter(ax: Axes, x: NDArray, y: NDArray, colour: str = BLUE, label: str = "") -> None:
    alpha = np.clip(300 / max(len(x), 1), 0.2, 0.7)
    ax.scatter(x, y, s=10, color=colour, alpha=alpha, label=label, linewidths=0, rasterized=True)


def _short(texts: Iterable[str], most: int) -> list[str]:
    """Shorten names, but keep them apart: first cut what they all share, and then the middle."""
    names = ["".join(filter(str.isprintable, " ".join(text.split()))) for text in texts]
    for _ in "start", "end":
        differs = (len(set(letters)) > 1 for letters in zip(*names, strict=False))
        shared = [*differs, True].index(True) - 8
        if len(names) > 1 and shared > 1 and max(map(len, names)) > most:
            names = [f"…{name[shared:]}" for name in names]
        names = [name[::-1] for name in names]
    half = most // 2
    names = [name if len(name) <= most else f"{name[:half]}…{name[-half:]}" for name in names]
    if len(set(names)) < len(names):
        return [f"{name} #{place}" for place, name in enumerate(names, start=1)]
    return names
