"""Cuts a text into terms: words, pairs of words, and pieces of words."""

import re
import unicodedata
from itertools import pairwise

MOST_CHARACTERS = 10_000  # Read of one text. A pasted document would cost as much as many rows.
PIECE = "#"  # Starts each piece, so that none is taken for a word.
_PIECE_LENGTHS = 3, 4

# The scripts that put no spaces between words: kana and Han; Thai, Lao, Tibetan, Burmese and Khmer.
IDEOGRAPH = re.compile("[\u3041-\u30fa\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
UNSPACED_LETTER = re.compile("[\u0e00-\u109f\u1780-\u17ff]")


class _Spacing(dict[int, str]):
    """A table for `str.translate` that leaves spaces between words, filled as characters come.

    A regular expression's word would end at each vowel sign of an Indian script.
    """

    def __missing__(self, code: int) -> str:
        character, kind = chr(code), unicodedata.category(chr(code))
        is_symbol = kind == "So"  # Such as an emoji.
        if is_symbol or character in "!?" or IDEOGRAPH.match(character):
            spaced = f" {character} "
        elif kind[0] in "LMN":
            spaced = character
        else:
            spaced = "" if character in "'’" else " "
        self[code] = spaced
        return spaced


_SPACING = _Spacing()


def words(text: str | None) -> list[str]:
    """Return the words in lower case. In Chinese and Japanese, each character counts as one.

    Other scripts without spaces, such as Thai, give whole phrases, which are known by their pieces.
    """
    text = unicodedata.normalize("NFKC", (text or "")[:MOST_CHARACTERS])
    return text.casefold().translate(_SPACING).split()


def pairs(own: list[str]) -> list[str]:
    return list(map(" ".join, pairwise(own)))


def pieces(word: str) -> list[str]:
    """Return the character n-grams of a word, with marks for its ends."""
    marked = f"<{word}>"
    return [PIECE + marked[i : i + n] for n in _PIECE_LENGTHS for i in range(len(marked) - n + 1)]
