"""mean, var, std and their relatives, and Moments."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import BF16, FLOATS, units, wide
from samples import KINDS, data, noise

import fastnorm

pytestmark = pytest.mark.kernels
VIEWS = [((5, 7, 33), axis) for axis in (None, 0, 1, -1, (2, 0), (1, 2))] + [
    ((20011, 3), 0),
    ((2, 40000), 1),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("shape", "axis"), VIEWS)
def test_accuracy(dtype, shape, axis):
    for kind in KINDS:
        x = data(kind, shape, dtype)
        mean, _, var = reference.moments(x, axis)
        got_mean, got_var = fastnorm.mean_var(x, axis, keepdims=True, dtype=np.float64)
        assert units(got_mean, mean, np.abs(mean) + np.sqrt(var)) <= 2
        assert units(got_var, var, var) <= 16
        assert units(fastnorm.std(x, axis, keepdims=True), np.sqrt(var), np.sqrt(var)) <= (
            8 if dtype == np.float64 else 1
        )


@pytest.mark.parametrize("name", ["mean", "var", "std", "nanmean", "nanvar", "nanstd"])
@pytest.mark.parametrize(("shape", "axis"), VIEWS)
@pytest.mark.parametrize("order", "CF")
def test_drop_ins(name, shape, axis, order):
    x = np.asarray(noise(shape, np.float64) + 3, order=order)
    x.flat[::31] = np.nan if name.startswith("nan") else 0
    for options in ({}, {"keepdims": True}, {} if "mean" in name else {"ddof": 1}):
        got, expected = (
            getattr(fastnorm, name)(x, axis, **options),
            getattr(np, name)(x, axis, **options),
        )
        assert (type(got), got.shape) == (type(expected), expected.shape)
        assert_allclose(got, expected, 1e-12)


def test_result_types():
    for given, expected in (
        (np.float16, "f4"),
        (BF16, "f4"),
        ("f4", "f4"),
        (">f8", "f8"),
        ("u1", "f8"),
        (bool, "f8"),
    ):
        assert fastnorm.mean(np.ones(3, given)).dtype == expected
    assert fastnorm.var(np.ones(3), dtype=np.float16).dtype == np.float16
    out = np.zeros((3, 2), np.float32)
    assert fastnorm.mean([[1, 2, 3], [3, 4, 5]], 0, out=out[:, 1]).base is out
    assert out.tolist() == [[0, 2], [0, 3], [0, 4]]
    with pytest.raises(ValueError, match="out must have shape"):
        fastnorm.mean(np.ones((2, 3)), 1, out=out[:, 1])


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_half_results_round_once(dtype):
    half_step = float(reference.ml_dtypes.finfo(dtype).eps) / 2
    x = np.array([[1 + half_step + 1e-12, 1 + half_step - 1e-12, 1 + half_step]])
    assert fastnorm.mean(x, 0, dtype).astype(float).tolist() == [1 + 2 * half_step, 1, 1]


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_every_half_value_survives_a_load_and_a_store(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)[:, None]
    with np.errstate(invalid="ignore"):
        y = fastnorm.batch_norm(x, [0], [1], eps=0)
        assert_array_equal(y.astype(np.float32), x.astype(np.float32))


@pytest.mark.parametrize("length", [3, 70000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_as_in_numpy(length, dtype):
    x = np.ones((length, 5), dtype)
    x[0, :3], x[-1, 2:4] = [np.inf, -np.inf, np.inf], [-np.inf, np.nan]
    assert_array_equal(fastnorm.mean(x, 0), [np.inf, -np.inf, np.nan, np.nan, 1])
    assert_array_equal(fastnorm.nanmean(x[::-1], 0), [np.inf, -np.inf, np.nan, 1, 1])
    assert_array_equal(fastnorm.var(x, 0), [np.nan] * 4 + [0])
    moments = fastnorm.Moments().update(x[:1]).update(x[1:])
    assert_array_equal([moments.min, moments.max], [x.min(0), x.max(0)])
    assert_array_equal(moments.mean, fastnorm.mean(x, 0))


def test_too_few_values():
    for call in (
        lambda: fastnorm.mean(np.empty((0, 3)), 0),
        lambda: fastnorm.var([1.0], ddof=1),
        lambda: fastnorm.nanmean([np.nan]),
        lambda: fastnorm.nanstd([np.nan, 2], ddof=1),
        lambda: fastnorm.zscore([1.0], ddof=1),
        lambda: fastnorm.Moments().update([1.0]).std(ddof=1),
    ):
        with pytest.warns(RuntimeWarning, match="no more than ddof") as caught:
            assert np.isnan(call()).all()
        assert caught[0].filename == __file__


def test_nan_can_be_refused():
    moments = fastnorm.Moments(nan_policy="raise").update([1.0, 3.0])
    for call in (lambda x: fastnorm.mean_var(x, nan_policy="raise"), moments.update):
        with pytest.raises(ValueError, match="contains NaN"):
            call(np.append(np.ones(50000), np.nan))
    assert (moments.count, moments.mean) == (2, 2)


@pytest.mark.parametrize("axis", [0, (0, 2), None])
@pytest.mark.parametrize("order", "CF")
def test_moments_in_any_chunks(axis, order):
    x = np.asarray(data("offset", (900, 70, 3), np.float64), order=order)
    mean, _, var = (
        a.squeeze(axis) if a.shape != x.shape else a for a in reference.moments(x, axis)
    )
    streamed, merged = fastnorm.Moments(axis), fastnorm.Moments(axis)
    for chunk in np.split(x, [1, 1, 2, 300, 301, 777]):
        assert streamed.update(chunk) is streamed
        assert merged.merge(fastnorm.Moments(axis).update(chunk)) is merged
    for m in (streamed, merged, pickle.loads(pickle.dumps(merged))):
        assert np.all(m.count == x.size // mean.size)
        assert_array_equal([m.min, m.max], [x.min(axis), x.max(axis)])
        assert units(np.asarray(m.mean), mean, np.abs(mean)) <= 1
        assert units(np.asarray(m.var()), var, var) <= 16


def test_many_small_updates_do_not_drift():
    x, moments = 1e12 + noise((5000, 2), np.float64), fastnorm.Moments()
    for row in x:
        moments.update(row[None])
    var = reference.moments(x, 0)[2][0]
    assert units(moments.var(), var, var) <= 2


def test_omitting_at_an_offset():
    x = data("offset", (3000, 4), np.float64)
    x[:1500, 0] = x[1500:, 1] = x[::2, 2] = np.nan
    exact = np.array([reference.moments(column[column == column], 0)[2][0] for column in x.T])
    assert units(fastnorm.nanvar(x, 0), exact, exact) <= 16
    assert fastnorm.Moments(nan_policy="omit").update(x).count.tolist() == [1500, 1500, 1500, 3000]


def test_moments_refuse_what_does_not_fit():
    moments = fastnorm.Moments().update(np.ones((2, 3)))
    with pytest.raises(ValueError, match="chunk must"):
        moments.update(np.ones((2, 4)))
    with pytest.raises(ValueError, match="other must"):
        moments.merge(fastnorm.Moments(axis=1).update(np.ones((3, 3))))
    with pytest.raises(TypeError, match="axis must"):
        fastnorm.Moments("rows")
    with pytest.raises(TypeError, match="other must"):
        moments.merge(np.ones(3))
    with pytest.raises(ValueError, match="upgrade"):
        fastnorm.Moments().__setstate__(moments.__getstate__() | {"version": 4})
    assert copy.copy(moments).merge(moments).count.tolist() == [4] * 3
    assert moments.count.tolist() == [2] * 3


def test_a_mapped_file_in_constant_memory(tmp_path):
    x = noise((200_000, 8))
    np.save(tmp_path / "x.npy", x)
    mapped, moments = np.load(tmp_path / "x.npy", mmap_mode="r"), fastnorm.Moments()
    tracemalloc.start()
    for start in range(0, len(mapped), 30_000):
        moments.update(mapped[start : start + 30_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000
    assert_allclose(moments.std(), wide(x).std(0).astype(float), 1e-14)


@pytest.mark.parametrize("keepdims", [False, True])
def test_results_have_the_memory_order_of_numpy(keepdims):
    x = noise((3, 4, 5, 6), np.float64).transpose(2, 0, 3, 1)
    for axis in (0, 2, (1, 3)):
        got, expected = (module.mean(x, axis, keepdims=keepdims) for module in (fastnorm, np))
        assert got.squeeze().strides == expected.squeeze().strides
        assert_allclose(got, expected)
        out = np.empty(expected.shape)
        assert fastnorm.mean(x, axis, out=out, keepdims=keepdims) is out
        assert_array_equal(out, got)


def test_out_may_be_part_of_x_and_survives_an_error():
    x = noise((5, 3001), np.float64)
    expected = fastnorm.mean(x, 0)
    assert_array_equal(fastnorm.mean(x, 0, out=x.reshape(-1)[2000:5001]), expected)
    out = np.ones(3001)
    with pytest.raises(ValueError, match="ddof"):
        fastnorm.var(x, 0, out=out, ddof=np.nan)
    assert (out == 1).all()
