"""The row kernels: every width, head and tail, rows that are retried, and the parameters' forms."""

import itertools
import math

import numpy as np
import pytest
from cases import Case
from operations import assert_same_bits, streaming
from reference import ACTIVATIONS, BF16, FLOATS, Norm, allowed_units, unit_vectors, units, wide
from samples import data, noise, parameters, placed, spaced

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
each_norm = pytest.mark.parametrize("name", ["layer", "rms"])

# Around each vector, step and subtotal, and the lengths from which stores are aligned.
WIDTHS = [*range(2, 68), 96, 127, 128, 129, 191, 192, 193, 224, 255, 256, 257, 287, 511, 513, 1001]


def hard_rows(rows, width, dtype):
    """Ordinary rows, among rows that are summed again or handed back."""
    x = data("noise", (rows, width), dtype)
    kinds = ("huge", "tiny", "sorted", "offset", "near_constant", "outlier", "sparse")
    for i, kind in enumerate(kinds):
        x[i * i % rows] = data(kind, (width,), dtype, seed=i)
    x[-1], x[-2] = 0, 7.25
    return x


def everything(name, x, dy, weight, bias, **options):
    given = (weight, bias) if name == "layer" else (weight,)
    y, stats = getattr(fastnorm, f"{name}_norm")(x, *given, return_stats=True, **options)
    y = y.copy()
    gradients = getattr(fastnorm, f"{name}_norm_backward")(dy, x, *given, stats=stats, **options)
    return y, stats.mean, stats.var, stats.rstd, *(g for g in gradients if g is not None)


def check_unit_vectors(x, p):
    dy = noise(x.shape, x.dtype, seed=1)
    y, dx, size = unit_vectors(x, dy, -1, p)
    assert units(fastnorm.lp_normalize(x, p), y, np.abs(y)) <= allowed_units(x.dtype)
    limit = allowed_units(x.dtype, 8, 32)
    assert units(fastnorm.lp_normalize_backward(dy, x, p), dx, size) <= limit
    if p == 2:
        g = parameters((len(x), 1), x.dtype)[0]
        w, exact = fastnorm.weight_norm(x, g), y * wide(g)
        assert units(w, exact, np.abs(exact)) <= allowed_units(x.dtype)
        dv, dg = fastnorm.weight_norm_backward(dy, x, g)
        assert units(dv, dx * wide(g), size * np.abs(wide(g))) <= limit
        terms = y * wide(dy)
        assert units(dg[:, 0], terms.sum(1), np.abs(terms).sum(1)) <= limit


@each_float
def test_every_width(dtype):
    for width in WIDTHS:
        x = data("noise", (6, width), dtype)
        for name in ("layer", "rms"):
            Case(name, x.shape, -1).check_forward(x)
            Case(name, x.shape, -1).check_backward(x)
        check_unit_vectors(x, 1 + width % 2)


@each_float
@pytest.mark.parametrize("width", [16384, 32768, 32769])
def test_the_longest_rows(dtype, width):
    x = np.stack([data(kind, (width,), dtype) for kind in ("sorted", "signs", "huge")])
    Case("layer", x.shape, -1).check_forward(x)
    Case("rms", x.shape, -1).check_backward(x)


@each_float
@pytest.mark.parametrize("width", [5, 96, 333])
def test_rows_that_are_handed_back(dtype, width):
    x = hard_rows(43, width, dtype)
    for name in ("layer", "rms"):
        for options in ({"eps": 0}, {"affine": False}, {"activation": "silu"}):
            Case(name, x.shape, -1).check_forward(x, **options)
            Case(name, x.shape, -1).check_backward(x, **options)
    for p in (1, 2):
        check_unit_vectors(x, p)


@each_norm
@each_float
@pytest.mark.parametrize("width", [40, 600, 1925])
def test_a_row_ignores_its_batch(name, dtype, width):
    x, dy = hard_rows(43, width, dtype), noise((43, width), dtype)
    x[20, -1], dy[21, 0] = np.nan, np.inf
    given = parameters(width, dtype)
    whole = everything(name, x, dy, *given)[:5]
    assert np.isnan(whole[0][20].astype(float)).all()
    for rows in [*(slice(i, i + 1) for i in range(43)), slice(1, 4), slice(3, 22)]:
        for got, expected in zip(everything(name, x[rows], dy[rows], *given), whole, strict=False):
            np.testing.assert_array_equal(got.astype(float), expected[rows].astype(float))


@each_norm
@each_float
@pytest.mark.parametrize("width", [128, 256, 287, 513, 544, 1729])
def test_every_start_and_in_place(name, dtype, width):
    x, dy = hard_rows(11, width, dtype), noise((11, width), dtype)
    given = parameters(width, dtype)
    expected = everything(name, x, dy, *given)
    for offset in range(0, 64, x.itemsize):
        moved = [placed(a, offset * 3 % 64) for a in (x, dy, *given)]
        assert_same_bits(everything(name, *moved, out=placed(x, offset)), expected)
    given = given[: 1 + (name == "layer")]
    y, dx = placed(x, 8), placed(dy, 8)
    assert_same_bits(getattr(fastnorm, f"{name}_norm")(y, *given, out=y), expected[0])
    assert_same_bits(
        getattr(fastnorm, f"{name}_norm_backward")(dx, x, *given, out=dx), expected[4:]
    )


@each_norm
@pytest.mark.parametrize(
    ("width", "padding", "dtype"),
    [(96, 0, "f4"), (397, 0, "f4"), (400, 5, "f4"), (203, 0, "f8"), (3101, 0, "f4")],
)
def test_hard_rows_that_bypass_the_cache(name, width, padding, dtype):
    """Streamed rows share cache lines with rows that are handed back, and with their padding."""
    few, dy_of_few = hard_rows(43, width, np.dtype(dtype)), noise((43, width), dtype)
    given, repeats = parameters(width, dtype), (13 << 20) // few.nbytes
    y, *_, dx = everything(name, few, dy_of_few, *given)[:5]
    x, dy = np.tile(few, (repeats, 1)), np.tile(dy_of_few, (repeats, 1))
    given = given[: 1 + (name == "layer")]
    for offset in (0, 24):
        padded = placed(np.full((len(x), width + padding), 5, dtype), offset)
        out = padded[:, :width]
        with streaming():
            getattr(fastnorm, f"{name}_norm")(x, *given, out=out)
        assert_same_bits(out, np.tile(y, (repeats, 1)))
        with streaming():
            getattr(fastnorm, f"{name}_norm_backward")(dy, x, *given, out=out)
        assert_same_bits(out, np.tile(dx, (repeats, 1)))
        assert np.all(padded[:, width:] == 5)


def can_stream(dtype):
    """The portable kernels convert a half result in scratch, and store it as usual."""
    return fastnorm.info()["isa"] != "portable" or np.dtype(dtype).itemsize > 2


@pytest.mark.parametrize(
    ("width", "dtype", "result"), [(384, "f4", "f2"), (1602, "f2", "f4"), (70, BF16, BF16)]
)
def test_other_types_that_bypass_the_cache(width, dtype, result):
    few, weight = hard_rows(43, width, np.dtype(dtype)), parameters(width)[0]
    repeats = (26 << 20) // (few.size * (few.itemsize + np.dtype(result).itemsize))
    x, y = np.tile(few, (repeats, 1)), fastnorm.rms_norm(few, weight, dtype=result)
    for offset in (0, 20):
        out = placed(np.zeros(x.shape, result), offset)
        with streaming(can_stream(result)):
            fastnorm.rms_norm(x, weight, out=out)
        assert_same_bits(out, np.tile(y, (repeats, 1)))


@each_norm
@pytest.mark.parametrize(("width", "dtype"), [(397, "f4"), (3101, "f4"), (6200, BF16)])
def test_residual_sums_that_bypass_the_cache(name, width, dtype):
    add_norm = getattr(fastnorm, f"add_{name}_norm")
    few = hard_rows(43, width, np.dtype(dtype)), noise((43, width), dtype)
    repeats = (13 << 20) // few[0].nbytes + 1
    inputs = [np.tile(a, (repeats, 1)) for a in few]
    with streaming(can_stream(dtype)):
        got = add_norm(*inputs, out=(placed(inputs[0], 8), placed(inputs[0], 20)))
    assert_same_bits(got, tuple(np.tile(a, (repeats, 1)) for a in add_norm(*few)))


@each_norm
@pytest.mark.parametrize("width", [96, 192, 768])
def test_a_spike_among_values_whose_squares_round_away(name, width):
    small = np.sqrt(np.finfo(np.float32).eps * np.float32([0.24, 0.49, 0.51, 0.99]))
    x = np.repeat(small[:, None, None], 64, 1) * np.resize(np.float32([1, 1, -1, -1]), width)
    x[:, range(64), range(64)] = 1
    x = x.reshape(-1, width)
    Case(name, x.shape, -1).check_forward(x, eps=0)
    Case(name, x.shape, -1).check_backward(x, eps=0)


@each_norm
@each_float
@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
def test_parameters_that_vary_from_row_to_row(name, dtype, activation):
    x = data("noise", (3, 9, 70), dtype)
    for shape in [(70,), (3, 1, 70), (1, 9, 70), (3, 9, 70)]:
        case = Case(name, x.shape, -1, parameter_shape=shape if len(shape) > 1 else None)
        case.check_forward(x, activation=activation)
        case.check_backward(x, activation=activation)


@pytest.mark.parametrize("weight_shape", [None, (1, 1, 40), (4, 1, 40), (1, 300, 40)])
@pytest.mark.parametrize("bias_shape", [None, (1, 1, 40), (4, 1, 40)])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_a_weight_and_a_bias_of_different_shapes(weight_shape, bias_shape, order):
    x = data("noise", (4, 300, 40), np.float32).transpose(order).copy().transpose(order)
    dy = noise(x.shape)
    weight = parameters(weight_shape)[0] if weight_shape else None
    bias = parameters(bias_shape)[1] if bias_shape else None
    ones = np.ones((1, 1, 1))
    exact = Norm(x, (2,), ones if weight is None else weight, 0 * ones if bias is None else bias)
    fastnorm.set_num_threads(3)
    y, mean, _, rstd, *gradients = everything("layer", x, dy, weight, bias)
    exact.check(y)
    np.testing.assert_allclose(mean, exact.mean[..., 0].astype(float), atol=1e-6)
    np.testing.assert_allclose(rstd, exact.rstd[..., 0].astype(float), rtol=3e-7)
    wanted = [
        a for a, p in zip(exact.gradients(dy), (x, weight, bias), strict=True) if p is not None
    ]
    for got, (value, size) in zip(gradients, wanted, strict=True):
        assert units(got, value, size) <= 8
    fastnorm.set_num_threads(1)
    assert_same_bits(everything("layer", x, dy, weight, bias)[4:], tuple(gradients))


@pytest.mark.parametrize("dtype", [np.float16, BF16])
@pytest.mark.parametrize("rows", [1, 9])
def test_half_parameters_count_as_their_float32_values(dtype, rows):
    x, (weight, bias) = noise((rows, 601), dtype), parameters(601, dtype)
    for given in [(weight, bias), (weight, None), (None, bias), (spaced(weight, 0, 2), bias)]:
        widened = [a if a is None else a.astype(np.float32) for a in given]
        assert_same_bits(fastnorm.layer_norm(x, *given), fastnorm.layer_norm(x, *widened))


@each_norm
@pytest.mark.parametrize("rows", [1, 3, 9])
def test_every_mix_of_types(name, rows):
    for types in itertools.product(FLOATS, repeat=3):
        x, given = data("noise", (rows, 101), types[0]), parameters(101, types[1])
        given = given[: 1 + (name == "layer")]
        y = getattr(fastnorm, f"{name}_norm")(x, *given, 1e-5, dtype=types[2])
        Norm(x, (1,), *given, centred=name == "layer").check(y)


@each_norm
@each_float
@pytest.mark.parametrize(
    "shape", [(50, 7, 64), (3, 2, 33), (30, 130, 128), (2, 40, 5, 32), (9, 3, 1700)]
)
def test_a_weight_for_each_head(name, dtype, shape):
    """Threads start in the middle of a period, and so do the rows that are retried."""
    norm = getattr(fastnorm, f"{name}_norm")
    x = hard_rows(math.prod(shape[:-1]) + 2, shape[-1], dtype)[:-2].reshape(shape)
    heads = (1,) * (len(shape) - 2) + shape[-2:]
    given = parameters(heads, dtype)[: 1 + (name == "layer")]
    fastnorm.set_num_threads(3)
    y = norm(x, *given, 1e-5)
    Norm(x, (x.ndim - 1,), *given, centred=name == "layer").check(y)
    for head in (0, shape[-2] - 1):
        own = [a[..., head, :].ravel() for a in given]
        assert_same_bits(y[..., head, :], norm(x[..., head, :], *own, 1e-5))
    assert_same_bits(norm(spaced(x, 0, 2), *(spaced(a, -1, 2) for a in given), 1e-5), y)


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_half_types_have_statistics_of_float32_accuracy(dtype):
    x = (noise((40, 700), float) + np.geomspace(0.01, 100, 40)[:, None]).astype(dtype)
    exact, (_, stats) = Norm(x, (1,)), fastnorm.layer_norm(x, return_stats=True)
    assert np.all(abs(stats.mean - exact.mean[:, 0]) <= 3e-7 * exact.var[:, 0] ** 0.5)
    np.testing.assert_allclose(stats.var, exact.var[:, 0].astype(float), rtol=5e-7)


def test_bfloat16_results_round_to_even_and_keep_subnormals():
    tops = np.arange(0, 0x7F80, 5, dtype=np.uint32)[:, None] << 16
    bias = (tops | np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view(np.float32).ravel()
    for part in np.array_split(np.concatenate([bias, -bias[1:]]), 5):
        y = fastnorm.layer_norm(np.ones((2, len(part)), BF16), None, part)
        assert_same_bits(y[1], part.astype(BF16))


@each_float
@pytest.mark.parametrize("width", [33, 700])
def test_residual_sums_of_hard_rows(dtype, width):
    x, residual = hard_rows(43, width, dtype), noise((43, width), dtype)
    residual[::2] = 0
    weight, bias = parameters(width, dtype)
    total = (
        (wide(x) + wide(residual)).astype(float).astype(dtype) if x.itemsize < 8 else x + residual
    )
    for name, given in (("layer_norm", (weight, bias)), ("rms_norm", (weight,))):
        expected = getattr(fastnorm, name)(total, *given), total
        assert_same_bits(getattr(fastnorm, f"add_{name}")(x, residual, *given), expected)
        for step in (1, -1):
            inputs = placed(x, 8), placed(residual, 24)
            got = getattr(fastnorm, f"add_{name}")(*inputs, *given, out=inputs[::step])
            assert_same_bits(got, expected)


@each_norm
def test_gradients_of_parameters_that_cancel_beyond_float32(name):
    x = np.repeat(noise((1, 64)), 24, 0)
    dy = noise(x.shape, seed=1)
    dy[8:12], dy[12:16] = 3e38, -3e38
    weight, bias = np.zeros((2, 64), np.float32)  # so that no sum along a row overflows
    exact = Norm(x, (1,), weight[None], bias[None], centred=name == "layer").gradients(dy)
    for got, (value, size) in zip(everything(name, x, dy, weight, bias)[4:], exact, strict=False):
        assert units(got.reshape(value.shape), value, size) <= 8


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gradients_of_parameters_over_many_rows(dtype):
    x = np.tile(noise((1, 4), dtype), (100_001, 1))
    spiked = np.full(x.shape, np.finfo(dtype).eps * 0.49, dtype)
    spiked[::16] = 1
    weight, bias = parameters(4, dtype)
    for dy in (np.full(x.shape, 0.1, dtype), spiked):
        one = Norm(x[:1], (1,)).standard[0]
        total = wide(dy[:, 0]).sum()
        _, dweight, dbias = fastnorm.layer_norm_backward(dy, x, weight, bias)
        limit = allowed_units(dtype, 8, 32)
        assert units(dweight, total * one, total * np.maximum(1, abs(one))) <= limit
        assert units(dbias, np.full(4, total), total) <= limit


@pytest.mark.parametrize("width", [32, 64, 192, 200, 768, 4096, 32768])
def test_rows_of_two_values(width):
    """Equal terms round the same way, so their errors add up."""
    rng = np.random.default_rng(width)
    rows = max(300_000 // width, 40)
    pairs = rng.standard_normal((2, rows, 1)).astype(np.float32)
    x = np.where(rng.random((rows, width)) < rng.random((rows, 1)) ** 2, *pairs)
    for name in ("layer", "rms"):
        Case(name, x.shape, -1).check_forward(x, eps=0)
        Case(name, x.shape, -1).check_forward(np.sort(x), eps=0)


@pytest.mark.parametrize("norm", [fastnorm.layer_norm, fastnorm.rms_norm])
@pytest.mark.parametrize(("width", "dtype"), [(37, "f4"), (380, "f4"), (70, BF16), (100, "f8")])
def test_a_few_rows_in_place_have_the_bits_of_a_batch(norm, width, dtype):
    """A few rows take a shortcut, which must store none of them if one needs a retry."""
    weight = parameters(width)[0].astype(dtype)
    for x in (hard_rows(43, width, np.dtype(dtype)), noise((43, width), dtype)):
        expected = norm(x, weight)
        for first, count in itertools.product(range(0, 27, 3), (2, 5, 16, 17)):
            few = x[first : first + count].copy()
            assert_same_bits(norm(few, weight, out=few), expected[first : first + count])
