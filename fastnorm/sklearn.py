"""Transformers that replace those of `sklearn.preprocessing`, for scikit-learn 1.6 and newer.

All but `Normalizer` take NaN for a missing value, and have ``inverse_transform``.
"""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from fastnorm import _core, _moments, _tables
from fastnorm._moments import Moments
from fastnorm._scaling import arctan_scale, minmax_scale
from fastnorm._tables import Sparse, Table
from fastnorm._transformer import Recipe, Scaler, StreamingScaler, Transformer
from fastnorm._types import Array, Entries

__all__ = [
    "ArctanScaler",
    "LogScaler",
    "LogisticScaler",
    "MaxAbsScaler",
    "MinMaxScaler",
    "Normalizer",
    "RobustScaler",
    "StandardScaler",
    "register_onnx_converters",
]

_COMPRESSED = ("csr", "csc")
_NORM_ORDERS = {"l1": 1, "l2": 2, "max": 0}
_EPS = 2.0**-52
_BELOW_1 = math.nextafter(1, 0)


def _is_constant(least: Any, most: Any, samples: int = 1) -> Any:
    """Whether values between these differ by rounding alone.

    The steps of a grid, and the like, carry the rounding of numbers `samples` times their size.
    That allowance ends at 1e-9, or it would cover real data with a large offset and many rows.
    """
    with np.errstate(all="ignore"):
        rounding = 8 * _EPS * np.maximum(abs(least), abs(most))
        return most - least <= np.maximum(rounding, np.minimum(samples * rounding, 1e-9))


def _check_spread(spread: Array) -> None:
    """Dividing by infinity would turn a whole feature into zeros."""
    if (infinite := np.isinf(spread)).any():
        raise ValueError(f"feature {infinite.argmax()} of X has a spread too large for float64")


def _has_square(scale: Any) -> bool:
    """Whether each scale is the root of its square in float64."""
    return not np.any((scale < 2.0**-500) | (scale > 2.0**500))


def _same(a: Array, b: Array) -> Any:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def _floats(values: Any) -> Array:
    """A copy, since a recipe must not follow later changes."""
    return np.array(values, np.float64)


def _by_moments(
    method: str, values: dict[int, Any] | None, inverse: bool, **options: Any
) -> Recipe:
    """Scales as if each feature had one value, with the given rows."""
    rows = None
    if values is not None:
        rows = np.zeros((_moments.ROWS, *np.broadcast(*values.values()).shape))
        for row, value in (values | {_moments.COUNT: 1}).items():
            rows[row] = value
    return lambda x, out: _core.scale(
        x, method, 0, rows, "propagate", None, out, inverse=inverse, **options
    )


def _by_line(centre: Any, scale: Any, inverse: bool) -> Recipe:
    centre, scale = _floats(centre), _floats(scale)
    function = _core.unstandardize if inverse else _core.standardize
    return lambda x, out: function(x, centre, scale, out=out)


def _sparse_by_scale(x: Sparse, scale: Any, inverse: bool, in_place: bool) -> Entries:
    """As in the dense kernels, a scale of 0 counts as 1."""
    return x.table.scaled(np.where(np.equal(scale, 0), 1, scale), inverse, math.inf, in_place)


def _in_turn(first: Recipe, second: Recipe) -> Recipe:
    return lambda x, out: second(between := first(x, out), between)


def _needed(value: Any, wanted: bool, otherwise: float, flag: str) -> Any:
    if wanted and value is None:
        raise ValueError(f"{flag} was off during the fit; fit the scaler again")
    return value if wanted else otherwise


class _Standardizer(StreamingScaler):
    _recipe_attributes = ("mean_", "scale_", "with_mean", "with_std", "_moments")
    _statistics = ("mean_", "var_")

    mean_: Array | None
    var_: Array | None
    scale_: Array | None

    def _publish(self) -> None:
        counts = self._moments._rows[_moments.COUNT]
        whole = (np.rint(counts) == counts).all() and counts.max() < 2**53
        counts = counts.astype(np.int64 if whole else np.float64)
        self.n_samples_seen_ = counts[0] if (counts == counts[0]).all() else counts
        self.mean_, self.var_ = (mean := self._moments.mean), self._moments.var()
        std = self._moments.std()
        _check_spread(std)
        # A deviation up to the mean's rounding, once for each row, is taken for noise, which
        # dividing by it would magnify. One of 1 or more magnifies nothing, and may well be real,
        # as that of timestamps is, so it is kept.
        with np.errstate(under="ignore"):
            rounding = _EPS * abs(mean)
            constant = std <= np.maximum(rounding, np.minimum(self._samples * rounding, _BELOW_1))
        constant |= _is_constant(self._moments.min, self._moments.max)
        self.scale_ = np.where(constant, 1, std)

    def _own_moments(self, shape: tuple[int, ...]) -> Moments | None:
        """The fitted moments, unless attributes of another shape have taken their place."""
        moments: Moments | None = getattr(self, "_moments", None)
        return moments if moments is not None and moments._rows.shape[1:] == shape else None

    def _history(self) -> tuple[Moments, int]:
        # The fitted moments have more digits than the attributes, so they serve for each feature
        # whose attributes are still theirs.
        counts = self._counts()
        own = self._own_moments(counts.shape)
        if own is None:
            return self._stated_moments(counts, None), math.ceil(counts.max())
        kept = own._rows[_moments.COUNT] == counts
        samples = self._samples if kept.all() else math.ceil(counts.max())
        if not (had := own._rows[_moments.COUNT] > 0).all():
            # The variance of a feature without values would warn again, though it is not used.
            own = _tables.column_moments(own._rows.copy())
            own._rows[_moments.COUNT, ~had] = 1
            kept &= had
        if getattr(self, "mean_", None) is not None:
            kept &= _same(self._statistic("mean_"), own.mean)
        if getattr(self, "var_", None) is not None:
            kept &= _same(self._statistic("var_"), own.var())
        if kept.all():
            return own, samples
        stated = self._stated_moments(counts, own)
        return _tables.column_moments(np.where(kept, own._rows, stated._rows)), samples

    def _stated_moments(self, counts: Array, own: Moments | None) -> Moments:
        """The moments that the attributes describe, with NaN for what is unknown and not needed."""
        with_mean, with_std = (getattr(self, name, True) for name in ("with_mean", "with_std"))
        mean = std = np.full(counts.shape, np.nan)
        if own is not None:
            mean, std = own.mean, own.std()
        if getattr(self, "mean_", None) is not None or (own is None and (with_mean or with_std)):
            mean = self._statistic("mean_")
        if getattr(self, "var_", None) is not None or (own is None and with_std):
            std = self._stated_deviation()
        # Two values have this deviation, and the kernels square it without leaving their range.
        rows = Moments().update([-std, std], weights=counts[None] / 2)._rows
        rows[_moments.COUNT], rows[_moments.MEAN], rows[_moments.MEAN_LOW] = counts, mean, 0
        rows[_moments.MIN], rows[_moments.MAX] = mean - std, mean + std
        return _tables.column_moments(rows)

    def _stated_deviation(self) -> Array:
        var = self._statistic("var_")
        if (var < 0).any():
            raise ValueError(f"var_ must not be negative, got {np.nanmin(var)}")
        if getattr(self, "scale_", None) is None:
            return np.sqrt(var)
        # Where the variance has left float64's range, only the scale still tells the deviation.
        scale = self._statistic("scale_")
        lost = ((var < 2.0**-1000) & (scale < 2.0**-500)) | np.isinf(var)
        return np.where(lost, scale, np.sqrt(var))

    def _line(self) -> tuple[Any, Any]:
        return self.mean_, self.scale_

    def _mean_low(self, mean: Any, scale: Any) -> Any:
        """What rounding took from a mean that is still the fitted one."""
        own = self._own_moments(np.shape(mean))
        if own is None or not _has_square(_floats(scale)):
            return 0
        return np.where(mean == own.mean, own._rows[_moments.MEAN_LOW], 0)

    def _standardizing(self, method: str, inverse: bool) -> Recipe:
        mean, scale = map(_floats, self._line())
        if _has_square(scale) and mean.ndim + scale.ndim:
            low = self._mean_low(mean, scale)
            rows = {_moments.MEAN: mean, _moments.MEAN_LOW: low, _moments.M2: np.square(scale)}
            return _by_moments(method, rows, inverse)
        # A scale that is not the root of its square.
        line = _by_line(mean, scale, inverse)
        if method == "zscore":
            return line
        curve = _by_moments(
            method, {_moments.M2: np.ones(np.broadcast(mean, scale).shape)}, inverse
        )
        return _in_turn(curve, line) if inverse else _in_turn(line, curve)


class StandardScaler(_Standardizer):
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

    def _publish(self) -> None:
        super()._publish()
        if not self.with_std:
            self.var_ = self.scale_ = None
            if not self.with_mean:
                self.mean_ = None

    def _line(self) -> tuple[Any, Any]:
        mean = _needed(getattr(self, "mean_", None), self.with_mean, 0, "with_mean")
        return mean, _needed(getattr(self, "scale_", None), self.with_std, 1, "with_std")

    def _recipe(self, inverse: bool) -> Recipe:
        return self._standardizing("zscore", inverse)

    def _sparse_entries(self, x: Sparse, inverse: bool, in_place: bool) -> Entries:
        return _sparse_by_scale(x, self._line()[1], inverse, in_place)


class LogisticScaler(_Standardizer):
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

    def _recipe(self, inverse: bool) -> Recipe:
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

    _recipe_attributes = (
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

    def _line_between(self, least: Array, most: Array) -> Array:
        """``scale_`` and ``min_`` for these extremes."""
        low, high = self.feature_range
        with np.errstate(all="ignore"):  # a tiny range has no finite slope, yet scales well
            slope = (high - low) / np.where(
                _is_constant(least, most, self._samples), 1, most - least
            )
            return np.array([slope, low - least * slope])

    def _publish(self) -> None:
        super()._publish()
        minmax_scale([0], self.feature_range)  # refuses a bad range
        self.data_min_, self.data_max_ = self._moments.min, self._moments.max
        with np.errstate(over="ignore"):
            self.data_range_ = self.data_max_ - self.data_min_
        _check_spread(self.data_range_)
        self.scale_, self.min_ = self._line_between(self.data_min_, self.data_max_)

    def _extremes(self) -> tuple[Array, Array]:
        least, most = map(self._statistic, self._statistics)
        if (least > most).any():
            raise ValueError(f"data_min_ must not exceed data_max_, got {least} and {most}")
        return least, most

    def _ends(self) -> tuple[Array, Array] | None:
        """What maps to the ends of the range; None if the line was changed, and rules instead.

        The two ends of a constant feature are equal.
        """
        if not hasattr(self, "_moments"):
            return None
        fitted = self._line_between(self._moments.min, self._moments.max)
        line = _floats([self.scale_, self.min_])
        if line.shape != fitted.shape or not _same(line, fitted).all():
            return None
        least, most = _floats(self.data_min_), _floats(self.data_max_)
        return least, np.where(_is_constant(least, most, self._samples), least, most)

    def _recipe(self, inverse: bool) -> Recipe:
        if (ends := self._ends()) is not None:
            rows = {_moments.MIN: ends[0], _moments.MAX: ends[1]}
            return _by_moments(
                "minmax", rows, inverse, feature_range=tuple(self.feature_range), clip=self.clip
            )
        # A slope of 0 is not a spread, and must not count as 1.
        slope = np.where(np.equal(self.scale_, 0), math.ulp(0), self.scale_)
        line, (low, high) = _by_line(self.min_, slope, not inverse), self.feature_range
        if inverse or not self.clip:
            return line
        return _in_turn(line, lambda x, out: _core.divide(x, 1, low, high, out))


class _SizeScaler(StreamingScaler):
    _statistics = ("max_abs_",)

    def _extremes(self) -> tuple[Array, Array]:
        largest = abs(self._statistic("max_abs_"))
        return -largest, largest

    def _publish(self) -> None:
        super()._publish()
        self.max_abs_ = np.maximum(abs(self._moments.min), abs(self._moments.max))


class MaxAbsScaler(_SizeScaler):
    """Divide each feature by its largest size, which maps to exactly 1. Zeros stay zeros.

    Parameters
    ----------
    copy : bool
        False scales a writable float array in place.
    clip : bool
        Whether `transform` keeps new data within [-1, 1].

    Attributes
    ----------
    max_abs_ : ndarray
        The largest size of each feature.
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
    _recipe_attributes = ("scale_", "clip")

    def __init__(self, *, copy: bool = True, clip: bool = False) -> None:
        self.copy = copy
        self.clip = clip

    def _publish(self) -> None:
        super()._publish()
        self.scale_ = np.where(self.max_abs_ == 0, 1, self.max_abs_)

    def _limit(self, inverse: bool) -> float:
        return 1 if self.clip and not inverse else math.inf

    def _recipe(self, inverse: bool) -> Recipe:
        scale, limit = _floats(self.scale_), self._limit(inverse)
        if inverse:
            return _by_line(0, scale, inverse)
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
    _recipe_attributes = ("center_", "scale_", "with_centering", "with_scaling")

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
        shares = (0.5,) * bool(self.with_centering) + (low, high) * bool(self.with_scaling)
        found = x.table.quantiles(shares) if isinstance(x, Sparse) else _core.quantiles(x, shares)
        self.center_ = found[0] if self.with_centering else None
        self.scale_ = None
        if self.with_scaling:
            least, most = found[-2:]
            with np.errstate(over="ignore"):
                self.scale_ = np.where(_is_constant(least, most, x.shape[0]), 1, most - least)
                if self.unit_variance:
                    self.scale_ /= normal_spread
            _check_spread(self.scale_)

    def _line(self) -> tuple[Any, Any]:
        centre = _needed(getattr(self, "center_", None), self.with_centering, 0, "with_centering")
        return centre, _needed(getattr(self, "scale_", None), self.with_scaling, 1, "with_scaling")

    def _recipe(self, inverse: bool) -> Recipe:
        return _by_line(*self._line(), inverse)

    def _sparse_entries(self, x: Sparse, inverse: bool, in_place: bool) -> Entries:
        return _sparse_by_scale(x, self._line()[1], inverse, in_place)


class Normalizer(Transformer):
    """Scale each sample to a norm of 1. A row of zeros stays as it is, and NaN is refused.

    Parameters
    ----------
    norm : {"l2", "l1", "max"}
        The Euclidean length, the sum of the sizes, or the largest size.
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
    _recipe_attributes = ("norm",)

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

    def _recipe(self, inverse: bool) -> Recipe:
        if p := self._order():
            return lambda x, out: _core.lp_normalize(x, p, out=out)
        return lambda x, out: _core.divide(x, None, -1, 1, out)

    def _sparse_entries(self, x: Sparse, inverse: bool, in_place: bool) -> Entries:
        return x.table.normalized(self._order(), in_place)


class LogScaler(_SizeScaler):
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

    _recipe_attributes = ("max_abs_",)

    def _recipe(self, inverse: bool) -> Recipe:
        return _by_moments("log", {_moments.MAX: self.max_abs_}, inverse)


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

    _recipe_attributes = ("scale",)

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale

    def _publish(self) -> None:
        super()._publish()
        arctan_scale([0], self.scale)  # refuses a bad scale

    def _recipe(self, inverse: bool) -> Recipe:
        return _by_moments("arctan", None, inverse, width=self.scale)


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
    from fastnorm import _onnx

    _onnx.register()
