"""Every choice that a user can make, checked once for Python and the command line."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import field, fields
from typing import Any

import numpy as np

from imrelm.errors import InputError
from imrelm.network.layers import ACTIVATIONS
from imrelm.network.losses import LOSSES
from imrelm.records import stored

MAX_LAYERS = 1000  # Far above any useful depth, so that a mistyped number fails at once.
NODES = "uniform", "curved", "soft", "linear", "differences"  # The kinds of first layer.
_WIDEST_AUTO = 1000  # "auto" may narrow the default width, and so never costs more memory.


def _is_count(value: Any, most: float = math.inf, least: int = 1) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and least <= value <= most


def _is_size(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _are_weights(asked: Any) -> bool:
    return isinstance(asked, dict) and all(map(_is_size, asked.values()))


def _are_signs(asked: Any) -> bool:
    signs = tuple(asked.values()) if isinstance(asked, dict) else asked
    return isinstance(signs, tuple) and all(sign in (-1, 0, 1) for sign in signs)


def _are_columns(asked: Any) -> bool:
    return isinstance(asked, str | tuple)


def _is_device(name: Any) -> bool:
    return bool(re.fullmatch(r"cpu|torch:cpu|cuda(:\d+)?", str(name)))


Constraint = tuple[Callable[[Any], bool], str]  # A test, and the words for what passes it.
_COUNT: Constraint = _is_count, "a whole number of at least 1"
_DEPTH: Constraint = lambda k: _is_count(k, MAX_LAYERS), f"a whole number from 1 to {MAX_LAYERS}"
_SEED: Constraint = lambda seed: _is_count(seed, least=0), "a whole number of at least 0"
_PENALTY: Constraint = _is_size, "a number of at least 0"
_SHARE: Constraint = lambda x: _is_size(x) and x < 1, "a number from 0 to below 1"
_FACTOR: Constraint = lambda x: _is_size(x) and 0 < x <= 1, "a number above 0 and at most 1"
_FLAG: Constraint = lambda value: isinstance(value, bool), "True or False"
_DEVICE: Constraint = _is_device, "cpu, cuda, cuda:N or torch:cpu"
_WEIGHTS: Constraint = _are_weights, "a dict from classes to weights of at least 0"
_CHANNELS: Constraint = _are_columns, "'auto', 'FIRST:LAST', or a list of the channels"
_TEXTS: Constraint = _are_columns, "'auto' or a list of columns"
_DIRECTIONS: Constraint = _are_signs, "−1, 0 or 1 for each column, in an array or in a dict by name"


def _among(*choices: str) -> Constraint:
    return lambda value: value in choices, " or ".join(choices)


def _or(special: str | None, other: Constraint) -> Constraint:
    return lambda value: value == special or other[0](value), f"{special!r} or {other[1]}"


def _setting(default: Any, constraint: Constraint) -> Any:
    return field(default=default, metadata={"constraint": constraint})


@stored("settings")
class Settings:
    """The hyperparameters of a fit. The estimators' docstrings say what each one means."""

    method: str = _setting("imrelm", (lambda name: isinstance(name, str), "a name"))
    n_hidden: int | str = _setting(1000, _or("auto", _COUNT))
    alpha: float | str = _setting("auto", _or("auto", _PENALTY))
    layer_alpha: float | None = _setting(None, _or(None, _PENALTY))
    activation: str = _setting("sigmoid", _among(*ACTIVATIONS))
    n_layers: int | str = _setting("auto", _or("auto", _DEPTH))
    max_layers: int = _setting(10, _DEPTH)
    patience: int = _setting(2, _COUNT)
    tol: float = _setting(0.005, _SHARE)
    class_weight: str | dict | None = _setting(None, _or(None, _or("balanced", _WEIGHTS)))
    ordered: bool = _setting(False, _FLAG)
    forgetting: float = _setting(1.0, _FACTOR)
    window: int | None = _setting(None, _or(None, _COUNT))
    standardize: bool = _setting(True, _FLAG)
    dtype: str = _setting("float64", _among("float64", "float32"))
    device: str = _setting("cpu", _DEVICE)
    random_state: int | None = _setting(None, _or(None, _SEED))
    loss: str = _setting("squared_error", _among(*LOSSES))
    spectra: str | tuple | None = _setting(None, _or(None, _CHANNELS))
    # Whether linear nodes and cross-validation may be tried. No estimator takes this: it lets a
    # model of format 1 that is still in its warm-up be fitted again as it was.
    tries_linear: bool = _setting(True, _FLAG)
    nodes: str = _setting("auto", _among("auto", *NODES))
    # Likewise for nodes from differences, and format 2. RELM and IMRELM set it in every new fit.
    tries_differences: bool = _setting(False, _FLAG)
    text: str | tuple | None = _setting(None, _or(None, _TEXTS))
    monotonic_cst: dict | tuple | None = _setting(None, _or(None, _DIRECTIONS))

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """Build settings from a user's values, which may be NumPy's scalars and types."""
        given = {name: plain(value) for name, value in given.items()}
        if hasattr(given.get("monotonic_cst"), "keys"):  # A pandas series has names.
            given["monotonic_cst"] = plain(dict(given["monotonic_cst"]))
        for name in "spectra", "text", "monotonic_cst":
            if isinstance(items := given.get(name), Iterable) and not isinstance(items, str | dict):
                given[name] = tuple(map(plain, items))
        if given.get("forgetting", 1.0) is None:
            del given["forgetting"]
        return cls(**given)

    def __post_init__(self) -> None:
        for setting in fields(self):
            holds, wanted = setting.metadata["constraint"]
            self.require(setting.name, wanted, holds(getattr(self, setting.name)))

    def require(self, name: str, wanted: str, holds: object) -> None:
        """Refuse the setting unless it `holds`, and say what is `wanted`."""
        if not holds:
            raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")

    @property
    def width(self) -> int:
        """The most nodes that a layer may have."""
        return self.n_hidden if isinstance(self.n_hidden, int) else _WIDEST_AUTO

    @property
    def fades(self) -> bool:
        """Whether old rows count for less than new ones."""
        return self.forgetting < 1 or self.window is not None


def plain(value: Any) -> Any:
    """Convert NumPy's scalars, arrays and dtypes to built-in values, which a file can hold."""
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.dtype) or value is np.float32 or value is np.float64 or value is float:
        return np.dtype(value).name
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
