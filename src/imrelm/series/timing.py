"""What a model file keeps of a time series: its step and lags, and its latest rows and results.

Times are in milliseconds if they are dates, and lags are in steps of the sampling interval. The
encoder's columns are the user's, followed by the lag features that are listed here.

Each group (a line, unit or batch) is a series of its own, known by a key that all spellings of its
name share. A table without groups is the one group None, so that the same code serves both.
"""

import copy
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import DAY, HOUR, Cells, Schema
from imrelm.data.spelling import category_key
from imrelm.errors import InputError, counted
from imrelm.linalg.arrays import Aligned
from imrelm.records import stored
from imrelm.series.faults import TagLimits
from imrelm.tasks.task import Task

MAX_LAGS = 10_000  # Each prediction reads, and a model file keeps, so many rows of history.
_FAR_OUTAGES = 100  # At a row a minute that is 17 hours, so nights and short stops are trusted.
STRAY_ROWS = 5  # After a jump in time, so many rows show that the series goes on from there.
MOST_GROUPS = 100  # Whose history a model keeps. More could run at once, but in a larger file.
_MOST_ENDED = 10_000  # Earlier groups whose results are still known to be learnt, at 30 bytes each.
TIME = "the time"  # Why that column is no input.
_UNITS = {"d": DAY, "h": HOUR, "min": HOUR / 60, "s": 1000.0}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ecs?)?)")

Key = str | None
Ends = tuple[int, ...]  # A column's windows, by the greatest age in each.


def spans(ends: Ends) -> list[tuple[int, int]]:
    """Return each window's least and greatest age."""
    return [(before + 1, end) for before, end in zip((0, *ends), ends, strict=False)]


def keys_of(names: NDArray) -> NDArray:
    """Return the key of each name, or "" for a gap."""
    known = {name: category_key(name or "") for name in set(names.tolist())}
    return np.array([known[name] for name in names.tolist()], dtype=object)


def by_group(keys: NDArray | None, count: int) -> dict[Key, NDArray]:
    """Return the places of each group's members, with the groups in the order of their first."""
    if keys is None:
        return {None: np.arange(count)}
    places = defaultdict[Key, list[int]](list)
    for place, key in enumerate(keys.tolist()):
        places[key].append(place)
    return {key: np.array(own) for key, own in places.items()}


@stored("timing")
class Timing:
    """What the user has asked for."""

    time: str | None = None
    lags: int | str = 0
    lab_delay: int | float | str | None = None
    group: str | None = None  # The column that tells units or batches apart.
    hold: tuple[str, ...] = ()  # The columns that are written only when they change.

    def __post_init__(self) -> None:
        whole = isinstance(self.lags, int) and not isinstance(self.lags, bool)
        if self.lags != "auto" and not (whole and 0 <= int(self.lags) <= MAX_LAGS):
            raise InputError(
                f"lags must be 'auto' or a whole number from 0 to {MAX_LAGS:,}, not {self.lags!r}."
            )
        self.delay(1.0, dated=True)
        if self.group is not None and self.group == self.time:
            raise InputError(f"{self.time!r} cannot be both the time and the group.")
        for name in {self.time, self.group} & set(self.hold):
            role = "time" if name == self.time else "group"
            raise InputError(f"{name!r} is the {role}, so it cannot be held. Write it in each row.")

    def delay(self, step: float, dated: bool) -> float | None:
        """Return the lab's delay in the units of the clock."""
        if (asked := self.lab_delay) is None:
            return None
        if isinstance(asked, Real) and not isinstance(asked, bool) and 0 <= float(asked) < np.inf:
            return float(asked) * step
        text = str(asked).strip().lower()
        if not text or _DURATION.sub("", text).strip():
            raise InputError(
                "The lab's delay must be a number of rows, or a time such as 2h, 90min or 1d, "
                f"not {asked!r}."
            )
        if not dated:
            raise InputError(
                f"A delay of {asked} needs a time column of dates. Name one, or give a number of "
                "rows."
            )
        units = {name[0]: size for name, size in _UNITS.items()}
        return sum(float(count) * units[unit[0]] for count, unit in _DURATION.findall(text))


@stored("lab results")
class Results(Aligned):
    """The targets' values, each with the time at which its sample was taken."""

    time: NDArray
    y: NDArray
    weight: NDArray | None
    line: NDArray  # For messages.
    row: NDArray  # The place in the timeline of the row that each belongs to, or −1.
    group: NDArray | None = None  # The key of each one's group.

    @classmethod
    def kept(cls, times: NDArray, y: NDArray, group: Key = None) -> "Results":
        """Return results from a model's history. They have no row, and −1 for a line."""
        none = np.full(len(times), -1)
        keys = None if group is None else np.full(len(times), group, dtype=object)
        return cls(times, y, None, none, none, keys)

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        """Beside results with weights, those without count 1."""
        if any(own.weight is not None for own in pieces):
            pieces = [replace(own, weight=own.weights) for own in pieces]
        return super().join(pieces)

    @property
    def weights(self) -> NDArray:
        return np.ones(len(self)) if self.weight is None else self.weight


@dataclass(frozen=True)
class Sheet:
    """Results as they were read: `stamped` with their own times, or else on rows of the plant."""

    name: str
    results: Results
    stamped: bool

    @classmethod
    def empty(cls, task: Task, name: str = "") -> "Sheet":
        nothing, rows = np.empty(0), np.empty(0, np.intp)
        y = task.from_columns([nothing] * len(task.names))[0]
        return cls(name, Results(nothing, y, None, rows, rows), stamped=False)


@stored("tail")
class Tail:
    """The last rows and results, which are the history of an update's first rows."""

    times: NDArray
    cells: Cells
    result_times: NDArray
    results: NDArray


@stored("group state")
class GroupState:
    """Those fields of `Series` of which each group has its own."""

    learnt: NDArray
    learnt_before: float
    tail: Tail | None = None
    jump: tuple[float, float] | None = None


@stored("series")
class Series:
    """The lag structure of a soft sensor, and the state that its updates need."""

    timing: Timing
    schema: Schema  # The user's columns, with the time among them.
    step: float  # The sampling interval: the median time between rows.
    hole: float  # A longer pause is an outage, which no window spans.
    result_hole: float  # The same for results. After so long, the last one is stale.
    windows: tuple[Ends, ...]  # For each numeric column.
    targets: tuple[str, ...] = ()  # Those whose earlier results are inputs.
    result_windows: Ends = ()  # Their ages count results, back from the last one known.
    shares: NDArray | None = None  # The importance of each of the encoder's columns.
    learnt: NDArray = field(default_factory=lambda: np.empty(0))  # The latest results' times.
    learnt_before: float = -np.inf  # All results before this time count as learnt too.
    tail: Tail | None = None
    limits: TagLimits | None = None
    jump: tuple[float, float] | None = None  # The times before and after the clock's last far jump.
    waiting: Results | None = None  # Those whose rows are still to come.
    refused: int = 0  # How many of the latest results in a row were outliers or faults.
    warm_up: int = 0  # The results of the last fit, while a stream's tail holds all of its rows.
    batches: bool = False  # Whether the groups come and go, rather than run side by side.
    groups: dict[str, GroupState] = field(default_factory=dict)  # With the last heard of last.
    ended: dict[str, float] = field(default_factory=dict)  # The `learnt_before` of earlier groups.

    @classmethod
    def blank(cls, timing: Timing, schema: Schema) -> "Series":
        """Start a fit's series. Its intervals are yet to be measured, and its lags to be chosen."""
        return cls(timing, schema, 1.0, 1.0, 1.0, ((),) * len(schema.numeric))

    @property
    def known_after(self) -> float:
        """How old a result must be to serve a row. It never serves the row of its own time."""
        rounding = 1e-6 * self.step
        return max(self.delay - rounding, rounding)

    @property
    def far(self) -> float:
        """A pause that is likelier a wrong clock than an outage."""
        return min(_FAR_OUTAGES * self.hole, max(365 * DAY, self.hole) if self.dated else np.inf)

    @cached_property
    def time_column(self) -> int | None:
        """The time's place among the numeric columns."""
        time, schema = self.timing.time, self.schema
        return None if time is None else schema.numeric.index(schema.names.index(time))

    @cached_property
    def group_column(self) -> int | None:
        """The group's place among the text columns."""
        group, schema = self.timing.group, self.schema
        return None if group is None else schema.textual.index(schema.names.index(group))

    def keys(self, cells: Cells) -> NDArray | None:
        """Return each row's group, if there are groups."""
        return None if self.group_column is None else keys_of(cells.texts[:, self.group_column])

    def of(self, group: Key) -> "Series":
        """Return the series with one group's state in the place of its own."""
        if group is None:
            return self
        state = self.groups.get(group) or GroupState(np.empty(0), self.ended.get(group, -np.inf))
        return self.with_state(**vars(state))

    def with_group(self, group: Key, own: "Series") -> "Series":
        """Take back what has become of `of(group)`. The group longest unheard of may give way."""
        if group is None:
            return own
        groups, ended = {key: s for key, s in self.groups.items() if key != group}, self.ended
        groups[group] = GroupState(own.learnt, own.learnt_before, own.tail, own.jump)
        while len(groups) > MOST_GROUPS and not self.warm_up:
            state = groups.pop(oldest := next(iter(groups)))
            after = np.nextafter(state.learnt, np.inf).max(initial=state.learnt_before)
            ended = ended | {oldest: float(after)}
            if len(ended) > _MOST_ENDED:
                del ended[next(iter(ended))]
        return self.with_state(groups=groups, ended=ended)

    def in_last_pause(self, times: NDArray) -> NDArray:
        """Mark the times within an outage that so few rows follow that their clock may be wrong."""
        last = self.tail.times[-STRAY_ROWS:] if self.tail else np.empty(0)
        if not len(pauses := np.flatnonzero(np.diff(last) > self.hole)):
            return np.zeros(len(times), bool)
        return (last[pauses[0]] < times) & (times < last[pauses[0] + 1])

    def rights_clock(self, times: NDArray) -> NDArray:
        """Mark the times that show the kept rows after them to have had a wrong clock."""
        before, after = self.jump or (0.0, 0.0)
        return self.in_last_pause(times) | ((before < times) & (times < after))

    def has_learnt(self, stamps: NDArray) -> NDArray:
        return (stamps < self.learnt_before) | np.isin(stamps, self.learnt)

    def without_history(self) -> "Series":
        """Drop the kept rows, but for the last if it carries held values."""

        def cut(tail: Tail | None) -> Tail | None:
            if not (tail and self.timing.hold):
                return None
            return Tail(tail.times[-1:], tail.cells[-1:], np.empty(0), np.empty(0))

        groups = {key: replace(own, tail=cut(own.tail)) for key, own in self.groups.items()}
        return replace(self, tail=cut(self.tail), groups=groups, waiting=None, warm_up=0)

    def with_state(self, **fields: Any) -> "Series":
        """Unlike `replace`, this keeps the cached properties, for a live row."""
        series = copy.copy(self)
        vars(series).update(fields)
        return series

    def stamp(self, time: float) -> str | float:
        """Return a time as users write it."""
        if not self.dated:
            return float(time)
        return str(np.datetime64(int(time), "ms")).removesuffix(".000").replace("T", " ")

    @cached_property
    def dated(self) -> bool:
        time, schema = self.timing.time, self.schema
        return time is not None and schema.kinds[schema.names.index(time)] == "date"

    @cached_property
    def delay(self) -> float:
        return self.timing.delay(self.step, self.dated) or 0.0

    @cached_property
    def max_lag(self) -> int:
        """The greatest lag of any input, in steps."""
        return max((ends[-1] for ends in self.windows if ends), default=0)

    @property
    def looks_back(self) -> bool:
        return bool(self.max_lag or self.targets)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The user's columns, and then one for each target's earlier results."""
        return (*self.schema.names, *(f"{name} (lab)" for name in self.targets))

    @cached_property
    def derived(self) -> list[tuple[int, int, int]]:
        """For each derived column, its owner's place in `names`, and its least and greatest age."""
        columns = zip(self.schema.numeric, self.windows, strict=True)
        found = [(place, *span) for place, ends in columns for span in spans(ends)]
        labs = range(len(self.schema.names), len(self.names))
        found += [(place, 0, 0) for place in labs]
        return found + [(place, *span) for place in labs for span in spans(self.result_windows)]

    @cached_property
    def owners(self) -> NDArray:
        """The place in `names` of each of the encoder's columns."""
        return np.array([*range(len(self.schema.names)), *(own for own, *_ in self.derived)])

    @cached_property
    def widened(self) -> Schema:
        """The schema that the encoder sees."""
        names = [f"{self.names[own]}, {self.age(own, *ages)}" for own, *ages in self.derived]
        kinds: tuple[Any, ...] = self.schema.kinds + ("number",) * len(names)
        every = (*self.schema.names, *names)
        return replace(self.schema, names=every, kinds=kinds, labels=(), lagged=tuple(names))

    def age(self, owner: int, near: int, far: int) -> str:
        if owner >= len(self.schema.names):
            ages = f"{near} to {far} results" if near < far else counted(far, "result")
            return f"{ages} before the last" if far else "last result"
        since = f"{self.duration(near)} to " * (near < far)
        return f"{since}{self.duration(far)} before" if far else "now"

    def duration(self, steps: float) -> str:
        if not self.dated:
            return f"{steps:g} {'step' if self.timing.time else 'row'}{'s' * (steps != 1)}"
        length = steps * self.step
        name = next((name for name, size in _UNITS.items() if not length % size), None)
        name = name or next((name for name, size in _UNITS.items() if length > 10 * size), "s")
        return f"{length / _UNITS[name]:.5g} {name}"
