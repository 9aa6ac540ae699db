"""The options that settle what a file leaves ambiguous, and those that a model remembers."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field

from imrelm.data.dialect import Dialect
from imrelm.errors import InputError
from imrelm.records import stored

WORKBOOK_SUFFIXES = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"


@stored("table layout")
class TableLayout:
    """How a historian's or an instrument's export is arranged, as the user has said."""

    time: tuple[str, ...] = ()  # One column, or the date's and the clock's.
    long: tuple[str, str] | None = None  # The tag's and the value's, with a row for each reading.
    group: str | None = None
    pause: float | None = None  # The longest within a scan, as measured in training.
    on: str | None = None  # The column of samples' names, by which a lab's table is joined.
    transposed: bool = False

    @property
    def stamp(self) -> str | None:
        """The name of the time, once it is in one column."""
        return " ".join(self.time) if self.time else None

    @property
    def names(self) -> list[str]:
        return [*self.time, *(self.long or ()), *filter(None, [self.on])]


@dataclass(frozen=True)
class ReadOptions:
    """The flags of these names, where None means "tell from the file", and what a model knows."""

    sep: str | None = None  # One character, "tab" or "whitespace".
    decimal: str | None = None  # "." or ",".
    header: bool = True
    sheet: str | None = None  # A name, or a position from 1.
    na: Sequence[str] = ()
    encoding: str | None = None
    dates: str | None = None  # "dmy", "mdy" or "ymd".
    dialect: Dialect = field(default_factory=Dialect)
    labels: frozenset[str] | None = None  # The keys of its categories and classes.
    layout: TableLayout = field(default_factory=TableLayout)

    def __post_init__(self) -> None:
        named = self.sep in (None, "tab", "\\t", "whitespace")
        if not named and (len(self.sep or "") != 1 or self.sep in ('"', "\n", "\r")):
            raise InputError(f"--sep takes one character, tab or whitespace, not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"--dates takes dmy, mdy or ymd, not {self.dates!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding!r} is not a known encoding.") from None


@stored("origin")
class Origin:
    """How the training file was read, so that later files are read alike."""

    columns: tuple[str, ...]
    header: bool
    gap_marks: tuple[str, ...]
    dates: str | None  # Their order, if the user gave it.
    weight: str | None  # The column of row weights.
    encoding: str | None = None  # If the user gave it.
    layout: TableLayout = field(default_factory=TableLayout)

    @classmethod
    def of(cls, columns: tuple[str, ...], read: ReadOptions, weight: str | None) -> "Origin":
        gaps = tuple(read.na)
        return cls(columns, read.header, gaps, read.dates, weight, read.encoding, read.layout)
