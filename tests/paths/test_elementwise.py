"""The elementwise path: known statistics that few elements share."""

import itertools

import numpy as np
import pytest
from operations import assert_same_bits
from reference import FLOATS, allowed_units, units, wide
from samples import DISGUISES, data, noise

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
each_direction = pytest.mark.parametrize("function", [fastnorm.standardize, fastnorm.unstandardize])
BATCH = 24  # enough rows for the tiled path


@each_float
@each_direction
@pytest.mark.parametrize("statistics_type", [np.float32, np.float64])
def test_one_row_has_the_bits_that_it_has_in_a_batch(function, dtype, statistics_type):
    tiny, huge = (1e-40, 3e38) if statistics_type == np.float32 else (1e-310, 1e308)
    values = [0, -0.0, 0.3, -1.7, 1e6, 1e-20, 1e-38, 1e25, -3e38, tiny, huge, np.inf, np.nan]
    x, mean, std = np.array(list(itertools.product(values, repeat=3))).T
    with np.errstate(all="ignore"):
        x, mean, std = x.astype(dtype), mean.astype(statistics_type), std.astype(statistics_type)
        # Beside an infinite mean, a product that overflows may give NaN or that mean.
        x[np.isinf(mean) & np.isinf(x.astype(float) * std)] = 1
    in_batch = function(np.tile(x, (BATCH, 1)), mean, std)[-1]
    alone = function(x, mean, std)
    known = ~np.isnan(in_batch)
    np.testing.assert_array_equal(np.isnan(alone), ~known)
    assert_same_bits(alone[known], in_batch[known])


@each_float
def test_every_tail(dtype):
    for width in [*range(1, 70), 4095, 4097, 9001]:
        x = data("offset", (2, width), dtype)
        mean, std = float(x.flat[0]) + noise(width, float), 0.5 + noise(width, float, 1) ** 2
        exact = (wide(x) - mean) / std
        y = fastnorm.standardize(x, mean, std)
        assert units(y, exact, np.maximum(1, np.abs(exact))) <= allowed_units(dtype)


@each_direction
@pytest.mark.parametrize(
    "shape", [(2, 1201), (7, 1201), (3, 5, 131), (67, 33, 5), (5, 3, 70, 9), (13, 32, 8, 4)]
)
def test_statistics_in_any_memory_order(function, shape):
    x, mean, std = (noise(shape, seed=seed) for seed in range(3))
    for part in (np.s_[...], np.s_[:1], np.s_[:, :1], np.s_[..., :1]):
        expected = function(x, mean[part], std[part])
        assert_same_bits(function(np.asfortranarray(x), mean[part], std[part]).copy("C"), expected)
        assert_same_bits(function(x, np.asfortranarray(mean[part]), std[part]), expected)
        for disguise in DISGUISES.values():
            assert_same_bits(function(x, mean[part], disguise(std[part])), expected)


@each_float
@pytest.mark.parametrize("ddof", [0, 1])
def test_a_fitted_sample_has_the_bits_that_it_has_in_a_batch(dtype, ddof):
    x = data("offset", (BATCH, 301), dtype)
    moments = fastnorm.Moments().update(x)
    expected, _ = fastnorm.zscore(x, ddof=ddof, moments=moments, return_stats=True)
    assert_same_bits(fastnorm.zscore(x, ddof=ddof, moments=moments), expected)
    assert_same_bits(fastnorm.zscore(x[3], ddof=ddof, moments=moments), expected[3])


def test_a_fitted_sample_follows_updates_merges_and_ddof():
    first, second, third = noise((3, 5, 100), float) * [[[1]], [[3]], [[9]]]
    moments = fastnorm.Moments()

    def check(*seen):
        seen = np.concatenate(seen)
        for ddof in (0, 1, 0):
            got = fastnorm.zscore(first[0], ddof=ddof, moments=moments)
            np.testing.assert_allclose(got, (first[0] - seen.mean(0)) / seen.std(0, ddof=ddof))

    moments.update(first)
    check(first)
    moments.update(second)
    check(first, second)
    moments.merge(fastnorm.Moments().update(third))
    check(first, second, third)
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="ddof"):
            assert np.isnan(fastnorm.zscore(first[0], ddof=15, moments=moments)).all()
