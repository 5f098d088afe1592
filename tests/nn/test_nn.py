"""Tests of the trainable NumPy layers in fastnorm.nn."""

import copy
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from reference import FLOATS, Norm, switchable
from samples import noise

import fastnorm
from fastnorm import nn

F64 = {"dtype": np.float64}
X = noise((3, 4, 2, 4), np.float64)
LAYERS = {
    "batch": (lambda: nn.BatchNorm(4, 0.1, activation="silu", **F64), "batch_norm",
              {"training": True, "eps": 0.1, "activation": "silu"}),
    "instance": (lambda: nn.InstanceNorm(4, affine=True, layout="nhwc", **F64), "instance_norm",
                 {"layout": "NHWC"}),
    "group": (lambda: nn.GroupNorm(2, 4, **F64), "group_norm", {"num_groups": 2}),
    "switchable": (lambda: nn.SwitchableNorm(4, ddof=1, **F64), "switchable_norm",
                   {"training": True, "ddof": 1}),
    "no_batch": (lambda: nn.SwitchableNorm(4, use_batch=False, **F64), "switchable_norm", {}),
    "layer": (lambda: nn.LayerNorm((2, 4), **F64), "layer_norm", {"axis": (2, 3)}),
    "rms": (lambda: nn.RMSNorm(4, 0.1, **F64), "rms_norm", {"eps": 0.1}),
    "lrn": (lambda: nn.LocalResponseNorm(3, 0.5), "local_response_norm", {"size": 3, "alpha": 0.5}),
}  # fmt: skip
every_layer = pytest.mark.parametrize("name", LAYERS)
running = pytest.mark.parametrize("kind", [nn.BatchNorm, nn.SwitchableNorm])


def trained(name):
    layer = LAYERS[name][0]()
    for seed, value in enumerate(layer.params.values()):
        value += noise(value.shape, seed=seed) / 2
    return layer


def slopes(loss, array):
    result = np.empty_like(array)
    for i in np.ndindex(array.shape):
        value, losses = array[i], []
        for step in (1e-6, -1e-6):
            array[i] = value + step
            losses.append(loss())
        array[i], result[i] = value, (losses[0] - losses[1]) / 2e-6
    return result


@every_layer
def test_output_and_gradients(name):
    layer, x, dy = trained(name), X.copy(), noise(X.shape, np.float64, 5)
    _, function, options = LAYERS[name]
    assert_array_equal(layer(x), getattr(fastnorm, function)(x, **layer.params, **options))
    dx = layer.eval().backward(dy)  # the mode of the call counts
    layer.train()(x)
    layer.backward(dy)
    assert_allclose(dx, slopes(lambda: (layer(x) * dy).sum(), x), atol=1e-7)
    assert layer.grads.keys() == layer.params.keys()
    for key, value in layer.params.items():
        once = slopes(lambda: (layer(x) * dy).sum(), value)
        assert_allclose(layer.grads[key] / 2, once, atol=1e-7)
    layer.zero_grad()
    assert not any(gradient.any() for gradient in layer.grads.values())


@every_layer
def test_backward_needs_a_training_call(name):
    layer = trained(name)

    def refused():
        with pytest.raises(RuntimeError, match="training mode"):
            layer.backward(X)

    refused()
    layer(X)
    with pytest.raises(ValueError, match="dy"):
        layer.backward(X[:1])
    layer.backward(X)
    refused()
    layer(X)
    x = X.copy()
    watch = weakref.ref(x)
    layer.eval()(x)
    del x
    assert watch() is None
    refused()


@every_layer
def test_bad_and_empty_batches_change_nothing(name):
    layer = trained(name)
    before = layer.state_dict()
    with pytest.raises(TypeError, match="x must"):
        layer(X.astype(complex))
    with pytest.raises(ValueError, match="x must"):
        layer(np.ones(3))
    assert layer.backward(layer(X[:0])).shape == X[:0].shape
    assert_equal(layer.state_dict(), before)
    assert not any(gradient.any() for gradient in layer.grads.values())


@every_layer
def test_checkpoint(name):
    layer, other = trained(name), LAYERS[name][0]()
    layer(X)
    arrays, state = dict(other.params), layer.state_dict()
    other.load_state_dict({key: value.tolist() for key, value in state.items()})
    assert all(other.params[key] is arrays[key] for key in arrays)
    for value in state.values():
        value[...] = 0
    assert_array_equal(other.eval()(X), layer.eval()(X))
    assert_array_equal(copy.deepcopy(layer)(X), layer(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bias": None}, "'bias' is missing"),
        ({"gamma": 1}, "'gamma' is unexpected"),
        ({"running_var": [1]}, r"running_var must have shape \(2,\)"),
        ({"running_var": [1, 1e300]}, "running_var must fit float32"),
        ({"num_batches_tracked": -1}, "num_batches_tracked"),
        ({"num_batches_tracked": 0.5}, "num_batches_tracked"),
    ],
)
def test_bad_checkpoint_loads_nothing(change, message):
    layer = nn.BatchNorm(2)
    before = layer.state_dict()
    state = {key: value + 1 for key, value in before.items()} | change
    with pytest.raises(ValueError, match=message):
        layer.load_state_dict({key: value for key, value in state.items() if value is not None})
    assert_equal(layer.state_dict(), before)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.BatchNorm(0), "num_features"),
        (lambda: nn.BatchNorm(2.0), "num_features"),
        (lambda: nn.BatchNorm(2, momentum=2), "momentum"),
        (lambda: nn.BatchNorm(2, dtype=int), "dtype"),
        (lambda: nn.BatchNorm(2, affine=False)(X), "2 channels"),
        (lambda: nn.InstanceNorm(2, layout="CHW"), "layout"),
        (lambda: nn.GroupNorm(3, 4), "num_groups"),
        (lambda: nn.SwitchableNorm(2, activation="tanh"), "activation"),
        (lambda: nn.SwitchableNorm(4, use_batch=False).calibrate([X]), "use_batch"),
        (lambda: nn.LayerNorm(()), "normalized_shape"),
        (lambda: nn.LayerNorm(3, elementwise_affine=False)(X), "ends in"),
        (lambda: nn.RMSNorm(2, -1), "eps"),
        (lambda: nn.LocalResponseNorm(0), "size"),
        (lambda: nn.WeightNorm(X, channel_axis=4), "axis"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("dtype", FLOATS)
def test_parameter_types(dtype):
    layer, x = nn.BatchNorm(4, dtype=dtype), X.astype(np.float32)
    layer.calibrate([x])
    assert layer.backward(layer(x)).dtype == np.float32
    assert layer.grads["bias"].dtype == layer.state_dict()["running_var"].dtype == dtype
    assert nn.WeightNorm(X.astype(dtype))().dtype == dtype


def test_running_statistics_serve_inference():
    layer = nn.BatchNorm(1)
    layer([[0], [4]])
    Norm(np.array([[3.0]]), (0,), fixed=tuple(np.float32([0.2, 1.7]))).check(layer.eval()([[3.0]]))
    assert layer.state_dict()["num_batches_tracked"] == 1


@running
def test_population_statistics(kind):
    batches = [noise((n, 4, 3), np.float64, n) + n for n in (2, 3, 5)]
    if kind is nn.BatchNorm:
        parts = [(b.mean((0, 2)), b.var((0, 2), ddof=1)) for b in batches]
    else:
        parts = [switchable(b, [0] * 3, [0] * 3)[2] for b in batches]
    mean, var = np.mean(parts, 0).reshape(2, 4).astype(float)
    spoiled = batches[0] + 9
    spoiled[0, 1, 0] = np.inf
    batches[1:1] = [spoiled, spoiled[:0]]
    streamed, calibrated = kind(4, momentum=None, **F64), kind(4, **F64)
    calibrated(X)
    with pytest.warns(RuntimeWarning):
        list(map(streamed, batches))
    with pytest.warns(RuntimeWarning):
        calibrated.calibrate(iter(batches))
    for state in (streamed.state_dict(), calibrated.state_dict()):
        assert_allclose([state["running_mean"], state["running_var"]], [mean, var], rtol=1e-14)
        assert state["num_batches_tracked"] == 3


@running
def test_failures_leave_the_statistics(kind):
    layer, spoiled = kind(4), X.copy()
    spoiled[0, 0] = np.nan
    layer(X)
    before = layer.state_dict()
    for batches in ([X, X[:, :3]], [], [X[:0]]):
        with pytest.raises(ValueError, match="must"):
            layer.calibrate(batches)
    with pytest.raises(RuntimeWarning):  # warnings are errors here
        layer(spoiled)
    assert_equal(layer.state_dict(), before)
    with pytest.warns(RuntimeWarning):
        layer(spoiled)
    kept = layer.state_dict()["running_mean"] == before["running_mean"]
    assert kept.tolist() == [True, False, False, False]


@pytest.mark.parametrize("dtype", FLOATS)
def test_default_eps_of_rms_norm(dtype):
    x, eps = (X * 1e-4).astype(dtype), np.finfo(dtype if dtype is np.float64 else np.float32).eps
    assert_array_equal(nn.RMSNorm(4)(x), fastnorm.rms_norm(x, np.ones(4, np.float32), float(eps)))


@pytest.mark.parametrize("axis", [0, -1, None])
def test_weight_norm(axis):
    layer, dw = nn.WeightNorm(X, channel_axis=axis), noise(X.shape, seed=2).astype(float)
    assert not np.shares_memory(layer.params["v"], X)
    assert_allclose(layer(), X, rtol=1e-14)
    layer.backward(dw)
    for key, value in layer.params.items():
        assert_allclose(layer.grads[key], slopes(lambda: (layer() * dw).sum(), value), atol=1e-7)


def test_weight_norm_loads_a_padded_g():
    layer = nn.WeightNorm(X)
    layer.load_state_dict({"v": X, "g": np.full((3, 1, 1, 1), 2)})
    assert layer.params["g"].tolist() == [2, 2, 2]


def test_data_dependent_start():
    layer, x = nn.WeightNorm(noise((3, 5), np.float64)), noise((50, 5), np.float64, 1) + 2
    bias = layer.init_from(x @ layer().T)
    y = x @ layer().T + bias
    assert_allclose([y.mean(0), y.std(0)], [[0] * 3, [1] * 3], atol=1e-14)
    before = layer.state_dict()
    assert layer.init_from(np.full((4, 3), 7)).tolist() == [-7] * 3
    for bad in (y[:0], y.T, y * np.inf):
        with pytest.raises(ValueError, match="preactivations"):
            layer.init_from(bad)
    assert_equal(layer.state_dict(), before)
