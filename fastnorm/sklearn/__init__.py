"""Transformers that replace those of `sklearn.preprocessing`, for scikit-learn 1.6 and newer.

All but `Normalizer` take NaN for a missing value, and have ``inverse_transform``.
"""

from __future__ import annotations

import math
import warnings
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import check_random_state

from fastnorm import _core, _moments
from fastnorm._scaling import arctan_scale, minmax_scale
from fastnorm._types import Array, Entries
from fastnorm.sklearn import _quantile_fit, _tables
from fastnorm.sklearn._dense import DenseTransform, by_centre_and_scale, by_moments, floats, in_turn
from fastnorm.sklearn._spreads import check_spread, is_constant, same
from fastnorm.sklearn._standardizer import Standardizer
from fastnorm.sklearn._streaming import MagnitudeScaler, StreamingScaler
from fastnorm.sklearn._tables import Sparse, Table
from fastnorm.sklearn._transformer import Scaler, Transformer

# The public classes are defined in this file because pickles name a class's `__module__`, which
# must be public, and `inspect.getsource` looks for the class in that module's file.
__all__ = [
    "ArctanScaler",
    "LogScaler",
    "LogisticScaler",
    "MaxAbsScaler",
    "MinMaxScaler",
    "Normalizer",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
    "register_onnx_converters",
]

_COMPRESSED = ("csr", "csc")
_NORM_ORDERS = {"l1": 1, "l2": 2, "max": 0}


def _needed(value: Any, wanted: bool, otherwise: float, flag: str) -> Any:
    """Returns a fitted attribute if the option `flag` is on, and `otherwise` if it is off."""
    if wanted and value is None:
        raise ValueError(f"{flag} was off during the fit; fit the scaler again")
    return value if wanted else otherwise


def _is_choice(value: Any, name: str, usual: str, other: str) -> bool:
    """Checks a parameter that has two choices, and returns whether it is the `other` one."""
    if not isinstance(value, str) or value not in (usual, other):
        raise ValueError(f"{name} must be one of {usual!r}, {other!r}, got {value!r}")
    return value == other


def _check_count(value: Any, name: str) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}")


class StandardScaler(Standardizer):
    """Give each feature a mean of 0 and a variance of 1: `fastnorm.zscore`.

    Parameters
    ----------
    copy : bool
        False scales a writable float array in place.
    with_mean, with_std : bool
        Whether to subtract ``mean_``, and whether to divide by ``scale_``. Sparse data cannot be
        centred.

    Attributes
    ----------
    mean_ : ndarray or None
        None if both `with_mean` and `with_std` are off.
    var_, scale_ : ndarray or None
        The biased variance and its root, or 1 for a constant feature. None without `with_std`.
    n_samples_seen_ : number or ndarray
        The count, or the sum of the weights; one for each feature where NaN makes them differ.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import StandardScaler
    >>> StandardScaler().fit([[1.0], [np.nan], [5.0]]).transform([[7.0]])
    array([[2.]])
    """

    _fitted_formats, _scaled_formats = _COMPRESSED, ("csr",)

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> StandardScaler:
        """Learn from `X` alone, with an optional weight for each row, and return the scaler."""
        self._fit(X, sample_weight)
        return self

    def partial_fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> StandardScaler:
        """Add `X` to what was learned, and return the scaler. An error leaves it as it was."""
        self._fit(X, sample_weight, resume=self._has_history())
        return self

    def transform(self, X: ArrayLike, copy: bool | None = None) -> Any:
        """Standardize `X`. `copy` overrides the scaler's own for this call."""
        return self._apply(X, copy, inverse=False)

    def inverse_transform(self, X: ArrayLike, copy: bool | None = None) -> Any:
        """Undo `transform`. `copy` overrides the scaler's own for this call."""
        return self._apply(X, copy, inverse=True)

    def _set_attributes(self) -> None:
        super()._set_attributes()
        if not self.with_std:
            self.var_ = self.scale_ = None
            if not self.with_mean:
                self.mean_ = None

    def _centre_and_scale(self) -> tuple[Any, Any]:
        mean = _needed(getattr(self, "mean_", None), self.with_mean, 0, "with_mean")
        return mean, _needed(getattr(self, "scale_", None), self.with_std, 1, "with_std")

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        return self._standardizing("zscore", inverse)

    def _sparse_entries(self, x: Sparse, inverse: bool, in_place: bool) -> Entries:
        return _tables.sparse_by_scale(x, self._centre_and_scale()[1], inverse, in_place)


class LogisticScaler(Standardizer):
    """Squash each feature's z-score into [0, 1]: `fastnorm.logistic_scale`.

    Attributes
    ----------
    mean_ : ndarray
        The mean of each feature.
    var_, scale_ : ndarray
        The biased variance and its root, or 1 for a constant feature.
    n_samples_seen_ : int or ndarray
        The count; one for each feature where NaN makes them differ.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import LogisticScaler
    >>> LogisticScaler().fit([[1.0], [5.0]]).transform([[3.0], [5.0]]).round(3).T
    array([[0.5  , 0.731]])
    """

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        return self._standardizing("logistic", inverse)


class MinMaxScaler(StreamingScaler):
    """Map each feature's extremes exactly to the ends of a range: `fastnorm.minmax_scale`.

    Parameters
    ----------
    feature_range : (float, float)
        Finite and increasing.
    copy : bool
        False scales a writable float array in place.
    clip : bool
        Whether `transform` keeps new data within the range.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray
        The extremes, and their difference.
    scale_, min_ : ndarray
        The map as ``X * scale_ + min_``. A constant feature counts as having a range of 1.
    n_samples_seen_ : int
        The number of rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import MinMaxScaler
    >>> MinMaxScaler(clip=True).fit([[10], [30]]).transform([[15], [99]]).T
    array([[0.25, 1.  ]])
    """

    _transform_attributes = (
        "scale_",
        "min_",
        "data_min_",
        "data_max_",
        "feature_range",
        "clip",
        "_moments",
    )
    _statistics = ("data_min_", "data_max_")

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def _slope_and_intercept(self, least: Array, most: Array) -> Array:
        """Returns ``scale_`` and ``min_`` for these extremes."""
        low, high = self.feature_range
        # The slope of a tiny range overflows. That is harmless, as the kernel divides by the range.
        with np.errstate(all="ignore"):
            slope = (high - low) / np.where(
                is_constant(least, most, self._samples), 1, most - least
            )
            return np.array([slope, low - least * slope])

    def _set_attributes(self) -> None:
        super()._set_attributes()
        minmax_scale([0], self.feature_range)  # refuses a bad range
        self.data_min_, self.data_max_ = self._moments.min, self._moments.max
        with np.errstate(over="ignore"):
            self.data_range_ = self.data_max_ - self.data_min_
        check_spread(self.data_range_)
        self.scale_, self.min_ = self._slope_and_intercept(self.data_min_, self.data_max_)

    def _extremes(self) -> tuple[Array, Array]:
        least, most = map(self._statistic, self._statistics)
        if (least > most).any():
            raise ValueError(f"data_min_ must not exceed data_max_, got {least} and {most}")
        return least, most

    def _ends(self) -> tuple[Array, Array] | None:
        """The values that map to the ends of the range, which are equal for a constant feature.

        Returns None if ``scale_`` or ``min_`` was set by hand, since those then define the map.
        """
        if not hasattr(self, "_moments"):
            return None
        fitted = self._slope_and_intercept(self._moments.min, self._moments.max)
        line = floats([self.scale_, self.min_])
        if line.shape != fitted.shape or not same(line, fitted).all():
            return None
        least = floats(self.data_min_)
        most = floats(self.data_max_)
        return least, np.where(is_constant(least, most, self._samples), least, most)

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        if (ends := self._ends()) is not None:
            rows = {_moments.MIN: ends[0], _moments.MAX: ends[1]}
            span = tuple(self.feature_range)
            limits = span if self.clip and not inverse else None
            return by_moments("minmax", rows, inverse, feature_range=span, clip=limits)
        # The kernels treat a scale of 0 as 1, so a slope of 0 becomes the smallest positive float.
        slope = np.where(np.equal(self.scale_, 0), math.ulp(0), self.scale_)
        line = by_centre_and_scale(self.min_, slope, not inverse)
        low, high = self.feature_range
        if inverse or not self.clip:
            return line
        return in_turn(line, lambda x, out: _core.divide(x, 1, low, high, out))


class MaxAbsScaler(MagnitudeScaler):
    """Divide each feature by its largest magnitude, which maps to exactly 1. Zeros stay zeros.

    Parameters
    ----------
    copy : bool
        False scales a writable float array in place.
    clip : bool
        Whether `transform` keeps new data within [-1, 1].

    Attributes
    ----------
    max_abs_ : ndarray
        The largest magnitude of each feature.
    scale_ : ndarray
        The same, or 1 for a feature of zeros.
    n_samples_seen_ : int
        The number of rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import MaxAbsScaler
    >>> MaxAbsScaler().fit_transform([[1], [-4]]).T
    array([[ 0.25, -1.  ]])
    """

    _fitted_formats = _scaled_formats = _COMPRESSED
    _transform_attributes = ("scale_", "clip")

    def __init__(self, *, copy: bool = True, clip: bool = False) -> None:
        self.copy = copy
        self.clip = clip

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.scale_ = np.where(self.max_abs_ == 0, 1, self.max_abs_)

    def _limit(self, inverse: bool) -> float:
        return 1 if self.clip and not inverse else math.inf

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        scale = floats(self.scale_)
        limit = self._limit(inverse)
        if inverse:
            return by_centre_and_scale(0, scale, inverse)
        return lambda x, out: _core.divide(x, scale, -limit, limit, out)

    def _sparse_entries(self, x: Sparse, inverse: bool, in_place: bool) -> Entries:
        return x.table.scaled(self.scale_, inverse, self._limit(inverse), in_place)


class RobustScaler(Scaler):
    """Subtract each feature's median, and divide by a range of its quantiles, which are exact.

    Parameters
    ----------
    with_centering, with_scaling : bool
        Whether to subtract ``center_``, and whether to divide by ``scale_``. Sparse data cannot be
        centred.
    quantile_range : (float, float)
        Percentages from 0 to 100, the lower one first.
    copy : bool
        False scales a writable float array in place.
    unit_variance : bool
        Adjust ``scale_`` so that a normally distributed feature gets a variance of 1. The
        quantiles must then differ, and be neither 0 nor 100.

    Attributes
    ----------
    center_ : ndarray or None
        The medians. None without `with_centering`.
    scale_ : ndarray or None
        The distance between the two quantiles, or 1 where they are equal but for rounding. None
        without `with_scaling`.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import RobustScaler
    >>> RobustScaler().fit_transform([[1], [2], [3], [4], [103]]).T
    array([[-1. , -0.5,  0. ,  0.5, 50. ]])
    """

    _fitted_formats, _scaled_formats = ("csc",), _COMPRESSED
    _transform_attributes = ("center_", "scale_", "with_centering", "with_scaling")

    center_: Array | None
    scale_: Array | None

    def __init__(
        self,
        *,
        with_centering: bool = True,
        with_scaling: bool = True,
        quantile_range: tuple[float, float] = (25.0, 75.0),
        copy: bool = True,
        unit_variance: bool = False,
    ) -> None:
        self.with_centering = with_centering
        self.with_scaling = with_scaling
        self.quantile_range = quantile_range
        self.copy = copy
        self.unit_variance = unit_variance

    def _learn(self, x: Table, weights: Array | None, resume: bool) -> None:
        pair: Any = self.quantile_range
        is_pair = np.shape(pair) == (2,) and all(isinstance(q, Real) for q in pair)
        if not (is_pair and 0 <= pair[0] <= pair[1] <= 100):
            raise ValueError(f"quantile_range must be two ascending percentages, got {pair!r}")
        low, high = (q / 100 for q in pair)
        normal_spread = ndtri(high) - ndtri(low) if 0 < low < high < 1 else 0
        if self.with_scaling and self.unit_variance and not normal_spread > 0:
            raise ValueError(
                "with unit_variance, quantile_range must be two different percentages above 0 and "
                f"below 100, got {pair!r}"
            )
        levels = (0.5,) * bool(self.with_centering) + (low, high) * bool(self.with_scaling)
        _tables.check_values(x, allow_nan=True)
        found = _tables.quantiles(x, levels)
        self.center_ = found[0] if self.with_centering else None
        self.scale_ = None
        if self.with_scaling:
            least, most = found[-2:]
            with np.errstate(over="ignore"):
                self.scale_ = np.where(is_constant(least, most, x.shape[0]), 1, most - least)
                if self.unit_variance:
                    self.scale_ /= normal_spread
            check_spread(self.scale_)

    def _centre_and_scale(self) -> tuple[Any, Any]:
        centre = _needed(getattr(self, "center_", None), self.with_centering, 0, "with_centering")
        return centre, _needed(getattr(self, "scale_", None), self.with_scaling, 1, "with_scaling")

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        return by_centre_and_scale(*self._centre_and_scale(), inverse)

    def _sparse_entries(self, x: Sparse, inverse: bool, in_place: bool) -> Entries:
        return _tables.sparse_by_scale(x, self._centre_and_scale()[1], inverse, in_place)


class QuantileTransformer(Scaler):
    """Map each feature to a uniform or a normal distribution, by way of its quantiles.

    Parameters
    ----------
    n_quantiles : int
        How many quantiles describe a feature. No more are taken than there are rows.
    output_distribution : {"uniform", "normal"}
        Uniform results lie from 0 to 1, and normal ones within about 5.2 of 0.
    ignore_implicit_zeros : bool
        Whether the quantiles of sparse data count only the stored values. Unless they do, those
        must not be negative.
    subsample : int or None
        The most rows that the quantiles are taken from. None takes all.
    random_state : int, RandomState or None
        Chooses those rows.
    copy : bool
        False scales a writable float array in place.

    Attributes
    ----------
    n_quantiles_ : int
        The number that was taken.
    quantiles_ : ndarray
        A row for each of ``references_``, with that quantile of each feature.
    references_ : ndarray
        Evenly spaced from 0 to 1.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import QuantileTransformer
    >>> QuantileTransformer(n_quantiles=3).fit([[1], [2], [100]]).transform([[1.5], [51], [999]]).T
    array([[0.25, 0.75, 1.  ]])
    """

    _fitted_formats = _scaled_formats = ("csc",)
    _transform_attributes = ("quantiles_", "references_", "output_distribution")

    def __init__(
        self,
        *,
        n_quantiles: int = 1000,
        output_distribution: Literal["uniform", "normal"] = "uniform",
        ignore_implicit_zeros: bool = False,
        subsample: int | None = 10_000,
        random_state: int | np.random.RandomState | None = None,
        copy: bool = True,
    ) -> None:
        self.n_quantiles = n_quantiles
        self.output_distribution = output_distribution
        self.ignore_implicit_zeros = ignore_implicit_zeros
        self.subsample = subsample
        self.random_state = random_state
        self.copy = copy

    def _is_normal(self) -> bool:
        return _is_choice(self.output_distribution, "output_distribution", "uniform", "normal")

    def _check_parameters(self) -> None:
        self._is_normal()
        _check_count(self.n_quantiles, "n_quantiles")
        if self.subsample is None:
            return
        _check_count(self.subsample, "subsample")
        if self.n_quantiles > self.subsample:
            given = f"{self.n_quantiles} and {self.subsample}"
            raise ValueError(f"n_quantiles must not exceed subsample, got {given}")

    def _check_values(self, x: Table, inverse: bool) -> None:
        super()._check_values(x, inverse)
        counts_zeros = isinstance(x, Sparse) and not self.ignore_implicit_zeros
        if counts_zeros and not inverse and _tables.least_value(x) < 0:
            raise ValueError(
                "QuantileTransformer only accepts non-negative sparse matrices, since their zeros "
                "must stay zeros; pass ignore_implicit_zeros=True"
            )

    def _learn(self, x: Table, weights: Array | None, resume: bool) -> None:
        self._check_parameters()
        self._check_values(x, inverse=False)
        random = check_random_state(self.random_state)
        self.n_quantiles_ = min(int(self.n_quantiles), x.shape[0])
        if self.n_quantiles_ < self.n_quantiles:
            warnings.warn(
                f"n_quantiles ({self.n_quantiles}) is greater than the total number of samples "
                f"({x.shape[0]}), so that many are taken",
                stacklevel=4,
            )
        self.references_ = np.linspace(0, 1, self.n_quantiles_)
        # scikit-learn goes by way of percentages. Their last bit decides which quantiles of tied
        # data are equal, and so moves its results by half a step.
        q = self.references_ * 100 / 100
        if isinstance(x, Sparse):
            skips_zeros = self.ignore_implicit_zeros
            self.quantiles_ = _quantile_fit.of_sparse(x, q, self.subsample, random, skips_zeros)
            return
        if self.ignore_implicit_zeros:
            warnings.warn(
                "'ignore_implicit_zeros' takes effect only with sparse data", stacklevel=4
            )
        self.quantiles_ = _quantile_fit.of_dense(x, q, self.subsample, random)

    def _map(self, inverse: bool) -> _core.QuantileMap:
        return _core.QuantileMap(self.quantiles_, self.references_, self._is_normal(), inverse)

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        return self._map(inverse).dense

    def _sparse_entries(self, x: Sparse, inverse: bool, in_place: bool) -> Entries:
        return self._map(inverse).sparse(x.table, in_place)


class PowerTransformer(Scaler):
    """Make each feature more like a normal one, by the power that is most likely to do so.

    Parameters
    ----------
    method : {"yeo-johnson", "box-cox"}
        Box-Cox takes only positive data.
    standardize : bool
        Whether the result also gets a mean of 0 and a variance of 1.
    copy : bool
        False scales a writable float array in place.

    Attributes
    ----------
    lambdas_ : ndarray
        The exponent of each feature, or 1 for a constant one.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import PowerTransformer
    >>> PowerTransformer("box-cox").fit_transform([[1], [10], [1000], [10000]]).round(2).T
    array([[-1.26, -0.63,  0.63,  1.26]])
    """

    _transform_attributes = ("lambdas_", "method", "standardize", "_standardization")

    def __init__(
        self,
        method: Literal["yeo-johnson", "box-cox"] = "yeo-johnson",
        *,
        standardize: bool = True,
        copy: bool = True,
    ) -> None:
        self.method = method
        self.standardize = standardize
        self.copy = copy

    def _is_box_cox(self) -> bool:
        return _is_choice(self.method, "method", "yeo-johnson", "box-cox")

    def _check_values(self, x: Table, inverse: bool) -> None:
        super()._check_values(x, inverse)
        if self._is_box_cox() and not inverse and _tables.least_value(x) <= 0:
            raise ValueError(
                "Box-Cox can only be applied to strictly positive data; pass method='yeo-johnson'"
            )

    def _learn(self, x: Table, weights: Array | None, resume: bool) -> None:
        self._check_values(x, inverse=False)
        assert not isinstance(x, Sparse)
        powers = _core.fit_powers(x, self._is_box_cox(), self.standardize)
        self.lambdas_ = powers[:, 0].copy()
        self._standardization = powers[:, 1:].copy()  # each feature's pivot, mean and scale

    def _powers(self) -> Array:
        """The rows that `_core.apply_powers` takes."""
        exponents = floats(self.lambdas_)
        if self.standardize and not hasattr(self, "_standardization"):
            raise ValueError(
                "standardize needs a fit; beside lambdas_ alone, pass standardize=False"
            )
        rest = (
            self._standardization if self.standardize else np.tile([0, 0, 1], (exponents.size, 1))
        )
        if exponents.shape != (len(rest),):
            raise ValueError(f"lambdas_ must have shape {(len(rest),)}, got {exponents.shape}")
        return np.column_stack([exponents, rest])

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        is_box_cox, powers = self._is_box_cox(), self._powers()
        return lambda x, out: _core.apply_powers(x, is_box_cox, powers, inverse, out)


class Normalizer(Transformer):
    """Scale each sample to a norm of 1. A row of zeros stays as it is, and NaN is refused.

    Parameters
    ----------
    norm : {"l2", "l1", "max"}
        The Euclidean length, the sum of the magnitudes, or the largest magnitude.
    copy : bool
        False scales a writable float array in place.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns. Fitting only notes the columns, and is optional.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import Normalizer
    >>> Normalizer().transform([[3, -4]])
    array([[ 0.6, -0.8]])
    """

    _allows_nan = False
    _fitted_formats = _scaled_formats = ("csr",)
    _transform_attributes = ("norm",)

    def __init__(self, norm: Literal["l1", "l2", "max"] = "l2", *, copy: bool = True) -> None:
        self.norm = norm
        self.copy = copy

    def transform(self, X: ArrayLike, copy: bool | None = None) -> Any:
        """Scale each row of `X`. `copy` overrides the normalizer's own for this call."""
        return self._apply(X, copy, inverse=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _order(self) -> int:
        if not isinstance(self.norm, str) or self.norm not in _NORM_ORDERS:
            raise ValueError(f"norm must be one of 'l1', 'l2', 'max', got {self.norm!r}")
        return _NORM_ORDERS[self.norm]

    def _learn(self, x: Table, weights: Array | None, resume: bool) -> None:
        self._order()
        _tables.check_values(x, allow_nan=False)

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        if p := self._order():
            return lambda x, out: _core.lp_normalize(x, p, out=out)
        return lambda x, out: _core.divide(x, None, -1, 1, out)

    def _sparse_entries(self, x: Sparse, inverse: bool, in_place: bool) -> Entries:
        return x.table.normalized(self._order(), in_place)


class LogScaler(MagnitudeScaler):
    """Compress each feature logarithmically into [-1, 1]: `fastnorm.log_scale`.

    Attributes
    ----------
    max_abs_ : ndarray
        The magnitude that maps to 1. Where it is 0, the logarithm is divided by 1.
    n_samples_seen_ : int
        The number of rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import LogScaler
    >>> LogScaler().fit_transform([[0], [-9], [99]]).T
    array([[ 0. , -0.5,  1. ]])
    """

    _transform_attributes = ("max_abs_",)

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        return by_moments("log", {_moments.MAX: self.max_abs_}, inverse)


class ArctanScaler(StreamingScaler):
    """Squash each value into [-1, 1]: `fastnorm.arctan_scale`. Fitting only notes the columns.

    Parameters
    ----------
    scale : float
        Positive: the value that maps to 0.5.

    Attributes
    ----------
    n_samples_seen_ : int
        The number of rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import ArctanScaler
    >>> ArctanScaler(scale=10).fit_transform([[0, -10]])
    array([[ 0. , -0.5]])
    """

    _transform_attributes = ("scale",)

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale

    def _set_attributes(self) -> None:
        super()._set_attributes()
        arctan_scale([0], self.scale)  # refuses a bad scale

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        return by_moments("arctan", None, inverse, width=self.scale)


def register_onnx_converters() -> None:
    """Let skl2onnx export a pipeline that holds any transformer of this module.

    It needs skl2onnx, and an opset of 11 or more. The result is float64 for float64 input, and
    float32 otherwise.

    Examples
    --------
    >>> import skl2onnx
    >>> from fastnorm.sklearn import RobustScaler, register_onnx_converters
    >>> register_onnx_converters()
    >>> x = np.float32([[1], [2], [9]])
    >>> [result.name for result in skl2onnx.to_onnx(RobustScaler().fit(x), x).graph.output]
    ['variable']
    """
    from fastnorm.sklearn import _onnx, _onnx_formulas, _onnx_nonlinear  # skl2onnx is optional

    _onnx.register(
        {
            StandardScaler: _onnx_formulas.standard,
            RobustScaler: _onnx_formulas.centre_and_scale,
            LogisticScaler: _onnx_formulas.logistic,
            MinMaxScaler: _onnx_formulas.minmax,
            MaxAbsScaler: _onnx_formulas.maxabs,
            LogScaler: _onnx_formulas.log,
            ArctanScaler: _onnx_formulas.arctan,
            Normalizer: _onnx_formulas.normalizer,
            QuantileTransformer: _onnx_nonlinear.quantile,
            PowerTransformer: _onnx_nonlinear.power,
        }
    )
