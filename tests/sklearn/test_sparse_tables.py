"""The transformers on sparse matrices that are broken, shared, or hard to sum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import units, weighted_moments
from samples import noise
from scipy import sparse

from fastnorm.sklearn import MaxAbsScaler, Normalizer, RobustScaler, StandardScaler

every_transformer = pytest.mark.parametrize(
    "make",
    [
        lambda **options: StandardScaler(with_mean=False, **options),
        lambda **options: RobustScaler(with_centering=False, **options),
        MaxAbsScaler,
        Normalizer,
    ],
    ids=["standard", "robust", "maxabs", "normalizer"],
)
both_formats = pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
DENSE = np.array([[1, 0, 2], [0, 3, 0], [4, 0, 5]])


def with_item(index, value):
    def changed(array):
        array[index] = value
        return array

    return changed


COMPRESSED = {
    "a huge index": ("indices", with_item(1, 10**8)),
    "an index at the end": ("indices", with_item(1, 3)),
    "a negative index": ("indices", with_item(1, -1)),
    "fractional indices": ("indices", lambda a: a + 0.5),
    "short indices": ("indices", lambda a: a[:-1]),
    "a list of indices": ("indices", list),
    "short data": ("data", lambda a: a[:-1]),
    "data with another axis": ("data", lambda a: a[None]),
    "a late start": ("indptr", with_item(0, 1)),
    "a huge start": ("indptr", with_item(1, 10**8)),
    "a huge end": ("indptr", with_item(-1, 10**8)),
    "an end of 0": ("indptr", with_item(-1, 0)),
    "short starts": ("indptr", lambda a: a[:-1]),
}
DAMAGE = {
    **{(form, k): v for form in ("csr", "csc", "bsr") for k, v in COMPRESSED.items()},
    ("bsr", "blocks that do not tile"): ("data", lambda a: np.tile(a, (1, 1, 2))),
    ("coo", "a huge row"): ("row", with_item(1, 10**8)),
    ("coo", "a negative column"): ("col", with_item(1, -(10**8))),
    ("coo", "short data"): ("data", lambda a: a[:-1]),
    ("dia", "short offsets"): ("offsets", lambda a: a[:-1]),
    ("dia", "short data"): ("data", lambda a: a[:-1]),
    ("dia", "a repeated offset"): ("offsets", with_item(0, 0)),
    ("dia", "offsets that wrap"): ("offsets", lambda a: a.astype(np.int64) + 2**32),
    ("dia", "unsigned offsets"): ("offsets", lambda a: a.astype(np.uint32)),
    ("lil", "a huge index"): ("rows", with_item(1, [10**8])),
    ("lil", "an index beyond 32 bits"): ("rows", with_item(1, [2**40])),
    ("lil", "a long list"): ("data", with_item(1, [1] * 1000)),
    ("lil", "a short list"): ("data", with_item(1, [])),
    ("lil", "few rows"): ("rows", lambda a: a[:-1]),
}


@every_transformer
@pytest.mark.parametrize(("form", "damage"), DAMAGE)
def test_broken_structure_is_refused_before_any_conversion(make, form, damage):
    fitted = make(copy=False).fit(DENSE)
    names = ["fit", "partial_fit", "transform", "inverse_transform", "fit_transform"]
    attribute, change = DAMAGE[form, damage]
    for dtype in (np.float64, np.int32, np.longdouble):
        x = sparse.csr_array(DENSE.astype(dtype))
        x = x.tobsr((1, 1)) if form == "bsr" else x.asformat(form)
        setattr(x, attribute, change(getattr(x, attribute)))
        for method in (getattr(fitted, name) for name in names if hasattr(fitted, name)):
            with pytest.raises(ValueError, match=r"X\.\w+ .*must"):
                method(x)


@every_transformer
@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo", "dia", "lil", "dok"])
@pytest.mark.parametrize("dtype", [np.float64, np.int8, bool, np.longdouble])
def test_every_format_and_type(make, form, dtype):
    for dense in (np.vstack([DENSE, DENSE])[:, ::2], np.zeros((2, 3))):
        x = sparse.csr_array(dense.astype(dtype)).asformat(form)
        assert_allclose(make().fit_transform(x).toarray(), make().fit_transform(x.toarray()), 1e-14)


@every_transformer
@both_formats
@pytest.mark.parametrize("storage", ["integers", "strided", "read-only"])
def test_a_result_shares_nothing_with_an_input_that_was_not_scaled(make, form, storage):
    x = form(([1, 2, 3, 4], [2, 0, 1, 0], [0, 2, 4, 4]), (3, 3))
    if storage != "integers":
        x.data = np.repeat(x.data * 1.0, 2)[::2] if storage == "strided" else x.data * 1.0
        x.data.flags.writeable = storage == "strided"
    before, transformer = x.toarray(), make(copy=False)
    for name in ("fit_transform", "transform", "inverse_transform"):
        if hasattr(transformer, name):
            getattr(transformer, name)(x).sort_indices()
            assert_array_equal(x.toarray(), before)


@both_formats
@pytest.mark.parametrize("value", [5, 5e20])
def test_a_zero_without_weight_leaves_a_feature_constant(form, value):
    x = np.full((50, 1), float(value))
    x[7] = 0
    for seed in range(30):
        weights = np.exp(noise(50, float, seed=seed) * (seed % 3 * 20 + 1))
        weights[7] = 0
        scaler = StandardScaler(with_mean=False).fit(form(x), sample_weight=weights)
        assert (scaler.mean_, scaler.var_, scaler.scale_) == (value, 0, 1)


ROWS = 100_000
WEIGHTS = {
    "equal": np.full(ROWS, 0.1),
    "scattered": np.exp(3 * noise(ROWS, float)),
    "a light first row": np.r_[1e-14, np.ones(ROWS - 1)],
    "growing": np.exp(np.linspace(-90, 0, ROWS)),
    "decaying": np.exp(np.linspace(0, -90, ROWS)),
}


@both_formats
@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("gaps", [False, True])
def test_weighted_statistics_beside_extended_precision(form, weights, gaps):
    """The columns have an offset, a zero in a sea of large values, a spike, and many zeros."""
    x = noise((ROWS, 5), float) + np.array([1e12, 1e6, 1e6, 0, 9])
    x[0, 1] = x[ROWS // 2, 2] = 0
    x[0, 3] = 1e17
    x[noise(ROWS, seed=1) > 0, 4] = 0
    if gaps:
        x[1::5, 1:] = np.nan
    scaler = StandardScaler(with_mean=False).fit(form(x), sample_weight=weights)
    present = np.where(np.isnan(x), 0, weights[:, None])
    mean, _, var, count = (a[0] for a in weighted_moments(x, 0, present))
    assert units(scaler.mean_, mean, abs(mean) + np.sqrt(var)) <= ROWS
    assert units(scaler.var_, var, var) <= ROWS
    assert np.ndim(scaler.n_samples_seen_) == gaps
    assert_allclose(scaler.n_samples_seen_, count.astype(float), 1e-11)


def test_weights_whose_sum_overflows():
    with pytest.raises(ValueError, match="sample_weight must sum"):
        StandardScaler(with_mean=False).fit(sparse.csr_array(DENSE), sample_weight=[1e308] * 3)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_rows_whose_squares_leave_the_range(norm):
    x = np.array([np.exp([-400, -401]), [1e140, 1e-150], [1.5e308, -1e308], [5e-324, 1e-323]])
    largest = abs(x).max(1, keepdims=True)
    order = {"l1": 1, "l2": 2, "max": np.inf}[norm]
    expected = x / largest / np.linalg.norm(x / largest, order, 1, keepdims=True)
    assert_allclose(Normalizer(norm).transform(sparse.csr_array(x)).toarray(), expected, 1e-15)


@pytest.mark.parametrize("weighted", [False, True])
def test_far_more_columns_than_entries(weighted):
    """The columns are then tallied in several rounds."""
    rng = np.random.default_rng(0)
    used = np.unique([0, 16383, 16384, 50_000, *rng.integers(0, 50_000, 60)])
    values = (noise((9, len(used)), float) + 3) * (rng.random((9, len(used))) < 0.7)
    values[2, 5], values[:, 7] = np.nan, values[:, 7] * 1e200
    dense = np.zeros((9, 50_001))
    dense[:, used] = values
    weights = rng.uniform(0.5, 2, 9) if weighted else None
    got, expected = (
        StandardScaler(with_mean=False).fit(x, sample_weight=weights)
        for x in (sparse.csr_array(dense), dense)
    )
    for name in ("mean_", "var_", "scale_", "n_samples_seen_"):
        assert_allclose(getattr(got, name), getattr(expected, name), 1e-13)


@pytest.mark.parametrize("repeats", [False, True])
def test_unsorted_rows_that_share_their_columns(repeats):
    rng = np.random.default_rng(0)
    indices = rng.permuted(np.tile(np.arange(0, 3700, 100), (50, 1)), axis=1)
    if repeats:
        indices[-1, -1] = indices[-1, 0]
    x = sparse.csr_array((noise(indices.size, float), indices.ravel(), np.arange(51) * 37))
    expected = Normalizer().transform(x.toarray())
    y = Normalizer().transform(x)
    assert y.nnz == indices.size - repeats
    assert_allclose(y.toarray(), expected, 1e-14)
