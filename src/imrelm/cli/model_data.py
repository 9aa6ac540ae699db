"""Opens a table for a fitted model, and finds the model's columns in it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from numpy.typing import NDArray

from imrelm.cli.output import note
from imrelm.errors import InputError
from imrelm.model.model import Model, Origin
from imrelm.sources.files import FileSource
from imrelm.sources.source import Layout
from imrelm.tables.cells import Match, Schema
from imrelm.tables.files import open_table
from imrelm.tables.options import ReadOptions
from imrelm.tables.table import Table, counted


def open_data(data: str, reading: ReadOptions, expected: Sequence[str]) -> Table:
    if data.startswith("demo:"):
        from imrelm.cli.demo import DemoTable

        return DemoTable(data)
    return open_table(data, reading, expected)


def open_like(
    data: str,
    reading: ReadOptions,
    schema: Schema,
    targets: Sequence[str],
    origin: Origin | None,
    spare: Collection[str] = (),
    others: Sequence[str] = (),
) -> tuple[Table, Match, list[str]]:
    """Open a table like the one in training. Return it, its inputs and its targets' names.

    `others` are columns that the caller will use for something else.
    """
    if origin:
        if origin.dates and not reading.dates:
            note(f"Reading dates as in training, with --dates {origin.dates}.")
        header, dates = reading.header and origin.header, reading.dates or origin.dates
        reading = replace(reading, header=header, dates=dates, na=(*reading.na, *origin.gap_marks))
    table = open_data(data, reading, [*(schema.names if schema.named else ()), *targets, *others])
    if not reading.header and origin:
        own = dict(zip(_headerless_names(table, schema, targets, origin), table.names, strict=True))
        match = Match(schema, {place: own[name] for place, name in enumerate(schema.names)})
        return table, match, [own.get(name, f"the target {name}") for name in targets]
    if reading.header and schema.named:
        return table, schema.locate(table, spare), list(targets)

    rest = [name for name in table.names if name not in {*others, *targets}]
    if len(rest) != len(schema.names):
        rest = list(table.names)
    if len(rest) != len(schema.names):
        raise InputError(
            f"Without column names on both sides, columns are matched by position. The model "
            f"takes {len(schema.names)}, but {table.name} has {len(table.names)}. Give just the "
            "model's columns in their order, and name any target with --target."
        )
    table.notes.append("Matched the columns by position.")
    return table, Match(schema, dict(enumerate(rest))), list(targets)


def _headerless_names(
    table: Table, schema: Schema, targets: Sequence[str], origin: Origin
) -> Sequence[str]:
    unlabelled = [name for name in origin.columns if name not in targets]
    for names in origin.columns, unlabelled, schema.names:
        if len(names) == len(table.names):
            if names is not origin.columns:
                table.notes.append("Took the columns to be those of training, without the target.")
            return names
    raise InputError(
        f"{table.name} has {len(table.names)} columns and no header. Give the training file's "
        f"{len(origin.columns)} columns, or its {len(unlabelled)} without the target, in their "
        "order. If the columns were not told apart, pass --sep."
    )


def labelled_source(
    model: Model,
    data: str,
    reading: ReadOptions,
    targets: Sequence[str] | None,
    weight: str | None = None,
    spare: Collection[str] | None = None,
) -> FileSource:
    """Return rows with targets, to rate the model on or to teach it."""
    if targets and len(targets) != len(model.targets.names):
        raise InputError(f"Give --target {len(model.targets.names)} times, once for each target.")
    table, match, names = open_like(
        data,
        reading,
        model.encoder.schema,
        targets or model.targets.names,
        model.origin,
        model.encoder.unused if spare is None else spare,
        [weight] if weight else [],
    )

    def find(name: str, role: str) -> str:
        try:
            return table.find(name)
        except InputError as error:
            hint = f"If the {role} has another name here, pass --{role}."
            raise InputError(f"{error} {hint}") from None

    layout, found = Layout.of(model, from_text=True), tuple(find(name, "target") for name in names)
    return FileSource(layout, table, match, found, weight and find(weight, "weight"))


def note_reading(source: FileSource) -> None:
    for text in source.table.notes:
        note(text)
    if source.unlabelled:
        rows = counted(source.unlabelled, "row")
        note(f"Left out {rows} of {source.table.name} for lack of a target.")


def validation_source(
    source: FileSource, data: str, reading: ReadOptions, origin: Origin
) -> FileSource:
    table, match, targets = open_like(data, reading, source.layout.schema, source.targets, origin)
    return FileSource(source.layout, table, match, tuple(map(table.find, targets)))


def note_strange(model: Model, counts: NDArray) -> None:
    """Warn of the inputs that `Encoder.count_strange` counted."""
    schema, unused = model.encoder.schema, model.encoder.unused
    for numeric, what in (True, "far outside the training range"), (False, "not seen in training"):
        found = [
            f"{name!r} ({count:,} of the rows)"
            for name, kind, count in zip(schema.names, schema.kinds, counts.tolist(), strict=True)
            if count and name not in unused and (kind != "category") == numeric
        ]
        if found:
            more = f" and {len(found) - 8} more columns" if len(found) > 8 else ""
            note(f"Warning: values {what} in {', '.join(found[:8])}{more}.")
