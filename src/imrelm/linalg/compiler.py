"""Compiles plain loops with Numba. Importing it takes half a second, so do that only on need."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function) -> Function:
    """Compile at the first call, to run without the GIL. Indices are not checked.

    Pass each argument always with one type and layout: any other would be compiled as well.
    """
    loops = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # With no folder to write to, each process compiles for itself.
        loops.enable_caching()
    return cast(Function, loops)
