"""Gathers lines with one tag each into scans, by the rule of `reading.long`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imrelm.cli.run_lines import Line
from imrelm.series.clock import in_units
from imrelm.series.history import tail_of
from imrelm.series.timing import Series


@dataclass(frozen=True)
class Scan:
    """The readings of a row that may not be complete yet."""

    line: Line  # With each tag's latest value, and the time of the latest.
    times: dict[str, float]  # When each tag was read in this scan.

    @classmethod
    def after(cls, series: Series) -> "Scan":
        """Start from the values of the last row."""
        schema, cells, values = series.schema, tail_of(series).cells[-1:], {}
        for part, places in (cells.numbers, schema.numeric), (cells.texts, schema.textual):
            for place, value in zip(places, part.T, strict=True):
                if len(value) and value[0] is not None and value[0] == value[0]:
                    values[schema.names[place]] = value
        return cls(Line({}, values, {}, {}, []), {})

    @property
    def stop(self) -> float:
        return max(self.times.values(), default=-np.inf)

    def ends_before(self, tag: str | None, time: float, pause: float) -> bool:
        return abs(time - self.stop) > pause or self.times.get(tag or "", time) != time

    def with_reading(self, line: Line, series: Series) -> "Scan":
        assert line.tag and series.timing.time
        old, time = self.line, time_of(line, series)

        def held(name: str) -> dict[str, Any]:
            others = {tag: own for tag, own in getattr(old, name).items() if tag != line.tag}
            return others | getattr(line, name)

        merged = replace(
            line, values=held("values"), unreadable=held("unreadable"), doubts=held("doubts")
        )
        if time < self.stop:
            merged.values[series.timing.time] = old.values[series.timing.time]
        return Scan(merged, self.times | {line.tag: time})


def time_of(line: Line, series: Series) -> float:
    return float(in_units(line.values[str(series.timing.time)], series.dated)[0])
