"""The short-slice kernels: short rows, and groups of small planes."""

import numpy as np
import pytest
from cases import Case, images
from operations import assert_same_bits
from reference import ACTIVATIONS, FLOATS, Norm, wide
from samples import DISGUISES, KINDS, data, noise, parameters

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)

# Several blocks with ragged ends, on one kept axis and on two, in every kind of run.
CASES = [
    *(Case("layer", (1103, width), -1) for width in (1, 2, 3, 4, 7, 31)),
    Case("rms", (701, 5), -1),
    Case("layer", (3, 9, 601), 1),
    Case("layer", (5, 3, 7, 6), (1, 3)),
    Case("layer", (7, 90, 6), -1, parameter_shape=(7, 1, 6)),
    Case("layer", (7, 90, 6), -1, parameter_shape=(7, 90, 6)),
    *images("instance", (37, 21, 2, 3)),
    *images("instance", (3, 700, 1, 3)),
    *images("group", (67, 24, 1, 1), 3),
    *images("group", (23, 30, 3, 3), 6),
    *images("group", (5, 142, 3, 3), 2),
]
each_case = pytest.mark.parametrize("case", CASES, ids=str)


def of_every_kind(case, dtype):
    """Ordinary slices, among others that float32 cannot take."""
    shape, axes, _ = case.geometry()
    each = [1 if axis in axes else n for axis, n in enumerate(shape)]
    kinds = np.random.default_rng(0).integers(-30, len(KINDS), each).clip(0)
    return np.choose(kinds, [data(kind, shape, dtype) for kind in KINDS]).reshape(case.shape)


def everything(case, x, dy, out=None):
    name, options, _ = case.bind(np.ones(case.shape, np.float32), activation="silu")
    y, stats = getattr(fastnorm, name)(x, **options, return_stats=True)
    gradients = getattr(fastnorm, f"{name}_backward")(dy, x, **options, out=out)
    return y, stats.mean, stats.var, stats.rstd, *gradients


@each_case
@each_float
def test_accuracy(case, dtype):
    for x in (data("noise", case.shape, dtype), of_every_kind(case, dtype).astype(dtype)):
        for options in ({}, {"eps": 0, "affine": False}):
            case.check_forward(x, **options)
            case.check_backward(x, **options)


@pytest.mark.parametrize("case", CASES[4::4], ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(case, activation):
    x = of_every_kind(case, np.float32)
    case.check_forward(x, activation=activation)
    case.check_backward(x, activation=activation)


@each_case
def test_stats(case):
    x = of_every_kind(case, np.float32)
    name, options, exact = case.bind(x)
    stats = getattr(fastnorm, name)(x, **options, return_stats=True)[1]
    mean, var, rstd = (
        wide(a).reshape(exact.var.shape) for a in (stats.mean, stats.var, stats.rstd)
    )
    assert np.all(abs(mean - exact.mean) <= 3e-7 * exact.var**0.5 + 3e-16 * abs(mean))
    assert np.all(abs(var - exact.var) <= 5e-7 * exact.var)
    assert np.all(abs(rstd - exact.rstd) <= 3e-7 * exact.rstd)


@each_case
def test_strides_and_in_place(case):
    x, dy = of_every_kind(case, np.float32), noise(case.shape)
    expected = everything(case, x, dy)
    for name in ("off_line", "swapped"):
        assert_same_bits(everything(case, DISGUISES[name](x), DISGUISES[name](dy)), expected)
    for name in ("reversed_first", "padded", "spaced_first"):
        got = everything(case, DISGUISES[name](x), DISGUISES[name](dy))
        assert_same_bits(got[:5], expected[:5])
    assert_same_bits(everything(case, x, dy, out=dy), expected)
    name, options, _ = case.bind(x, activation="silu")
    assert_same_bits(getattr(fastnorm, name)(x, **options, out=x), expected[0])


@pytest.mark.parametrize(
    "case", [Case("layer", (90001, 6), -1), *images("group", (1501, 40, 3, 3), 8)], ids=str
)
def test_threads(case):
    x, dy = of_every_kind(case, np.float32), noise(case.shape)
    fastnorm.set_num_threads(1)
    expected = everything(case, x, dy)
    for threads in (2, 7):
        fastnorm.set_num_threads(threads)
        assert_same_bits(everything(case, x, dy), expected)


@pytest.mark.parametrize("width", [5, 8, 31])
def test_a_spike_among_values_whose_squares_round_away(width):
    rng = np.random.default_rng(0)
    x = np.float32(rng.uniform(1e-4, 4e-4, (20000, 1)) * np.resize([1, -1], width))
    x[range(len(x)), rng.integers(0, width, len(x))] = rng.uniform(1, 1.5, len(x))
    for name in ("layer", "rms"):
        Case(name, x.shape, -1).check_forward(x, eps=0)


def test_gradients_of_parameters_that_cancel_beyond_float32():
    x = np.repeat(noise((1, 6)), 24, 0)
    dy = noise(x.shape, seed=1)
    dy[8:12], dy[12:16] = 3e38, -3e38
    weight, bias = np.zeros((2, 6), np.float32)
    _, dweight, dbias = fastnorm.layer_norm_backward(dy, x, weight, bias)
    for got, (exact, size) in zip(
        (dweight, dbias), Norm(x, (1,), weight[None], bias[None]).gradients(dy)[1:], strict=True
    ):
        assert np.all(abs(got - exact) <= 1e-6 * size)


@each_float
def test_residual_sums(dtype):
    case = Case("layer", (1103, 6), -1)
    x, residual = of_every_kind(case, dtype).astype(dtype), noise(case.shape, dtype)
    given = parameters(6, dtype)
    total = (
        (wide(x) + wide(residual)).astype(float).astype(dtype) if x.itemsize < 8 else x + residual
    )
    expected = fastnorm.layer_norm(total, *given), total
    assert_same_bits(fastnorm.add_layer_norm(x, residual, *given, out=(x, residual)), expected)
