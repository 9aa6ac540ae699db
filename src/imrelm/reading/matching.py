"""Finds a model's columns in a table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from imrelm.errors import InputError
from imrelm.features.cells import Cells, Schema
from imrelm.features.spelling import Kind
from imrelm.model.model import Origin
from imrelm.reading.files import open_table
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Block, Table


@dataclass(frozen=True)
class Match:
    """The name in some table of each of a schema's columns."""

    schema: Schema
    found: dict[int, str]

    @classmethod
    def of(
        cls, schema: Schema, table: Table, spare: Collection[str] = (), by_place: bool = False
    ) -> "Match":
        """Find the schema's columns in `table`, which need not have the `spare` ones."""
        if by_place:
            return cls(schema, dict(enumerate(table.names)))
        places = (i for i, name in enumerate(schema.names) if name not in spare)
        return cls(schema, {i: table.find(schema.names[i]) for i in places})

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: self.schema.kinds[place] for place, name in self.found.items()}

    def cells(self, block: Block) -> Cells:
        cells, schema = Cells.of_gaps(self.schema, len(block.lines)), self.schema
        for part, places in (cells.numbers, schema.numeric), (cells.texts, schema.textual):
            for j, place in enumerate(places):
                if place in self.found:
                    part[:, j] = block.columns[self.found[place]]
        return cells

    def read(self, table: Table) -> Iterator[Cells]:
        return map(self.cells, table.blocks(self.kinds))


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
    notes = []
    if origin:
        if origin.dates and not reading.dates:
            notes.append(f"Reading dates as in training, with --dates {origin.dates}.")
        header, dates = reading.header and origin.header, reading.dates or origin.dates
        reading = replace(reading, header=header, dates=dates, na=(*reading.na, *origin.gap_marks))
    table = open_table(data, reading, [*(schema.names if schema.named else ()), *targets, *others])
    table.notes += notes
    if not reading.header and origin:
        own = dict(zip(_headerless_names(table, schema, targets, origin), table.names, strict=True))
        match = Match(schema, {place: own[name] for place, name in enumerate(schema.names)})
        return table, match, [own.get(name, f"the target {name}") for name in targets]
    if reading.header and schema.named:
        return table, Match.of(schema, table, spare), list(targets)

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
