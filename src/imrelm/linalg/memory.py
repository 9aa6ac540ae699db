"""Refuses a network that cannot fit, before it is allocated."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from imrelm.errors import InputError, Remedy

_GIB = 2**30
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# By controller, which version 2 leaves empty: the limit, the use, and the cache within that use.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def check_memory(for_nodes: int, n_hidden: int, for_inputs: int = 0, for_outputs: int = 0) -> None:
    """Refuse so many float64 numbers if they do not fit, and blame the largest part."""
    parts = for_nodes, for_inputs, for_outputs
    if (needed := 8 * sum(parts)) <= 2**28:  # Small fits are spared the system calls.
        return
    free, where = min([(psutil.virtual_memory().available, ""), *_ulimits(), *_cgroup_limits()])
    if needed > free:
        inputs, outputs = "Use fewer input columns.", "Use fewer classes or targets."
        remedies = ("Lower n_hidden.", "Lower --n-hidden."), (inputs, inputs), (outputs, outputs)
        raise InputError(
            f"With {n_hidden:,} nodes this needs about {needed / _GIB:,.1f} GiB of memory, "
            f"but {max(free, 0) / _GIB:,.1f} GiB is free{where}.",
            Remedy(*remedies[parts.index(max(parts))]),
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
