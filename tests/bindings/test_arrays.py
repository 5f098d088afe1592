"""Arrays as users really have them, and `out`."""

import itertools

import numpy as np
import pytest
from operations import DIFFERENTIABLE, NAMES, affine, assert_same_bits, backward, forward
from reference import FLOATS
from samples import DISGUISES, noise, read_only, spaced

import fastnorm

SHAPE = (3, 6, 5, 19)
each_function = pytest.mark.parametrize("name", NAMES)
each_gradient = pytest.mark.parametrize("name", DIFFERENTIABLE)


@each_function
@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_disguised_input_and_output(name, disguise):
    x = noise(SHAPE)
    expected = forward(name, x)
    given = disguise(x)
    y = forward(name, given)
    assert y.dtype == np.float32
    assert_same_bits(y, expected)
    assert_same_bits(given, x)
    out = disguise(np.zeros_like(x))
    assert forward(name, x, out=out) is out
    assert_same_bits(out, expected)
    assert forward(name, given, out=given) is given
    assert_same_bits(given, expected)


@each_gradient
@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_disguised_gradients(name, disguise):
    x, dy = noise(SHAPE), noise(SHAPE, seed=1)
    expected = backward(name, dy, x)
    assert_same_bits(backward(name, disguise(dy), x), expected)
    assert_same_bits(backward(name, dy, disguise(x)), expected)
    given = disguise(dy)
    assert_same_bits(backward(name, given, x, out=given), expected)
    assert_same_bits(given, expected[0])


@pytest.mark.parametrize("name", ["layer", "layer_channels", "batch", "group", "switchable"])
@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_disguised_parameters(name, disguise):
    x, dy = noise(SHAPE), noise(SHAPE, seed=1)
    parameters = affine(x, -1 if name == "layer" else 1)
    changes = {key: disguise(value) for key, value in parameters.items()}
    assert_same_bits(forward(name, x, **changes), forward(name, x))
    assert_same_bits(backward(name, dy, x, **changes), backward(name, dy, x))


@each_function
def test_other_sources(name, tmp_path):
    x = noise(SHAPE, np.float64)
    np.save(tmp_path / "x.npy", x)
    for source in (
        read_only(x),
        x.tolist(),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        memoryview(x),
    ):
        y = forward(name, source)
        assert type(y) is np.ndarray
        assert_same_bits(y, forward(name, x))
    repeated = np.broadcast_to(x[:, :, :1], SHAPE)
    assert_same_bits(forward(name, repeated), forward(name, repeated.copy()))


@each_function
def test_every_memory_order_is_kept(name):
    x, dy = noise(SHAPE, np.float64), noise(SHAPE, np.float64, seed=1)
    for order in itertools.permutations(range(4)):
        moved = x.transpose(order).copy().transpose(np.argsort(order))
        y = forward(name, moved)
        assert y.strides == moved.strides
        np.testing.assert_allclose(y, forward(name, x), atol=1e-13)
        assert_same_bits(forward(name, moved, out=np.empty(SHAPE)), y)
        if name in DIFFERENTIABLE:
            for got, expected in zip(backward(name, dy, moved), backward(name, dy, x), strict=True):
                np.testing.assert_allclose(got, expected, atol=1e-12)


@each_function
@pytest.mark.parametrize("dtype", FLOATS)
def test_types_are_kept(name, dtype):
    x = noise(SHAPE, dtype)
    y = forward(name, x)
    assert y.dtype == dtype
    tolerance = {2: 2e-2, 4: 1e-5, 8: 0}[x.itemsize]
    np.testing.assert_allclose(
        y.astype(float), forward(name, x.astype(float)), tolerance, tolerance
    )


@each_function
def test_integers_are_taken_as_float64(name):
    x = (noise(SHAPE) * 20).astype(np.int16)
    assert_same_bits(forward(name, x), forward(name, x.astype(float)))


@each_function
@pytest.mark.parametrize("shift", [-20, -1, 1, 20])
def test_out_overlaps_x(name, shift):
    x = noise(SHAPE)
    memory = np.zeros(x.size + 40, np.float32)
    given, out = (memory[start : start + x.size].reshape(SHAPE) for start in (20, 20 + shift))
    given[...] = x
    assert_same_bits(forward(name, given, out=out), forward(name, x))


@each_gradient
def test_out_overlaps_either_input_of_a_gradient(name):
    x, dy = noise(SHAPE), noise(SHAPE, seed=1)
    expected = backward(name, dy, x)
    given = x.copy()
    assert_same_bits(backward(name, dy, given, out=given), expected)
    given = dy.copy()
    assert_same_bits(backward(name, given, x, out=given[::-1]), expected)


def test_out_overlaps_a_parameter_or_is_transposed():
    x = noise((40, 40))
    expected = fastnorm.layer_norm(x, x[0].copy(), x[:, 3].copy())
    given = x.copy()
    assert_same_bits(fastnorm.layer_norm(given, given[0], given[:, 3], out=given), expected)
    given = x.copy()
    assert_same_bits(fastnorm.layer_norm(given, out=given.T), fastnorm.layer_norm(x))


def test_running_statistics_may_lie_in_the_input():
    x = np.abs(noise((8, 5)))
    mean, var, given = x[0].copy(), x[1].copy(), x.copy()
    expected = fastnorm.batch_norm(x, mean, var, training=True)
    assert_same_bits(fastnorm.batch_norm(given, given[0], given[1], training=True), expected)
    assert_same_bits(given[:2], np.stack([mean, var]))


def test_interleaved_outputs_do_not_overlap():
    x, both = noise((4, 8)), np.zeros((4, 16), np.float32)
    fastnorm.add_rms_norm(x, x, out=(both[:, :8], both[:, 8:]))
    assert_same_bits(both, np.hstack(fastnorm.add_rms_norm(x, x)))


@pytest.mark.parametrize("shape", [(5000, 3), (3000, 40), (70, 300)])
def test_padded_matrices(shape):
    x = noise(shape) + 100
    padded = spaced(x, -1, padding=5)
    for name in (
        "layer",
        "batch",
        "group" if shape[1] > 3 else "rms",
        "lrn",
        "zscore",
        "minmax_scale",
    ):
        assert_same_bits(forward(name, padded), forward(name, x))
        assert_same_bits(forward(name, x, out=spaced(x, -1, padding=2)), forward(name, x))
    assert_same_bits(fastnorm.zscore(padded, None), fastnorm.zscore(x, None))
    assert not padded.base[:, shape[1] :].any()


@each_function
@pytest.mark.parametrize("shape", [(0, 6, 5, 19), (3, 6, 0, 19), (3, 6, 5, 0), (3, 0, 5, 19)])
def test_empty(name, shape):
    x = np.empty(shape, np.float32)
    assert forward(name, x).shape == shape
    if name in DIFFERENTIABLE:
        dx, *of_parameters = backward(name, x, x)
        assert dx.shape == shape
        assert not any(gradient.any() for gradient in of_parameters)


def test_an_empty_batch_leaves_running_statistics():
    x, mean, var = np.empty((0, 2, 3)), np.array([1.0, 2]), np.array([3.0, 4])
    _, stats = fastnorm.batch_norm(x, mean, var, training=True, return_stats=True)
    fastnorm.switchable_norm(x, [0, 0, 0], [0, 0, 0], mean, var, training=True)
    assert (mean.tolist(), var.tolist()) == ([1, 2], [3, 4])
    assert np.isnan(stats.mean).all()


def test_large_results_are_ordinary_arrays():
    x = noise((300, 300))
    results = [fastnorm.layer_norm(x + i) for i in range(8)]
    assert len({y.ctypes.data for y in results}) == 8
    y = fastnorm.layer_norm(x)
    assert y.flags.owndata
    expected = y.copy()
    y.resize((400, 300), refcheck=False)
    assert_same_bits(y[:300], expected)
    assert not y[300:].any()
