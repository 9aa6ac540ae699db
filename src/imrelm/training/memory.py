"""Refuses a network that cannot fit, before it is allocated."""

import psutil

from imrelm.errors import InputError
from imrelm.model.settings import Settings


def check_memory(numbers: int, n_hidden: int) -> None:
    needed = 8 * numbers
    if needed > 2**28 and needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"With n_hidden={n_hidden:,} this needs about {needed / 2**30:,.1f} GiB of memory, "
            f"but {free / 2**30:,.1f} GiB is free. Lower n_hidden."
        )


def check_fit_memory(
    settings: Settings, rows: int, probe_rows: int, inputs: int, outputs: int
) -> None:
    n_hidden = settings.n_hidden
    system = 12 * min(rows, n_hidden) ** 2  # With its blocks in flight and its eigenvectors.
    if settings.method == "guided":  # It has no dual form, and keeps every layer's moments.
        system = 24 * n_hidden**2
    per_node = 5 * probe_rows + 2 * inputs + 64 * outputs
    check_memory(system + n_hidden * per_node + probe_rows * inputs, n_hidden)
