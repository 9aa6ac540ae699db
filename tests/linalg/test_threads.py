"""BLAS gets its threads back, whichever threads used imrelm."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from imrelm.linalg import threads as module
from imrelm.linalg.threads import one_blas_thread


def allowed():
    return {pool["num_threads"] for pool in ThreadpoolController().select(user_api="blas").info()}


def set_for_good(count):
    """Set the limit from a thread that then ends, so that no thread keeps control of it."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, count, "blas").result()


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_overlapping_callers_restore_the_limit(first_to_leave):
    module._libraries()
    if not (before := allowed()):
        pytest.skip("This BLAS shows no pool.")
    set_for_good(2)
    try:
        with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
            callers = [(one, one_blas_thread()), (other, one_blas_thread())]
            assert [pool.submit(limit.__enter__).result() for pool, limit in callers] == [2, 2]
            assert allowed() == {1}
            for pool, limit in callers.pop(first_to_leave), callers.pop():
                pool.submit(limit.__exit__, None, None, None).result()
            assert allowed() == {2}
            with threadpool_limits(1, "blas"):  # Neither has kept control.
                assert allowed() == {1}
    finally:
        set_for_good(min(before))


@pytest.mark.parametrize(("asked", "expected"), [("", 8), ("3", 3)])
def test_blocks_get_threads_where_blas_shows_no_pool(asked, expected, monkeypatch):
    nothing = ThreadpoolController().select(user_api=[])
    monkeypatch.setattr(module, "_libraries", lambda: (nothing, nothing))
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    with one_blas_thread() as cores:
        assert cores == expected
