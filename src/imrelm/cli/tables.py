"""Opens the tables that a command gives to a fitted model."""

from collections.abc import Sequence
from dataclasses import replace

from imrelm.data.spelling import GAP_WORDS, GAPS
from imrelm.errors import InputError, listing
from imrelm.model.model import Model
from imrelm.reading.matching import Match, open_like
from imrelm.reading.options import ReadOptions, TableLayout
from imrelm.reading.typed import TypedTable
from imrelm.series.files import later_plant
from imrelm.series.lab_file import open_lab
from imrelm.series.source import SeriesSource
from imrelm.sources.files import FileSource, References, weights_as_fitted
from imrelm.sources.source import Layout
from imrelm.tasks.task import target_places


def labelled_rows(
    model: Model,
    data: str,
    reading: ReadOptions,
    *,
    targets: Sequence[str] | None,
    lab: str | None,
    weight: str | None = None,
    learning: bool = False,
) -> FileSource | SeriesSource:
    """Return rows with targets, to score on. For `learning`, a series gives only its new ones."""
    on = joined_on(model, reading, lab)
    targets = _in_model_order(model, targets) if targets else model.task.names
    # A lab's table holds the targets and the weights, if there is one.
    own, keep = ((), []) if lab else (targets, [weight] if weight else [])
    spare = model.spare_in_updates if learning and not lab else model.spare
    table, match, names = open_like(
        data, reading, model.schema, own, model.origin, spare, keep, model.labels
    )
    layout = Layout(model.schema, model.task, from_text=True)
    if not lab:
        weight = weight or weights_as_fitted(table, model.origin)
        targets, weight = _find_columns(model, table, match, names, weight)
    elif on:
        results = open_references(lab, data, table.options, targets, on)
        weight = weight or weights_as_fitted(results, model.origin)
        targets, weight = _find_columns(model, results, match, targets, weight)
        joined = References(table, results, on, [*targets, *filter(None, [weight])])
        return FileSource(layout, table, match, targets, weight, references=joined)
    if not model.series:
        return FileSource(layout, table, match, tuple(targets), weight)
    plant = later_plant(
        model.series, model.task, table, match, lab, targets, weight, learning, model.origin
    )
    return SeriesSource.of(layout, plant, learning)


def _find_columns(
    model: Model, table: TypedTable, match: Match, names: Sequence[str], weight: str | None
) -> tuple[tuple[str, ...], str | None]:
    """Return the table's own names for the targets and the weights, which must be distinct."""

    def find(name: str, role: str) -> str:
        try:
            return table.find(name)
        except InputError as error:
            hint = f"If the {role} has another name here, pass --{role}."
            if model.series or table.options.layout.on:
                hint += " If a lab's table has it, pass --lab."
            raise InputError(f"{error} {hint}") from None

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
    table.compare_marks(dict(zip(model.task.names, found, strict=True)), model.schema.dialect)
    return found, weight


def _in_model_order(model: Model, targets: Sequence[str]) -> list[str]:
    """Return the columns given with --target, one for each of the model's targets."""
    if len(targets) != len(model.task.names):
        raise InputError(f"Give --target {len(model.task.names)} times, once for each target.")
    return [targets[place] for place in target_places(model.task.names, targets)]


def joined_on(model: Model, reading: ReadOptions, lab: str | None) -> str | None:
    """Return the column of samples' names, if any. Refuse a `lab` that cannot be joined."""
    fitted = model.origin.layout.on if model.origin else None
    on = None if model.series else reading.layout.on or fitted
    if lab and not (on or (model.series and model.series.timing.time)):
        by_name = "" if model.series else " To join by the samples' names, pass --on."
        raise InputError(f"--lab joins by time, but this model was fitted without --time.{by_name}")
    return on


def open_references(
    lab: str, data: str, reading: ReadOptions, targets: Sequence[str], on: str | None
) -> TypedTable:
    """Open a lab's table of samples, which may be upright beside transposed spectra."""
    try:
        return open_lab(lab, data, replace(reading, layout=TableLayout()), targets, on)
    except InputError:
        if not reading.layout.transposed:
            raise
        return open_lab(lab, data, reading, targets, on)
