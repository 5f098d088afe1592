"""NaN, infinity, and slices with no spread."""

import numpy as np
import pytest
from cases import LARGE, SMALL
from operations import backward, forward
from reference import ACTIVATIONS, FLOATS
from samples import noise

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
each_poison = pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])


def check_poison(case, dtype, poison):
    x = noise(case.shape, dtype)
    name, options, _ = case.bind(x, activation="relu")
    clean = getattr(fastnorm, name)(x, **options)
    shape, axes, _ = case.geometry()
    for place in (0, x.size // 2, x.size - 1):
        given = x.copy()
        given.flat[place] = poison
        spoiled = ~np.isfinite(given.astype(float)).reshape(shape)
        if case.name != "infer":
            spoiled = np.broadcast_to(spoiled.any(axes, keepdims=True), shape)
        spoiled = spoiled.reshape(x.shape)
        y = getattr(fastnorm, name)(given, **options)
        assert np.array_equal(y[~spoiled], clean[~spoiled])
        if case.name != "infer" or np.isnan(poison):
            assert np.isnan(y[spoiled].astype(float)).all()


@each_float
@each_poison
def test_only_the_slice_is_spoiled(dtype, poison):
    for case in SMALL:
        check_poison(case, dtype, poison)


@pytest.mark.parametrize("case", LARGE, ids=str)
def test_only_the_slice_is_spoiled_across_tiles(case):
    check_poison(case, np.float32, np.inf)


@each_float
@each_poison
@pytest.mark.parametrize(
    "name", ["weight", "l1", "l2", "zscore", "minmax_scale", "log_scale", "logistic_scale"]
)
def test_other_slices(name, dtype, poison):
    x = noise((6, 20), dtype)
    clean = forward(name, x)
    x[2, 17] = poison
    y = forward(name, x)
    spoiled = np.zeros(x.shape, bool)
    spoiled[2 if name in ("weight", "l1", "l2") else (slice(None), 17)] = True
    np.testing.assert_array_equal(np.isnan(y.astype(float)), spoiled)
    assert np.array_equal(y[~spoiled], clean[~spoiled])


@each_float
@pytest.mark.parametrize("value", [0, 0.3, 3000.7, -1e-7, 6e4])
@pytest.mark.parametrize("eps", [0, 1e-5])
def test_a_constant_slice_gives_exactly_the_bias(dtype, value, eps):
    for case in SMALL + LARGE[::3]:
        if case.name in ("rms", "infer"):
            continue
        x = np.full(case.shape, value, dtype)
        name, options, exact = case.bind(x, eps=eps)
        y, stats = getattr(fastnorm, name)(x, **options, return_stats=True)
        assert np.array_equal(y.astype(float).reshape(exact.y.shape), exact.y)
        assert not stats.var.any()
        if eps == 0:
            gradients = getattr(fastnorm, f"{name}_backward")(noise(x.shape, dtype), x, **options)
            assert not any(a.any() for a in (stats.rstd, gradients.dx, gradients.dweight))


@pytest.mark.parametrize("value", [3e38, 1e-44, 1e300, 1e-310])
@pytest.mark.parametrize("name", ["layer", "instance", "switchable"])
def test_extreme_constants(name, value):
    x = np.full((2, 6, 7, 6), value, np.float32 if 1e-45 < value < 1e39 else np.float64)
    y = forward(name, x, bias=np.full(6, 0.375))
    assert (y == 0.375).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_constant_slice_gives_the_activation_of_the_bias(activation):
    bias = noise(8)
    y = fastnorm.group_norm(
        np.full((2, 8, 9), 77.7, np.float32), 2, bias, bias, activation=activation
    )
    alone = fastnorm.batch_norm(bias[None], np.zeros(8), np.ones(8), eps=0, activation=activation)
    assert (y == alone[..., None]).all()


@each_float
@pytest.mark.parametrize("name", ["weight", "l1", "l2", "rms", "lrn"])
def test_zero_stays_zero(name, dtype):
    x = np.zeros((3, 20), dtype)
    changes = {"rms": {"eps": 0}, "lrn": {"k": 0}}.get(name, {})
    assert not forward(name, x, **changes).any()
    assert not any(a.any() for a in backward(name, noise(x.shape, dtype), x, **changes))


def test_running_variance_of_zero():
    y, stats = fastnorm.batch_norm([[5.0]], [1.0], [0.0], [2.0], [3.0], eps=0, return_stats=True)
    assert (y.item(), stats.rstd.item()) == (3, 0)
    assert fastnorm.batch_norm_backward([[1.0]], [[5.0]], [1.0], [0.0], eps=0).dx.item() == 0


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e-160, 1e160, 1.7e308])
def test_the_ends_of_float64_are_right_or_nan(scale):
    x = np.array([[-1.0, 0.5, 1.0, 0.25] * 10] * 3) * scale
    for function, options in (
        (fastnorm.layer_norm, {"eps": 0, "axis": 1}),
        (fastnorm.rms_norm, {"eps": 0, "axis": 1}),
        (fastnorm.lp_normalize, {}),
        (fastnorm.lp_normalize, {"p": 1}),
        (fastnorm.zscore, {"axis": 1}),
        (fastnorm.minmax_scale, {"axis": 1}),
        (fastnorm.local_response_norm, {"size": 3, "beta": 0.5, "k": 0}),
    ):
        for given in (x, x[:, :4], np.asfortranarray(x)):
            y, expected = function(given, **options), function(given / scale, **options)
            assert np.all(np.isnan(y) | (np.abs(y - expected) < 1e-13)), function


def test_relu_has_no_slope_at_zero():
    dx = fastnorm.batch_norm_backward(
        np.ones((3, 1)), [[-1.0], [0], [1]], [0], [1], eps=0, activation="relu"
    ).dx
    assert dx.ravel().tolist() == [0, 0, 1]


def test_running_statistics_of_a_small_type_do_not_overflow():
    mean, var = np.zeros(2, np.float16), np.ones(2, np.float16)
    with pytest.warns(RuntimeWarning, match="kept their running statistics"):
        fastnorm.batch_norm(np.float16([[-6e4, 0], [6e4, 4]]), mean, var, training=True)
    np.testing.assert_array_equal(var, np.float16([1, 1.7]))


@each_float
def test_a_constant_row_without_parameters_gives_zeros(dtype):
    """A bias would hide an error that is small beside it."""
    x = np.linspace(-0.4, 0.4, 33)[:, None].repeat(70, 1).astype(dtype)
    assert not fastnorm.layer_norm(x).astype(float).any()
    assert not fastnorm.instance_norm(np.tile(x, 4)[None]).astype(float).any()
