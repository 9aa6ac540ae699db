"""Growth on a series, rated on several forward folds.

One last stretch of a series is a thin basis: it may be calm, and the penalties are chosen on it.
So the layers are grown there, and again with the same choices for earlier stretches. Each fold
learns only from rows before its own. The blend, the depth, the error and the intervals come
from them all.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from imrelm.errors import counted
from imrelm.model.model import Batch
from imrelm.training.growth import Growth, Rule, Stage, grow
from imrelm.training.guided.pooling import reblended
from imrelm.training.problem import Problem
from imrelm.training.progress import Progress

_EARLIER = 0.4, 0.6  # Where the earlier folds start, as shares of the rows.
_LEAST_ROWS = 30


def grow_forward(
    rule: Rule, whole: Problem, last: Problem, gap: int, seed: int
) -> tuple[Problem, Growth]:
    """Return the growth, and a problem whose rated rows are those of all the folds.

    `last` holds out the last rows, and `gap` rows are left out before each fold.
    """
    index, starts = whole.probe.index, [int(last.rated.index[0])]
    if len(index) >= _LEAST_ROWS and not whole.settings.fades:  # Or only the end matters.
        earlier = (int(index[int(share * len(index))]) for share in _EARLIER)
        starts = [*(start for start in earlier if start < starts[0]), *starts]
    *others, last = (
        _fold(whole, start, stop, gap) for start, stop in itertools.pairwise([*starts, np.inf])
    )
    stages: list[Stage] = []

    def recorded(*arguments: object) -> Iterator[Stage]:
        for stage in rule(last, np.random.default_rng(seed), None):
            stages.append(stage)
            yield stage

    whole.progress.say(f"Growing on {counted(len(starts), 'forward fold')}.")
    first = grow(recorded, replace(last, progress=Progress()), seed, "validation")
    deepest = [(stages[-1], last.rated)]
    for fold in reversed(others):
        again = [
            *itertools.islice(rule(fold, np.random.default_rng(seed), stages[-1]), len(stages))
        ]
        stages = [_joined(*pair) for pair in zip(stages, again, strict=False)]
        deepest.insert(0, (again[-1], fold.rated))
    if whole.settings.method == "guided" and stages[0].choices and not whole.coder.task.loss.linked:
        stages = reblended(stages, deepest)
    pooled = replace(last, validation=Batch.join([fold.rated for fold in (*others, last)]))
    growth = grow(lambda *_: iter(stages), replace(pooled, progress=Progress()), seed, "validation")
    timed = zip(growth.history, first.history, strict=False)
    history = tuple(record | {"seconds": own["seconds"]} for record, own in timed)
    for record in history:
        whole.progress.layer(record, "validation")
    ran_out = len(history) == len(first.history)
    return pooled, Growth(growth.stage, history, (first if ran_out else growth).stopped)


def _fold(whole: Problem, start: float, stop: float, gap: int) -> Problem:
    index = whole.probe.index
    end = max(start - gap, int(index[np.searchsorted(index, start) // 2]), int(index[0]) + 1)
    kept = index < end
    return replace(
        whole,
        source=whole.source.weighted(lambda rows: rows.index < end),
        rows=round(whole.rows * kept.mean()),
        probe=whole.probe[kept],
        importance=whole.importance[kept],
        sample=whole.sample[whole.sample.index < end],
        validation=whole.rated[(start <= index) & (index < stop)],
    )


def _joined(stage: Stage, earlier: Stage) -> Stage:
    if stage.scores is None or earlier.scores is None:
        return replace(stage, scores=None)
    return replace(stage, scores=np.concatenate([earlier.scores, stage.scores]))
