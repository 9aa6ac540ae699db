"""Every choice that a user can make, checked once for Python and the command line."""

import math
import re
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from imrelm.errors import InputError
from imrelm.network.activations import ACTIVATIONS, INVERSES

METHODS = ("imrelm", "relm", "guided")
MAX_LAYERS = 1000
# Guided layers take turns among several kinds, and one that does not help says little of the next.
GUIDED_DEFAULTS: dict[str, Any] = {"n_hidden": 500, "max_layers": 6, "patience": 4}


@dataclass(frozen=True)
class Settings:
    method: str = "imrelm"
    n_hidden: int = 1000
    alpha: float | str = "auto"
    layer_alpha: float | None = None
    activation: str = "sigmoid"
    n_layers: int | str = "auto"
    max_layers: int = 10
    patience: int = 2
    tol: float = 0.005
    class_weight: str | dict | None = None
    ordered: bool = False
    forgetting: float = 1.0
    window: int | None = None
    standardize: bool = True
    dtype: str = "float64"
    device: str = "cpu"
    random_state: int | None = None

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """Build settings from a user's values, which may be NumPy's scalars and types."""
        plain = {name: _plain(value) for name, value in given.items()}
        if plain.get("forgetting", 1.0) is None:
            del plain["forgetting"]
        return cls(**(GUIDED_DEFAULTS if plain.get("method") == "guided" else {}) | plain)

    def __post_init__(self) -> None:
        count, penalty = "a whole number of at least 1", "a number of at least 0"
        depth = f"a whole number from 1 to {MAX_LAYERS}"
        activations = ACTIVATIONS if self.method == "relm" else INVERSES
        rules = {
            "method": (self.method in METHODS, f"one of {', '.join(METHODS)}"),
            "n_hidden": (_is_count(self.n_hidden), count),
            "alpha": (self.alpha == "auto" or _is_size(self.alpha), f'"auto" or {penalty}'),
            "layer_alpha": (
                self.layer_alpha is None or _is_size(self.layer_alpha),
                f"None or {penalty}",
            ),
            "activation": (self.activation in list(activations), " or ".join(activations)),
            "n_layers": (
                self.n_layers == "auto" or _is_count(self.n_layers, MAX_LAYERS),
                f'"auto" or {depth}',
            ),
            "max_layers": (_is_count(self.max_layers, MAX_LAYERS), depth),
            "patience": (_is_count(self.patience), count),
            "tol": (_is_size(self.tol) and self.tol < 1, "a number from 0 to below 1"),
            "class_weight": (
                all(map(_is_size, self.class_weight.values()))
                if isinstance(self.class_weight, dict)
                else self.class_weight in (None, "balanced"),
                'None, "balanced" or a dict from classes to weights of at least 0',
            ),
            "ordered": (isinstance(self.ordered, bool), "True or False"),
            "forgetting": (
                _is_size(self.forgetting) and 0 < self.forgetting <= 1,
                "a number above 0 and at most 1",
            ),
            "window": (self.window is None or _is_count(self.window), f"None or {count}"),
            "standardize": (isinstance(self.standardize, bool), "True or False"),
            "dtype": (self.dtype in ("float64", "float32"), "float64 or float32"),
            "device": (
                re.fullmatch(r"cpu|torch:cpu|cuda(:\d+)?", str(self.device)),
                "cpu, cuda, cuda:N or torch:cpu",
            ),
            "random_state": (
                self.random_state is None or _is_count(self.random_state, least=0),
                "None or a whole number of at least 0",
            ),
        }
        for field in fields(self):
            holds, wanted = rules[field.name]
            if not holds:
                value = getattr(self, field.name)
                raise InputError(f"{field.name} must be {wanted}, not {value!r}.")

    @property
    def fixed(self) -> bool:
        """Whether the user has left no choice for the data to make."""
        return self.method != "guided" and "auto" not in (self.alpha, self.n_layers)

    @property
    def fades(self) -> bool:
        """Whether old rows count for less than new ones."""
        return self.forgetting < 1 or self.window is not None


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.dtype) or value is np.float32 or value is np.float64 or value is float:
        return np.dtype(value).name
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _is_count(value: Any, most: float = math.inf, least: int = 1) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and least <= value <= most


def _is_size(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf
