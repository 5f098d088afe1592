"""Arguments whose labels, dimension names or units disagree are refused, not paired by position."""

import pickle

import astropy.units as u
import dask.array as da
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from operations import NAMES, assert_same_bits, forward
from PIL import Image
from samples import noise

import fastnorm
from fastnorm import sklearn as transformers

X = noise((3, 3), float)
ORDER = [2, 0, 1]
PINT = pint.UnitRegistry()


@pytest.mark.parametrize(
    "index", [["a", "b", "c"], pd.RangeIndex(3), [5, 7, 9], pd.date_range("2020", periods=3)]
)
def test_rows_in_another_order(index):
    s, frame = pd.Series(X[0], index), pd.DataFrame(X, index, list("pqr"))
    for call in (
        lambda order: fastnorm.mean(s, where=(s > 0).iloc[order]),
        lambda order: fastnorm.mean(s.iloc[order], where=s > 0),
        lambda order: fastnorm.mean_var(s, weights=abs(s).iloc[order]),
        lambda order: fastnorm.mean_var(frame, 0, weights=abs(s).iloc[order]),
        lambda order: fastnorm.Moments().update(frame, weights=abs(s).iloc[order]),
        lambda order: fastnorm.zscore(frame, where=(frame > -9).iloc[order]),
        lambda order: fastnorm.zscore([s, s.iloc[order]]),
        lambda order: fastnorm.zscore([s, s], 1, where=(s > -9).iloc[order]),
        lambda order: fastnorm.standardize(frame, frame.iloc[order], 1),
        lambda order: fastnorm.unstandardize(X[0], s, abs(s).iloc[order]),
        lambda order: fastnorm.add_rms_norm(frame, frame.iloc[order]),
        lambda order: fastnorm.layer_norm(frame, s.iloc[order], axis=0),
        lambda order: fastnorm.layer_norm_backward(frame.iloc[order], frame),
        lambda order: fastnorm.rms_norm_int8(frame.T, s.iloc[order]),
        lambda order: fastnorm.weight_norm(frame, s.iloc[order]),
        lambda order: fastnorm.fold_batch_norm(frame, None, s.iloc[order], np.ones(3)),
        lambda order: fastnorm.batch_norm(frame.T, s.iloc[order], np.ones(3)),
        lambda order: fastnorm.nn.LayerNorm(3)(frame, where=(frame > -9).iloc[order]),
        lambda order: fastnorm.Moments(1).update(frame).update(frame.iloc[order]),
    ):
        call([0, 1, 2])
        with pytest.raises(ValueError, match="in the expected order"):
            call(ORDER)


def test_rows_that_are_shifted():
    s = pd.Series(np.arange(5.0), pd.date_range("2020", periods=5))
    with pytest.raises(ValueError, match="rows in the expected order"):
        fastnorm.mean(s[1:], where=s[:-1] > 1)


def test_a_default_index_says_nothing_about_other_labels():
    for index in (list("abc"), [0, 2, 5]):
        s = pd.Series([1.0, 2, 6], index)
        assert fastnorm.mean(s, where=pd.Series([True, False, True])) == 3.5


def test_a_series_of_rows_does_not_broadcast_along_columns():
    frame = pd.DataFrame(X, columns=list("pqr"))
    with pytest.raises(ValueError, match="where has the labels of axis 0 of a"):
        fastnorm.mean(frame, 0, where=frame["p"] > -9)
    assert_array_equal(fastnorm.standardize(frame, pd.Series(X[0]), 1), X - X[0])
    frame.index = list("abc")
    with pytest.raises(ValueError, match="mean has the labels of axis 0 of x"):
        fastnorm.standardize(frame, frame.mean(axis=1), 1)


def test_dimension_names():
    a = xr.DataArray(X, dims=("t", "x"))
    moments = pickle.loads(pickle.dumps(fastnorm.Moments().update(a)))
    assert_allclose(fastnorm.standardize(a, a.mean("t"), a.std("t")), fastnorm.zscore(X))
    assert_array_equal(fastnorm.zscore(a, moments=moments), fastnorm.zscore(X, moments=moments))
    assert_allclose(
        fastnorm.mean_var(a, 0, weights=a[:, 0] ** 2)[0], a.weighted(a[:, 0] ** 2).mean("t")
    )
    unnamed = xr.DataArray(X)
    fastnorm.standardize(a, xr.DataArray(X[0]), 1)
    for call in (
        lambda: fastnorm.standardize(a, a.mean("x"), a.std("x")),
        lambda: fastnorm.standardize(unnamed, unnamed.mean("dim_1"), 1),
        lambda: fastnorm.mean(a, where=a.T > 0),
        lambda: fastnorm.mean(a.variable, where=a.T.variable > 0),
        lambda: fastnorm.zscore(a, weights=a[0] ** 2),
        lambda: fastnorm.zscore([a, a.T]),
        lambda: fastnorm.add_layer_norm(a, a.T),
        lambda: fastnorm.rms_norm(a, a[:, 0]),
        lambda: fastnorm.zscore(a.T, moments=moments),
        lambda: moments.update(a.T),
    ):
        with pytest.raises(ValueError, match="has the dimension"):
            call()


def test_parameters_follow_their_own_axes():
    a = xr.DataArray(noise((3, 3, 3)), dims=("n", "c", "t"))
    logits = xr.DataArray(np.zeros(3), dims="source")
    fastnorm.instance_norm(a, weight=a[0, :, 0], bias=a[..., 0])
    fastnorm.switchable_norm(a, logits, logits, weight=a[0, :, 0], training=True)
    fastnorm.normalize_images(a, a[:, 0, 0], 1, layout="NCHW")
    for call in (
        lambda: fastnorm.instance_norm(a, weight=a[0, 0]),
        lambda: fastnorm.group_norm(a, 1, bias=a[0]),
        lambda: fastnorm.normalize_images(a, a[:, 0, 0], 1),
        lambda: fastnorm.normalize_images([a, a.T], 0, 1),
    ):
        with pytest.raises(ValueError, match="has the dimension"):
            call()


def test_coordinates():
    a = xr.DataArray(noise((4, 3, 2)), {"lat": [-30, 0, 30]}, ("t", "lat", "lon"))
    flipped = a.sortby("lat", ascending=False)
    with pytest.raises(ValueError, match="in the expected order"):
        fastnorm.standardize(a, flipped.mean("t"), 1)
    with pytest.raises(ValueError, match="in the expected order"):
        fastnorm.zscore(flipped, moments=fastnorm.Moments().update(a))


IN_UNIT = {
    "astropy": lambda values, unit: values * u.Unit(unit),
    "pint": PINT.Quantity,
    "xarray": lambda values, unit: xr.DataArray(PINT.Quantity(values, unit)),
    "attribute": lambda values, unit: xr.DataArray(values, attrs={"units": unit}),
}


@pytest.mark.parametrize("make", IN_UNIT.values(), ids=IN_UNIT)
def test_units(make):
    x, row = make(noise((4, 3), float), "km"), np.ones(3)
    moments = pickle.loads(pickle.dumps(fastnorm.Moments().update(x)))
    for call in (
        lambda unit: fastnorm.standardize(x, make(row, unit), 1),
        lambda unit: fastnorm.standardize(x, 0, make(row, unit)),
        lambda unit: fastnorm.unstandardize(row, make(row, "km"), make(row, unit)),
        lambda unit: fastnorm.zscore([make(row, "km"), make(row, unit)]),
        lambda unit: fastnorm.standardize([make(row, "km")] * 2, make(row, unit), 1),
        lambda unit: fastnorm.add_rms_norm(x, make(np.ones((4, 3)), unit)),
        lambda unit: fastnorm.layer_norm(x, make(row, "km"), make(row, unit)),
        lambda unit: fastnorm.batch_norm(x, make(row, unit), row),
        lambda unit: fastnorm.normalize_images([make(X, "km"), make(X, unit)], 0, 1),
        lambda unit: fastnorm.minmax_scale(make(row, unit), moments=moments),
        lambda unit: moments.update(make(X, unit)),
        lambda unit: moments.merge(fastnorm.Moments().update(make(X, unit))),
    ):
        call("km")
        with pytest.raises(ValueError, match="unit"):
            call("m")
    assert_same_bits(fastnorm.zscore(x), fastnorm.zscore(noise((4, 3), float)))


def test_units_of_other_dimensions():
    x = X * u.km
    fastnorm.batch_norm(x, x.mean(0), x.var(0))
    celsius = PINT.Quantity(X, "degC")
    fastnorm.standardize(celsius, celsius[0], abs(celsius[1] - celsius[0]))
    with pytest.raises(ValueError, match="running_var must be in the unit of x"):
        fastnorm.batch_norm(x, x.mean(0), x.var(0).to(u.m**2))
    with pytest.raises(ValueError, match="z must be scaled data"):
        fastnorm.unstandardize(X * u.percent, 0, 1)
    with pytest.raises(ValueError, match="out must be a plain array, got one in km"):
        fastnorm.zscore(x, out=x)
    assert_array_equal(x.value, X)


@pytest.mark.parametrize("name", NAMES)
def test_a_palette_and_a_lazy_array_are_refused(name):
    image = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6)).convert("P")
    lazy = xr.DataArray(da.ones((4, 6)))
    for given, message in ((image, r"convert\('RGB'\)"), (lazy, "fastnorm.dask")):
        for call in (fastnorm.mean, lambda x: fastnorm.normalize_images(x, 0, 1)):
            for value in (given, [given, given]):
                with pytest.raises(TypeError, match=message):
                    call(value)
        with pytest.raises(TypeError, match=message):
            forward(name, Shaped(given, (2, 4, 6)))


class Shaped(list):
    """Two of an item, with a shape that takes no conversion to find."""

    def __init__(self, item, shape):
        super().__init__([item, item])
        self.shape = shape


def test_a_masked_where_or_weight_leaves_its_element_out():
    x, mask = np.array([1.0, 3, 100]), [False, False, True]
    where = np.ma.array([True] * 3, mask=mask)
    assert fastnorm.mean(x, where=where) == 2
    assert fastnorm.mean_var(x, weights=np.ma.array([1, 1, -9999], mask=mask)) == (2, 1)
    assert fastnorm.layer_norm(x, eps=0, where=where).tolist() == [-1, 1, 0]
    assert fastnorm.Moments().update(x, where=where).count == 2
    assert fastnorm.mean(np.ma.array(x, mask=[1, 1, 0]), where=where) is np.ma.masked
    layer = fastnorm.nn.BatchNorm(1, momentum=None)
    layer(x[:, None], where=where[:, None])
    assert layer.state_dict()["running_mean"] == 2


@pytest.mark.parametrize("function", [fastnorm.standardize, fastnorm.unstandardize])
def test_masks_of_known_statistics(function):
    x = np.ma.array(X, mask=np.eye(3), fill_value=-1)
    mean, std = np.ma.array([1.0, 2, 3], mask=[0, 1, 0]), np.ma.array([2.0, 3, 4], mask=[0, 0, 1])
    for arguments in ((x, 1, 2), (X, mean, 2), (X, 1, std), (x, mean, std)):
        y, (a, m, s) = function(*arguments), arguments
        expected = (a - m) / s if function is fastnorm.standardize else a * s + m
        assert_array_equal(y.mask, expected.mask)
        assert_allclose(y.filled(7), expected.filled(7), 1e-15)
    assert_array_equal(x.mask, np.eye(3))
    assert function(x, mean, std, out=x) is x
    assert_array_equal(x.mask, y.mask)
    assert x.fill_value == -1


VECTORS, GAPS = [[1.0, 2], [3.0, 4]], [True, None, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fastnorm.zscore(pl.LazyFrame({"a": [1]})), r"LazyFrame.*collect\(\)"),
        (lambda: fastnorm.lp_normalize(pd.Series(VECTORS)), "Series.*np.stack"),
        (lambda: fastnorm.lp_normalize(pl.Series(VECTORS)), "Series.*np.stack"),
        (lambda: fastnorm.lp_normalize(pa.array(VECTORS)), "ListArray.*np.stack"),
        (lambda: fastnorm.lp_normalize(pd.DataFrame({"v": VECTORS})), "DataFrame.*'v'.*np.stack"),
        (lambda: fastnorm.lp_normalize(pl.DataFrame({"v": VECTORS})), "DataFrame.*'v'.*np.stack"),
        (lambda: fastnorm.lp_normalize(pa.table({"v": VECTORS})), "Table.*'v'.*np.stack"),
        (lambda: fastnorm.lp_normalize(scipy.sparse.csr_matrix(X)), "csr_matrix.*Normalizer"),
        (lambda: fastnorm.mean(X[0], where=pd.Series(GAPS, dtype="boolean")), "Series.*fillna"),
        (lambda: fastnorm.mean(X[0], where=pl.Series(GAPS)), "Series.*fill_null"),
        (lambda: fastnorm.mean(X[0], where=pa.array(GAPS)), "BooleanArray.*fill_null"),
    ],
)
def test_an_error_names_the_type_and_the_way_out(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_a_series_of_128_bits():
    assert fastnorm.nanmean(pl.Series([1, None, 4], dtype=pl.Int128)) == 2.5
    assert fastnorm.mean(pl.Series([1, 4], dtype=pl.Int128)) == 2.5


@pytest.mark.filterwarnings("ignore:n_quantiles")
@pytest.mark.parametrize("name", [name for name in transformers.__all__ if name[0].isupper()])
def test_transformers(name):
    def fitted(x):
        return pickle.loads(pickle.dumps(getattr(transformers, name)().fit(x)))

    for given, message in (
        (list(np.ma.array(X, mask=np.eye(3))), "masked"),
        (Image.new("P", (3, 3)), "palette"),
        (xr.DataArray(da.ones((3, 3))), "dask"),
        (pl.LazyFrame(X), "collect"),
    ):
        for call in (fitted, fitted(X).transform):
            with pytest.raises(TypeError, match=message):
                call(given)
    a, frame = xr.DataArray(X, dims=("sample", "feature")), pd.DataFrame(X)
    for first, second, message in (
        (X * u.km, X * u.m, "unit"),
        (PINT.Quantity(X, "km"), PINT.Quantity(X, "m"), "unit"),
        (a, a.T, "dimension"),
        (frame, frame[ORDER], "columns in the expected order"),
    ):
        scaler = fitted(first)
        assert_array_equal(scaler.transform(first), fitted(X).transform(X))
        for method in {"transform", "partial_fit"} & set(dir(scaler)):
            with pytest.raises(ValueError, match=message):
                getattr(scaler, method)(second)
        scaler.fit(second).transform(second)


def test_the_rows_of_sample_weights_and_the_columns_of_an_inverse():
    frame = pd.DataFrame(X, columns=list("pqr"))
    scaler = transformers.StandardScaler().fit(frame, sample_weight=frame["p"] ** 2)
    assert_allclose(scaler.mean_, np.average(X, 0, X[:, 0] ** 2))
    with pytest.raises(ValueError, match="sample_weight must have its rows in the expected order"):
        scaler.fit(frame, sample_weight=(frame["p"] ** 2).iloc[ORDER])
    with pytest.raises(TypeError, match="masked"):
        scaler.fit(frame, sample_weight=np.ma.array([1, 1, 9], mask=[0, 0, 1]))
    scaler.inverse_transform(frame.add_prefix("scaled_"))
    with pytest.raises(ValueError, match="columns in the expected order"):
        scaler.inverse_transform(frame[list("rpq")])


def test_a_scale_of_zero_that_was_set_by_hand():
    scaler = transformers.StandardScaler(with_mean=False).fit(X)
    scaler.scale_ = np.zeros(3)
    assert_array_equal(scaler.transform(X), X)
    assert_array_equal(scaler.transform(scipy.sparse.csr_array(X)).toarray(), X)
    scaler = transformers.MinMaxScaler().fit(X)
    scaler.scale_ = np.zeros(3)
    assert_array_equal(scaler.transform(X), [scaler.min_] * 3)


def test_real_labels_take_over_from_a_default_index():
    frame = pd.DataFrame(X, columns=list("pqr"))
    for call in (
        lambda: fastnorm.standardize(pd.DataFrame(X), frame.mean(), frame.std()[::-1]),
        lambda: fastnorm.Moments().update(pd.DataFrame(X)).update(frame).update(frame[list("rqp")]),
        lambda: fastnorm.zscore([pd.Series(X[0]), frame.iloc[0], frame.iloc[0][::-1]]),
    ):
        with pytest.raises(ValueError, match="in the expected order"):
            call()


def test_equal_labels_of_other_types():
    times = pd.date_range("2020", periods=3, tz="UTC")
    for index, same in ((pd.RangeIndex(3), [0.0, 1, 2]), (times, times.tz_convert("Etc/GMT-1"))):
        s, keep = pd.Series([1.0, 2, 6], index), pd.Series([True, True, False], same)
        assert fastnorm.mean(s, where=keep) == 1.5
        fastnorm.Moments().update([s]).update([keep])
        with pytest.raises(ValueError, match="in the expected order"):
            fastnorm.mean(s, where=keep.iloc[::-1])


def test_a_list_of_windows():
    s = pd.Series(noise(8, float), pd.date_range("2020", periods=8))
    windows = list(s.rolling(4))[3:]
    assert_array_equal(fastnorm.zscore(windows, 1), fastnorm.zscore(np.array(windows), 1))
    with pytest.raises(ValueError, match="in the expected order"):
        fastnorm.zscore([pd.Series(X[0], list("abc")), pd.Series(X[1], list("bcd"))])


def test_one_unit_in_other_words():
    magnitudes, short = X * u.ABmag, pint.UnitRegistry()
    fastnorm.standardize(magnitudes, magnitudes.mean(0), magnitudes.std(0))
    fastnorm.standardize(X * u.Hz, 1 / u.s, 1)
    in_attribute = IN_UNIT["attribute"]
    fastnorm.standardize(in_attribute(X, "degC"), 0, in_attribute(X, "K"))
    with pytest.raises(ValueError, match="unit"):
        fastnorm.standardize(in_attribute(X, "degC"), in_attribute(X, "K"), 1)
    moments = fastnorm.Moments().update(short.Quantity(X, "km"))
    short.formatter.default_format = "~P"
    moments.update(short.Quantity(X, "km"))


def test_attributes_that_were_set_by_hand():
    frame = pd.DataFrame(X, columns=list("pqr"))
    for x, right, wrong in (
        (frame, frame.mean(), frame.mean()[::-1]),
        (X * u.km, X[0] * u.km, X[0] * u.m),
    ):
        scaler = transformers.StandardScaler().fit(x)
        scaler.mean_ = right
        scaler.transform(x)
        scaler.mean_ = wrong
        for method in (scaler.transform, scaler.partial_fit):
            with pytest.raises(ValueError, match="mean_ must"):
                method(x)


def test_a_masked_scalar():
    assert fastnorm.standardize(np.ma.masked, 1, 2).mask
