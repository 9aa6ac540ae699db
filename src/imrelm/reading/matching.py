"""Finds a model's columns in a table."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from imrelm.data.cells import Cells, Schema
from imrelm.data.spelling import Kind, read_number
from imrelm.errors import InputError
from imrelm.reading.files import open_table
from imrelm.reading.layouts import arranged
from imrelm.reading.options import Origin, ReadOptions
from imrelm.reading.table import Block, Table, map_distinct
from imrelm.reading.typed import TypedTable
from imrelm.spectra.channels import check_wavelengths


@dataclass(frozen=True)
class Match:
    """The name in some table of each of a schema's columns."""

    schema: Schema
    found: dict[int, str]
    seen: dict[int, set[str | None]] = field(default_factory=dict)  # In each column of texts.
    # Columns that the model does not use. They are read only to see if a constant has moved.
    spare: dict[int, str] = field(default_factory=dict)
    stated: frozenset[str] = frozenset()  # Those of them that the table has as numbers.

    @classmethod
    def of(
        cls,
        schema: Schema,
        table: Table,
        spare: Collection[str] = (),
        by_place: bool = False,
        unread: Collection[str] = (),
    ) -> "Match":
        """Find the schema's columns in `table`, which need not have the `spare` ones.

        Those that it has are read too, but for the `unread` ones.
        """
        if by_place:
            return cls.at(schema, table, dict(enumerate(table.names)))
        spelt = check_wavelengths(schema, table.names, table.name, spare)
        table.expect(schema.names)
        names = {i: spelt.get(own, own) for i, own in enumerate(schema.names) if own not in spare}
        match = cls.at(schema, table, {i: table.find(name) for i, name in names.items()})
        left = set(table.names).difference(match.found.values(), unread)
        own = {i: n for i, n in enumerate(schema.names) if n in left and schema.kinds[i] != "date"}
        numbers = (n for i, n in own.items() if schema.kinds[i] == table.stated_kind(n) == "number")
        return replace(match, spare=own, stated=frozenset(numbers))

    @classmethod
    def at(cls, schema: Schema, table: Table, found: dict[int, str]) -> "Match":
        """Take these columns, and tell the table how training had them."""
        own = {schema.names[place]: name for place, name in found.items()}
        table.literal |= {own[name] for name in schema.declared if name in own}
        table.compare_marks(own, schema.dialect)
        return cls(schema, found)

    @property
    def kinds(self) -> dict[str, Kind]:
        kinds = {name: self.schema.kinds[place] for place, name in self.found.items()}
        # Any cell is a valid category, so nothing in a spare column is refused.
        for name in self.spare.values():
            kinds[name] = "number" if name in self.stated else "category"
        return kinds

    def cells(self, block: Block) -> Cells:
        cells, schema = Cells.of_gaps(self.schema, len(block.lines)), self.schema
        for part, places in (cells.numbers, schema.numeric), (cells.texts, schema.textual):
            for j, place in enumerate(places):
                if place in self.found:
                    part[:, j] = block.columns[self.found[place]]
                elif place in self.spare:
                    column = block.columns[self.spare[place]]
                    as_text = part is cells.numbers and column.dtype == object
                    part[:, j] = map_distinct(self._number, column, float) if as_text else column
        for j, texts in enumerate(cells.texts.T):
            if len(self.seen.setdefault(j, set())) < 1000:
                self.seen[j].update(texts.tolist())
        return cells

    def _number(self, text: str | None) -> float:
        number = text and read_number(text, self.schema.dialect.conventions.get("number", "."))
        return number if isinstance(number, float) and math.isfinite(number) else math.nan

    def read(self, table: TypedTable) -> Iterator[Cells]:
        return map(self.cells, table.blocks(self.kinds))


def open_like(
    data: str,
    reading: ReadOptions,
    schema: Schema,
    targets: Sequence[str],
    origin: Origin | None,
    spare: Collection[str] = (),
    others: Sequence[str] = (),
    labels: frozenset[str] | None = None,
) -> tuple[TypedTable, Match, list[str]]:
    """Open a table like the one in training. Return it, its inputs and its targets' names.

    `others` are columns that the caller will use for something else. `labels` are the model's.
    """
    kept = {}
    if origin:
        flags = {"dates": origin.dates, "encoding": origin.encoding}
        kept = {flag: flags[flag] for flag in flags if flags[flag] and not getattr(reading, flag)}
        header, na = reading.header and origin.header, (*reading.na, *origin.gap_marks)
        given, layout = reading.layout, origin.layout
        on, transposed = given.on or layout.on, given.transposed or layout.transposed
        layout = replace(layout, on=on, transposed=transposed)
        reading = replace(reading, header=header, na=na, layout=layout, **kept)  # type: ignore[arg-type]
    reading = replace(reading, dialect=schema.dialect, labels=labels)
    table = open_table(data, reading, [*(schema.names if schema.named else ()), *targets, *others])
    table = arranged(written := table, targets)
    if reading.layout.long and written.has(reading.layout.long):  # Its tags name the columns.
        reading = replace(reading, header=True)
    table.notes += [f"Read as in training, with --{flag} {value}." for flag, value in kept.items()]
    table.complete(schema.names, schema.named)
    table.expect(origin.columns if origin else (*schema.names, *targets))
    if not reading.header and origin:
        own = dict(zip(_headerless_names(table, schema, targets, origin), table.names, strict=True))
        match = Match.at(schema, table, dict(enumerate(map(own.__getitem__, schema.names))))
        return table, match, [own.get(name, f"the target {name}") for name in targets]
    if reading.header and schema.named:
        dropped = set(origin.columns if origin else ()) - set(schema.names)
        return table, Match.of(schema, table, {*spare, *dropped}), list(targets)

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
    return table, Match.at(schema, table, dict(enumerate(rest))), list(targets)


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
