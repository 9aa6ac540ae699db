"""Row blocks on all cores.

NumPy's elementwise functions use one core, so a thread for each block, with one BLAS thread each,
beats a threaded BLAS. It also stops the BLAS pools of NumPy and SciPy from fighting for the cores.
"""

import functools
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


class _Blas:
    """Who limits the pools that the whole process shares."""

    lock = threading.Lock()
    limited = False
    cores = 1
    thread = threading.local()


@functools.cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """Return the BLAS libraries with one limit for the process, and those with one per thread."""
    import scipy.linalg  # noqa: F401  Only libraries that are loaded can be found.

    found = ThreadpoolController().select(user_api="blas")
    paths: dict[bool, list[str]] = {False: [], True: []}
    for library in found.info():
        openmp = library.get("threading_layer") == "openmp" and sys.platform != "win32"
        paths[openmp or library["internal_api"] == "mkl"].append(library["filepath"])
    return found.select(filepath=paths[False]), found.select(filepath=paths[True])


def _allowed_threads() -> int:
    if counts := [pool.num_threads for kind in _libraries() for pool in kind.lib_controllers]:
        return min(counts)
    # Apple's Accelerate shows no pool, so read what it would.
    asked = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
    return min([os.cpu_count() or 1, *(max(int(text), 1) for text in asked if text.isdecimal())])


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Limit BLAS to one thread, and give the number of threads that the user had allowed it.

    threadpoolctl lifts a limit only for the thread that set it. So of overlapping callers, the
    first alone limits the shared pools, and the next to come after it has left takes over.
    """
    shared, own = _libraries()
    with ExitStack() as stack:
        with _Blas.lock:
            if not _Blas.limited:
                _Blas.cores = _allowed_threads()
                stack.callback(_lift, shared.limit(limits=1).__enter__())
                _Blas.limited = True
        if own.lib_controllers:
            stack.enter_context(own.limit(limits=1))
        yield 1 if getattr(_Blas.thread, "busy", False) else _Blas.cores


def _lift(limit: Any) -> None:
    with _Blas.lock:
        limit.__exit__(None, None, None)
        _Blas.limited = False


def as_worker(function: Callable[..., R], *arguments: Any) -> R:
    """Call `function` as one of several parallel tasks, so that it starts no threads itself."""
    before, own = getattr(_Blas.thread, "busy", False), _libraries()[1]
    _Blas.thread.busy = True
    try:
        with own.limit(limits=1):
            return function(*arguments)
    finally:
        _Blas.thread.busy = before


def map_blocks(function: Callable[[T], R], blocks: Iterable[T]) -> Iterator[R]:
    """Apply `function` to the blocks in threads. Results keep their order, so sums repeat."""
    blocks = iter(blocks)
    first = list(itertools.islice(blocks, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    with one_blas_thread() as cores, ThreadPoolExecutor(cores) as pool:
        blocks = itertools.chain(first, blocks)
        yield from map(function, blocks) if cores == 1 else map_ahead(pool, function, blocks, cores)


def map_ahead(
    pool: Executor, function: Callable[[T], R], blocks: Iterable[T], workers: int
) -> Iterator[R]:
    """Like `pool.map`, but read only far enough ahead to keep the workers busy."""
    pending: deque[Future[R]] = deque()
    try:
        for block in blocks:
            pending.append(pool.submit(as_worker, function, block))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def split(rows: int, most: int) -> list[slice]:
    """Cut rows into equal blocks of at most `most`. Several come in pairs, to share out evenly."""
    count = -(-rows // most)
    if count > 1:
        count = min(rows, count + count % 2)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def block_rows(width: int, most: int = 8192) -> int:
    """Return how many rows of `width` numbers make a block of up to 32 MB.

    glibc reuses the memory of such a block, but has the kernel map and clear a larger one afresh.
    """
    return max(128, min(most, 4_000_000 // max(width, 1)))
