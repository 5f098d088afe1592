"""Softmax and its logarithm: every length, axis and type, masks, and the special values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operations import assert_same_bits
from reference import FLOATS, Softmax
from samples import KINDS, data, noise, placed

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
each_name = pytest.mark.parametrize("name", ["softmax", "log_softmax"])
# Short rows, rows, columns, and slices that are cut into pieces in either direction.
LAYOUTS = [((19, 7), 1), ((19, 70), 1), ((70, 19), 0), ((2, 70000), 1), ((2100, 17), 0)]
each_layout = pytest.mark.parametrize(("shape", "axis"), LAYOUTS)


def both(name, x, dy, axis=-1, **options):
    y = getattr(fastnorm, name)(x, axis, **options)
    return y, getattr(fastnorm, f"{name}_backward")(dy, x, axis, **options)


def check(name, x, axis=-1, **options):
    dy = noise(x.shape, np.float64, seed=3) + 0.5
    dy = np.where(options.get("where", True), dy, np.nan).astype(x.dtype)
    y, dx = both(name, x, dy, axis, **options)
    assert y.dtype == dx.dtype == x.dtype
    exact = Softmax(x, axis, logarithm=name == "log_softmax", **options)
    exact.check(y)
    exact.check_gradient(dy, dx)


@each_name
@each_float
def test_every_length(name, dtype):
    for length in [*range(1, 100), 191, 192, 193, 385, 1024, 1025]:
        x = data("noise", (18, length), dtype) * dtype(3)
        check(name, x, scale=0.3)
        check(name, np.ascontiguousarray(x.T), 0)


@each_name
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@each_layout
@pytest.mark.parametrize("kind", KINDS)
def test_hard_data(name, dtype, shape, axis, kind):
    check(name, data(kind, shape, dtype), axis)


@each_name
@pytest.mark.parametrize("axis", [0, 1, 2, 3, (1, 3), (0, 2), (3, 2), (0, 1, 3), None])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (0, 2, 3, 1)])
def test_any_axes_in_any_memory_order(name, axis, order):
    x = data("noise", (3, 37, 5, 21), np.float32)
    x = x.transpose(order).copy().transpose(np.argsort(order))
    check(name, x, axis)
    check(name, x, axis, where=noise((37, 1, 21)) > -0.5)


@each_name
@pytest.mark.parametrize("scale", [0, 1e-300, 1e-35, 0.088, -1, -0.3, 77.7, 1e35, 1e308])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS[:4])
def test_any_scale(name, scale, dtype, shape, axis):
    size = min(3 / abs(scale), float(np.finfo(dtype).max) / 8) if scale else 1e30
    x = (noise(shape, float) * size).astype(dtype)
    y = getattr(fastnorm, name)(x, axis, scale=scale)
    Softmax(x, axis, scale, logarithm=name == "log_softmax").check(y)
    if abs(scale) < 1e38:
        check(name, x, axis, scale=scale)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [3, 40])
def test_differences_beyond_the_range(dtype, length):
    x = np.zeros(length, dtype)
    x[:2] = np.finfo(dtype).max, np.finfo(dtype).min
    for name in ("softmax", "log_softmax"):
        check(name, x, scale=0.25)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -120), (np.float64, -770)])
def test_results_underflow_gradually(dtype, lowest):
    x = np.linspace(lowest, 0, 2000).astype(dtype)
    y = fastnorm.softmax(x)
    assert np.any((y > 0) & (y < np.finfo(dtype).smallest_normal))
    check("softmax", x)
    check("softmax", np.stack([x, 0 * x], 1))


@each_name
@each_float
@pytest.mark.parametrize("length", [5, 32, 77, 200])
def test_causal_padded_and_sliding_masks(name, dtype, length):
    x = data("noise", (2, length, length), dtype)
    causal = np.tri(length, dtype=bool)
    lengths = np.array([length // 2, 0])[:, None, None]
    for where in (
        causal,
        causal.T,
        causal & ~np.tri(length, k=-9, dtype=bool),
        np.arange(length) < lengths,
    ):
        hostile = np.where(where, x, np.resize([np.nan, np.inf, 6e4], x.shape)).astype(dtype)
        check(name, hostile, where=where, scale=0.7)


@each_name
@each_layout
def test_minus_infinity_is_left_out(name, shape, axis):
    x = data("noise", shape, np.float32)
    where = noise(shape, seed=1) > 0
    np.moveaxis(where, axis, -1)[0] = False
    np.moveaxis(where, axis, -1)[1, : shape[axis] * 2 // 3] = False
    check(name, x, axis, where=where)
    x[~where] = -np.inf
    for scale in (1.0, 0.0):
        check(name, x, axis, scale=scale)


@each_name
@each_layout
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("mask", ["none", "trailing", "scattered"])
def test_nan_and_infinity_spoil_only_their_slice(name, shape, axis, value, mask):
    x, dy = data("noise", shape, np.float32), noise(shape, seed=1)
    where = np.ones(shape, bool)
    np.moveaxis(where, axis, -1)[:, {"none": [], "trailing": [-1], "scattered": [1, 4]}[mask]] = (
        False
    )
    before = both(name, x, dy, axis, where=where)
    np.moveaxis(x, axis, -1)[1, 2] = value
    spoiled = np.zeros(shape, bool)
    np.moveaxis(spoiled, axis, -1)[1] = True
    spoiled &= where
    for got, expected in zip(both(name, x, dy, axis, where=where), before, strict=True):
        assert np.isnan(got[spoiled]).all()
        np.testing.assert_array_equal(got[~spoiled], expected[~spoiled])


@each_name
@each_float
@each_layout
def test_in_place_and_on_any_threads(name, dtype, shape, axis):
    x, dy = data("noise", shape, dtype), noise(shape, dtype, seed=1)
    for where in (None, noise(shape, seed=2) > -1, np.arange(shape[1]) < shape[1] // 2):
        fastnorm.set_num_threads(1)
        y, dx = both(name, x, dy, axis, where=where)
        fastnorm.set_num_threads(3)
        own = placed(x, 8)
        assert_same_bits(getattr(fastnorm, name)(own, axis, where=where, out=own), y)
        for target in (0, 1):
            inputs = placed(dy, 24), placed(x, 40)
            got = getattr(fastnorm, f"{name}_backward")(
                *inputs, axis, where=where, out=inputs[target]
            )
            assert_same_bits(got, dx)


@each_name
@given(source=st.data())
def test_generated_shapes(name, source):
    shape = source.draw(
        st.lists(st.sampled_from([1, 2, 3, 16, 17, 33, 50]), min_size=1, max_size=3)
    )
    axes = source.draw(st.sets(st.sampled_from(range(len(shape))), min_size=1))
    dtype = source.draw(st.sampled_from(FLOATS))
    x = data(source.draw(st.sampled_from(KINDS)), tuple(shape), dtype)
    where = noise([n if source.draw(st.booleans()) else 1 for n in shape]) > -0.7
    options = {"where": where} if source.draw(st.booleans()) else {}
    check(name, x.T.copy().T if source.draw(st.booleans()) else x, tuple(axes), **options)


def test_the_sum_of_a_long_slice_does_not_drift():
    for shape, axis in [((1, 3_000_001), 1), ((300_001, 16), 0)]:
        x = np.full(shape, -0.3, np.float32)
        x[0, 0] = 9
        Softmax(x, axis).check(fastnorm.softmax(x, axis))


@each_name
def test_a_masked_array_keeps_its_mask(name):
    x = np.ma.masked_greater(noise((4, 40)), 1)
    y = getattr(fastnorm, name)(x)
    np.testing.assert_array_equal(y.mask, x.mask)
    assert_same_bits(y.data, getattr(fastnorm, name)(x.data, where=~x.mask))


@each_name
@pytest.mark.parametrize("scale", [np.nan, np.inf])
def test_a_scale_must_be_finite(name, scale):
    out = np.full(3, 7.0)
    with pytest.raises(ValueError, match="scale must be finite"):
        getattr(fastnorm, name)(np.ones(3), scale=scale, out=out)
    assert np.all(out == 7)


@pytest.mark.parametrize("backward", [fastnorm.softmax_backward, fastnorm.log_softmax_backward])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_masked_gradient_is_a_positive_zero(backward, axis):
    x, where = noise((40, 100)), np.tri(40, 100, dtype=bool)
    dx = backward(noise(x.shape, seed=1), x, axis, scale=-1.5, where=where)
    assert not dx[~where].view(np.uint32).any()
