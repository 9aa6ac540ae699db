"""Every source, and every device, gives the same model."""

import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from samples import CLASSIFIERS, data_for, outputs, plant, small, smooth
from threadpoolctl import threadpool_limits

from imrelm import (
    GuidedELMClassifier,
    GuidedELMRegressor,
    IMRELMClassifier,
    IMRELMRegressor,
    RELMRegressor,
    load,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore:Columns left out"),
    pytest.mark.usefixtures("small_subsample"),
]

SUBMIT = ThreadPoolExecutor.submit
UNEVEN = (1, 0, 420, 0, 179, 300)
# RELM is IMRELM's first layer. The two sets together have each method with each task.
both_methods = pytest.mark.parametrize("kind", [IMRELMClassifier, GuidedELMRegressor])
other_tasks = pytest.mark.parametrize("kind", [IMRELMRegressor, GuidedELMClassifier])


def exact(kind, **parameters):
    return small(kind, dtype="float64", **parameters)


def assert_same(model, expected, X):
    assert model.n_layers_ == expected.n_layers_
    # Its layers stack at the least penalty, where the last bit of X alone can move scores by 1e-5.
    atol = 3e-4 if isinstance(model, IMRELMClassifier) else 1e-5
    assert_allclose(outputs(model, X), outputs(expected, X), atol=atol)


def pieces(frame):
    ends = np.cumsum(UNEVEN)
    return [frame.iloc[end - rows : end] for end, rows in zip(ends, UNEVEN, strict=True)]


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as running:
        yield running


@both_methods
def test_dask_arrays(kind):
    X, y = data_for(kind, 900)
    order, w = np.argsort(y), np.random.default_rng(0).uniform(0, 2, 900)
    X, y = X[order], y[order]
    lazy = da.from_array(X, chunks=(UNEVEN, 3))
    model = exact(kind).fit(lazy, da.from_array(y, chunks=250), w)
    assert_same(model, exact(kind).fit(X, y, w), X)
    predicted = model.predict(lazy)
    assert isinstance(predicted, da.Array)
    assert_allclose(predicted.compute(), model.predict(X), atol=1e-9)


@other_tasks
def test_files_and_dask_frames(kind, imrelm, tmp_path):
    target, other = ("grade", "yield") if kind in CLASSIFIERS else ("yield", "grade")
    frame = plant(900).drop(columns=other)
    expected = exact(kind).fit(frame.drop(columns=target), frame[target])

    lazy = dd.from_map(lambda piece: piece, pieces(frame), meta=frame[:0])
    model = exact(kind).fit(lazy.drop(columns=target), lazy[target])
    assert_same(model, expected, frame)
    assert_allclose(outputs(model, lazy).compute(), outputs(model, frame), atol=1e-9)

    (tmp_path / "parts").mkdir()
    for i, piece in enumerate(pieces(frame)):
        piece.to_parquet(f"parts/{i}.parquet", index=False)
    frame.to_csv("whole.csv", index=False)
    for data in "parts", "whole.csv":
        flags = f"--target {target} --n-hidden 40 --method {kind._method} --dtype float64 --out m"
        assert imrelm(f"fit {data} {flags}").status == 0
        assert_same(load("m"), expected, frame)


def test_dask_with_groups_windows_and_updates():
    X, y = smooth(900)
    lazy, groups = da.from_array(X, chunks=(UNEVEN, 4)), np.arange(900) // 10
    models = [exact(IMRELMRegressor, window=700, forgetting=0.999) for _ in range(2)]
    for model, inputs in zip(models, (X, lazy), strict=True):
        model.fit(inputs, y, groups=groups).partial_fit(inputs[:450], y[:450])
    assert_same(*models, X)


def test_prediction_is_lazy_and_errors_name_the_row():
    X, y = smooth(900)
    model = small(RELMRegressor).fit(X, y)
    X[500, 2] = np.inf
    lazy = da.from_array(X, chunks=(UNEVEN, 4))
    low, _ = model.predict_interval(lazy)
    assert low[:400].compute().shape == (400,)
    with pytest.raises(ValueError, match="infinity in row 500, column 2"):
        model.fit(lazy, y)


@pytest.mark.xdist_group("cluster")
def test_a_cluster_survives_a_killed_worker(cluster, tmp_path):
    X, y = data_for(IMRELMClassifier, 900)
    reads, death = tmp_path / "reads", tmp_path / "death"

    def read_or_die(block):
        with reads.open("a") as log:
            log.write("x")
        if reads.stat().st_size > 14 and not death.exists():  # In the first layer's pass.
            death.touch()
            os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(150, 4)).map_blocks(read_or_die, meta=X[:0])
    with Client(cluster):
        model = exact(IMRELMClassifier).fit(lazy, y)
    assert death.exists()
    assert_same(model, exact(IMRELMClassifier).fit(X, y), X)


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("method", ["imrelm", "guided"])
def test_the_command_line_uses_a_scheduler(cluster, imrelm, method):
    frame = plant(900)
    frame.to_csv("plant.csv", index=False)
    command = f"fit plant.csv --target yield --n-hidden 30 --method {method} --dtype float64 --out"
    imrelm(f"{command} local")
    with Client(cluster, set_as_default=False) as client:

        def done():
            return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

        before = done()
        assert imrelm(f"{command} remote --scheduler {cluster.scheduler_address}").status == 0
        assert done() >= before + 3
    assert_same(load("remote"), load("local"), frame)


@pytest.mark.xdist_group("cluster")
def test_a_bad_scan_has_its_row_in_the_file_on_a_cluster_too(cluster, imrelm):
    rng, channels = np.random.default_rng(0), np.arange(1000, 1200, 10)
    y = rng.normal(size=30)
    scans = np.outer(y, np.hanning(20)) + rng.normal(0, 0.01, (30, 20))
    scans[7, ::2] += 5
    pd.DataFrame(scans, columns=channels).assign(y=y).to_csv("scans.csv", index=False)
    command = "fit scans.csv --target y --spectra auto --method relm --n-hidden 9"
    assert "the others: row 9." in imrelm(f"{command} --scheduler {cluster.scheduler_address}").err


def test_a_memory_mapped_array_is_not_copied(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (400_000, 40))
    X[:] = np.random.default_rng(0).random(X.shape, dtype=np.float32)
    X, y = np.load(tmp_path / "X.npy", mmap_mode="r"), X[:, 0].astype(float)
    tracemalloc.start()
    model = small(RELMRegressor, n_hidden=20).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2 and model.score(X[:1000], y[:1000]) > 0.1


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        (IMRELMRegressor, 30),
        (IMRELMClassifier, 900),
        (GuidedELMRegressor, 900),
        (GuidedELMClassifier, 30),
    ],
)
def test_torch_equals_numpy(kind, rows):
    pytest.importorskip("torch")
    X, y = data_for(kind, rows)
    w = np.random.default_rng(0).uniform(0.5, 2, rows)
    assert_same(exact(kind, device="torch:cpu").fit(X, y, w), exact(kind).fit(X, y, w), X)
    assert small(kind, device="torch:cpu", dtype="float32").fit(X, y).score(X, y) > 0.7


def test_a_missing_gpu_is_named():
    pytest.importorskip("torch")
    with pytest.raises(ValueError, match=r"'cuda:99', but PyTorch finds \d+ CUDA GPUs"):
        RELMRegressor(device="cuda:99").fit(*smooth(20))


def test_the_first_layer_does_not_depend_on_the_rows_order_or_number():
    X, y = smooth(900)
    first, second = (
        small(RELMRegressor).fit(pd.DataFrame(X[r]), y[r])
        for r in (slice(50), slice(None, None, -1))
    )
    assert_array_equal(first.coefs_[0], second.coefs_[0])


@both_methods
def test_a_pool_of_threads_gives_the_model_of_one(kind, threads, monkeypatch):
    monkeypatch.setattr("imrelm.training.problem.block_rows", lambda _: 128)
    X, y = data_for(kind, 900)
    with threadpool_limits(1, "blas"):
        expected = exact(kind).fit(X, y)
    with patch.object(ThreadPoolExecutor, "submit", autospec=True, side_effect=SUBMIT) as submit:
        assert_same(exact(kind).fit(X, y), expected, X)
    assert submit.call_count >= 8


def test_a_fit_on_the_command_line_does_not_wait_for_scikit_learn(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{i},{i / 2}\n" for i in range(30)))
    command = [sys.executable, "-X", "importtime", "-m", "imrelm", "fit", "a.csv", "--target", "y"]
    done = subprocess.run(
        [*command, "--n-hidden", "5"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "numpy" in done.stderr and "sklearn" not in done.stderr
