"""The ways to grow a network, by the names that settings and model files know them by."""

from typing import Any

from imrelm.errors import InputError
from imrelm.methods.guided.method import GuidedMethod
from imrelm.methods.paper.method import IMRELM, RELM
from imrelm.settings import Settings
from imrelm.training.method import Method

METHODS: dict[str, Method] = {"imrelm": IMRELM(), "relm": RELM(), "guided": GuidedMethod()}


def settings_for(method: str, **given: Any) -> Settings:
    """Check a user's values for a method, and fill in its defaults."""
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    return METHODS[method].checked(Settings.of(method=method, **METHODS[method].defaults | given))
