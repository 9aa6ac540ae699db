"""Tells free text from categories and codes, and decides which columns a fit reads as text."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain

from numpy.typing import NDArray

from imrelm.data.cells import Cells, Schema
from imrelm.data.encoder import Encoder
from imrelm.data.encoding import CONSTANT, EMPTY, FREE_TEXT
from imrelm.errors import InputError, Remedy, listing, warn
from imrelm.text.readout import IDEOGRAPH, MOST_CHARACTERS, UNSPACED_LETTER, pieces, words

# For sentences and for short phrases: the least mean number of words, of distinct texts, and share
# of those that occur just once. Categories have short names too, so phrases need more evidence.
_EVIDENCE = (5, 10, 0.5), (3, 100, 0.85)
_COMMONEST = 0.02  # A language has a word in at least this share of its texts. Random codes do not.
_ROWS, _TEXTS = 10_000, 500  # Counted and read. More would seldom change the answer.
_LETTERS = re.compile(r"[^\W\d_]")


def chosen_columns(
    asked: str | tuple | None, encoder: Encoder, sample: Cells, warns: bool
) -> list[int]:
    """Return the columns of `Cells.texts` to read. "auto" leaves declared categories alone."""
    if asked is None:
        return []
    found = _text_columns(asked, encoder, sample)
    declared = [name for name in found if asked == "auto" and name in encoder.schema.declared]
    if declared and warns:
        text = f"Declared as categories, though they look like free text: {listing(declared)}."
        advice = "To learn from the words, name such columns in"
        warn(text, "free text", declared, remedy=Remedy(f"{advice} text=.", f"{advice} --text."))
    return [column for name, column in found.items() if name not in declared]


def with_unread_text(encoder: Encoder, sample: Cells, warns: bool) -> Encoder:
    """For a method that reads no text: give that as the reason where such a column is left out."""
    names = _text_columns("auto", encoder, sample)
    found = [name for name in names if name not in encoder.schema.declared]
    if (kept := [name for name in found if name not in encoder.unused]) and warns:
        text = "Only guided models read free text. This one takes it as categories"
        remedy = Remedy("Use GuidedELMClassifier or GuidedELMRegressor.", "Pass --method guided.")
        warn(f"{text}: {listing(kept)}.", "free text", kept, remedy=remedy)
    reasons = {name: FREE_TEXT for name in found if name in encoder.unused}
    return replace(encoder, unused=encoder.unused | reasons)


def _text_columns(asked: str | tuple, encoder: Encoder, sample: Cells) -> dict[str, int]:
    """Return by name the varying columns of `Cells.texts` that are named, or found by "auto"."""
    schema = encoder.schema
    if asked == "auto":
        columns = [i for i, texts in enumerate(sample.texts.T) if is_free_text(texts)]
    else:
        items = (asked,) if isinstance(asked, str) else asked
        columns = sorted({schema.textual.index(_place(item, schema)) for item in items})
    found = {schema.names[schema.textual[i]]: i for i in columns}
    return {n: i for n, i in found.items() if encoder.unused.get(n) not in (CONSTANT, EMPTY)}


def is_free_text(texts: NDArray) -> bool:
    """Judge by the distinct texts, so that gaps and a stock phrase count for nothing."""
    counts = Counter(filter(None, texts[:: 1 + len(texts) // _ROWS].tolist()))
    once = sum(count == 1 for count in counts.values()) / max(len(counts), 1)
    needed = [n for n, least, share in _EVIDENCE if len(counts) >= least and once >= share]
    if not needed:
        return False
    distinct = [text[:MOST_CHARACTERS] for text in [*counts][:: 1 + len(counts) // _TEXTS]]
    if sum(map(_length, distinct)) < min(needed) * len(distinct):
        return False
    if len({re.sub(r"\S*\d\S*", "", text) for text in distinct}) == 1:  # As in "Order number 17".
        return False
    recurring = Counter(chain.from_iterable(map(_long_terms, distinct)))
    return max(recurring.values(), default=0) >= max(_COMMONEST * len(distinct), 3)


def _length(text: str) -> float:
    """Count the words between spaces, but for numbers, codes and initials.

    Without spaces, a word has about two ideographs or five letters.
    """
    unspaced = len(IDEOGRAPH.findall(text)) / 2 + len(UNSPACED_LETTER.findall(text)) / 5
    tokens = UNSPACED_LETTER.sub("", IDEOGRAPH.sub("", text)).split()
    wordlike = (len(t) > 1 and _LETTERS.search(t) and not re.search(r"\d", t) for t in tokens)
    return unspaced + sum(map(bool, wordlike))


def _long_terms(text: str) -> set[str]:
    """Return the words, and the pieces of four letters. Shorter ones recur by chance."""
    own = {word for word in words(text) if _LETTERS.search(word)}
    return own | {piece for word in own for piece in pieces(word) if piece[-4:].isalpha()}


def _place(item: object, schema: Schema) -> int:
    names = list(schema.names)
    if schema.named and str(item).strip() in names:
        place = names.index(str(item).strip())
    elif type(item) is int and 0 <= item < len(names):
        place = item
    else:
        raise InputError(
            f"{item!r} is named as free text, but is no input column. The columns are "
            f"{listing(names)}."
        )
    if (kind := schema.kinds[place]) != "category":
        raise InputError(f"{names[place]!r} is named as free text, but was read as {kind}s.")
    return place
