"""The results of a comparison, as rows, text, CSV, JSON, LaTeX or a plot."""

import itertools
import math
from dataclasses import asdict, dataclass
from typing import Any

from imrelm.errors import require
from imrelm.report.text import as_csv, as_json, as_latex, as_text, printable, table

_ERROR_NAMES = {
    "accuracy": "Error (%)",
    "rmse": "RMSE",
    "poisson_deviance": "Poisson deviance",
    "gamma_deviance": "Gamma deviance",
}
_CSV = "method", "n_hidden", "n_layers", "depth", "error", "spread", "p_value", "train_seconds"
INCHES = 9, 4.5
_MARKERS = "osD^vP<>X"  # They tell the models apart in print, as the dashes do the peers.
_DASHES = ":", "--", "-."
_MOST_LINEAR = 5  # A larger ratio of errors would flatten the best ones on a linear axis.
_LATEX = r"""\begin{table}
  \centering
  \caption{%s}
  \begin{tabular}{lrrrrr}
    \toprule
%s
    \midrule
%s
    \bottomrule
  \end{tabular}
\end{table}
"""


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `imrelm.compare` returns. Printing it gives a table.

    Attributes
    ----------
    task : str
        "classification", "multilabel" or "regression".
    rows, folds, repeats : int
        The number of rows, of folds, and of times that the rows were split into folds.
    metric : str
        "accuracy", "rmse", "poisson_deviance" or "gamma_deviance".
    results : list of dict
        One for each model, width and depth, in the order asked for, with these keys:

        - `method`, `n_hidden`, `n_layers`: what was asked for. None where it does not apply.
        - `depth`: the mean number of hidden layers kept.
        - `score`, `folds`: the metric's mean, and its value on each split.
        - `error`: 1 − accuracy, or else the score. `spread` is its standard deviation.
        - `p_value`: of the corrected resampled t-test against the best, which has None.
        - `train_seconds`: the median time to train the network alone.
        - `seconds`: the mean time to encode, train, calibrate and predict.
    """

    task: str
    rows: int
    folds: int
    repeats: int
    metric: str
    results: list[dict[str, Any]]

    @property
    def best(self) -> dict[str, Any]:
        """The result with the least mean error."""
        return min(self.results, key=lambda result: result["error"])

    def __repr__(self) -> str:
        header = "Method", "Nodes", "Layers", _ERROR_NAMES[self.metric], "SD", "p", "Train (s)"
        lines = table(header, map(self._cells, self.results), left=1)
        return f"{lines}\n\n" + "\n".join(self._notes)

    def to_csv(self) -> str:
        """Return a line for each result, with unrounded numbers."""
        metric = "error_rate" if self.metric == "accuracy" else self.metric
        lines = ([*(as_text(result[key]) for key in _CSV), metric] for result in self.results)
        return as_csv([[*_CSV, "metric"], *lines])

    def to_json(self) -> str:
        """Return the attributes as one JSON object."""
        return as_json(asdict(self))

    def to_latex(self) -> str:
        """Return a table with its caption, and the best in bold. It needs the booktabs package."""
        header = "Method", "Nodes", "Layers", as_latex(_ERROR_NAMES[self.metric]), "$p$"
        lines = []
        for result in self.results:
            name, nodes, layers, error, spread, p, seconds = map(as_latex, self._cells(result))
            error = rf"{error} $\pm$ {spread}"
            if result is self.best:
                error, p = rf"\textbf{{{error}}}", ""
            lines.append([name, nodes, layers, error, p, seconds])
        head, *body = (rf"    {' & '.join(line)} \\" for line in ([*header, "Train (s)"], *lines))
        return _LATEX % (as_latex(" ".join(self._notes)), head, "\n".join(body))

    def plot(self, figure: Any = None) -> Any:
        """Draw the error against width, and against depth, through each model's best result.

        Parameters
        ----------
        figure : matplotlib.figure.Figure, optional
            An empty figure to draw on. By default, a new one from pyplot.

        Returns
        -------
        matplotlib.figure.Figure
            The figure drawn on.
        """
        if figure is None:
            figure = require("matplotlib.pyplot", extra="plot").figure(figsize=INCHES)
        _draw_sizes(figure, self.results, _ERROR_NAMES[self.metric], self._unit)
        return figure

    @property
    def _unit(self) -> int:
        return 100 if self.metric == "accuracy" else 1

    @property
    def _notes(self) -> list[str]:
        splits = f"{self.repeats} repeats of " * (self.repeats > 1) + f"{self.folds} folds"
        return [
            f"Mean and standard deviation over {splits}, on {self.rows:,} rows.",
            "p is from the corrected resampled t-test against the best (Nadeau and Bengio, 2003).",
            "Train is the median time to train, without encoding or calibration.",
        ]

    def _cells(self, result: dict[str, Any]) -> list[str]:
        depth, p, chosen = result["depth"], result["p_value"], result["n_layers"] == "auto"
        return [
            result["method"],
            str(result["n_hidden"] or ""),
            "" if depth is None else f"{depth:.1f} (auto)" if chosen else f"{depth:g}",
            *map(self._rounded, (result["error"], result["spread"])),
            "best" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
            f"{result['train_seconds']:.4f}",
        ]

    def _rounded(self, error: float) -> str:
        """Give all errors the decimals that show two digits of the best one's deviation."""
        noise = self._unit * (self.best["spread"] or self.best["error"]) or 0.1
        fixed = f"{self._unit * error:.{max(1 - math.floor(math.log10(noise)), 0)}f}"
        return fixed if len(fixed) <= 9 else f"{self._unit * error:.2e}"


def _draw_sizes(figure: Any, results: list[dict], label: str, unit: float) -> None:
    """Draw two slices through each network's best result. Other models are level lines."""
    figure.set_layout_engine("constrained")
    by_width, by_depth = figure.subplots(1, 2, sharey=True)
    names = dict.fromkeys(result["method"] for result in results)
    markers, dashes, legend, drawn = itertools.cycle(_MARKERS), itertools.cycle(_DASHES), [], []
    for at, name in enumerate(names):
        own = [result for result in results if result["method"] == name]
        best, colour = min(own, key=lambda result: result["error"]), f"C{at}"
        if not isinstance(best["n_hidden"], int) or best["depth"] is None:
            level = {"color": colour, "linestyle": next(dashes), "linewidth": 1.2}
            by_width.axhline(unit * best["error"], **level)
            legend.append((by_depth.axhline(unit * best["error"], **level), name))
            drawn.append(best)
            continue
        style = {"color": colour, "marker": next(markers), "capsize": 2, "elinewidth": 0.6}
        wide = [result for result in own if result["n_layers"] == best["n_layers"]]
        deep = [result for result in own if result["n_hidden"] == best["n_hidden"]]
        line = _curve(by_width, wide, "n_hidden", unit, style)
        _curve(by_depth, [r for r in deep if r["n_layers"] != "auto"], "depth", unit, style)
        hollow = style | {"markerfacecolor": "white", "markersize": 8}
        _curve(by_depth, [r for r in deep if r["n_layers"] == "auto"], "depth", unit, hollow)
        legend.append((line, f"{name} ({best['n_hidden']} × {best['n_layers']})"))
        drawn += wide + deep

    if widths := sorted({r["n_hidden"] for r in drawn if isinstance(r["n_hidden"], int)}):
        by_width.set_xscale("log")
        by_width.set_xticks(widths, map(str, widths))
        by_width.set_xticks([], minor=True)
    by_depth.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    errors = [result["error"] for result in drawn]
    if 0 < _MOST_LINEAR * min(errors) < max(errors):
        by_width.set_yscale("log", nonpositive="mask")
    chosen = " (hollow: mean chosen)" * any(result["n_layers"] == "auto" for result in drawn)
    by_width.set(xlabel="Nodes in a layer, at the best depth", ylabel=label)
    by_depth.set(xlabel=f"Hidden layers{chosen}, at the best width")
    lines, texts = zip(*legend, strict=True)
    place = {"loc": "outside lower center", "ncols": min(len(lines), 4), "frameon": False}
    labels = [f" {printable(text)}" for text in texts]  # Matplotlib hides those that start with _.
    for text in figure.legend(lines, labels, **place).get_texts():
        text.set_parse_math(False)


def _curve(ax: Any, results: list[dict], size: str, unit: float, style: dict[str, Any]) -> Any:
    results = sorted(results, key=lambda result: result[size])
    errors, spreads = ([unit * result[key] for result in results] for key in ("error", "spread"))
    return ax.errorbar([result[size] for result in results], errors, spreads, **style)
