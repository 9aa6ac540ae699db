"""From each older format version to the next. Nothing else knows how older files differ.

A migration gets one record's stored name and its fields, whose own records are built already.
"""

from dataclasses import replace
from typing import Any

from imrelm.data.dialect import Dialect

Record = tuple[str, dict[str, Any]]

_NAMES_OF_1 = {
    "Values": "regression",
    "Classes": "classification",
    "Tags": "multilabel",
    "Unbent": "unbounded",
    "UpdateState": "update state",
}
_FIELDS_OF_1 = {
    ("Model", "targets"): "task",
    ("Guided", "cells"): "regions",
    ("Moments", "loose"): "rows",
    ("UpdateState", "wear"): "removed",
}


def _from_1(name: str, fields: dict[str, Any]) -> Record:
    fields = {_FIELDS_OF_1.get((name, key), key): value for key, value in fields.items()}
    if name == "Settings":
        fields["tries_linear"] = False
    return _NAMES_OF_1.get(name, name.lower()), fields


def _from_2(name: str, fields: dict[str, Any]) -> Record:
    """Format 3's other new fields have defaults that keep the behaviour of format 2."""
    if name == "schema":
        fields["dialect"] = replace(fields.get("dialect", Dialect()), as_stored=True)
    return name, fields


MIGRATIONS = _from_1, _from_2
