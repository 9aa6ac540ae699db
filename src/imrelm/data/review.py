"""Warnings about the inputs: merged spellings, unseen categories and values out of range."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import Encoder
from imrelm.data.encoding import FREE_TEXT, IDENTIFIER
from imrelm.errors import InputError, Remedy, listing, warn

_MOST_NAMED = 8  # In one message, which should stay readable.


def review(encoder: Encoder) -> None:
    """Refuse a fit that has lost all its inputs but the time, and warn of merged spellings."""
    schema, unused = encoder.schema, encoder.unused
    left = {n: kind for n, kind in zip(schema.names, schema.kinds, strict=True) if n not in unused}
    varied = {IDENTIFIER, FREE_TEXT}.intersection(unused.values())
    if unused and set(left.values()) <= {"date"} and (left or varied):
        reasons = _some([f"{name!r} ({why})" for name, why in unused.items()])
        but = f" but the time stamp {listing([*left])}" if left else ""
        raise InputError(
            f"Nothing is left to predict from{but}. Left out: {reasons}. Correct those columns, "
            "declare codes as categorical, or remove them to learn from the time alone."
        )
    for part in encoder.categories:
        warn_merged(schema.names[schema.textual[part.column]], part.spellings)


def warn_merged(name: str, spellings: Iterable[Sequence[str]]) -> None:
    if merged := [" = ".join(map(repr, texts[:4])) for texts in spellings if len(texts) > 1]:
        ways = "give the column a categorical dtype", "name the column in --categorical"
        remedy = Remedy(*(f"To keep them apart, {way}." for way in ways))
        warn(f"Merged spellings in {name!r}: {_some(merged)}.", "spellings", [name], remedy=remedy)


def warn_out_of_range(encoder: Encoder, counts: NDArray | int) -> None:
    """Warn of the inputs that `Encoder.count_out_of_range` counted."""
    counts, schema = np.array(counts, ndmin=1), encoder.schema
    if not counts.any():
        return
    unused = {i for i, name in enumerate(schema.names) if name in encoder.unused}
    numeric, textual = set(schema.numeric) - unused, set(schema.textual) - unused
    ignored = " The model ignores what was constant in training: fit it again to learn the effect."
    for kind, what, places, more in (
        ("out of range", "values far outside the training range", numeric, ""),
        ("unseen category", "values not seen in training", textual, ""),
        ("moved constant", "new values", unused, ignored),
    ):
        if found := {schema.names[i]: counts[i] for i in np.flatnonzero(counts) if i in places}:
            where = _some([f"{name!r} ({count:,} of the rows)" for name, count in found.items()])
            warn(f"There are {what} in {where}.{more}", kind, found, max(found.values()))


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more
