"""Lives through a plant's history as a live sensor would, and keeps what is needed to score it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, Cells
from imrelm.errors import Finding, InputError, collecting, counted, warn
from imrelm.linalg.arrays import Aligned
from imrelm.linalg.threads import split
from imrelm.model.model import Model
from imrelm.online.updates import state_of
from imrelm.series.history import last_time
from imrelm.series.plant import Plant
from imrelm.series.pool import COVERAGE
from imrelm.series.results import Results, Sheet
from imrelm.series.source import SeriesSource
from imrelm.series.timing import Series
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
    answer: Answer
    frozen: NDArray  # The prediction of the model as it was given.
    last: NDArray  # The last result that the lab had given, if `has_last`.
    has_last: NDArray
    learnt: NDArray  # Marks those that the model had learnt before the replay.


@dataclass(frozen=True)
class Replay:
    scored: Scored
    rows: Counter[tuple[float, str, str]]  # By period, status and reason.
    skipped: int  # Rows that the model had already lived through.
    learnt: int  # Results that passed the gate.


def already_learnt(series: Series, stamps: NDArray) -> NDArray:
    return (stamps < series.learnt_before) | np.isin(stamps, series.learnt)


def replay(model: Model, source: SeriesSource, progress: Progress) -> Replay:
    """Step through the rows that follow the model's own, or through all if there are none.

    The source's plant must continue the model's series. Results come after the lab's delay.
    """
    state_of(model)  # Refuses a model that cannot learn.
    plant, series, timeline = source.plant, source.plant.series, source.plant.timeline
    results, clock = plant.results[plant.results.line >= 0], timeline.clock
    stamps, old = clock.stamps(timeline.times), already_learnt(series, clock.stamps(results.time))
    kept = len(timeline) - len(timeline.places)  # The model's own rows, which go before the given.
    start = int(np.searchsorted(timeline.times, clock.times(np.array(last_time(series))), "right"))
    if rewinds := not (results.row >= start).any():
        start = kept
    if not (scored := results.row >= start).any():
        raise InputError(
            f"No result of {plant.lab or timeline.name} falls within the times of "
            f"{timeline.name}. Check the dates, and the order of day and month."
        )
    _warn_of_start(series, start - kept, stamps[start], rewinds, int(old[scored].sum()))
    offered = scored
    if series.tail and not rewinds:  # Results for its last rows may still have been at the lab.
        recent = clock.stamps(results.time) >= series.tail.times[0]
        offered = scored | (recent & ~old & (results.row >= 0))

    live, results, due = _rewound(model) if rewinds else model, results[scored], results[offered]
    period_of, counts, answers = (
        _periods(series, stamps[start:], len(results)),
        Counter[tuple](),
        [],
    )
    for at, after, answer in _steps(live, plant, due, start, progress):
        periods = period_of(stamps[at]).tolist()
        counts.update(zip(periods, answer.status, answer.reason, strict=True))
        answers.append(answer[results.row[_within(results.row, at)] - at[0]])
        learnt = after.rows - model.rows

    with collecting(passed_on=False):  # The gate has already named those results.
        frozen = SeriesSource(source.layout, plant.screened(model.task.extent), results)
    now = timeline.times[results.row]
    last = np.searchsorted(plant.results.time, now - series.known_after, "right") - 1
    outcome = Scored(
        clock.stamps(results.time),
        period_of(stamps[results.row]),
        results.y,
        Answer.join(answers),
        np.concatenate([model.predict(rows.cells).values() for rows in frozen.read()]),
        plant.results.y[last],
        last >= 0,
        old[scored],
    )
    return Replay(outcome, counts, start - kept, learnt)


def _steps(
    model: Model, plant: Plant, results: Results, start: int, progress: Progress
) -> Iterator[tuple[NDArray, Model, Answer]]:
    """Yield the places of each block of rows, the model after them, and its answers."""
    timeline, findings, counts = plant.timeline, dict[str, Finding](), Counter[str]()
    arrivals = np.searchsorted(timeline.times, results.time + plant.series.known_after)
    arrivals = np.clip(arrivals, start, len(timeline) - 1)
    results = replace(results, time=timeline.clock.stamps(results.time), weight=None)
    with progress.task("Replaying", len(timeline) - start) as watch:
        for block in split(len(timeline) - start, _BLOCK_ROWS):
            at = np.arange(start + block.start, start + block.stop)
            sheet = Sheet(plant.lab, results[_within(arrivals, at)], stamped=True)
            with collecting(passed_on=False) as found:
                model, answer = step(model, _readings(plant, at), sheet, COVERAGE, Accept())
            findings = {own.kind: own for own in reversed(found)} | findings
            counts.update(own.kind for own in found)
            yield at, model, answer
            if watch:
                watch(len(at))
    for kind, count in counts.items():
        _warn_once(findings[kind], count)


def _within(rising: NDArray, rows: NDArray) -> slice:
    return slice(*np.searchsorted(rising, [rows[0], rows[-1] + 1]))


def _readings(plant: Plant, places: NDArray) -> Cells:
    """Return rows as the plant sent them, with their time."""
    cells, series = plant.timeline.own_cells(places), plant.series
    if series.time_column is not None:
        stamps = plant.timeline.clock.stamps(plant.timeline.times[places])
        cells.numbers[:, series.time_column] = stamps / (DAY if series.dated else 1.0)
    return cells


def _rewound(model: Model) -> Model:
    """Make a sensor forget what time it is, but not what it has learnt."""
    assert model.series
    nothing = {"tail": None, "jump": None, "waiting": None}
    series = replace(model.series, learnt=np.empty(0), learnt_before=-np.inf, **nothing)  # type: ignore[arg-type]
    pool = model.pool and replace(
        model.pool, states=(replace(model.pool.states[-1], time=-np.inf),)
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


def _warn_once(first: Finding, count: int) -> None:
    """A year's faults would otherwise give a warning for each result."""
    more = f" That is the first of {count:,} such warnings." * (count > 1)
    warn(first.text + more, first.kind, first.columns, first.rows)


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
