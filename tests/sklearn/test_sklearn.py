"""Tests of the transformers in fastnorm.sklearn."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import noise, read_only
from scipy import sparse
from sklearn import config_context, preprocessing
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fastnorm
from fastnorm.sklearn import (
    ArctanScaler,
    LogisticScaler,
    LogScaler,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
    _transformer,
)

FUNCTIONS = {
    StandardScaler: lambda x: fastnorm.zscore(x, nan_policy="omit"),
    MinMaxScaler: lambda x: fastnorm.minmax_scale(x, nan_policy="omit"),
    LogScaler: lambda x: fastnorm.log_scale(x, nan_policy="omit"),
    LogisticScaler: lambda x: fastnorm.logistic_scale(x, nan_policy="omit"),
    ArctanScaler: fastnorm.arctan_scale,
    MaxAbsScaler: lambda x: np.divide(x, np.nanmax(np.abs(x), 0)),
}
every_transformer = pytest.mark.parametrize("kind", [*FUNCTIONS, RobustScaler, Normalizer])
every_scaler = pytest.mark.parametrize("kind", FUNCTIONS)
X = noise((40, 3), np.float64) * 3 + 1
X[::7, 1] = np.nan


def assert_close(got, expected):
    assert_allclose(got, expected, rtol=1e-11, atol=1e-11)


@every_transformer
def test_estimator_checks(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@every_scaler
def test_chunks_missing_values_and_inverse(kind):
    scaler = kind().partial_fit(X[:9])
    scaler = pickle.loads(pickle.dumps(scaler)).partial_fit(X[9:])
    assert_close(scaler.transform(X), FUNCTIONS[kind](X))
    assert_close(scaler.inverse_transform(scaler.transform(X)), X)
    assert_close(scaler.fit_transform(X[:9]), FUNCTIONS[kind](X[:9]))


@every_scaler
def test_frames_in_a_pipeline(kind):
    frame = pd.DataFrame({"a": pd.array([1, None, 4], "Int64"), "b": [0.5, 2, 1]}, list("xyz"))
    pipeline = make_pipeline(kind()).set_output(transform="pandas").fit(frame)
    result = pickle.loads(pickle.dumps(pipeline)).transform(frame)
    assert (list(result.columns), list(result.index)) == (["a", "b"], ["x", "y", "z"])
    assert_close(result, FUNCTIONS[kind]([[1, 0.5], [np.nan, 2], [4, 1]]))
    with pytest.raises(ValueError, match="feature names"):
        pipeline.transform(frame[["b", "a"]])


@every_scaler
@pytest.mark.parametrize("fitted", [False, True])
def test_failed_fit_changes_nothing(kind, fitted):
    scaler = kind().fit(X) if fitted else kind()
    before = pickle.dumps(scaler)
    for method in (scaler.fit, scaler.partial_fit):
        for infinity in (np.inf, -np.inf):
            with pytest.raises(ValueError, match="infinity"):
                method([[1, 2, 3], [np.nan, infinity, 0]])
        with pytest.raises(TypeError, match="masked"):
            method(np.ma.masked_equal(np.eye(3), 0))
        with pytest.raises((TypeError, ValueError), match=r"dense|infinity"):
            method(sparse.csr_matrix(np.diag([1, 2, np.inf])))
    assert pickle.dumps(scaler) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MinMaxScaler((1, 1)).fit(X), "feature_range"),
        (lambda: RobustScaler(quantile_range=(75, 25)).fit(X), "quantile_range"),
        (lambda: RobustScaler().fit(X * np.inf), "infinity"),
        (lambda: RobustScaler(quantile_range=(0, 95), unit_variance=True).fit(X), "above 0"),
        (lambda: RobustScaler(quantile_range=(5, 100), unit_variance=True).fit(X), "below 100"),
        (lambda: RobustScaler(quantile_range=(50, 50), unit_variance=True).fit(X), "different"),
        (lambda: RobustScaler().fit([[-1e308], [1e308]] * 2), "feature 0 .* too large"),
        (lambda: MinMaxScaler().fit([[0, -1e308], [1, 1e308]]), "feature 1 .* too large"),
        (lambda: Normalizer("l3").fit(X), "norm must be"),
        (lambda: Normalizer().transform(X), "NaN"),
        (lambda: ArctanScaler(0).fit(X), "scale"),
        (lambda: StandardScaler(with_std="no").fit(X), "with_std"),
        (lambda: StandardScaler().fit(X, sample_weight=-np.ones(40)), "sample_weight"),
        (lambda: StandardScaler().fit(X, sample_weight=[1]), "sample_weight"),
        (lambda: StandardScaler().fit(X).transform(X * np.inf), "infinity"),
        (lambda: ArctanScaler().fit(X).inverse_transform(X[:, :2]), "3 features"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("kind", [StandardScaler, MinMaxScaler])
def test_in_place(kind):
    x, scaler = X.copy(), kind(copy=False).fit(X)
    assert scaler.transform(x) is x
    assert_array_equal(scaler.transform(read_only(X)), x)
    assert scaler.transform(np.ones((1, 3), int)).dtype == np.float64


@pytest.mark.parametrize("x", [np.float32([0, 5e-7, 1e-6]), np.float32(1e7 + np.arange(4))])
def test_small_and_offset_ranges(x):
    y = MinMaxScaler().fit_transform(x[:, None])[:, 0]
    assert_array_equal(y, np.linspace(0, 1, len(x), dtype=np.float32))


def test_huge_values():
    x = np.tile(np.float32([3e38, -3e38]), 64)[:, None]
    assert_array_equal(StandardScaler().fit_transform(x), np.sign(x))
    assert_array_equal(MinMaxScaler((-1, 1)).fit_transform(x), np.sign(x))


def test_hard_statistics():
    scaler = StandardScaler().partial_fit([[1], [3]]).partial_fit([[np.nan]])
    assert (scaler.mean_, scaler.var_, scaler.n_samples_seen_) == (2, 1, 2)
    assert StandardScaler().fit(np.float16([[-300], [300]])).scale_ == 300
    scaler = StandardScaler().fit(np.full((2**20, 2), 100.1, np.float32))
    assert_array_equal([scaler.mean_, scaler.var_], [[np.float32(100.1)] * 2, [0, 0]])
    assert_close(StandardScaler().fit_transform([[1], [1 + 11 * 2.0**-52]]), [[-1], [1]])


def test_weights_leave_a_constant_feature_constant():
    x, weights = np.full((99, 1), 0.1), abs(noise(99, np.float64))
    x[0], weights[0] = 1e6, 0
    scaler = StandardScaler().fit(x, sample_weight=weights)
    assert (scaler.mean_, scaler.var_, scaler.scale_) == (0.1, 0, 1)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [(StandardScaler, 2), (MinMaxScaler, 2), (LogScaler, np.log(3)), (LogisticScaler, 0.88079708)],
)
def test_constant_feature_on_new_data(kind, expected):
    assert kind().fit([[0], [0]]).transform([[2]]).item() == pytest.approx(expected)


@pytest.mark.parametrize("fitted", [False, True])
def test_transform_follows_the_attributes(fitted):
    standard, minmax = (k().fit(X) if fitted else k() for k in (StandardScaler, MinMaxScaler))
    a, b = np.array([1.0, -2, 3]), np.array([4.0, -5, 1e-200])
    standard.mean_, standard.scale_, minmax.min_, minmax.scale_ = a, b, a, b
    assert_close(standard.transform(X), (X - a) / b)
    assert_close(minmax.transform(X), X * b + a)
    assert_close(minmax.set_params(clip=True).transform(X), np.clip(X * b + a, 0, 1))
    standard.scale_[2] = 7  # in place, after a call
    assert_close(standard.inverse_transform(standard.transform(X)), X)
    assert_close(standard.transform(X), (X - a) / b)
    logistic = LogisticScaler().fit(X)
    logistic.mean_, logistic.scale_ = a, b
    assert_close(logistic.transform(X), 1 / (1 + np.exp((a - X) / b)))
    assert_close(logistic.inverse_transform(logistic.transform(X)), X)


@pytest.mark.parametrize("kind", [StandardScaler, MinMaxScaler, RobustScaler])
def test_constant_but_for_rounding(kind):
    scaler = kind().fit([[0.3], [0.1 + 0.2], [0.3], [0.3]])
    assert_close(scaler.transform([[0.31]]), [[0.01]])


@every_transformer
def test_array_api_dispatch_changes_nothing(kind, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    for x in (X[:, ::2], X[:, ::2].tolist(), pd.DataFrame(X[:, ::2])):
        expected = kind().fit_transform(x)
        with config_context(array_api_dispatch=True):
            assert_array_equal(kind().fit(x).transform(x), expected)


def test_a_subclass_keeps_its_own_methods():
    class Doubled(StandardScaler):
        def transform(self, X):
            return 2 * super().transform(X)

    assert_array_equal(Doubled().fit_transform(X), 2 * StandardScaler().fit_transform(X))


def test_transform_follows_the_extremes():
    scaler = MinMaxScaler().fit([[0], [1]])
    scaler.data_max_[0] = 4
    assert scaler.transform([[1]]) == 0.25


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, np.uint8])
@pytest.mark.parametrize("order", "CF")
def test_fit_needs_little_memory(dtype, order):
    x = np.ones((100_000, 40), dtype, order)
    if x.dtype.kind == "f":
        x[5, 5] = np.nan
    StandardScaler().fit(x[:9])  # imports
    tracemalloc.start()
    try:
        StandardScaler().fit(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.05 * x.nbytes


@pytest.mark.parametrize("hashable", [False, True])
def test_a_subclass_with_its_own_equality(hashable):
    def all_equal(kind):
        members = {"__eq__": lambda *_: True, "__hash__": (lambda _: 0) if hashable else None}
        return type("Equal", (kind,), members)()

    kinds = [StandardScaler, LogisticScaler, MaxAbsScaler]
    known = len(_transformer._cached_transforms)
    scalers = [all_equal(kind).fit(X) for kind in kinds]
    scalers[1]._moments = scalers[0]._moments
    scalers[1].with_mean = scalers[1].with_std = True  # now only its class tells it apart
    for kind, scaler in zip(kinds, scalers, strict=True):
        assert_close(scaler.transform(X), FUNCTIONS[kind](X))
    del scalers, scaler
    assert len(_transformer._cached_transforms) <= known


@pytest.mark.parametrize("kind", [StandardScaler, LogisticScaler, MinMaxScaler, RobustScaler])
@pytest.mark.parametrize(("end", "points"), [(10, 100001), (16.1, 1000), (-3000, 70001)])
def test_the_steps_of_a_grid_are_constant(kind, end, points):
    steps, step = np.diff(np.linspace(0, end, points))[:, None], end / (points - 1)
    expected = 1 / (1 + np.exp(-step)) if kind is LogisticScaler else step
    assert_allclose(kind().fit(steps).transform([[2 * step]]), expected, 1e-9)
    if kind is not RobustScaler:
        scaler = kind().partial_fit(steps[:-2]).partial_fit(steps[-2:])
        assert_allclose(scaler.transform([[2 * step]]), expected, 1e-9)


@pytest.mark.parametrize("unit", [1, 1e9])
def test_timestamps_are_not_constant(unit):
    """A tenth of a second is within the rounding that a million rows could add up to."""
    x = unit * (1.7e9 + np.linspace(0, 0.1, 10**6))[:, None]
    assert_array_equal(MinMaxScaler().fit_transform(x)[[0, -1]], [[0], [1]])
    assert_allclose(RobustScaler().fit(x).scale_, 0.05 * unit, 1e-4)
    # In seconds, scikit-learn takes them as constant too.
    expected = 1 if unit == 1 else 0.1 * unit / 12**0.5
    assert_allclose(StandardScaler().fit(x).scale_, expected, 1e-4)


def test_large_weights_make_no_feature_constant():
    scaler = StandardScaler().fit([[10], [10.5]], sample_weight=[1e15, 1e15])
    assert scaler.scale_ == 0.25


@pytest.mark.parametrize("value", [1.7e18, -1e300, 2.0**52 - 0.5, 2.0**40 - 2.0**-13])
def test_a_large_constant_has_a_range_of_1(value):
    scaler = MinMaxScaler((2, 4)).fit([[value, 0], [value, 8]])
    new = np.array([[value, 4], [value * 1.0625, 8]])
    expected = [[2, 3], [2 + 2 * (new[1, 0] - value), 4]]
    assert_allclose(scaler.transform(new), expected, 1e-15)
    assert_allclose(scaler.inverse_transform(expected), new, 1e-15)


def copy_attributes(source, target):
    vars(target).update({name: value for name, value in vars(source).items() if name[-1] == "_"})
    return target


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        (StandardScaler, preprocessing.StandardScaler),
        (LogisticScaler, preprocessing.StandardScaler),
        (MinMaxScaler, preprocessing.MinMaxScaler),
        (MaxAbsScaler, preprocessing.MaxAbsScaler),
        (LogScaler, LogScaler),
        (ArctanScaler, ArctanScaler),
    ],
)
@pytest.mark.parametrize("earlier", [None, X * 100, X[:, :2]], ids=["new", "fitted", "narrower"])
def test_partial_fit_continues_from_copied_attributes(kind, source, earlier):
    scaler = copy_attributes(
        source().fit(X[:30]), kind() if earlier is None else kind().fit(earlier)
    )
    assert_close(scaler.transform(X), kind().fit(X[:30]).transform(X))
    scaler.partial_fit(X[30:35]).partial_fit(X[35:])
    assert_close(scaler.transform(X), FUNCTIONS[kind](X))
    assert_array_equal(scaler.n_samples_seen_, kind().fit(X).n_samples_seen_)


@pytest.mark.parametrize("options", [{"with_std": False}, {"with_std": False, "with_mean": False}])
def test_partial_fit_continues_without_the_attributes_that_are_off(options):
    theirs = preprocessing.StandardScaler(**options).fit(X[:30])
    scaler = copy_attributes(theirs, StandardScaler(**options)).partial_fit(X[30:])
    assert_close(scaler.transform(X), theirs.partial_fit(X[30:]).transform(X))
    assert_array_equal(scaler.n_samples_seen_, theirs.n_samples_seen_)


@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        ("StandardScaler", "mean_"),
        ("StandardScaler", "var_"),
        ("StandardScaler", "n_samples_seen_"),
        ("MinMaxScaler", "data_min_"),
        ("MinMaxScaler", "data_max_"),
        ("MaxAbsScaler", "max_abs_"),
    ],
)
def test_partial_fit_continues_from_a_changed_attribute(name, attribute):
    results = []
    for module in (fastnorm.sklearn, preprocessing):
        scaler = getattr(module, name)().fit(X[:30])
        getattr(scaler, attribute)[1] *= 3
        results.append(scaler.partial_fit(X[30:]).transform(X))
    assert_close(*results)


def test_an_unchanged_feature_keeps_all_its_digits():
    x = np.stack([2.0**60 + 256 * np.array([0, 0, 100, 7]), np.arange(4)], 1)
    scaler = StandardScaler().fit(x[:3])
    scaler.mean_[1] = 7
    assert_close(scaler.partial_fit(x[3:]).transform(x)[:, 0], fastnorm.zscore(x[:, 0]))
    assert scaler.mean_[1] == 6


@pytest.mark.parametrize("kind", [StandardScaler, MinMaxScaler, MaxAbsScaler])
def test_partial_fit_fills_a_feature_that_had_no_values(kind):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        scaler = kind().fit([[np.nan, 1], [np.nan, 2]])
    x = [[np.nan, 1], [np.nan, 2], [5, 3], [9, 4]]
    assert_close(scaler.partial_fit(x[2:]).transform(x), FUNCTIONS[kind](x))


@pytest.mark.parametrize(
    ("kind", "attributes", "message"),
    [
        (StandardScaler, {"mean_": 0, "var_": 1}, "needs n_samples_seen_"),
        (StandardScaler, {"mean_": 0, "scale_": 1, "n_samples_seen_": 9}, "needs var_"),
        (StandardScaler, {"mean_": 0, "var_": -1, "n_samples_seen_": 9}, "var_ must not be neg"),
        (StandardScaler, {"mean_": 0, "var_": 1, "n_samples_seen_": -9}, "n_samples_seen_ must"),
        (MinMaxScaler, {"scale_": 1, "min_": 0}, "needs data_min_"),
        (MinMaxScaler, {"data_min_": 1, "data_max_": 0}, "must not exceed"),
        (MaxAbsScaler, {"max_abs_": [1, 2]}, r"max_abs_ must have shape \(3,\)"),
    ],
)
def test_partial_fit_refuses_attributes_that_tell_no_history(kind, attributes, message):
    scaler = kind()
    vars(scaler).update(attributes)
    before = pickle.dumps(scaler)
    with pytest.raises(ValueError, match=message):
        scaler.partial_fit(X)
    assert pickle.dumps(scaler) == before
