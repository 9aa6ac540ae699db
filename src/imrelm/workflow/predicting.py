"""The one way through new rows, for estimators, soft sensors and the command line."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.data.encoding import warn_out_of_range
from imrelm.errors import InputError
from imrelm.linalg.threads import map_blocks
from imrelm.model.model import Model

T = TypeVar("T")


def predict(
    model: Model, blocks: Iterable[tuple], answer: Callable[..., T], warns: bool = True
) -> Iterator[T]:
    """Yield `answer` for each block, and then warn of inputs unlike any in training.

    A block is its cells, and then whatever else `answer` takes.
    """

    def answered(block: tuple) -> tuple[T, Any]:
        return answer(*block), model.count_out_of_range(block[0]) if warns else 0

    out_of_range = 0
    for result, counts in map_blocks(answered, blocks):
        out_of_range += counts
        yield result
    warn_out_of_range(model.encoder, out_of_range)


@dataclass(frozen=True)
class Asked:
    """What a table of predictions is to hold."""

    proba: bool = False
    coverage: float | None = None
    threshold: float | None = None
    quantiles: tuple[float, ...] = ()
    check: bool = False
    explain: bool = False


def table_columns(model: Model, cells: Cells, asked: Asked) -> list[tuple[str, NDArray]]:
    """Return the named columns of a table of predictions."""

    def each(values: NDArray) -> NDArray:
        return np.atleast_2d(values.T)

    prediction, task = model.predict(cells), model.task
    if (threshold := asked.threshold) is None:
        values = prediction.values()
    elif 0 < threshold < 1:
        values = task.thresholded(prediction.scores, model.calibration, threshold)
    else:
        raise InputError(f"A threshold must lie between 0 and 1, such as 0.2, not {threshold}.")
    columns = list(zip(task.names, each(values), strict=True))
    if asked.coverage is not None:
        ends = map(each, prediction.interval(asked.coverage))
        for name, low, high in zip(task.names, *ends, strict=True):
            columns += [(f"{name}_low", low), (f"{name}_high", high)]
    for share in asked.quantiles:
        values = each(prediction.quantiles([share])[..., 0])
        columns += zip((f"{name}_q{share}" for name in task.names), values, strict=True)
    if asked.proba:
        headings = (f"p_{label}" for label in task.outputs)
        columns += zip(headings, prediction.probabilities().T, strict=True)
    if asked.check:
        novelty, place = model.check(cells)
        blamed = np.where(novelty > 1, np.array(model.names, dtype=object)[place], "")
        columns += [("novelty", novelty), ("novelty_column", blamed)]
    if asked.explain:
        base, contributions = model.explain(cells)
        outputs = [f"{name}_" for name in task.outputs] if len(base) > 1 else [""]
        for output, level, own in zip(outputs, base, contributions.T, strict=True):
            columns.append((f"{output}base", np.full(len(cells), level)))
            headings = (f"{output}{name}_contribution" for name in model.names)
            columns += zip(headings, own, strict=True)
    return columns
