"""fastnorm.lowlevel gives the bits of the NumPy API, from Python and from Numba."""

import doctest

import numpy as np
import pytest
from operations import assert_same_bits

import fastnorm
from fastnorm import lowlevel

ROWS, WIDTH, BLOCK = 19, 96, 32


def call_each(x, residual, weight, bias, y, total, q, scales):
    """Numba can compile this as it stands."""
    rows, width = x.shape
    given, by, plus = x.ctypes.data, weight.ctypes.data, bias.ctypes.data
    return (
        lowlevel.layer_norm_f32(given, by, plus, 0.1, y[0].ctypes.data, rows, width),
        lowlevel.rms_norm_f32(given, 0, 0.2, y[1].ctypes.data, rows, width),
        lowlevel.add_rms_norm_f32(
            given, residual.ctypes.data, by, 0.3, y[2].ctypes.data, total.ctypes.data, rows, width
        ),
        lowlevel.softmax_f32(given, 0.4, y[3].ctypes.data, rows, width),
        lowlevel.rms_norm_int8_f32(
            given, by, 0.5, BLOCK, q.ctypes.data, scales.ctypes.data, rows, width
        ),
        lowlevel.rms_norm_f32(given, by, -1.0, y[1].ctypes.data, rows, width),
    )


@pytest.mark.parametrize("caller", ["python", "numba"])
def test_the_bits_of_the_numpy_api(caller):
    call = call_each if caller == "python" else pytest.importorskip("numba").njit(call_each)
    rng = np.random.default_rng(0)
    x, residual = rng.normal(3, 2, (2, ROWS, WIDTH)).astype(np.float32)
    weight, bias = rng.normal(1, 1, (2, WIDTH)).astype(np.float32)
    y, total = np.empty((4, ROWS, WIDTH), np.float32), np.empty_like(x)
    q, scales = np.empty(x.shape, np.int8), np.empty((ROWS, WIDTH // BLOCK), np.float32)
    assert call(x, residual, weight, bias, y, total, q, scales) == (0, 0, 0, 0, 0, -4)
    assert_same_bits(y[0], fastnorm.layer_norm(x, weight, bias, eps=0.1))
    assert_same_bits(y[1], fastnorm.rms_norm(x, eps=0.2))
    assert_same_bits((y[2], total), fastnorm.add_rms_norm(x, residual, weight, eps=0.3))
    assert_same_bits(y[3], fastnorm.softmax(x, scale=0.4))
    assert_same_bits((q, scales), fastnorm.rms_norm_int8(x, weight, eps=0.5, block=BLOCK))


def test_the_example():
    outcome = doctest.testmod(lowlevel, extraglobs={"np": np})
    assert outcome.attempted
    assert not outcome.failed
