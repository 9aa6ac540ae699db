"""The part of the encoder that reads a column of free text."""

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import Numeric, Text
from imrelm.records import stored
from imrelm.text.vocabulary import Vocabulary


@stored("text read-out")
class TextReadout(Text):
    """A linear model on TF-IDF, with a score for each output."""

    column: int
    parts: tuple[Numeric, ...]
    vocabulary: Vocabulary
    weights: NDArray  # By term and score.
    most_unknown: float  # The share of its pieces that a familiar text may have unknown.

    def scores(self, texts: NDArray) -> NDArray:
        scores = np.full((len(texts), self.weights.shape[1]), np.nan)
        if (filled := texts.astype(bool)).any():
            scores[filled] = self.vocabulary.features(texts[filled]).times(self.weights)
        return scores

    def novelty(self, texts: NDArray) -> NDArray:
        return np.fromiter(map(self.vocabulary.unknown_share, texts), float) / self.most_unknown

    def __str__(self) -> str:
        return f"{len(self.vocabulary):,} terms"
