"""Repeated cross-validation of several models on the same splits."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr
from sklearn import metrics

from imrelm.comparison.models import Entry, Trial
from imrelm.comparison.results import Comparison
from imrelm.errors import InputError, Remedy
from imrelm.methods import METHODS
from imrelm.model.prediction import Prediction
from imrelm.series.source import SeriesSource
from imrelm.settings import Settings
from imrelm.sources.source import HeldRows, Source
from imrelm.tasks.scoring import CLASS_METRICS, known_mean
from imrelm.text.choosing import with_unread_text
from imrelm.training.progress import Progress
from imrelm.training.survey import survey
from imrelm.validation.splitter import standard_folds

_TWEEDIE_POWERS = {"poisson": 1, "gamma": 2}
# A deviance needs positive predictions, which squared error does not promise. Those below this
# share of the mean target, and below every positive target, are raised.
_LEAST_SHARE = 0.01


def sampled(settings: Settings, source: Source, most: int, progress: Progress) -> HeldRows:
    """Return up to about `most` rows, in their order."""
    seed = settings.random_state or 0
    found = survey(METHODS["relm"], settings, source, seed, progress)
    count, task = found.sampler.rows, found.coder.task
    task.check_learnable()
    encoder = with_unread_text(found.coder.encoder, found.subsample.cells, warns=False)
    progress.understood(count, encoder, task)
    rows = found.source.sample(lambda _: most / count, seed)
    if count > most:
        progress.say(f"Comparing on a sample of {len(rows):,} rows. --rows sets its size.")
    # The task now knows every class, so a fold that lacks one still has a score for it.
    return HeldRows(replace(source.layout, task=task), rows)


def cross_validate(
    entries: Sequence[Entry],
    settings: Settings,
    held: HeldRows,
    folds: int,
    repeats: int,
    say: Callable[[str], None],
    series: SeriesSource | None = None,
) -> Comparison:
    """Score each entry on every split. `held` may be a sample of a `series`."""
    runs: dict[Entry, list[dict[str, Any]]] = {entry: [] for entry in entries}
    gap = -(-series.gap * len(held.rows) // series.count()) if series else None
    splits = []
    for repeat in range(repeats):
        seeded = replace(settings, random_state=(settings.random_state or 0) + repeat)
        for number, (past, future) in enumerate(_folds(seeded, held, folds, repeat), start=1):
            say(f"Fold {number} of {folds}" + f", repeat {repeat + 1} of {repeats}" * (repeats > 1))
            past = past[: max(len(past) - (gap or 0), len(past) // 2)]
            rows = replace(held.rows[past], index=np.arange(len(past)))
            alone = rows.group is not None and len(np.unique(rows.group)) == 1
            train = HeldRows(held.layout, replace(rows, group=None) if alone else rows)
            trial = Trial(seeded, train, held.rows[future], (past, future), gap)
            splits.append(trial.places)
            for entry, run in runs.items():
                run.append(_measured(entry, trial))

    task = held.layout.task
    errors = np.array([[found["error"] for found in run] for run in runs.values()])
    best = errors.mean(axis=1).argmin()
    results = [
        {"method": entry.name, "n_hidden": entry.n_hidden, "n_layers": entry.n_layers}
        | _summary(run)
        | {"p_value": None if at == best else _p_value(errors[at] - errors[best], splits)}
        for at, (entry, run) in enumerate(runs.items())
    ]
    metric = f"{settings.loss}_deviance" if settings.loss in _TWEEDIE_POWERS else task.scorer.metric
    return Comparison(task.name, len(held.rows), folds, repeats, metric, results)


def _folds(
    settings: Settings, held: HeldRows, folds: int, repeat: int
) -> list[tuple[NDArray, NDArray]]:
    rows, strata = held.rows, held.layout.task.places(held.rows.y)
    if settings.ordered and rows.group is not None:
        remedy = Remedy("Give either groups or ordered.", "Give either --group or --ordered.")
        raise InputError("Groups and time order would each pick the folds.", remedy)
    units, least = ("rows", 2 * folds + 2) if rows.group is None else ("groups", folds)
    if (count := len(np.unique(rows.index if rows.group is None else rows.group))) < least:
        raise InputError(
            f"{folds} folds need at least {least} {units}, but there are {count}.",
            Remedy("Lower folds.", "Lower --folds, or raise --rows if that cut them short."),
        )
    seed, ordered = settings.random_state, settings.ordered
    return standard_folds(strata, folds, seed, ordered, rows.group, shuffle_groups=repeat > 0)


def _measured(entry: Entry, trial: Trial) -> dict[str, Any]:
    started = time.perf_counter()
    found, train_seconds, depth = entry.run(trial)
    values = found.values() if isinstance(found, Prediction) else found
    figures = {"seconds": time.perf_counter() - started, "train_seconds": train_seconds}
    if isinstance(found, Prediction):
        figures |= found.task.scorer.metrics(found.tally(trial.test.y, trial.test.weight))
    return figures | _scores(values, trial) | {"depth": depth}


def _scores(values: NDArray, trial: Trial) -> dict[str, float]:
    """Score bare predictions, which are all that some models give."""
    task, y, weight = trial.train.layout.task, trial.test.y, trial.test.weight
    values = values.reshape(y.shape)
    if not task.has_intervals:
        right = (task.encode(values) == task.encode(y)).all(axis=1)
        accuracy = np.average(right, weights=weight)
        return {"score": accuracy, "error": 1 - accuracy}
    if power := _TWEEDIE_POWERS.get(trial.settings.loss):
        known = trial.train.rows.y
        smallest = known.min(0, initial=np.inf, where=known > 0)
        values = np.maximum(values, np.minimum(_LEAST_SHARE * task.scaling[1], smallest))
        deviance = partial(metrics.mean_tweedie_deviance, sample_weight=weight, power=power)
        error = np.mean([*map(deviance, y.T, values.T)])
    else:
        error = metrics.root_mean_squared_error(y, values, sample_weight=weight)
    return {"score": error, "error": error}


def _summary(run: list[dict[str, Any]]) -> dict[str, Any]:
    each = {key: [found[key] for found in run] for key in run[0]}
    means = (key for key in ("score", "error", *CLASS_METRICS[1:], "seconds") if key in each)
    return {key: float(known_mean(np.array(each[key]))) for key in means} | {
        "spread": float(np.std(each["score"], ddof=1)),
        "depth": None if None in each["depth"] else float(np.mean(each["depth"])),
        # The median ignores the first fit's warm-up, and a moment's load on the machine.
        "train_seconds": float(np.median(each["train_seconds"])),
        "folds": list(map(float, each["score"])),
    }


def _p_value(differences: NDArray, splits: list[tuple[NDArray, NDArray]]) -> float:
    """Test whether two models' errors differ on average, given their difference on each split.

    This is Nadeau and Bengio's corrected resampled t-test (Machine Learning 52, 2003), two-sided.
    Splits share training rows, so their J differences are correlated. The variance of the mean is
    then taken as (1/J + test rows / training rows)·s², not s²/J.
    """
    # A split that comes again, as forward folds do in each repeat, brings no new rows.
    seen: dict[bytes, int] = {}
    which = [seen.setdefault(test.tobytes(), len(seen)) for _, test in splits]
    differences = np.bincount(which, differences) / np.bincount(which)
    train, test = np.mean([[*map(len, split)] for split in splits], axis=0)
    variance = (1 / len(differences) + test / train) * differences.var(ddof=1)
    if not variance:
        return float(not differences.any())
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / np.sqrt(variance)))
