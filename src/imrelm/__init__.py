"""Neural networks that train in closed form and choose their own depth."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from imrelm.estimators.paper import (
        IMRELMClassifier,
        IMRELMRegressor,
        RELMClassifier,
        RELMRegressor,
    )
    from imrelm.estimators.persistence import load, save

__version__ = "0.1.0"

__all__ = [
    "IMRELMClassifier",
    "IMRELMRegressor",
    "RELMClassifier",
    "RELMRegressor",
    "load",
    "save",
]

# Names load on first use, because scikit-learn alone takes a second to import.
_HOMES = {
    "estimators.paper": ("IMRELMClassifier", "IMRELMRegressor", "RELMClassifier", "RELMRegressor"),
    "estimators.persistence": ("load", "save"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"imrelm.{home}"), name)
    if name == "linalg":
        return importlib.import_module("imrelm.linalg")
    raise AttributeError(f"module 'imrelm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "linalg"]
