"""Permutation importance (Breiman, 2001), measured on the scores, so that it needs no targets."""

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.data.encoder import Encoder
from imrelm.network.network import Network

_PREDICTIONS = 100_000  # For all columns together. More would be steadier, and slower.


def shuffling_importance(network: Network, encoder: Encoder, cells: Cells, dtype: str) -> NDArray:
    """Return each column's share of the squared change in the scores when it is shuffled."""
    owners, columns = encoder.owners, len(encoder.schema.names)
    rows = np.random.default_rng(0).permutation(len(cells))[: min(_PREDICTIONS // columns, 2000)]
    x = encoder(cells[rows], dtype)
    scores, others, changes = network(x), np.roll(x, 1, axis=0), np.zeros(columns)
    for place in np.unique(owners):
        shuffled = np.where(owners == place, others, x)
        changes[place] = np.square(network(shuffled) - scores).sum()
    return changes / (changes.sum() or 1.0)
