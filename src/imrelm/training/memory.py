"""Refuses a network that cannot fit, before it is allocated."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from imrelm.errors import InputError
from imrelm.features.cells import Cells
from imrelm.model.settings import Settings

_GIB = 2**30
_MOST_FOR_SPARSE = 4 * _GIB
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# By controller, which version 2 leaves empty: the limit, the use, and the cache within that use.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def check_memory(numbers: int, n_hidden: int, mend: str = "Lower n_hidden.") -> None:
    if (needed := 8 * numbers) <= 2**28:
        return
    free, where = min([(psutil.virtual_memory().available, ""), *_ulimits(), *_cgroup_limits()])
    if needed > free:
        raise InputError(
            f"With n_hidden={n_hidden:,} this needs about {needed / _GIB:,.1f} GiB of memory, "
            f"but {max(free, 0) / _GIB:,.1f} GiB is free{where}. {mend}"
        )


def check_fit_memory(
    settings: Settings, rows: int, probe: Cells, inputs: int, outputs: int
) -> None:
    n_hidden, probe_rows = settings.width, len(probe)
    system = 12 * min(rows, n_hidden) ** 2  # With its blocks in flight and its eigenvectors.
    per_input = probe_rows + 2 * n_hidden
    if settings.method == "guided":  # It has no dual form, and keeps every layer's moments.
        system = 24 * n_hidden**2
        # Radial layers keep whole rows as centres, and every layer keeps its slopes.
        per_input += 4 * probe_rows + 10 * min(2 * probe_rows, 16 * n_hidden)
        _check_sparse(probe, 8 * inputs * per_input)
    # The paper's methods may cross-validate their choices, with a copy of the layer in each fold.
    copies = 10 if settings.method != "guided" and settings.alpha == "auto" else 5
    rest = system + n_hidden * (copies * probe_rows + 64 * outputs)
    mend = "Lower n_hidden." if rest > inputs * per_input else "Use fewer input columns."
    check_memory(rest + inputs * per_input, n_hidden, mend)


def _check_sparse(probe: Cells, needed: int) -> None:
    """Nobody expects a small sparse matrix to take gigabytes, even where they are free."""
    if needed > _MOST_FOR_SPARSE and not isinstance(probe.numbers, np.ndarray):
        raise InputError(
            f"Guided layers keep dense copies of rows, so these {probe.numbers.shape[1]:,} sparse "
            f"columns would need about {needed / _GIB:,.1f} GiB of memory. Use RELM or IMRELM, or "
            "reduce the columns first, as with TruncatedSVD. To go ahead anyway, make X dense."
        )


def _ulimits() -> Iterator[tuple[int, str]]:
    if not hasattr(psutil, "RLIMIT_AS"):  # Other systems do not enforce them.
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, use, flag in (psutil.RLIMIT_AS, used.vms, "v"), (psutil.RLIMIT_DATA, used.data, "d"):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - use, f" under ulimit -{flag}"


def _cgroup_limits() -> Iterator[tuple[int, str]]:
    """Yield the room in each control group, from this process's own up to the container's."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        (limit, use, cache), own = _CGROUP_FILES[controller], Path(path.lstrip("/"))
        for folder in (_CGROUPS / controller / group for group in (own, *own.parents)):
            with suppress(OSError, ValueError):  # It is not mounted here, or its limit is "max".
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + int(stats.get(cache, 0)), " in this container or job"
