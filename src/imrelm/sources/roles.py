"""Gives a file's columns their roles (target, weight, group, input), and infers the task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imrelm.data.cells import Schema
from imrelm.data.spelling import Kind
from imrelm.errors import InputError, Remedy, listing, warn
from imrelm.reading.files import open_table
from imrelm.reading.layouts import arranged, check_layout
from imrelm.reading.matching import Match, open_like
from imrelm.reading.options import Origin, ReadOptions
from imrelm.reading.scans import ScanTable
from imrelm.reading.typed import TypedTable
from imrelm.sources.files import FileSource
from imrelm.sources.references import References, sample_column
from imrelm.sources.source import Layout
from imrelm.tasks.classification import Classification, Multilabel
from imrelm.tasks.regression import Regression
from imrelm.tasks.task import Task

MOST_NUMBERED_CLASSES = 20  # A target with more whole numbers is more likely a count.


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
        raise InputError(
            f"{twice[0]!r} is named twice among --target, --weight, --group and --drop."
        )
    parts = reading.layout.time if len(reading.layout.time) > 1 else ()
    dropped |= {table.find(name) for name in (*special, *parts) if table.has([name])}
    dropped |= {*filter(None, (sample_column(table, on), table.samples))}
    references = None
    if lab and on:
        references = References(table, lab, on, [name for name in special if lab.has([name])])
    inputs = tuple(name for name in table.names if name not in dropped)
    if not inputs:
        raise InputError(
            f"{table.name} has no column left to predict from. Check --sep and --drop."
        )

    declared = {part for name in roles.categorical or () for part in _parts(table, name)}
    declared |= {name for name in table.names if table.stated_kind(name) == "category"}
    kinds: dict[str, Kind] = dict.fromkeys(declared, "category")
    unknown = inputs if roles.task == "classification" else inputs + targets
    kinds |= table.kinds([name for name in (inputs if lab else unknown) if name not in kinds])
    kinds |= lab.kinds(unknown[len(inputs) :]) if lab else {}
    task, why = _task(results, targets, kinds, roles.task, targets[0] in declared)
    why = roles.why if roles.task else why
    schema = Schema(
        inputs,
        tuple(kinds[name] for name in inputs),
        named=True,
        declared=tuple(name for name in inputs if name in declared),
        dialect=table.dialect,
    )
    match = Match(schema, dict(enumerate(inputs)))
    layout = Layout(schema, task, from_text=True, seen=match.seen)
    return FileSource(layout, table, match, targets, weight, group, references), why


def _parts(table: TypedTable, name: str) -> list[str]:
    """Return the column of this name, or those that its lists were flattened into."""
    return [f"{name}[{key}]" for key in table.dialect.nested.get(name, ())] or [table.find(name)]


def _task(
    table: TypedTable,
    targets: tuple[str, ...],
    kinds: dict[str, Kind],
    asked: str | None,
    declared: bool,
) -> tuple[Task, str]:
    several = len(targets) > 1
    classes = Multilabel(targets) if several else Classification(targets, declared=declared)
    quantities = Regression(targets, flat=not several)
    if asked:
        return {"classification": classes, "regression": quantities}[asked], ""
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
