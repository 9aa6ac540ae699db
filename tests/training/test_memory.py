"""What cannot fit in memory gets one message."""

import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import scipy.sparse
from samples import smooth

from imrelm import (
    GuidedELMClassifier,
    GuidedELMRegressor,
    IMRELMClassifier,
    RELMClassifier,
    RELMRegressor,
)
from imrelm.linalg import memory

MIB = 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces these limits.")
@pytest.mark.parametrize(("limit", "flag"), [("RLIMIT_AS", "-v"), ("RLIMIT_DATA", "-d")])
def test_a_ulimit_is_heeded(limit, flag):
    process, kind = psutil.Process(), getattr(psutil, limit)
    before, used = process.rlimit(kind), process.memory_info()
    process.rlimit(kind, ((used.vms if flag == "-v" else used.data) + 256 * MIB, before[1]))
    try:
        with pytest.raises(ValueError, match=f"free under ulimit {flag}"):
            RELMRegressor(n_hidden=2000).fit(*smooth(2000))
    finally:
        process.rlimit(kind, before)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/job/step",
            {
                "job/step/memory.max": "max",
                "job/memory.max": 500 * MIB,
                "job/memory.current": 400 * MIB,
                "job/memory.stat": f"anon 1\ninactive_file {205 * MIB}",
            },
        ),
        (
            "5:cpu:/docker/a\n4:memory:/docker/a\n0::/",
            {
                "memory/memory.limit_in_bytes": 500 * MIB,
                "memory/memory.usage_in_bytes": 400 * MIB,
                "memory/memory.stat": f"total_inactive_file {205 * MIB}",
            },
        ),
    ],
)
def test_a_containers_limit_is_heeded(own, files, tmp_path, monkeypatch):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    with pytest.raises(ValueError, match=r"0\.3 GiB is free in this container"):
        RELMRegressor(n_hidden=2000).fit(*smooth(2000))


def test_guided_layers_refuse_wide_sparse_input():
    X = scipy.sparse.hstack([scipy.sparse.eye_array(2000)] * 10, format="csr")
    with pytest.raises(ValueError, match=r"20,000 sparse columns .* Use RELM or IMRELM"):
        GuidedELMRegressor().fit(X, smooth(2000)[1])


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't start new thread")])
def test_running_out_anyway_is_one_message(error, imrelm, monkeypatch):
    def fail(*_):
        raise error

    imrelm("fit demo:digits --n-hidden 5 --method relm --out m")
    monkeypatch.setattr("imrelm.workflow.fitting.cross_validate", fail)
    failed = imrelm("fit demo:digits")
    assert failed.status == 2 and failed.err.splitlines()[-1].startswith("Error: Out of memory")
    if isinstance(error, MemoryError):  # The file is not to blame.
        monkeypatch.setattr("imrelm.storage.file._read_array", fail)
        assert imrelm("inspect m").err.startswith("Error: Out of memory")


@pytest.mark.parametrize("kind", [RELMClassifier, IMRELMClassifier, GuidedELMClassifier])
def test_many_classes_count_in_the_estimate(kind, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=300 * MIB))
    with pytest.raises(ValueError, match=r"0\.3 GiB is free\. Use fewer classes or targets"):
        kind(n_hidden=20).fit(smooth(10_000)[0], np.arange(10_000) % 200)
