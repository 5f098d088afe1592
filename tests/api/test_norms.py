"""The accuracy of layer, RMS, batch, instance and group norm, forward and backward."""

import numpy as np
import pytest
from cases import LARGE, SMALL, Case, images
from reference import ACTIVATIONS, FLOATS, Norm, activate, allowed_units, units, wide
from samples import KINDS, data, noise, parameters
from sklearn.datasets import load_sample_images

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)


@each_float
@pytest.mark.parametrize("case", SMALL, ids=str)
def test_every_kind_of_data(case, dtype):
    for kind in KINDS:
        x = data(kind, case.shape, dtype)
        eps = 0 if kind in ("tiny", "near_constant") else 1e-5
        case.check_forward(x, eps=eps)
        case.check_forward(x, eps=eps, affine=False)
        case.check_backward(x, eps=eps)


@pytest.mark.parametrize("case", LARGE, ids=str)
def test_many_tiles(case):
    for kind in ("offset", "sorted", "outlier", "signs", "huge"):
        case.check_forward(data(kind, case.shape, np.float32))
    for dtype in FLOATS:
        case.check_forward(data("noise", case.shape, dtype))
    case.check_backward(data("offset", case.shape, np.float32))
    case.check_backward(data("noise", case.shape, np.float64))


@each_float
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(activation, dtype):
    for case in SMALL:
        x = data("offset", case.shape, dtype)
        case.check_forward(x, activation=activation)
        case.check_backward(x, activation=activation)


@each_float
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_over_their_whole_range(activation, dtype):
    sizes = np.concatenate([np.linspace(0, 12, 1500), np.geomspace(1e-6, 6e4, 500)])
    z = np.concatenate([sizes, -sizes]).astype(dtype)[:, None]
    options = {"running_mean": [0], "running_var": [1], "eps": 0, "activation": activation}
    value, slope = activate(activation, wide(z))
    limit = allowed_units(dtype, 2, 2)
    assert units(fastnorm.batch_norm(z, **options), value, np.abs(wide(z))) <= limit
    dz = fastnorm.batch_norm_backward(np.ones_like(z), z, **options).dx
    assert units(dz, slope, 1) <= limit


@each_float
def test_every_width(dtype):
    for width in range(1, 131):
        Case("layer", (3, width), -1).check_forward(data("offset", (3, width), dtype))
        Case("batch", (67, width)).check_forward(data("offset", (67, width), dtype))


@pytest.mark.parametrize("case", SMALL, ids=str)
def test_without_parameters_or_with_other_types(case):
    x = data("noise", case.shape, np.float32)
    case.check_backward(x, affine=False)
    for parameter_type in (np.float64, np.float16):
        case.check_forward(x, parameter_type=parameter_type)
        case.check_backward(x, parameter_type=parameter_type)


@pytest.mark.parametrize("case", SMALL, ids=str)
@pytest.mark.parametrize("order", "CF")
def test_stats(case, order):
    for kind in ("offset", "tiny", "huge"):
        x = np.asarray(data(kind, case.shape, np.float32), order=order)
        name, options, exact = case.bind(x)
        y, stats = getattr(fastnorm, name)(x, **options, return_stats=True)
        exact.check(y)
        shape, axes, _ = case.geometry()
        for got in (stats.mean, stats.var, stats.rstd):
            assert got.dtype == np.float64
            assert got.shape == tuple(n for i, n in enumerate(shape) if i not in axes)
        assert np.all(
            abs(stats.mean - exact.mean.squeeze(axes)) <= 3e-7 * exact.var.squeeze(axes) ** 0.5
        )
        np.testing.assert_allclose(stats.var, exact.var.squeeze(axes).astype(float), rtol=5e-7)
        np.testing.assert_allclose(stats.rstd, exact.rstd.squeeze(axes).astype(float), rtol=3e-7)


def test_one_spike_among_small_values():
    for length in (64, 256, 1000, 4096):
        for small in np.geomspace(1e-4, 1e-3, 12):
            x = np.full((2, length), small, np.float32) * np.sign(noise((2, length)))
            x[:, 0] = 1
            Case("rms", x.shape, -1).check_forward(x, eps=0)
            Case("layer", x.shape, -1).check_forward(x, eps=0)
            Case("layer", x.T.shape, 0).check_forward(x.T.copy(), eps=0)


@pytest.mark.parametrize(
    "dtype", [bool, *(f"{sign}{size}" for sign in "ui" for size in (1, 2, 4, 8))]
)
def test_integers_give_float64(dtype):
    info = np.iinfo(np.uint8 if dtype is bool else dtype)
    x = np.random.default_rng(0).integers(info.min, info.max, (5, 37), info.dtype)
    x = x > 100 if dtype is bool else x
    for axis in (0, 1):
        y = fastnorm.layer_norm(x, axis=axis)
        assert y.dtype == np.float64
        Norm(x, (axis,)).check(y)


@each_float
@pytest.mark.parametrize("axis", [-1, 0, (0, 2)])
def test_residual_sums(dtype, axis):
    x, residual = data("offset", (5, 3, 70), dtype), noise((5, 3, 70), dtype)
    axes = tuple(np.atleast_1d(axis) % 3)
    weight, bias = parameters([x.shape[a] for a in axes], dtype)
    rounded = (wide(x) + wide(residual)).astype(np.float64).astype(dtype)
    y, total = fastnorm.add_layer_norm(x, residual, weight, bias, axis=axis)
    np.testing.assert_array_equal(total, x + residual if dtype == np.float64 else rounded)
    np.testing.assert_array_equal(y, fastnorm.layer_norm(total, weight, bias, axis=axis))
    expected = fastnorm.rms_norm(total, weight, axis=axis)
    for step in (1, -1):
        inputs = x.copy(), residual.copy()
        y, in_place = fastnorm.add_rms_norm(*inputs, weight, axis=axis, out=inputs[::step])
        assert y is inputs[::step][0]
        np.testing.assert_array_equal(y, expected)
        np.testing.assert_array_equal(in_place, total)


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("running_type", [np.float32, np.float64, ">f4", np.float16])
def test_running_statistics(ddof, running_type):
    x = data("noise", (6, 300, 5), np.float32)
    table = (np.abs(noise((300, 2))) + 1).astype(running_type)
    before = wide(table)
    fastnorm.batch_norm(x, *table.T, training=True, momentum=0.25, running_ddof=ddof)
    batch = np.stack([wide(x).mean((0, 2)), wide(x).var((0, 2), ddof=ddof)], 1)
    tolerance = max(np.finfo(running_type).eps, 3e-7)
    expected = (0.75 * before + 0.25 * batch).astype(float)
    np.testing.assert_allclose(table.astype(float), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_photographs(layout):
    photos = np.stack(load_sample_images().images).astype(np.float32)
    x = photos if layout == "NHWC" else np.ascontiguousarray(photos.transpose(0, 3, 1, 2))
    for name, groups in (("batch", None), ("instance", None), ("group", 1)):
        Case(name, x.shape, groups, layout).check_forward(x)


@pytest.mark.parametrize("case", images("group", (2, 4, 5, 7), 2), ids=str)
def test_gradients_that_overflow_float32_on_the_way(case):
    x = data("huge", case.shape, np.float32)
    name, options, exact = case.bind(x)
    dy = data("huge", case.shape, np.float32, seed=3)
    dx = getattr(fastnorm, f"{name}_backward")(dy, x, **options).dx
    value, size = exact.gradients(dy)[0]
    assert units(dx.reshape(value.shape), value, size) <= 8
