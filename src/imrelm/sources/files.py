"""Rows from a file or a folder, read again for each pass so that memory stays bounded.

The columns get their roles here: target, weight, group or input. The targets may be in a lab's
table, which is joined by the samples' names.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows, Schema
from imrelm.data.checks import MAX_WEIGHT
from imrelm.data.spelling import Kind, category_key, name_key
from imrelm.errors import InputError, Remedy, counted, listing, warn
from imrelm.reading.files import open_table
from imrelm.reading.layouts import TRANSPOSE, arranged, check_layout
from imrelm.reading.matching import Match, open_like
from imrelm.reading.options import Origin, ReadOptions
from imrelm.reading.scans import ScanTable
from imrelm.reading.table import Block
from imrelm.reading.typed import TypedTable
from imrelm.sources.source import Layout, LocalSource, hash_groups
from imrelm.tasks.classification import Classification, Multilabel
from imrelm.tasks.regression import Regression
from imrelm.tasks.task import Task

_EXTENSION = re.compile(r"\.[a-z]\w{0,4}$")
_REPLICATE = re.compile(r"\.\d+$")  # OPUS numbers the scans of a sample in place of an extension.
MOST_NUMBERED_CLASSES = 20  # A target with more whole numbers is more likely a count.


def sample_column(table: TypedTable, on: str | None) -> str | None:
    """Return the column that names the samples: the one asked for, or else the layout's own."""
    return table.find(on) if on and table.has([on]) else table.samples


class References:
    """The row of `lab` for each row of `table`. The `columns` are read from there."""

    def __init__(self, table: TypedTable, lab: TypedTable, on: str, columns: Collection[str]):
        self.table, self.lab, self.columns = table, lab, list(columns)
        names, *values, lines = _texts(lab, [lab.find(on), *self.columns])
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(names):
            rows.setdefault(_key(name), []).append(row)
        rows.pop("", None)
        if not (own := sample_column(table, on)) and rows.keys() & map(_key, table.names):
            raise InputError(f"The samples of {lab.name} are columns of {table.name}.", TRANSPOSE)
        scans, _ = _texts(table, [own or table.find(on)])
        files = isinstance(table, ScanTable)
        keys = _matches([*map(_key, scans)], rows.keys(), files)
        for key in filter(None, dict.fromkeys(keys)):
            if any(len({column[row] for row in rows[key]}) > 1 for column in values):
                places = ", ".join(str(lines[row]) for row in rows[key][:8])
                raise InputError(
                    f"In {lab.name}, {names[rows[key][0]][:60]!r} has different references in "
                    f"rows {places}. Keep one row for each sample, such as their mean."
                )
        unused = rows.keys() - keys
        lone_scans = [scan for scan, key in zip(scans, keys, strict=True) if not key]
        lone_rows = [names[rows[key][0]] for key in rows if key in unused]
        if not any(keys):
            raise InputError(
                f"No name in {table.name}, such as {listing(lone_scans, 3)}, is in {lab.name}, "
                f"which has {listing(lone_rows, 3) or 'none'}.",
                Remedy(command="Give --on the column that names the samples."),
            )
        for lone, one, other in (lone_scans, table, lab), (lone_rows, lab, table):
            if lone:
                text = f"{other.name} has no match for {counted(len(lone), 'name')} in {one.name}"
                warn(f"{text}: {listing(lone, 20)}.", "unmatched", rows=len(lone))
        self._rows = np.array([rows[key][0] if key else -1 for key in keys])
        # A lab's table may list each file, and those are still scans of one sample.
        pairs = zip(keys, map(_key, scans), strict=True)
        samples = [_REPLICATE.sub("", key) if files and key == scan else key for key, scan in pairs]
        matched = [*filter(None, samples)]
        self.replicates = np.array(samples, object) if len(set(matched)) < len(matched) else None
        if self.replicates is not None:
            table.note(f"The {len(matched):,} matched scans are of {len(set(matched)):,} samples.")

    def blocks(self, kinds: Mapping[str, Kind], verbatim: Sequence[str] = ()) -> Iterator[Block]:
        """Yield the table's blocks with the lab's columns. Each is typed as its own file has it."""
        theirs = {name: kind for name, kind in kinds.items() if name in self.columns}
        blocks, values, start = list(self.lab.blocks(theirs)), {}, 0
        for name, kind in theirs.items():
            gap = np.array([None if kind == "category" else np.nan])  # For row -1.
            values[name] = np.concatenate([*(block.columns[name] for block in blocks), gap])
        own = {name: kind for name, kind in kinds.items() if name not in theirs}
        for block in self.table.blocks(own, verbatim or self.table.names[:1]):
            rows = self._rows[start : (start := start + len(block.lines))]
            yield replace(block, columns=block.columns | {n: v[rows] for n, v in values.items()})


def _texts(table: TypedTable, names: Sequence[str]) -> list[NDArray]:
    """Return these columns as written, and then the rows' numbers."""
    parts = [[*map(b.verbatim.__getitem__, names), b.lines] for b in table.blocks({}, names)]
    return [*map(np.concatenate, zip(*parts, strict=True))]


def _key(name: str) -> str:
    return name_key(name).replace(" ", "")


def _matches(scans: list[str], known: Collection[str], files: bool) -> list[str]:
    """Return the known name of each scan, or an empty one."""
    # Where samples are called 2 and 2.5, a scan of 1.5 is not a replicate of 1.
    decimals = any(map(_REPLICATE.search, known))

    def match(scan: str) -> str:
        stem = _EXTENSION.sub("", scan)
        sample = _REPLICATE.sub("", stem) if not decimals or (files and stem == scan) else stem
        return next((name for name in (scan, stem, sample) if name in known), "")

    return [*map(match, scans)]


@dataclass
class FileSource(LocalSource):
    layout: Layout
    table: TypedTable
    match: Match
    targets: tuple[str, ...]
    weight: str | None = None
    group: str | None = None
    references: References | None = None  # If the targets are in a lab's table.
    unlabelled: int = 0  # Rows left out for lack of a target, known after a pass.

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def notes(self) -> list[str]:
        rows = counted(self.unlabelled, "row")
        lacking = [f"Left out {rows} of {self.name} for lack of a target."] * bool(self.unlabelled)
        lab = self.references.lab.notes if self.references else []
        return self.table.notes + lab + lacking

    def read(self) -> Iterator[Rows]:
        task = self.layout.task
        kinds = self.match.kinds | dict.fromkeys(self.targets, task.kind)
        extras: dict[str | None, Kind] = {self.weight: "number", self.group: "category"}
        kinds |= {name: kind for name, kind in extras.items() if name is not None}
        start = skipped = 0
        for block in (self.references or self.table).blocks(kinds):
            y, present = task.from_columns([block.columns[name] for name in self.targets])
            weight, index = self._weights(block, present), start + np.cumsum(present) - 1
            group = self._groups(block, present, start + skipped)
            rows = Rows(self.match.cells(block), y, weight, index, group)
            count = int(present.sum())
            start, skipped = start + count, skipped + len(rows) - count
            if count:
                yield rows if count == len(rows) else rows[present]
        self.unlabelled = skipped
        if not start:
            raise InputError(f"No row of {self.table.name} has a value for every target.")

    def places(self, index: NDArray) -> list[str]:
        task, places, start = self.layout.task, [], 0
        samples = [*filter(None, [sample_column(self.table, self.table.options.layout.on)])]
        kinds = dict.fromkeys(self.targets, task.kind)
        for block in (self.references or self.table).blocks(kinds, samples):
            own = np.flatnonzero(task.from_columns([block.columns[n] for n in self.targets])[1])
            for row in own[index[(start <= index) & (index < start + len(own))] - start]:
                name = f" ({block.verbatim[samples[0]][row][:60]!r})" if samples else ""
                places.append(f"row {block.lines[row]}{name}")
            start += len(own)
        return places

    def _weights(self, block: Block, present: NDArray) -> NDArray:
        if self.weight is None:
            return np.ones(len(present))
        weight = block.columns[self.weight]
        self._require(block, ~present | (weight >= 0), self.weight, "a weight of at least 0")
        wanted = f"a weight of at most {MAX_WEIGHT:g}"
        self._require(block, ~present | (weight <= MAX_WEIGHT), self.weight, wanted)
        return weight

    def _groups(self, block: Block, present: NDArray, first: int) -> NDArray | None:
        if self.group is None:
            samples = self.references.replicates if self.references else None
            return None if samples is None else hash_groups(samples[first : first + len(present)])
        labels = block.columns[self.group]
        self._require(block, ~present | labels.astype(bool), self.group, "a group")
        return hash_groups(labels, key=lambda text: category_key(text or ""))

    def _require(self, block: Block, holds: NDArray, column: str, wanted: str) -> None:
        if not holds.all():
            line = block.lines[np.argmin(holds)]
            raise InputError(f"In {self.table.name}, row {line} needs {wanted} in {column!r}.")


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named."""

    targets: Sequence[str] | None
    weight: str | None = None
    group: str | None = None
    drop: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    task: str | None = None
    why: str = "--task says so"  # The reason for that task.


def training_source(
    data: str,
    reading: ReadOptions,
    roles: Roles,
    lab: TypedTable | None = None,
    time: str | None = None,
) -> tuple[FileSource, str]:
    """Return the rows to learn from, and the reason for the task.

    With a `lab`, the targets and the weights are its columns. They are joined by the samples'
    names if the layout says where those are, and otherwise only a series can read the rows.
    """
    table = open_table(data, reading, [*(roles.targets or ()), *filter(None, [time])])
    if isinstance(table, ScanTable) and not lab:
        remedy = "Name the references' table with --lab, and its column of names with --on."
        raise InputError(f"The scans in {data} hold no target.", Remedy(command=remedy))
    table = arranged(table, roles.targets or (), strict=True)
    check_layout(table, () if lab else roles.targets or ())
    results = lab or table
    if not (asked := roles.targets or results.targets):
        has = f"{results.name} has {listing(results.names)}."
        raise InputError(f"Name the column to predict with --target. {has}")
    targets = tuple(map(results.find, asked))
    on = reading.layout.on
    grouped = table if on and roles.group and not results.has([roles.group]) else results
    weight = roles.weight and results.find(roles.weight)
    group = roles.group and grouped.find(roles.group)
    special = [*targets, *filter(None, (weight, group))]
    dropped = {part for name in roles.drop or () for part in _parts(table, name)}
    if twice := [name for name in special if special.count(name) > 1 or name in dropped]:
        flags = "--target, --weight, --group and --drop"
        raise InputError(f"{twice[0]!r} is named twice among {flags}.")
    parts = reading.layout.time if len(reading.layout.time) > 1 else ()
    dropped |= {table.find(name) for name in (*special, *parts) if table.has([name])}
    dropped |= {*filter(None, (sample_column(table, on), table.samples))}
    references = None
    if lab and on:
        references = References(table, lab, on, [name for name in special if lab.has([name])])
    if not (inputs := tuple(name for name in table.names if name not in dropped)):
        remedy = "Check --sep and --drop."
        raise InputError(f"{table.name} has no column left to predict from. {remedy}")

    declared = {part for name in roles.categorical or () for part in _parts(table, name)}
    declared |= {name for name in table.names if table.stated_kind(name) == "category"}
    kinds: dict[str, Kind] = dict.fromkeys(declared, "category")
    unknown = inputs if roles.task == "classification" else inputs + targets
    kinds |= table.kinds([name for name in (inputs if lab else unknown) if name not in kinds])
    kinds |= lab.kinds(unknown[len(inputs) :]) if lab else {}
    task, why = _task(results, targets, kinds, roles, targets[0] in declared)
    stated = tuple(name for name in inputs if name in declared)
    schema = Schema(
        inputs, tuple(kinds[n] for n in inputs), named=True, declared=stated, dialect=table.dialect
    )
    match = Match(schema, dict(enumerate(inputs)))
    layout = Layout(schema, task, from_text=True, seen=match.seen)
    return FileSource(layout, table, match, targets, weight, group, references), why


def _parts(table: TypedTable, name: str) -> list[str]:
    """Return the column of this name, or those that its lists were flattened into."""
    return [f"{name}[{key}]" for key in table.dialect.nested.get(name, ())] or [table.find(name)]


def _task(
    table: TypedTable, targets: tuple[str, ...], kinds: dict[str, Kind], roles: Roles, stated: bool
) -> tuple[Task, str]:
    several = len(targets) > 1
    classes = Multilabel(targets) if several else Classification(targets, declared=stated)
    quantities = Regression(targets, flat=not several)
    if roles.task:
        return {"classification": classes, "regression": quantities}[roles.task], roles.why
    if dates := [name for name in targets if kinds[name] == "date"]:
        raise InputError(f"The target {dates[0]!r} holds dates. Predict a number or a class.")
    if texts := [name for name in targets if kinds[name] == "category"]:
        try:
            if several:
                next(table.blocks(dict.fromkeys(texts, "number")))
        except InputError:
            raise InputError(
                f"Several targets must all be numbers, or true and false, unlike {listing(texts)}. "
                "Fit one model for each target."
            ) from None
        return classes, "the target holds categories"

    values = np.empty(0)
    for block in table.blocks(dict.fromkeys(targets, "number")):
        found = np.concatenate([values, *block.columns.values()])
        values = np.unique(found[~np.isnan(found)])
        if len(values) > MOST_NUMBERED_CLASSES:
            return quantities, f"the target takes more than {MOST_NUMBERED_CLASSES} values"
    if several and np.isin(values, (0, 1)).all():
        return classes, "every target is 0 or 1"
    if several:
        return quantities, "there are several numeric targets"
    if len(values) > 2 and (values % 1).any():
        return quantities, "the target has fractions"
    few = f"the target takes only {len(values)} values; for a quantity, pass --task regression"
    return classes, few


def validation_source(
    layout: Layout,
    data: str,
    reading: ReadOptions,
    origin: Origin,
    targets: Sequence[str],
    joined: References | None = None,
) -> FileSource:
    """Open rows like those of training. If those were `joined` to a lab's table, these are too."""
    table, match, targets = open_like(data, reading, layout.schema, targets, origin)
    if joined and origin.layout.on:
        joined = References(table, joined.lab, origin.layout.on, joined.columns)
        return FileSource(layout, table, match, layout.task.names, origin.weight, None, joined)
    weight = weights_as_fitted(table, origin) if targets else None
    return FileSource(layout, table, match, tuple(map(table.find, targets)), weight)


def weights_as_fitted(table: TypedTable, origin: Origin | None) -> str | None:
    """Return the column of weights to score with, if the fit had one and the table has it too."""
    if not (origin and origin.weight):
        return None
    # Without a header, a name is only a place, which a missing column would move.
    if table.has([origin.weight]) and (origin.header or len(table.names) == len(origin.columns)):
        return table.find(origin.weight)
    warn(
        f"The fit weighed rows by {origin.weight!r}, which {table.name} lacks. Its rows count "
        "alike, so its scores may differ from the fit's for that reason alone.",
        "no weights",
        [origin.weight],
    )
    return None


def open_standards(
    paths: Sequence[str],
    reading: ReadOptions,
    origin: Origin,
    schema: Schema,
    spare: frozenset[str],
) -> list[Cells]:
    opened = (open_like(path, reading, schema, (), origin, spare) for path in paths)
    return [Cells.join(list(match.read(table))) for table, match, _ in opened]
