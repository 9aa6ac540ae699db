"""Columns as they are, for layers that cut and look up rather than multiply."""

from dataclasses import replace

import numpy as np

from imrelm.features.cells import Cells
from imrelm.features.encoder import Codes, Encoder, Raw, Scaled
from imrelm.features.spelling import category_key

_ONE_HOTS = 32


def with_raw_columns(encoder: Encoder, sample: Cells) -> Encoder:
    """Add each number in the user's units, and a code for every level of each category."""
    raw = [Raw(part.columns) for part in encoder.numeric if isinstance(part, Scaled)]
    one_hots, codes = [], []
    for part in encoder.levels:
        texts, spellings = sample.texts[:, part.column], dict[str, list[str]]()
        for text in sorted({text or "" for text in texts.tolist()}):
            spellings.setdefault(category_key(text), []).append(text)
        codes.append(Codes(part.column, tuple(map(tuple, spellings.values()))))
        # The codes serve rare levels better, and smooth layers are quicker without them.
        counts = np.bincount(part.places(texts) + 1, minlength=part.width + 1)[1:]
        common = np.sort(np.argsort(-counts, kind="stable")[:_ONE_HOTS])
        one_hots.append(replace(part, spellings=tuple(part.spellings[i] for i in common)))
    return replace(encoder, numeric=(*encoder.numeric, *raw), levels=(*one_hots, *codes))
