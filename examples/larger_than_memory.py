"""Standardize a table that is several times larger than the memory of a dask cluster.

Needs ``pip install ".[dask]" distributed``. Nothing is written to disk: spilling is off.
"""

import argparse
import resource
import sys

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastnorm.dask

WORKERS, LIMIT = 2, 400 * 10**6
BLOCK_ROWS, COLUMNS = 50_000, 100


def peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=200, help="of 20 MB each")
    shape = (parser.parse_args().blocks * BLOCK_ROWS, COLUMNS)
    x = da.random.default_rng(0).random(shape, dtype=np.float32, chunks=(BLOCK_ROWS, COLUMNS))

    dask.config.set({f"distributed.worker.memory.{step}": False for step in ("target", "spill")})
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=LIMIT,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, Client(cluster) as client:
        scaled = fastnorm.dask.zscore(x)
        mean, var = dask.compute(*fastnorm.dask.mean_var(scaled, axis=0, dtype=np.float64))
        peaks = client.run(peak_memory).values()

    print(f"data: {x.nbytes / 1e6:.0f} MB in {x.npartitions} blocks")
    print(f"memory limit: {WORKERS} workers of {LIMIT / 1e6:.0f} MB")
    print("peak memory:", " and ".join(f"{peak / 1e6:.0f} MB" for peak in peaks))
    print(f"scaled columns: |mean| <= {abs(mean).max():.1e}, |var - 1| <= {abs(var - 1).max():.1e}")


if __name__ == "__main__":
    main()
