"""Cross-validation of the three methods and two peers."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import RidgeClassifierCV, RidgeCV

from imrelm.errors import InputError
from imrelm.features.cells import Cells, Rows
from imrelm.model.settings import METHODS, Settings
from imrelm.sources.source import HeldRows, Source
from imrelm.training.fit import fit_model
from imrelm.training.progress import Progress
from imrelm.training.survey import survey

_ALPHAS = np.logspace(-6, 5, 23)
# Early stopping is off up to 10,000 rows anyway, and it refuses a class of one row.
_PEERS: dict[str, dict[str, Any]] = {
    "ridge": {"classifier": RidgeClassifierCV(_ALPHAS), "regressor": RidgeCV(_ALPHAS)},
    "HistGradientBoosting": {
        "classifier": HistGradientBoostingClassifier(early_stopping=False),
        "regressor": HistGradientBoostingRegressor(early_stopping=False),
    },
}


def sampled(settings: Settings, source: Source, most: int, progress: Progress) -> HeldRows:
    """Return up to about `most` rows, in their order, with classes as numbers."""
    seed = settings.random_state or 0
    found = survey(settings, source, seed, progress)
    count, task = found.sampler.rows, found.coder.task
    task.check_learnable()
    progress.understood(count, found.coder.encoder, task)
    rows = found.source.sample(lambda _: most / count, seed)
    if count > most:
        progress.say(f"Comparing on a sample of {len(rows):,} rows. --rows sets its size.")
    if task.labels is not None:
        rows = replace(rows, y=task.places(rows.y))
    return HeldRows(replace(source.layout, from_text=False), rows)


def cross_validate(
    settings: Settings, held: HeldRows, folds: int, say: Callable[[str], None]
) -> list[dict[str, Any]]:
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in (*METHODS, *_PEERS)}
    for number, (past, future) in enumerate(_folds(settings, held.rows, folds), start=1):
        say(f"Fold {number} of {folds}")
        rows, test = replace(held.rows[past], index=np.arange(len(past))), held.rows[future]
        alone = rows.group is not None and len(np.unique(rows.group)) == 1
        train = HeldRows(held.layout, replace(rows, group=None) if alone else rows)
        for name, run in runs.items():
            started = time.perf_counter()
            predicted = _predicted(name, settings, train, test.cells).reshape(test.y.shape)
            score = held.layout.task.score(test.y, predicted, test.weight)
            run.append((score, time.perf_counter() - started))
    results = []
    for name, run in runs.items():
        scores, seconds = np.transpose(run)
        spread = {"spread": scores.std(ddof=1), "seconds": seconds.mean()}
        results.append({"method": name, "score": scores.mean(), **spread, "folds": list(scores)})
    return results


def _folds(settings: Settings, rows: Rows, folds: int) -> list[tuple[NDArray, NDArray]]:
    units, least = ("rows", 2 * folds + 2) if rows.group is None else ("groups", folds)
    if (count := len(np.unique(rows.index if rows.group is None else rows.group))) < least:
        raise InputError(
            f"{folds} folds need at least {least} {units}, but there are {count}. "
            "Lower --folds, or raise --rows if that cut them short."
        )
    shuffled = {"shuffle": True, "random_state": (settings.random_state or 0) % 2**32}
    if settings.ordered:
        splitter = model_selection.TimeSeriesSplit(folds)
    elif rows.group is not None:
        splitter = model_selection.GroupKFold(folds)
    elif rows.y.ndim == 1 and np.bincount(rows.y).max() >= folds:
        splitter = model_selection.StratifiedKFold(folds, **shuffled)
    else:
        splitter = model_selection.KFold(folds, **shuffled)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return list(splitter.split(rows.index, rows.y, rows.group))


def _predicted(name: str, settings: Settings, train: HeldRows, cells: Cells) -> NDArray:
    if name in METHODS:
        own = Settings.of(method=name, ordered=settings.ordered, random_state=settings.random_state)
        model = fit_model(own, train, allow_one_class=True)
        return model.predict(cells).values()
    # The peers get the same encoded columns, learnt from the same rows.
    encoder, rows = survey(settings, train, 0, Progress()).coder.encoder, train.rows
    if not len(encoder.owners):
        raise InputError("No input column varies within a fold, so there is nothing to compare.")
    x, new = encoder(rows.cells), encoder(cells)
    peer = _PEERS[name][train.layout.task.estimator_type]
    return np.column_stack(
        [
            clone(peer).fit(x, y, rows.weight).predict(new)
            if np.ptp(y)
            else np.full(len(new), y[0])
            for y in rows.y.reshape(len(rows), -1).T
        ]
    )
