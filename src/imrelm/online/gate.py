"""The gate before all learning: it stops faults of the plant, but not its drift."""

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.data.ranges import outside, widened
from imrelm.diagnostics.outliers import without_new_outliers
from imrelm.errors import Remedy, counted, listing, warn
from imrelm.linalg.threads import block_rows
from imrelm.model.model import Model
from imrelm.sources.source import Source


def input_faults(model: Model, cells: Cells) -> NDArray[np.intp]:
    """Return, for each row alone, the place in the encoder's schema of a faulty input, or −1."""
    faults = np.full(len(cells), -1, np.intp)
    if (familiar := model.familiar) and len(familiar.low):
        columns = familiar.observer.numeric[0].columns
        low = np.fmin(familiar.low, model.encoder.low[columns])
        high = np.fmax(familiar.high, model.encoder.high[columns])
        far = outside(cells.dense_numbers(columns), *widened(low, high, 2.0)) & (low < high)
        faults = np.where(far.any(axis=1), familiar.observer.owners[far.argmax(axis=1)], faults)
    return faults


def without_faulty_targets(model: Model, source: Source) -> Source:
    """Leave out, and name, the rows whose targets are at fault."""
    return without_new_outliers(model.task, model.calibration.outcomes, model.rows, source)


def without_faulty_inputs(model: Model, source: Source) -> Source:
    """Leave out, and name, the rows whose inputs are at fault."""

    def gather(rows: Rows) -> list[tuple] | None:
        faults = input_faults(model, rows.cells)
        return [(rows.index[faults >= 0], faults[faults >= 0])] if faults.max() >= 0 else None

    names = model.encoder.schema.names
    if model.warming_up or not (found := source.reduce(gather, block_rows(len(names)))):
        return source
    index, places = map(np.concatenate, zip(*found, strict=True))
    columns = [names[place] for place in np.unique(places)]
    again = "If the readings are real, give those rows again with"
    remedy = Remedy(f"{again} accept_unfamiliar=True.", f"{again} --accept-unfamiliar.")
    text = f"Left out {counted(len(index), 'row')} with a fault in {listing(columns)}."
    warn(text, "faulty input", columns, len(index), remedy)
    return source.without(lambda rows: np.isin(rows.index, index), index)
