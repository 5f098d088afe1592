"""QuantileTransformer and PowerTransformer, beside scikit-learn's and beside extended precision."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operations import assert_same_bits
from reference import WIDE, wide
from samples import DISGUISES, noise, read_only
from scipy import sparse, special
from sklearn import datasets, preprocessing
from sklearn.utils.estimator_checks import check_estimator

import fastnorm
from fastnorm.sklearn import PowerTransformer, QuantileTransformer

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:n_quantiles")]

BUNDLED = ("iris", "wine", "breast_cancer", "digits", "diabetes", "linnerud")
TRANSFORMERS = [
    (QuantileTransformer, {}),
    (QuantileTransformer, {"output_distribution": "normal"}),
    (PowerTransformer, {}),
    (PowerTransformer, {"standardize": False}),
]
each_transformer = pytest.mark.parametrize(("kind", "options"), TRANSFORMERS)


def bundled(name):
    return getattr(datasets, f"load_{name}")().data


def skewed(rows=701):
    """Columns that are positive, negative, of both signs, tied, and with gaps."""
    z = noise((rows, 6), float)
    x = np.exp(z * 0.7) * [1, -1, 1, 300, 1, -2] - [0, 0, 2, 0, 0, -3]
    x[:, 4] = x[:, 4].round()
    x[::9, 3] = np.nan
    return x


def both(kind, **options):
    return kind(**options), getattr(preprocessing, kind.__name__)(**options)


@each_transformer
def test_estimator_checks(kind, options):
    results = check_estimator(kind(**options), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    mine, theirs = both(kind)
    assert mine.get_params() == theirs.get_params()


@each_transformer
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_arrays_threads_and_pickles_change_no_bit(kind, options, dtype):
    x = skewed(1500).astype(dtype)
    fastnorm.set_num_threads(1)
    fitted = kind(**options).fit(x)
    expected = fitted.transform(x)
    assert expected.dtype == dtype
    assert_array_equal(np.isnan(expected), np.isnan(x))
    fastnorm.set_num_threads(3)
    forms = [form for name, form in DISGUISES.items() if name not in ("swapped", "scattered")]
    for form in [*forms, np.asfortranarray, read_only, pd.DataFrame]:
        assert_same_bits(kind(**options).fit_transform(form(x)), expected)
    assert_same_bits(fitted.transform(x[7:8]), expected[7:8])
    assert fitted.__getstate__()["version"] == 1
    assert_same_bits(pickle.loads(pickle.dumps(fitted)).transform(x), expected)
    assert kind(**options, copy=False).fit_transform(x) is x
    assert_same_bits(x, expected)


@each_transformer
def test_wide_tables_and_degenerate_features(kind, options):
    x = np.exp(noise((5, 3001), float))
    x[:, 1], x[:, 2], x[:, 3] = 7, 0, np.nan
    fitted = kind(**options).fit(x)
    y = fitted.transform(x)
    assert_same_bits(y[:, -5:], kind(**options).fit_transform(x[:, -5:]))
    assert_array_equal(np.isfinite(y), np.isfinite(x))
    assert np.ptp(y[:, 1]) == np.ptp(y[:, 2]) == 0
    assert_allclose(fitted.inverse_transform(y), x, 1e-9)


@pytest.mark.parametrize(
    ("kind", "error", "options"),
    [
        (QuantileTransformer, ValueError, {"n_quantiles": 0}),
        (QuantileTransformer, ValueError, {"n_quantiles": 2.5}),
        (QuantileTransformer, ValueError, {"subsample": 10}),
        (QuantileTransformer, ValueError, {"output_distribution": "gamma"}),
        (QuantileTransformer, TypeError, {"ignore_implicit_zeros": "yes"}),
        (PowerTransformer, ValueError, {"method": "tukey"}),
        (PowerTransformer, ValueError, {"method": "box-cox"}),
        (PowerTransformer, TypeError, {"standardize": 1}),
    ],
)
def test_a_failed_fit_names_its_cause_and_changes_nothing(kind, error, options):
    fitted = kind().fit(skewed()).set_params(**options)
    before = pickle.dumps(fitted)
    with pytest.raises(error, match=next(iter(options))):
        fitted.fit(skewed(50))
    assert pickle.dumps(fitted) == before


@each_transformer
def test_infinity_is_refused(kind, options):
    x = skewed()
    fitted = kind(**options).fit(x)
    x[5, 0] = np.inf
    for call in (fitted.fit, fitted.transform, fitted.inverse_transform):
        with pytest.raises(ValueError, match="infinity"):
            call(x)


# ---- QuantileTransformer


@pytest.mark.parametrize("source", [*BUNDLED, "skewed"])
@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize(
    "options", [{}, {"n_quantiles": 2}, {"n_quantiles": 9, "subsample": 9, "random_state": 3}]
)
def test_quantiles_agree_with_sklearn(source, distribution, options):
    x = skewed() if source == "skewed" else bundled(source)
    mine, theirs = both(QuantileTransformer, output_distribution=distribution, **options)
    assert_allclose(mine.fit_transform(x[::2]), theirs.fit_transform(x[::2]), 0, 1e-10)
    assert mine.n_quantiles_ == theirs.n_quantiles_
    assert_array_equal(mine.references_, theirs.references_)
    assert_allclose(mine.quantiles_, theirs.quantiles_, 1e-15)
    new = np.vstack([x[1::2], x[1::2] * 1.1873])
    y = theirs.transform(new)
    assert_allclose(mine.transform(new), y, 0, 1e-10)
    assert_allclose(mine.inverse_transform(y), theirs.inverse_transform(y), 1e-11, 1e-11)


@pytest.mark.parametrize("form", [sparse.csc_array, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize("skips_zeros", [False, True])
@pytest.mark.parametrize("subsample", [None, 100])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sparse_quantiles_agree_with_sklearn(form, skips_zeros, subsample, dtype):
    x = noise((400, 7), dtype) * (noise((400, 7), seed=1) > np.linspace(-2, 2, 7))
    x = x if skips_zeros else abs(x)
    x[:, 3], x[5, 1] = 0, np.nan
    options = {"n_quantiles": 50, "subsample": subsample, "random_state": 0}
    mine, theirs = both(QuantileTransformer, ignore_implicit_zeros=skips_zeros, **options)
    given = form(x)
    got, expected = mine.fit_transform(given), theirs.fit_transform(given)
    margin = 100 * np.finfo(dtype).eps
    assert (type(got), got.dtype) == (type(expected), dtype)
    assert_allclose(mine.quantiles_, theirs.quantiles_, margin, margin)
    assert_allclose(got.toarray(), expected.toarray(), 0, margin)
    restored = mine.inverse_transform(got).toarray()
    assert_allclose(restored, theirs.inverse_transform(got).toarray(), 0, margin)
    assert_array_equal(given.toarray(), x)


def test_warnings_and_errors_about_zeros_and_counts():
    with pytest.raises(ValueError, match="non-negative"):
        QuantileTransformer().fit(sparse.csc_array([[1.0], [-1.0]]))
    with pytest.warns(UserWarning, match="only with sparse"):
        QuantileTransformer(n_quantiles=2, ignore_implicit_zeros=True).fit([[1], [2]])
    with pytest.warns(UserWarning, match="n_quantiles"):
        assert QuantileTransformer().fit_transform([[4]]).tolist() == [[0]]


def test_the_normal_quantile_has_float64s_digits():
    p = np.concatenate([np.geomspace(1e-7, 0.5, 3000), 1 - np.geomspace(1e-7, 0.5, 3000)])[:, None]
    fitted = QuantileTransformer(output_distribution="normal").fit([[0], [1]])
    z = fitted.transform(p)
    assert_allclose(z, special.ndtri(p), 2e-15, 1e-15)
    assert fitted.transform([[0.5]]) == 0


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 4e307])
def test_the_unit_of_a_feature_changes_nothing(scale):
    x = noise((50, 2), float)
    for count in (2, 20):
        transformer = QuantileTransformer(n_quantiles=count, output_distribution="normal")
        assert_allclose(
            transformer.fit_transform(x * scale), transformer.fit_transform(x), 0, 1e-12
        )


def test_the_transform_follows_quantiles_set_by_hand():
    fitted = QuantileTransformer(n_quantiles=3).fit(noise((9, 1)))
    fitted.transform([[0]])
    fitted.quantiles_[:, 0] = [0, 10, 30]
    assert fitted.transform([[5], [20]]).tolist() == [[0.25], [0.75]]
    fitted.quantiles_ = fitted.quantiles_[:2]
    with pytest.raises(ValueError, match="quantiles_"):
        fitted.transform([[5]])


# ---- PowerTransformer


def powered(x, exponent, method):
    x, exponent = wide(x), WIDE(exponent)
    u = np.log(x) if method == "box-cox" else np.sign(x) * np.log1p(abs(x))
    k = np.where(x < 0, exponent - 2, exponent)
    return np.where(k == 0, u, np.expm1(k * u) / np.where(k == 0, 1, k)), u


def log_likelihood(x, exponent, method):
    y, u = powered(x[~np.isnan(x)], exponent, method)
    return (WIDE(exponent) - 1) * u.mean() - np.log(y.var()) / 2


@pytest.mark.parametrize("source", [*BUNDLED, "skewed"])
@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
@pytest.mark.parametrize("standardize", [True, False])
def test_powers_agree_with_sklearn(source, method, standardize):
    x = skewed() if source == "skewed" else bundled(source)
    if method == "box-cox":
        x = abs(x[:, np.nanstd(x, 0) > 0]) + 1
    mine, theirs = both(PowerTransformer, method=method, standardize=standardize)
    y = theirs.fit_transform(x)
    assert_allclose(mine.fit_transform(x), y, 1e-4, 1e-5)
    # Where nearly all values are equal, the likelihood is flat, and so says little of the exponent.
    is_sharp = np.nanmean(x == np.nanmedian(x, 0), 0) < 0.9
    assert_allclose(mine.lambdas_[is_sharp], theirs.lambdas_[is_sharp], 1e-5, 1e-5)
    new = x[::3, is_sharp] * 0.97
    mine, theirs = (each.fit(x[:, is_sharp]) for each in (mine, theirs))
    assert_allclose(mine.transform(new), theirs.transform(new), 1e-4, 1e-5)


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_the_exponent_is_the_most_likely_and_the_result_is_its_power(method):
    x = abs(skewed()) + 0.1 if method == "box-cox" else skewed()
    new = np.vstack([x, x / 3 if method == "box-cox" else -x / 3])
    fitted = PowerTransformer(method).fit(x)
    standardized = fitted.transform(new)
    assert_allclose(fitted.inverse_transform(standardized), new, 1e-11, 1e-13)
    plain = fitted.set_params(standardize=False).transform(new)
    assert_allclose(fitted.inverse_transform(plain), new, 1e-11, 1e-13)
    for i, exponent in enumerate(fitted.lambdas_):
        near = [log_likelihood(x[:, i], exponent + step, method) for step in (-2e-6, 0, 2e-6)]
        assert np.argmax(near) == 1
        y = powered(new[:, i], exponent, method)[0]
        assert_allclose(plain[:, i], y.astype(float), 4e-15)
        z = (y - np.nanmean(y[: len(x)])) / np.nanstd(y[: len(x)])
        assert_allclose(standardized[:, i], z.astype(float), 1e-14, 1e-14)


@pytest.mark.parametrize("exponent", [0, 2, 1, 1e-20, -3])
def test_exponents_set_by_hand(exponent):
    x = np.array([[-5, -1e-200, 0, 1e-9, 0.3, 700]]).T
    fitted = PowerTransformer(standardize=False).fit(x)
    fitted.lambdas_[0] = exponent
    assert_allclose(
        fitted.transform(x), powered(x, exponent, "yeo-johnson")[0].astype(float), 4e-15
    )


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_years_keep_their_spread_under_a_very_negative_power(method, dtype):
    x = (2000 + np.exp(noise((300, 1)))).astype(dtype)
    fitted = PowerTransformer(method).fit(x)
    y = fitted.transform(x)
    assert fitted.lambdas_ < -3
    assert_allclose([y.mean(), y.std()], [0, 1], 0, 1e-6)
    assert (np.diff(y[x[:, 0].argsort(), 0]) >= 0).all()
    assert_allclose(fitted.inverse_transform(y), x, 1e-4)


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e100, 1e300])
def test_extreme_sizes_are_standardized(scale):
    x = skewed()[:, :2] * scale
    for y in (
        PowerTransformer().fit_transform(x),
        PowerTransformer("box-cox").fit_transform(abs(x)),
    ):
        assert_allclose([y.mean(0), y.std(0)], [[0, 0], [1, 1]], 0, 1e-9)


@pytest.mark.parametrize(
    ("method", "sign"), [("yeo-johnson", 1), ("yeo-johnson", -1), ("box-cox", 1)]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_unstandardized_feature_is_not_rounded_to_a_constant(method, sign, dtype):
    for values in ([1000, 1001, 1002, 1003, 1010], [1e-3, 0.99e-3, 0.98e-3, 0.97e-3, 0.6e-3]):
        x = sign * np.array(values, dtype)[:, None]
        fitted = PowerTransformer(method, standardize=False)
        y = fitted.fit_transform(x)
        assert len(np.unique(y)) == 5
        assert_allclose(fitted.inverse_transform(y), x, np.finfo(dtype).eps ** 0.5)


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_an_unstandardized_float16_result_is_finite(method):
    x = np.float16([[90, 97, 98, 99, 100]]).T
    y = PowerTransformer(method, standardize=False).fit_transform(x)
    assert np.isfinite(y).all()
    assert y[0] < y[-1]


def test_huge_values_of_both_signs_are_standardized():
    y = PowerTransformer().fit_transform([[-1e200], [1e200], [0], [3e199]])
    assert_allclose([y.mean(), y.std()], [0, 1], 0, 1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_outlier_that_was_rounded_to_the_asymptote_stays_an_outlier(dtype):
    x = np.array([1000, 1001] * 100 + [1], dtype)[:, None]
    fitted = PowerTransformer("box-cox")
    restored = fitted.inverse_transform(fitted.fit_transform(x))
    assert_allclose(restored[:-1], x[:-1], 1e-6)
    assert 0 < restored[-1] < 500


def test_a_constant_feature_is_only_centred():
    fitted = PowerTransformer().fit([[5.0, -3.0]] * 4)
    assert fitted.lambdas_.tolist() == [1, 1]
    assert fitted.transform([[5, -3]]).tolist() == [[0, 0]]
    assert_allclose(fitted.transform([[7, 1]]), [[2, 4]])


def test_a_value_without_an_inverse_warns():
    fitted = PowerTransformer().fit(np.exp(noise((200, 1), float) * 2))
    with pytest.warns(UserWarning, match="NaN"):
        assert np.isnan(fitted.inverse_transform([[50.0], [0.0]])).tolist() == [[True], [False]]
