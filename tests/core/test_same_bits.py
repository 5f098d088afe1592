"""Results do not depend on threads, alignment, the batch, or a neighbour's values."""

import ml_dtypes
import numpy as np
import pytest
from cases import check_lrn
from operations import (
    DIFFERENTIABLE,
    NAMES,
    PER_SAMPLE,
    assert_same_bits,
    backward,
    forward,
    streaming,
)
from reference import ACTIVATIONS, BF16
from samples import DISGUISES, data, noise, parameters, placed

import fastnorm

pytestmark = pytest.mark.kernels
each_order = pytest.mark.parametrize("channels_last", [False, True])


def in_order(x, channels_last):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if channels_last else x


def everything(name, x, dy):
    gradients = backward(name, dy, x) if name in DIFFERENTIABLE else ()
    return forward(name, x), *gradients


@pytest.mark.parametrize("name", NAMES)
@each_order
@pytest.mark.parametrize("shape", [(5, 6, 90, 101), (1, 2, 3, 50001), (70, 38, 7, 7)])
def test_threads(name, channels_last, shape):
    x, dy = (in_order(data("noise", shape, np.float32, seed), channels_last) for seed in (0, 1))
    fastnorm.set_num_threads(1)
    expected = everything(name, x, dy)
    for threads in (2, 3, 16):
        fastnorm.set_num_threads(threads)
        assert_same_bits(everything(name, x, dy), expected)


@pytest.mark.parametrize("shape", [(400001,), (100003, 3), (3001, 130), (3, 70001)])
def test_threads_in_statistics(shape):
    x, results = data("offset", shape, np.float64), []
    for threads in (1, 2, 3, 16):
        fastnorm.set_num_threads(threads)
        moments = fastnorm.Moments().update(x)
        results.append((*fastnorm.mean_var(x, 0), moments.var(), moments.min, fastnorm.std(x)))
        assert_same_bits(results[-1], results[0])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_alignment(name, dtype):
    x = noise((2, 4, 3, 300), dtype)
    expected = forward(name, x)
    for offset in range(0, 64, 3 * x.itemsize):
        assert_same_bits(
            forward(name, placed(x, offset), out=placed(x, 60 - offset // 4 * 4)), expected
        )


@pytest.mark.parametrize("name", ["layer", "batch", "instance"])
@pytest.mark.parametrize(("width", "dtype"), [(96, "f4"), (1000, "f4"), (1001, "f4"), (515, "f8")])
def test_results_that_bypass_the_cache(name, width, dtype):
    """On large arrays, stores depend on where each array starts, unless the call is in place."""
    rows = (13 << 20) // (3 * width * np.dtype(dtype).itemsize) | 1
    values, upstream = (noise((3, rows, width), dtype, seed) for seed in (0, 1))
    blank = np.zeros_like(values)

    def at(a, offset):
        return np.moveaxis(placed(a, offset), -1, -1 if name == "layer" else 1)

    y, dx = at(values, 0), at(upstream, 0)
    with streaming(False):
        expected = forward(name, y, out=y), *backward(name, dx, at(values, 0), out=dx)
    starts = [(0, 0, 0), (16, 16, 88), (16, 1024, 2072), (0, 256, 128)]
    with streaming():
        for x_at, _, y_at in starts:
            assert_same_bits(forward(name, at(values, x_at), out=at(blank, y_at)), expected[0])
    with streaming():
        for x_at, dy_at, dx_at in starts:
            x, dy, dx = at(values, x_at), at(upstream, dy_at), at(blank, dx_at)
            assert_same_bits(backward(name, dy, x, out=dx), expected[1:])


@pytest.mark.parametrize("name", PER_SAMPLE)
@each_order
@pytest.mark.parametrize("shape", [(37, 6, 5, 19), (5, 4, 70, 130), (40, 8, 1, 1)])
def test_a_sample_ignores_its_batch(name, channels_last, shape):
    x = data("noise", shape, np.float32)
    x[1], x[2], x[3] = (data(kind, shape[1:], np.float32) for kind in ("huge", "sorted", "tiny"))
    x[4].flat[-1] = np.nan
    x = in_order(x, channels_last)
    y = forward(name, x)
    for batch in (slice(0, 1), slice(1, 2), slice(2, 4), slice(5, None)):
        assert_same_bits(forward(name, x[batch]), y[batch])


@pytest.mark.parametrize("shape", [(1, 16, 8, 8), (3, 3, 5, 7), (2, 1, 4, 9), (2, 70, 21, 19)])
@pytest.mark.parametrize("dtype", [np.float32, BF16])
@each_order
@pytest.mark.parametrize("disguise", ["off_line", "scattered"])
def test_a_huge_value_leaves_other_pixels_of_lrn_alone(shape, dtype, channels_last, disguise):
    x, dy = (
        in_order(noise(shape, float, seed) * 30, channels_last).astype(dtype) for seed in (0, 1)
    )

    def both(x):
        given, out = DISGUISES[disguise](x), DISGUISES[disguise](x)
        return (
            fastnorm.local_response_norm(out, 5, out=out).astype(dtype),
            fastnorm.local_response_norm_backward(dy, given, 5),
        )

    before, huge = both(x), noise((shape[0], 1, *shape[2:]), seed=2) > 1
    x[:, :1][huge] = 1e8
    others = ~np.broadcast_to(huge, shape)
    for got, expected in zip(both(x), before, strict=True):
        assert_same_bits(got[others], expected[others])
    check_lrn(x, "NHWC" if channels_last else "NCHW", 2, 2, alpha=1e-4)


@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
@each_order
@pytest.mark.parametrize("dtype", [np.float32, np.float64, BF16])
@pytest.mark.parametrize("plane", [(1, 2), (5, 9), (16, 8), (30, 40)])
def test_the_sign_of_a_zero(activation, channels_last, dtype, plane):
    shape, (weight, bias) = (3, 4, *plane), parameters(4)
    dy = in_order(noise(shape, dtype), channels_last)
    dy[:, :, 0] *= 0
    for x in (np.full_like(dy, 3), dy * 0):
        for name, arguments in (("instance", ()), ("group", (2,)), ("batch", ())):
            function = getattr(fastnorm, f"{name}_norm_backward")
            for affine in ({}, {"weight": weight, "bias": bias * 0}):
                options = {"eps": 0, "activation": activation, **affine}
                options |= {"training": True} if name == "batch" else {}
                in_place = dy.copy("K")
                function(in_place, x, *arguments, out=in_place, **options)
                assert_same_bits(function(dy, x, *arguments, **options).dx, in_place)
    tiny = (dy * ml_dtypes.finfo(dtype).smallest_normal).astype(dtype)
    given = {"running_mean": np.zeros(4), "running_var": np.full(4, 1e36), "activation": activation}
    for affine in ({}, {"weight": weight, "bias": bias * 0}):
        y = fastnorm.batch_norm(tiny, **given, **affine)
        assert_same_bits(fastnorm.batch_norm(tiny[1:2], **given, **affine), y[1:2])
        assert_same_bits(
            fastnorm.batch_norm(tiny[:, :, :1, :1], **given, **affine), y[:, :, :1, :1]
        )


@pytest.mark.parametrize("name", ["layer", "rms"])
def test_large_gradients_scale_exactly(name):
    """Float32 takes them while each dy is below 2**81, however many a vector's lanes add up."""
    function = getattr(fastnorm, f"{name}_norm_backward")
    x, weight, dy = noise((4, 768)), np.ones(768, np.float32), np.full((4, 768), 1.06, np.float32)
    usual = function(dy, x, weight)
    large = function(np.ldexp(dy, 74), x, weight)
    assert_same_bits(tuple(large[:2]), tuple(np.ldexp(a, 74) for a in usual[:2]))
