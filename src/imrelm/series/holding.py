"""A zero-order hold, for columns that a historian writes only when they change."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Schema


def held(schema: Schema, names: Collection[str], cells: Cells, before: Cells) -> Cells:
    """Fill the named columns' gaps with their last values, starting from the last row `before`."""
    if not names:
        return cells
    rows = Cells.join([before[-1:], cells])  # A copy, even if there is no row before.
    for part, places in (rows.numbers, schema.numeric), (rows.texts, schema.textual):
        columns = [i for i, place in enumerate(places) if schema.names[place] in names]
        own = part[:, columns]
        last = np.maximum.accumulate(written(own) * np.arange(len(own))[:, None])
        part[:, columns] = np.take_along_axis(own, last, axis=0)
    return rows[len(rows) - len(cells) :]


def written(values: NDArray) -> NDArray:
    """Mark the numbers or the texts that are no gaps."""
    return values.astype(bool) if values.dtype == object else ~np.isnan(values)
