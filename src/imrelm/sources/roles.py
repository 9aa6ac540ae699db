"""Works out, from a table and a few flags, what is to be learnt from what."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from imrelm.errors import InputError, listing
from imrelm.features.cells import Schema
from imrelm.features.spelling import GAP_WORDS, GAPS, Kind
from imrelm.model.classification import Classification
from imrelm.model.model import Model, Origin
from imrelm.model.multilabel import Multilabel
from imrelm.model.regression import Regression
from imrelm.model.task import Task
from imrelm.reading.files import open_table
from imrelm.reading.matching import Match, open_like
from imrelm.reading.options import ReadOptions
from imrelm.reading.typed import TypedTable
from imrelm.sources.files import FileSource
from imrelm.sources.source import Layout

MOST_NUMBERED_CLASSES = 20


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named."""

    targets: Sequence[str] | None
    weight: str | None = None
    group: str | None = None
    drop: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    task: str | None = None


def training_source(
    data: str,
    reading: ReadOptions,
    roles: Roles,
    lab: TypedTable | None = None,
    time: str | None = None,
) -> tuple[FileSource, str]:
    """Return the rows to learn from, and the reason for the task.

    With a `lab`, the targets and the weights are its columns, and only a series can read the rows.
    """
    table = open_table(data, reading, [*(roles.targets or ()), *filter(None, [time])])
    results = lab or table
    asked = roles.targets or results.targets
    if not asked:
        raise InputError(
            f"Name the column to predict with --target. {results.name} has "
            f"{listing(results.names)}."
        )
    targets = tuple(map(results.find, asked))
    weight, group = (name and results.find(name) for name in (roles.weight, roles.group))
    special = [*targets, *filter(None, (weight, group))]
    dropped = {part for name in roles.drop or () for part in _parts(table, name)}
    if twice := [name for name in special if special.count(name) > 1 or name in dropped]:
        raise InputError(
            f"{twice[0]!r} is named twice among --target, --weight, --group and --drop."
        )
    dropped |= {table.find(name) for name in special if table.has([name])}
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
    schema = Schema(
        inputs,
        tuple(kinds[name] for name in inputs),
        named=True,
        declared=tuple(name for name in inputs if name in declared),
        dialect=table.dialect,
    )
    layout = Layout(schema, task, from_text=True)
    return FileSource(
        layout, table, Match(schema, dict(enumerate(inputs))), targets, weight, group
    ), why


def _parts(table: TypedTable, name: str) -> list[str]:
    """Return the column of this name, or those that its lists were spread into."""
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
        return {"classification": classes, "regression": quantities}[asked], "--task says so"
    if dates := [name for name in targets if kinds[name] == "date"]:
        raise InputError(f"The target {dates[0]!r} holds dates. Predict a number or a class.")
    if texts := [name for name in targets if kinds[name] == "category"]:
        if several:
            _check_flags(table, texts)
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


def _check_flags(table: TypedTable, targets: list[str]) -> None:
    try:
        next(table.blocks(dict.fromkeys(targets, "number")))
    except InputError:
        raise InputError(
            f"Several targets must all be numbers, or true and false, unlike {listing(targets)}. "
            "Fit one model for each target."
        ) from None


def labelled_source(
    model: Model,
    data: str,
    reading: ReadOptions,
    targets: Sequence[str] | None,
    weight: str | None = None,
    spare: Collection[str] | None = None,
) -> FileSource:
    """Return rows with targets, to rate the model on or to teach it."""
    targets = targets and in_model_order(model, targets)
    table, match, names = open_like(
        data,
        reading,
        model.schema,
        targets or model.task.names,
        model.origin,
        model.spare if spare is None else spare,
        [weight] if weight else [],
        model.labels,
    )

    def find(name: str, role: str) -> str:
        try:
            return table.find(name)
        except InputError as error:
            hint = f"If the {role} has another name here, pass --{role}."
            hint += " If a lab's table has it, pass --lab." if model.series else ""
            raise InputError(f"{error} {hint}") from None

    layout = Layout(model.schema, model.task, from_text=True)
    found = tuple(find(name, "target") for name in names)
    weight = weight and find(weight, "weight")
    taken, classes = [*match.kinds, *found], () if model.task.labels is None else model.task.labels
    if twice := [name for name in found if taken.count(name) > 1]:
        raise InputError(
            f"{twice[0]!r} is already an input or a target of the model. Give --target the column "
            f"that holds {listing(model.task.names)}."
        )
    if weight and (weight in found or match.kinds.get(weight, "number") != "number"):
        raise InputError(
            f"{weight!r} cannot hold the weights, since the model has another use for it."
        )
    if any(str(label).casefold() in GAPS and label not in GAP_WORDS for label in classes):
        table.literal |= set(found)  # A class such as NA.
    table.compare_marks(dict(zip(model.task.names, found, strict=True)), layout.schema.dialect)
    return FileSource(layout, table, match, found, weight)


def validation_source(
    source: FileSource, data: str, reading: ReadOptions, origin: Origin, labelled: bool = True
) -> FileSource:
    wanted = source.targets if labelled else ()
    table, match, targets = open_like(data, reading, source.layout.schema, wanted, origin)
    return FileSource(source.layout, table, match, tuple(map(table.find, targets)))


def in_model_order(model: Model, targets: Sequence[str]) -> list[str]:
    """Return the columns given with --target, one for each of the model's targets."""
    if len(targets) != len(model.task.names):
        raise InputError(f"Give --target {len(model.task.names)} times, once for each target.")
    return [targets[place] for place in model.task.arranged(targets)]
