"""What the user should hear about the inputs, in Python and in the commands alike."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import Encoder
from imrelm.data.encoding import IDENTIFIER
from imrelm.errors import InputError, listing, warn

_MOST_NAMED = 8


def review(encoder: Encoder) -> None:
    """Refuse a fit that has lost all its inputs but the time, and warn of merged spellings."""
    schema, unused = encoder.schema, encoder.unused
    left = {n: kind for n, kind in zip(schema.names, schema.kinds, strict=True) if n not in unused}
    if unused and set(left.values()) <= {"date"} and (left or IDENTIFIER in unused.values()):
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
        warn(
            f"Merged spellings in {name!r}: {_some(merged)}. To keep them apart, declare the "
            "column categorical."
        )


def warn_strange(encoder: Encoder, counts: NDArray | int) -> None:
    """Warn of the inputs that `Encoder.count_strange` counted."""
    counts, schema = np.array(counts, ndmin=1), encoder.schema
    found: dict[str, list[str]] = {}
    for place in counts.nonzero()[0]:
        unseen = schema.kinds[place] == "category"
        what = "not seen in training" if unseen else "far outside the training range"
        where = f"{schema.names[place]!r} ({counts[place]:,} of the rows)"
        found.setdefault(what, []).append(where)
    for what, columns in found.items():
        warn(f"There are values {what} in {_some(columns)}.")


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more
