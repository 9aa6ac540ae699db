"""Lives through a plant's history as a live sensor would, and keeps what is needed to score it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY
from imrelm.errors import Finding, InputError, collecting, counted, warn
from imrelm.linalg.arrays import Aligned
from imrelm.linalg.threads import split
from imrelm.model.model import Model
from imrelm.online.updates import state_of
from imrelm.series.history import last_time, with_stamps
from imrelm.series.plant import Plant
from imrelm.series.pool import COVERAGE
from imrelm.series.source import SeriesSource
from imrelm.series.timing import Results, Series, Sheet, by_group
from imrelm.training.progress import Progress
from imrelm.workflow.stepping import Answer, step
from imrelm.workflow.updating import Accept

_BLOCK_ROWS = 2048  # More would take more memory, and fewer more steps.
_MOST_PERIODS = 16  # More would not fit a screen, and would each have few results.
_STRETCHES = 8  # The periods of a history without dates.


@dataclass(frozen=True)
class Scored(Aligned):
    """Results, each with what was said of its row before the result was known."""

    time: NDArray
    period: NDArray  # Its start.
    y: NDArray
    weight: NDArray  # In the scores. As in a live run, results are learnt alike.
    answer: Answer
    frozen: NDArray  # The prediction of the model as it was given.
    last: NDArray  # The last result that the lab had given, or NaN.
    learnt: NDArray  # Marks those that the model had learnt before the replay.


@dataclass(frozen=True)
class Replay:
    scored: Scored
    rows: Counter[tuple[float, str, str]]  # By period, status and reason.
    skipped: int  # Rows that the model had already lived through.
    learnt: int  # Results that passed the gate.


def replay(model: Model, source: SeriesSource, progress: Progress) -> Replay:
    """Step through the rows that follow the model's own, or through all if there are none.

    The source's plant must continue the model's series. Results come after the lab's delay.
    """
    state_of(model)  # Refuses a model that cannot learn.
    plant, series, timeline = source.plant, source.plant.series, source.plant.timeline
    results = plant.results[plant.results.line >= 0]
    taken, old = plant.stamps(results), plant.already_learnt(results)
    stamps, given, later = _rows(plant)
    if rewinds := not later[results.row[results.row >= 0]].any():
        later = given
    if not len(results):
        raise InputError(f"No row of {plant.lab or timeline.name} has a value for every target.")
    if not (scored := (results.row >= 0) & np.append(later, False)[results.row]).any():
        raise InputError(
            f"No result of {plant.lab or timeline.name} falls within the times of "
            f"{timeline.name}. Check the dates, and the order of day and month."
        )
    places, skipped = np.flatnonzero(later), int((given & ~later).sum())
    if not series.batches:  # Lines run side by side.
        places = places[np.argsort(timeline.times[places], kind="stable")]
    _warn_of_start(series, skipped, stamps[places[0]], rewinds, int(old[scored].sum()))
    offered = scored.copy()
    for key, own in by_group(results.group, len(results)).items():
        # Results for its last rows may still have been at the lab.
        if (tail := series.of(key).tail) and not rewinds:
            offered[own] |= (taken[own] >= tail.times[0]) & ~old[own] & (results.row[own] >= 0)

    turn = np.zeros(len(timeline), np.intp)  # When each row is stepped through.
    turn[places] = np.arange(len(places))
    due, results = results[offered], results[scored]
    arrivals, turns = turn[_arrival_rows(plant, due)], turn[results.row]
    due = replace(due, time=taken[offered], weight=None)
    period_of, counts = _periods(series, np.sort(stamps[places]), len(results)), Counter[tuple]()
    live, answers = _rewound(model) if rewinds else model, []
    with progress.task("Replaying", len(places)) as watch, collecting(passed_on=False) as findings:
        for block in split(len(places), _BLOCK_ROWS):
            at, sheet = places[block], Sheet(plant.lab, due[_within(arrivals, block)], True)
            cells = with_stamps(series, timeline.own_cells(at), stamps[at])
            live, answer = step(live, cells, sheet, COVERAGE, Accept())
            periods = period_of(stamps[at]).tolist()
            counts.update(zip(periods, answer.status, answer.reason, strict=True))
            answers.append(answer[np.unique(turns[_within(turns, block)]) - block.start])
            if watch:
                watch(len(at))
    _warn_once(findings)

    with collecting(passed_on=False):  # The gate has already named those results.
        frozen = SeriesSource(source.layout, plant.screened(model.task.extent), results)
    outcome = Scored(
        taken[scored],
        period_of(stamps[results.row]),
        results.y,
        results.weights,
        Answer.join(answers)[np.searchsorted(np.unique(turns), turns)],
        np.concatenate([model.predict(rows.cells).values() for rows in frozen.read()]),
        frozen.last_results(),
        old[scored],
    )
    return Replay(outcome, counts, skipped, live.rows - model.rows)


def _within(turns: NDArray, block: slice) -> NDArray:
    return (block.start <= turns) & (turns < block.stop)


def _rows(plant: Plant) -> tuple[NDArray, NDArray, NDArray]:
    """Return the rows' stamps. Mark those that were given, and those after the model's own."""
    timeline = plant.timeline
    stamps, (given, later) = np.empty(len(timeline)), np.zeros((2, len(timeline)), bool)
    for key, (start, stop, clock, kept) in timeline.spans.items():
        times, own = timeline.times[start:stop], plant.series.of(key)
        stamps[start:stop], given[start + kept : stop] = clock.stamps(times), True
        resumed = np.logical_or.accumulate(own.rights_clock(stamps[start:stop]))
        later[start:stop] = resumed | (times > clock.times(np.array(last_time(own))))
    return stamps, given, later


def _arrival_rows(plant: Plant, results: Results) -> NDArray:
    """Return the row of its group with which each result comes back, or else the group's last."""
    rows = np.empty(len(results), np.intp)
    for key, own in by_group(results.group, len(results)).items():
        part = plant.timeline.of(key)
        found = np.searchsorted(part.times, results.time[own] + plant.series.known_after)
        rows[own] = part.first + np.minimum(found, len(part) - 1)
    return rows


def _rewound(model: Model) -> Model:
    """Make a sensor forget what time it is, but not what it has learnt."""
    assert model.series
    nothing: dict = {"tail": None, "jump": None, "waiting": None, "groups": {}, "ended": {}}
    series = replace(model.series, learnt=np.empty(0), learnt_before=-np.inf, **nothing)
    pool = model.pool and replace(
        model.pool, states=(replace(model.pool.states[-1], time=-np.inf),), groups={}
    )
    return replace(model, series=series, pool=pool)


def _warn_of_start(series: Series, skipped: int, first: float, rewinds: bool, learnt: int) -> None:
    """Say how the history stands to the model's own, unless it simply follows."""
    end = last_time(series)
    if learnt:
        text = (
            f"The model has already learnt {learnt:,} of these results, so the figures are "
            "optimistic. For a fair trial, fit on the earlier rows and replay the later ones."
        )
    elif rewinds:
        text = "No result here follows the model's own rows, so it is replayed with hindsight."
    elif skipped:
        text = (
            f"Skipped {counted(skipped, 'row')} that the model has already lived through. Only "
            "later rows are replayed and scored."
        )
    elif series.timing.time is None:
        text = "These rows have no time, so they are taken to follow the model's own, and as new."
    elif series.tail and first - end > series.far:
        text = (
            f"The model's rows end at {series.stamp(end)}, and these start at "
            f"{series.stamp(first)}. It is replayed as after a long stop."
        )
    else:
        return
    warn(text, "replay", rows=learnt or skipped)


def _warn_once(findings: list[Finding]) -> None:
    """A year's faults would otherwise give a warning for each result."""
    for kind, count in Counter(finding.kind for finding in findings).items():
        first = next(finding for finding in findings if finding.kind == kind)
        more = f" That is the first of {count:,} such warnings." * (count > 1)
        warn(first.text + more, kind, first.columns, first.rows)


def _periods(series: Series, stamps: NDArray, results: int) -> Callable[[NDArray], NDArray]:
    """Return a function from times to the starts of their hours, days, weeks, months or years."""
    if not series.dated:
        starts = stamps[:: -(-len(stamps) // _STRETCHES)]
        return lambda times: starts[np.searchsorted(starts, times, "right") - 1]

    def floor(times: NDArray, unit: str) -> NDArray:
        shift = 3 * DAY * (unit == "W")  # NumPy's weeks start on Thursdays.
        dates = (times + shift).astype(np.int64).astype("M8[ms]")
        return dates.astype(f"M8[{unit}]").astype("M8[ms]").astype(np.int64) - shift

    sample, most = stamps[:: len(stamps) // 10_000 + 1], np.clip(results // 10, 2, _MOST_PERIODS)
    unit = next((unit for unit in "hDWM" if len(np.unique(floor(sample, unit))) <= most), "Y")
    return lambda times: floor(times, unit)
