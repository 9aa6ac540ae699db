"""Every choice that a user can make, checked once for Python and the command line."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import field, fields
from typing import Any

import numpy as np

from imrelm.errors import InputError
from imrelm.network.activations import ACTIVATIONS
from imrelm.network.losses import LOSSES
from imrelm.records import stored

MAX_LAYERS = 1000
_WIDEST_AUTO = 1000


def _is_count(value: Any, most: float = math.inf, least: int = 1) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and least <= value <= most


def _is_size(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


Constraint = tuple[Callable[[Any], Any], str]  # A test, and the words for what passes it.
_COUNT: Constraint = _is_count, "a whole number of at least 1"
_DEPTH: Constraint = lambda k: _is_count(k, MAX_LAYERS), f"a whole number from 1 to {MAX_LAYERS}"
_PENALTY: Constraint = _is_size, "a number of at least 0"
_FLAG: Constraint = lambda value: isinstance(value, bool), "True or False"
_SHARE: Constraint = lambda share: _is_size(share) and share < 1, "a number from 0 to below 1"
_FACTOR: Constraint = (
    lambda factor: _is_size(factor) and 0 < factor <= 1,
    "a number above 0 and at most 1",
)
_SEED: Constraint = lambda seed: _is_count(seed, least=0), "a whole number of at least 0"
_DEVICE: Constraint = (
    lambda name: re.fullmatch(r"cpu|torch:cpu|cuda(:\d+)?", str(name)),
    "cpu, cuda, cuda:N or torch:cpu",
)
_WEIGHTS: Constraint = (
    lambda asked: isinstance(asked, dict) and all(map(_is_size, asked.values())),
    "a dict from classes to weights of at least 0",
)
_CHANNELS: Constraint = (
    lambda asked: isinstance(asked, str | tuple),
    "'auto', 'FIRST:LAST', or a list of the channels",
)


def _among(*choices: str) -> Constraint:
    return lambda value: value in choices, " or ".join(choices)


def _or(special: str | None, rule: Constraint) -> Constraint:
    return lambda value: value == special or rule[0](value), f"{special!r} or {rule[1]}"


def _setting(default: Any, rule: Constraint, meaning: str) -> Any:
    return field(default=default, metadata={"rule": rule, "meaning": meaning})


@stored("settings")
class Settings:
    method: str = _setting("imrelm", (lambda name: isinstance(name, str), "a name"), "")
    n_hidden: int | str = _setting(
        1000, _or("auto", _COUNT), "Nodes in each hidden layer. The paper's methods take 'auto'."
    )
    alpha: float | str = _setting(
        "auto", _or("auto", _PENALTY), "The ridge penalty, 1/C, or 'auto' for each layer's best."
    )
    layer_alpha: float | None = _setting(
        None, _or(None, _PENALTY), "The penalty on an added layer's weights, if not the read-out's."
    )
    activation: str = _setting(
        "sigmoid", _among(*ACTIVATIONS), "'sigmoid' or 'tanh'. A single layer also takes 'relu'."
    )
    n_layers: int | str = _setting(
        "auto", _or("auto", _DEPTH), "Hidden layers, or 'auto' to grow while the error falls."
    )
    max_layers: int = _setting(10, _DEPTH, "The most layers that 'auto' tries.")
    patience: int = _setting(2, _COUNT, "Growth stops after this many layers without a gain.")
    tol: float = _setting(0.005, _SHARE, "The share by which the loss must fall to be a gain.")
    class_weight: str | dict | None = _setting(
        None, _or(None, _or("balanced", _WEIGHTS)), "'balanced', or a weight for each class."
    )
    ordered: bool = _setting(False, _FLAG, "Rows are in time order: validate on the last fifth.")
    forgetting: float = _setting(1.0, _FACTOR, "Each new row fades earlier ones by this factor.")
    window: int | None = _setting(None, _or(None, _COUNT), "Count, and store, so many last rows.")
    standardize: bool = _setting(True, _FLAG, "Scale numbers robustly, and bound them softly.")
    dtype: str = _setting("float64", _among("float64", "float32"), "'float32' is twice as fast.")
    device: str = _setting("cpu", _DEVICE, "Where passes run: 'cpu', 'cuda[:N]' or 'torch:cpu'.")
    random_state: int | None = _setting(
        None, _or(None, _SEED), "Seeds the nodes and the subsample."
    )
    loss: str = _setting(
        "squared_error",
        _among(*LOSSES),
        "Or 'poisson' for counts, or 'gamma' for positive amounts.",
    )
    spectra: str | tuple | None = _setting(
        None, _or(None, _CHANNELS), "'auto', 'FIRST:LAST', or the channels' names or positions."
    )
    # No estimator takes this. It lets a young stream of format 1 be fitted again as it was.
    tries_linear: bool = _setting(True, _FLAG, "Whether linear nodes and folds may be tried.")

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """Build settings from a user's values, which may be NumPy's scalars and types."""
        given = {name: plain(value) for name, value in given.items()}
        if isinstance(channels := given.get("spectra"), Iterable) and not isinstance(channels, str):
            given["spectra"] = tuple(map(plain, channels))
        if given.get("forgetting", 1.0) is None:
            del given["forgetting"]
        return cls(**given)

    def __post_init__(self) -> None:
        for setting in fields(self):
            holds, wanted = setting.metadata["rule"]
            self.require(setting.name, wanted, holds(getattr(self, setting.name)))

    def require(self, name: str, wanted: str, holds: object) -> None:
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
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.dtype) or value is np.float32 or value is np.float64 or value is float:
        return np.dtype(value).name
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
