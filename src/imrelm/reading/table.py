"""What every table gives, whether it is a file, a folder or a frame."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from numpy.typing import NDArray

from imrelm.errors import InputError, listing
from imrelm.features.spelling import Kind, name_key

MAX_COLUMNS = 10_000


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
        matches = self._names_by_key.get(name_key(name), [])
        if name in matches:
            return name
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"In {self.name}, {name!r} could mean any of {listing(matches)}.")
        close = get_close_matches(name_key(name), self._names_by_key, n=1)
        hint = (
            f"Did you mean {self._names_by_key[close[0]][0]!r}?"
            if close
            else f"Its columns are {listing(self.names)}."
        )
        raise InputError(f"There is no column {name!r} in {self.name}. {hint}")

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.names:
            names.setdefault(name_key(name), []).append(name)
        return names

    @abstractmethod
    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        """Tell what the named columns hold."""

    @abstractmethod
    def blocks(self, kinds: Mapping[str, Kind], verbatim: Sequence[str] = ()) -> Iterator[Block]:
        """Read the columns as the given kinds."""


def checked_names(table: str, labels: Sequence[str]) -> tuple[str, ...]:
    """Return the labels as column names, or refuse them."""
    check_width(table, len(labels))
    names = tuple(label.strip() for label in labels)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"In {table}, several columns are named {listing(repeated)}. Rename them.")
    return names


def check_width(table: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"There are {width:,} columns in {table}; the limit is {MAX_COLUMNS:,}.")
