"""Tests of fastnorm.frames, on pandas and polars."""

import gc
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import noise
from wrapped import ELEMENTWISE, SCALINGS, STATISTICS, WINDOWS, each_of, pairs, takes

import fastnorm
from fastnorm import _core, frames
from fastnorm.frames import _polars

X = np.asfortranarray(noise((7, 3), np.float64) + 5)
NAMES = ["c", "a", "b"]
DAYS = pd.date_range("2020-01-01", periods=7, name="day")


def apart(x, names):
    return {name: column.copy() for name, column in zip(names, x.T, strict=True)}


# The columns form one array, or each lies in its own.
FRAMES = {
    "pandas": lambda x, names: pd.DataFrame(x, columns=names, copy=False),
    "pandas_apart": lambda x, names: pd.DataFrame(apart(x, names), copy=False),
    "polars": lambda x, names: pl.DataFrame(x, names, orient="row"),
    "polars_apart": lambda x, names: pl.DataFrame(apart(x, names)),
}
each_frame = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
PANDAS = pd.DataFrame(X, DAYS, pd.Index(NAMES, name="asset"))
POLARS = FRAMES["polars"](X, NAMES)


@pytest.fixture(autouse=True, params=["short", "tall"])
def height(request, monkeypatch):
    """Each test also runs as if its frames were tall enough to be taken column by column."""
    if request.param == "tall":
        monkeypatch.setattr(frames._calls, "_FEWEST_ROWS_FOR_A_CALL", 1)


@each_frame
@each_of(SCALINGS | ELEMENTWISE | WINDOWS)
def test_a_frame_comes_back(make, name):
    frame = make(X, NAMES)
    for axis, number in (("index", 0), ("columns", 1), (-1, 1)):
        options = ({"axis": axis}, {"axis": number}) if takes(name, "axis") else ({}, {})
        for got, expected in pairs(frames, name, frame, options[0], X, options[1]):
            assert type(got) is type(frame)
            assert list(got.columns) == NAMES
            assert_allclose(got.to_numpy(), expected, 1e-14, 1e-14)
    assert_array_equal(frame.to_numpy(), X)


@each_frame
@each_of(STATISTICS)
@pytest.mark.parametrize("axis", [0, 1, None])
def test_statistics(make, name, axis):
    for got, expected in pairs(frames, name, make(X, NAMES), {"axis": axis}, X):
        if isinstance(got, pl.DataFrame) and axis == 1:
            expected = expected.T
        assert_allclose(np.asarray(got).reshape(expected.shape), expected, 1e-14)


@each_of(STATISTICS | SCALINGS | ELEMENTWISE | WINDOWS)
@pytest.mark.parametrize("series", [PANDAS["a"], POLARS["a"]], ids=["pandas", "polars"])
def test_series(name, series):
    for got, expected in pairs(frames, name, series, {}, X[:, 1]):
        assert_array_equal(got, expected)
        assert not expected.ndim or (type(got), got.name) == (type(series), "a")


def test_the_labels_are_those_of_pandas():
    frame = PANDAS.copy()
    frame.attrs["source"] = "exchange"
    same = pd.testing.assert_frame_equal
    z = frame.pipe(frames.zscore, ddof=1)
    same(z, (frame - frame.mean()) / frame.std())
    same(frames.rolling_mean_var(frame, 3)[0], frame.rolling(3).mean())
    for axis in ("index", "columns"):
        pd.testing.assert_series_equal(frames.median(frame, axis), frame.median(axis=axis))
        same(frames.quantile(frame, [0.1, 0.5], axis), frame.quantile([0.1, 0.5], axis))
    pd.testing.assert_series_equal(frames.quantile(frame.a, [0.2]), frame.a.quantile([0.2]))
    assert z.attrs == frames.mean(frame, 0).attrs == frames.zscore(frame.a).attrs == frame.attrs
    twice = pd.DataFrame(X, columns=pd.MultiIndex.from_tuples([(1, 2), (1, 2), (3, 4)]))
    for each in (twice, twice.astype("Float64")):
        assert frames.zscore(each).columns.equals(twice.columns)


def test_the_statistics_of_polars_have_its_shapes():
    assert frames.mean(POLARS, 0).schema == POLARS.mean().schema
    assert frames.quantile(POLARS, [0.1, 0.5], 0).shape == (2, 3)
    assert [each.name for each in frames.mean_var(POLARS, 1)] == ["mean", "var"]
    assert frames.percentile(POLARS, [10, 50], 1).columns == ["10", "50"]


GAPS = {"a": [1.0, None, 3.0, 5.0], "b": [2, 4, 6, None]}


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(GAPS),
        pl.concat([pl.DataFrame(GAPS)[:1], pl.DataFrame(GAPS)[1:]], rechunk=False),
        pd.DataFrame(GAPS).astype({"a": "Float64", "b": "Int32"}),
        pd.DataFrame(GAPS).astype("double[pyarrow]"),
    ],
    ids=["polars", "chunked", "nullable", "arrow"],
)
def test_a_null_comes_back_as_a_null(frame):
    def nulls(x):
        return [[value is None or value is pd.NA for value in x[name]] for name in "ab"]

    z = frames.zscore(frame, ddof=1, nan_policy="omit")
    assert nulls(z) == nulls(frame)
    assert list(z["b"][:3]) == [-1, 0, 1]
    assert nulls(frames.minmax_scale(frame, nan_policy="omit", dtype=np.uint8)) == nulls(frame)
    assert nulls({name: frames.ewm_zscore(frame[name], span=3) for name in "ab"}) == nulls(frame)
    mean, _ = frames.rolling_mean_var(frame, 2, min_count=1)
    assert list(mean["a"]) == [1, 1, 3, 4]


def test_nan_in_polars_stays_nan():
    z = frames.zscore(pl.Series([1, np.nan, None, 3], dtype=pl.Float32), nan_policy="omit")
    assert (z.dtype, z.name) == (pl.Float32, "")
    assert (z.is_nan().to_list(), z[0]) == ([False, True, None, False], -1)


def test_pandas_operands_are_aligned():
    keep, weights = PANDAS > 4.6, pd.Series(np.arange(7.0), DAYS)
    expected = fastnorm.zscore(X, where=keep.to_numpy(), weights=np.arange(7.0))
    assert_array_equal(
        frames.zscore(PANDAS, where=keep.iloc[::-1, ::-1], weights=weights[::-1]), expected
    )
    # A label that an operand lacks is left out.
    for options in ({"where": (weights >= 0)[4:0:-1]}, {"weights": weights[1:5] * 0 + 2}):
        assert_allclose(frames.mean_var(PANDAS, 0, **options)[0], X[1:5].mean(0))
    by_asset = pd.Series({"a": 1, "b": 3})
    assert_allclose(frames.mean_var(PANDAS, 1, weights=by_asset)[0], X @ [0, 0.25, 0.75])
    mean, std = PANDAS.mean().sort_index()[:2], PANDAS.std().sort_index()
    z = frames.standardize(PANDAS, mean, std)
    pd.testing.assert_frame_equal(z, ((PANDAS - mean) / std)[NAMES])
    assert_allclose(frames.unstandardize(z, mean, std).a, PANDAS.a)


def test_square_frames_do_not_confuse_the_axes():
    square = PANDAS[:3]
    weights = pd.Series([1, 1, 8], square.index)
    for axis in (0, None, (1, 0)):
        expected = np.average(X[:3], 0, [1, 1, 8])
        expected = expected if axis == 0 else expected.mean()
        assert_allclose(frames.mean_var(square, axis, weights=weights)[0], expected)


@pytest.mark.parametrize("make", [FRAMES["polars"], FRAMES["polars_apart"]])
def test_polars_operands_are_aligned(make):
    frame = make(X, NAMES)
    mean, std = frame.mean()["b", "c", "a"], frame.std()["a", "b", "c"]
    assert_allclose(frames.standardize(frame, mean, std), fastnorm.zscore(X, ddof=1), 1e-12)
    keep = frame["a"] > 5
    assert_allclose(frames.mean(frame, 0, where=keep), frame.filter(keep).mean())
    weighted, _ = frames.mean_var(frame, 1, weights=pl.Series([1, 0, 3]))
    assert_allclose(weighted, X @ [0.25, 0, 0.75])


@each_frame
def test_plain_operands_and_fitted_moments(make):
    frame, moments = make(X, NAMES), fastnorm.Moments().update(PANDAS + 1)
    assert_array_equal(frames.zscore(frame, moments=moments), fastnorm.zscore(X, moments=moments))
    assert_array_equal(frames.standardize(frame, X[0], 2), fastnorm.standardize(X, X[0], 2))
    with pytest.raises(ValueError, match="expected order"):
        frames.zscore(make(X, NAMES[::-1]), moments=moments)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: frames.zscore(X), TypeError, "DataFrame or Series, got ndarray"),
        (lambda: frames.zscore(POLARS.lazy()), TypeError, "collect"),
        (lambda: frames.zscore(PANDAS.assign(city="Oslo")), TypeError, "'city'"),
        (lambda: frames.zscore(pl.DataFrame({"city": ["Oslo"]})), TypeError, "'city'"),
        (lambda: frames.zscore(POLARS.to_struct()), TypeError, "one number in each row"),
        (lambda: frames.zscore(PANDAS, "rows"), ValueError, '"index" or "columns"'),
        (lambda: frames.zscore(PANDAS.a, "columns"), ValueError, "for a Series"),
        (lambda: frames.rolling_zscore(PANDAS, 2, None), TypeError, "axis"),
        (lambda: frames.quantile(PANDAS, [[0.5]]), ValueError, "q must"),
        (lambda: frames.standardize(PANDAS, PANDAS.a, 1), ValueError, "share labels.*columns"),
        (lambda: frames.mean(PANDAS, where=(PANDAS > 0).iloc[[0, 0]]), ValueError, "unique"),
        (lambda: frames.mean(POLARS, where=POLARS["a", "b"] > 0), ValueError, "lacks 'c'"),
        (lambda: frames.mean(POLARS, where=pl.Series([None, True])), TypeError, "fill_null"),
        (lambda: frames.standardize(POLARS, PANDAS.mean()[::-1], 1), ValueError, "order"),
        (lambda: frames.zscore(POLARS, dtype="bfloat16"), TypeError, "polars has"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@each_frame
@pytest.mark.parametrize("shape", [(0, 3), (0, 0), (1, 1)])
def test_small_frames(make, shape):
    assert frames.zscore(make(np.ones(shape), NAMES[: shape[1]])).shape == shape


@each_frame
def test_a_frame_of_one_float_type_is_not_copied(make, monkeypatch):
    """Whether its columns lie apart or not, the kernels read and write the frames' own memory."""
    frame = make(np.asfortranarray(noise((70_000, 3))), NAMES)
    calls, zscore = [], _core.zscore

    def spy(x, *arguments):
        calls.append((x, zscore(x, *arguments)))
        return calls[-1][1]

    monkeypatch.setattr(_core, "zscore", spy)
    z = frames.zscore(frame)
    assert z.to_numpy().dtype == np.float32
    for name in NAMES:
        assert any(np.shares_memory(frame[name].to_numpy(), x) for x, _ in calls)
    assert np.shares_memory(z["b"].to_numpy(), calls[-1][1])


def test_polars_keeps_a_result_alive_for_as_long_as_any_column():
    values = X.copy("F")
    watch = weakref.ref(values)
    _core.ArrowColumns(values, NAMES, {}).__arrow_c_array__()  # which nothing takes
    column = _polars.like(POLARS, values, False)["b"]
    del values
    gc.collect()
    assert_array_equal(column, X[:, 2])
    assert watch() is not None
    del column
    assert watch() is None


def test_the_levels_of_a_multiindex_are_joined_by_name():
    panel = pd.Series([1.0, 2, 4, 9], pd.MultiIndex.from_product([[0, 1]] * 2, names=["day", "id"]))
    assert not frames.standardize(panel, panel.swaplevel(), 1).any()
    means = panel.groupby("id").mean()
    pd.testing.assert_series_equal(frames.standardize(panel, means, 1), panel - means)
    with pytest.raises(ValueError, match="share labels"):
        frames.standardize(panel, means.rename_axis("other"), 1)


@pytest.mark.parametrize("dtype", ["Float64", "double[pyarrow]"])
def test_pandas_sees_too_few_values_as_missing(dtype):
    z = frames.rolling_zscore(pd.Series([1, 2, 4], dtype=dtype), 2)
    assert z.fillna(7).tolist() == [7, 1, 1]


def test_renaming_a_result_leaves_the_data_as_it_was():
    frames.mean(PANDAS, 0).index.name = frames.zscore(PANDAS).index.name = "other"
    assert (PANDAS.index.name, PANDAS.columns.name) == ("day", "asset")
