import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import noise, read_only
from scipy import sparse
from sklearn import config_context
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
