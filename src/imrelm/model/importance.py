"""How much any model leans on each column, measured on some rows."""

import numpy as np
from numpy.typing import NDArray

from imrelm.features.cells import Cells
from imrelm.model.model import Model

_PREDICTIONS = 100_000  # For all the columns together.


def shuffling_importance(model: Model, cells: Cells) -> NDArray:
    """Return each column's share of the squared change in the scores when it is shuffled."""
    owners, columns = model.encoder.owners, len(model.encoder.schema.names)
    rows = np.random.default_rng(0).permutation(len(cells))[: min(_PREDICTIONS // columns, 2000)]
    x = model.encoder(cells[rows], model.settings.dtype)
    scores, others, changes = model.network(x), np.roll(x, 1, axis=0), np.zeros(columns)
    for place in np.unique(owners):
        shuffled = np.where(owners == place, others, x)
        changes[place] = np.square(model.network(shuffled) - scores).sum()
    return changes / (changes.sum() or 1.0)
