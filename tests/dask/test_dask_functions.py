"""Every function of fastnorm.dask gives what it gives on the whole array."""

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_script
from reference_windows import assert_windows, series
from samples import noise
from wrapped import ALL, SCALINGS, STATISTICS, WINDOWS, each_of, pairs, results_of, takes

import fastnorm
import fastnorm.dask as lazy

X = noise((11, 5, 4), np.float64) + 10
KEEP = noise(X.shape, seed=1) > -1
LABELLED = pd.Series([1, 2, 3, 4], list("abcd"))
CHUNKS = ((4, 0, 1, 6), (2, 3), (4,))
BY_QUANTILES = [name for name in ALL if takes(name, "overwrite_input")]
BY_QUANTILES += ["percentile_scale", "robust_scale", "winsorize"]


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


def check(name, x, data, array_options=None, tolerance=1e-12, **options):
    for result, expected in pairs(lazy, name, x, options, data, array_options):
        got = result.compute()
        assert result.dtype == got.dtype == expected.dtype
        assert got.shape == expected.shape
        assert np.isnan(result.shape).any() or result.shape == got.shape
        assert name in STATISTICS or np.isnan(x.shape).any() or result.chunks == x.chunks
        assert_array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(expected))
        assert_allclose(
            *(np.ma.filled(a, 0).astype(float) for a in (got, expected)), *[tolerance] * 2
        )


@each_of(ALL)
@pytest.mark.parametrize("chunks", [-1, CHUNKS], ids=["whole", "blocks"])
def test_axes_and_chunks(name, chunks):
    axes = [0, -2] if name in WINDOWS else [0, -1, (1, 0), None]
    for options in [{"axis": axis} for axis in axes] if takes(name, "axis") else [{}]:
        check(name, da.from_array(X, chunks), X, **options)
    if name in STATISTICS:
        check(name, da.from_array(X, chunks), X, axis=(0, 2), keepdims=True)


@each_of(ALL)
def test_masked_arrays_and_nan(name):
    options = {"axis": 0} if takes(name, "axis") else {}
    masked = np.ma.MaskedArray(np.where(KEEP, X, 1e30), ~KEEP)
    if not name.startswith("nan"):
        masked[:, 0, 0] = np.ma.masked
    check(name, da.from_array(masked, CHUNKS), masked, **options)
    gaps = np.where(KEEP, X, np.nan)
    options |= {"nan_policy": "omit"} if takes(name, "nan_policy") else {}
    check(name, da.from_array(gaps, CHUNKS), gaps, **options)


@each_of([name for name in ALL if takes(name, "where")])
def test_where(name):
    x = da.from_array(X, CHUNKS)
    for keep in (KEEP, KEEP[:, :1, :1], KEEP[0, 0]):
        options = {"axis": (0, 2), "where": keep}
        check(name, x, X, **options)
        check(name, x, X, options, axis=(0, 2), where=da.from_array(keep, 3))


@pytest.mark.parametrize("name", ["zscore", "mean_var"])
@pytest.mark.parametrize(
    ("axis", "shape"), [(0, (11,)), ((1, 0), (5, 11)), (0, (11, 5, 1)), (None, (4,))]
)
def test_weights(name, axis, shape):
    weights = abs(noise(shape, np.float64)) + 1
    options = {"axis": axis, "weights": weights, "where": KEEP}
    check(name, da.from_array(X, CHUNKS), X, **options)
    check(name, da.from_array(X, 3), X, options, **options | {"weights": da.from_array(weights, 2)})


def test_known_statistics_may_be_lazy():
    x = da.from_array(X, CHUNKS)
    z = lazy.standardize(x, lazy.mean(x, 0), X.std(0))
    assert_allclose(z.compute(), fastnorm.zscore(X), atol=1e-12)
    bytes_ = lazy.unstandardize(z, 100, [10, 20, 30, 40], dtype=np.uint8).compute()
    assert_array_equal(
        bytes_, fastnorm.unstandardize(z.compute(), 100, [10, 20, 30, 40], dtype="B")
    )


@each_of([name for name in SCALINGS if takes(name, "moments")])
def test_fitted_moments_with_where(name):
    check(name, da.from_array(X, CHUNKS), X, moments=fastnorm.Moments().update(X + 1), where=KEEP)


@pytest.mark.parametrize("name", ["mean", "nanstd", "median"])
def test_a_slice_without_values_warns(name):
    (result,) = results_of(lazy, name, da.from_array(X, CHUNKS), axis=0, where=np.arange(4) > 0)
    with pytest.warns(RuntimeWarning):
        assert np.isnan(result.compute()[:, 0]).all()


@each_of(ALL)
def test_unknown_chunk_sizes(name):
    rows = np.arange(11) % 3 > 0
    x = da.from_array(X, 3)[da.from_array(rows, 3)]
    if takes(name, "axis"):
        check(name, x, X[rows], axis=1)
    if name in BY_QUANTILES or name.startswith("rolling"):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            results_of(lazy, name, x, axis=0)
    else:
        check(name, x, X[rows], **{"axis": 0} if takes(name, "axis") else {})


# ---- Quantiles ------------------------------------------------------------------------------


@each_of(BY_QUANTILES)
@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "i2", "e", ml_dtypes.bfloat16], ids=str)
def test_8_and_16_bits_need_no_slice_in_one_block(name, dtype):
    data = (noise((40, 2, 30)) * 30).astype(np.int16).astype(dtype)
    if data.dtype.kind not in "biu" and name.startswith("nan"):
        data[::7] = np.nan
    x = da.from_array(data, ((17, 0, 20, 3), 2, 25))
    keep = noise(data.shape) > -1
    masked = np.ma.MaskedArray(data, ~keep)
    wide = {"dtype": "f4"} if name in SCALINGS else {}  # dask cannot join masked halves
    with dask.config.set({"array.chunk-size": "100B"}):
        check(name, x, data, tolerance=0, axis=(0, 2), where=keep)
        check(name, da.from_array(masked, x.chunks), masked, tolerance=0, axis=None, **wide)
        with pytest.raises(ValueError, match=r"must fit in one block.*array\.chunk-size"):
            results_of(lazy, name, x.astype("f4"), axis=None)


def test_histograms_of_many_slices_in_another_memory_order():
    data = np.random.default_rng(0).integers(0, 256, (3, 5, 5000), np.uint8).T
    x = da.from_array(data, (2500, -1, -1)).map_blocks(np.asfortranarray)
    check("quantile", x, data, tolerance=0, axis=0)
    check("robust_scale", x, data, tolerance=0, spread="iqr")
    check("percentile_scale", x, data, tolerance=0, dtype=np.uint8)


def test_joined_slices_keep_blocks_small():
    x = da.from_array(noise((64, 64)), (4, 64))
    with dask.config.set({"array.chunk-size": "2KiB"}):
        medians = lazy.median(x, 0)
    assert max(medians.chunks[0]) * 64 * 4 <= 2048
    assert_array_equal(medians.compute(), fastnorm.median(x.compute(), 0))


# ---- Windows --------------------------------------------------------------------------------


@pytest.mark.parametrize(
    "window",
    [
        *({"window": size} for size in (1, 50, 700, 2000, None)),
        *({"window": size, "center": True} for size in (2, 51, 1900, 5000)),
        {"alpha": 0.1},
        {"halflife": 400},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["offset", "spikes"])
def test_windows_are_as_accurate_across_blocks(window, kind):
    data = series(kind, (2000, 3), gaps=0.1)
    x = da.from_array(data, ((0, 300, 1, 0, 2, 697, 990, 10), 2))
    prefix = "rolling" if "window" in window else "ewm"
    options = window | {"min_count": 1, "ddof": 1}
    z = getattr(lazy, f"{prefix}_zscore")(x, **options)
    moments = getattr(lazy, f"{prefix}_mean_var")(x, **options)
    positions = [0, 299, 300, 301, 302, 303, 999, 1000, 1989, 1990, 1999]
    assert_windows(data, *dask.compute(z, *moments), positions=positions, **options)


def test_a_carry_finds_its_series_in_another_memory_order():
    x = da.from_array(X, (3, -1, -1)).map_blocks(np.asfortranarray)
    check("ewm_zscore", x, X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lazy.rolling_zscore(x, 0), "window"),
        (lambda x: lazy.rolling_zscore(x, 2, None), "axis"),
        (lambda x: lazy.ewm_zscore(x), "exactly one"),
        (lambda x: lazy.quantile(x, 2), "range"),
        (lambda x: lazy.robust_scale(x, spread="std"), "spread"),
        (lambda x: lazy.zscore(x, where=x), "bools"),
        (lambda x: lazy.zscore(x, where=KEEP[:3]), "broadcast"),
        (lambda x: lazy.zscore(x, weights=1, moments=fastnorm.Moments().update(X)), "weights"),
        (lambda x: lazy.standardize(x, None, 1), "mean"),
        (lambda x: lazy.standardize(x, LABELLED, LABELLED[::-1]), "expected order"),
        (lambda x: lazy.quantile(x[:0], 0.5, 0), "empty"),
    ],
)
def test_bad_arguments_fail_at_once(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(da.from_array(X, 2))


@pytest.mark.parametrize("planning", ["False", "True"])
def test_no_private_name_of_dask_is_needed(planning):
    script = """
    import sys
    import dask, dask.array as da, dask.task_spec, numpy as np
    sys.modules["dask._task_spec"] = None
    import fastnorm.dask as lazy
    sys.modules["dask._task_spec"] = dask._task_spec
    from wrapped import ALL, pairs

    for dtype in "dB":
        data = (np.arange(15000).reshape(5000, 3) ** 2 % 251).astype(dtype)
        for name in ALL:
            x = da.from_array(data, (2100, 2)) + 1
            for got, expected in pairs(lazy, name, x, {}, data + 1):
                np.testing.assert_allclose(got.compute(), expected, 1e-11, 1e-11, err_msg=name)
    """
    run_script(script, DASK_ARRAY__QUERY_PLANNING=planning)


@each_of([name for name in SCALINGS if takes(name, "where")])
def test_a_slice_outside_where_gives_zeros_and_no_warning(name):
    check(name, da.from_array(X, CHUNKS), X, where=np.arange(4) > 0)
    check(name, da.from_array(X, CHUNKS), X, where=False, axis=None)


@pytest.mark.parametrize("name", ["zscore", "mean_var"])
def test_the_frames_of_a_stack_are_measured_several_at_a_time(name, monkeypatch):
    stack, shapes, update = noise((9, 150, 200), np.float64), set(), fastnorm.Moments.update

    def watched(self, chunk, **options):
        shapes.add(chunk.shape)
        return update(self, chunk, **options)

    monkeypatch.setattr(fastnorm.Moments, "update", watched)
    with dask.config.set({"array.chunk-size": "1MB"}):
        check(name, da.from_array(stack, (1, -1, -1)), stack, axis=0, where=stack > -2)
    assert shapes == {(7, 150, 100), (2, 150, 100)}


def test_an_array_of_only_empty_blocks():
    x = da.from_array(np.empty(0), ((0, 0, 0),))
    with pytest.warns(RuntimeWarning):
        assert np.isnan(lazy.nanmedian(x).compute())
    assert lazy.zscore(x, where=da.from_array(np.empty(0, bool), ((0, 0),))).compute().size == 0
