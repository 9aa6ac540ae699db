"""Bias correction: an update that shifts all predictions by their mean error on new rows."""

import functools
from dataclasses import replace

import numpy as np

from imrelm.data.cells import Rows
from imrelm.linalg.threads import block_rows
from imrelm.model.model import Model
from imrelm.model.prediction import Tally
from imrelm.online.gate import Learnt
from imrelm.sources.source import Source
from imrelm.training.progress import Progress


def update_offset(model: Model, source: Source, progress: Progress) -> Model:
    """Shift the targets' scaling, so that later updates keep the offset for all earlier rows."""
    model.task.moved(np.ones(1), np.ones(1))  # A classifier refuses before any row is read.
    size = block_rows(len(model.encoder.schema.names))
    with progress.task("Learning") as watch:
        sums = source.reduce(functools.partial(_sums, model), size, watch)
    if sums is None or not sums["weight"]:
        return model
    task = model.task.moved(sums["actual"] / sums["weight"], sums["predicted"] / sums["weight"])
    state = model.state and sums["inputs"].added_to(model, model.state)
    return replace(model, task=task.widened(sums["statistics"]), state=state)


def _sums(model: Model, rows: Rows) -> Tally:
    predicted = np.reshape(model.predict(rows.cells).values(), rows.y.shape)
    sums = Tally(weight=rows.weight.sum(), statistics=model.task.statistics(rows))
    sums["inputs"] = Learnt.of(model, rows)
    return Tally(sums, actual=rows.weight @ rows.y, predicted=rows.weight @ predicted)
