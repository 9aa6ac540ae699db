"""Cross-validation of the three methods and their peers."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.comparison.peers import LAST_RESULT, PEERS, last_result, peer_prediction
from imrelm.data.cells import Cells
from imrelm.errors import InputError
from imrelm.methods import METHODS, settings_for
from imrelm.methods.paper.method import RELM
from imrelm.model.prediction import Prediction
from imrelm.series.source import SeriesSource
from imrelm.settings import Settings
from imrelm.sources.source import HeldRows, Source
from imrelm.tasks.ranking import known_mean
from imrelm.tasks.scoring import CLASS_METRICS
from imrelm.training.progress import Progress
from imrelm.training.survey import survey
from imrelm.validation.standard import standard_folds
from imrelm.workflow.assembly import Purpose, fit_rows


def sampled(settings: Settings, source: Source, most: int, progress: Progress) -> HeldRows:
    """Return up to about `most` rows, in their order."""
    seed = settings.random_state or 0
    found = survey(RELM(), settings, source, seed, progress)
    count, task = found.sampler.rows, found.coder.task
    task.check_learnable()
    progress.understood(count, found.coder.encoder, task)
    rows = found.source.sample(lambda _: most / count, seed)
    if count > most:
        progress.say(f"Comparing on a sample of {len(rows):,} rows. --rows sets its size.")
    # The task now knows every class, so a fold that lacks one still has a score for it.
    return HeldRows(replace(source.layout, task=task), rows)


def cross_validate(
    settings: Settings,
    held: HeldRows,
    folds: int,
    say: Callable[[str], None],
    series: SeriesSource | None = None,
) -> list[dict[str, Any]]:
    """`held` may be a sample of a `series`, whose last result is then a peer too."""
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in (*METHODS, *PEERS)}
    gap = -(-series.gap * len(held.rows) // series.count()) if series else None
    if series and held.layout.task.has_intervals:
        runs[LAST_RESULT], last = [], series.last_results()
    for number, (past, future) in enumerate(_folds(settings, held, folds), start=1):
        past = past[: max(len(past) - (gap or 0), len(past) // 2)]
        say(f"Fold {number} of {folds}")
        rows, test = replace(held.rows[past], index=np.arange(len(past))), held.rows[future]
        alone = rows.group is not None and len(np.unique(rows.group)) == 1
        train = HeldRows(held.layout, replace(rows, group=None) if alone else rows)
        for name, run in runs.items():
            started = time.perf_counter()
            if name == LAST_RESULT:
                prediction = last_result(train, last[test.index])
            else:
                prediction = _predicted(name, settings, train, test.cells, gap)
            found = {"seconds": time.perf_counter() - started}
            found |= prediction.task.scorer.metrics(prediction.tally(test.y))
            run.append(found | {"score": prediction.score(test.y, test.weight)})
    results = []
    for name, run in runs.items():
        scores = [found["score"] for found in run]
        keys = (key for key in (*CLASS_METRICS[1:], "seconds") if key in run[0])
        means = {key: known_mean(np.array([found[key] for found in run])) for key in keys}
        result = {"method": name, "score": np.mean(scores), "spread": np.std(scores, ddof=1)}
        results.append(result | means | {"folds": scores})
    return results


def _folds(settings: Settings, held: HeldRows, folds: int) -> list[tuple[NDArray, NDArray]]:
    rows, strata = held.rows, held.layout.task.places(held.rows.y)
    units, least = ("rows", 2 * folds + 2) if rows.group is None else ("groups", folds)
    if (count := len(np.unique(rows.index if rows.group is None else rows.group))) < least:
        raise InputError(
            f"{folds} folds need at least {least} {units}, but there are {count}. "
            "Lower --folds, or raise --rows if that cut them short."
        )
    return standard_folds(strata, folds, settings.random_state or 0, settings.ordered, rows.group)


def _predicted(
    name: str, settings: Settings, train: HeldRows, cells: Cells, gap: int | None
) -> Prediction:
    if name in PEERS:
        return peer_prediction(name, settings, train, cells)
    shared = {key: getattr(settings, key) for key in ("ordered", "random_state", "spectra")}
    own = settings_for(name, **shared)
    return fit_rows(own, train, Progress(), Purpose.TRIAL, gap=gap).predict(cells)
