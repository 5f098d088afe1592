"""Any array in and any type out, at sizes where it goes through scratch in many pieces."""

import itertools

import numpy as np
import pytest
from cases import LARGE, SMALL, Case
from operations import DIFFERENTIABLE, NAMES, assert_same_bits, backward, forward
from reference import BF16, FLOATS, units, wide
from samples import DISGUISES, data, noise

import fastnorm

pytestmark = pytest.mark.kernels

SHORT = [Case("layer", (50, 30, 7), -1), Case("group", (9, 2, 3, 24), 3, "NHWC")]
ROWS = [Case("layer", (7, 30, 200), -1), Case("rms", (40, 6, 50), (1, 2))]


@pytest.mark.parametrize("case", LARGE + SHORT + ROWS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_a_disguise_changes_no_bit(case, dtype):
    x, dy = data("noise", case.shape, dtype), noise(case.shape, dtype, seed=1)
    x.flat[5] = 1e30 if dtype == np.float32 else 9  # a slice that needs float64
    name, options, _ = case.bind(x)
    norm, gradients = getattr(fastnorm, name), getattr(fastnorm, f"{name}_backward")
    y, expected = norm(x, **options), gradients(dy, x, **options)
    disguises = list(DISGUISES.values())
    for first, second in zip(disguises, disguises[3:] + disguises[:3], strict=True):
        assert_same_bits(norm(first(x), **options, out=second(x)), y)
        given = second(dy)
        assert_same_bits(gradients(given, first(x), **options, out=given), expected)


@pytest.mark.parametrize("dtype", ["u1", "i1", "?", "u2", "i2", "i4", "u4", "i8", "f2", "f4", "f8"])
def test_every_size_of_element_at_every_tail(dtype):
    for width in (*range(1, 70, 3), 64, 127, 128, 129, 200):
        x = (noise((3, width)) * 50).astype(np.int64).astype(dtype)
        expected = fastnorm.standardize(x, 1, 2, dtype=float)
        assert_same_bits(expected, (x.astype(float) - 1) / 2)
        for disguise in DISGUISES.values():
            assert_same_bits(fastnorm.standardize(disguise(x), 1, 2, dtype=float), expected)
        repeated = np.broadcast_to(x[:, :1], x.shape)
        assert_same_bits(fastnorm.mean_var(repeated, 0), fastnorm.mean_var(repeated.copy(), 0))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4"])
def test_transposes_at_every_edge(dtype):
    for rows, width in itertools.product((3, 4, 9, 16, 33, 70), repeat=2):
        x, residual = (noise((rows, width), seed=seed).astype(dtype) for seed in (0, 1))
        frame = np.full((width + 2, rows + 2), 7, dtype)
        y = frame[1:-1, 1:-1].T
        expected, _ = fastnorm.add_rms_norm(x, residual)
        fastnorm.add_rms_norm(x, np.asfortranarray(residual), out=(y, None))
        assert_same_bits(y, expected)
        y[...] = 7
        assert (frame == 7).all()


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("shape", [(5, 3, 23, 29), (3, 37, 600), (2, 1, 70_000)])
def test_inference_by_sample_gives_the_bits_of_each_sample_alone(shape, affine):
    x, (mean, var, weight) = noise(shape), np.abs(noise((3, shape[1]), seed=1))
    rest = mean, var, *([weight, mean] if affine else [])
    alone = np.concatenate([fastnorm.batch_norm(each[None], *rest) for each in x])
    assert_same_bits(fastnorm.batch_norm(x, *rest), alone)
    assert_same_bits(fastnorm.batch_norm(x, *rest, return_stats=True)[0], alone)


def test_overlapping_windows():
    windows = np.lib.stride_tricks.sliding_window_view(noise(3000), 70)
    for axis in (0, 1, None):
        assert_same_bits(fastnorm.zscore(windows, axis), fastnorm.zscore(windows.copy(), axis))


@pytest.mark.parametrize("name", NAMES)
def test_another_axis_order_in_out_and_dy(name):
    x, dy = noise((4, 6, 37, 41)), noise((4, 6, 37, 41), seed=1)
    assert_same_bits(forward(name, x, out=np.empty_like(x, order="F")), forward(name, x))
    if name in DIFFERENTIABLE:
        assert_same_bits(backward(name, np.asfortranarray(dy), x), backward(name, dy, x))


@pytest.mark.parametrize("case", SMALL + ROWS, ids=str)
def test_dtype_keeps_the_bound_of_the_result(case):
    for source, dtype in itertools.permutations(FLOATS, 2):
        x = data("offset", case.shape, source)
        name, options, exact = case.bind(x, parameter_type=np.float32)
        y = getattr(fastnorm, name)(x, **options, dtype=dtype)
        assert y.dtype == dtype
        exact.check(y)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32])
def test_a_result_is_rounded_once(name, dtype):
    x = noise((3, 6, 5, 190), np.float64)
    exact, y = wide(forward(name, x)), forward(name, x, dtype=dtype)
    assert y.dtype == dtype
    assert units(y, exact, 2 ** np.floor(np.log2(np.maximum(np.abs(exact), 1e-30)))) <= 0.5
    assert_same_bits(forward(name, x, out=np.empty_like(y)), y)


@pytest.mark.parametrize("width", [5, 300, 40000])
def test_the_sum_keeps_its_type_and_has_stats(width):
    x, residual = noise((2, 6, width), np.float16)
    for added, plain in (("add_layer_norm", "layer_norm"), ("add_rms_norm", "rms_norm")):
        y, total, stats = getattr(fastnorm, added)(x, residual, dtype=np.float32, return_stats=True)
        assert (y.dtype, total.dtype) == (np.float32, np.float16)
        assert_same_bits(total, x + residual)
        expected, own = getattr(fastnorm, plain)(total, dtype=np.float32, return_stats=True)
        assert_same_bits((y, stats.mean, stats.rstd), (expected, own.mean, own.rstd))
        gradient = getattr(fastnorm, f"{plain}_backward")
        assert_same_bits(gradient(x, total, stats=stats).dx, gradient(x, total, stats=own).dx)


@pytest.mark.parametrize("case", [SMALL[0], SMALL[2], SMALL[9], SMALL[12], *SHORT], ids=str)
@pytest.mark.parametrize("slope", [0.25, -2.0, 0.0])
def test_negative_slope(case, slope):
    x, dy = data("noise", case.shape, np.float32), noise(case.shape, seed=1)
    name, options, _ = case.bind(x)
    leaky = options | {"activation": "leaky_relu", "negative_slope": slope}
    z, gradients = getattr(fastnorm, name)(x, **options), getattr(fastnorm, f"{name}_backward")
    slopes = np.where(z > 0, 1, slope).astype(np.float32)
    np.testing.assert_array_equal(getattr(fastnorm, name)(x, **leaky), z * slopes)
    for got, expected in zip(
        gradients(dy, x, **leaky), gradients(dy * slopes, x, **options), strict=True
    ):
        np.testing.assert_allclose(got, expected, 1e-5, 1e-5)
