"""The pictures of a series over time. Marks are rasterised, so a long series adds no weight."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.errors import require
from imrelm.report.plots import BLUE, GREY, ORANGE, Axes
from imrelm.series.timing import Series

_MOST_POINTS = 1500  # About one to a pixel. More on a trend would only hide each other.
_SMOOTHING = 0.1  # Of the moving average. Less would show a smaller offset, but later.


@dataclass(frozen=True)
class TimeAxis:
    series: Series
    times: NDArray  # Of the results.
    learnt: NDArray  # Marks those that the model had learnt.

    @property
    def x(self) -> NDArray:
        return self.times.astype(np.int64).astype("M8[ms]") if self.series.dated else self.times

    def finish(self, ax: Axes, label: str) -> None:
        """Shade the learnt results, and add the axes' labels and the legend."""
        if self.learnt.any():
            ends = self.x[self.learnt][[0, -1]]
            ax.axvspan(*ends, color=GREY, alpha=0.15, linewidth=0, label="already learnt")
        if self.series.dated:
            dates = require("matplotlib.dates", extra="plot")
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        else:
            ax.set(xlabel="Time" if self.series.timing.time else "Row")
        ax.set(ylabel=label, xmargin=0.01)
        above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 5, "borderpad": 0}
        ax.legend(frameon=False, fontsize="small", columnspacing=1, **above)


def draw_trend(
    ax: Axes,
    axis: TimeAxis,
    y: NDArray,
    prediction: NDArray,
    low: NDArray,
    high: NDArray,
    bad: NDArray,
) -> None:
    """Draw the results, with the prediction and the interval for the row of each."""
    every = -(-len(y) // _MOST_POINTS)
    drawn = np.arange(0, len(y), every)
    stops = np.flatnonzero(np.diff(axis.times[drawn]) > every * axis.series.result_hole) + 1
    x = np.insert(axis.x[drawn], stops, axis.x[drawn][stops])  # No line spans a stop.
    lines = np.insert(np.array([prediction, low, high])[:, drawn], stops, np.nan, axis=1)
    shared = {"color": BLUE, "rasterized": True}
    ax.fill_between(x, *lines[1:], alpha=0.2, linewidth=0, label="90% interval", **shared)
    ax.plot(x, lines[0], linewidth=0.8, label="prediction", **shared)
    label = "result" if every == 1 else f"one result in {every:,}"
    _dots(ax, axis.x[drawn], y[drawn], "black", label)
    if len(drawn := drawn[bad[drawn]]):
        _dots(ax, axis.x[drawn], prediction[drawn], ORANGE, "bad row")
    axis.finish(ax, "Value")


def draw_control(ax: Axes, axis: TimeAxis, residual: NDArray, sigma: float) -> None:
    """Draw a Shewhart chart of single residuals, and their exponentially weighted mean."""
    beyond = np.abs(residual) > 3 * sigma
    _dots(ax, axis.x[~beyond], residual[~beyond], GREY, "residual")
    if beyond.any():
        _dots(ax, axis.x[beyond], residual[beyond], ORANGE, f"{beyond.sum():,} beyond the limits")
    mean = scipy.signal.lfilter([_SMOOTHING], [1, _SMOOTHING - 1], residual)
    ax.plot(axis.x, mean, color=BLUE, linewidth=1, label="moving mean", rasterized=True)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.axhline(3 * sigma, color=ORANGE, linestyle="--", linewidth=1, label="±3 × claimed RMSE")
    ax.axhline(-3 * sigma, color=ORANGE, linestyle="--", linewidth=1)
    axis.finish(ax, "Result − prediction")


def draw_mistakes(ax: Axes, axis: TimeAxis, wrong: NDArray, claimed: float | None) -> None:
    """Draw the error rate in stretches of about 25 results or more, as a p-chart does."""
    parts = np.array_split(np.arange(len(wrong)), np.clip(len(wrong) // 25, 1, 100))
    x, rates = axis.x[[part[len(part) // 2] for part in parts]], [wrong[p].mean() for p in parts]
    ax.plot(x, 100 * np.array(rates), "o-", color=BLUE, label="error rate")
    if claimed is not None:
        ax.axhline(100 * claimed, color=ORANGE, linestyle="--", linewidth=1, label="claimed")
    axis.finish(ax, "Wrong (%)")


def _dots(ax: Axes, x: NDArray, y: NDArray, colour: str, label: str) -> None:
    size = np.clip(60 / np.sqrt(len(x) + 1), 1.5, 4)
    ax.plot(x, y, "o", color=colour, markersize=size, mew=0, label=label, rasterized=True)
