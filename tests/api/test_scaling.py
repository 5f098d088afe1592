"""Feature scaling."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import FLOATS, allowed_units, units, wide
from samples import KINDS, data, noise

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
each_scaling = pytest.mark.parametrize(
    "name", ["zscore", "minmax_scale", "log_scale", "logistic_scale"]
)


@each_float
@each_scaling
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((40, 21), 0), ((5, 70), 1), ((3, 4, 19), (0, 2)), ((9001, 3), 0), ((7, 9), None)],
)
def test_accuracy(dtype, name, shape, axis):
    for kind in KINDS:
        x = data(kind, shape, dtype)
        y = getattr(fastnorm, name)(x, axis=axis)
        assert units(y, *reference.scaled(name, x, axis)) <= allowed_units(dtype), kind


@each_float
def test_curves_over_their_whole_range(dtype):
    info = reference.ml_dtypes.finfo(dtype)
    sizes = np.geomspace(float(info.smallest_normal), float(info.max) / 2, 3000)
    x = np.concatenate([sizes, -sizes, np.linspace(-5, 5, 3001)]).astype(dtype)
    exact = 2 / reference.PI * np.arctan(wide(x) / 3)
    assert units(fastnorm.arctan_scale(x, 3), exact, np.abs(exact)) <= allowed_units(dtype)
    assert units(fastnorm.log_scale(x), *reference.scaled("log_scale", x, 0)) <= allowed_units(
        dtype
    )


def test_arctan_is_elementwise():
    assert_array_equal(
        fastnorm.arctan_scale([np.nan, np.inf, -np.inf, 0, 1]), [np.nan, 1, -1, 0, 0.5]
    )


@each_float
@pytest.mark.parametrize("feature_range", [(0, 1), (-1, 1), (0.1, 0.7), (-3e4, 1e-3)])
def test_both_ends_are_hit_exactly(dtype, feature_range):
    x = data("noise", (30, 200), dtype)
    y = fastnorm.minmax_scale(x, feature_range)
    low, high = np.array(feature_range).astype(dtype)
    assert (y.min(0) == low).all()
    assert (y.max(0) == high).all()
    assert (np.abs(fastnorm.log_scale(x)).max(0) == 1).all()


@each_float
def test_constant_features(dtype):
    x = np.tile(np.array([0, 100.1]).astype(dtype), (1000, 1))
    assert not fastnorm.zscore(x).any()
    assert (fastnorm.minmax_scale(x, (2, 5)) == 2).all()
    assert (fastnorm.log_scale(x) == [0, 1]).all()
    assert (fastnorm.logistic_scale(x) == 0.5).all()


def test_ddof():
    assert_allclose(fastnorm.zscore([1, 2, 3], ddof=1), [-1, 0, 1], 1e-15)


@each_scaling
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_policies(name, dtype):
    x, function = data("offset", (700, 3), dtype), getattr(fastnorm, name)
    x[::3, 1] = np.nan
    y = function(x, nan_policy="omit")
    assert_array_equal(np.isnan(y), np.isnan(x))
    assert_array_equal(y[:, 0], function(x)[:, 0])
    present = ~np.isnan(x[:, 1])
    assert units(y[present, 1], *reference.scaled(name, x[present, 1], 0)) <= allowed_units(dtype)
    before = x.copy()
    with pytest.raises(ValueError, match="contains NaN"):
        function(x, nan_policy="raise", out=x)
    assert_array_equal(x, before)


@each_scaling
@pytest.mark.parametrize("order", "CF")
def test_fitted_moments(name, order):
    function, x = (
        getattr(fastnorm, name),
        np.asarray(data("offset", (50, 4, 6), np.float32), order=order),
    )
    for axis in (0, (0, 2)):
        moments = fastnorm.Moments(axis).update(x[:20]).update(x[20:])
        exact, size = reference.scaled(name, x, axis)
        assert units(function(x[:7], moments=moments), exact[:7], size[:7]) <= 4
    sample = function(x[3], moments=fastnorm.Moments().update(x))
    assert_allclose(sample, function(x)[3], atol=1e-6)


def test_new_data_may_leave_the_fitted_range():
    moments = fastnorm.Moments().update([[1.0], [3.0]])
    assert fastnorm.minmax_scale([[0], [7]], moments=moments).ravel().tolist() == [-0.5, 3]
    assert_allclose(fastnorm.log_scale([[15], [np.inf]], moments=moments), [[2], [np.inf]])
    with pytest.raises(ValueError, match="axis must"):
        fastnorm.zscore([[0], [7]], axis=1, moments=moments)


@pytest.mark.parametrize("result_type", FLOATS)
@pytest.mark.parametrize("given", [np.uint8, np.int16, np.int64, np.float16, np.float64])
def test_any_type_to_any_float(given, result_type):
    x = (np.abs(noise((2, 30, 31, 3))) * 50).astype(given)
    y = fastnorm.zscore(x, (0, 1, 2), dtype=result_type)
    assert y.dtype == result_type
    assert units(y, *reference.scaled("zscore", x, (0, 1, 2))) <= allowed_units(result_type)
    assert np.array_equal(fastnorm.zscore(x, (0, 1, 2), out=np.empty_like(y)), y)
