"""A linear model on the TF-IDF (Salton and Buckley, 1988) of words, their pairs and their pieces.

A text has ten times as many pieces as words, but a word always has the same pieces. So the features
are kept as a product: X = D·C·E, where C counts a text's words and pairs, E expands each into
itself and its pieces with their weights, and the diagonal D gives each row unit length.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.encoder import Numeric, Text
from imrelm.linalg.threads import split
from imrelm.records import stored

MOST_CHARACTERS = 10_000  # Read of one text. A pasted document would cost as much as many rows.
PIECE = "#"  # Starts each piece, so that none is taken for a word.
_PIECE_LENGTHS = 3, 4

# The scripts that put no spaces between words: kana and Han; Thai, Lao, Tibetan, Burmese and Khmer.
IDEOGRAPH = re.compile("[\u3041-\u30fa\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
UNSPACED_LETTER = re.compile("[\u0e00-\u109f\u1780-\u17ff]")

_CHARACTERS = 2_000_000  # Read to choose the terms. More would find rarer ones, and take memory.
_PIECE_WEIGHT = 0.25  # At full weight, its many pieces would drown a word.
_BLOCK_ROWS = 512  # Only so many rows are ever expanded at once.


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


@stored("vocabulary")
class Vocabulary:
    terms: str  # One on each line. A tuple of so many would slow saving and loading.
    idf: NDArray

    @classmethod
    def of(cls, texts: NDArray, most: int) -> "Vocabulary":
        """Keep the commonest terms, of those in more than one row."""
        characters = sum(min(len(text), MOST_CHARACTERS) for text in filter(None, texts))
        texts = texts[texts.astype(bool)][:: 1 + characters // _CHARACTERS]
        rows = Counter[str]()
        for own in map(words, texts):
            rows.update({*own, *pairs(own)}.union(*map(pieces, set(own))))
        kept = sorted((t for t, count in rows.items() if count > 1), key=lambda t: (-rows[t], t))
        kept = sorted(kept[:most])
        idf = 1 + np.log((1 + len(texts)) / (1 + np.array([rows[term] for term in kept])))
        return cls("\n".join(kept), idf.astype(np.float32))

    def __len__(self) -> int:
        return len(self.idf)

    def features(self, texts: NDArray) -> "scipy.sparse.linalg.LinearOperator":
        blocks = [self._unit_counts(texts[rows]) for rows in split(len(texts), _BLOCK_ROWS)]
        operator = scipy.sparse.linalg.aslinearoperator
        return operator(scipy.sparse.vstack(blocks, "csr")) @ operator(self._expansion)

    def unknown_share(self, text: str | None) -> float:
        """Return the share of a text's pieces that are not in the vocabulary."""
        own = [piece for word in words(text) for piece in pieces(word)]
        return sum(piece not in self._places for piece in own) / max(len(own), 1)

    def _unit_counts(self, texts: NDArray) -> Any:
        counts = self._counted(map(self._terms_of, texts))
        counts.data = 1 + np.log(counts.data)
        lengths = scipy.sparse.linalg.norm(counts @ self._expansion, axis=1)
        counts.data /= np.repeat(lengths, np.diff(counts.indptr))
        return counts

    def _terms_of(self, text: str | None) -> list[str]:
        """A word that is not known, such as a misspelt one, still counts by its pieces."""
        own = words(text)
        strange = (word for word in own if word not in self._places)
        return [*own, *pairs(own), *(piece for word in strange for piece in pieces(word))]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms.split("\n"))}

    @cached_property
    def _expansion(self) -> Any:
        terms = self._places
        expansion = self._counted([t] if " " in t or PIECE in t else [t, *pieces(t)] for t in terms)
        weight = self.idf * [_PIECE_WEIGHT if PIECE in term else 1.0 for term in terms]
        expansion.data *= weight[expansion.indices]
        return expansion

    def _counted(self, rows: Iterable[list[str]]) -> Any:
        """Return a sparse matrix of how often each row has each term."""
        found = [[self._places[term] for term in own if term in self._places] for own in rows]
        columns, ends = np.fromiter(chain(*found), np.int32), np.cumsum([0, *map(len, found)])
        entries = np.ones(len(columns), np.float32), columns, ends
        counts = scipy.sparse.csr_matrix(entries, (len(found), len(self)))
        counts.sum_duplicates()
        return counts


@stored("text read-out")
class TextReadout(Text):
    """The part of the encoder that turns a text into a score for each output."""

    column: int
    parts: tuple[Numeric, ...]
    vocabulary: Vocabulary
    weights: NDArray  # By term and score.
    most_unknown: float  # The share of its pieces that a familiar text may have unknown.

    def scores(self, texts: NDArray) -> NDArray:
        scores = np.full((len(texts), self.weights.shape[1]), np.nan)
        if (filled := texts.astype(bool)).any():
            scores[filled] = self.vocabulary.features(texts[filled]) @ self.weights
        return scores

    def novelty(self, texts: NDArray) -> NDArray:
        return np.fromiter(map(self.vocabulary.unknown_share, texts), float) / self.most_unknown

    def __str__(self) -> str:
        return f"{len(self.vocabulary):,} terms"
