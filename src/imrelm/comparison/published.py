"""The baselines of `imrelm.textbook` by their published names, on the encoder's inputs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.comparison.stopwatch import Stopwatch
from imrelm.data.cells import Batch, Cells
from imrelm.errors import InputError
from imrelm.methods.paper.method import RELM
from imrelm.settings import Settings
from imrelm.sources.source import HeldRows
from imrelm.tasks.task import Task
from imrelm.textbook import ELMClassifier, ELMRegressor
from imrelm.training.progress import Progress
from imrelm.training.survey import survey
from imrelm.validation.splitter import FOLDS, standard_folds


class Published(NamedTuple):
    depth: int
    penalised: bool = False
    any_depth: bool = False  # If so, `depth` is only its default.


PUBLISHED = {
    "elm": Published(1),
    "textbook-relm": Published(1, penalised=True),  # "relm" is this package's own.
    "telm": Published(2),
    "melm": Published(3, any_depth=True),
    "mrelm": Published(3, penalised=True, any_depth=True),
}
USUAL_WIDTH = ELMRegressor.n_hidden
_ALPHAS = np.logspace(-4, 3, 8)  # Each costs a fit, and the error changes little within a decade.


def published_values(
    settings: Settings, train: HeldRows, cells: Cells, size: tuple[int, int, Any], watch: Stopwatch
) -> NDArray:
    """Fit a network of `size`, which is its width, depth and penalty, and predict for `cells`."""
    (width, depth, alpha), seed = size, settings.random_state or 0
    coder = survey(RELM(), Settings(spectra=settings.spectra), train, seed, Progress()).coder
    task, rows = coder.task, coder(train.rows)
    if not rows.x.shape[1]:
        raise InputError("No input column varies within a fold, so there is nothing to compare.")
    kind = ELMRegressor if task.labels is None else ELMClassifier
    network = kind(n_hidden=width, n_layers=depth, random_state=seed)
    y = rows.target if task.labels is None else task.places(train.rows.y)
    if alpha == "auto":
        alpha = _best_alpha(network, rows, y, task.places(train.rows.y), settings)
    with watch:
        network.set_params(alpha=alpha).fit(rows.x, y)
    return _decoded(task, network.predict(coder.encoder(cells)))


def _best_alpha(
    network: Any, rows: Batch, y: NDArray, strata: NDArray, settings: Settings
) -> float:
    """Search a grid on a part of the training rows, so that the baseline is no straw man."""
    folds = min(FOLDS, len(rows) - 1)
    kept, held = standard_folds(strata, folds, 0, settings.ordered, rows.group)[-1]

    def error(alpha: float) -> float:
        found = network.set_params(alpha=alpha).fit(rows.x[kept], y[kept]).predict(rows.x[held])
        return np.mean(found != y[held] if y.ndim == 1 else (found - y[held]) ** 2)

    return float(min(_ALPHAS[::-1], key=error))  # Of equals, the strongest penalty.


def _decoded(task: Task, found: NDArray) -> NDArray:
    """Return to the user's classes or units, without this package's bounds on predictions."""
    if task.labels is not None:
        return task.labels[found]
    return task.output_map()(found) if task.has_intervals else task.predict(found)
