"""Runs a long job beside others, so that each fills the time when the other needs only one core."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from imrelm.linalg.threads import one_blas_thread

R = TypeVar("R")


def in_background(job: Callable[[], R]) -> Future[R] | None:
    """Start the job, unless there is only one core for us to use."""
    with one_blas_thread() as cores:
        if cores == 1:
            return None
    future: Future[R] = Future()

    def work() -> None:
        try:
            with one_blas_thread():
                result = job()
            future.set_result(result)
        except BaseException as error:
            future.set_exception(error)

    # Unlike a pool's thread, this one does not keep an interrupted program from ending.
    threading.Thread(target=work, daemon=True).start()
    return future
