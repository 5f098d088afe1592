"""Weight norm, lp_normalize and fold_batch_norm."""

import numpy as np
import pytest
from reference import FLOATS, allowed_units, unit_vectors, units, wide
from samples import KINDS, data, noise, parameters

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)


@each_float
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("axis", [-1, 0, (0, 2), None])
def test_lp_normalize(dtype, p, axis):
    dy = noise((5, 3, 70), dtype, seed=1)
    for kind in KINDS:
        x = data(kind, dy.shape, dtype)
        y, dx, size = unit_vectors(x, dy, axis, p)
        assert units(fastnorm.lp_normalize(x, p, axis=axis), y, np.abs(y)) <= allowed_units(dtype)
        got = fastnorm.lp_normalize_backward(dy, x, p, axis=axis)
        assert units(got, dx, size) <= allowed_units(dtype, 8, 32)


@each_float
@pytest.mark.parametrize("channel_axis", [0, 1, -1, None])
@pytest.mark.parametrize("flat", [True, False])
def test_weight_norm(dtype, channel_axis, flat):
    dw = noise((6, 19, 3, 5), dtype, seed=1)
    axes = tuple(i for i in range(4) if channel_axis is None or i != channel_axis % 4)
    g = parameters(dw.sum(axes, keepdims=True).shape, dtype)[0]
    given = g.squeeze(axes) if flat else g
    for kind in KINDS:
        v = data(kind, dw.shape, dtype)
        unit, dv, size = unit_vectors(v, wide(dw), axes, 2)
        w = fastnorm.weight_norm(v, given, channel_axis=channel_axis)
        assert units(w, unit * wide(g), np.abs(unit * wide(g))) <= allowed_units(dtype)
        got = fastnorm.weight_norm_backward(dw, v, given, channel_axis=channel_axis)
        assert units(got.dv, dv * wide(g), size * np.abs(wide(g))) <= allowed_units(dtype, 8, 32)
        terms = unit * wide(dw)
        dg, dg_size = (a.sum(axes).reshape(given.shape) for a in (terms, np.abs(terms)))
        assert units(got.dg, dg, dg_size) <= allowed_units(dtype, 8, 32)


@each_float
@pytest.mark.parametrize("channel_axis", [0, -1])
@pytest.mark.parametrize("has_bias", [True, False])
def test_fold_batch_norm(dtype, channel_axis, has_bias):
    kernel = np.ascontiguousarray(np.moveaxis(noise((21, 4, 3), dtype), 0, channel_axis))
    weight, bias = parameters(21)
    mean, var = 1e4 + noise(21, float), np.linspace(0.1, 3, 21)
    shift = np.float32(1e4 + noise(21, seed=2)) if has_bias else None
    mean -= 0 if has_bias else 1e4
    folded, folded_bias = fastnorm.fold_batch_norm(
        kernel, shift, mean, var, weight, bias, channel_axis=channel_axis
    )
    scale = wide(weight) / np.sqrt(wide(var) + 1e-5)
    exact = np.moveaxis(np.moveaxis(wide(kernel), channel_axis, -1) * scale, -1, channel_axis)
    assert folded.dtype == folded_bias.dtype == dtype
    assert units(folded, exact, np.abs(exact)) <= allowed_units(dtype)
    moved = ((wide(shift) if has_bias else 0) - wide(mean)) * scale
    assert units(folded_bias, moved + bias, np.abs(moved) + np.abs(bias)) <= allowed_units(dtype)


def test_fold_batch_norm_checks_shapes():
    with pytest.raises(ValueError, match=r"kernel_bias must have shape \(2,\)"):
        fastnorm.fold_batch_norm(np.ones((2, 3)), np.ones(3), np.ones(2), np.ones(2))
    with pytest.raises(TypeError, match="channel_axis"):
        fastnorm.fold_batch_norm(np.ones((2, 3)), None, np.ones(2), np.ones(2), channel_axis=None)
