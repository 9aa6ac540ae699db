"""The line protocol of `imrelm run`: one reply to each reading, result or broken line."""

import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.cli import run_results as results
from imrelm.cli.run_file import LiveFile
from imrelm.cli.run_lines import Line, LineReader, ignored
from imrelm.cli.run_results import Outcome, Sample
from imrelm.cli.run_scans import Scan, time_of
from imrelm.data.cells import Cells
from imrelm.data.spelling import Kind, category_key, name_key
from imrelm.errors import InputError, collecting, for_commands
from imrelm.model.model import Model
from imrelm.online.updates import state_of
from imrelm.series import history
from imrelm.series.groups import Key
from imrelm.workflow import stepping
from imrelm.workflow.updating import Accept

Reply = dict[str, Any]

_OWN_KEYS = "low", "high", "status", "reason", "result", "why", "settled"
_MOST_REASONS = 5  # More would bury the first, when a whole spectrum is missing.


class Server:
    def __init__(self, file: LiveFile, coverage: float, accept: Accept) -> None:
        self.file, self.coverage, self.accept = file, coverage, accept
        model = file.model
        series, task, origin = model.series, model.task, model.origin
        self.time = series.timing.time if series else None
        self.weight = origin.weight if origin else None
        self.group = series.timing.group if series else None
        self.tags = [name for name in model.schema.names if name not in (self.time, self.group)]
        self.pause = (origin and origin.layout.pause) or 0.0
        self.scans: dict[str | None, Scan] = {}  # For each group, the one that is under way.
        columns = {*model.schema.names, *task.names, *(origin.columns if origin else ())}
        # A sender's own names for a line and for a row give way to columns of those names.
        taken = set(map(name_key, columns))
        self.id = _distinct("id", taken)
        self.row = _distinct("row", taken) if series and not self.time else None
        others: dict[str, Kind | None] = {self.id: None}
        others |= {name: "number" for name in (self.weight, self.row) if name}
        self.read = LineReader(model, others)

        # In a reply, the protocol's keys come first, so that every sender can rely on them.
        taken = {*_OWN_KEYS, self.id, *filter(None, [self.row])}
        self.time_key = self.time and _distinct(self.time, taken)
        self.group_key = self.group and _distinct(self.group, taken)
        self.keys = [_distinct(name, taken) for name in task.names]
        if not task.has_intervals:
            self.keys += [_distinct(f"p_{label}", taken) for label in task.outputs]
        elif len(task.names) == 1:
            self.keys += ["low", "high"]
        else:
            ends = (f"{name}_{end}" for end in ("low", "high") for name in task.names)
            self.keys += [_distinct(name, taken) for name in ends]

    def reply(self, text: bytes) -> str:
        reply: Reply = {self.time_key: None} if self.time_key else {}
        try:
            line = self.read(text)
            echoed = (self.time, self.time_key), (self.group, self.group_key), (self.id, self.id)
            reply |= {k: _plain(line.given[n]) for n, k in echoed if k and n in line.given}
            reply |= self._serve(line, reply.get(self.id))
        except Exception as error:  # Whatever one line does, the next must still be answered.
            reply |= self._no_answer(_worded(error))
        return json.dumps(reply, allow_nan=False)

    def _serve(self, line: Line, identity: Any) -> Reply:
        model, targets = self.file.model, self.file.model.task.names
        if any(name in line.given for name in self.tags):
            is_reading, is_result = True, any(n in line.values | line.unreadable for n in targets)
        else:
            is_result = any(name in line.given for name in targets)
            is_reading = not (is_result or self.tags)
        if not (is_reading or is_result):
            raise InputError("; ".join(["the line has none of the model's tags", *ignored(line)]))
        identity = None if self.time else identity  # A sample's time is enough to know it by.
        again = is_result and results.has_id(model, identity)
        reply = self._end_scan(line, is_reading)
        if is_reading and again and model.series:
            reply |= self._no_answer("the line has come before")
        elif is_reading:
            reply |= self._tag_reading(line) if line.tag else self._reading(line)
        if is_result:
            outcome = results.KNOWN if again else self._result(line, reply, identity)
            if not is_reading:
                status = "bad" if outcome.result in ("refused", "not saved") else "good"
                reply |= {"status": status, "reason": outcome.why}
            reply |= outcome._asdict()
        # The number of a row must not be given again after a crash, nor a settled result lost.
        elif (self.row or "settled" in reply) and self.file.try_to_save() and self.row:
            reply[self.row] = None
        return reply

    def _no_answer(self, reason: str) -> Reply:
        return dict.fromkeys(self.keys) | {"status": "bad", "reason": reason}

    def _reading(self, line: Line) -> Reply:
        model, reply = self.file.model, Reply()
        cells = line.cells(model)
        with collecting(passed_on=False) as findings:
            if model.series:
                after, answer = stepping.step(model, cells, None, self.coverage, self.accept)
            else:
                after, answer = model, stepping.answer_rows(model, cells, self.coverage)
        if self.row and model.series:
            reply[self.row] = int(history.next_row(model.series.of(self._group_of(line))))
        more = (
            [answer.low, answer.high]
            if model.task.has_intervals
            else _chances(model, cells, self._group_of(line))
        )
        values = [value for part in (answer.prediction, *more) for value in part.ravel().tolist()]
        reply |= dict.fromkeys(self.keys) | dict(zip(self.keys, map(_plain, values), strict=False))
        reply |= self._verdict(line, answer.status[0], answer.reason[0])
        self.file.model = after
        return reply | self._settled(results.settled(model, after, findings))

    def _tag_reading(self, line: Line) -> Reply:
        """Answer from the scan so far. Its row becomes history only once the scan has ended."""
        model, group = self.file.model, self._group_of(line)
        assert model.series and self.time
        if self.time not in line.values:
            raise InputError(line.lack(self.time))
        series = model.series.of(group)
        scan = self.scans.get(group) or Scan.after(series)
        scan = scan.with_reading(line, series)
        try:
            reply = self._reading(scan.line)
        finally:
            self.file.model = model
        if history.resumed_at(series, scan.stop):  # A line that is out of order is not kept.
            self.scans[group] = scan
        return {key: value for key, value in reply.items() if key != "settled"}

    def _end_scan(self, line: Line, is_reading: bool) -> Reply:
        """Make a row of the scan that is under way, unless this line belongs to it."""
        series, scan = self.file.model.series, self.scans.get(group := self._group_of(line))
        if not (series and scan and self.time in line.values):
            return {}
        time = time_of(line, series)
        if is_reading:
            ends = not line.tag or scan.ends_before(line.tag, time, self.pause)
        else:  # A result is stamped when its sample was taken, which may be long ago.
            ends = time - scan.stop > self.pause
        reply = self._reading(self.scans.pop(group).line) if ends else {}
        return {key: value for key, value in reply.items() if key == "settled"}

    def finish(self) -> None:
        """Make rows of the scans that are under way, as no more lines will come."""
        while self.scans:
            self._reading(self.scans.popitem()[1].line)

    def _group_of(self, line: Line) -> str | None:
        return self.group and category_key(line.values.get(self.group, [""])[0])

    def _verdict(self, line: Line, status: str, reason: str) -> Reply:
        """Add what the line shows to what the model has said of its row."""
        model = self.file.model
        used = [name for name in self.tags if name not in model.spare]
        gaps = [name for name in used if name not in line.values]
        usual = stepping.often_empty(model) if gaps else ()
        causes = [line.lack(name) for name in gaps if name in line.unreadable or name not in usual]
        causes += [line.doubts[name] for name in used if name in line.doubts]
        if causes and status != "bad":
            status = "bad" if len(gaps) == len(used) else "suspect"
        if len(causes) > _MOST_REASONS:
            causes[_MOST_REASONS:] = [f"and {len(causes) - _MOST_REASONS:,} more"]
        if self.time and self.time not in line.values:
            reason = line.lack(self.time)
        elif causes and reason in (
            f"{n!r} is {w}" for n in gaps for w in ("missing", "unfamiliar")
        ):
            reason = ""
        reasons = [reason, *causes, *self._remarks(line)]
        return {"status": status, "reason": "; ".join(filter(None, reasons))}

    def _remarks(self, line: Line) -> list[str]:
        """Return what the sender should hear, though it does not spoil the answer."""
        return ignored(line) + [text for name, text in line.doubts.items() if name == self.time]

    def _result(self, line: Line, reply: Reply, identity: Any) -> Outcome:
        before = self.file.model
        try:
            after, outcome = self._learn(before, line, reply)
            learnt = outcome.result == "learnt"
            self.file.model = results.with_id(before, after, identity if learnt else None)
        except Exception as error:  # The line's readings have been answered all the same.
            outcome = Outcome("refused", _worded(error))
        if failure := self.file.try_to_save():
            self.file.model = before  # So it is learnt once, whether or not it comes again.
            return Outcome("not saved", failure)
        if gone := results.settled(before, self.file.model, []):
            reply["settled"] = reply.get("settled", []) + self._settled(gone)["settled"]
        return outcome._replace(why="; ".join(filter(None, [outcome.why, *self._remarks(line)])))

    def _learn(self, model: Model, line: Line, reply: Reply) -> tuple[Model, Outcome]:
        state_of(model)  # Refuses a model that cannot learn.
        needed = [*model.task.names, *filter(None, [self.time, self.group, self.weight])]
        if lacking := [line.lack(name) for name in needed if name not in line.values]:
            raise InputError("; ".join(lacking))
        y = model.task.from_columns([line.values[name] for name in model.task.names])[0]
        weight = line.values[self.weight] if self.weight else None
        if weight is not None and weight[0] <= 0:
            raise InputError(f"its weight in {self.weight!r} is not above 0")
        if model.series:
            group = self._group_of(line)
            sample = Sample(self._sampled_at(model, line, reply, group), group)
            return results.learn_sample(model, sample, y, weight, self.accept)
        if not any(name in line.values for name in self.tags):
            raise InputError("this model is no soft sensor, so a result needs its row's inputs")
        return results.learn_row(model, line.cells(model), y, weight, self.accept)

    def _sampled_at(self, model: Model, line: Line, reply: Reply, group: Key) -> float:
        assert model.series
        if self.time:
            return time_of(line, model.series)
        assert self.row
        row = line.values.get(self.row, [np.nan])[0] if self.row in line.given else None
        row = reply.get(self.row, np.nan) if row is None else row
        if not (row < history.next_row(model.series.of(group)) and row % 1 == 0):
            raise InputError(
                f"this sensor has no time column, so a result needs its readings, or the "
                f"{self.row!r} that they were given in their reply"
            )
        return float(row)

    def _settled(self, outcomes: dict[Sample, Outcome]) -> Reply:
        if not (outcomes and (series := self.file.model.series)):
            return {}
        key = self.time_key or self.row
        settled = []
        for sample, outcome in outcomes.items():
            group = {self.group_key: sample.group} if self.group_key else {}
            settled.append({key: series.stamp(sample.time)} | group | outcome._asdict())
        return {"settled": settled}


def _chances(model: Model, cells: Cells, group: Key) -> list[NDArray]:
    """Return the probabilities of a new row, unless it is out of order."""
    if model.series:
        cells, times = history.timed(model.series, cells)
        if (series := history.resumed_at(model.series.of(group), times[0])) is None:
            return []
        cells = history.appended(series, cells, times)[1]
    return [model.predict(cells).probabilities()]


def _distinct(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _plain(value: Any) -> Any:
    """Return a single value that strict JSON can hold, or else None."""
    value = value.item() if isinstance(value, np.generic) else value
    finite = isinstance(value, float) and math.isfinite(value)
    return value if finite or isinstance(value, str | int) else None


def _worded(error: Exception) -> str:
    known = isinstance(error, InputError)
    return for_commands(error) if known else f"imrelm failed on this line: {error!r}"
