"""The classes that a model file may hold, each under a stored name of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)

RECORDS: dict[str, type] = {}


@dataclass_transform(frozen_default=True)
def stored(name: str) -> Callable[[Class], Class]:
    """Make a frozen dataclass whose fields a model file keeps under `name`."""

    def declare(record: Class) -> Class:
        RECORDS[name] = dataclass(frozen=True)(record)
        return record

    return declare
