"""What every table gives, whether it is a file, a folder or a frame."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from numpy.typing import NDArray

Kind = Literal["number", "date", "category"]


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table.

    A number column is float64 with NaN for a gap, and never infinite. A date column is the same,
    in days since 1970. A category column holds trimmed `str` objects, and None for a gap.
    """

    columns: dict[str, NDArray]
    verbatim: dict[str, NDArray]  # The cells as written, as `str` objects, for carrying through.
    lines: NDArray  # Each row's number as the user sees it, for messages.


class Table(ABC):
    """Rows that can be read many times, a block at a time."""

    name: str  # How messages refer to the table.
    names: tuple[str, ...]  # Trimmed, and distinct.
    notes: list[str]  # What was skipped or assumed, for the user to check.

    def find(self, name: str) -> str:
        """Return the column that `name` means, whatever its case and spaces."""
        raise NotImplementedError

    @abstractmethod
    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        """Tell what the named columns hold."""

    @abstractmethod
    def blocks(self, kinds: Mapping[str, Kind], verbatim: Sequence[str] = ()) -> Iterator[Block]:
        """Read the columns as the given kinds."""


def category_key(text: str) -> str:
    """Return what the spellings of one category share."""
    return " ".join(text.split()).casefold()
