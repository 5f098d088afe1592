"""The transformers beside scikit-learn's own, on every kind of table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operations import assert_same_bits
from reference import units, weighted_moments
from samples import DISGUISES, noise
from scipy import sparse
from sklearn import datasets, preprocessing

import fastnorm
import fastnorm.sklearn as ours

pytestmark = pytest.mark.kernels

TAKE_SPARSE = [
    ("StandardScaler", {"with_mean": False}),
    ("StandardScaler", {"with_mean": False, "with_std": False}),
    ("MaxAbsScaler", {}),
    ("RobustScaler", {"with_centering": False}),
    ("RobustScaler", {"with_centering": False, "quantile_range": (2.5, 99), "unit_variance": True}),
    ("Normalizer", {"norm": "l1"}),
    ("Normalizer", {}),
    ("Normalizer", {"norm": "max"}),
]
DENSE_ONLY = [
    ("StandardScaler", {}),
    ("StandardScaler", {"with_std": False}),
    ("MinMaxScaler", {}),
    ("MinMaxScaler", {"feature_range": (-2, 3), "clip": True}),
    ("RobustScaler", {}),
    ("RobustScaler", {"with_scaling": False}),
    ("RobustScaler", {"quantile_range": (0, 100)}),
]
if "clip" in preprocessing.MaxAbsScaler().get_params():
    TAKE_SPARSE.append(("MaxAbsScaler", {"clip": True}))


def named(x):
    return {f"c{i}": column for i, column in enumerate(x.T)}


def with_long_indices(x):
    x = sparse.csr_array(x)
    x.indices, x.indptr = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    return x


DENSE = [
    np.array,
    np.asfortranarray,
    lambda x: pd.DataFrame(named(x)),
    lambda x: pl.DataFrame(named(x)),
]
SPARSE = [
    sparse.csr_array,
    sparse.csc_array,
    sparse.csr_matrix,
    sparse.coo_array,
    with_long_indices,
]


def generated(gaps):
    """With ties, many zeros, a column of zeros, a constant one and a row of zeros."""
    x = noise((900, 9), float) * np.arange(1, 10)
    x[:, 1], x[:, 2], x[:, 3] = x[:, 1].round(), 0, 7
    x[:, 4:] *= noise((900, 5), seed=1) > np.linspace(-1, 1.5, 5)
    x[4] = 0
    if gaps:
        x[::7, 0] = x[::5, 5] = np.nan
    return x


def assert_close(got, expected):
    assert type(got) is type(expected) or np.isscalar(expected)
    if sparse.issparse(expected):
        got, expected = got.toarray(), expected.toarray()
    assert_allclose(got, expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize(
    "source", ["iris", "wine", "breast_cancer", "digits", "diabetes", "generated"]
)
@pytest.mark.parametrize(("name", "options"), TAKE_SPARSE + DENSE_ONLY, ids=str)
def test_same_attributes_and_results(source, name, options):
    x = (
        generated(name != "Normalizer")
        if source == "generated"
        else getattr(datasets, f"load_{source}")().data
    )
    for form in DENSE + SPARSE * ((name, options) in TAKE_SPARSE):
        train, new = form(x[::2]), form(x[1::2] * 1.25)
        weighted = name == "StandardScaler" and source in ("wine", "generated")
        extra = {"sample_weight": abs(noise(train.shape[0], float))} if weighted else {}
        mine, theirs = (getattr(module, name)(**options) for module in (ours, preprocessing))
        assert_close(mine.fit_transform(train, **extra), theirs.fit_transform(train, **extra))
        mine = pickle.loads(pickle.dumps(mine))
        assert mine.get_params().items() >= theirs.get_params().items()
        for attribute, value in vars(theirs).items():
            if value is None or attribute == "feature_names_in_":
                assert_array_equal(getattr(mine, attribute), value)
            elif attribute.endswith("_") and not (
                attribute == "n_samples_seen_" and weighted and not theirs.with_std
            ):
                assert_allclose(getattr(mine, attribute), value, 1e-11, 1e-11)
        assert_close(mine.transform(new), scaled := theirs.transform(new))
        if name != "Normalizer":
            assert_close(mine.inverse_transform(scaled), theirs.inverse_transform(scaled))


@pytest.mark.parametrize("rows", [1, 2, 13, 300, 70001])
def test_quantiles_are_exact_on_any_order(rows):
    ramp = np.arange(rows, dtype=float)
    columns = [
        noise(rows, float),
        ramp,
        -ramp,
        ramp % 2,
        ramp * 0,
        abs(ramp - rows / 2),
        ramp // 100,
    ]
    x = np.stack([*columns, np.where(ramp % 3 == 1, np.nan, columns[0])], 1)
    for dtype in (np.float64, np.float32):
        low, median, high = np.nanpercentile(x.astype(dtype).astype(float), [10, 50, 99.9], 0)
        for form in (np.array, np.asfortranarray, *DISGUISES.values()):
            scaler = ours.RobustScaler(quantile_range=(10, 99.9)).fit(form(x.astype(dtype)))
            assert_allclose(scaler.center_, median, 1e-15)
            assert_allclose(scaler.scale_, np.where(high > low, high - low, 1), 1e-12)
    assert ours.RobustScaler().fit(np.uint8([[1], [200], [9]])).center_ == 9


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_sparse_tables_are_accurate_on_any_threads(form, dtype):
    x = (noise((40000, 12), float) * (noise((40000, 12), seed=1) > 0)).astype(dtype)
    x[:, 0], x[0, 1], x[:, 2] = noise(40000, dtype) + 1e6, 1e9, 0.1
    weights, results = abs(noise(40000, float)), []
    for threads in (1, 5):
        fastnorm.set_num_threads(threads)
        scaler = ours.StandardScaler(with_mean=False).partial_fit(form(x[:99]), None, weights[:99])
        scaler.partial_fit(form(x[99:]), None, weights[99:])
        y = scaler.transform(form(x))
        results.append((scaler.mean_, scaler.var_, y.data, ours.Normalizer().transform(y).data))
    assert_same_bits(*results)
    mean, _, var, _ = (a[0] for a in weighted_moments(x, 0, weights[:, None]))
    assert units(scaler.mean_, mean, abs(mean) + np.sqrt(var)) <= 256
    assert units(np.delete(scaler.var_, 2), np.delete(var, 2), np.delete(var, 2)) <= 1024
    assert (y.dtype, scaler.var_[2], scaler.scale_[2]) == (dtype, 0, 1)


@pytest.mark.parametrize(("name", "options"), TAKE_SPARSE, ids=str)
def test_sparse_tables_stay_sparse_and_unchanged(name, options):
    make = getattr(ours, name)
    huge = sparse.csr_array(([3.0, -4], ([0, 0], [1, 199_999])), (200_000, 200_000))
    assert make(**options).fit_transform(huge).nnz == 2
    # Entries out of order, and two at one position.
    x = sparse.csr_array(([1.0, 2, 4, -3, 5], [2, 0, 2, 1, 0], [0, 3, 5]), (2, 3))
    before = x.data.copy()
    assert_allclose(
        make(**options).fit_transform(x).toarray(), make(**options).fit_transform(x.toarray())
    )
    assert_array_equal(x.data, before)
    x.sum_duplicates()
    expected = make(**options).fit_transform(x)
    assert make(**options, copy=False).fit(x).transform(x) is x
    assert_array_equal(x.toarray(), expected.toarray())


def test_a_broken_matrix_is_refused():
    for attribute, index, value in (("indices", 1, 3), ("indices", 0, -1), ("indptr", 1, 9)):
        x = sparse.csr_array(np.eye(3) * 2)
        getattr(x, attribute)[index] = value
        with pytest.raises(ValueError, match=f"X.{attribute} must"):
            ours.Normalizer(copy=False).transform(x)
        assert x.data.tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="with_centering=False"):
        ours.RobustScaler().fit(sparse.csr_array(np.eye(3)))


def test_sparse_rows_of_extreme_size():
    x = sparse.csr_array(np.array([[3e200, 4e200], [3e-200, -4e-200]]))
    assert_allclose(ours.Normalizer().transform(x).toarray(), [[0.6, 0.8], [0.6, -0.8]], 1e-15)
