"""Neural networks that train in closed form and choose their own depth."""

import importlib
from typing import TYPE_CHECKING, Any

from imrelm.errors import DataWarning
from imrelm.version import __version__ as __version__

if TYPE_CHECKING:
    from imrelm.comparison.study import compare
    from imrelm.estimators.guided import GuidedELMClassifier, GuidedELMRegressor
    from imrelm.estimators.paper import (
        IMRELMClassifier,
        IMRELMRegressor,
        RELMClassifier,
        RELMRegressor,
    )
    from imrelm.estimators.persistence import load, save
    from imrelm.estimators.sensor import SoftSensor
    from imrelm.export.onnx import to_onnx
    from imrelm.report.plots import plot_growth

__all__ = [
    "DataWarning",
    "GuidedELMClassifier",
    "GuidedELMRegressor",
    "IMRELMClassifier",
    "IMRELMRegressor",
    "RELMClassifier",
    "RELMRegressor",
    "SoftSensor",
    "compare",
    "load",
    "plot_growth",
    "save",
    "to_onnx",
]

# Names load on first use, because scikit-learn alone takes a second to import.
_HOMES = {
    "comparison.study": ("compare",),
    "estimators.guided": ("GuidedELMClassifier", "GuidedELMRegressor"),
    "estimators.paper": ("IMRELMClassifier", "IMRELMRegressor", "RELMClassifier", "RELMRegressor"),
    "estimators.persistence": ("load", "save"),
    "estimators.sensor": ("SoftSensor",),
    "export.onnx": ("to_onnx",),
    "report.plots": ("plot_growth",),
}
_MODULES = "linalg", "textbook"


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"imrelm.{home}"), name)
    if name in _MODULES:
        return importlib.import_module(f"imrelm.{name}")
    raise AttributeError(f"module 'imrelm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
