"""The columns of a table of predictions."""

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.model.model import Model
from imrelm.model.prediction import Asked


def table_columns(model: Model, cells: Cells, asked: Asked) -> list[tuple[str, NDArray]]:
    columns, names = model.predict(cells).columns(asked), model.names
    if asked.check:
        novelty, place = model.check(cells)
        blamed = np.where(novelty > 1, np.array(names, dtype=object)[place], "")
        columns += [("novelty", novelty), ("novelty_column", blamed)]
    if asked.explain:
        base, contributions = model.explain(cells)
        outputs = [f"{name}_" for name in model.task.outputs] if len(base) > 1 else [""]
        for output, level, own in zip(outputs, base, contributions.T, strict=True):
            columns.append((f"{output}base", np.full(len(cells), level)))
            columns += zip((f"{output}{name}_contribution" for name in names), own, strict=True)
    return columns
