import weakref

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_script
from samples import noise

import fastnorm
import fastnorm.dask as lazy

X = noise((9, 5, 4), np.float64) + 1e6
CHUNKS = [-1, (2, 2, 3), ((4, 0, 5), (0, 2, 3), (4,))]
AXES = [0, -1, (2, 0), None]
scalers = pytest.mark.parametrize("name", ["zscore", "minmax_scale"])


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


def check(result, expected):
    assert isinstance(result, da.Array)
    got = result.compute()
    assert result.dtype == got.dtype == expected.dtype
    assert got.shape == expected.shape
    assert np.isnan(result.shape).any() or result.shape == got.shape
    bound = 16 * np.finfo(got.dtype).eps
    assert_allclose(got, expected, rtol=bound, atol=bound)


def check_all(x, data, **options):
    check(lazy.zscore(x, ddof=1, **options), fastnorm.zscore(data, ddof=1, **options))
    check(lazy.minmax_scale(x, (-1, 2), **options), fastnorm.minmax_scale(data, (-1, 2), **options))
    for keepdims in (False, True):
        more = options | {"keepdims": keepdims, "ddof": 1}
        for pair in zip(lazy.mean_var(x, **more), fastnorm.mean_var(data, **more), strict=True):
            check(*pair)


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize("axis", AXES)
def test_axes_and_chunks(axis, chunks):
    x = da.from_array(X, chunks)
    check_all(x, X, axis=axis)
    assert lazy.zscore(x, axis).chunks == x.chunks


@pytest.mark.parametrize("axis", AXES)
def test_unknown_chunk_sizes(axis):
    keep = np.array([1, 1, 0, 0, 1, 0, 1, 1, 1], bool)
    check_all(da.from_array(X, 2)[da.from_array(keep, 2)], X[keep], axis=axis)


def test_no_axes():
    check(lazy.mean_var(da.from_array(np.array(3.0)))[0], np.array(3.0))


@pytest.mark.parametrize("source", [np.uint8, np.float16, np.float32])
@pytest.mark.parametrize("dtype", [None, np.float32])
def test_types(source, dtype):
    data = abs(noise((30, 3)) * 40).astype(source)
    check_all(da.from_array(data, (7, 2)), data, axis=0, dtype=dtype)


def test_nan_policy():
    data = X.copy()
    data[:2, 0] = np.nan
    x = da.from_array(data, 2)
    for policy in ("omit", "propagate"):
        check_all(x, data, axis=0, nan_policy=policy)
    result = lazy.zscore(x, nan_policy="raise")
    with pytest.raises(ValueError, match="NaN"):
        result.compute()


@scalers
@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("chunks", CHUNKS)
def test_fitted_moments(name, axis, chunks):
    moments = fastnorm.Moments(axis).update(X + 1)
    result = getattr(lazy, name)(da.from_array(X, chunks), moments=moments)
    expected = getattr(fastnorm, name)(X, moments=moments)
    moments.update(X * 2)  # too late to count
    assert_array_equal(result.compute(), expected)


def test_fitted_moments_on_one_sample_and_unknown_sizes():
    moments, x = fastnorm.Moments().update(X), da.from_array(X, 2)
    expected, masked = fastnorm.zscore(X, moments=moments), x[x[:, 0, 0] > 0]
    check(lazy.zscore(x[3], moments=moments), expected[3])
    check(lazy.zscore(masked, moments=moments), expected)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        lazy.zscore(masked, moments=fastnorm.Moments(1).update(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lazy.zscore(X), "dask array"),
        (lambda x: lazy.zscore(x.astype(complex)), "complex"),
        (lambda x: lazy.zscore(da.ma.masked_less(x, 0)), "masked"),
        (lambda x: lazy.zscore(x, 3), "axis"),
        (lambda x: lazy.zscore(x, ddof=np.nan), "ddof"),
        (lambda x: lazy.zscore(x, moments=3), "moments"),
        (lambda x: lazy.zscore(x, moments=fastnorm.Moments()), "moments"),
        (lambda x: lazy.zscore(x, moments=fastnorm.Moments().update(X[:, :2])), "moments"),
        (lambda x: lazy.minmax_scale(x, (1, 0)), "feature_range"),
        (lambda x: lazy.mean_var(x, nan_policy="skip"), "nan_policy"),
        (lambda x: lazy.mean_var(x, dtype=int), "dtype"),
    ],
)
def test_bad_arguments_fail_at_once(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(da.from_array(X, 2))


BLOCKS, ALIVE = [], []


def load(index):
    """Notes how many blocks are in memory."""
    block = noise((10, 4), seed=int(np.ravel(index)[0]))
    BLOCKS.append(weakref.ref(block))
    ALIVE.append(sum(watch() is not None for watch in BLOCKS))
    return block


def mapped():
    return da.arange(96, chunks=1)[:, None].map_blocks(load, chunks=(10, 4), meta=noise((0, 0)))


def delayed():
    parts = [da.from_delayed(dask.delayed(load)(i), (10, 4), np.float32) for i in range(96)]
    return da.concatenate(parts)


# Each of their blocks is a view, which keeps the loaded one alive.
GRAPHS = {
    "mapped": mapped,
    "sliced": lambda: mapped()[3:-3, 1:],
    "reshaped": lambda: mapped().reshape(-1, 2, 2),
    "delayed": delayed,
    "transposed": lambda: delayed().T[::-1].T,
}


@pytest.fixture(scope="module")
def threads_of_a_cluster():
    http = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "scheduler_kwargs": http,
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
@pytest.mark.parametrize("scheduler", ["threads", "distributed"])
def test_blocks_are_not_held(graph, scheduler, threads_of_a_cluster):
    x = graph()
    expected = fastnorm.zscore(x.compute()).max(0)
    BLOCKS.clear(), ALIVE.clear()
    result = lazy.zscore(x).max(0)
    assert not BLOCKS
    chosen = scheduler if scheduler == "threads" else threads_of_a_cluster
    with dask.config.set(scheduler=chosen, num_workers=2):
        assert_allclose(result.compute(), expected, 1e-6)
    assert len(ALIVE) == 2 * 96
    assert max(ALIVE) <= 24


@scalers
def test_the_same_call_has_the_same_name(name):
    x, scale = da.from_array(X, 2) + 1, getattr(lazy, name)
    moments = fastnorm.Moments().update(X)
    for options in ({}, {"moments": moments}):
        assert scale(x, **options).name == scale(x, **options).name
    assert len({scale(x).name, scale(x, axis=1).name, scale(x + 1).name}) == 3


def test_query_planning():
    script = """
    import dask.array as da, fastnorm.dask as lazy
    data = np.arange(60.0).reshape(20, 3) ** 2
    x, moments = da.from_array(data, (6, 2)) + 1, fastnorm.Moments().update(data + 1)
    assert hasattr(x, "expr")
    for result in (lazy.zscore(x), lazy.zscore(x, moments=moments)):
        np.testing.assert_allclose(result.compute(), fastnorm.zscore(data), atol=1e-14)
    np.testing.assert_allclose(lazy.mean_var(x, 0)[1].compute(), data.var(0))
    """
    run_script(script, DASK_ARRAY__QUERY_PLANNING="True")


def test_cluster_of_two_processes():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    http = {"dashboard_address": "127.0.0.1:0", "dashboard": False}  # its status port, too
    with (
        LocalCluster(n_workers=2, processes=True, scheduler_kwargs=http, **options) as cluster,
        Client(cluster) as client,
        dask.config.set(scheduler=client),
    ):
        x = da.from_array(X, (2, 3, 4))
        check_all(x, X, axis=0)
        check(lazy.zscore((x + 0).persist()), fastnorm.zscore(X))
        moments = fastnorm.Moments().update(X)
        check(lazy.zscore(x, moments=moments), fastnorm.zscore(X))
