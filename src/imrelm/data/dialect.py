"""How a table is written. It is settled at `fit`, and later tables are read by it."""

from dataclasses import field

from imrelm.data.spelling import Kind
from imrelm.records import stored


@stored("dialect")
class Dialect:
    sep: str | None = None
    # The decimal mark and the order in dates, if a flag or a cell showed them.
    conventions: dict[Kind, str] = field(default_factory=dict)
    # The columns of numbers with a percent sign, and of times with a zone. None if not known.
    marked: tuple[str, ...] | None = None
    # The places or keys in each column that holds lists or records.
    nested: dict[str, tuple[int | str, ...]] = field(default_factory=dict)
    # Up to format 2, durations in Parquet files and NumPy arrays were counts of their stored unit
    # and not seconds, and bytes in Parquet files were not decoded. Those models still need that.
    as_stored: bool = False
    clocks: tuple[str, ...] = ()  # The columns of numbers that are written like 06:30:00.
