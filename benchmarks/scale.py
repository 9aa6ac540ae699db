"""Files larger than the subsample, and Dask workers. It writes about 2 GB of temporary files."""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness import main, race, run_process, synthetic

MILLION = 1_000_000


def write_parquet(path: Path, rows: int) -> None:
    import pyarrow
    import pyarrow.parquet

    names = [*(f"x{i}" for i in range(20)), "y"]
    schema = pyarrow.schema([(name, pyarrow.float64()) for name in names])
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for part in range(rows // 100_000):
            X, Y = synthetic(100_000, 20, 1, seed=part)
            writer.write_table(pyarrow.table([*X.T, Y[:, 0]], schema=schema))


def fit_command(path: Path) -> list[object]:
    fixed = ["--method", "relm", "--alpha", "1", "--out", path.with_suffix(".imrelm")]
    return [Path(sys.executable).with_name("imrelm"), "fit", path, "--target", "y", *fixed]


def rows() -> None:
    """imrelm fit on 20 columns of Parquet, at 1000 nodes"""
    with tempfile.TemporaryDirectory() as folder:
        path, results = Path(folder, "data.parquet"), []
        for count in MILLION, 10 * MILLION:
            # A child's peak memory starts from its parent's, so this process stays small.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(write_parquet, path, count).result()
            results.append(run_process(fit_command(path)))
            print("{:,} rows: {:.1f} s, {:.0f} MiB".format(count, *results[-1]), flush=True)
    (short, less), (longer, more) = results
    print(f"{longer / short:.1f}× the time, {more / less:.2f}× the memory")


def sources() -> None:
    """a million rows: the command on Parquet, beside an array and beside hpelm on HDF5"""
    import hpelm
    import pandas as pd

    from benchmarks.peers import new_hpelm
    from imrelm import RELMRegressor

    with tempfile.TemporaryDirectory() as folder:
        path, files = Path(folder, "data.parquet"), [f"{folder}/x.h5", f"{folder}/t.h5"]
        write_parquet(path, MILLION)
        table = pd.read_parquet(path)
        X, Y = table.drop(columns="y").to_numpy().copy("C"), table[["y"]].to_numpy()
        for values, file in zip((X, Y), files, strict=True):
            hpelm.make_hdf5(values, file)
        parquet, array, hdf5 = race(
            partial(run_process, fit_command(path)),
            lambda: RELMRegressor(alpha=1.0).fit(X, Y),
            lambda: new_hpelm(20, 1, hpelm.HPELM, norm=1.0, tprint=1e9).train(*files),
        )
    print(f"Parquet {parquet:.1f} s, array {array:.1f} s, hpelm {hdf5:.1f} s")
    print(f"{array / parquet:.0%} of the array's speed, {hdf5 / parquet:.2f}× hpelm's")


def write_long(path: Path, tags: int, scans: int) -> None:
    """A scan comes each minute and takes 20 s. The last tag is the target."""
    import duckdb

    query = f"""
        SELECT TIMESTAMP '2024-01-01' + to_seconds(60 * scan + tag // 10) AS time,
            if(tag = {tags - 1}, 'y', 'TI' || tag) AS tag,
            round(sin(scan / (5 + tag % 199)) + hash(scan, tag) % 1000 / 1e4, 4) AS value
        FROM (SELECT i // {tags} AS scan, i % {tags} AS tag FROM range({tags * scans}) AS t(i))
    """
    duckdb.connect(config={"threads": 1}).sql(query).write_csv(str(path))


def long() -> None:
    """imrelm fit --long on a CSV file of 200 tags and ten million rows, at 100 nodes"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.csv")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(write_long, path, 200, 50_000).result()
        layout = ["--time", "time", "--long", "tag", "value", "--n-hidden", "100"]
        seconds, peak = run_process([*fit_command(path), *layout])
        print(f"{path.stat().st_size / 2**20:.0f} MiB of text: {seconds:.0f} s, {peak:.0f} MiB")


def workers() -> None:
    """one and two Dask workers of one thread, on 1,000,000 × 20 in 20 partitions"""
    import dask.array
    from distributed import Client, LocalCluster, wait

    from imrelm import RELMRegressor

    X, Y = synthetic(MILLION, 20, 1)
    times = []
    for count in 1, 2:
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
            both = client.persist([dask.array.from_array(a, (50_000, -1)) for a in (X, Y)])
            wait(both)
            times += race(partial(RELMRegressor(alpha=1.0).fit, *both), rounds=2)
    print(f"{times[0]:.1f} s and {times[1]:.1f} s: {times[0] / times[1]:.2f}× as fast")


if __name__ == "__main__":
    # Dask comes last, as it limits the threads of later processes.
    main(rows, long, sources, workers)
