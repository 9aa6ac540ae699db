"""An estimator's parameters are its dataclass fields. `Settings` says what each one means."""

import inspect
from dataclasses import dataclass, fields
from typing import Any, TypeVar, dataclass_transform

from imrelm.settings import Settings

Class = TypeVar("Class", bound=type)

_MEANINGS = {setting.name: setting.metadata["meaning"] for setting in fields(Settings)}
_MEANINGS["verbose"] = "Show progress on standard error."


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(estimator: Class) -> Class:
    """Give the class the constructor that scikit-learn asks for, and list it in the docstring."""
    made: Any = dataclass(kw_only=True, eq=False, repr=False)(estimator)
    entries = (f"{p.name} : default={p.default!r}\n    {_MEANINGS[p.name]}\n" for p in fields(made))
    made.__doc__ = f"{inspect.cleandoc(made.__doc__)}\n\nParameters\n----------\n{''.join(entries)}"
    return estimator
