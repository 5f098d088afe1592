"""The conventions of the moving windows, beside pandas, and their arguments."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from operations import assert_same_bits
from reference_windows import series

import fastnorm

X = series("walk", (700, 3), gaps=0.1)
ZSCORES = {
    "rolling": lambda x, **options: fastnorm.rolling_zscore(x, 9, min_count=2, **options),
    "ewm": lambda x, **options: fastnorm.ewm_zscore(x, span=9, **options),
}
each_zscore = pytest.mark.parametrize("zscore", ZSCORES.values(), ids=ZSCORES)


def assert_like_pandas(moments, z, centred, mean, var):
    for got, expected in zip(moments, (mean, var), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(centred, X - mean, atol=1e-10)
    np.testing.assert_allclose(z, (X - mean) / np.sqrt(var + 0.01), atol=1e-8)


@pytest.mark.parametrize("ddof", [0, 1, 2])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(
    ("window", "min_count"),
    [(1, None), (2, 0), (4, None), (5, 3), (30, 1), (600, 300), (700, 5), (1000, 2), (1500, 2)],
)
def test_rolling_windows_are_those_of_pandas(window, min_count, center, ddof):
    options = {"min_count": min_count, "center": center, "ddof": ddof}
    rolling = pd.DataFrame(X).rolling(window, min_count, center)
    assert_like_pandas(
        fastnorm.rolling_mean_var(X, window, **options),
        fastnorm.rolling_zscore(X, window, eps=0.01, **options),
        fastnorm.rolling_zscore(X, window, with_std=False, **options),
        rolling.mean(),
        rolling.var(ddof),
    )


@pytest.mark.parametrize("min_count", [None, 300])
def test_no_window_is_the_expanding_one_of_pandas(min_count):
    expanding = pd.DataFrame(X).expanding(min_count or 1)
    assert_like_pandas(
        fastnorm.rolling_mean_var(X, None, min_count=min_count, ddof=1),
        fastnorm.rolling_zscore(X, None, min_count=min_count, ddof=1, eps=0.01),
        fastnorm.rolling_zscore(X, None, min_count=min_count, with_std=False),
        expanding.mean(),
        expanding.var(),
    )


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("min_count", [1, 20])
@pytest.mark.parametrize(
    "decay", [{"halflife": 30}, {"span": 100}, {"alpha": 0.02}, {"alpha": 1}, {"span": 1}], ids=str
)
def test_exponential_weights_are_those_of_pandas(decay, min_count, ddof):
    options = decay | {"min_count": min_count, "ddof": ddof}
    ewm = pd.DataFrame(X).ewm(**decay, min_periods=min_count)
    assert_like_pandas(
        fastnorm.ewm_mean_var(X, **options),
        fastnorm.ewm_zscore(X, eps=0.01, **options),
        fastnorm.ewm_zscore(X, with_std=False, **options),
        ewm.mean(),
        ewm.var(bias=not ddof),
    )


def test_an_alpha_of_1_keeps_no_infinity():
    x = np.arange(3000.0)
    x[[5, 247]] = np.inf
    mean, _ = fastnorm.ewm_mean_var(x, alpha=1)
    np.testing.assert_array_equal(mean, np.where(np.isinf(x), np.nan, x))


@pytest.mark.parametrize("window", [3, 600])
def test_a_constant_window_gives_exact_zeros(window):
    x = np.concatenate([[1e17, -3], np.full(2000, 0.1)])
    mean, var = fastnorm.rolling_mean_var(x, window)
    assert (mean[window + 1 :] == 0.1).all()
    assert not var[window + 1 :].any()
    assert not fastnorm.rolling_zscore(x, window)[window + 1 :].any()
    assert not fastnorm.ewm_zscore(x[2:], span=window).any()


@each_zscore
def test_clip_keeps_nan(zscore):
    assert_same_bits(zscore(X, clip=(-0.5, 1)), zscore(X).clip(-0.5, 1))
    assert_same_bits(
        zscore(X, clip=(None, 0), with_std=False), zscore(X, with_std=False).clip(max=0)
    )


@each_zscore
def test_masked_elements_are_missing(zscore):
    masked = np.ma.MaskedArray(np.nan_to_num(X, nan=np.inf), np.isnan(X))
    z = zscore(masked)
    assert np.array_equal(z.mask, masked.mask)
    assert_same_bits(z.data, zscore(X))
    assert_same_bits(zscore(masked, out=masked).data, zscore(X))


def test_the_moments_of_a_masked_array_are_masked_where_they_are_undefined():
    mean, var = fastnorm.rolling_mean_var(np.ma.array([1, 9, 3], mask=[0, 1, 0]), None, ddof=1)
    assert mean.tolist() == [1, 1, 2]
    assert var.tolist() == [None, None, 2]


@each_zscore
def test_result_types(zscore):
    for given, expected in {"e": "e", "f": "f", "d": "d", "B": "d"}.items():
        assert zscore(np.ones(5, given)).dtype == expected
    assert_same_bits(zscore(X, dtype=np.float16), zscore(X).astype(np.float16))
    assert_same_bits(zscore(X, out=np.empty(X.shape, "f")), zscore(X).astype("f"))


def test_the_moments_of_half_types_are_float32():
    mean, var = fastnorm.rolling_mean_var(np.float16([0, 1000]), 2)
    assert (mean.dtype, var.dtype, var[1]) == (np.float32, np.float32, 250_000)
    assert fastnorm.ewm_mean_var([1], span=2, dtype="f")[1].dtype == np.float32


@each_zscore
def test_an_out_may_overlap_x_at_a_distance(zscore):
    memory = np.concatenate([X, X[:3]])
    assert_same_bits(zscore(memory[:-3], out=memory[3:]), zscore(X))


@each_zscore
@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_empty(zscore, shape):
    assert zscore(np.empty(shape)).shape == shape


def test_a_window_may_be_longer_than_any_axis():
    expected = fastnorm.rolling_zscore(X, None)
    assert_same_bits(fastnorm.rolling_zscore(X, 10**30, min_count=1), expected)
    assert np.isnan(fastnorm.rolling_zscore(X, 10**30)).all()
    whole = fastnorm.rolling_zscore(X, 10**30, min_count=1, center=True)
    np.testing.assert_allclose(whole, fastnorm.zscore(X, nan_policy="omit"), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": 0}, ValueError, "window must be at least 1, got 0"),
        ({"window": -3, "min_count": 1}, ValueError, "window must be at least 1"),
        ({"window": 2.5}, TypeError, "window must be an integer"),
        ({"window": "5D"}, TypeError, "window must be an integer"),
        ({"window": 3, "min_count": 4}, ValueError, "min_count must be at most the window of 3"),
        ({"window": 3, "min_count": -1}, ValueError, "min_count must not be negative"),
        ({"window": None, "center": True}, ValueError, "center must be False"),
        ({"window": 3, "axis": 2}, np.exceptions.AxisError, "axis 2"),
        ({"window": 3, "axis": None}, TypeError, "axis must be an integer"),
        ({"window": 3, "ddof": -1}, ValueError, "ddof"),
        ({"window": 3, "eps": np.nan}, ValueError, "eps"),
        ({"window": 3, "clip": (1, 0)}, ValueError, "clip"),
        ({}, ValueError, "exactly one of halflife, span and alpha must be given, got none"),
        ({"span": 3, "alpha": 0.5}, ValueError, "got span and alpha"),
        ({"halflife": 0}, ValueError, "halflife must be positive"),
        ({"halflife": "4 days"}, TypeError, "halflife must be a real number"),
        ({"span": 0.5}, ValueError, "span must be finite and at least 1"),
        ({"alpha": 0}, ValueError, "alpha must be above 0"),
        ({"alpha": np.nan}, ValueError, "alpha must be above 0"),
    ],
)
def test_bad_arguments_write_nothing(options, error, message):
    out = np.zeros_like(X)
    zscore = fastnorm.rolling_zscore if "window" in options else fastnorm.ewm_zscore
    with pytest.raises(error, match=message):
        zscore(X, out=out, **options)
    assert not out.any()


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("window", [4, 5])
def test_the_conventions_of_polars(window, center):
    column = pl.Series(X[:, 0], nan_to_null=True)
    mean, var = fastnorm.rolling_mean_var(X[:, 0], window, min_count=2, center=center, ddof=1)
    options = {"min_samples": 2, "center": center}
    np.testing.assert_allclose(mean, column.rolling_mean(window, **options), atol=1e-10)
    np.testing.assert_allclose(var, column.rolling_var(window, **options), atol=1e-10)
    mean, var = fastnorm.ewm_mean_var(X[:, 0], halflife=window, min_count=2, ddof=1) + 0 * X[:, 0]
    np.testing.assert_allclose(mean, column.ewm_mean(half_life=window, min_samples=2), atol=1e-10)
    np.testing.assert_allclose(var, column.ewm_var(half_life=window, min_samples=2), atol=1e-10)
