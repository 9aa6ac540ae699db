"""Decides which columns a fit reads as free text, and tells the user of text that it does not."""

from dataclasses import replace

from imrelm.data.cells import Cells
from imrelm.data.encoder import Encoder
from imrelm.data.encoding import CONSTANT, EMPTY, FREE_TEXT
from imrelm.errors import Remedy, listing, warn
from imrelm.text.detection import text_columns


def chosen_columns(
    asked: str | tuple | None, encoder: Encoder, sample: Cells, warns: bool
) -> list[int]:
    """Return the columns of `Cells.texts` to read. "auto" leaves declared categories alone."""
    if asked is None:
        return []
    found = _named(asked, encoder, sample)
    declared = [name for name in found if asked == "auto" and name in encoder.schema.declared]
    if declared and warns:
        text = f"Declared as categories, though they look like free text: {listing(declared)}."
        ways = "name such columns in text=", "name such columns in --text"
        remedy = Remedy(*(f"To learn from the words, {way}." for way in ways))
        warn(text, "free text", declared, remedy=remedy)
    return [column for name, column in found.items() if name not in declared]


def with_unread_text(encoder: Encoder, sample: Cells, warns: bool) -> Encoder:
    """For a method that reads no text: give that as the reason where such a column is left out."""
    found = [
        name for name in _named("auto", encoder, sample) if name not in encoder.schema.declared
    ]
    if (kept := [name for name in found if name not in encoder.unused]) and warns:
        text = (
            f"Only guided models read free text. This one takes it as categories: {listing(kept)}."
        )
        remedy = Remedy("Use GuidedELMClassifier or GuidedELMRegressor.", "Pass --method guided.")
        warn(text, "free text", kept, remedy=remedy)
    reasons = {name: FREE_TEXT for name in found if name in encoder.unused}
    return replace(encoder, unused=encoder.unused | reasons)


def _named(asked: str | tuple, encoder: Encoder, sample: Cells) -> dict[str, int]:
    schema = encoder.schema
    found = {schema.names[schema.textual[i]]: i for i in text_columns(asked, schema, sample)}
    return {n: i for n, i in found.items() if encoder.unused.get(n) not in (CONSTANT, EMPTY)}
