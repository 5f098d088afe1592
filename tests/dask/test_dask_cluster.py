"""fastnorm.dask on a cluster whose workers cannot hold the data, and may not spill it."""

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from samples import noise

import fastnorm
import fastnorm.dask as lazy

LIMIT = 450 * 10**6  # of each of two workers
BLOCKS, ROWS, COLUMNS = 120, 250_000, 8  # 960 MB of float32


@pytest.fixture(scope="module")
def client():
    # Without pausing, a worker that holds too much is ended at once. That fails its task.
    settings = {f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")}
    settings["distributed.scheduler.allowed-failures"] = 0
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    http = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        dask.config.set(settings),
        LocalCluster(n_workers=2, memory_limit=LIMIT, scheduler_kwargs=http, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def sawtooth(rows, dtype):
    """Each column counts from 0 to 999 again and again."""

    def block(index):
        return np.tile(np.arange(1000, dtype=dtype)[:, None], (rows // 1000, COLUMNS))

    x = da.arange(BLOCKS, chunks=1)[:, None]
    x = x.map_blocks(block, chunks=(rows, COLUMNS), meta=np.empty((0, 0), dtype))
    assert x.nbytes > 2 * LIMIT
    return x


def peak(y):
    """The largest result of each column, after the first block."""
    return y[ROWS:].max(0).compute()


STD = np.arange(1000).std()


def test_moments_under_a_lazy_mask(client):
    x = sawtooth(ROWS, np.float32)
    assert_allclose(peak(lazy.zscore(x, where=x < 500)), 249.5 / np.arange(500).std(), 1e-6)


@pytest.mark.parametrize("center", [False, True])
def test_rolling_windows(client, center):
    z = lazy.rolling_zscore(sawtooth(ROWS, np.float32), 3000, center=center)
    assert_allclose(peak(z[:-ROWS]), 499.5 / STD, 1e-6)


def test_expanding_and_exponential_windows(client):
    x = sawtooth(ROWS, np.float32)
    assert_allclose(peak(lazy.rolling_zscore(x, None)), 499.5 / STD, 1e-6)
    expected = fastnorm.ewm_zscore(x[:ROWS].compute(), halflife=2000)[-1000:].max(0)
    assert_allclose(peak(lazy.ewm_zscore(x, halflife=2000)), expected, 1e-6)


def test_histograms(client):
    x = sawtooth(2 * ROWS, np.uint16)
    assert lazy.median(x).compute() == 499.5
    y = lazy.percentile_scale(x, (0, 50), axis=None, dtype=np.float16)
    assert (peak(y) == 2).all()


def test_a_slice_that_cannot_fit_is_refused(client):
    with pytest.raises(ValueError, match=r"must fit in one block, but takes 915\.53 MiB"):
        lazy.median(sawtooth(ROWS, np.float32))


def test_slices_are_joined(client):
    x = sawtooth(ROWS, np.float32)
    x = x.map_blocks(lambda block: block.reshape(1, -1), chunks=(1, ROWS * COLUMNS), meta=x._meta)
    with dask.config.set({"array.chunk-size": "8MB"}):
        medians = lazy.median(x, 0)
    assert medians.sum(dtype=np.float64).compute() == 499.5 * ROWS * COLUMNS


@pytest.mark.parametrize("is_masked", [False, True])
def test_two_passes_over_a_shuffled_source(client, is_masked):
    data = noise((60, 50), np.float64)
    data = np.ma.masked_greater(data, 1) if is_masked else data
    with dask.config.set({"array.rechunk.method": "p2p", "array.chunk-size": "2kB"}):
        z = lazy.zscore(lazy.winsorize(da.from_array(data, (5, 50))))
    barriers = [key for key in z.dask if "barrier" in str(key)]
    assert bool(barriers) != is_masked
    assert not any("again" in str(key) for key in barriers)
    got = z.compute()
    expected = fastnorm.zscore(fastnorm.winsorize(data))
    assert_allclose(np.ma.filled(got, 9), np.ma.filled(expected, 9), atol=1e-12)
