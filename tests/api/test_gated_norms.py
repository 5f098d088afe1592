"""RMS norm with a gate, or with a residual after it: on rows, short slices and any other axes."""

import itertools

import astropy.units as u
import numpy as np
import pytest
from operations import assert_same_bits
from reference import BF16, FLOATS, GatedNorm, Norm, allowed_units, units, wide
from samples import KINDS, data, noise, parameters, placed

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
each_order = pytest.mark.parametrize("first", [False, True])


def check_gated(x, gate, weight, axes=(-1,), first=False, function="silu", eps=1e-6):
    options = {"axis": axes, "gate_first": first, "gate_activation": function}
    full = np.ones((1,) * x.ndim) if weight is None else weight[(None,) * (x.ndim - weight.ndim)]
    exact = GatedNorm(x, gate, axes, full, eps, first, function)
    y = fastnorm.gated_rms_norm(x, gate, weight, eps, **options)
    assert y.dtype == x.dtype
    exact.check(y)
    dy = (noise(x.shape, float, seed=5) + 0.5).astype(x.dtype)
    gradients = fastnorm.gated_rms_norm_backward(dy, x, gate, weight, eps, **options)
    assert (gradients.dx.dtype, gradients.dgate.dtype) == (x.dtype, gate.dtype)
    assert (gradients.dweight is None) == (weight is None)
    exact.check_gradients(dy, gradients)


def check_added(x, residual, weight, axes=(-1,)):
    exact = Norm(x, axes, weight, eps=1e-6, centred=False)
    y = fastnorm.rms_norm_add(x, residual, weight, axis=axes)
    assert y.dtype == (x[:0] + residual[:0]).dtype
    size = exact.size + abs(wide(residual))
    assert units(y, exact.y + wide(residual), size) <= allowed_units(y.dtype)


def gates(shape, dtype):
    return (noise(shape, float, seed=2) * 3).astype(dtype)


@each_float
@each_order
def test_every_width(dtype, first):
    for width in [*range(1, 70), 127, 128, 193, 385, 1601, 3100]:
        x, weight = data("noise", (5, width), dtype), parameters(width, dtype)[0]
        function = ("silu", "sigmoid")[width // 2 % 2]
        check_gated(x, gates(x.shape, dtype), weight, first=first, function=function)
        check_added(x, gates(x.shape, dtype), weight)


@each_float
@each_order
@pytest.mark.parametrize("width", [9, 70, 3100])
@pytest.mark.parametrize("eps", [1e-6, 0])
def test_rows_that_are_retried(dtype, first, width, eps):
    x = np.stack([data(kind, (width,), dtype) for kind in KINDS] + [np.zeros(width, dtype)])
    gate, weight = gates(x.shape, dtype), parameters(width, dtype)[0]
    check_gated(x, gate, weight, first=first, function="sigmoid", eps=eps)
    check_gated(x, gate, None, first=first, eps=eps)
    check_added(x, gate, weight)


@each_order
@pytest.mark.parametrize("width", [9, 70])
@pytest.mark.parametrize("size", [1e-250, 1e250])
def test_float64_whose_squares_leave_the_range(first, width, size):
    x = noise((4, width), float) * [[size], [1], [size], [size]]
    check_gated(x, gates(x.shape, float), parameters(width, float)[0], first=first, eps=0)


@pytest.mark.parametrize("width", [9, 70])
def test_a_gated_input_beyond_float32(width):
    x, gate = (
        noise((3, width)) * np.float32(1e30),
        abs(gates((3, width), np.float32)) * np.float32(1e20),
    )
    GatedNorm(x, gate, (1,), first=True).check(fastnorm.gated_rms_norm(x, gate, gate_first=True))


@each_order
@pytest.mark.parametrize(
    ("shape", "axes", "weight_shape"),
    [
        ((9, 5, 64), (2,), (1, 5, 64)),  # a weight for each group
        ((9, 5, 8), (2,), (1, 5, 8)),
        ((9, 5, 64), (2,), (9, 1, 1)),
        ((3, 40, 21), (1,), (1, 40, 1)),
        ((3, 7, 21), (1,), (1, 7, 1)),
        ((6, 5, 11), (0, 2), (6, 1, 11)),
        ((3, 5, 11), (1, 2), (1, 1, 11)),
        ((3, 5, 11), (1, 2), (3, 5, 1)),
        ((3, 5, 11), (0, 1, 2), (1, 5, 11)),
        ((2, 1, 40000), (2,), (1, 1, 40000)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_any_axes_and_weights(first, shape, axes, weight_shape, order):
    x = np.asarray(data("noise", shape, np.float32), order=order)
    gate, weight = gates(shape, np.float32), parameters(weight_shape)[0]
    check_gated(x, gate, weight, axes, first)
    check_added(x, gate, weight, axes)


@each_order
@pytest.mark.parametrize("width", [9, 70])
def test_mixed_types(first, width):
    for types in itertools.permutations(FLOATS, 2):
        x, gate = data("noise", (5, width), types[0]), gates((5, width), types[1])
        weight = parameters(width, types[0])[0]
        check_gated(x, gate, weight, first=first)
        exact = GatedNorm(x, gate, (1,), weight, first=first)
        exact.check(fastnorm.gated_rms_norm(x, gate, weight, gate_first=first, dtype=types[1]))
        if set(types) != {np.float16, BF16}:
            check_added(x, gate, weight)


@each_float
@each_order
@pytest.mark.parametrize("width", [9, 70, 3100])
def test_in_place_beside_rows_that_are_retried(dtype, first, width):
    x = np.stack([data(kind, (width,), dtype) for kind in KINDS])
    gate, dy, weight = gates(x.shape, dtype), noise(x.shape, dtype), parameters(width, dtype)[0]
    calls = [
        (fastnorm.gated_rms_norm, (x, gate), {"gate_first": first}),
        (fastnorm.gated_rms_norm_backward, (dy, x, gate), {"gate_first": first}),
        (fastnorm.rms_norm_add, (x, gate), {}),
    ]
    for function, inputs, options in calls:
        expected = function(*inputs, weight, **options)
        for target in range(len(inputs)):
            own = [placed(a, 24) for a in inputs]
            assert_same_bits(function(*own, weight, out=own[target], **options), expected)


@pytest.mark.parametrize("width", [9, 70])
def test_gates_that_are_wide_open_or_shut(width):
    x, gate = noise((2, width)), np.float32([[1e4], [-1e4]]) * np.ones(width, np.float32)
    y = fastnorm.gated_rms_norm(x, gate, gate_activation="sigmoid")
    np.testing.assert_array_equal(y, [fastnorm.rms_norm(x[0]), np.zeros(width)])
    _, dgate, _ = fastnorm.gated_rms_norm_backward(np.ones_like(x), x, gate)
    np.testing.assert_allclose(dgate, y, rtol=1e-6)


def test_bad_arguments():
    x = noise((2, 40))
    with pytest.raises(ValueError, match="gate_activation must be one of 'silu', 'sigmoid'"):
        fastnorm.gated_rms_norm(x, x, gate_activation="relu")
    with pytest.raises(ValueError, match=r"gate must have shape \(2, 40\)"):
        fastnorm.gated_rms_norm(x, x[0])
    with pytest.raises(ValueError, match=r"residual must have shape \(2, 40\)"):
        fastnorm.rms_norm_add(x, x[0])
    with pytest.raises(TypeError, match="gate"):
        fastnorm.gated_rms_norm_backward(x, x, np.ma.masked_greater(x, 0))


def test_units():
    x = noise((2, 40))
    with pytest.raises(ValueError, match="gate must have no unit"):
        fastnorm.gated_rms_norm(x, x * u.m)
    with pytest.raises(ValueError, match="weight must be in the unit of the residual"):
        fastnorm.rms_norm_add(x, x * u.m, x[0] * u.km)
    assert_same_bits(fastnorm.rms_norm_add(x * u.s, x * u.m), fastnorm.rms_norm_add(x, x))
