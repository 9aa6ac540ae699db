"""The units of a Parquet file's durations.

Parquet has no such type. pandas, polars and Arrow write integers, and name the unit only in an
Arrow schema among the file's metadata, which DuckDB ignores. That schema is a FlatBuffer, laid out
by `Message.fbs` and `Schema.fbs` of the Arrow format. Reading it here spares a need for pyarrow.
"""

import base64
import struct
from typing import NamedTuple

# Stored units in a second: of a duration or a list of them, or of a record's parts. 0 for others.
Ticks = int | dict[str, int]

_HEADER, _FIELDS, _UNIT = 2, 1, 0  # Slots of a Message, a Schema and a Duration.
_NAME, _TYPE_ID, _TYPE, _CHILDREN = 0, 2, 3, 5  # Slots of a Field.
_DURATION, _STRUCT, _LISTS = 18, 13, (12, 16, 21, 25, 26)


def duration_ticks(encoded: bytes) -> list[Ticks]:
    """Return the ticks of each column, given the value of the key `ARROW:schema`."""
    message = base64.b64decode(encoded).removeprefix(b"\xff" * 4)[4:]  # After its length.
    return list(map(_ticks, _Place(message, 0).target().slot(_HEADER).target().tables(_FIELDS)))


def _ticks(field: "_Place") -> Ticks:
    if field.number(_TYPE_ID, "B") == _STRUCT:
        parts = {part.text(_NAME): _unit(part) for part in field.tables(_CHILDREN)}
        return {name: ticks for name, ticks in parts.items() if ticks}
    return _unit(field.tables(_CHILDREN)[0] if field.number(_TYPE_ID, "B") in _LISTS else field)


def _unit(field: "_Place") -> int:
    if field.number(_TYPE_ID, "B") != _DURATION:
        return 0
    return 1000 ** field.slot(_TYPE).target().number(_UNIT, "h", default=1)


class _Place(NamedTuple):
    """A position in a FlatBuffer."""

    data: bytes
    at: int

    def read(self, code: str, offset: int = 0) -> int:
        return struct.unpack_from(f"<{code}", self.data, self.at + offset)[0]

    def moved(self, offset: int) -> "_Place":
        return _Place(self.data, self.at + offset)

    def target(self) -> "_Place":
        return self.moved(self.read("I"))

    def slot(self, index: int) -> "_Place":
        """Return where a table's field is, or the table itself if the field was left out."""
        offsets, entry = self.moved(-self.read("i")), 4 + 2 * index
        return self.moved(offsets.read("H", entry) if entry < offsets.read("H") else 0)

    def number(self, index: int, code: str, default: int = 0) -> int:
        return default if (slot := self.slot(index)) == self else slot.read(code)

    def text(self, index: int) -> str:
        start = self.slot(index).target()
        return self.data[start.at + 4 : start.at + 4 + start.read("I")].decode()

    def tables(self, index: int) -> list["_Place"]:
        if (slot := self.slot(index)) == self:
            return []
        vector = slot.target()
        return [vector.moved(4 + 4 * i).target() for i in range(vector.read("I"))]
