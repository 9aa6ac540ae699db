"""The results of a comparison, as rows, text, CSV, JSON, LaTeX or a plot."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from imrelm.comparison.plot import INCHES, draw_sizes
from imrelm.errors import require
from imrelm.report.text import as_csv, as_json, as_latex, as_text, table

_ERROR_NAMES = {
    "accuracy": "Error (%)",
    "rmse": "RMSE",
    "poisson_deviance": "Poisson deviance",
    "gamma_deviance": "Gamma deviance",
}
_CSV = "method", "n_hidden", "n_layers", "depth", "error", "spread", "p_value", "train_seconds"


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
        header = ["Method", "Nodes", "Layers", _ERROR_NAMES[self.metric], "$p$", "Train (s)"]
        header[3], lines = as_latex(header[3]), []
        for result in self.results:
            name, nodes, layers, error, spread, p, seconds = map(as_latex, self._cells(result))
            error = rf"{error} $\pm$ {spread}"
            if result is self.best:
                error, p = rf"\textbf{{{error}}}", ""
            lines.append([name, nodes, layers, error, p, seconds])
        head, *body = (rf"    {' & '.join(line)} \\" for line in (header, *lines))
        return "\n".join(
            [
                r"\begin{table}",
                r"  \centering",
                rf"  \caption{{{as_latex(' '.join(self._notes))}}}",
                r"  \begin{tabular}{lrrrrr}",
                r"    \toprule",
                head,
                r"    \midrule",
                *body,
                r"    \bottomrule",
                r"  \end{tabular}",
                r"\end{table}",
                "",
            ]
        )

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
        draw_sizes(figure, self.results, _ERROR_NAMES[self.metric], self._unit)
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
            *map(self._rounding(), (result["error"], result["spread"])),
            "best" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
            f"{result['train_seconds']:.4f}",
        ]

    def _rounding(self) -> Callable[[float], str]:
        """Give all errors the decimals that show two digits of the best one's deviation."""
        unit, best = self._unit, self.best
        noise = unit * (best["spread"] or best["error"]) or 0.1
        decimals = max(1 - math.floor(math.log10(noise)), 0)

        def rounded(value: float) -> str:
            fixed = f"{unit * value:.{decimals}f}"
            return fixed if len(fixed) <= 9 else f"{unit * value:.2e}"

        return rounded
