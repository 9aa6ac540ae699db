"""The one way through new rows, for estimators, soft sensors and the command line."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from imrelm.data.review import warn_out_of_range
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
