"""Tests of fastnorm.dask, which measures and scales an array a block at a time."""

import textwrap
import uuid
import weakref
from collections import defaultdict

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_python, run_script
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
        "resources": {"disk": 1},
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


def two_passes(first, second, chunks):
    """An array whose blocks are those of `first` when first computed, and then of `second`."""
    seen = {uuid.uuid4()}  # dask takes functions that pickle alike for the same

    def read(block_info):
        place = tuple(block_info[None]["array-location"])
        source = second if place in seen else first
        seen.add(place)
        return source[tuple(slice(*ends) for ends in place)]

    chunks = da.from_array(first, chunks).chunks
    return da.map_blocks(read, chunks=chunks, meta=first[:0])


def replaced(data, index, value):
    data = data.copy()
    data[index] = value
    return data


TABLE = noise((8, 3), np.float64) * [1e12, 1, 1e-12]
WIDE = noise((8, 3000), np.float32) * np.float32([1e9, 1e-3] * 1500)
CHANGES = {
    "one value of a fine feature": (TABLE, replaced(TABLE, (5, 2), 3e-12)),
    "one value among many features": (WIDE, replaced(WIDE, (5, 1001), 5e-3)),
    "a small drift": (TABLE, TABLE + np.array([0, 1e-6, 0])),
    "under a large offset": (X, X + 1e-3),
    "two features trade places": (WIDE, replaced(WIDE, np.s_[:, [1, 3]], WIDE[:, [3, 1]])),
    "only the spread": (np.array([0, 3, 3, 6] * 2), np.array([0, 1, 5, 6] * 2)),
    "a constant": (np.zeros(8), np.ones(8)),
    "a NaN comes": (TABLE, replaced(TABLE, (0, 1), np.nan)),
    "a NaN goes": (replaced(TABLE, (0, 1), np.nan), TABLE),
    "an infinity comes": (np.zeros(8), replaced(np.zeros(8), 0, np.inf)),
}


@scalers
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
def test_a_source_that_changes_is_an_error(name, change, nan_policy):
    x = two_passes(*CHANGES[change], {0: 4})
    with pytest.raises(ValueError, match="persist"):
        getattr(lazy, name)(x, nan_policy=nan_policy).compute()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(8, 3), (8, 20_000)])
@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize("offset", [0, 100])
def test_a_source_may_differ_by_rounding(dtype, shape, rows, offset):
    first = (noise(shape, np.float64) + offset).astype(dtype)
    second = np.nextafter(first, dtype(np.inf))
    if not offset:  # a sum that cancels keeps the rounding error of its terms
        first[0], second[0] = 0, ml_dtypes.finfo(dtype).eps
    got = lazy.zscore(two_passes(first, second, (rows, -1)), dtype=np.float64).compute()
    moments = fastnorm.Moments().update(first)
    assert_allclose(got, fastnorm.zscore(second, moments=moments, dtype=np.float64), atol=1e-10)


@pytest.mark.parametrize("planning", ["False", "True"])
def test_random_sources_on_every_scheduler(planning, tmp_path):
    script = """
    import dask, dask.array as da, numpy as np, pytest
    from distributed import Client
    import fastnorm.dask as lazy

    def impure(block):
        return np.random.default_rng().normal(size=block.shape)

    def check(scheduler):
        with dask.config.set(scheduler=scheduler, num_workers=1):
            rng = da.random.default_rng(0)
            # dask's own `choice` fails under query planning.
            draw = rng.integers if dask.config.get("array.query-planning") else rng.choice
            drawn = draw(1000, size=(40,), chunks=10)
            z, scaled = dask.compute(lazy.zscore(drawn), lazy.minmax_scale(drawn + 1))
            np.testing.assert_allclose([z.mean(), z.std()], [0, 1], atol=1e-14)
            assert (scaled.min(), scaled.max()) == (0, 1)
            x = da.zeros(40, chunks=10).map_blocks(impure, dtype=float)
            with pytest.raises(ValueError, match="persist"):
                lazy.zscore(x).compute()
            x = da.ones(40, chunks=10).map_blocks(impure, dtype=float).persist()
            assert abs(lazy.zscore(x).compute().mean()) < 1e-14

    if __name__ == "__main__":
        check("threads")
        check("processes")
        options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
        http = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
        with Client(n_workers=1, processes=False, scheduler_kwargs=http, **options) as client:
            check(client)
    """
    (tmp_path / "sources.py").write_text(textwrap.dedent(script))
    run_python(tmp_path / "sources.py", DASK_ARRAY__QUERY_PLANNING=planning)


def test_a_generator_under_two_scalings():
    drawn = da.random.default_rng(0).choice(1000, 40, chunks=10)
    assert abs(lazy.zscore(lazy.minmax_scale(drawn)).compute().mean()) < 1e-14


@pytest.mark.parametrize("source", [mapped, lambda: mapped().persist()], ids=["lazy", "persisted"])
def test_statistics_of_blocks_are_not_held(source, monkeypatch):
    """Those of a block of one row are larger than the block."""
    alive, counts, update = weakref.WeakSet(), [], fastnorm.Moments.update

    def watched(self, chunk):
        alive.add(self)
        counts.append(len(alive))
        return update(self, chunk)

    monkeypatch.setattr(fastnorm.Moments, "update", watched)
    lazy.zscore(source()).max(0).compute()
    assert len(counts) == 2 * 96
    assert max(counts) <= 24


@scalers
@pytest.mark.parametrize("by_key", [False, True])
def test_both_passes_keep_annotations(name, by_key, threads_of_a_cluster):
    SEEN.clear()
    address = next(iter(threads_of_a_cluster.scheduler_info()["workers"]))
    retries = (lambda key: key[1] + 1) if by_key else 3
    x = da.arange(4, chunks=1)
    with dask.annotate(workers=address, retries=retries, resources={"disk": 1}):
        x = x.map_blocks(note_annotations, meta=np.empty(0, int))
    # Low-level fusion drops the annotations of any array.
    with dask.config.set({"optimization.fuse.active": False}, scheduler=threads_of_a_cluster):
        check(getattr(lazy, name)(x.rechunk(2)), getattr(fastnorm, name)(np.arange(4)))
    for i in range(4):
        expected = {"workers": (address,), "retries": i + 1 if by_key else 3}
        assert SEEN[i] == [expected | {"resources": {"disk": 1}}] * 2


SEEN = defaultdict(list)


def note_annotations(block):
    worker = get_worker()
    SEEN[block.item()].append(worker.state.tasks[worker.get_current_task()].annotations)
    return block


@scalers
@pytest.mark.parametrize("how", ["two passes", "one pass", "fitted"])
def test_a_mask_in_a_later_block_stays(name, how):
    data = np.ma.masked_array(TABLE, replaced(np.zeros(TABLE.shape, bool), (6, 1), True))
    chunks = (8, 1) if how == "one pass" else (4, 3)
    x = da.map_blocks(
        lambda block, mask: np.ma.masked_array(block, mask) if mask.any() else block,
        da.from_array(data.data, chunks),
        da.from_array(data.mask, chunks),
        meta=TABLE[:0],
    )
    options = {"moments": fastnorm.Moments().update(data)} if how == "fitted" else {}
    got, expected = getattr(lazy, name)(x, **options).compute(), getattr(fastnorm, name)(data)
    assert_array_equal(np.ma.getmaskarray(got), data.mask)
    assert_allclose(got.compressed(), expected.compressed(), atol=1e-14)
    assert_allclose(lazy.mean_var(x, 0)[0].compute(), data.mean(0))


@scalers
def test_a_chain_of_scalings_shares_its_statistics(name):
    runs = []
    y = da.from_array(X, chunks=(3, -1, -1))
    y = y.map_blocks(lambda block: runs.append(1) or block, meta=X[:0])
    expected = X
    for _ in range(8):
        y, expected = getattr(lazy, name)(y), getattr(fastnorm, name)(expected)
    assert_allclose(y.compute(), expected, atol=1e-9)
    assert len(runs) == 3 * (8 + 1)
