"""`imrelm run`: one reply to each reading, result or broken line, and a model kept saved."""

import json
import math
import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from hashlib import blake2b
from itertools import zip_longest
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.cli.output import distinct, note
from imrelm.cli.run_input import Line, LineReader, Scan, input_lines
from imrelm.data.cells import Cells, Rows
from imrelm.data.spelling import Kind, category_key, name_key
from imrelm.errors import Finding, InputError, collecting, for_commands
from imrelm.model.model import Model
from imrelm.online.updates import state_of
from imrelm.series import history
from imrelm.series.timing import Key, Results, Series, Sheet
from imrelm.sources.source import HeldRows, Layout
from imrelm.storage.atomic import keep_previous, previous_of, reserved
from imrelm.storage.file import read_model, write_model
from imrelm.training.progress import Progress
from imrelm.trust.conformal import check_share
from imrelm.workflow import stepping, updating

Reply = dict[str, Any]
Sample = tuple[float, Key]  # When it was taken, and its group.

_OWN_KEYS = "low", "high", "status", "reason", "result", "why", "settled"
_MOST_REASONS = 5  # More would bury the first, when a whole spectrum is missing.
_MOST_IDS = 200  # Lines that a sender may have in flight, at 20 bytes each in the model file.
_SAVE_EVERY = 60.0  # Seconds of readings that a crash may cost. Fewer would wear the disk sooner.
_KNOWN = "already learnt", "the model has learnt this sample's result, and keeps the first value"
_WAITING = "waiting", "the readings have not yet reached its time"


def serve(path: Path, coverage: float, accept_unfamiliar: bool) -> None:
    """Answer standard input. Keep other writers out, and save at the end, however that comes."""
    check_share(coverage, "--coverage")
    with ExitStack() as stack:
        if read_model(path).state:
            waiting = f"Waiting for another command to finish with {path}."
            stack.enter_context(reserved(path, lambda: note(waiting)))
        else:
            note(f"{path} was saved only to predict, so it learns nothing and is not saved.")
        file = LiveFile(path)  # Read again, as it may have changed during the wait.
        stack.callback(file.save)
        server = Server(file, coverage, updating.Accept.of(False, accept_unfamiliar))
        stack.callback(server.finish)
        note(f"Running {path}. Send one JSON object a line.")
        try:
            for line in input_lines():
                if line.strip():
                    print(server.reply(line), flush=True)
                file.save_if_due()
        except (BrokenPipeError, KeyboardInterrupt, SystemExit) as stop:
            # Python flushes the output on exit, which would fail, or wait for a stalled reader.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
            if not isinstance(stop, BrokenPipeError):
                raise


class LiveFile:
    """Holds the `model` as it is now. Models are immutable, so an interruption finds it whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = self._saved = read_model(path)
        self._stamp, self._tried = _stamp(path), monotonic()

    def save(self) -> None:
        if self.model is self._saved or self.model.state is None:
            return
        self._tried = monotonic()
        self._check_not_replaced()
        # A run that only continues another leaves the copy from before the first of them.
        kinds = [entry["kind"] for entry in self._saved.log if entry["learnt"]]
        copied = kinds[-1:] == ["live"] and previous_of(self.path).exists()
        if self.model.network is not self._saved.network and not copied and self.path.exists():
            note(f"Kept the model as it was in {keep_previous(self.path)}.")
        try:
            write_model(self.model, self.path)
        finally:  # A signal may come just after the file has been replaced.
            self._stamp = _stamp(self.path)
        self._saved = self.model

    def try_to_save(self) -> str:
        """Save, or else return why that failed."""
        try:
            self.save()
        except (OSError, InputError) as error:
            note(f"Warning: Could not save {self.path}: {for_commands(error)}")
            return f"the model could not be saved: {for_commands(error)}"
        return ""

    def save_if_due(self) -> None:
        self._check_not_replaced()
        if monotonic() - self._tried >= _SAVE_EVERY:
            self.try_to_save()

    def _check_not_replaced(self) -> None:
        """Locks keep out imrelm's own writers, but not a user who copies a file over this one."""
        if self.model.state and _stamp(self.path) not in (None, self._stamp):
            raise InputError(
                f"Another program has replaced {self.path}, so this run has stopped rather than "
                "save over it. Start it again to use the new file."
            )


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # The next save will put it back, or say why it cannot.
        return None
    return status.st_size, status.st_mtime_ns


class Server:
    def __init__(self, file: LiveFile, coverage: float, accept: updating.Accept) -> None:
        self.file, self.coverage, self.accept = file, coverage, accept
        model = file.model
        series, task, origin = model.series, model.task, model.origin
        self.time = series.timing.time if series else None
        self.weight = origin.weight if origin else None
        self.group = series.timing.group if series else None
        self.tags = [name for name in model.schema.names if name not in (self.time, self.group)]
        self.pause = (origin and origin.layout.pause) or 0.0
        self.scans: dict[str | None, Scan] = {}  # For each group, the one that is under way.
        self.settled: list[Reply] = []  # The results that stopped waiting during this line.
        columns = {*model.schema.names, *task.names, *(origin.columns if origin else ())}
        # A sender's own names for a line and for a row give way to columns of those names.
        taken = set(map(name_key, columns))
        self.id = distinct("id", taken)
        self.row = distinct("row", taken) if series and not self.time else None
        others: dict[str, Kind | None] = {self.id: None}
        others |= {name: "number" for name in (self.weight, self.row) if name}
        self.read = LineReader(model, others)

        # In a reply, the protocol's keys come first, so that every sender can rely on them.
        taken = {*_OWN_KEYS, self.id, *filter(None, [self.row])}
        self.time_key = self.time and distinct(self.time, taken)
        self.group_key = self.group and distinct(self.group, taken)
        self.keys = [distinct(name, taken) for name in task.names]
        if not task.has_intervals:
            self.keys += [distinct(f"p_{label}", taken) for label in task.outputs]
        elif len(task.names) == 1:
            self.keys += ["low", "high"]
        else:
            ends = (f"{name}_{end}" for end in ("low", "high") for name in task.names)
            self.keys += [distinct(name, taken) for name in ends]

    def reply(self, text: bytes) -> str:
        reply: Reply = {self.time_key: None} if self.time_key else {}
        self.settled = []
        try:
            line = self.read(text)
            echoed = (self.time, self.time_key), (self.group, self.group_key), (self.id, self.id)
            reply |= {k: _plain(line.given[n]) for n, k in echoed if k and n in line.given}
            # A sample's time is enough to know it by.
            reply |= self._serve(line, None if self.time else reply.get(self.id))
        except Exception as error:  # Whatever one line does, the next must still be answered.
            reply |= self._no_answer(_worded(error))
        if self.settled:
            reply["settled"] = self.settled
        return json.dumps(reply, allow_nan=False)

    def finish(self) -> None:
        """Make rows of the scans that are under way, as no more lines will come."""
        while self.scans:
            self._reading(self.scans.popitem()[1].line)

    def _serve(self, line: Line, identity: Any) -> Reply:
        model, targets = self.file.model, self.file.model.task.names
        if any(name in line.given for name in self.tags):
            is_reading, is_result = True, any(n in line.values | line.unreadable for n in targets)
        else:
            is_result = any(name in line.given for name in targets)
            is_reading = not (is_result or self.tags)
        if not (is_reading or is_result):
            raise InputError("; ".join(["the line has none of the model's tags", *line.ignored()]))
        digest = None if identity is None else _digest(identity)
        again, reply = is_result and digest in model.ids, Reply()
        self._end_scan(line, is_reading)
        if is_reading and again and model.series:
            reply = self._no_answer("the line has come before")
        elif is_reading:
            reply = self._tag_reading(line) if line.tag else self._reading(line)
        if is_result:
            result, why = _KNOWN if again else self._result(line, reply, digest)
            if not is_reading:
                status = "bad" if result in ("refused", "not saved") else "good"
                reply = {"status": status, "reason": why}
            return reply | {"result": result, "why": why}
        # The number of a row must not be given again after a crash, nor a settled result lost.
        if (self.row or self.settled) and self.file.try_to_save() and self.row:
            reply[self.row] = None
        return reply

    def _no_answer(self, reason: str) -> Reply:
        return dict.fromkeys(self.keys) | {"status": "bad", "reason": reason}

    def _reading(self, line: Line, keep: bool = True) -> Reply:
        """Answer a row, and `keep` it as history."""
        model, group, reply = self.file.model, self._group_of(line), Reply()
        cells = line.cells(model)
        with collecting(passed_on=False) as findings:
            if model.series:
                after, answer = stepping.step(model, cells, None, self.coverage, self.accept)
            else:
                after, answer = model, stepping.answer_rows(model, cells, self.coverage)
        if self.row and model.series:
            reply[self.row] = int(history.next_row(model.series.of(group)))
        ends = [answer.low, answer.high]
        more = ends if model.task.has_intervals else _chances(model, cells, group)
        values = [value for part in (answer.prediction, *more) for value in part.ravel().tolist()]
        reply |= dict.fromkeys(self.keys) | dict(zip(self.keys, map(_plain, values), strict=False))
        reply |= self._verdict(line, answer.status[0], answer.reason[0])
        if keep:
            self.file.model = after
            self._settle(model, findings)
        return reply

    def _tag_reading(self, line: Line) -> Reply:
        """Answer from the scan so far. Its row becomes history only once the scan has ended."""
        assert self.file.model.series and self.time
        if self.time not in line.values:
            raise InputError(line.lack(self.time))
        series = self.file.model.series.of(group := self._group_of(line))
        scan = (self.scans.get(group) or Scan.after(series)).with_reading(line, series)
        reply = self._reading(scan.line, keep=False)
        if history.resumed_at(series, scan.stop):  # A line that is out of order is not kept.
            self.scans[group] = scan
        return reply

    def _end_scan(self, line: Line, is_reading: bool) -> None:
        """Make a row of the scan that is under way, unless this line belongs to it."""
        series, scan = self.file.model.series, self.scans.get(group := self._group_of(line))
        if not (series and scan and self.time in line.values):
            return
        time = line.time(series)
        ends = time - scan.stop > self.pause
        if is_reading:  # A result's stamp may be long ago, but a reading's then starts a new scan.
            repeats = not line.tag or scan.times.get(line.tag, time) != time
            ends = repeats or abs(time - scan.stop) > self.pause
        if ends:
            self._reading(self.scans.pop(group).line)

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
        repeats = (f"{name!r} is {word}" for name in gaps for word in ("missing", "unfamiliar"))
        if self.time and self.time not in line.values:
            reason = line.lack(self.time)
        elif causes and reason in repeats:
            reason = ""
        reasons = [reason, *causes, *self._remarks(line)]
        return {"status": status, "reason": "; ".join(filter(None, reasons))}

    def _remarks(self, line: Line) -> list[str]:
        """Return what the sender should hear, though it does not spoil the answer."""
        return line.ignored() + [text for name, text in line.doubts.items() if name == self.time]

    def _result(self, line: Line, reply: Reply, digest: str | None) -> tuple[str, str]:
        """Learn a result and save the model. Return what became of it, and why.

        It is "learnt", "waiting", "already learnt", "refused" or "not saved".
        """
        before = self.file.model
        try:
            after, result, why = self._learn(line, reply)
            ids = (*before.ids, digest) if digest and result == "learnt" else before.ids
            self.file.model = before if after is before else replace(after, ids=ids[-_MOST_IDS:])
        except Exception as error:  # The line's readings have been answered all the same.
            result, why = "refused", _worded(error)
        if failure := self.file.try_to_save():
            self.file.model = before  # So it is learnt once, whether or not it comes again.
            return "not saved", failure
        self._settle(before, [])
        return result, "; ".join(filter(None, [why, *self._remarks(line)]))

    def _learn(self, line: Line, reply: Reply) -> tuple[Model, str, str]:
        state_of(model := self.file.model)  # Refuses a model that cannot learn.
        needed = [*model.task.names, *filter(None, [self.time, self.group, self.weight])]
        if lacking := [line.lack(name) for name in needed if name not in line.values]:
            raise InputError("; ".join(lacking))
        y = model.task.from_columns([line.values[name] for name in model.task.names])[0]
        weight = line.values[self.weight] if self.weight else None
        if weight is not None and weight[0] <= 0:
            raise InputError(f"its weight in {self.weight!r} is not above 0")
        first = np.zeros(1, np.intp)
        if not model.series:
            if not any(name in line.values for name in self.tags):
                raise InputError("this model is no soft sensor, so a result needs its row's inputs")
            rows = Rows(line.cells(model), y, np.ones(1) if weight is None else weight, first)
            source = HeldRows(Layout(model.schema, model.task, from_text=True), rows)
            with collecting(passed_on=False) as findings:
                after = updating.update(model, source, Progress(), self.accept, "live")
            return after, "refused" if after.network is model.network else "learnt", _why(findings)

        time, group = sample = self._sampled_at(line, reply, model.series), self._group_of(line)
        if _outcome(model, sample, [])[0] == "learnt":
            return model, *_KNOWN
        if (earlier := _waiting(model).get(sample)) is not None:
            if (earlier != y).any():
                raise InputError("another of that time waits")
            return model, *_WAITING
        groups = None if group is None else np.array([group], object)
        results = Results(np.array([time]), y, weight, first, first, groups)
        sheet, no_rows = Sheet("the line", results, stamped=True), Cells.of_gaps(model.schema, 0)
        with collecting(passed_on=False) as findings:
            after = stepping.step(model, no_rows, sheet, self.coverage, self.accept)[0]
        return after, *_outcome(after, sample, findings)

    def _sampled_at(self, line: Line, reply: Reply, series: Series) -> float:
        if not self.row:
            return line.time(series)
        row = reply.get(self.row, np.nan)
        if self.row in line.given:
            row = line.values.get(self.row, [np.nan])[0]
        if not (row < history.next_row(series.of(self._group_of(line))) and row % 1 == 0):
            raise InputError(
                f"this sensor has no time column, so a result needs its readings, or the "
                f"{self.row!r} that they were given in their reply"
            )
        return float(row)

    def _settle(self, before: Model, findings: list[Finding]) -> None:
        """Record what became of the results that have stopped waiting."""
        for time, group in _waiting(before):
            result, why = _outcome(self.file.model, (time, group), findings)
            if before.series and result != "waiting":
                named: dict = {self.time_key or self.row: before.series.stamp(time)}
                named |= {self.group_key: group} if self.group_key else {}
                self.settled.append(named | {"result": result, "why": why})


def _waiting(model: Model) -> dict[Sample, NDArray]:
    if not (model.series and (results := model.series.waiting)):
        return {}
    groups = () if results.group is None else results.group
    return dict(zip(zip_longest(results.time.tolist(), groups), results.y, strict=True))


def _outcome(model: Model, sample: Sample, findings: list[Finding]) -> tuple[str, str]:
    time, group = sample
    if model.series and model.series.of(group).has_learnt(np.array(time)):
        return "learnt", _why(findings)
    if sample in _waiting(model):
        return _WAITING
    return "refused", _why(findings) or "too many results were waiting for their rows"


def _digest(identity: Any) -> str:
    return blake2b(ascii(identity).encode(), digest_size=8).hexdigest()


def _why(findings: list[Finding]) -> str:
    """Here one flag accepts wild targets and unfamiliar inputs alike."""
    text = " ".join(finding.for_commands() for finding in findings)
    return text.replace("--accept-wild", "--accept-unfamiliar")


def _chances(model: Model, cells: Cells, group: Key) -> list[NDArray]:
    """Return the probabilities of a new row, unless it is out of order."""
    if model.series:
        cells, times = history.timed(model.series, cells)
        if (series := history.resumed_at(model.series.of(group), times[0])) is None:
            return []
        cells = history.appended(series, cells, times)[1]
    return [model.predict(cells).probabilities()]


def _plain(value: Any) -> Any:
    """Return a single value that strict JSON can hold, or else None."""
    value = value.item() if isinstance(value, np.generic) else value
    finite = isinstance(value, float) and math.isfinite(value)
    return value if finite or isinstance(value, str | int) else None


def _worded(error: Exception) -> str:
    known = isinstance(error, InputError)
    return for_commands(error) if known else f"imrelm failed on this line: {error!r}"
