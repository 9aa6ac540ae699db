"""Opens the tables that a command trains on or gives to a model, and says how they were read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from imrelm.cli.options import Training, number
from imrelm.cli.output import note
from imrelm.data.encoder import Encoder
from imrelm.data.spelling import GAP_WORDS, GAPS
from imrelm.errors import InputError, Remedy, listing, warn
from imrelm.model.model import Model
from imrelm.reading.matching import Match, open_like
from imrelm.reading.options import ReadOptions, TableLayout
from imrelm.reading.scans import ScanTable
from imrelm.reading.typed import TypedTable
from imrelm.report.description import describe_columns
from imrelm.series.files import first_series, later_plant, open_lab
from imrelm.series.source import SeriesSource
from imrelm.series.timing import Timing
from imrelm.sources.files import FileSource, References, Roles, training_source, weights_as_fitted
from imrelm.sources.source import Layout
from imrelm.spectra.treatments import spectrum_of
from imrelm.tasks.task import Task, target_places
from imrelm.training.progress import ConsoleProgress


def training_rows(
    flags: Training, data: str, reading: ReadOptions, loss: str
) -> tuple[Any, Any, str]:
    """Return the table's source, the source to learn from, and the reason for the task."""
    roles = Roles(
        flags.target, flags.weight, flags.group, flags.drop, flags.categorical, flags.task
    )
    if loss != "squared_error" and not flags.task:  # Counts look like classes.
        roles = replace(roles, task="regression", why=f"the {loss} loss is for quantities")
    time = tuple(flags.time or ())
    layout = replace(reading.layout, time=time, long=flags.long, group=flags.group)
    if len(time) > len(set(time[:2])):
        raise InputError("Give --time once, or twice: for the date, and for the time of day.")
    if flags.long and not flags.time:
        raise InputError("--long joins by time. Name the column that holds it with --time.")
    if flags.lab and not (flags.time or layout.on):
        raise InputError("--lab joins by time or by name. Give its column to --time or --on.")
    if layout.on and (flags.is_series or not flags.lab):
        raise InputError("--on joins the table given with --lab, and is not for a series.")
    reading = replace(reading, layout=layout)
    if not flags.is_series:
        targets = flags.target or ()
        lab = flags.lab and _open_references(flags.lab, data, reading, targets, layout.on)
        files, why = training_source(data, reading, roles, lab or None)
        if isinstance(files.table, ScanTable) and not flags.spectra:
            remedy = Remedy(command="To treat them as a spectrum, pass --spectra auto.")
            warn("The scans' channels are taken as separate inputs.", "scans", remedy=remedy)
        return files, files, why
    delay = flags.lab_delay and number(number(flags.lab_delay, int), float)
    lags, hold = number(flags.lags or "0", int), tuple(flags.hold or ())
    timing = Timing(layout.stamp, lags, delay, group=flags.group, hold=hold)
    roles = replace(roles, group=None)  # A series keeps its groups itself.
    files, series, why = first_series(data, reading, roles, timing, flags.lab)
    files.unlabelled = max(len(series.plant.timeline) - series.count(), 0)
    return files, series, why


class Narrator(ConsoleProgress):
    """Tells the user how a table was understood, before the long part of a fit."""

    def __init__(self, source: FileSource | SeriesSource, why: str, series: Any = None) -> None:
        self.source, self.why, self.series = source, why, series

    def lagged(self, series: Any) -> None:
        self.series = series

    def left_out(self, reasons: dict[str, str]) -> None:
        """They were listed with the other columns."""

    def understood(self, rows: int, encoder: Encoder, task: Task) -> None:
        note(f"Learning from {rows:,} rows of {self.source.name}.")
        note(*self.source.notes)
        alike: dict[str, list[str]] = {}
        for column in describe_columns(encoder, self.series):
            use = ", ".join(filter(None, (column["kind"], column["detail"])))
            alike.setdefault(use, []).append(column["name"])
        for use, names in alike.items():
            note(f"  {use}: {listing(names, most=8 if len(names) > 40 else 40)}")
        if spectrum_of(encoder):
            note(f"Spectrum: {spectrum_of(encoder)}.")
        note(f"Task: {task.name} of {listing(task.names)}, since {self.why}.")
        if task.labels is not None:
            note(f"  {task.width} classes: {listing([str(label) for label in task.labels])}")


def labelled_rows(
    model: Model,
    data: str,
    reading: ReadOptions,
    targets: Sequence[str] | None,
    lab: str | None,
    weight: str | None = None,
    learning: bool = False,
) -> FileSource | SeriesSource:
    """Return rows with targets, to score on. For `learning`, a series gives only its new ones."""
    on = joined_on(model, reading, lab)
    own_names = model.task.names
    if targets and len(targets) != len(own_names):
        raise InputError(f"Give --target {len(own_names)} times, once for each target.")
    targets = [targets[at] for at in target_places(own_names, targets)] if targets else own_names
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
        results = _open_references(lab, data, table.options, targets, on)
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
    taken = [*match.kinds, *found]
    if twice := [name for name in found if taken.count(name) > 1]:
        raise InputError(
            f"{twice[0]!r} is already an input or a target of the model. Give --target the column "
            f"that holds {listing(model.task.names)}."
        )
    if weight and (weight in found or match.kinds.get(weight, "number") != "number"):
        raise InputError(
            f"{weight!r} cannot hold the weights, since the model has another use for it."
        )
    if has_gap_like_class(model.task):
        table.literal |= set(found)
    table.compare_marks(dict(zip(model.task.names, found, strict=True)), model.schema.dialect)
    return found, weight


def has_gap_like_class(task: Task) -> bool:
    """Tell whether a class is spelt as a gap is, such as NA, so targets must be read literally."""
    classes = () if task.labels is None else task.labels
    return any(str(label).casefold() in GAPS and label not in GAP_WORDS for label in classes)


def joined_on(model: Model, reading: ReadOptions, lab: str | None) -> str | None:
    """Return the column of samples' names, if any. Refuse a `lab` that cannot be joined."""
    fitted = model.origin.layout.on if model.origin else None
    on = None if model.series else reading.layout.on or fitted
    if lab and not (on or (model.series and model.series.timing.time)):
        by_name = "" if model.series else " To join by the samples' names, pass --on."
        raise InputError(f"--lab joins by time, but this model was fitted without --time.{by_name}")
    return on


def _open_references(
    lab: str, data: str, reading: ReadOptions, targets: Sequence[str], on: str | None
) -> TypedTable:
    """Open a lab's table of samples, which may be upright beside transposed spectra."""
    try:
        return open_lab(lab, data, replace(reading, layout=TableLayout()), targets, on)
    except InputError:
        if not reading.layout.transposed:
            raise
        return open_lab(lab, data, reading, targets, on)
