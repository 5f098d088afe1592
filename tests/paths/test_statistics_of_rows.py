"""Scalings and statistics along the last axis, which take the row and short paths."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from operations import assert_same_bits
from reference import FLOATS, allowed_units, units, wide
from samples import KINDS, data, noise, placed

import fastnorm

pytestmark = pytest.mark.kernels
SCALINGS = ("zscore", "minmax_scale", "log_scale", "logistic_scale")
each_width = pytest.mark.parametrize("width", [2, 7, 31, 32, 77, 1700])


def every_kind(width, dtype):
    return np.stack([data(kind, (width,), dtype, seed) for seed in (0, 1) for kind in KINDS])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", SCALINGS)
def test_scalings_of_every_width(dtype, name):
    for width in [*range(1, 67), 193, 1700]:
        x = every_kind(width, dtype)
        y = getattr(fastnorm, name)(x, axis=-1)
        assert units(y, *reference.scaled(name, x, -1)) <= allowed_units(dtype), width
        own = placed(x, 24)
        assert_same_bits(getattr(fastnorm, name)(own, axis=-1, out=own), y)


@each_width
@pytest.mark.parametrize("dtype", FLOATS)
def test_both_ends_are_hit_exactly(width, dtype):
    x = (noise((40, width), float) + np.arange(width) * 3 / width).astype(dtype)
    x[:, 0] = -7
    y = fastnorm.minmax_scale(x, (0.1, 0.7), axis=-1)
    assert_array_equal([y.min(1), y.max(1)], np.repeat([[0.1], [0.7]], 40, 1).astype(dtype))
    assert (np.abs(fastnorm.log_scale(x, axis=-1)).max(1) == 1).all()


@each_width
def test_a_range_beyond_float32(width):
    x = noise((3, width))
    x[1, :2] = 3e38, -3e38
    assert units(fastnorm.minmax_scale(x, axis=-1), *reference.scaled("minmax_scale", x, -1)) <= 4


@each_width
@pytest.mark.parametrize("ddof", [1, 0.5, -1])
def test_zscore_with_ddof_and_eps(width, ddof):
    x = data("offset", (21, width), np.float32)
    _, d, var = reference.moments(x, -1)
    z = d / np.sqrt(var * width / (width - ddof) + 0.1)
    assert units(fastnorm.zscore(x, -1, ddof=ddof, eps=0.1), z, np.maximum(1, abs(z))) <= 4
    with pytest.warns(RuntimeWarning, match="ddof"):
        assert np.isnan(fastnorm.zscore(x, -1, ddof=width)).all()
    with pytest.warns(RuntimeWarning, match="ddof"):
        assert np.isnan(fastnorm.var(x, -1, ddof=width)).all()


@each_width
@pytest.mark.parametrize("name", SCALINGS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_that_is_not_finite_is_nan_alone(width, name, dtype):
    x = noise((9, width), dtype)
    before = getattr(fastnorm, name)(x, axis=-1)
    x[1, 0], x[2, -1], x[3, width // 2], x[4, -1] = np.nan, np.nan, np.inf, -np.inf
    y = getattr(fastnorm, name)(x, axis=-1)
    assert np.isnan(y[1:5]).all()
    assert_same_bits(y[[0, 5, 6, 7, 8]], before[[0, 5, 6, 7, 8]])


@each_width
@pytest.mark.parametrize("dtype", [*FLOATS, np.int16])
def test_statistics(width, dtype):
    x = every_kind(width, dtype) if dtype in FLOATS else (noise((18, width)) * 99).astype(dtype)
    x = np.asfortranarray(np.tile(x, (3, 40, 1)).T).T.transpose(1, 0, 2)  # slices out of order
    mean, _, var = (a[..., 0] for a in reference.moments(x, -1))
    fastnorm.set_num_threads(3)
    moments = fastnorm.Moments(axis=-1).update(x)
    for got in (fastnorm.mean_var(x, -1, dtype=np.float64), (moments.mean, moments.var())):
        assert units(got[0], mean, np.abs(mean) + np.sqrt(var)) <= 2
        assert units(got[1], var, var) <= 16
    assert_array_equal([moments.min, moments.max], [wide(x).min(-1), wide(x).max(-1)])


@each_width
def test_statistics_at_the_ends_of_float64(width):
    sizes = np.array([1e-300, 1e-150, 1, 1e150, 1e300])
    x = noise((5, width), float) * sizes[:, None]
    std = np.sqrt(reference.moments(x, -1)[2][:, 0])
    assert units(fastnorm.std(x, -1), std, std) <= 16
    moments = fastnorm.Moments(axis=-1).update(x).update(x)
    assert units(moments.std(), std, std) <= 16
    assert_array_equal(moments.max, x.max(-1))


@each_width
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_mean_of_infinities_is_numpys(width, dtype):
    x = noise((6, width), dtype)
    x[0, 0], x[1, -1], x[2, :2], x[3, -1] = np.inf, -np.inf, (np.inf, -np.inf), np.nan
    mean, var = fastnorm.mean_var(x, -1)
    with np.errstate(invalid="ignore"):
        assert_allclose(mean, x.mean(-1, float), 1e-6)
        assert_allclose(var, x.var(-1, float), 1e-6)
