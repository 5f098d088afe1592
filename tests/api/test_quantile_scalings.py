"""percentile_scale, robust_scale and winsorize, beside their formulas in extended precision."""

import numpy as np
import pytest
from operations import assert_same_bits
from reference import BF16, allowed_units, units, wide
from reference_quantiles import neighbours
from samples import data, noise

import fastnorm

pytestmark = pytest.mark.kernels

NAMES = ("percentile_scale", "robust_scale", "winsorize")
NORMAL_QUARTILE = 0.6744897501960817
CALLS = [
    ("percentile_scale", {}),
    ("percentile_scale", {"percentiles": (0, 80), "feature_range": (-1, 3)}),
    ("robust_scale", {}),
    ("robust_scale", {"unit_variance": True}),
    ("robust_scale", {"spread": "mad"}),
    ("robust_scale", {"spread": "mad", "unit_variance": True}),
    ("winsorize", {"percentiles": (5, 70)}),
]
CASES = [((37, 50), 0), ((50, 9), 1), ((3, 2500), 1), ((700, 3, 2), (0, 2)), ((40_000, 2), 0)]


def formula(name, x, axis, options, **selection):
    """The result, and the size that its error is relative to."""

    def find(values, *percentiles):
        """Rounded to float64 as NumPy rounds them, since that shows beside a large offset."""
        low, high, t = (
            a.astype(float)
            for a in neighbours(values, np.divide(percentiles, 100), axis, **selection)
        )
        return wide(np.where(t < 0.5, low + (high - low) * t, high - (high - low) * (1 - t)))

    if name == "robust_scale":
        low, high, median = find(x, 25, 75, 50)
        is_mad = options.get("spread") == "mad"
        spread = find(abs(wide(x) - median), 50)[0] if is_mad else high - low
        if options.get("unit_variance"):
            spread = spread / (NORMAL_QUARTILE * (1 if is_mad else 2))
        y = (wide(x) - median) / np.where(spread == 0, 1, spread)
        return y, np.maximum(abs(y), 1)
    low, high = find(x, *options.get("percentiles", (1, 99)))
    if name == "winsorize":
        y = np.clip(wide(x), low, high)
        return y, np.maximum(abs(low), abs(high))
    start, end = options.get("feature_range", (0, 1))
    share = (wide(x) - low) / np.where(high == low, 1, high - low)
    return start + share * (end - start), np.maximum(abs(share), 1) * (end - start)


@pytest.mark.parametrize(("name", "options"), CALLS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, BF16])
def test_values(name, options, dtype):
    for kind in ("noise", "offset", "outlier", "sparse", "huge", "tiny", "near_constant"):
        for shape, axis in CASES if kind in ("noise", "offset") else CASES[:3]:
            x = data(kind, shape, dtype)
            y = getattr(fastnorm, name)(x, axis=axis, **options)
            assert y.dtype == dtype
            assert units(y, *formula(name, x, axis, options)) <= allowed_units(dtype), kind


@pytest.mark.parametrize(("name", "options"), CALLS)
@pytest.mark.parametrize(("shape", "axis"), CASES)
def test_missing_values(name, options, shape, axis):
    x = data("noise", shape, np.float32)
    present = noise(shape, seed=5) < 1
    exact, size = formula(name, x, axis, options, where=present)
    x[~present] = np.nan
    function = getattr(fastnorm, name)
    y = function(x, axis=axis, where=present, **options)
    assert units(y, np.where(present, exact, 0), size) <= 4
    assert not y[~present].any()
    omitted = function(x, axis=axis, nan_policy="omit", **options)
    np.testing.assert_array_equal(omitted, np.where(present, y, np.nan))
    masked = function(np.ma.masked_invalid(x), axis=axis, **options)
    assert np.array_equal(masked.mask, ~present)
    assert_same_bits(masked.data, y)
    spoiled = np.broadcast_to(np.isnan(x).any(axis, keepdims=True), shape)
    assert np.array_equal(np.isnan(function(x, axis=axis, **options)), spoiled)


@pytest.mark.parametrize(("name", "options"), CALLS[::2])
@pytest.mark.parametrize("order", ["C", "F"])
def test_more_slices_than_one_batch_holds(name, options, order):
    x = np.asarray(noise((3, 5, 50_001)), order=order)
    where = noise((5, 50_001), seed=1) < 1.2
    where[0] = True
    exact, size = formula(name, x, 1, options, where=where)
    y = getattr(fastnorm, name)(x, axis=1, where=where, out=x, **options)
    assert units(y, np.where(where, exact, 0), size) <= 4


@pytest.mark.parametrize("name", NAMES)
def test_a_nan_in_the_last_batch_is_refused_before_any_write(name):
    x = noise((200_000, 3))
    x[-1, -1] = np.nan
    out = np.full_like(x, 7)
    with pytest.raises(ValueError, match="contains NaN"):
        getattr(fastnorm, name)(x, axis=1, nan_policy="raise", out=out)
    assert (out == 7).all()


@pytest.mark.parametrize("name", NAMES)
def test_slices_without_values(name):
    function = getattr(fastnorm, name)
    x = np.array([[1, np.nan], [2, np.nan]])
    with pytest.warns(RuntimeWarning, match="no values"):
        assert np.isnan(function(x, nan_policy="omit")).tolist() == [[False, True]] * 2
    assert not function(x, where=[True, False])[:, 1].any()
    assert function(np.zeros((0, 3))).shape == function(np.zeros((0, 3)), axis=1).shape == (0, 3)


def test_a_few_bright_pixels_in_a_dark_image_survive():
    image = np.zeros((100, 100), np.uint16)
    image[3, 4] = 900
    for spread in ("iqr", "mad"):
        assert np.array_equal(fastnorm.robust_scale(image, axis=None, spread=spread), image)
    assert np.array_equal(fastnorm.percentile_scale(image, axis=None), image)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_infinity_is_an_outlier_unless_a_quantile_meets_it(dtype):
    x = np.array([-np.inf, 1, 2, 3, np.inf], dtype)
    assert fastnorm.winsorize(x, (25, 75)).tolist() == [1, 1, 2, 3, 3]
    assert fastnorm.winsorize(x, (0, 75)).tolist() == [-np.inf, 1, 2, 3, 3]
    assert fastnorm.winsorize(x, (25, 100)).tolist() == [1, 1, 2, 3, np.inf]
    assert fastnorm.robust_scale(x).tolist() == [-np.inf, -0.5, 0, 0.5, np.inf]
    assert fastnorm.percentile_scale(x, (25, 75), (2, 4), clip=(0, 9)).tolist() == [0, 2, 3, 4, 9]
    assert np.isnan(fastnorm.percentile_scale(x, (25, 100))).all()
    assert np.isnan(fastnorm.robust_scale(x[2:])).all()
    assert np.isnan(fastnorm.robust_scale(x[4:], spread="mad", nan_policy="omit")).all()


def test_winsorize_keeps_the_bits_of_what_it_does_not_clip():
    for kind in ("noise", "huge", "tiny"):
        x = data(kind, (201, 40), np.float32)
        ends = np.sort(x, 0)[[20, 180]]
        assert np.array_equal(fastnorm.winsorize(x, (10, 90)), np.clip(x, *ends))


@pytest.mark.parametrize(
    ("name", "error", "options"),
    [
        ("percentile_scale", ValueError, {"percentiles": (99, 1)}),
        ("percentile_scale", ValueError, {"percentiles": (1, 101)}),
        ("percentile_scale", TypeError, {"percentiles": 5}),
        ("percentile_scale", ValueError, {"feature_range": (1, 1)}),
        ("percentile_scale", TypeError, {"dtype": np.int8}),
        ("winsorize", ValueError, {"percentiles": (np.nan, 99)}),
        ("winsorize", TypeError, {"dtype": np.uint8}),
        ("robust_scale", ValueError, {"spread": "std"}),
        ("robust_scale", ValueError, {"nan_policy": "drop"}),
    ],
)
def test_errors_name_the_argument_and_write_nothing(name, error, options):
    out = np.full((3, 4), 7.0)
    with pytest.raises(error, match=next(iter(options))):
        getattr(fastnorm, name)(noise((3, 4)), out=out, **options)
    assert (out == 7).all()
