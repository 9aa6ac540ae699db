"""Tells the user how a table was understood, before the long part of a fit."""

import numpy as np

from imrelm.cli.model_data import note_reading
from imrelm.cli.output import note
from imrelm.model.description import describe_columns
from imrelm.model.targets import Classes, Targets, Values
from imrelm.sources.files import FileSource
from imrelm.tables.encoder import Encoder
from imrelm.tables.table import listing
from imrelm.training.progress import ConsoleProgress

_WILD = 8  # Deviations from the mean.


class Narrator(ConsoleProgress):
    def __init__(self, source: FileSource, why: str) -> None:
        self.source, self.why = source, why

    def understood(self, rows: int, encoder: Encoder, targets: Targets) -> None:
        note(f"Learning from {rows:,} rows of {self.source.table.name}.")
        note_reading(self.source)
        alike: dict[str, list[str]] = {}
        for column in describe_columns(encoder):
            use = ", ".join(filter(None, (column["kind"], column["detail"])))
            alike.setdefault(use, []).append(column["name"])
        for use, names in alike.items():
            note(f"  {use}: {listing(names, most=8 if len(names) > 40 else 40)}")
        note(f"Task: {targets.task} of {listing(targets.names)}, since {self.why}.")
        if isinstance(targets, Classes):
            note(f"  {targets.width} classes: {listing([str(label) for label in targets.classes])}")
        if isinstance(targets, Values):
            _warn_of_wild_values(targets)


def _warn_of_wild_values(targets: Values) -> None:
    ends = np.stack([targets.low, targets.high])
    for end, place in np.argwhere(np.abs(targets.encode(ends)) > _WILD)[:8]:
        note(
            f"Warning: {targets.names[place]!r} reaches {ends[end, place]:.6g}, far from its other "
            "values. If that is a total, remove its row; if it marks a gap, pass it with --na."
        )
