"""Results do not depend on threads, alignment, the batch, or a neighbour's values."""

import numpy as np
import pytest
from operations import DIFFERENTIABLE, NAMES, PER_SAMPLE, assert_same_bits, backward, forward
from reference import BF16
from samples import data, noise, placed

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
    expected = forward(name, y, out=y), *backward(name, dx, at(values, 0), out=dx)
    for x_at, dy_at, out_at in [(0, 0, 0), (16, 16, 88), (16, 1024, 2072), (0, 256, 128)]:
        x, dy, y, dx = at(values, x_at), at(upstream, dy_at), at(blank, out_at), at(blank, out_at)
        assert_same_bits((forward(name, x, out=y), *backward(name, dy, x, out=dx)), expected)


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
