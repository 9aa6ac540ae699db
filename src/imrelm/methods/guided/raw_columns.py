"""Adds unscaled numbers and categories' codes, for the trees and the additive model."""

from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np

from imrelm.data.cells import Cells
from imrelm.data.encoder import Codes, Encoder, Raw, Scaled
from imrelm.data.spelling import category_key, group_spellings

_COMMON = 0.01  # The share of the rows that a level needs to keep its one-hot column.


def with_raw_columns(encoder: Encoder, sample: Cells) -> Encoder:
    """Add each number in the user's units, and a code for every level of each category."""
    raw = [Raw(part.columns) for part in encoder.numeric if isinstance(part, Scaled)]
    schema, one_hots, codes = encoder.schema, [], []
    for part in encoder.levels:
        texts = sample.texts[:, part.column]
        declared = schema.names[schema.textual[part.column]] in schema.declared
        spellings = group_spellings(Counter(text or "" for text in texts.tolist()), declared)
        spellings.sort(key=lambda own: (category_key(own[0]), own[0]))
        codes.append(Codes(part.column, tuple(map(tuple, spellings))))
        # The codes serve rare levels better, and to ridge members their one-hots are mostly noise.
        counts = np.bincount(part.places(texts) + 1, minlength=part.width + 1)[1:]
        if common := tuple(compress(part.spellings, counts >= max(_COMMON * len(texts), 2))):
            one_hots.append(replace(part, spellings=common))
    return replace(encoder, numeric=(*encoder.numeric, *raw), levels=(*one_hots, *codes))
