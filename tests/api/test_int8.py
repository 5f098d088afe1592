"""The norms into int8, beside the float32 ones that test_rows holds to their bound."""

import numpy as np
import pytest
from operations import assert_same_bits
from reference import FLOATS
from samples import DISGUISES, data, noise, parameters

import fastnorm

pytestmark = pytest.mark.kernels
each_norm = pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])


def quantized(y, scale=None, block=None):
    runs = y.reshape(*y.shape[:-1], -1, block or y.shape[-1])
    scales = np.abs(runs).max(-1) / np.float32(127)
    if scale is not None:
        scales = np.where(np.isnan(scales), scales, np.float32(scale))
    with np.errstate(all="ignore"):
        q = np.nan_to_num(np.rint(runs / scales[..., None])).clip(-128, 127)
    return q.astype(np.int8).reshape(y.shape), scales


def assert_equal(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@each_norm
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("width", "block"), [(1, 1), (6, 3), (31, 1), (32, 16), (77, 7), (768, 32), (4100, 205)]
)
def test_formula(name, dtype, width, block):
    x = data("noise", (3, 23, width), dtype)
    x[0, 1], x[0, 2, -1], x[1, 3] = 0, np.nan, x[1, 3] * (1e30 if dtype == np.float32 else 1)
    arguments = parameters(width)[: 2 if name == "layer_norm" else 1]
    y = getattr(fastnorm, name)(x, *arguments, dtype=np.float32)
    for options in ({}, {"block": block}, {"scale": 0.01}):
        got = getattr(fastnorm, f"{name}_int8")(x, *arguments, **options)
        assert_equal(got, quantized(y, **options))


@each_norm
@pytest.mark.parametrize("shape", [(40000,), (3, 33000), (50, 4, 100), (700, 9)])
def test_any_array_on_any_threads(name, shape):
    x, norm = noise(shape), getattr(fastnorm, f"{name}_int8")
    for weight in (noise((*shape[:-1], 1)), np.broadcast_to(np.float32(2), shape[-1:])):
        q, scales = expected = norm(x, weight)
        assert (np.abs(q * scales - getattr(fastnorm, name)(x, weight)) <= 0.5001 * scales).all()
        fastnorm.set_num_threads(3)
        for disguise in (*DISGUISES.values(), np.asfortranarray):
            out = disguise(np.zeros(shape, np.int8))
            got = norm(disguise(x), weight, out=out)
            assert got[0] is out
            assert_same_bits(got, expected)


def test_ties_go_to_even_and_the_ends_clip():
    weight = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 127.5, -128.5, 1e30, -1e30] * 5)
    q, scale = fastnorm.rms_norm_int8(np.ones(45, np.float32), weight, 0, scale=1, block=9)
    assert (q.tolist(), scale.tolist()) == ([0, 2, 2, 0, -2, 127, -128, 127, -128] * 5, [1])


def test_quotients_near_a_tie_round_as_a_division_does():
    """Each row has its own scale, and values within a few units of each half step."""
    largest = np.random.default_rng(0).uniform(1, 2, (400, 1, 1)).astype(np.float32)
    largest[0] = np.nextafter(np.float32(2), 0) * 127
    ties = (np.arange(127, dtype=np.float32) + 0.5)[:, None] * (largest / 127)
    near = (ties.view(np.int32) + np.arange(-2, 3, dtype=np.int32)).view(np.float32)
    y = np.hstack([near.reshape(400, -1), largest[:, 0]])
    assert_equal(fastnorm.rms_norm_int8(np.ones_like(y), y, 0), quantized(y))


def test_in_place_and_empty():
    x = (noise((50, 64)) * 30).astype(np.int8)
    expected = fastnorm.layer_norm_int8(x)
    assert_equal(fastnorm.layer_norm_int8(x, out=x), expected)
    assert fastnorm.rms_norm_int8(np.empty((0, 8)), block=4)[1].shape == (0, 2)
    assert fastnorm.rms_norm_int8(np.empty((2, 0)))[1].tolist() == [[0], [0]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"block": 5}, ValueError, "block must be positive and divide the row of 12"),
        ({"block": 0}, ValueError, "block must be positive"),
        ({"scale": 0}, ValueError, "scale must be positive"),
        ({"scale": np.nan}, ValueError, "scale must be positive"),
        ({"weight": np.ones(5)}, ValueError, "weight must have shape"),
        ({"eps": -1}, ValueError, "eps must be"),
        ({"out": np.zeros((2, 12), np.uint8)}, TypeError, "out must have the result's type int8"),
    ],
)
def test_errors_write_nothing(options, error, message):
    out = np.full((2, 12), 7, np.int8)
    with pytest.raises(error, match=message):
        fastnorm.layer_norm_int8(noise((2, 12)), **{"out": out} | options)
    assert (out == 7).all()
