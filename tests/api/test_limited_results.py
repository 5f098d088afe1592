"""`clip`, and results of 8 and 16 bits. Each must be the plain result, clipped or rounded."""

import numpy as np
import pytest
from operations import assert_same_bits
from reference import BF16
from samples import DISGUISES, data, noise

import fastnorm

pytestmark = pytest.mark.kernels

# These reach the row, short, elementwise and tiled paths, the last by rows and by columns.
CASES = [((9, 301), 1), ((500, 7), 1), ((2, 777), 0), ((301, 45), 0), ((5, 3, 200), (0, 2))]
each_case = pytest.mark.parametrize(("shape", "axis"), CASES)


def known(function, mean, std):
    def scale(x, axis, **options):
        shape = np.zeros(x.shape).sum(axis, keepdims=True).shape
        return function(x, mean + noise(shape), std * (2 + np.tanh(noise(shape))), **options)

    return scale


def fitted(function):
    return lambda x, axis, **options: function(
        x, moments=fastnorm.Moments(axis, "omit").update(x), **options
    )


def with_gaps(shape, dtype):
    x = noise(shape, dtype)
    x[(0,) * len(shape)] = np.nan
    return x


CLIPPED = {
    "zscore": fastnorm.zscore,
    "fitted_zscore": fitted(fastnorm.zscore),
    "minmax": fastnorm.minmax_scale,
    "ranged_minmax": lambda x, **options: fastnorm.minmax_scale(x, (-2, 2), **options),
    "fitted_minmax": fitted(fastnorm.minmax_scale),
    "standardize": known(fastnorm.standardize, 0, 0.5),
    "percentile": fastnorm.percentile_scale,
    "robust": fastnorm.robust_scale,
}


@each_case
@pytest.mark.parametrize("name", CLIPPED)
def test_clip(name, shape, axis):
    for dtype in (np.float32, np.float64, np.float16, BF16):
        x = with_gaps(shape, dtype)
        plain = CLIPPED[name](x, axis=axis).astype(np.float64)
        for clip in [(0.25, 0.75), (None, 0.5), (0.5, None), (0.5, 0.5)]:
            got = CLIPPED[name](x, axis=axis, clip=clip)
            assert got.dtype == dtype
            np.testing.assert_array_equal(got.astype(np.float64), np.clip(plain, *clip))


@each_case
@pytest.mark.parametrize("name", CLIPPED)
@pytest.mark.parametrize("kind", ["huge", "tiny"])
def test_clip_of_data_that_is_retried_in_float64(name, shape, axis, kind):
    x = data(kind, shape, np.float32)
    expected = np.clip(CLIPPED[name](x, axis=axis), 0.25, 0.75)
    np.testing.assert_array_equal(CLIPPED[name](x, axis=axis, clip=(0.25, 0.75)), expected)


@pytest.mark.parametrize("name", CLIPPED)
@pytest.mark.parametrize(
    ("error", "clip"), [(ValueError, (1, 0)), (ValueError, (np.nan, 1)), (TypeError, True)]
)
def test_a_bad_clip_writes_nothing(name, error, clip):
    out = np.full((3, 4), 7.0)
    with pytest.raises(error, match="clip"):
        CLIPPED[name](noise((3, 4)), axis=0, clip=clip, out=out)
    assert (out == 7).all()


def test_what_where_leaves_out_is_zero_whatever_the_limits():
    y = fastnorm.zscore([1, 2, 3, 99], where=[True, True, True, False], clip=(0.5, 1))
    assert y.tolist() == [0.5, 0.5, 1, 0]


def rounded_calls(top):
    span = (-0.1 * top, 1.2 * top)
    return [
        lambda x, **options: fastnorm.minmax_scale(x, span, **options),
        lambda x, **options: fastnorm.minmax_scale(x, span, nan_policy="omit", **options),
        lambda x, **options: fastnorm.minmax_scale(x, span, where=~(x > 1), **options),
        lambda x, **options: fastnorm.percentile_scale(x, (5, 95), span, clip=(3, None), **options),
        known(fastnorm.standardize, 0, 1 / top),
        known(fastnorm.unstandardize, top / 2, top / 4),
    ]


@each_case
@pytest.mark.parametrize("result", [np.uint8, np.uint16])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.uint16])
@pytest.mark.filterwarnings("ignore:All-NaN slice")
def test_integer_results(shape, axis, result, dtype):
    top = np.iinfo(result).max
    x = abs(noise(shape) * 2).astype(dtype) if dtype is np.uint16 else with_gaps(shape, dtype)
    for call in rounded_calls(top):
        floats = call(x, axis=axis, dtype=np.float64 if dtype is np.float64 else np.float32)
        expected = np.rint(np.clip(np.nan_to_num(floats), 0, top)).astype(result)
        assert_same_bits(call(x, axis=axis, dtype=result), expected)
        for disguise in [*DISGUISES.values(), np.asfortranarray] if dtype is np.float32 else []:
            out = disguise(np.ones(shape, result))
            assert call(x, axis=axis, dtype=result, out=out) is out
            assert np.array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("result", [np.uint8, np.uint16])
def test_every_tie_goes_to_even_and_nothing_wraps(dtype, result):
    top = np.iinfo(result).max
    ties = np.arange(-2, top + 3, dtype=dtype) + 0.5
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, dtype(np.inf))])
    assert np.array_equal(fastnorm.unstandardize(x, 0, 1, dtype=result), np.rint(x).clip(0, top))
    odd = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30], dtype)
    assert fastnorm.standardize(odd, 0, 1, dtype=result).tolist() == [0, top, 0, top, 0]


@each_case
@pytest.mark.parametrize("result", [np.uint8, np.uint16])
@pytest.mark.parametrize("kind", ["huge", "tiny"])
def test_integer_results_of_data_that_is_retried_in_float64(shape, axis, result, kind):
    x, span = data(kind, shape, np.float32), (0, np.iinfo(result).max)
    for function in (fastnorm.minmax_scale, fastnorm.percentile_scale):
        exact = function(x, feature_range=span, axis=axis, dtype=np.float64).clip(*span)
        got = function(x, feature_range=span, axis=axis, dtype=result)
        assert abs(got - exact).max() <= 0.5 + 4 * 2.0**-23 * span[1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("result", [np.uint8, np.uint16])
def test_integer_results_of_every_tail_length(dtype, result):
    for length in range(1, 70):
        x, room = np.arange(length, dtype=dtype) * 3, np.full(length + 64, 7, result)
        fastnorm.unstandardize(x, 0, 1, dtype=result, out=room[:length])
        assert room.tolist() == x.tolist() + [7] * 64


def test_an_image_is_stretched_in_place_only_if_dtype_says_so():
    image = np.uint8([[10, 20], [30, 61]])
    with pytest.raises(TypeError, match=r"pass dtype=np\.uint8"):
        fastnorm.minmax_scale(image, axis=None, out=image)
    fastnorm.minmax_scale(image, (0, 255), axis=None, dtype=np.uint8, out=image)
    assert image.tolist() == [[0, 50], [100, 255]]


def test_other_functions_and_other_integers_are_refused():
    for function in (fastnorm.zscore, fastnorm.robust_scale, fastnorm.log_scale):
        with pytest.raises(TypeError, match="dtype"):
            function([1, 2], dtype=np.uint8)
    with pytest.raises(TypeError, match="uint8 or uint16, got int16"):
        fastnorm.minmax_scale([1, 2], dtype=np.int16)
