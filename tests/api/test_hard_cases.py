"""Small inputs of the kinds that other libraries get wrong, with their right values."""

import numpy as np
import pytest
from cases import images
from numpy.testing import assert_allclose, assert_array_equal
from operations import assert_same_bits
from reference import BF16
from samples import noise

import fastnorm

pytestmark = pytest.mark.kernels
f32 = np.float32


def assert_close(got, expected):
    assert_allclose(got, expected, rtol=3e-7, atol=6e-7)


@pytest.mark.parametrize("case", images("group", (2, 8, 64, 64), 2), ids=str)
def test_offset(case):
    case.check_forward(f32(1e3 + noise(case.shape, float)))


def test_constant():
    x, weight, bias = np.full((2, 4, 8, 8), 3000.7, f32), noise(4), noise(4, seed=1)
    for y in (
        fastnorm.batch_norm(x, weight=weight, bias=bias, training=True),
        fastnorm.instance_norm(x, weight=weight, bias=bias),
        fastnorm.group_norm(x, 2, weight, bias),
    ):
        assert (y == bias[:, None, None]).all()


def test_offset_backward():
    assert fastnorm.layer_norm_backward(f32([[1]]), f32([[7e5]]), f32([1])).dweight == 0


@pytest.mark.parametrize("norm", [fastnorm.layer_norm, fastnorm.rms_norm])
def test_squares_overflow(norm):
    assert_close(norm(f32([-3e25, -1e25, 1e25, 3e25])), [-1.341641, -0.447214, 0.447214, 1.341641])


def test_difference_overflows():
    assert_close(fastnorm.layer_norm(f32([-3e38, 3e38, 3e38])), [-1.414214, 0.707107, 0.707107])
    assert_close(fastnorm.minmax_scale(f32([-3e38, 0, 3e38])), [0, 0.5, 1])
    assert_close(fastnorm.batch_norm(f32([[3e38]]), [-3e38], [4e76]), [[3]])


def test_scale_overflows():
    assert_close(fastnorm.layer_norm(f32([1e-40, 3e-40]), eps=0), [-1, 1])
    assert_array_equal(fastnorm.minmax_scale(f32([1e-40, 3e-40])), [0, 1])


def test_squares_underflow():
    assert_close(fastnorm.weight_norm(f32([[3e-30, 4e-30], [0, 0]]), [1, 1]), [[0.6, 0.8], [0, 0]])


def test_long_sums():
    x = np.full((2**20, 2), 100.1, f32)
    assert_array_equal(fastnorm.mean(x, 0), x[0])
    assert_array_equal(fastnorm.std(x, 0), [0, 0])


def test_half_overflow():
    std = fastnorm.std(np.float16([-300, 300]))
    assert (std, type(std)) == (300, f32)


def test_spike_in_a_window():
    y = fastnorm.local_response_norm(f32([[1e5, 1, 1, 1, 1, 1]]), 3, 3, 1, 1)
    assert_close(y[0, 2:], [0.25, 0.25, 0.25, 1 / 3])


def test_even_window():
    x = [[1, 2, 3, 4]]
    assert_close(fastnorm.local_response_norm(x, 2, 2, 1, 1), [[1 / 2, 1 / 3, 3 / 14, 2 / 13]])
    assert_close(fastnorm.local_response_norm(x, (0, 1), 2, 1, 1), [[1 / 6, 1 / 7, 3 / 26, 4 / 17]])


def test_byte_order():
    x = np.arange(1, 5, dtype=">f4")
    assert_array_equal(fastnorm.layer_norm(x), fastnorm.layer_norm(x.astype(f32)))


@pytest.mark.parametrize("axis", [0, 1, 2, 3, (0, 2), None])
def test_length_one_axes(axis):
    x = np.arange(12, dtype=f32).reshape(1, 3, 4, 1).transpose(1, 2, 0, 3)
    assert_array_equal(fastnorm.layer_norm(x, axis=axis), fastnorm.layer_norm(x.copy(), axis=axis))
    assert_array_equal(fastnorm.mean(x, axis), x.mean(axis))


def test_aliasing():
    dy = f32([1, 0])
    fastnorm.rms_norm_backward(dy, f32([3, 4]), eps=0, out=dy)
    assert_close(dy, [0.181019, -0.135765])


def test_group_gradient():
    x = f32([1, 2, 4, 8]).reshape(1, 2, 2)
    dx = fastnorm.group_norm_backward(np.ones_like(x), x, 1, f32([1, 3])).dx
    assert_close(dx.ravel(), [-0.051896, -0.168662, 0.343810, -0.123252])


@pytest.mark.parametrize(("ddof", "expected"), [(1, 1.7), (0, 1.3)])
def test_momentum(ddof, expected):
    mean, var = np.zeros(1), np.ones(1)
    fastnorm.batch_norm([[0], [4]], mean, var, training=True, running_ddof=ddof)
    assert_close([mean[0], var[0]], [0.2, expected])


def test_one_bad_batch():
    mean, var = np.zeros(2), np.ones(2)
    with pytest.warns(RuntimeWarning, match="kept their running statistics"):
        fastnorm.batch_norm([[1, 0], [np.inf, 4]], mean, var, training=True)
    assert_close([mean, var], [[0, 0.2], [1, 1.7]])


def test_small_real_range():
    assert_array_equal(fastnorm.minmax_scale(f32([0, 5e-7, 1e-6])), [0, 0.5, 1])


def test_offset_range():
    assert_array_equal(fastnorm.minmax_scale(f32(1e7 + np.arange(4))), f32([0, 1 / 3, 2 / 3, 1]))


def test_nan_chunk():
    moments = fastnorm.Moments(nan_policy="omit").update([1, 3]).update([np.nan, np.nan])
    assert (moments.count, moments.mean, moments.var(), moments.min, moments.max) == (2, 2, 1, 1, 3)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("instance_norm", (262144, 2, 4), {}),
        ("instance_norm", (32768, 2, 32), {}),
        ("group_norm", (262144, 2, 4), {"num_groups": 1}),
        ("group_norm", (32768, 2, 32), {"num_groups": 1}),
        ("layer_norm", (262144, 2, 4), {"axis": 1}),
        ("layer_norm", (32768, 32, 2), {"axis": 1}),
        ("layer_norm", (32768, 32), {}),
        ("switchable_norm", (262144, 2, 4), {"mean_logits": [0, 0], "var_logits": [0, 0]}),
    ],
)
def test_long_sums_of_float64_gradients(name, shape, options):
    x, weight = noise(shape, float), np.ones(shape[1])
    backward = getattr(fastnorm, f"{name}_backward")
    dbias = backward(np.full(shape, 0.1), x, weight=weight, bias=weight, **options).dbias
    assert_allclose(dbias, x.size // shape[1] * 0.1, rtol=32 * 2.0**-52)


def test_long_sums_in_a_mixture():
    x = np.full((2, 2048, 4), 0.1)
    x[0, 0, 0] = 100
    y = fastnorm.switchable_norm(x, np.zeros(3), np.zeros(3), training=True)
    assert_allclose(y[0, 1, 0], -0.00637919035644856, rtol=16 * 2.0**-52)


def test_a_power_leaves_float64():
    assert_allclose(fastnorm.local_response_norm([[1e90]], 1, beta=2), 1e-262, rtol=4e-15)
    dx = fastnorm.local_response_norm_backward([[1.0]], [[1e120]], 1, beta=1)
    assert_allclose(dx, -1e-236, rtol=2e-14)


@pytest.mark.parametrize("name", ["layer", "rms"])
def test_a_variance_that_vanishes_beside_eps(name):
    x = f32(noise((9, 100), float) * np.logspace(-42, -18, 9)[:, None])
    x[4] = 0
    y, stats = getattr(fastnorm, f"{name}_norm")(x, return_stats=True)
    exact = x.astype(float) - (name == "layer") * x.mean(1, float, keepdims=True)
    assert_allclose(stats.var, (exact**2).mean(1), rtol=5e-7)
    assert_allclose(
        y[1:] / abs(y[1:]).max(1, keepdims=True).clip(1e-44),
        (exact / abs(exact).max(1, keepdims=True).clip(1e-60))[1:],
        atol=1e-5,
    )
    assert_array_equal(getattr(fastnorm, f"{name}_norm")(x), y)


@pytest.mark.parametrize("dtype", [f32, np.float64])
def test_new_data_beside_a_constant_is_not_erased(dtype):
    moments, x = fastnorm.Moments().update([[0.0, 5], [0, 5]]), np.array([[1e6, 7]], dtype)
    assert fastnorm.zscore(x, moments=moments).tolist() == [[1e6, 2]]
    assert fastnorm.minmax_scale(x, (1, 3), moments=moments).tolist() == [[2e6 + 1, 5]]
    assert_close(fastnorm.logistic_scale(x, moments=moments), [[1, 0.8807971]])
    assert_close(fastnorm.log_scale(x, moments=moments), [[np.log1p(1e6), np.log(8) / np.log(6)]])
    z = fastnorm.standardize(x, moments.mean, moments.std())
    assert z.tolist() == [[1e6, 2]]
    assert_array_equal(fastnorm.unstandardize(z, moments.mean, moments.std()), x)
    y, stats = fastnorm.zscore(np.array([3, 3, 8], dtype), weights=[1, 1, 0], return_stats=True)
    assert (y.tolist(), stats.rstd) == ([0, 0, 5], 0)


def test_weights_of_the_reduced_axes():
    x = np.arange(9.0).reshape(3, 3)
    assert_close(fastnorm.mean_var(x, 0, weights=[1, 1, 8])[0], [5.1, 6.1, 7.1])
    x = noise((4, 4, 4), float)
    for axis in (0, 1, 2, (0, 1), (0, 2), (2, 0), (-1, 1)):
        weights = 1 + noise((4,) * np.size(axis), float, 1) ** 2
        spread = np.moveaxis(np.array(weights, ndmin=3), range(-weights.ndim, 0), axis)
        mean = (x * spread).sum(axis) / weights.sum()
        assert_allclose(fastnorm.mean_var(x, axis, weights=weights)[0], mean, 1e-13)
        assert_allclose(fastnorm.Moments(axis).update(x, weights=weights).mean, mean, 1e-13)
        assert_array_equal(
            fastnorm.zscore(x, axis, weights=weights), fastnorm.zscore(x, axis, weights=spread)
        )


@pytest.mark.parametrize("name", ["layer", "rms"])
@pytest.mark.parametrize("width", [2, 64, 40_000])
@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        ("f2", "f4", "f4"),
        ("f4", "f8", "f8"),
        (BF16, "f2", "f4"),
        ("f4", "f2", "f4"),
        ("f2", "i4", "f8"),
    ],
)
def test_a_residual_sum_is_not_narrowed(name, width, first, second, both):
    x = noise((3, width), first)
    residual = (noise(x.shape, float, 1) * 100).astype(second)
    residual[:, 0] = 70000 if residual.itemsize > 2 else 1
    y, total = getattr(fastnorm, f"add_{name}_norm")(x, residual)
    assert_same_bits(total, x.astype(both) + residual.astype(both))
    assert_same_bits(y, getattr(fastnorm, f"{name}_norm")(total, dtype=first))
