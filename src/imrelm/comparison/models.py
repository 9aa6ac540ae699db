"""The models that a comparison can hold, and how each is fitted to one split."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from imrelm.comparison.peers import LAST_RESULT, PEERS, last_result, peer_prediction
from imrelm.comparison.published import PUBLISHED, USUAL_WIDTH, Published, published_values
from imrelm.comparison.stopwatch import Stopwatch
from imrelm.data.cells import Rows
from imrelm.errors import InputError, Remedy, listing
from imrelm.estimators.base import BaseELM
from imrelm.methods import METHODS, settings_for
from imrelm.model.prediction import Prediction
from imrelm.settings import Settings, plain
from imrelm.sources.source import HeldRows
from imrelm.training.progress import Progress
from imrelm.workflow.assembly import Purpose, fit_rows


@dataclass(frozen=True)
class Trial:
    """One split of the rows, with the seed and the loss that its models share."""

    settings: Settings
    train: HeldRows
    test: Rows
    places: tuple[NDArray, NDArray]  # Of the training and the test rows, among all.
    gap: int | None  # For a series, the rows to leave out before each forward fold.


@dataclass(frozen=True)
class Outcome:
    """What a model made of one trial."""

    values: NDArray  # Its predictions for the test rows.
    train_seconds: float
    depth: int | None = None
    prediction: Prediction | None = None  # With probabilities, if it has calibrated ones.


@dataclass(frozen=True)
class Entry:
    """A model at one width and depth, which is one row of the table."""

    name: str
    n_hidden: int | str | None = None
    n_layers: int | str | None = None
    run: Callable[[Trial], Outcome] = field(kw_only=True, compare=False)


@dataclass(frozen=True)
class Grid:
    """What the user asks of the networks. No widths or no depths leave each its default."""

    widths: Sequence[int] = ()
    depths: Sequence[int | str] = ()
    alpha: float | str = "auto"

    @classmethod
    def of(cls, n_hidden: Any, n_layers: Any, alpha: Any) -> "Grid":
        grid = cls(_listed(n_hidden), _listed(n_layers), plain(alpha))
        Settings(alpha=grid.alpha)
        for depth in grid.depths:
            Settings(n_layers=depth)
        for width in grid.widths:
            if isinstance(width, bool) or not isinstance(width, int) or width < 1:
                raise InputError(f"A width must be a whole number of at least 1, not {width!r}.")
        return grid


def _listed(values: Any) -> list:
    several = isinstance(values := plain(values), Iterable) and not isinstance(values, str)
    return [] if values is None else list(map(plain, values)) if several else [values]


def entries_named(name: str, grid: Grid, last: NDArray | None = None) -> list[Entry]:
    """Return a model at each width and depth that it can take. `last` is a series' last results."""
    names = [*PUBLISHED, *METHODS, *PEERS, *[LAST_RESULT] * (last is not None)]
    match {known.casefold(): known for known in names}.get(name.strip().casefold()):
        case None:
            raise InputError(f"There is no model {name!r}. The models are {listing(names, 20)}.")
        case found if found in PUBLISHED:
            return _published(found, PUBLISHED[found], grid)
        case found if found in METHODS:
            return _own(found, grid)
        case found if found in PEERS:
            return [Entry(found, run=lambda trial: _peer(found, trial))]
    return [Entry(LAST_RESULT, run=lambda trial: _unchanged(last, trial))]


def _own(name: str, grid: Grid) -> list[Entry]:
    def entry(width: int, depth: int | str) -> Entry:
        def run(trial: Trial) -> Outcome:
            keys = "ordered", "random_state", "spectra", *["loss"] * METHODS[name].linked
            shared = {key: getattr(trial.settings, key) for key in keys}
            own = settings_for(name, n_hidden=width, n_layers=depth, alpha=grid.alpha, **shared)
            model = fit_rows(own, trial.train, Progress(), Purpose.TRIAL, gap=trial.gap)
            found = model.predict(trial.test.cells)
            return Outcome(found.values(), _seconds(model.history), model.n_layers, found)

        return Entry(name, width, depth, run=run)

    usual = settings_for(name)
    depths = grid.depths if grid.depths and usual.n_layers == "auto" else [usual.n_layers]
    widths = grid.widths or [usual.width]
    return [entry(*size) for size in itertools.product(widths, depths)]


def _published(name: str, kind: Published, grid: Grid) -> list[Entry]:
    def entry(width: int, depth: int) -> Entry:
        def run(trial: Trial) -> Outcome:
            if np.ptp(trial.train.rows.weight):
                remedy = Remedy(command="Leave --weight out, or leave that model out of --models.")
                raise InputError(f"As published, {name} takes no row weights.", remedy)
            alpha, watch = grid.alpha if kind.penalised else 0.0, Stopwatch()
            values = published_values(
                trial.settings, trial.train, trial.test.cells, (width, depth, alpha), watch
            )
            return Outcome(values, watch.seconds, depth)

        return Entry(name, width, depth, run=run)

    asked = [depth for depth in grid.depths if isinstance(depth, int)]
    depths = asked if asked and kind.any_depth else [kind.depth]
    return [entry(*size) for size in itertools.product(grid.widths or [USUAL_WIDTH], depths)]


def _peer(name: str, trial: Trial) -> Outcome:
    watch = Stopwatch()
    found = peer_prediction(name, trial.settings, trial.train, trial.test.cells, watch)
    return Outcome(found.values(), watch.seconds, prediction=found)


def _unchanged(last: Any, trial: Trial) -> Outcome:
    found = last_result(trial.train, last[trial.test.index])
    return Outcome(found.values(), 0.0, prediction=found)


def estimator_entry(name: str, estimator: Any, rows: Callable[[NDArray], Sequence[Any]]) -> Entry:
    """Wrap a scikit-learn estimator. `rows` gives some rows of the user's own X and y."""

    def run(trial: Trial) -> Outcome:
        model, watch = clone(estimator), Stopwatch()
        # Seeds that were left open follow the repeat, also inside a pipeline.
        open_seeds = (
            key
            for key, value in model.get_params().items()
            if key.rpartition("__")[2] == "random_state" and value is None
        )
        model.set_params(**dict.fromkeys(open_seeds, (trial.settings.random_state or 0) % 2**32))
        (X, y), (X_test, _) = map(rows, trial.places)
        if isinstance(model, BaseELM):  # Its own choices must respect the groups or the order too.
            model.set_params(ordered=model.ordered or trial.settings.ordered)
            model.fit(X, y, groups=trial.train.rows.group)
            return Outcome(model.predict(X_test), _seconds(model.history_), model.n_layers_)
        with watch:
            model.fit(X, y)
        return Outcome(np.asarray(model.predict(X_test)), watch.seconds, _size(model, "n_layers"))

    return Entry(name, _size(estimator, "n_hidden"), _size(estimator, "n_layers"), run=run)


def _size(estimator: Any, name: str) -> Any:
    value = plain(getattr(estimator, name, None))
    return value if isinstance(value, int | str) else None


def _seconds(history: Iterable[Mapping[str, Any]]) -> float:
    """Add up the layers, with those that were tried and not kept."""
    return sum(record["seconds"] for record in history)
