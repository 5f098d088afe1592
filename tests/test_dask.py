import weakref

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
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


@scalers
def test_blocks_are_not_held(name):
    blocks, alive = [], []

    def load(index):
        block = noise((10, 3), seed=int(index[0, 0]))
        blocks.append(weakref.ref(block))
        alive.append(sum(watch() is not None for watch in blocks))
        return block

    x = da.arange(64, chunks=1)[:, None].map_blocks(load, chunks=(10, 3), meta=noise((0, 0)))
    result = getattr(lazy, name)(x)
    assert not blocks
    result.sum().compute()
    assert 1 <= max(alive) <= 8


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
